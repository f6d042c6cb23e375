//! Turns the arguments that the model sent into what the command gets. An error is text for the model.

use serde_json::{Map, Value};

use crate::domain::schema;

/// The input is smaller than a pipe holds, so that a command which never reads it blocks nobody.
const MAX_INPUT_BYTES: usize = 60_000;

type Arguments = Map<String, Value>;

/// Fills in defaults, and checks the arguments against the schema. Models send null for an optional argument that they
/// do not mean to set, so a null counts as absent.
pub fn validate(schema: &Value, mut arguments: Arguments) -> Result<Arguments, String> {
    fill_defaults(schema, &mut arguments);
    let checked = schema::validate(schema, &Value::Object(arguments.clone()));
    checked.map(|()| arguments).map_err(|why| format!("The arguments do not fit the tool's schema: {why}"))
}

fn fill_defaults(schema: &Value, arguments: &mut Arguments) {
    let is_required =
        |name: &String| schema["required"].as_array().is_some_and(|names| names.iter().any(|known| known == name));
    arguments.retain(|name, value| !value.is_null() || is_required(name));
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        if !property["default"].is_null() {
            arguments.entry(name).or_insert_with(|| property["default"].clone());
        }
        if let Some(Value::Object(inner)) = arguments.get_mut(name) {
            fill_defaults(property, inner);
        }
    }
}

/// Returns the arguments as the line of JSON that the command reads.
pub fn input(arguments: &Arguments) -> Result<String, String> {
    let line = format!("{}\n", Value::Object(arguments.clone()));
    (line.len() <= MAX_INPUT_BYTES)
        .then_some(line)
        .ok_or(format!("The arguments are past the limit of {MAX_INPUT_BYTES} bytes."))
}

/// Puts each argument where `{name}` stands. A word that names an absent one is left out.
pub fn fill(argv: &[String], schema: &Value, arguments: &Arguments) -> Result<Vec<String>, String> {
    let fill_word = |word: &String| {
        let mut pieces = word.split('{');
        let mut filled = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            match piece.split_once('}').filter(|(name, _)| schema["properties"].get(name).is_some()) {
                Some((name, rest)) => {
                    let value = arguments.get(name)?;
                    filled.extend([value.as_str().map_or_else(|| value.to_string(), str::to_owned), rest.to_owned()]);
                }
                None => filled.extend(["{", piece]),
            }
        }
        Some(filled)
    };
    let words: Vec<_> = argv.iter().filter_map(fill_word).collect();
    if words.iter().any(|word| word.contains('\0')) {
        Err("An argument holds a NUL character.".into())
    } else {
        Ok(words)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_unset_optional_gets_its_default_or_is_absent() {
        let inner = json!({"properties": {"deep": {"default": 2}}});
        let schema =
            json!({"properties": {"a": {"default": 1}, "b": {"type": "string"}, "c": inner}, "required": ["c"]});
        let settled = |given: Value| validate(&schema, given.as_object().unwrap().clone()).map(Value::Object);
        assert_eq!(settled(json!({"a": null, "b": null, "c": {"x": null}})), Ok(json!({"a": 1, "c": {"deep": 2}})));
        assert!(settled(json!({"b": 5})).is_err_and(|why| why.contains("'c'") && why.contains("/b")));
    }

    #[test]
    fn an_argument_is_put_in_once_and_stays_one_word() {
        let schema = json!({"properties": {"a": {}, "b": {}, "n": {}}});
        let argv = ["run", "{a}", "--b={b}", "-n{n}", "{print $1}"].map(String::from);
        let filled = fill(&argv, &schema, json!({"a": "{n} ; x", "n": 3}).as_object().unwrap());
        assert_eq!(filled.unwrap(), ["run", "{n} ; x", "-n3", "{print $1}"]);
    }
}
