//! Reads the flags of `run` as keys of a file. They go through the flags' own parser, so the two cannot drift apart.

use std::path::Path;

use clap::{Arg, Args, Command, FromArgMatches};
use serde_json::{Map, Value, json};

use crate::config::{ContainerOptions, Options, SubscriptionOptions};
use crate::domain::{Error, Result, text};

pub type Keys = Map<String, Value>;

/// The keys whose values are paths, relative to the file's folder.
const PATH_KEYS: [&str; 5] = ["script", "files", "agent_path", "skill", "optimizer_script"];
/// The key that lists what `--member` gives one at a time.
const MEMBERS: &str = "members";
/// The top-level keys that an agent does not inherit if it is a command, since it has no model.
const MODEL_KEYS: [&str; 14] = [
    "agent",
    "agent_version",
    "agent_path",
    "model",
    "effort",
    "script",
    "upstream",
    "max_turns",
    "max_cost",
    "silence_timeout",
    "max_retries",
    "no_wait",
    "allow_overage",
    "max_usage",
];

/// The flags of `sweep` that override the keys of every agent's entry.
#[derive(Debug, Clone, Default, Args)]
#[command(about = None, long_about = None)]
pub struct Overrides {
    #[command(flatten)]
    pub subscription: SubscriptionOptions,
    #[command(flatten)]
    pub container: ContainerOptions,
}

impl Overrides {
    pub fn apply(&self, options: &mut Options) {
        options.container.overlay(&self.container);
        if options.command.is_none() {
            let (own, given) = (&mut options.subscription, &self.subscription);
            own.no_wait |= given.no_wait;
            own.allow_overage |= given.allow_overage;
            own.max_usage = given.max_usage.or(own.max_usage);
        }
    }
}

fn parser<T: Args>() -> Command {
    T::augment_args(Command::new("run").no_binary_name(true).disable_help_flag(true))
}

fn key_of(flag: &Arg) -> String {
    match flag.get_long().unwrap_or_default() {
        "member" => MEMBERS.into(),
        "agent-files" => "files".into(),
        long => long.replace('-', "_"),
    }
}

/// Returns the `common` keys that apply to an agent, overridden by its `own`.
pub fn merged(common: &Keys, own: &Keys) -> Keys {
    let is_command = own.contains_key("command") || own.get("agent").is_some_and(|agent| agent == "oracle");
    let inherited = common.iter().filter(|(key, _)| !(is_command && MODEL_KEYS.contains(&key.as_str())));
    inherited.chain(own).map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// Parses `keys` as the flags of `T`, and returns an error with the key that caused it. `others` are the keys that
/// the caller has taken out.
pub fn options<T: Args>(keys: &Keys, folder: &Path, others: &[&str]) -> Result<T, (String, Error)> {
    let (parser, mut arguments) = (parser::<T>(), Vec::new());
    for (key, value) in keys {
        let about_key = |error| (key.clone(), error);
        let flag = parser.get_arguments().find(|flag| key_of(flag) == *key);
        let flag = flag.ok_or_else(|| about_key(unknown_key(key, &parser, others)))?;
        let value = &if key == MEMBERS { members_as_text(value, folder) } else { value.clone() };
        arguments
            .extend(arguments_of(flag, value, PATH_KEYS.contains(&key.as_str()).then_some(folder)).map_err(about_key)?);
        // Parsing after each key finds the one that an error belongs to.
        parse::<T>(&parser, &arguments).map_err(about_key)?;
    }
    parse(&parser, &arguments).map_err(|error| (String::new(), error))
}

/// Writes each member that is a map as `--member` takes it, with its script's path starting from `folder`.
fn members_as_text(value: &Value, folder: &Path) -> Value {
    match value {
        Value::Array(members) => members.iter().map(|member| members_as_text(member, folder)).collect(),
        Value::Object(keys) => {
            let mut keys = keys.clone();
            if let Some(Value::String(script)) = keys.get_mut("script") {
                *script = folder.join(&script).display().to_string();
            }
            Value::Object(keys).to_string().into()
        }
        other => other.clone(),
    }
}

fn parse<T: FromArgMatches>(parser: &Command, arguments: &[String]) -> Result<T> {
    let parsed = parser.clone().try_get_matches_from(arguments).and_then(|matches| T::from_arg_matches(&matches));
    parsed.map_err(|error| {
        let message = error.to_string();
        Error::usage(message.split("\n\n").next().unwrap_or_default().trim_start_matches("error: "))
    })
}

/// Turns a key's value into command-line arguments. With a `folder`, a string is a path relative to it.
fn arguments_of(flag: &Arg, value: &Value, folder: Option<&Path>) -> Result<Vec<String>> {
    let name = format!("--{}", flag.get_long().unwrap_or_default());
    if !flag.get_action().takes_values() {
        let is_on = value.as_bool().ok_or_else(|| Error::usage("this must be true or false"))?;
        return Ok(is_on.then_some(name).into_iter().collect());
    }
    let argument = |value: &Value| match (value, folder) {
        (Value::String(path), Some(folder)) => Ok(format!("{name}={}", folder.join(path).display())),
        (Value::String(text), None) => Ok(format!("{name}={text}")),
        (Value::Number(_) | Value::Bool(_), _) => Ok(format!("{name}={value}")),
        _ => Err(Error::usage("this must be a single value")),
    };
    match value {
        Value::Null => Ok(Vec::new()),
        Value::Bool(false) if flag.get_num_args().is_some_and(|count| count.min_values() == 0) => Ok(Vec::new()),
        Value::Array(values) => values.iter().map(argument).collect(),
        value => Ok(vec![argument(value)?]),
    }
}

fn unknown_key(key: &str, parser: &Command, others: &[&str]) -> Error {
    let known: Vec<String> = parser.get_arguments().map(key_of).collect();
    let nearest = text::nearest(key, known.iter().map(String::as_str).chain(others.iter().copied()));
    Error::usage("there is no such key").with_mend(nearest.map_or_else(
        || format!("the keys here are {} and the flags of `sandbox run`, in snake_case", others.join(", ")),
        |meant| format!("did you mean `{meant}`?"),
    ))
}

/// Returns the JSON Schema of each of `T`'s flags, by its key.
pub fn properties<T: Args>() -> Keys {
    let property = |flag: &Arg| {
        let kinds = match flag.get_action() {
            clap::ArgAction::Append => json!(["string", "array"]),
            action if action.takes_values() => json!(["string", "number", "boolean", "null"]),
            _ => json!("boolean"),
        };
        (key_of(flag), json!({"description": flag.get_help().map(ToString::to_string), "type": kinds}))
    };
    parser::<T>().get_arguments().map(property).collect()
}
