//! Parses YAML, and so also JSON, with errors that name the file, the line and the likely fix.

use std::path::Path;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_saphyr::{
    DuplicateKeyPolicy, Error as YamlError, MessageFormatter, NonFiniteFloatPolicy, UserMessageFormatter,
};

use super::outline::{Outline, allowed_keys};
use super::text;
use crate::domain::text::{nearest, one_line};
use crate::domain::{Error, Result};

/// Escapes the characters that JSON allows in a string as they are, but YAML only as escapes.
fn json_to_yaml(json: &str) -> String {
    let mut yaml = String::with_capacity(json.len());
    for character in json.chars() {
        match character {
            '\u{7f}'..='\u{9f}' | '\u{fffe}' | '\u{ffff}' => yaml.push_str(&format!("\\u{:04x}", u32::from(character))),
            _ => yaml.push(character),
        }
    }
    yaml
}

/// A file's text, kept so that a fault found after parsing still gets its line.
pub struct Document {
    /// The document's name in an error.
    name: String,
    text: String,
    /// Whether the text came from a file, so that a line number helps the user.
    is_file: bool,
    /// Whether `yes` for true, a repeated key and a number that is not finite are errors.
    is_strict: bool,
}

impl Document {
    pub fn read(path: &Path) -> Result<Self> {
        let mut text = text::read(path)?;
        if path.extension().is_some_and(|extension| extension == "json") {
            text = json_to_yaml(&text);
        }
        Ok(Self { name: text::show_path(path), text, is_file: true, is_strict: true })
    }

    /// Wraps a value that came from no file. An error calls it `name`.
    pub fn of_value(name: &str, value: &serde_json::Value) -> Self {
        Self::of_text(name, &json_to_yaml(&format!("{value:#}")))
    }

    /// Does the same for the text of a flag.
    pub fn of_text(name: &str, text: &str) -> Self {
        Self { name: name.to_owned(), text: text.to_owned(), is_file: false, is_strict: true }
    }

    /// Makes the document parse as in Python's YAML, for another tool's file: `yes` is true, and a repeated key's last
    /// value counts.
    pub fn lenient(self) -> Self {
        Self { is_strict: false, ..self }
    }

    /// Whether the document has only comments and blank lines.
    pub fn is_blank(&self) -> bool {
        self.text.lines().map(str::trim).all(|line| line.is_empty() || line.starts_with('#'))
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        self.parse_with_keys(Vec::new)
    }

    /// Parses as [`Self::parse`] does. An error also says where a key at the wrong level belongs.
    pub fn parse_by_schema<T: DeserializeOwned + JsonSchema>(&self) -> Result<T> {
        self.parse_with_keys(allowed_keys::<T>)
    }

    /// Puts the file, the line and `key` (like `environment.pip.0`) before an error about that key's value.
    pub fn blame(&self, key: &str, error: Error) -> Error {
        self.locate(Outline::of(&self.text).line_of(key).unwrap_or(1), key, error)
    }

    /// Returns the file and the line of `key`, as in `task.yaml:3`.
    pub fn place_of(&self, key: &str) -> String {
        format!("{}:{}", self.name, Outline::of(&self.text).line_of(key).unwrap_or(1))
    }

    fn locate(&self, line: u64, key: &str, error: Error) -> Error {
        let key = key.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix('.').unwrap_or(key);
        let subject = if key.is_empty() { String::new() } else { format!("{key}: ") };
        let cause = one_line(&format!("{subject}{}", error.cause()), 600);
        let line = if self.is_file { format!(":{line}") } else { String::new() };
        let located = Error::usage(format!("{}{line}: {cause}", self.name));
        match error.mend() {
            Some(help) => located.with_mend(one_line(help, 600)),
            None => located,
        }
    }

    /// Parses the text. `all_keys` lists the allowed keys, and is called only to explain an error.
    fn parse_with_keys<T: DeserializeOwned>(&self, all_keys: fn() -> Vec<String>) -> Result<T> {
        if self.is_blank() {
            return Err(self.locate(1, "", Error::usage("the file is empty")));
        }
        let options = serde_saphyr::options! {
            strict_booleans: self.is_strict,
            duplicate_keys: if self.is_strict { DuplicateKeyPolicy::Error } else { DuplicateKeyPolicy::LastWins },
            with_snippet: false,
            non_finite_float_policy: if self.is_strict { NonFiniteFloatPolicy::RejectAlways } else { NonFiniteFloatPolicy::PassThrough },
        };
        serde_saphyr::from_str_with_options(&self.text, options).map_err(|error| self.explain(&error, all_keys))
    }

