//! The course of a Harbor trial: the agent works in the task's own container, and then the tests run, once.

mod account;
mod artifacts;
pub(super) mod home;
mod reward;
mod room;
mod setting;

use std::sync::Arc;

pub(super) use self::room::HarborContainer;
use self::setting::{Setting, Tested, Workplace, was_taken};
use super::attempts;
use super::recorder::Recorder;
use super::stage::TrialSupervisor;
use crate::config::TrialConfig;
use crate::config::harbor::{ORACLE, SOLVE};
use crate::domain::harbor::Harbor;
use crate::domain::{
    ContainerSettings, Context, End, Error, EventKind, Flag, Result, Status, StopReason, Task, Verdict,
};
use crate::environment::{Images, RunContext};
use crate::runtime::{Container, User, archive};
use crate::scorer::Scoring;

pub async fn conduct(
    plan: &TrialConfig,
    harbor: &Harbor,
    recorder: &mut Recorder,
    context: &RunContext,
) -> Result<End> {
    if let Some(verdict) = recorder.state().verification.clone() {
        return conclude(recorder, &plan.task, &verdict);
    }
    let (cli, conditions) = (plan.model.as_ref().map(|model| (model.cli, &model.source)), &plan.settings.conditions);
    let prepare = async {
        let images = Images::prepare(&plan.task, conditions, cli, context).await?;
        Ok::<_, Error>((Box::pin(Setting::new(&images, &plan.task, harbor, conditions)).await?, images))
    };
    let Some(prepared) = context.cancel.run_until_cancelled(prepare).await else { return Ok(End::interrupted()) };
    let (mut setting, images) = prepared?;
    recorder.emit(EventKind::ImagesReady(Box::new(images.pins())));
    flag_setting(&setting, recorder);
    let is_oracle = plan.settings.agent == ORACLE;
    if is_oracle {
        let variables = setting.oracle_variables()?;
        setting.bench.agent_variables.extend(variables);
    }

    let mut stage = TrialSupervisor::new(recorder, context, &setting.bench, &images)?;
    stage.use_room(&setting.room);
    let mounts = images.built.iter().filter_map(|built| built.cli_mount.clone()).collect();
    let place = setting.open(is_oracle, mounts, Some(stage.gateway.sink())).await?;
    stage.adopt(place.container.clone());
    let worked = Box::pin(work(&mut stage, plan, &images, &place)).await;
    let was_given_up = stage.gave_up_container;
    drop(stage);
    let judged = match worked {
        Ok(()) => {
            let judge = Box::pin(judge(&setting, &place, was_given_up, recorder));
            context.cancel.run_until_cancelled(judge).await.ok_or_else(End::interrupted)
        }
        Err(end) => Err(end),
    };
    place.container.remove().await;
    recorder.record_refusals(&setting.bench);
    setting.separate.iter().for_each(|(_, bench)| recorder.record_refusals(bench));
    match judged {
        Ok(verdict) => conclude(recorder, &plan.task, &verdict?),
        Err(end) if recorder.state().has_lost_its_work() => Ok(without_resuming(end)),
        Err(end) => Ok(end),
    }
}

/// The verdict on a container that nobody has touched.
pub async fn score(images: &Images, task: &Task, harbor: &Harbor, conditions: &ContainerSettings) -> Result<Scoring> {
    let tested = Setting::new(images, task, harbor, conditions).await?.test_fresh(false).await?;
    if tested.reward.is_ok() { Ok(Scoring::of(tested.verdict(), tested.log)) } else { Err(tested.failure()) }
}

/// A container as the agent or the tests would find it, and the user and orders that run `line` there.
pub async fn open_shell(
    plan: &TrialConfig,
    harbor: &Harbor,
    as_verifier: bool,
    line: &str,
    context: &RunContext,
) -> Result<(Arc<Container>, User, Vec<u8>)> {
    let conditions = &plan.settings.conditions;
    let images = Images::prepare(&plan.task, conditions, None, context).await?;
    Setting::new(&images, &plan.task, harbor, conditions).await?.open_shell(as_verifier, line).await
}

fn flag_setting(setting: &Setting, recorder: &mut Recorder) {
    if setting.rooms().any(HarborContainer::has_root) {
        recorder.flag(Flag::Root, "the agent or the tests ran as root");
    }
    if setting.rooms().flat_map(|room| &room.accounts).any(|account| account.stands_in) {
        recorder.flag(Flag::Unprivileged, "the image's user is root, and without --grant root another stood in");
    }
    if setting.rooms().any(|room| room.has_entry_point) {
        recorder.flag(Flag::EntrypointSkipped, "the image's ENTRYPOINT did not run");
    }
    recorder.flag_ignored_limits(&setting.bench);
}

