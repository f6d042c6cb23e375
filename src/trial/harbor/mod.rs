//! A Harbor trial: the agent works in the task's own container, and then the task's tests run, once for each step.

mod account;
mod artifacts;
mod container;
mod environment;
mod outputs;
mod process;
mod reward;
mod services;
mod skills;
mod snapshots;
mod steps;
mod verifier;
mod without_root;

use std::time::Duration;

pub(super) use self::environment::HarborEnvironment;
use self::environment::StartedContainer;
pub(crate) use self::snapshots::missing_snapshot;
use self::steps::FreshRun;
use self::verifier::TestRun;
use super::disk::check_free_space;
use super::recorder::{Purpose, Recorder};
use super::supervisor::TrialSupervisor;
use crate::container::{Output, Program};
use crate::domain::{End, Error, EventKind, Failure, Flag, Result, Status, StopReason, Verdict, units};
use crate::record::harbor::step_folder;
use crate::record::{State, name};
use crate::runtime::User;
use crate::scorer::Scoring;

pub struct HarborTrial {
    pub environment: HarborEnvironment,
    /// The agent's container, once it has been started.
    started: Option<StartedContainer>,
    /// The section of the prompt that lists the task's skills.
    skills: String,
}

impl HarborTrial {
    pub fn new(environment: HarborEnvironment) -> Self {
        Self { environment, started: None, skills: String::new() }
    }

    pub fn flag_environment(&self, recorder: &mut Recorder) {
        if self.environment.containers().any(|container| container.has_root()) {
            recorder.flag(Flag::Root, "the agent or the tests ran as root");
        }
        if self.environment.replaces_root() {
            recorder.flag(Flag::Unprivileged, "the image's user is root, and without --grant root another stood in");
        }
    }

    /// Starts the agent's container, from its saved state if there is one.
    pub async fn set_up(&mut self, supervisor: &mut TrialSupervisor<'_>) -> Result<(), Failure> {
        let (environment, context, recorder) = (&self.environment, supervisor.context, &mut *supervisor.recorder);
        let saved = snapshots::find(environment, recorder.state()).await?;
        let start = async {
            if environment.replaces_root() && saved.is_none() {
                let settings = &recorder.state().start.settings.conditions;
                Box::pin(without_root::check(environment, settings, &context.progress)).await?;
            }
            let saved = saved.as_ref().map(|saved| (saved, recorder.journal.dir()));
            Box::pin(environment.start(Some(supervisor.gateway.sink()), saved)).await
        };
        let started =
            self.started.insert(context.cancel.run_until_cancelled(start).await.ok_or_else(Failure::interrupted)??);
        let index = recorder.state().harbor.steps.len();
        if saved.is_none() || recorder.state().harbor.started_step <= index {
            start_step(environment, started, recorder).await?;
        }
        if let Some(folder) = &environment.harbor.skills_dir {
            self.skills = skills::section(&started.container, folder).await?;
        }
        supervisor.adopt(started.container.clone());
        Ok(())
    }

    /// Returns what the agent is told. As under Harbor, that is the instruction alone, and the task's skills.
    pub fn prompt(&self, state: &State) -> String {
        let step = self.environment.harbor.steps.get(state.harbor.steps.len());
        format!("{}\n{}", step.map_or(&self.environment.task().description, |step| &step.instruction), self.skills)
    }

    /// Returns the time on the agent's clock at which its step ends. `--timeout` stretches each step by the same factor.
    pub fn deadline(&self, state: &State) -> Duration {
        let (total, step) = (state.start.settings.timeout, self.environment.harbor.steps.get(state.harbor.steps.len()));
        let Some(own) = step.and_then(|step| step.agent_timeout) else { return total };
        let factor = self.environment.task().budgets.timeout.map_or(1.0, |sum| total.div_duration_f64(sum));
        units::duration_of(state.harbor.step_began_at + own.as_secs_f64() * factor).map_or(total, |end| end.min(total))
    }

