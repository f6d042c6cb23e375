//! The keys that a user lays over a task of any format.

use serde::Deserialize;
use serde_json::Value;

use super::native::manifest::Manifest;
use super::yaml::Document;
use crate::domain::{Error, Format, Result, TaskKeys};

const SOURCE: &str = "the keys laid over the task";

/// Which files make the task. These four are no keys of `task.yaml`.
#[derive(Default, Deserialize)]
pub struct Pointers {
    pub format: Option<Format>,
    pub program: Option<String>,
    pub evaluator: Option<String>,
    pub config: Option<String>,
}

#[derive(Default)]
pub struct Laid {
    pub pointers: Pointers,
    pub manifest: Manifest,
    given: Value,
}

impl Laid {
    pub fn parse(keys: &TaskKeys) -> Result<Self> {
        if keys.is_empty() {
            return Ok(Self::default());
        }
        let is_pointer = |(key, _): &(String, Value)| matches!(&**key, "format" | "program" | "evaluator" | "config");
        let (pointers, rest): (TaskKeys, TaskKeys) = keys.clone().into_iter().partition(is_pointer);
        let (pointers, given) = (Value::Object(pointers), Value::Object(rest));
        let mut pointers: Pointers = Document::of_value(SOURCE, &pointers).parse()?;
        let mut manifest: Manifest = Document::of_value(SOURCE, &given).parse_by_schema()?;
        if pointers.program.is_some() && manifest.solution.is_some() {
            return Err(Error::usage(format!("{SOURCE}: `program` and `solution` mean the same")).with_mend("keep one"));
        }
        pointers.program = pointers.program.or(manifest.solution.take());
        Ok(Self { pointers, manifest, given })
    }

    /// Whether the value of `key`, like `environment.pip.0`, is the user's.
    pub fn has(&self, key: &str) -> bool {
        self.given.pointer(&format!("/{}", key.trim_end_matches(".0").replace('.', "/"))).is_some()
    }

    /// The keys that were given, like `scorer.timed`.
    pub fn names(&self) -> Vec<String> {
        let within = |(key, value): (&String, &Value)| match value.as_object() {
            Some(inner) => inner.keys().map(|inner| format!("{key}.{inner}")).collect(),
            None => vec![key.clone()],
        };
        self.given.as_object().into_iter().flatten().flat_map(within).collect()
    }

    pub fn blame(&self, key: &str, error: Error) -> Error {
        Document::of_value(SOURCE, &self.given).blame(key, error)
    }
}