async fn work(
    stage: &mut TrialSupervisor<'_>,
    plan: &TrialConfig,
    images: &Images,
    place: &Workplace,
) -> Result<(), End> {
    let stop_reason = match attempts::run(stage, plan.clone(), images.program()).await {
        Err(end) if end.status == Status::EnvironmentFailed && is_wrecked_by_agent(stage, place).await => {
            stage.recorder.flag(Flag::Crashed, "the agent left its container unfit to go on in");
            StopReason::Crashed
        }
        stopped => stopped?,
    };
    stage.recorder.emit(EventKind::AgentStopped { stop_reason });
    Ok(())
}

/// Root can break what the runner needs in its container, and must gain nothing by it.
async fn is_wrecked_by_agent(stage: &mut TrialSupervisor<'_>, place: &Workplace) -> bool {
    let is_root = stage.room.is_some_and(|room| room.worker().is_root());
    stage.recorder.state().has_worked()
        && super::disk::check_room(stage.recorder.journal.dir()).is_ok()
        && (stage.gave_up_container || ((is_root || place.container.has_ended()) && !was_taken(&place.container).await))
}

/// With no reward, the agent is at fault if the same tests give one where it has not been.
async fn judge(setting: &Setting, place: &Workplace, was_given_up: bool, recorder: &mut Recorder) -> Result<Verdict> {
    let tested = match was_given_up {
        true => setting.untested("the agent's processes could not be ended, so its container was removed"),
        false => setting.test(place).await?,
    };
    place.container.remove().await;
    store(&tested, recorder)?;
    let mut verdict = tested.verdict();
    if !verdict.valid {
        let is_oracle = recorder.state().start.settings.agent == ORACLE;
        let without_agent = if is_oracle { None } else { reward_without_agent(setting).await? };
        // Where rewards go below 0, breaking the tests must not beat doing nothing.
        verdict.combined_score = Some(without_agent.ok_or_else(|| tested.failure())?).filter(|reward| *reward < 0.0);
    }
    recorder.emit(EventKind::Verified { verdict: verdict.clone() });
    Ok(verdict)
}

async fn reward_without_agent(setting: &Setting) -> Result<Option<f64>> {
    let mut tested = setting.test_fresh(false).await?;
    // Without a grant for it, the oracle may have none of the user's variables.
    if tested.reward.is_err() && setting.harbor.oracle.as_ref().is_some_and(|oracle| oracle.forwarded.is_empty()) {
        tested = setting.test_fresh(true).await?;
    }
    Ok(tested.verdict().valid_score())
}

fn store(tested: &Tested, recorder: &Recorder) -> Result<()> {
    let folder = recorder.journal.solutions().store_verification(&tested.verdict(), &tested.log)?;
    if tested.artifacts.iter().all(|entry| matches!(entry.content, archive::Content::Folder)) {
        return Ok(());
    }
    // They only explain the result, and an agent must not fail its trial by making them too large for the disk.
    let path = folder.join("artifacts.tar");
    match std::fs::File::create(&path).and_then(|file| archive::write(&tested.artifacts, file)) {
        Err(_) if path.exists() => {
            std::fs::remove_file(&path).or_environment(|| format!("cannot remove {}", path.display()))
        }
        _ => Ok(()),
    }
}

fn conclude(recorder: &mut Recorder, task: &Task, verdict: &Verdict) -> Result<End> {
    if !verdict.valid {
        recorder.flag(Flag::NoReward, format!("{}, though they give a reward without the agent", verdict.feedback));
        recorder.flag(Flag::NothingValid, "the final score is that of a failure");
    }
    recorder.check()?;
    let final_score = Some(verdict.combined_score.unwrap_or(task.failure_score));
    Ok(End { status: Status::Completed, error: None, final_score, final_checkpoint: None, resume_at: None })
}

/// The usual mends point to `sandbox resume`.
fn without_resuming(end: End) -> End {
    let amend = |error: String| match error.split_once("\nhelp: ") {
        Some((cause, mend)) if mend.contains("resume") => {
            format!("{cause}\nhelp: once that has passed, start a new run; the container's state is gone")
        }
        _ => error,
    };
    End { error: end.error.map(amend), ..end }
}
