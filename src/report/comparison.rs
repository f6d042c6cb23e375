//! Compares two runs, or one with its seed: their settings, their scores and their code.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Serialize;
use serde_json::{Value, json};

use super::model::Diff;
pub use super::model::DiffLine;
use super::read::diff;
use crate::domain::{Result, Version};
use crate::record::{History, Summary};

const MAX_LINES: usize = 100_000;
/// The keys of a summary that say what a run was given, beside its settings.
const CONDITIONS: &str = "task task_hash served_model agent_version skill_sha256 agent_files_sha256 billing \
    task_image task_image_id packages_sha256 cpu_model isolation memory_bytes cpus parent sandbox_version";
/// The settings that a key of the summary stands for.
const REPLACED_SETTINGS: [&str; 5] = ["skill", "agent_files", "memory", "cpus", "parent"];

#[derive(Serialize)]
pub struct Comparison {
    /// The summaries of the one or two runs.
    pub runs: Vec<Summary>,
    /// The values, one for each run, of each setting in which they differ.
    pub settings: BTreeMap<String, [Value; 2]>,
    /// The checkpoint on each side of `diff`: a run's final one, or else its best.
    pub checkpoints: [Option<u32>; 2],
    /// Whether `diff` compares two patches of a repository, and not two versions of its files.
    pub is_of_patches: bool,
    /// The changes from the first side to the second, unless a side has no checkpoint.
    pub diff: Option<Diff>,
}

/// Compares the run `first` with `second`, or else its seed with it.
pub fn compare(first: &Path, second: Option<&Path>) -> Result<Comparison> {
    let (one, other) = (History::read(first, 0)?, second.map(|dir| History::read(dir, 0)).transpose()?);
    let result = |history: &History| history.summary.final_checkpoint.or(history.state.best);
    let sides = match second.zip(other.as_ref()) {
        Some((second, other)) => [(first, &one, result(&one)), (second, other, result(other))],
        None => [(first, &one, one.state.checkpoints.contains_key(&0).then_some(0)), (first, &one, result(&one))],
    };
    let [old, new] = sides.map(|(dir, history, number)| number.map(|it| history.solution(dir, it)).transpose());
    let is_repository = sides.iter().any(|(_, history, _)| history.state.start.task.base.is_some());
    let diff = old?.zip(new?).map(|(old, new)| match (is_repository, second) {
        (false, _) => diff::between(Some(&old), &new, MAX_LINES, usize::MAX),
        (true, None) => diff::of_patch(&new, MAX_LINES, usize::MAX),
        (true, Some(_)) => {
            let [old, new] = [old, new].map(|patch| Version::of_file(patch.readable_patch()));
            diff::between(Some(&old), &new, MAX_LINES, usize::MAX)
        }
    });
    Ok(Comparison {
        settings: differences(sides.map(|(_, history, _)| settings(history))),
        checkpoints: sides.map(|(.., number)| number),
        is_of_patches: is_repository && second.is_some(),
        diff,
        runs: [Some(&one), other.as_ref()].into_iter().flatten().map(|history| history.summary.clone()).collect(),
    })
}

/// Returns what a run was given, by names such as `egress.network`.
fn settings(history: &History) -> BTreeMap<String, Value> {
    let (mut all, summary) = (json!(history.state.start.settings), json!(history.summary));
    for name in REPLACED_SETTINGS {
        all[name].take();
    }
    for name in CONDITIONS.split(' ') {
        all[name] = summary[name].clone();
    }
    all["commit"] = json!(history.state.start.task.base.as_ref().map(|base| &base.commit));
    let mut flat = BTreeMap::new();
    flatten("", all, &mut flat);
    flat
}

fn flatten(name: &str, value: Value, flat: &mut BTreeMap<String, Value>) {
    let inner = |key: &dyn std::fmt::Display| if name.is_empty() { key.to_string() } else { format!("{name}.{key}") };
    match value {
        Value::Object(map) => map.into_iter().for_each(|(key, value)| flatten(&inner(&key), value, flat)),
        Value::Array(items) if items.iter().any(Value::is_object) => {
            (1..).zip(items).for_each(|(number, value)| flatten(&inner(&number), value, flat));
        }
        value => drop(flat.insert(name.to_owned(), value)),
    }
}

fn differences(sides: [BTreeMap<String, Value>; 2]) -> BTreeMap<String, [Value; 2]> {
    let names: BTreeSet<_> = sides.iter().flat_map(BTreeMap::keys).collect();
    let values = |name: &String| sides.each_ref().map(|side| side.get(name).cloned().unwrap_or_default());
    names.into_iter().map(|name| (name.clone(), values(name))).filter(|(_, [a, b])| a != b).collect()
}
