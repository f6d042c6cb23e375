//! Writing a run again, with its stored checkpoints scored by a corrected task.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use super::recorder::Recorder;
use super::{OfflineScorer, confirm, disk, submission};
use crate::domain::{
    ContainerSettings, Context, End, Error, Event, EventKind, Flag, Isolation, Pins, Result, Settings, Start, Status,
    Task, TaskFacts,
};
use crate::record::{Events, Journal, Solutions, State, Summary, name};
use crate::scorer::{Data, Scoring};

/// What the old scores gave rise to.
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

/// `old` is the state of the run in `from`, which is only read. The new run keeps its times, turns and tokens. One
/// that did not complete keeps its ending, so that it is still counted.
pub async fn regrade(
    (from, old): (&Path, &State),
    task: &Task,
    conditions: &ContainerSettings,
    examiner: &OfflineScorer,
    out: &Path,
) -> Result<Summary> {
    disk::check_room(out)?;
    let start = Start {
        sandbox_version: env!("CARGO_PKG_VERSION").into(),
        task: TaskFacts { name: old.start.task.name.clone(), ..task.into() },
        settings: Settings { conditions: conditions.clone(), ..old.start.settings.clone() },
        ..old.start.clone()
    };
    let mut journal = Journal::create_at(out, start, old.started_at)?;
    let detail = format!("these are the checkpoints of a run on the task {}", old.start.task.hash);
    let kind = EventKind::Flagged { flag: Flag::Regraded, detail };
    journal.replay(&Event { time: old.started_at, agent_seconds: 0.0, kind });
    if from.join(name::AGENT_LOG).exists() {
        let copied = fs::copy(from.join(name::AGENT_LOG), out.join(name::AGENT_LOG));
        copied.or_environment(|| format!("cannot copy {}", name::AGENT_LOG))?;
    }
    let replayed = replay((from, old), examiner, &mut journal).await;

    let mut recorder = Recorder::new(journal, Arc::new(|_, _| {}));
    let final_score = old.end.as_ref().and_then(|end| end.final_score);
    recorder.emit(EventKind::Regraded { task_hash: old.start.task.hash.clone(), final_score });
    let end = async { conclude(old, replayed?, examiner, &mut recorder).await }.await;
    recorder.end(end.unwrap_or_else(|error| End::of(&error)))
}

/// Gives the scoring of a submission.
async fn replay(
    (from, old): (&Path, &State),
    examiner: &OfflineScorer,
    journal: &mut Journal,
) -> Result<Option<Scoring>> {
    let (stored, mut submitted) = (Solutions::new(from, &old.start.task.shape), None);
    for event in Events::open(from)? {
        let mut event = event?;
        match &mut event.kind {
            EventKind::Started(_)
            | EventKind::ScoringRepeated { .. }
            | EventKind::Timed(_)
            | EventKind::Confirmed { .. }
            | EventKind::Unknown => continue,
            EventKind::Flagged { flag, .. } if OUTDATED.contains(flag) => continue,
            EventKind::Ended(_) => event.kind = EventKind::Clock,
            EventKind::Resumed { task_path, settings, .. } => {
                task_path.clone_from(&journal.state().start.task.path);
                settings.conditions.clone_from(&journal.state().start.settings.conditions);
            }
            EventKind::ImagesReady(pins) => {
                let Pins { agent_image, agent_image_id, agent_version, agent_sha256, .. } = (**pins).clone();
                **pins = Pins { agent_image, agent_image_id, agent_version, agent_sha256, ..examiner.pins.clone() };
            }
            EventKind::Captured { checkpoint, sha256, .. } => {
                journal.solutions().store(*checkpoint, &stored.load(*checkpoint, sha256)?)?;
            }
            EventKind::Scored { checkpoint, verdict } => {
                let (version, is_submission) =
                    (journal.load_checkpoint(*checkpoint)?, old.start.settings.is_submission());
                let scoring = match is_submission {
                    true => examiner.score_on(old.terms, &version).await?,
                    false => examiner.score(&version, Data::Public).await?,
                };
                journal.solutions().store_verdict(*checkpoint, &scoring.verdict, &scoring.log)?;
                verdict.clone_from(&scoring.verdict);
                submitted = (is_submission && *checkpoint > 0).then_some(scoring).or(submitted);
            }
            _ => {}
        }
        journal.replay(&event);
    }
    Ok(submitted)
}

async fn conclude(
    old: &State,
    submitted: Option<Scoring>,
    examiner: &OfflineScorer,
    recorder: &mut Recorder,
) -> Result<End> {
    let mut verdicts = recorder.state().checkpoints.values().filter_map(|checkpoint| checkpoint.verdict.as_ref());
    if verdicts.any(|verdict| verdict.valid && verdict.isolation == Isolation::Shared) {
        recorder.flag(Flag::SharedScoring, "a checkpoint ran in the evaluator's process");
    }
    if old.status() != Status::Completed {
        return Ok(old.end.clone().unwrap_or_else(|| End::failed(Status::Interrupted, "the runner died")));
    }
    if let Some(scoring) = submitted {
        submission::stand_as_confirmation(recorder, scoring)?;
    }
    confirm::conclude(recorder, &examiner.bench.judge).await
}

/// Such a run has neither the agent's workspace nor its conversation, and may lack some of its checkpoints.
pub(super) fn check_resumable(state: &State) -> Result<()> {
    if state.flags.contains_key(&Flag::Regraded) || state.start.settings.is_submission() {
        return Err(Error::usage("a regraded run or a submission has no agent to resume")
            .with_mend("resume the original if it is unfinished, and repeat the command that wrote this one"));
    }
    Ok(())
}
