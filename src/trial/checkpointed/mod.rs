//! The usual kind of trial: each version of the solution is stored and scored, and the best is confirmed.

mod checkpointer;
mod checkpoints;
pub(super) mod confirm;
mod plan_gate;
mod prompt;
mod scope;
mod team_prompt;
mod tools;

use std::sync::Arc;

use futures::future::OptionFuture;

pub(super) use self::checkpointer::Checkpointer;
pub(super) use self::checkpoints::is_disqualification;
pub(super) use self::prompt::instructions;
pub(super) use self::scope::ScopeCheck;
pub(super) use self::tools::{catalogue, restore};
use super::supervisor::TrialSupervisor;
use crate::container::{Container, ContainerRequest, Data};
use crate::domain::{End, Failure, Origin, Result, Status};
use crate::environment::{RunContext, TaskEnvironment, Workspace};
use crate::gateway::Gateway;

/// Starts a container that holds the task's public files, the workspace and the CLI.
pub async fn start_container(
    environment: &TaskEnvironment,
    context: &RunContext,
    workspace: &mut Workspace,
    gateway: &Gateway,
) -> Result<Container> {
    let built = environment.images.built.as_ref();
    let mut request = ContainerRequest::for_task(&environment.task, Data::Public);
    request.image = built.map(|built| built.agent.id.clone());
    request.mounts.extend(built.and_then(|built| built.cli_mount.clone()));
    request.shared.extend(environment.agent_files.clone());
    request.gateway = Some(gateway.sink());
    Box::pin(workspace.start_container(environment, context, request)).await
}

/// Gives the supervisor a new container. The agent's work is in the workspace, so none of it is lost.
pub async fn replace_container(supervisor: &mut TrialSupervisor<'_>) -> Result<Arc<Container>> {
    let TrialSupervisor { environment, context, workspace, gateway, .. } = supervisor;
    let container = Arc::new(start_container(environment, context, workspace, gateway).await?);
    supervisor.adopt(container.clone());
    Ok(container)
}

/// Scores the seed, which proves the scorer, and lays out the workspace.
pub async fn set_up(supervisor: &mut TrialSupervisor<'_>) -> Result<(), Failure> {
    let (cancel, environment) = (&supervisor.context.cancel, supervisor.environment.clone());
    let container =
        cancel.run_until_cancelled(replace_container(supervisor)).await.ok_or_else(Failure::interrupted)??;
    let solution = &environment.task.solution;
    let is_first = supervisor.recorder.state().tally.segments == 0;
    if supervisor.workspace.on_host.have_foreign_owner() || !is_first {
        supervisor.workspace.recover().await?;
    }
    match &solution.seed {
        Some(seed) => supervisor.checkpointer.checkpoints.offer(supervisor.recorder, Ok(seed.clone()), Origin::Seed)?,
        None if is_first => cancel
            .run_until_cancelled(environment.scorer.check_scorer(&container, supervisor.workspace.user))
            .await
            .unwrap_or(Ok(()))?,
        None => {}
    }
    if is_first {
        supervisor.checkpointer.checkpoints.queue_unscored(supervisor.recorder);
    }
    supervisor.settle().await?;
    let of_seed = supervisor.recorder.state().checkpoints.get(&0).and_then(|seed| seed.verdict.clone());
    if is_first && !supervisor.context.is_seal_share_checked {
        let check = Box::pin(environment.scorer.check_seal_share(of_seed.as_ref()));
        cancel.run_until_cancelled(check).await.unwrap_or(Ok(()))?;
    }
    match &solution.seed {
        Some(_) if is_first => supervisor.workspace.put_seed(solution)?,
        _ => supervisor.capture(Origin::Polled)?,
    }
    supervisor.checkpointer.checkpoints.queue_unscored(supervisor.recorder);
    supervisor.checkpointer.start_watching(&supervisor.workspace);
    if cancel.is_cancelled() { Err(Failure::interrupted()) } else { Ok(()) }
}

/// Scores all that the agent left, removes its container, and confirms the best checkpoint.
pub async fn grade(mut supervisor: TrialSupervisor<'_>, worked: Result<(), Failure>) -> Result<End, Failure> {
    let (context, environment) = (supervisor.context, supervisor.environment.clone());
    let scored = match &worked {
        Err(failure) if failure.status == Status::ScorerFailed => Ok(()),
        _ => {
            let confirms = worked.is_ok() && supervisor.recorder.state().start.settings.confirm;
            let prewarm = OptionFuture::from(confirms.then(|| environment.scorer.prewarm_confirmation()));
            tokio::join!(score_rest(&mut supervisor), prewarm).0
        }
    };
    let (recorder, container, workspace) = supervisor.into_parts();
    recorder.record_refused_egress(&environment);
    let clean_up = async {
        OptionFuture::from(container.as_ref().map(|container| container.remove())).await;
        workspace.on_host.reset_permissions();
    };
    let conclude = async {
        worked?;
        scored?;
        let end = context.cancel.run_until_cancelled(confirm::conclude(recorder, &environment)).await;
        Ok(end.ok_or_else(Failure::interrupted)??)
    };
    // Nothing of the agent's runs in its container any more, so only a timing needs to wait for it to go.
    let end = if environment.task.scorer.timed {
        clean_up.await;
        conclude.await
    } else {
        tokio::join!(clean_up, conclude).1
    };
    environment.scorer.discard_prewarmed().await;
    environment.scorer.discard_kept().await;
    recorder.record_refused_egress(&environment);
    end
}

/// Scores the last version and all that are still queued, unless the trial is cancelled by force.
async fn score_rest(supervisor: &mut TrialSupervisor<'_>) -> Result<()> {
    supervisor.stop_watching().await;
    let (force_cancel, state) = (&supervisor.context.force_cancel, supervisor.recorder.state());
    if state.tally.segments == 0 {
        return Ok(());
    }
    // Under a cap, only the version that the agent ends with gets a scoring that it did not ask for.
    let is_capped_and_unfinished = state.start.settings.max_evaluations.is_some() && state.stop_reason.is_none();
    supervisor.capture(if is_capped_and_unfinished { Origin::Polled } else { Origin::Last })?;
    supervisor.checkpointer.checkpoints.queue_unscored(supervisor.recorder);
    while !supervisor.checkpointer.checkpoints.is_idle()
        && force_cancel.run_until_cancelled(supervisor.handle_next()).await.transpose()?.is_some()
    {}
    supervisor.recorder.check()
}
