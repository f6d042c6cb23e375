//! Records a solution from anyone as a run with no agent.

use std::fs;
use std::io::ErrorKind;
use std::path::{self, Path};
use std::time::Duration;

use super::score::OfflineScorer;
use super::source;
use crate::config::{ContainerOptions, Options, TrialConfig, fingerprint, settings};
use crate::domain::{
    Context, Error, EventKind, Flag, Origin, Result, Settings, StopReason, SubmissionRules, SweepSlot, Task, Version,
    text,
};
use crate::environment::RunContext;
use crate::record::roster::{self, Roster};
use crate::record::sweep::SweepRecord;
use crate::record::{self, Journal, Summary, recognise};
use crate::scorer::Scoring;
use crate::task::rules;
use crate::trial::checkpointed::confirm;
use crate::trial::recorder::{Purpose, Recorder};

/// The number of the submitted version, even if its bytes are the seed's.
const CHECKPOINT: u32 = 1;
const CLAIM_TRIES: u32 = 6000;
const CLAIM_PAUSE: Duration = Duration::from_millis(50);

pub struct Submission<'a> {
    pub task: &'a Task,
    pub file: &'a Path,
    pub entrant: &'a str,
    pub terms: SubmissionRules,
    pub container: &'a ContainerOptions,
}

/// Scores a submission and stores it in `out`. An error means that there is no new entry, and that none was replaced.
pub async fn submit(submission: &Submission<'_>, out: &Path, context: &RunContext) -> Result<Summary> {
    let entrant = rules::label(submission.entrant).map_err(|error| error.about("--entrant"))?;
    if entrant != submission.entrant {
        return Err(Error::in_flag("--entrant", "it begins or ends with a space, and so reads like another name")
            .with_mend("remove the space"));
    }
    let roster = Roster::read(out)?;
    let task = &Task { name: name_on_board(submission.task, &roster).to_owned(), ..submission.task.clone() };
    let (submission, terms) = (&Submission { task, ..*submission }, submission.terms);
    OfflineScorer::check_terms(task, &submission.container.conditions(task)?, terms)?;
    let config = configure(submission, &entrant)?;
    let place = place(out, task, &entrant);
    check_place(out, &place, task, &entrant).await?;
    check_roster(&roster, out, task, &entrant)?;
    check_metric(out, &place, task)?;
    let found = read(task, submission.file)?;
    let scorer = OfflineScorer::new(task, &config.settings.conditions, context).await?;
    scorer.check_seal_share().await?;

    // Readers pass over dot folders, so the entry appears whole or not at all.
    let cannot = || format!("--out: cannot write in {}", out.display());
    let drafts = fs::create_dir_all(out).and_then(|()| tempfile::Builder::new().prefix(".draft-").tempdir_in(out));
    let drafts = drafts.or_usage(cannot)?;
    let draft = drafts.path().join("run");
    let mut recorder = Recorder::create(&config, &draft, context.observer.clone())?;
    recorder.emit(EventKind::Submitted(terms));
    recorder.flag_settings(&config);
    recorder.emit(EventKind::ImagesReady(Box::new(scorer.environment.images.pins())));
    recorder.record_limits(&scorer.environment);
    if let Some(seed) = &task.solution.seed {
        record_and_score(&mut recorder, &scorer, 0, seed).await?;
    }
    match found {
        Ok(version) => {
            let scoring = record_and_score(&mut recorder, &scorer, CHECKPOINT, &version).await?;
            record_as_confirmation(&mut recorder, &scoring)?;
        }
        Err(reason) => recorder.emit(EventKind::Rejected { reason }),
    }
    if !terms.no_feedback {
        recorder.record_refused_egress(&scorer.environment);
    }
    recorder.emit(EventKind::AgentStopped { stop_reason: StopReason::Finished });
    let end = confirm::conclude(&mut recorder, &scorer.environment).await?;
    if let Some(error) = recorder.end(end)?.error {
        return Err(Error::environment(error));
    }

    let _claim = wait_for_claim(out, &place).await?;
    // Others may have been entered during the scoring.
    check_roster(&Roster::read(out)?, out, task, &entrant)?;
    if holds_entry(out, &place, task, &entrant)? {
        record::archive(out, &place)?;
    }
    let dir = out.join(&place);
    dir.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::rename(&draft, &dir)).or_environment(cannot)?;
    Journal::reopen(&dir)?.republish()
}

