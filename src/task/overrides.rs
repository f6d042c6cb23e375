//! The keys with which a user overrides a task of any format.

use serde::Deserialize;
use serde_json::Value;

use super::manifest::Manifest;
use super::yaml::Document;
use crate::domain::{Error, Format, Result, TaskKeys};

/// What an error calls the overrides, in place of a file's name.
const SOURCE: &str = "the task's overrides";

/// The overrides that select the task's format and files. They are not keys of `task.yaml`.
#[derive(Clone, Default, Deserialize)]
pub struct FileSelection {
    pub format: Option<Format>,
    pub program: Option<String>,
    pub evaluator: Option<String>,
    pub config: Option<String>,
}

/// The user's overrides, parsed.
#[derive(Clone, Default)]
pub struct Overrides {
    pub selection: FileSelection,
    pub manifest: Manifest,
    /// Whether the private files may be absent, as from an entrant's copy.
    pub may_lack_private: bool,
    /// The keys of `manifest` as the user gave them.
    given: Value,
}

impl Overrides {
    pub fn parse(keys: &TaskKeys) -> Result<Self> {
        if keys.is_empty() {
            return Ok(Self::default());
        }
        let is_selection = |(key, _): &(String, Value)| matches!(&**key, "format" | "program" | "evaluator" | "config");
        let (selection, rest): (TaskKeys, TaskKeys) = keys.clone().into_iter().partition(is_selection);
        let (selection, given) = (Value::Object(selection), Value::Object(rest));
        let mut selection: FileSelection = Document::of_value(SOURCE, &selection).parse()?;
        let mut manifest: Manifest = Document::of_value(SOURCE, &given).parse_by_schema()?;
        if selection.program.is_some() && manifest.solution.is_some() {
            return Err(Error::usage(format!("{SOURCE}: `program` and `solution` mean the same")).with_mend("keep one"));
        }
        selection.program = selection.program.or(manifest.solution.take());
        Ok(Self { selection, manifest, may_lack_private: false, given })
    }

    /// Whether the user overrode `key`, which is written like `environment.pip.0`.
    pub fn has(&self, key: &str) -> bool {
        self.given.pointer(&format!("/{}", key.trim_end_matches(".0").replace('.', "/"))).is_some()
    }

    /// Splits off `scorer.metric`, for a format that has its own use for it.
    pub fn without_metric(&self) -> (Self, Option<String>) {
        let mut rest = self.clone();
        let metric = rest.manifest.scorer.as_mut().and_then(|keys| keys.metric.take());
        (rest, metric)
    }

    /// Returns the keys that were given, like `scorer.timed`.
    pub fn names(&self) -> Vec<String> {
        let within = |(key, value): (&String, &Value)| match value.as_object() {
            Some(inner) => inner.keys().map(|inner| format!("{key}.{inner}")).collect(),
            None => vec![key.clone()],
        };
        self.given.as_object().into_iter().flatten().flat_map(within).collect()
    }

    /// Prefixes an error about the value of `key` with where that value came from.
    pub fn blame(&self, key: &str, error: Error) -> Error {
        Document::of_value(SOURCE, &self.given).blame(key, error)
    }
}
