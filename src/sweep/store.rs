//! The sweep's directory: what it holds already, and what is to be archived.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;

use super::plan::{Cell, Named, Selection, Sweep};
use crate::domain::{Error, Result, Shard, Status};
use crate::record::shared::{LeasedRunDir, WorkerRegistration};
use crate::record::sweep::{SweepAgent, SweepRecord, SweepTask};
use crate::record::{self, State};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Found {
    New,
    Unfinished,
    Completed,
    /// To be archived, and run anew.
    Redo,
}

#[derive(Default)]
pub struct Survey {
    /// Those that were selected, in the order in which they are to run.
    pub cells: Vec<(Cell, Found)>,
    /// How often the agent had been started, in each trial that was `agent_failed`.
    pub(super) failed_starts: HashMap<Cell, u32>,
    doomed: Vec<Cell>,
    shard: Option<Shard>,
}

impl Survey {
    /// Leaves the trials of that shard.
    pub fn keep_shard(&mut self, sweep: &Sweep, shard: Shard) {
        fn places<T>(items: &[Named<T>]) -> Vec<(usize, usize)> {
            let mut folders: Vec<_> = items.iter().map(|item| &item.folder).collect();
            folders.sort();
            items.iter().map(|item| (folders.partition_point(|other| **other < item.folder), items.len())).collect()
        }
        let (tasks, agents) = (places(&sweep.tasks), places(&sweep.agents));
        let takes = |cell: &Cell| shard.takes(Shard::place_of(tasks[cell.task], agents[cell.agent], cell.repeat));
        self.cells.retain(|(cell, _)| takes(cell));
        self.doomed.retain(takes);
        self.shard = Some(shard);
    }
}

/// Refuses a directory that holds something else than a sweep.
pub fn check_directory(out: &Path) -> Result<()> {
    let is_visible = |entry: fs::DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
    let holds_files = out.read_dir().is_ok_and(|entries| entries.flatten().any(is_visible));
    if out.is_file() || (holds_files && SweepRecord::read(out)?.is_none()) {
        return Err(Error::usage(format!("--out: {} is neither empty nor a sweep", out.display()))
            .with_mend("give a new directory"));
    }
    Ok(())
}

/// Changes nothing. Refuses a directory whose trials ran with another task or agent entry, unless `redo` takes them.
pub fn survey(sweep: &Sweep, out: &Path, only: &Selection, redo: &Selection) -> Result<Survey> {
    check_directory(out)?;
    let (mut survey, mut changes) = (Survey::default(), BTreeSet::new());
    for cell in sweep.cells().chain(extra_repeats(sweep, out)) {
        let path = sweep.path(cell);
        let place = out.join(&path);
        // Another worker may move it while it is read.
        let found = match stored(&place).or_else(|_| stored(&place)) {
            Ok(None) => Found::New,
            _ if redo.takes(&path) => Found::Redo,
            Err(error) => return Err(error.with_mend(format!("--redo '{path}' archives it, and runs it again"))),
            Ok(Some(state)) => {
                changes.extend(change(sweep, cell, &state));
                survey
                    .failed_starts
                    .extend((state.status() == Status::AgentFailed).then_some((cell, state.tally.segments)));
                let is_done = state.status() == Status::Completed && LeasedRunDir::is_at_rest(&place);
                if is_done { Found::Completed } else { Found::Unfinished }
            }
        };
        survey.doomed.extend((found == Found::Redo).then_some(cell));
        if cell.repeat <= sweep.repeats && (only.is_empty() || only.takes(&path)) {
            survey.cells.push((cell, found));
        }
    }
    if changes.is_empty() {
        return Ok(survey);
    }
    let what: String = changes.iter().map(|(what, _)| format!("\n  - {what}")).collect();
    let flags: Vec<_> = changes.iter().map(|(_, glob)| format!("--redo '{glob}'")).collect();
    Err(Error::usage(format!("{} holds trials from before a change to:{what}", out.display())).with_mend(format!(
        "{} archives them and runs them again; or undo the change, or give another --out",
        flags.join(" ")
    )))
}

/// Those that a larger `repeats` left. They would still be ranked.
fn extra_repeats(sweep: &Sweep, out: &Path) -> impl Iterator<Item = Cell> {
    sweep.cells().take_while(|cell| cell.repeat == 1).flat_map(move |first| {
        let entries = out.join(sweep.path(first)).with_file_name("").read_dir().into_iter().flatten().flatten();
        let repeats = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        repeats.filter(|repeat| *repeat > sweep.repeats).map(move |repeat| Cell { repeat, ..first })
    })
}

/// `None` if no trial has begun there.
pub fn stored(dir: &Path) -> Result<Option<State>> {
    match record::read_state(dir) {
        Err(_) if record::check_unused(dir).is_ok() || record::is_held(dir) => Ok(None),
        state => state.map(Some),
    }
}

/// What differs between a stored trial and its plan, and the glob that takes all such trials.
pub fn change(sweep: &Sweep, cell: Cell, state: &State) -> Option<(String, String)> {
    let (task, agent) = (&sweep.tasks[cell.task], &sweep.agents[cell.agent]);
    if state.start.task.hash != task.value.hash {
        return Some((format!("the task {}", task.name), task.folder.clone()));
    }
    let is_same = state.start.entry.as_ref().is_some_and(|entry| entry.fingerprint == sweep.pair(cell).fingerprint);
    (!is_same).then(|| (format!("the agent `{}`, or the flags given to it", agent.name), format!("*/{}", agent.folder)))
}

/// Archives what is to be redone, and records the plan.
pub(super) fn open(
    sweep: &Sweep,
    survey: &Survey,
    out: &Path,
    registration: &Arc<WorkerRegistration>,
) -> Result<SweepRecord> {
    let busy = |path: &str| Error::usage(format!("--redo: {path} is running")).with_mend("stop that sweep first");
    let take =
        |cell: &Cell| LeasedRunDir::take(registration, &sweep.path(*cell))?.ok_or_else(|| busy(&sweep.path(*cell)));
    // All are taken before any is moved, so that a refusal changes nothing.
    for workplace in survey.doomed.iter().map(take).collect::<Result<Vec<_>>>()? {
        workplace.enter().and_then(|()| workplace.archive())?;
        workplace.leave()?;
    }
    SweepRecord::update(out, |record| {
        record.repeats = sweep.repeats;
        let whole = (!record.shards.is_empty()).then_some(Shard::WHOLE);
        record.shards.extend(survey.shard.or(whole));
        let (mut tasks, mut agents) = (std::mem::take(&mut record.tasks), std::mem::take(&mut record.agents));
        for task in &sweep.tasks {
            let hash = task.value.hash.clone();
            let seed = tasks.remove(&task.folder).filter(|known| known.hash == hash).and_then(|known| known.seed);
            record.tasks.insert(task.folder.clone(), SweepTask { name: task.name.clone(), hash, seed });
        }
        for (agent, pair) in sweep.agents.iter().zip(&sweep.pairs) {
            let model = pair.settings.model.clone();
            let known = agents.remove(&agent.folder).filter(|known| known.model == model);
            let pinned_model = known.and_then(|known| known.pinned_model);
            record.agents.insert(agent.folder.clone(), SweepAgent { name: agent.name.clone(), model, pinned_model });
        }
    })
}
