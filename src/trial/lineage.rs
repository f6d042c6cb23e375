//! Starts a trial from an earlier result, which becomes its first checkpoint after the seed.

use std::path::Path;

use super::offline::read_entry;
use super::recorder::Recorder;
use crate::domain::{Context, Error, NOTES_FILE, Origin, Parent, Result, SolutionKind, Task, Version, text};
use crate::environment::RunContext;
use crate::record::{Mounts, Solutions, State, integrity, notes, recognise};
use crate::task::rules;

/// A version to start from, with the notes of the agents that made it.
pub struct Source {
    pub parent: Parent,
    pub version: Version,
    notes: Option<String>,
}

impl Source {
    /// Reads the result of the run at `path`, or else the solution there.
    pub fn read(task: &Task, path: &Path) -> Result<Self> {
        Self::read_real(task, path).map_err(|error| error.about("--from"))
    }

    fn read_real(task: &Task, path: &Path) -> Result<Self> {
        if task.solution.shape == SolutionKind::Container {
            return Err(Error::usage("a Harbor task's solution is the state of a container, which no run keeps"));
        }
        let path = path.canonicalize().or_usage(|| format!("cannot read {}", path.display()))?;
        let (version, notes) = match recognise::is_run(&path) {
            true => result_of_run(task, &path)?,
            false => (solution_at(task, &path)?, None),
        };
        Ok(Self { parent: Parent { path, sha256: version.sha256() }, version, notes })
    }
}

fn result_of_run(task: &Task, dir: &Path) -> Result<(Version, Option<String>)> {
    let state = state_of_same_task(task, dir)?;
    let number = state.end.as_ref().and_then(|end| end.final_checkpoint).or(state.best);
    let (number, checkpoint) = number.and_then(|number| state.checkpoints.get_key_value(&number)).ok_or_else(|| {
        Error::usage(format!("{} has no valid version", dir.display())).with_mend("name another run, or a file")
    })?;
    let version = Solutions::new(dir, &task.solution.shape).load(*number, &checkpoint.sha256)?;
    Ok((version, notes::of_run(dir, &state)))
}

fn state_of_same_task(task: &Task, dir: &Path) -> Result<State> {
    let state = integrity::read_untrusted_state(dir, rules::suffix)?;
    if state.start.task.hash == task.hash {
        return Ok(state);
    }
    let name = text::one_line(&state.start.task.name, 100);
    let what =
        if name == task.name { format!("another version of the task {name}") } else { format!("another task, {name}") };
    Err(Error::usage(format!("{} is a run of {what}", dir.display()))
        .with_mend("to use its solution all the same, copy that out of the run, and name the copy"))
}

fn solution_at(task: &Task, path: &Path) -> Result<Version> {
    let cannot = || format!("cannot start from {}", path.display());
    if let Some(run) = path.ancestors().skip(1).take(3).find(|folder| recognise::is_run(folder)) {
        state_of_same_task(task, run)?;
    }
    let (folder, name) = path.parent().zip(path.file_name().and_then(|name| name.to_str())).unzip();
    let (folder, name) = folder.zip(name).ok_or("its name is not UTF-8").or_usage(cannot)?;
    if let SolutionKind::File { suffix } = &task.solution.shape
        && path.is_file()
        && path.extension().is_some()
        && !name.ends_with(suffix)
    {
        return Err(Error::usage(format!("{}: this task's solution is a {suffix} file", cannot())));
    }
    let version = read_entry(task, folder, name)?.unwrap_or(Err("it is gone".into())).or_usage(cannot)?;
    // A repository's seed is the empty patch.
    let is_blank = version.is_blank() && task.solution.seed.as_ref() != Some(&version);
    if is_blank { Err(Error::usage(format!("{}: it is blank", cannot()))) } else { Ok(version) }
}

/// Stores the parent's version and notes in a trial that has a parent and does not hold them yet.
pub fn adopt_parent(recorder: &mut Recorder, task: &Task, context: &RunContext) -> Result<()> {
    let state = recorder.state();
    let Some(parent) = state.start.settings.search.parent.clone().filter(|_| state.checkpoints.is_empty()) else {
        return Ok(());
    };
    // A member takes its team's copy, since the parent may have gone on or moved.
    let (version, notes) = match &context.team {
        Some(team) => {
            let seed = task.solution.seed.clone().filter(|seed| seed.sha256() == parent.sha256);
            let copy = || Solutions::new(&team.dir, &task.solution.shape).load(1, &parent.sha256);
            (seed.map_or_else(copy, Ok)?, notes::of_agent(&team.dir))
        }
        None => Source::read(task, &parent.path).map(|source| (source.version, source.notes))?,
    };
    if version.sha256() != parent.sha256 {
        let cause = format!("the result in {} has changed since this run began", parent.path.display());
        return Err(Error::usage(cause).with_mend("start a new run"));
    }
    if let Some(notes) = notes {
        Mounts::create(recorder.journal.dir(), None)?.put(NOTES_FILE, 0o644, notes.as_bytes())?;
    }
    if task.solution.seed.as_ref() != Some(&version) {
        recorder.record_version(1, &version, parent.sha256, Origin::Parent)?;
    }
    Ok(())
}
