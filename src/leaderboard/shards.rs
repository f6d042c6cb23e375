//! Joining the directories that `--shard` split a sweep into: each of its trials counts once, wherever it lies.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use super::trials::Stored;
use super::{Outcome, Trial, entrants};
use crate::domain::Shard;

/// A shard that is wholly absent would otherwise fill the page.
const MOST_NAMED: usize = 20;

/// The task's hash, and `task/agent/repeat`.
type Cell = (String, PathBuf);

/// Marks the doubled, leaves one of each missing trial, and gives a note for each shard that lacks some.
pub fn join(stored: &mut Stored) -> Vec<String> {
    let mut cells = HashMap::<Cell, Vec<usize>>::new();
    for (place, trial) in stored.trials.iter().enumerate() {
        if let Some(cell) = cell_of(stored, trial) {
            cells.entry(cell).or_default().push(place);
        }
    }
    let mut cells: Vec<_> = cells.into_iter().collect();
    cells.sort();
    let (mut is_spare, mut missing) = (vec![false; stored.trials.len()], BTreeMap::<Shard, Vec<String>>::new());
    for ((_, path), places) in cells {
        let (absent, mut present): (Vec<_>, Vec<_>) =
            places.into_iter().partition(|place| stored.trials[*place].outcome == Outcome::Missing);
        absent.iter().skip(usize::from(present.is_empty())).for_each(|place| is_spare[*place] = true);
        if present.is_empty() {
            let owner = absent.first().and_then(|place| owner(stored, &stored.trials[*place].path));
            missing.entry(owner.unwrap_or(Shard::WHOLE)).or_default().push(path.display().to_string());
        }
        present.retain(|place| {
            stored.trials[*place].summary.is_some() && stored.trials[*place].outcome != Outcome::Doubled
        });
        // The earliest that completed, so that running a trial again cannot improve it.
        present.sort_by_cached_key(|place| {
            let trial = &stored.trials[*place];
            let started = trial.summary.as_ref().and_then(|summary| summary.started_at.parse::<jiff::Timestamp>().ok());
            (!trial.outcome.is_ranked(), started)
        });
        for copy in present.iter().skip(1) {
            let [kept, other] = [present[0], *copy].map(|place| &stored.trials[place]);
            if kept.summary.as_ref().zip(other.summary.as_ref()).is_some_and(|(a, b)| entrants::is_same_agent(a, b)) {
                stored.mark_doubled(*copy, format!("the same trial of the sweep as {}", kept.path.display()));
            }
        }
    }
    let mut is_spare = is_spare.into_iter();
    stored.trials.retain(|_| is_spare.next() != Some(true));
    missing.into_iter().map(|(shard, paths)| note(stored, shard, &paths)).collect()
}

fn cell_of(stored: &Stored, trial: &Trial) -> Option<Cell> {
    let dir = trial.path.ancestors().nth(3)?;
    stored.sweeps.get(dir).filter(|sweep| !sweep.shards.is_empty())?;
    let hash = trial.summary.as_ref().map(|summary| &summary.task_hash);
    let hash = hash.or(stored.planned_task(&trial.path).map(|task| &task.hash))?;
    Some((hash.clone(), trial.path.strip_prefix(dir).ok()?.to_owned()))
}

fn owner(stored: &Stored, run: &Path) -> Option<Shard> {
    let sweep = stored.sweeps.get(run.ancestors().nth(3)?)?;
    let [repeat, agent, task] = [0, 1, 2].map(|up| run.ancestors().nth(up)?.file_name()?.to_str());
    Some(sweep.shards.last()?.owner_of(sweep.place_of(task?, agent?, repeat?.parse().ok()?)))
}

fn note(stored: &Stored, shard: Shard, paths: &[String]) -> String {
    let is_given = stored.sweeps.values().any(|sweep| sweep.shards.contains(&shard));
    let why = if is_given { "has" } else { "is in none of these directories, and has" };
    let more =
        paths.len().checked_sub(MOST_NAMED + 1).map(|more| format!(" and {} more", more + 1)).unwrap_or_default();
    let named = paths[..paths.len().min(MOST_NAMED)].join(", ");
    format!("Shard {shard} {why} {} missing trial(s): {named}{more}.", paths.len())
}
