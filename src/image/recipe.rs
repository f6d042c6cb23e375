//! The inputs of a build, and the tag that is derived from them.

use std::collections::HashMap;

use sha2::{Digest, Sha256};

use crate::runtime::archive::Entry;
use crate::runtime::leftovers::{BUILDER_LABEL, IMAGE_LABEL, PARENT_LABEL};
use crate::runtime::owner_id;

#[derive(Debug, Default)]
pub(super) struct Recipe {
    pub dockerfile: String,
    pub context: Vec<Entry>,
    /// The id of the image that this one is built on, or empty.
    pub parent: String,
    /// The proxy variables of a build that may use the network. With `None`, it has no network.
    pub network: Option<HashMap<String, String>>,
    pub buildkit: bool,
    /// The images that the builder pulls itself.
    pub pulls: Vec<String>,
}

impl Recipe {
    /// Returns a recipe that runs our own `steps` on `parent`. The labels come first, so that what a failed build
    /// leaves is known as ours.
    pub fn layer(tag: &str, parent: &str, steps: &[String]) -> Self {
        let labels = format!("{IMAGE_LABEL}={tag} {PARENT_LABEL}={parent} {BUILDER_LABEL}={}", owner_id());
        let dockerfile = format!("FROM {parent}\nLABEL {labels}\n{}\n", steps.join("\n"));
        Self { dockerfile, parent: parent.into(), ..Self::default() }
    }
}

/// Returns `sandbox-<kind>:<hash of the inputs>`.
pub(super) fn tag(kind: &str, inputs: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    format!("sandbox-{kind}:{}", &digest(inputs)[..24])
}

/// Hashes `inputs`, each with its length, so that no two lists give the same bytes.
pub(super) fn digest(inputs: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut hasher = Sha256::new();
    for input in inputs {
        hasher.update((input.as_ref().len() as u64).to_le_bytes());
        hasher.update(input);
    }
    hex::encode(hasher.finalize())
}

/// Returns a `RUN` step in exec form, so that no shell interprets `argv`.
pub(super) fn run<'a>(argv: impl IntoIterator<Item = &'a str>) -> String {
    format!("RUN {}", serde_json::Value::from_iter(argv))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tags_depend_on_the_inputs_and_on_where_each_ends() {
        assert_eq!(tag("task", ["ab", "c"]), tag("task", ["ab", "c"]));
        assert_ne!(tag("task", ["ab", "c"]), tag("task", ["a", "bc"]));
    }

    #[test]
    fn an_argument_cannot_end_its_step() {
        assert_eq!(run(["pip", "a\"]\nRUN b"]), r#"RUN ["pip","a\"]\nRUN b"]"#);
    }
}
