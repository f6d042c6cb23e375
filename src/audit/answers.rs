//! Tells which of a task's files may hold its answers.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::domain::{Task, TaskFile, container_layout};

/// A file, a key or a constant whose name has one of these words looks like answers.
pub const WORDS: [&str; 29] = [
    "ans",
    "answer",
    "answers",
    "best",
    "correct",
    "expected",
    "gold",
    "golden",
    "groundtruth",
    "label",
    "labels",
    "optima",
    "optimal",
    "optimum",
    "oracle",
    "out",
    "output",
    "outputs",
    "ref",
    "reference",
    "references",
    "secret",
    "sol",
    "solution",
    "solutions",
    "target",
    "targets",
    "truth",
    "y",
];
/// The suffixes of the files that are searched for such a key, whatever they are called.
const KEYED: [&str; 10] = ["json", "jsonl", "csv", "tsv", "npz", "pkl", "pickle", "py", "yaml", "yml"];
const MAX_GROUPS: usize = 40;
const MAX_GROUP_FILES: usize = 500;
const MAX_GROUP_BYTES: u64 = 32 << 20;

/// Files whose names differ only in their digits, as those of a set of cases do.
#[derive(Clone, Serialize)]
pub struct Group {
    /// The files' paths in the container, in the order of their numbers.
    pub files: Vec<String>,
    /// Whether their name looks like answers.
    pub is_named: bool,
}

pub fn has_word(name: &str, words: &[&str]) -> bool {
    name.to_lowercase().split(|letter: char| !letter.is_alphabetic()).any(|word| words.contains(&word))
}

pub fn digits(name: &str) -> String {
    name.matches(|letter: char| letter.is_ascii_digit()).collect()
}

pub fn path_in_container(file: &TaskFile) -> String {
    format!("{}/{}", container_layout::EVAL, file.name)
}

/// Returns the groups to search, and how many more were left out. Hidden files are among them, since only a try shows
/// whether the solution can read one.
pub fn groups(task: &Task) -> (Vec<Group>, usize) {
    let seed = task.solution.seed_name.as_deref().unwrap_or_default();
    let is_seed = |name: &str| name.strip_prefix(seed).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
    let mut by_pattern = BTreeMap::<_, Vec<&TaskFile>>::new();
    for file in task.files.iter().filter(|file| !file.secret && !is_seed(&file.name)) {
        let is_named = has_word(&file.name, &WORDS);
        if is_named || file.name.rsplit_once('.').is_some_and(|(_, suffix)| KEYED.contains(&suffix)) {
            let pattern = file.name.replace(|letter: char| letter.is_ascii_digit(), "");
            by_pattern.entry((!is_named, pattern)).or_default().push(file);
        }
    }
    let (count, mut groups) = (by_pattern.len(), Vec::new());
    for ((is_unnamed, _), mut files) in by_pattern {
        files.sort_by_key(|file| (file.name.len(), &file.name));
        let bytes: u64 = files.iter().flat_map(|file| file.host_path.metadata()).map(|file| file.len()).sum();
        if groups.len() < MAX_GROUPS && files.len() <= MAX_GROUP_FILES && bytes <= MAX_GROUP_BYTES {
            groups.push(Group { files: files.into_iter().map(path_in_container).collect(), is_named: !is_unnamed });
        }
    }
    let left_out = count - groups.len();
    (groups, left_out)
}
