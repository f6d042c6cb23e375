//! A Harbor trial: the agent works in the task's own container, and then the task's tests run, once.

mod account;
mod artifacts;
mod container;
mod environment;
mod reward;
mod verifier;

use std::fs::{self, File};
use std::sync::Arc;
use std::time::Duration;

pub(super) use self::environment::HarborEnvironment;
use self::environment::StartedContainer;
use self::verifier::TestRun;
use super::disk::check_free_space;
use super::recorder::{Purpose, Recorder};
use super::supervisor::TrialSupervisor;
use crate::container::{Container, Output, Program};
use crate::domain::{Context, End, Failure, Flag, Result, Status, StopReason, Verdict};
use crate::record::name;
use crate::runtime::{User, archive};
use crate::scorer::Scoring;

pub struct HarborTrial {
    pub environment: HarborEnvironment,
    /// The agent's container, once it has been started.
    started: Option<StartedContainer>,
}

impl HarborTrial {
    pub fn new(environment: HarborEnvironment) -> Self {
        Self { environment, started: None }
    }

    pub fn flag_environment(&self, recorder: &mut Recorder) {
        let containers = || self.environment.containers();
        if containers().any(|container| container.has_root()) {
            recorder.flag(Flag::Root, "the agent or the tests ran as root");
        }
        if containers().flat_map(|container| &container.accounts).any(|account| account.replaces_root) {
            recorder.flag(Flag::Unprivileged, "the image's user is root, and without --grant root another stood in");
        }
        if containers().any(|container| container.has_entry_point) {
            recorder.flag(Flag::EntrypointSkipped, "the image's ENTRYPOINT did not run");
        }
    }

    pub async fn set_up(&mut self, supervisor: &mut TrialSupervisor<'_>) -> Result<()> {
        let started = self.environment.start(self.environment.is_oracle, Some(supervisor.gateway.sink())).await?;
        supervisor.adopt(started.container.clone());
        self.started = Some(started);
        Ok(())
    }

    /// Counts a broken container as the agent's crash. Root can break what the runner needs there, and must gain
    /// nothing by it.
    pub async fn attribute_to_agent(
        &self,
        supervisor: &mut TrialSupervisor<'_>,
        failure: Failure,
    ) -> Result<StopReason, Failure> {
        let Some(StartedContainer { container, .. }) = &self.started else { return Err(failure) };
        let could_break_it = self.environment.main.worker().is_root() || container.has_ended();
        let is_agents = failure.status == Status::EnvironmentFailed
            && !supervisor.had_host_fault
            && supervisor.recorder.state().has_worked()
            && check_free_space(supervisor.recorder.journal.dir()).is_ok()
            && (supervisor.discarded_container || (could_break_it && !container.was_stopped_from_outside().await));
        if !is_agents {
            return Err(failure);
        }
        supervisor.recorder.flag(Flag::Crashed, "the agent left its container unfit to go on in");
        Ok(StopReason::Crashed)
    }

    /// Runs the tests on what the agent has left, and removes its container.
    pub async fn grade(&self, supervisor: TrialSupervisor<'_>, worked: Result<(), Failure>) -> Result<End, Failure> {
        let (context, was_discarded) = (supervisor.context, supervisor.discarded_container);
        let (recorder, ..) = supervisor.into_parts();
        let verify = async {
            worked?;
            let verdict = context.cancel.run_until_cancelled(Box::pin(self.verify(was_discarded, recorder))).await;
            Ok::<_, Failure>(verdict.ok_or_else(Failure::interrupted)??)
        };
        let verdict = verify.await;
        if let Some(started) = &self.started {
            started.container.remove().await;
        }
        for container in self.environment.containers() {
            recorder.record_refused_egress(&container.environment);
        }
        Ok(conclude(recorder, &verdict?)?)
    }

    /// Scores a container that nobody has touched.
    pub async fn score_untouched(&self) -> Result<Scoring> {
        let run = verifier::test_fresh(&self.environment, false).await?;
        if run.reward.is_ok() { Ok(run.scoring()) } else { Err(run.failure()) }
    }

