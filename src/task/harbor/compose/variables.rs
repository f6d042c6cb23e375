//! Compose's variables: `.env` files, `${NAME}` in values, and a service's `environment`.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::domain::text::one_line;
use crate::domain::{Error, Forwarded, Result, is_billing_variable};
use crate::task::rules;

pub type Variables = BTreeMap<String, String>;

/// Reads the `NAME=value` lines of a `.env` file.
pub fn parse_file(text: &str) -> Variables {
    let entry = |line: &str| {
        let (name, value) = line.strip_prefix("export ").unwrap_or(line).split_once('=')?;
        let quoted =
            ['"', '\''].into_iter().find_map(|quote| Some(value.trim().strip_prefix(quote)?.rsplit_once(quote)?.0));
        Some((name.trim().to_owned(), quoted.or(value.split(" #").next().map(str::trim))?.to_owned()))
    };
    text.lines().map(str::trim).filter(|line| !line.starts_with('#')).filter_map(entry).collect()
}

/// One `$NAME`, `${NAME}` or `${NAME:-default}`.
struct Reference<'a> {
    name: &'a str,
    default: Option<&'a str>,
    /// The text that follows it.
    rest: &'a str,
}

impl<'a> Reference<'a> {
    /// Parses the text after a `$`.
    fn parse(text: &'a str) -> Option<Self> {
        let split = |text: &'a str| {
            text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len()))
        };
        let ((name, modifier), rest) = match text.strip_prefix('{') {
            Some(braced) => braced.split_once('}').map(|(inner, rest)| (split(inner), rest))?,
            None => ((split(text).0, ""), split(text).1),
        };
        let default = modifier.trim_start_matches(':').strip_prefix('-');
        name.starts_with(|first: char| !first.is_ascii_digit()).then_some(Self { name, default, rest })
    }
}

/// Fills the variables in, in every string of `value`.
pub fn fill_in(value: &mut Value, known: &Variables) -> Result<()> {
    match value {
        Value::String(text) => *text = filled(text, known)?,
        Value::Array(items) => items.iter_mut().try_for_each(|item| fill_in(item, known))?,
        Value::Object(fields) => fields.values_mut().try_for_each(|field| fill_in(field, known))?,
        _ => {}
    }
    Ok(())
}

fn filled(mut text: &str, known: &Variables) -> Result<String> {
    let mut result = String::new();
    while let Some((before, after)) = text.split_once('$') {
        result += before;
        let Some(Reference { name, default, rest }) = Reference::parse(after) else {
            result.push('$');
            text = after.strip_prefix('$').unwrap_or(after);
            continue;
        };
        result += known.get(name).map(String::as_str).or(default).ok_or_else(|| {
            Error::usage(format!("nothing sets ${name}"))
                .with_mend(format!("write ${{{name}:-default}}, set it in environment/.env, or write $$ for a plain $"))
        })?;
        text = rest;
    }
    Ok(result + text)
}

/// Splits a service's `environment` into the values that the task gives, and the variables that it takes from the host.
pub fn environment(written: Value, known: &Variables, is_agents: bool) -> Result<(Variables, Vec<Forwarded>)> {
    let text = |value: Value| match value {
        Value::Null => None,
        Value::String(text) => Some(text),
        other => Some(other.to_string()),
    };
    let split =
        |line: String| line.split_once('=').map_or((line.clone(), None), |(name, it)| (name.into(), Some(it.into())));
    let entries: Vec<(String, Option<String>)> = match written {
        Value::Null => Vec::new(),
        Value::Array(lines) => lines.into_iter().filter_map(text).map(split).collect(),
        Value::Object(fields) => fields.into_iter().map(|(name, value)| (name, text(value))).collect(),
        other => {
            return Err(Error::usage(format!("`{}` is neither a list nor a map", one_line(&other.to_string(), 60))));
        }
    };
    let (mut plain, mut forwarded) = (Variables::new(), Vec::new());
    for (name, value) in entries {
        let value = value.unwrap_or_else(|| format!("${{{name}}}"));
        // A service may have a key for a model of its own, which the agent cannot read.
        let check =
            |name: &str| if is_billing_variable(name) && !is_agents { Ok(()) } else { rules::variable(name, &value) };
        check(&name)?;
        match value.strip_prefix('$').and_then(Reference::parse) {
            Some(Reference { name: from, default, rest: "" }) if !known.contains_key(from) => {
                check(from)?;
                forwarded.push(Forwarded {
                    name,
                    from: from.into(),
                    default: default.map(Into::into),
                    scorer_only: false,
                });
            }
            _ => drop(plain.insert(name, filled(&value, known)?)),
        }
    }
    Ok((plain, forwarded))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_are_filled_in_as_compose_does() {
        let known = parse_file("# a comment\nexport A='x y'\nB=2 # two\n");
        assert_eq!(filled("$A/${B}${C:-c}${D-} $$A $1 $(e) $", &known).unwrap(), "x y/2c $A $1 $(e) $");
        assert!(filled("${C}", &known).unwrap_err().cause().contains("$C"));
    }
}
