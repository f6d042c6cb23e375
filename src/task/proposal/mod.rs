//! Proposes the `task.yaml` of a git repository, from its commands and its own files.

mod commands;
mod image;

use std::path::Path;

use super::repository::{self, Objects};
use super::rules;
use crate::domain::{BenchSteps, FileMode, Repository, Result, text};

/// A larger file is data, and is not searched for names.
const MAX_READ_BYTES: u64 = 1 << 20;

/// What the user says of the task.
pub struct Wishes {
    pub steps: BenchSteps,
    pub pattern: Option<String>,
    pub protected: Vec<String>,
}

pub struct Proposal {
    /// The text of `task.yaml`.
    pub manifest: String,
    pub protected: Vec<String>,
    /// The image's name, or the Dockerfile's.
    pub image: String,
    /// What the user should check.
    pub notes: Vec<String>,
}

/// The files of a repository's last commit.
struct Tree {
    repository: Repository,
    objects: Objects,
}

impl Tree {
    fn has(&self, name: &str) -> bool {
        self.repository.files.contains_key(name)
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.repository.files.keys().map(String::as_str)
    }

    /// Returns a file's text, which is empty if there is no such file of a source's size.
    fn text(&mut self, name: &str) -> Result<String> {
        let file =
            self.repository.files.get(name).filter(|file| file.size <= MAX_READ_BYTES && file.mode != FileMode::Link);
        let bytes = file.map(|file| self.objects.read(file)).transpose()?.unwrap_or_default();
        Ok(text::decode_lossy(&bytes).into_owned())
    }
}

/// Proposes a task for the repository at `folder`, which is canonical, as it is at `revision`.
pub fn propose(folder: &Path, revision: &str, wishes: &Wishes) -> Result<Proposal> {
    for (step, line) in wishes.steps.lines() {
        rules::shell_line(line).map_err(|error| error.about(format!("--{step}")))?;
    }
    let mut tree = Tree { repository: repository::load(folder, revision, folder)?, objects: Objects::of(folder) };
    let found = commands::study(&mut tree, wishes)?;
    let image = image::propose(&mut tree, &found.words)?;

    let description = format!("Make `{}` run faster, without changing what the code does.", wishes.steps.bench.trim());
    let mut lines = vec![format!("description: {}", scalar(&description)), "repository: .".into()];
    lines.extend(list("", "protected", &found.protected));
    lines.push("scorer:".into());
    let keys = wishes.steps.lines().chain(wishes.pattern.as_deref().map(|pattern| ("pattern", pattern)));
    lines.extend(keys.map(|(key, value)| format!("  {key}: {}", scalar(value))));
    lines.extend(
        wishes
            .pattern
            .is_some()
            .then(|| "  direction: minimize  # Write maximize if a higher number is better.".into()),
    );
    lines.push("  timeout: 15m  # For a clean build, the tests and two runs of the bench.".into());
    lines.push("environment:".into());
    lines.push(format!("  {}: {}", image.key, scalar(&image.name)));
    for (key, values) in [("apt", &image.apt), ("pip", &image.pip), ("setup", &image.setup)] {
        lines.extend(list("  ", key, values));
    }
    lines.extend((!image.env.is_empty()).then(|| "  env:".into()));
    lines.extend(image.env.iter().map(|(name, value)| format!("    {name}: {}", scalar(value))));
    let notes = [found.notes, image.notes].concat();
    Ok(Proposal { manifest: lines.join("\n") + "\n", protected: found.protected, image: image.name, notes })
}

fn list(indent: &str, key: &str, values: &[String]) -> Vec<String> {
    let heading = (!values.is_empty()).then(|| format!("{indent}{key}:"));
    heading.into_iter().chain(values.iter().map(|value| format!("{indent}  - {}", scalar(value)))).collect()
}

/// Writes text so that YAML reads it back as that text, with quotes only where it needs them.
fn scalar(text: &str) -> String {
    let is_word = ["true", "false", "null", "yes", "no", "on", "off", "y", "n"].contains(&&*text.to_lowercase());
    let starts_plainly =
        text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '/') || text.starts_with("./");
    let is_printable = text.chars().all(|character| character.is_ascii_graphic() || character == ' ');
    let has_syntax = text.contains(": ") || text.contains(" #") || text.ends_with([':', ' ']);
    match is_printable {
        true if starts_plainly && !is_word && !has_syntax => text.to_owned(),
        true => format!("'{}'", text.replace('\'', "''")),
        false => serde_json::Value::from(text).to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_command_is_read_back_as_it_was_given() {
        for text in [
            "make",
            "true",
            "1.10",
            "time: ([0-9.]+)",
            "a # b",
            "*.py",
            "'a' \"b\" \\d",
            "a\n\tb",
            "é",
            "a:",
            "[ -f x ]",
            ".",
        ] {
            let read: serde_json::Value = serde_saphyr::from_str(&format!("key: {}\n", scalar(text))).unwrap();
            assert_eq!(read["key"], text);
        }
    }
}
