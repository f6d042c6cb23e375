//! Compares a sweep's directory with its plan, and prepares the directory for the run.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;

use super::plan::{Sweep, TrialId};
use crate::domain::{Error, Result, ScoreRules, Selection, Shard, Status};
use crate::record::regrade::RegradeDir;
use crate::record::roster::{self, Roster};
use crate::record::shared::{LeasedRunDir, WorkerRegistration};
use crate::record::sweep::{ShardOrder, SweepAgent, SweepRecord, SweepTask, stored_repeats};
use crate::record::{self, State};

/// What the directory holds of one trial. `--dry-run` prints it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TrialState {
    New,
    Unfinished,
    Completed,
    /// The trial is to be archived and run again.
    Redo,
}

/// What a sweep's directory held before the run.
#[derive(Default)]
pub struct Survey {
    /// The selected trials, in the order in which they are to run.
    pub trials: Vec<(TrialId, TrialState)>,
    /// How often the agent had been started in each trial that was `agent_failed`.
    pub(super) failed_starts: HashMap<TrialId, u32>,
    /// The trials that `--redo` matches, whether or not they are selected.
    to_archive: Vec<TrialId>,
    shard: Option<Shard>,
}

impl Survey {
    /// Drops the trials that belong to other shards.
    pub fn keep_shard(&mut self, sweep: &Sweep, shard: Shard) {
        let order = ShardOrder::new(
            sweep.tasks.iter().map(|task| &task.folder),
            sweep.agents.iter().map(|agent| &agent.folder),
        );
        let is_in_shard = |id: &TrialId| {
            shard.takes(order.position_of(&sweep.tasks[id.task].folder, &sweep.agents[id.agent].folder, id.repeat))
        };
        self.trials.retain(|(id, _)| is_in_shard(id));
        self.to_archive.retain(is_in_shard);
        self.shard = Some(shard);
    }

    /// Counts the selected trials that are in `state`.
    pub fn count(&self, state: TrialState) -> usize {
        self.trials.iter().filter(|(_, found)| *found == state).count()
    }
}

/// A difference between a stored trial and the plan.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Change {
    /// What has changed, as a phrase such as "the task packing".
    pub subject: String,
    /// The `--redo` pattern that matches every trial with this change.
    redo_glob: String,
}

/// Refuses a directory that holds anything other than a sweep.
pub fn check_directory(out: &Path) -> Result<()> {
    if out.is_file() || (record::find::has_visible_entries(out) && SweepRecord::read(out)?.is_none()) {
        return Err(Error::usage(format!("--out: {} is neither empty nor a sweep", out.display()))
            .with_mend("give a new directory"));
    }
    Ok(())
}

/// Refuses names that read alike, and a change to a task that has submissions, which `--redo` would leave behind.
fn check_roster(sweep: &Sweep, out: &Path) -> Result<()> {
    // Any other directory is empty or is refused, and may be too large to search.
    let is_ours = RegradeDir::is_at(out) || SweepRecord::read(out)?.is_some();
    let roster = if is_ours { Roster::read(out)? } else { Roster::default() };
    let tasks: Vec<_> = sweep.tasks.iter().map(|task| task.name.as_str()).collect();
    roster.check_names(&tasks, &sweep.agents.iter().map(|agent| agent.name.as_str()).collect::<Vec<_>>())?;
    for task in &sweep.tasks {
        let stored = || roster.tasks.iter().filter(|stored| stored.name == task.name);
        if stored().any(|stored| stored.is_submitted_to) && stored().all(|stored| stored.hash != task.value.hash) {
            return Err(roster::task_has_changed(out, &task.name));
        }
    }
    Ok(())
}

/// Refuses a reference that does not beat its task's seed, as far as the seeds have been scored.
fn check_references(sweep: &Sweep, out: &Path) -> Result<()> {
    let stored = SweepRecord::read(out)?.unwrap_or_default().tasks;
    for task in &sweep.tasks {
        let Some(reference) = sweep.references.0.get(&task.name) else { continue };
        let stored = stored.get(&task.folder).filter(|stored| stored.hash == task.value.hash);
        let seed_score = stored.and_then(|stored| stored.seed.as_ref()?.valid_score());
        reference.check(&task.name, &ScoreRules::of(&(&*task.value).into(), seed_score))?;
    }
    Ok(())
}

