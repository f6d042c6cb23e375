//! The phases of every trial: prepare the environment, set up, run the agent, and grade what it left.

use tracing::{Instrument, info_span};

use super::kind::TrialKind;
use super::recorder::Recorder;
use super::supervisor::TrialSupervisor;
use super::{attempts, harbor, lineage};
use crate::config::TrialConfig;
use crate::domain::{End, EventKind, Failure, Result};
use crate::environment::RunContext;
use crate::record::Summary;

/// Runs whatever phases the recorder's trial has left, and records how it ended.
#[tracing::instrument(name = "trial", skip_all, fields(run_dir = %recorder.journal.dir().display()))]
pub async fn run(config: TrialConfig, mut recorder: Recorder, context: &RunContext) -> Result<Summary> {
    let end = Box::pin(run_phases(config, &mut recorder, context)).await;
    record_end(recorder, end, context)
}

/// Records how a trial ended. A failure's help then says how to go on.
pub fn record_end(recorder: Recorder, end: Result<End, Failure>, context: &RunContext) -> Result<Summary> {
    let end = end.unwrap_or_else(|failure| {
        let new_run = recorder.state().why_not_resumable().map(|reason| format!("start a new run, since {reason}"));
        let next_step = new_run.as_deref().unwrap_or(context.resume_hint);
        failure.map_error(|error| error.with_next_step(next_step)).into()
    });
    tracing::info!(status = %end.status, final_score = end.final_score, "the trial ended");
    recorder.end(end)
}

async fn run_phases(config: TrialConfig, recorder: &mut Recorder, context: &RunContext) -> Result<End, Failure> {
    recorder.flag_settings(&config);
    lineage::adopt_parent(recorder, &config.task, context)?;
    // A runner that died after the tests had run leaves only their verdict to report.
    if let Some(verdict) = recorder.state().verification.clone() {
        return Ok(harbor::conclude(recorder, &verdict)?);
    }
    let prepare = Box::pin(TrialKind::for_trial(&config, context)).instrument(info_span!("prepare"));
    let mut kind = context.cancel.run_until_cancelled(prepare).await.ok_or_else(Failure::interrupted)??;
    let environment = kind.environment().clone();
    let has_stopped = recorder.state().stop_reason.is_some();
    let (pins, state) = (environment.images.pins(), recorder.state());
    // A timed score belongs to the processor that confirms it.
    let has_moved = config.task.scorer.timed
        && state.confirmations.is_empty()
        && state.pins.as_ref().is_some_and(|old| old.cpu_model != pins.cpu_model);
    if !has_stopped || has_moved {
        recorder.emit(EventKind::ImagesReady(Box::new(pins)));
    }
    kind.flag_environment(recorder);

    let workspace = kind.workspace(recorder.journal.dir())?;
    let mut supervisor = TrialSupervisor::new(recorder, context, environment, workspace);
    let worked = if has_stopped { Ok(()) } else { Box::pin(run_agent(&mut supervisor, &mut kind, config)).await };
    Box::pin(kind.grade(supervisor, worked)).instrument(info_span!("grade")).await
}

async fn run_agent(
    supervisor: &mut TrialSupervisor<'_>,
    kind: &mut TrialKind,
    config: TrialConfig,
) -> Result<(), Failure> {
    Box::pin(kind.set_up(supervisor)).instrument(info_span!("set_up")).await?;
    let stop_reason = loop {
        let mut config = config.clone();
        config.settings.timeout = kind.deadline(supervisor.recorder.state());
        let stop_reason = match Box::pin(attempts::run(supervisor, kind, config)).instrument(info_span!("agent")).await
        {
            Ok(stop_reason) => stop_reason,
            Err(failure) => kind.attribute_to_agent(supervisor, failure).await?,
        };
        if !kind.next_step(supervisor).await? {
            break stop_reason;
        }
    };
    supervisor.recorder.emit(EventKind::AgentStopped { stop_reason });
    Ok(())
}