/// Returns the task's name on this board. A regrade keeps the original's, whatever the corrected task is called.
fn name_on_board<'a>(task: &'a Task, roster: &'a Roster) -> &'a str {
    let is_known = roster.tasks.iter().any(|stored| stored.name == task.name);
    let regraded = roster.tasks.iter().find(|stored| !is_known && stored.is_regraded && stored.hash == task.hash);
    regraded.map_or(&task.name, |stored| &stored.name)
}

/// Returns the entry's path, relative to `out`. A task's folder that is there already keeps its name.
fn place(out: &Path, task: &Task, entrant: &str) -> String {
    let existing = Some(text::file_name(&task.name)).filter(|folder| out.join(folder).is_dir());
    format!("{}/{}/1", existing.unwrap_or_else(|| record::task_folder(&task.name)), text::file_name(entrant))
}

/// Refuses a name that reads like another on the board, and a changed task, whose entries would be ranked apart.
fn check_roster(roster: &Roster, out: &Path, task: &Task, entrant: &str) -> Result<()> {
    roster.check_names(&[&task.name], &[entrant])?;
    let mut stored = roster.tasks.iter().filter(|stored| stored.name == task.name).peekable();
    if stored.peek().is_some() && stored.all(|stored| stored.hash != task.hash) {
        return Err(roster::task_has_changed(out, &task.name));
    }
    Ok(())
}

/// Refuses a board whose entries for the task were scored by an earlier rule. One entry speaks for all.
fn check_metric(out: &Path, place: &str, task: &Task) -> Result<()> {
    let entrants = out.join(place).ancestors().nth(2).and_then(|folder| folder.read_dir().ok());
    let stored =
        entrants.into_iter().flatten().flatten().find_map(|entrant| record::read_state(&entrant.path().join("1")).ok());
    stored.map_or(Ok(()), |state| state.check_metric(task)).map_err(|error| error.about(out.display()))
}

/// Returns the configuration of a submission's run. Its budgets are the task's defaults, and bind nothing.
fn configure(submission: &Submission, entrant: &str) -> Result<TrialConfig> {
    let (command, container) = (Some(Settings::SUBMISSION.into()), submission.container.clone());
    let settings = settings(submission.task, &Options { command, container, ..Options::default() })?;
    let settings = Settings { agent: Settings::SUBMISSION.into(), command: None, ..settings };
    let entry = Some(SweepSlot { entrant: entrant.to_owned(), repeat: 1, fingerprint: fingerprint(&settings)? });
    Ok(TrialConfig::without_model(submission.task.clone().into(), settings, entry))
}

/// Reads the submitted solution. The inner error says why the entrant's file is no solution, and the outer one that the
/// caller's path leads nowhere.
fn read(task: &Task, file: &Path) -> Result<Result<Version, String>> {
    let cannot = || format!("cannot submit {}", file.display());
    let path = path::absolute(file).or_usage(cannot)?;
    // What lies below here may be a stranger's checkout, in which a folder can be a link too.
    let here = std::env::current_dir().or_usage(cannot)?;
    let is_link = |folder: &Path| folder.starts_with(&here) && folder.is_symlink();
    if path.ancestors().skip(1).any(is_link) {
        return Ok(Err("a folder on its path is a link".into()));
    }
    let place = path.parent().zip(path.file_name().and_then(|name| name.to_str()));
    let (folder, name) = place.ok_or("it has no name, or one that is not UTF-8").or_usage(cannot)?;
    match source::read_entry(task, folder, name)? {
        None => Err(Error::usage(format!("{}: there is no such file", cannot()))),
        // A repository's seed is the empty patch.
        Some(Ok(version)) if version.is_blank() && task.solution.repository.is_none() => {
            Ok(Err(format!("{name} is blank")))
        }
        Some(found) => Ok(found),
    }
}