/// Reads the state of every trial, and changes nothing. It refuses a directory whose trials ran with another task or
/// agent entry, unless `redo` matches them.
pub fn survey(sweep: &Sweep, out: &Path, only: &Selection, redo: &Selection) -> Result<Survey> {
    check_roster(sweep, out)?;
    check_directory(out)?;
    check_references(sweep, out)?;
    let (mut survey, mut changes) = (Survey::default(), BTreeSet::new());
    for id in sweep.cells().chain(extra_repeats(sweep, out)) {
        let path = sweep.path(id);
        let place = out.join(&path);
        let trial_state = match record::read_state_if_started(&place) {
            Ok(None) => TrialState::New,
            _ if redo.matches(&path) => {
                survey.to_archive.push(id);
                TrialState::Redo
            }
            Err(error) => return Err(error.with_mend(format!("--redo '{path}' archives it, and runs it again"))),
            Ok(Some(state)) => {
                state.check_metric(&sweep.tasks[id.task].value).map_err(|error| error.about(place.display()))?;
                changes.extend(find_change(sweep, id, &state));
                if state.status() == Status::AgentFailed {
                    survey.failed_starts.insert(id, state.tally.segments);
                }
                let is_completed = state.status() == Status::Completed && LeasedRunDir::is_in_place(&place);
                if is_completed { TrialState::Completed } else { TrialState::Unfinished }
            }
        };
        if id.repeat <= sweep.repeats && (only.is_empty() || only.matches(&path)) {
            survey.trials.push((id, trial_state));
        }
    }
    if changes.is_empty() {
        return Ok(survey);
    }
    let subjects: String = changes.iter().map(|change| format!("\n  - {}", change.subject)).collect();
    let flags: Vec<_> = changes.iter().map(|change| format!("--redo '{}'", change.redo_glob)).collect();
    Err(Error::usage(format!("{} holds trials from before a change to:{subjects}", out.display())).with_mend(format!(
        "{} archives them and runs them again; or undo the change, or give another --out",
        flags.join(" ")
    )))
}

/// Lists the stored trials that an earlier, larger `repeats` left. They are checked too, because they are still ranked.
fn extra_repeats(sweep: &Sweep, out: &Path) -> impl Iterator<Item = TrialId> {
    sweep.first_repeats().flat_map(move |first| {
        let repeats = stored_repeats(&out.join(sweep.path(first)).with_file_name(""));
        repeats.into_iter().filter(|repeat| *repeat > sweep.repeats).map(move |repeat| TrialId { repeat, ..first })
    })
}

/// Returns how a stored trial differs from the plan, if it does.
pub(super) fn find_change(sweep: &Sweep, id: TrialId, state: &State) -> Option<Change> {
    let (task, agent) = (&sweep.tasks[id.task], &sweep.agents[id.agent]);
    if state.start.task.hash != task.value.hash {
        return Some(Change { subject: format!("the task {}", task.name), redo_glob: task.folder.clone() });
    }
    let is_same = state.start.entry.as_ref().is_some_and(|entry| entry.fingerprint == sweep.pair(id).fingerprint);
    let subject = match state.start.settings.agent_files == sweep.pair(id).settings.agent_files {
        true => format!("the agent `{}`, or the flags given to it", agent.name),
        false => format!("the files of the agent `{}`; under a new `name`, it would be ranked beside them", agent.name),
    };
    (!is_same).then(|| Change { subject, redo_glob: format!("*/{}", agent.folder) })
}

/// Archives the trials to redo, and writes the plan to `sweep.json`. Seed verdicts and pinned models that still apply
/// are kept.
pub(super) fn open(sweep: &Sweep, survey: &Survey, registration: &Arc<WorkerRegistration>) -> Result<SweepRecord> {
    let take_lease = |id: &TrialId| {
        let path = sweep.path(*id);
        LeasedRunDir::take(registration, &path)?
            .ok_or_else(|| Error::usage(format!("--redo: {path} is running")).with_mend("stop that sweep first"))
    };
    // Every lease is taken before any trial is moved, so that a refusal changes nothing.
    for run_dir in survey.to_archive.iter().map(take_lease).collect::<Result<Vec<_>>>()? {
        run_dir.enter()?;
        run_dir.archive()?;
        run_dir.leave()?;
    }
    SweepRecord::update(&registration.dir, |record| {
        record.repeats = sweep.repeats;
        record.references.clone_from(&sweep.references);
        let whole = (!record.shards.is_empty()).then_some(Shard::WHOLE);
        record.shards.extend(survey.shard.or(whole));
        let (mut tasks, mut agents) = (std::mem::take(&mut record.tasks), std::mem::take(&mut record.agents));
        for task in &sweep.tasks {
            let hash = task.value.hash.clone();
            let seed = tasks.remove(&task.folder).filter(|stored| stored.hash == hash).and_then(|stored| stored.seed);
            let seed = seed.filter(|seed| !task.value.scorer.was_averaged(seed));
            record.tasks.insert(task.folder.clone(), SweepTask { name: task.name.clone(), hash, seed });
        }
        for (agent, pair) in sweep.agents.iter().zip(&sweep.pairs) {
            let model = pair.settings.model.clone();
            let stored = agents.remove(&agent.folder).filter(|stored| stored.model == model);
            let pinned_model = stored.and_then(|stored| stored.pinned_model);
            record.agents.insert(agent.folder.clone(), SweepAgent { name: agent.name.clone(), model, pinned_model });
        }
    })
}
