//! Finds the JSON in a reply, and checks it. A CLI's own check would give the model a tool, or does not exist.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::domain::{schema, text};

/// Reads the answer in a reply. An error says what is wrong with the reply.
pub fn read<A: DeserializeOwned>(reply: &str, schema: &Value) -> Result<A, String> {
    if reply.trim().is_empty() {
        return Err("the reply is empty".into());
    }
    let value = object_in(reply)?;
    let typed = serde_json::from_value(value.clone()).map_err(|error| text::one_line(&error.to_string(), 300));
    match (schema::validate(schema, &value), typed) {
        (Ok(()), typed) => typed,
        (Err(why), typed) => {
            let more = typed.err().map(|more| format!(" ({more})")).unwrap_or_default();
            Err(format!("the reply does not fit the schema: {why}{more}"))
        }
    }
}

/// Finds the one object in a reply. Words or a Markdown fence may surround it, but a second object would leave the
/// answer in doubt.
fn object_in(reply: &str) -> Result<Value, String> {
    let span = |text: &'_ str| Some(serde_json::from_str(text.get(text.find('{')?..=text.rfind('}')?)?));
    let fenced = || match reply.split("```json").collect::<Vec<_>>()[..] {
        [_, only] => span(only.rsplit_once("```")?.0)?.ok(),
        _ => None,
    };
    let found = span(reply).ok_or("the reply holds no JSON object")?;
    found.or_else(|error: serde_json::Error| fenced().ok_or(format!("the reply is not JSON: {error}")))
}

/// Returns the schema of an object with exactly these properties.
pub fn object(properties: Value) -> Value {
    let required: Vec<_> = properties.as_object().into_iter().flat_map(|fields| fields.keys()).collect();
    json!({"type": "object", "additionalProperties": false, "required": required, "properties": properties})
}

/// Returns the schema of a text that is not blank.
pub fn words(most: usize, description: &str) -> Value {
    json!({"type": "string", "pattern": "\\S", "maxLength": most, "description": description})
}

#[cfg(test)]
mod tests {
    use super::*;

    fn checked(reply: &str) -> Result<Value, String> {
        read(reply, &object(json!({"why": words(20, "")})))
    }

    #[test]
    fn an_object_is_found_in_words_or_a_fence() {
        for reply in [r#"{"why": "a}"}"#, r#"Here: {"why": "a}"} Done."#, "On {x}:\n```json\n{\"why\": \"a}\"}\n```\n"]
        {
            assert_eq!(checked(reply), Ok(json!({"why": "a}"})), "{reply}");
        }
    }

    #[test]
    fn nothing_else_passes_for_an_answer() {
        for (reply, expected) in [
            (" \n", "is empty"),
            ("Nothing to change.", "no JSON"),
            ("} and {", "no JSON"),
            (r#"{"why": "cut"#, "no JSON"),
            (r#"{"why": "a"} or {"why": "b"}"#, "not JSON"),
            ("{}", "why"),
            (r#"{"why": " "}"#, "schema"),
            (r#"{"why": 1}"#, "schema"),
            (r#"{"why": "a", "score": 9}"#, "score"),
            (r#"{"why": "more than twenty characters"}"#, "schema"),
        ] {
            let message = checked(reply).unwrap_err();
            assert!(message.contains(expected), "{reply}: {message}");
        }
    }
}
