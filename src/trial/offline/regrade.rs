//! Writes a run again, with its stored checkpoints scored by a corrected task.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use super::score::OfflineScorer;
use super::submission;
use crate::container::Data;
use crate::domain::{
    ContainerSettings, Context, End, Error, Event, EventKind, Failure, Flag, Pins, Result, Settings, Start, Status,
    SubmissionRules, Task, TaskFacts,
};
use crate::record::{Events, Journal, RUNNER_DIED, Solutions, State, Summary, name};
use crate::scorer::Scoring;
use crate::trial::checkpointed::{confirm, is_disqualification};
use crate::trial::recorder::{Purpose, Recorder};
use crate::trial::{agent_files, disk};

/// The flags that follow from the old scores, and so are not carried over.
const OUTDATED: [Flag; 8] = [
    Flag::ConfirmationDiffers,
    Flag::ConfirmationFailed,
    Flag::NotAlone,
    Flag::NothingValid,
    Flag::AboveReference,
    Flag::SharedScoring,
    Flag::NotSealed,
    Flag::Regraded,
];

/// Regrades the run in `from`, whose state is `old`, into `out`. The new run keeps the old one's times, turns and tokens.
/// One that did not complete keeps its ending, so that it is still counted.
pub async fn regrade(
    (from, old): (&Path, &State),
    task: &Task,
    conditions: &ContainerSettings,
    scorer: &OfflineScorer,
    out: &Path,
) -> Result<Summary> {
    disk::check_free_space(out)?;
    let start = Start {
        sandbox_version: env!("CARGO_PKG_VERSION").into(),
        task: TaskFacts { name: old.start.task.name.clone(), ..task.into() },
        settings: Settings { conditions: conditions.clone(), ..old.start.settings.clone() },
        ..old.start.clone()
    };
    let mut recorder = Recorder::new(Journal::create_at(out, start, old.started_at)?, Arc::new(|_, _| {}));
    recorder.replay_at(old.started_at, 0.0);
    recorder.flag(Flag::Regraded, format!("these are the checkpoints of a run on the task {}", old.start.task.hash));
    for name in [name::AGENT_LOG, name::PUBLIC_SUMMARY].into_iter().filter(|name| from.join(name).exists()) {
        fs::copy(from.join(name), out.join(name)).or_environment(|| format!("cannot copy {name}"))?;
    }
    let agent_files = agent_files::read_from_run(&old.start.settings, from)?;
    agent_files::store_in_run(&Settings { agent_files, ..old.start.settings.clone() }, out)?;
    let replayed = replay((from, old), scorer, &mut recorder).await;
    recorder.end_replay();
    recorder.record_limits(&scorer.environment);

    let final_score = old.end.as_ref().and_then(|end| end.final_score);
    recorder.emit(EventKind::Regraded { task_hash: old.start.task.hash.clone(), final_score });
    let end = async { conclude(old, replayed?, scorer, &mut recorder).await }.await;
    recorder.end(end.unwrap_or_else(|error| Failure::from(error).into()))
}

/// Copies the old run's events, with new verdicts. Returns the scoring of its solution if it was a submission.
async fn replay(
    (from, old): (&Path, &State),
    scorer: &OfflineScorer,
    recorder: &mut Recorder,
) -> Result<Option<Scoring>> {
    let stored = Solutions::new(from, &old.start.task.shape);
    let mut submitted = None;
    // What a record says of its own terms cannot choose to show a private case.
    let is_private =
        old.start.settings.is_submission() && !old.terms.public && scorer.environment.task.has_private_data();
    let terms = SubmissionRules { no_feedback: old.terms.no_feedback || is_private, ..old.terms };
    for event in Events::open(from)? {
        let Event { time, agent_seconds, kind } = event?;
        recorder.replay_at(time, agent_seconds);
        match kind {
            EventKind::Started(_)
            | EventKind::ScoringRepeated { .. }
            | EventKind::Timed(_)
            | EventKind::Rechecked { .. }
            | EventKind::Confirmed { .. }
            | EventKind::NoiseMeasured { .. }
            | EventKind::TargetChecked { .. }
            | EventKind::Unknown => {}
            EventKind::Flagged { flag, .. } if OUTDATED.contains(&flag) => {}
            EventKind::Refused { .. } | EventKind::Flagged { flag: Flag::RefusedEgress, .. } if is_private => {}
            EventKind::Submitted(_) => recorder.emit(EventKind::Submitted(terms)),
            EventKind::Ended(_) => recorder.emit(EventKind::Clock),
            EventKind::Resumed { mut settings, auth_source, .. } => {
                let start = &recorder.state().start;
                settings.conditions.clone_from(&start.settings.conditions);
                recorder.emit(EventKind::Resumed { task_path: start.task.path.clone(), settings, auth_source });
            }
            EventKind::ImagesReady(pins) => {
                let Pins { agent_image, agent_image_id, agent_version, agent_sha256, .. } = *pins;
                let pins = Pins {
                    agent_image,
                    agent_image_id,
                    agent_version,
                    agent_sha256,
                    ..scorer.environment.images.pins()
                };
                recorder.emit(EventKind::ImagesReady(Box::new(pins)));
            }
            EventKind::Captured { checkpoint, sha256, origin, .. } => {
                recorder.record_version(checkpoint, &stored.load(checkpoint, &sha256)?, sha256, origin)?;
            }
            EventKind::Scored { checkpoint, verdict } => {
                let (version, is_submission) =
                    (recorder.journal.load_checkpoint(checkpoint)?, old.start.settings.is_submission());
                let scoring = if is_disqualification(old, &verdict) {
                    // It was written before the plan, which no corrected scorer changes.
                    Scoring::of(verdict, Vec::new())
                } else if is_submission {
                    scorer.score_on(terms, &version).await?
                } else {
                    scorer.score(&version, Data::Public).await?
                };
                recorder.record_scoring(Purpose::Checkpoint(checkpoint), &scoring)?;
                submitted = (is_submission && checkpoint > 0).then_some(scoring).or(submitted);
            }
            kind => recorder.emit(kind),
        }
    }
    Ok(submitted)
}

async fn conclude(
    old: &State,
    submitted: Option<Scoring>,
    scorer: &OfflineScorer,
    recorder: &mut Recorder,
) -> Result<End> {
    if old.status() != Status::Completed {
        let died = || Failure::new(Status::Interrupted, Error::environment(RUNNER_DIED)).into();
        return Ok(old.end.clone().unwrap_or_else(died));
    }
    if let Some(scoring) = submitted {
        submission::record_as_confirmation(recorder, &scoring)?;
    }
    confirm::conclude(recorder, &scorer.environment).await
}