    fn explain(&self, error: &YamlError, all_keys: fn() -> Vec<String>) -> Error {
        let line = error.location().map_or(1, |location| location.line().max(1));
        if let Some((line, error)) = self.find_paste_error() {
            return self.locate(line, "", error);
        }
        let key = Outline::of(&self.text).key_at(line).unwrap_or_default();
        let message = Error::usage(UserMessageFormatter.format_message(error.original_error()));
        let (key, error) = match error.original_error() {
            YamlError::SerdeUnknownField { field, expected, .. } => {
                let help = help_for_unknown_key(field, expected, &all_keys());
                ("", Error::usage(format!("unknown key `{field}`")).with_mend(help))
            }
            YamlError::SerdeMissingField { field, .. } => {
                ("", Error::usage(format!("the key `{field}` is missing")).with_mend(format!("add `{field}:`")))
            }
            YamlError::SerdeUnknownVariant { variant, expected, .. } => {
                let help = match nearest(variant, expected.iter().copied()) {
                    Some(suggestion) => format!("did you mean `{suggestion}`?"),
                    None => format!("use one of: {}", expected.join(", ")),
                };
                (&*key, Error::usage(format!("unknown value `{variant}`")).with_mend(help))
            }
            YamlError::DuplicateMappingKey { .. } => ("", message.with_mend("keep one of the two")),
            YamlError::NonFiniteFloat { value, .. } => {
                (&*key, Error::usage(format!("`{value}` is not a finite number")).with_mend("write a number like 1.5"))
            }
            YamlError::InvalidScalar { ty, .. } => (&*key, expected(kind_of_scalar(ty))),
            YamlError::InvalidBooleanStrict { .. } => (&*key, expected("true or false")),
            YamlError::NullIntoString { .. } => {
                (&*key, Error::usage("the value is missing").with_mend("give one; empty text is written \"\""))
            }
            YamlError::Unexpected { expected: what, .. } if what.contains("mapping") => {
                (&*key, expected("a map of `key: value` lines"))
            }
            YamlError::Unexpected { expected: what, .. } if what.contains("sequence") => {
                (&*key, expected("a list like [a, b]"))
            }
            YamlError::Unexpected { expected: what, .. } if what.contains("scalar") => (
                &*key,
                expected("a single value").with_mend("put text in quotes if it holds `: ` or starts with [ or {"),
            ),
            YamlError::ExternalMessage { .. } => return self.explain_syntax(line, message),
            _ => (&*key, message),
        };
        self.locate(line, key, error)
    }

    /// Finds a Markdown fence or a no-break space, which come along when YAML is copied from a page. It only explains a
    /// parse that has already failed, since the parser's own error would not name them.
    fn find_paste_error(&self) -> Option<(u64, Error)> {
        (1..).zip(self.text.lines()).find_map(|(line, text)| {
            let has_no_break_space = text.split_once(':').is_some_and(|(key, rest)| {
                !key.trim().contains(' ') && (key.contains('\u{a0}') || rest.starts_with('\u{a0}'))
            });
            let error = match (text.starts_with("```"), has_no_break_space) {
                (true, _) => Error::usage("this is a Markdown fence").with_mend("remove the ``` lines"),
                (_, true) => Error::usage("this line has a no-break space").with_mend("type a plain space there"),
                _ => return None,
            };
            Some((line, error))
        })
    }

    fn explain_syntax(&self, line: u64, message: Error) -> Error {
        // The parser blames the value that it was reading when it met a tab.
        let mut from_here = (1..).zip(self.text.lines()).skip(line as usize - 1);
        let tabbed = from_here.find(|(_, text)| text.trim_start_matches(' ').starts_with('\t'));
        let (line, help) = match tabbed.filter(|_| message.cause().contains("tab")) {
            Some((line, _)) => (line, "indent with spaces, not tabs"),
            None => (line, "check indentation, quotes and brackets near here; put text in quotes if it holds `: `"),
        };
        self.locate(line, "", message.with_mend(help))
    }
}

fn expected(what: &str) -> Error {
    Error::usage(format!("this must be {what}"))
}

fn kind_of_scalar(rust_type: &str) -> &str {
    match rust_type {
        "floating point" => "a number",
        "u8" | "u16" | "u32" | "u64" | "usize" => "a whole number that is neither negative nor huge",
        "i8" | "i16" | "i32" | "i64" | "isize" => "a whole number",
        "bool" | "boolean" => "true or false",
        other => other,
    }
}

fn help_for_unknown_key(key: &str, allowed_here: &[&str], all_keys: &[String]) -> String {
    let levels: Vec<String> = all_keys
        .iter()
        .filter_map(|known| match known.rsplit_once('.') {
            Some((parent, last)) => (last == key).then(|| format!("under `{parent}:`")),
            None => (known == key).then(|| "at the top level".to_owned()),
        })
        .collect();
    if !levels.is_empty() {
        return format!("`{key}` belongs {}", levels.join(" or "));
    }
    match nearest(key, allowed_here.iter().copied()) {
        _ if all_keys.iter().any(|known| known == key) => {
            format!("nest it: `{}:`", key.replace('.', ":` above an indented `"))
        }
        Some(suggestion) => format!("did you mean `{suggestion}`?"),
        None => format!("the keys here are: {}", allowed_here.join(", ")),
    }
}