    /// Tests a step that is not the last, and prepares the next. Returns false if the agent has no more to do.
    pub async fn next_step(&self, supervisor: &mut TrialSupervisor<'_>) -> Result<bool, Failure> {
        let (environment, recorder) = (&self.environment, &mut *supervisor.recorder);
        let round = steps::round(&environment.harbor, recorder.state().harbor.steps.len());
        let Some(started) = self.started.as_ref().filter(|_| !round.is_last && !supervisor.discarded_container) else {
            return Ok(false);
        };
        let advance = async {
            let _may_pause = environment.main.environment.scorer.pause_lock.write().await;
            self.record(Box::pin(verifier::test(environment, started, round)).await?, recorder).await?;
            if steps::is_over(&environment.harbor, &recorder.state().harbor.steps) {
                return Ok(false);
            }
            match verifier::blame_agent(&started.container, start_step(environment, started, recorder).await).await? {
                Ok(()) => Ok(true),
                Err(reason) => self.record(TestRun::skipped(environment, reason), recorder).await.map(|_| false),
            }
        };
        Ok(supervisor.context.force_cancel.run_until_cancelled(advance).await.ok_or_else(Failure::interrupted)??)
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

    /// Runs the tests on what the agent has left, or saves its work if it has not ended, and removes its container.
    pub async fn grade(&self, supervisor: TrialSupervisor<'_>, worked: Result<(), Failure>) -> Result<End, Failure> {
        let (force_cancel, was_discarded) = (&supervisor.context.force_cancel, supervisor.discarded_container);
        let (recorder, ..) = supervisor.into_parts();
        // The first interrupt lets the tests end, since the servers that they ask could not be saved.
        let verdict = match worked {
            Ok(()) => match force_cancel.run_until_cancelled(Box::pin(self.verify(was_discarded, recorder))).await {
                Some(verdict) => verdict.map_err(Failure::from),
                None => Err(Failure::interrupted()),
            },
            Err(failure) => {
                force_cancel.run_until_cancelled(Box::pin(self.save(&failure, recorder))).await;
                Err(failure)
            }
        };
        if let Some(started) = &self.started {
            outputs::store_logs(&started.services, recorder.journal.dir());
            started.remove().await;
        }
        for container in self.environment.containers() {
            recorder.record_refused_egress(&container.environment);
        }
        let verdict = verdict?;
        snapshots::remove(&self.environment, recorder).await?;
        Ok(conclude(recorder, &verdict)?)
    }

    /// Saves the containers if they hold work that a resumed trial could go on with.
    async fn save(&self, failure: &Failure, recorder: &mut Recorder) {
        let state = recorder.state();
        // A container whose tests have failed holds them, and the agent must not find them there.
        let is_wanted =
            state.why_not_resumable().is_some() && !state.has_overrun && failure.status != Status::ScorerFailed;
        if let Some(started) = self.started.as_ref().filter(|started| is_wanted && !started.container.has_ended())
            && let Err(error) = snapshots::save(&self.environment, started, recorder).await
        {
            tracing::warn!(cause = error.cause(), "cannot save the agent's container");
        }
    }

    /// Tests a container that only the oracle has touched, or nobody. The inner error says why there is no reward.
    pub async fn score_fresh(&self, with_oracle: bool) -> Result<Result<Scoring>> {
        Ok(Box::pin(FreshRun::of(&self.environment, with_oracle)).await?.scoring(&self.environment.harbor))
    }

    /// Runs a line of bash as the agent, in a container that nobody has touched.
    pub async fn run_untouched(&self, line: &str, limit: Duration) -> Result<Output> {
        let (main, started) = (&self.environment.main, self.environment.start(None, None).await?);
        let variables = self.environment.agent_variables();
        let output = main.run(&started.container, main.worker(), line, &variables, limit).await;
        started.remove().await;
        output
    }

    /// Starts a container as the agent or the tests would find it. Returns it with the user and the program that run
    /// `line` there.
    pub async fn open_shell(&self, as_verifier: bool, line: &str) -> Result<(StartedContainer, User, Program)> {
        if as_verifier {
            return Box::pin(verifier::open_shell(&self.environment, line)).await;
        }
        let (main, started) = (&self.environment.main, Box::pin(self.environment.start(None, None)).await?);
        steps::prepare(&self.environment, &started, 0, false).await?;
        Ok((started, main.worker().user, main.program(main.worker(), line, &self.environment.agent_variables())))
    }

    /// Runs the tests that are left, and records the trial's verdict.
    async fn verify(&self, was_discarded: bool, recorder: &mut Recorder) -> Result<Verdict> {
        let (environment, harbor) = (&self.environment, &self.environment.harbor);
        let index = recorder.state().harbor.steps.len();
        if !steps::is_over(harbor, &recorder.state().harbor.steps) {
            let runs = match &self.started {
                _ if was_discarded => {
                    let reason =
                        Error::scorer("the agent's processes could not be ended, so its container was removed");
                    vec![TestRun::skipped(environment, reason)]
                }
                Some(started) => {
                    let round = verifier::Round { is_last: true, ..steps::round(harbor, index) };
                    let run = Box::pin(verifier::test(environment, started, round)).await?;
                    started.remove().await;
                    vec![run]
                }
                // An earlier runner's agent stopped without having done anything.
                None => Box::pin(FreshRun::of(environment, false)).await?.runs,
            };
            for run in runs {
                let verdict = self.record(run, recorder).await?;
                if harbor.steps.is_empty() {
                    return Ok(verdict);
                }
            }
        }
        let verdict =
            steps::combine(harbor, &recorder.state().harbor.steps).ok_or_else(|| Error::scorer("no tests ran"))?;
        recorder.record_scoring(Purpose::Verification, &Scoring::of(verdict.clone(), Vec::new()))?;
        Ok(verdict)
    }

    /// Records the tests of the present step. With no reward, the agent is at fault if the same tests give one in a
    /// container where it has not been, and the task is if they do not.
    async fn record(&self, run: TestRun, recorder: &mut Recorder) -> Result<Verdict> {
        let (index, mut scoring) = (recorder.state().harbor.steps.len(), run.scoring());
        let (purpose, folder) = match self.environment.harbor.steps.is_empty() {
            true => (Purpose::Verification, name::VERIFIER.to_owned()),
            false => (Purpose::Step(index + 1), step_folder(index + 1)),
        };
        outputs::store_artifacts(&run.artifacts, &recorder.journal.dir().join(folder))?;
        if !scoring.verdict.valid {
            recorder.store_scoring(purpose, &scoring)?;
            let without_agent =
                if self.environment.is_oracle { None } else { self.reward_without_agent(index).await? };
            // Where rewards go below 0, breaking the tests must not beat doing nothing.
            scoring.verdict.combined_score =
                Some(without_agent.ok_or_else(|| run.failure())?).filter(|reward| *reward < 0.0);
            flag_no_reward(recorder, &scoring.verdict);
        }
        recorder.record_scoring(purpose, &scoring)?;
        Ok(scoring.verdict)
    }

    async fn reward_without_agent(&self, index: usize) -> Result<Option<f64>> {
        let untouched = Box::pin(FreshRun::of(&self.environment, false)).await?.reward_of(index);
        // Without a grant for it, the oracle may have none of the user's variables.
        match &self.environment.harbor.oracle {
            Some(oracle) if untouched.is_none() && oracle.forwarded.is_empty() => {
                Ok(Box::pin(FreshRun::of(&self.environment, true)).await?.reward_of(index))
            }
            _ => Ok(untouched),
        }
    }
}

/// Prepares the step that follows those on record, and records its start.
async fn start_step(
    environment: &HarborEnvironment,
    started: &StartedContainer,
    recorder: &mut Recorder,
) -> Result<()> {
    let index = recorder.state().harbor.steps.len();
    Box::pin(steps::prepare(environment, started, index, environment.is_oracle)).await?;
    if let Some(step) = environment.harbor.steps.get(index) {
        recorder.emit(EventKind::StepStarted { step: index + 1, name: step.name.clone() });
    }
    Ok(())
}

fn flag_no_reward(recorder: &mut Recorder, verdict: &Verdict) {
    recorder.flag(Flag::NoReward, format!("{}, though they give a reward without the agent", verdict.feedback));
}

/// Ends a trial whose tests gave `verdict`.
pub fn conclude(recorder: &mut Recorder, verdict: &Verdict) -> Result<End> {
    if !verdict.valid {
        flag_no_reward(recorder, verdict);
        recorder.flag(Flag::NothingValid, "the final score is that of a failure");
    }
    recorder.check()?;
    Ok(End::completed(verdict.combined_score.unwrap_or(recorder.state().start.task.failure_score), None))
}