async fn record_and_score(
    recorder: &mut Recorder,
    scorer: &OfflineScorer,
    checkpoint: u32,
    version: &Version,
) -> Result<Scoring> {
    let origin = if checkpoint == 0 { Origin::Seed } else { Origin::Last };
    recorder.record_version(checkpoint, version, version.sha256(), origin)?;
    let scoring = scorer.score_on(recorder.state().terms, version).await?;
    recorder.record_scoring(Purpose::Checkpoint(checkpoint), &scoring)?;
    Ok(scoring)
}

/// Records a submission's one scoring as its confirmation too, since it was in a fresh container with the private
/// files.
pub(super) fn record_as_confirmation(recorder: &mut Recorder, scoring: &Scoring) -> Result<()> {
    if recorder.state().terms.require_sealed && scoring.is_unsealable() {
        recorder.flag(Flag::NotSealed, "the solution would have run outside the seal, so it is invalid".to_owned());
    }
    recorder.record_scoring(Purpose::Confirmation(CHECKPOINT), scoring)
}

/// Refuses early what would be refused after the scoring. An entry that is being replaced is looked at again.
async fn check_place(out: &Path, place: &str, task: &Task, entrant: &str) -> Result<()> {
    if holds_entry(out, place, task, entrant).is_err() {
        let is_moving = out.join(place).with_file_name("").is_dir() && !record::is_held(&out.join(place));
        let _claim = if is_moving { Some(wait_for_claim(out, place).await?) } else { None };
        holds_entry(out, place, task, entrant)?;
    }
    Ok(())
}

/// Whether an earlier submission of this entrant's stands at `place`. Anything else there is refused.
fn holds_entry(out: &Path, place: &str, task: &Task, entrant: &str) -> Result<bool> {
    let dir = out.join(place);
    let taken = |by: &str| {
        Error::usage(format!("{} is taken by {by}", dir.display()))
            .with_mend("give another --entrant, or another --out")
    };
    if out.is_file() || recognise::is_run(out) {
        return Err(Error::usage(format!("--out: {} is a file or a run", out.display()))
            .with_mend("give the directory that holds all entries"));
    }
    if SweepRecord::read(out)?.is_some_and(|sweep| sweep.agents.contains_key(&text::file_name(entrant))) {
        return Err(taken("an agent of this sweep"));
    }
    if dir
        .with_file_name("")
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .any(|repeat| repeat.path() != dir && repeat.path().is_dir())
    {
        return Err(taken("an agent's trials"));
    }
    match record::read_state(&dir) {
        Err(_) if dir.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound) => Ok(false),
        Err(_) => Err(taken("something that is no submission")),
        Ok(state) if !state.start.settings.is_submission() => Err(taken("an agent's trial")),
        Ok(state) => match state.start.entry {
            Some(entry) if entry.entrant == entrant && state.start.task.name == task.name => Ok(true),
            _ => Err(taken("an entrant or a task whose name makes the same folder")),
        },
    }
}

/// Waits for the claim on `place`, which another submission holds only while it is put in place.
async fn wait_for_claim(out: &Path, place: &str) -> Result<fs::File> {
    for _ in 0..CLAIM_TRIES {
        match record::claim(out, place)? {
            Some(claim) => return Ok(claim),
            None => tokio::time::sleep(CLAIM_PAUSE).await,
        }
    }
    Err(Error::usage(format!("another process holds {}", out.join(place).display()))
        .with_mend("let it end, or stop it"))
}
