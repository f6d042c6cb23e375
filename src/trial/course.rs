//! The course of a trial: images, the seed, the agent, the last scores, the confirmation.

use futures::future::OptionFuture;

use super::recorder::Recorder;
use super::stage::TrialSupervisor;
use super::{attempts, confirm, harbor};
use crate::config::{TrialConfig, local};
use crate::domain::{End, EventKind, Flag, Result, Status};
use crate::environment::{Images, RunContext, TaskEnvironment};
use crate::record::Summary;

#[tracing::instrument(name = "trial", skip_all, fields(run_dir = %recorder.journal.dir().display()))]
pub async fn follow(plan: TrialConfig, mut recorder: Recorder, context: &RunContext) -> Result<Summary> {
    let end = conduct(plan, &mut recorder, context).await.unwrap_or_else(|error| End::of(&error));
    recorder.end(end)
}

async fn conduct(plan: TrialConfig, recorder: &mut Recorder, context: &RunContext) -> Result<End> {
    flag_settings(&plan, recorder);
    if let Some(details) = plan.task.harbor() {
        return Box::pin(harbor::conduct(&plan, details, recorder, context)).await;
    }
    let Some(prepared) = context.cancel.run_until_cancelled(prepare(&plan, context)).await else {
        return Ok(End::interrupted());
    };
    let (images, bench) = prepared?;
    let judge = &bench.judge;
    if recorder.state().stop_reason.is_none() {
        recorder.emit(EventKind::ImagesReady(Box::new(images.pins())));
    }
    recorder.flag_ignored_limits(&bench);

    let mut stage = TrialSupervisor::new(recorder, context, &bench, &images)?;
    let failure = work(&mut stage, plan, &images).await.err();
    let (container, mounts) = stage.close();
    recorder.record_refusals(&bench);
    // Nothing of the agent's runs in it any more, so the confirmation need not wait for it to go.
    let clear = async {
        OptionFuture::from(container.as_ref().map(|container| container.remove())).await;
        mounts.tidy();
    };
    let conclude = async {
        match failure {
            Some(end) => Ok(end),
            None => context
                .cancel
                .run_until_cancelled(confirm::conclude(recorder, judge))
                .await
                .unwrap_or_else(|| Ok(End::interrupted())),
        }
    };
    let end = if judge.task.scorer.timed {
        clear.await;
        conclude.await
    } else {
        tokio::join!(clear, conclude).1
    };
    judge.discard_prewarmed().await;
    recorder.record_refusals(&bench);
    end
}

pub(super) fn flag_settings(plan: &TrialConfig, recorder: &mut Recorder) {
    if plan.settings.script.is_some() {
        recorder.flag(Flag::Scripted, "a script played the model");
    }
    if let Some(upstream) = &plan.settings.upstream {
        recorder.flag(Flag::OtherUpstream, format!("model requests went to {upstream}"));
    }
    if let Some(direct) = plan.model.as_ref().and_then(|model| model.cli.route().direct()) {
        let detail = format!(
            "the agent could reach {} and read its token; billing and overage went unchecked, and turns and usage are \
             the CLI's word",
            direct.hosts.join(", ")
        );
        recorder.flag(Flag::NoGateway, detail);
    }
    if plan.task.environment.docker_access {
        recorder.flag(Flag::DockerSocket, "the scorer could use the engine's socket");
    }
    let egress = &plan.settings.conditions.egress;
    if plan.settings.conditions.local {
        recorder.flag(Flag::Local, local::WARNING);
    } else if let Some(what) = egress.describe() {
        let flag = if egress.open { Flag::OpenNetwork } else { Flag::AllowedHosts };
        recorder.flag(flag, format!("the container could reach {what}"));
    }
}

pub async fn prepare(plan: &TrialConfig, context: &RunContext) -> Result<(Images, TaskEnvironment)> {
    let cli = plan.model.as_ref().map(|model| (model.cli, &model.source));
    TaskEnvironment::prepare(&plan.task, &plan.settings.conditions, cli, context).await
}

/// Lets the agent work, and scores all that it left. An error is how the trial ends, short of completing.
async fn work(stage: &mut TrialSupervisor<'_>, plan: TrialConfig, images: &Images) -> Result<(), End> {
    let mut worked = Ok(());
    if stage.recorder.state().stop_reason.is_none() {
        if !stage.open().await.map_err(|error| End::of(&error))? {
            return Err(End::interrupted());
        }
        let stopped = attempts::run(stage, plan, images.program()).await;
        worked = stopped.map(|stop_reason| stage.recorder.emit(EventKind::AgentStopped { stop_reason }));
    }
    let scored = match &worked {
        Err(end) if end.status == Status::ScorerFailed => Ok(()),
        _ => {
            let confirms = worked.is_ok() && stage.recorder.state().start.settings.confirm;
            let ahead = OptionFuture::from(confirms.then(|| stage.bench.judge.expect_confirmation()));
            tokio::join!(stage.score_rest(), ahead).0.map_err(|error| End::of(&error))
        }
    };
    worked.and(scored)?;
    if stage.context.cancel.is_cancelled() { Err(End::interrupted()) } else { Ok(()) }
}