    /// Tests a container that only the oracle has touched, or nobody. The inner error says why there is no reward.
    pub async fn fresh_reward(&self, with_oracle: bool) -> Result<Result<f64>> {
        let run = verifier::test_fresh(&self.environment, with_oracle).await?;
        Ok(run.reward.as_ref().map(|reward| reward.score).map_err(|_| run.failure()))
    }

    /// Runs a line of bash as the agent, in a container that nobody has touched.
    pub async fn run_untouched(&self, line: &str, limit: Duration) -> Result<Output> {
        let (main, started) = (&self.environment.main, self.environment.start(false, None).await?);
        let variables = self.environment.agent_variables();
        let output = main.run(&started.container, main.worker(), line, &variables, limit).await;
        started.container.remove().await;
        output
    }

    /// Starts a container as the agent or the tests would find it. Returns it with the user and the program that run
    /// `line` there.
    pub async fn open_shell(&self, as_verifier: bool, line: &str) -> Result<(Arc<Container>, User, Program)> {
        if as_verifier {
            return verifier::open_shell(&self.environment, line).await;
        }
        let (main, started) = (&self.environment.main, self.environment.start(false, None).await?);
        Ok((
            started.container,
            main.worker().user,
            main.program(main.worker(), line, &self.environment.agent_variables()),
        ))
    }

    /// Runs the tests and records their verdict. With no reward, the agent is at fault if the same tests give one in a
    /// container where it has not been, and the task is if they do not.
    async fn verify(&self, was_discarded: bool, recorder: &mut Recorder) -> Result<Verdict> {
        let run = match &self.started {
            _ if was_discarded => TestRun::skipped(
                &self.environment,
                "the agent's processes could not be ended, so its container was removed",
            ),
            Some(started) => {
                let run = verifier::test(&self.environment, started).await?;
                started.container.remove().await;
                run
            }
            // An earlier runner's agent stopped without having done anything.
            None => verifier::test_fresh(&self.environment, false).await?,
        };
        let mut scoring = run.scoring();
        store_artifacts(&run, recorder)?;
        if !scoring.verdict.valid {
            recorder.store_scoring(Purpose::Verification, &scoring)?;
            let without_agent = if self.environment.is_oracle { None } else { self.reward_without_agent().await? };
            // Where rewards go below 0, breaking the tests must not beat doing nothing.
            scoring.verdict.combined_score =
                Some(without_agent.ok_or_else(|| run.failure())?).filter(|reward| *reward < 0.0);
        }
        recorder.record_scoring(Purpose::Verification, &scoring)?;
        Ok(scoring.verdict)
    }

    async fn reward_without_agent(&self) -> Result<Option<f64>> {
        let mut run = verifier::test_fresh(&self.environment, false).await?;
        // Without a grant for it, the oracle may have none of the user's variables.
        if run.reward.is_err()
            && self.environment.harbor.oracle.as_ref().is_some_and(|oracle| oracle.forwarded.is_empty())
        {
            run = verifier::test_fresh(&self.environment, true).await?;
        }
        Ok(run.reward.ok().map(|reward| reward.score))
    }
}

/// Stores the artifacts if they fit. They only explain the result, so an agent must not fail its trial by making them
/// too large for the disk.
fn store_artifacts(run: &TestRun, recorder: &Recorder) -> Result<()> {
    if run.artifacts.iter().all(|entry| matches!(entry.content, archive::Content::Folder)) {
        return Ok(());
    }
    let folder = recorder.journal.dir().join(name::VERIFIER);
    let path = folder.join("artifacts.tar");
    let written = fs::create_dir_all(folder).and_then(|()| archive::write(&run.artifacts, File::create(&path)?));
    if let Err(error) = written {
        tracing::warn!(%error, "cannot store the artifacts");
        if path.exists() {
            return fs::remove_file(&path).or_environment(|| format!("cannot remove {}", path.display()));
        }
    }
    Ok(())
}

/// Ends a trial whose tests gave `verdict`.
pub fn conclude(recorder: &mut Recorder, verdict: &Verdict) -> Result<End> {
    if !verdict.valid {
        recorder.flag(Flag::NoReward, format!("{}, though they give a reward without the agent", verdict.feedback));
        recorder.flag(Flag::NothingValid, "the final score is that of a failure");
    }
    recorder.check()?;
    Ok(End::completed(verdict.combined_score.unwrap_or(recorder.state().start.task.failure_score), None))
}
