//! Joining the directories that `--shard` split a sweep into: each of its trials counts once, wherever it lies.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use super::trials::Stored;
use super::{BoardTrial, TrialOutcome, entrants};
use crate::domain::{Shard, text};

/// The number of missing trials that a note names. An absent shard would otherwise fill the page.
const MAX_NAMED: usize = 20;

/// What identifies a trial across the shards: the task's hash, and the path `task/agent/repeat`.
type Slot = (String, PathBuf);

/// Marks the trials that ran twice, lists each missing trial once, and returns a note for each shard that lacks trials.
pub fn join(stored: &mut Stored) -> Vec<String> {
    let mut slots = HashMap::<Slot, Vec<usize>>::new();
    for (index, trial) in stored.trials.iter().enumerate() {
        if let Some(slot) = slot_of(stored, trial) {
            slots.entry(slot).or_default().push(index);
        }
    }
    let mut slots: Vec<_> = slots.into_iter().collect();
    slots.sort();
    let (mut is_spare, mut missing) = (vec![false; stored.trials.len()], BTreeMap::<Shard, Vec<String>>::new());
    for ((_, path), indices) in slots {
        let (absent, mut present): (Vec<_>, Vec<_>) =
            indices.into_iter().partition(|index| stored.trials[*index].outcome == TrialOutcome::Missing);
        for index in absent.iter().skip(usize::from(present.is_empty())) {
            is_spare[*index] = true;
        }
        if present.is_empty() {
            let owner = absent.first().and_then(|index| owner(stored, &stored.trials[*index].path));
            missing.entry(owner.unwrap_or(Shard::WHOLE)).or_default().push(path.display().to_string());
        }
        present.retain(|index| {
            stored.trials[*index].summary.is_some() && stored.trials[*index].outcome != TrialOutcome::Doubled
        });
        // The earliest completed run counts, so that running a trial again cannot improve it.
        present.sort_by_cached_key(|index| {
            let trial = &stored.trials[*index];
            let started = trial.summary.as_ref().and_then(|summary| summary.started_at.parse::<jiff::Timestamp>().ok());
            (!trial.outcome.is_ranked(), started)
        });
        for copy in present.iter().skip(1) {
            let [kept, other] = [present[0], *copy].map(|index| &stored.trials[index]);
            if kept.summary.as_ref().zip(other.summary.as_ref()).is_some_and(|(a, b)| entrants::is_same_agent(a, b)) {
                stored.mark_doubled(*copy, format!("the same trial of the sweep as {}", kept.path.display()));
            }
        }
    }
    let mut is_spare = is_spare.into_iter();
    stored.trials.retain(|_| is_spare.next() != Some(true));
    missing.into_iter().map(|(shard, paths)| note(stored, shard, &paths)).collect()
}

fn slot_of(stored: &Stored, trial: &BoardTrial) -> Option<Slot> {
    let dir = trial.path.ancestors().nth(3)?;
    stored.sweeps.get(dir).filter(|sweep| !sweep.shards.is_empty())?;
    let hash = trial.summary.as_ref().map(|summary| &summary.task_hash);
    let hash = hash.or(stored.planned_task(&trial.path).map(|task| &task.hash))?;
    Some((hash.clone(), trial.path.strip_prefix(dir).ok()?.to_owned()))
}

/// Returns the shard that should have run this trial.
fn owner(stored: &Stored, run: &Path) -> Option<Shard> {
    let sweep = stored.sweeps.get(run.ancestors().nth(3)?)?;
    let [repeat, agent, task] = [0, 1, 2].map(|up| run.ancestors().nth(up)?.file_name()?.to_str());
    Some(sweep.shards.last()?.owner_of(sweep.position_of(task?, agent?, repeat?.parse().ok()?)))
}

fn note(stored: &Stored, shard: Shard, paths: &[String]) -> String {
    let is_given = stored.sweeps.values().any(|sweep| sweep.shards.contains(&shard));
    let why = if is_given { "has" } else { "is in none of these directories, and has" };
    let more = if paths.len() > MAX_NAMED { format!(" and {} more", paths.len() - MAX_NAMED) } else { String::new() };
    let named = paths[..paths.len().min(MAX_NAMED)].join(", ");
    format!("Shard {shard} {why} {}: {named}{more}.", text::count(paths.len(), "missing trial"))
}
