//! The steps of a Harbor task. A task that names none has one.

use std::collections::BTreeSet;
use std::time::Duration;

use super::container::{emptied, quoted, task_files};
use super::environment::{HarborEnvironment, StartedContainer, TESTS, oracle_variables};
use super::reward;
use super::verifier::{self, Round, TestRun};
use crate::config::harbor::SOLVE;
use crate::container::Output;
use crate::domain::harbor::Harbor;
use crate::domain::{Error, Result, Verdict, mean};
use crate::runtime::User;
use crate::scorer::Scoring;

const SETUP_SCRIPT: &str = "setup.sh";
/// The limit for a step's setup, and for an oracle whose task names none.
const DEFAULT_LIMIT: Duration = Duration::from_secs(3600);

/// Returns the tests of the step at `index`.
pub fn round(harbor: &Harbor, index: usize) -> Round<'_> {
    Round { step: harbor.steps.get(index), is_last: index + 1 >= harbor.steps.len() }
}

/// Whether no step follows those that gave `verdicts`.
pub fn is_over(harbor: &Harbor, verdicts: &[Verdict]) -> bool {
    let Some(last) = verdicts.last() else { return false };
    let Round { step, is_last } = round(harbor, verdicts.len() - 1);
    let is_met =
        |(key, least): (&String, &f64)| last.metrics.get(key).copied().flatten().is_some_and(|it| it >= *least);
    is_last || !last.valid || !step.into_iter().flat_map(|step| &step.min_reward).all(is_met)
}

/// Returns the verdict of all the steps that ran. One that gave no reward counts as 0.
pub fn combine(harbor: &Harbor, verdicts: &[Verdict]) -> Option<Verdict> {
    let last = verdicts.last()?.clone();
    let seconds = verdicts.iter().map(|verdict| verdict.seconds).sum();
    if harbor.counts_last_step || verdicts.len() == 1 {
        return Some(Verdict { seconds, ..last });
    }
    let keys: BTreeSet<&String> = verdicts.iter().flat_map(|verdict| verdict.metrics.keys()).collect();
    let mean_of = |key: &String| mean(verdicts.iter().map(|it| it.metrics.get(key).copied().flatten().unwrap_or(0.0)));
    Some(Verdict {
        combined_score: mean(verdicts.iter().map(|verdict| verdict.combined_score.unwrap_or(0.0))),
        valid: true,
        metrics: keys.into_iter().map(|key| (key.clone(), mean_of(key))).collect(),
        seconds,
        ..last
    })
}

/// Gets the container ready for the step at `index`. Only the oracle gets the step's solution.
pub async fn prepare(
    environment: &HarborEnvironment,
    started: &StartedContainer,
    index: usize,
    is_oracle: bool,
) -> Result<()> {
    let (main, task, step) = (&environment.main, environment.task(), environment.harbor.steps.get(index));
    let (user, mut files) = (main.worker().user, Vec::new());
    if index > 0 && environment.separate.is_none() {
        files.extend(emptied(TESTS, User::of(0)).into_iter().chain(emptied(reward::FOLDER, user)));
    }
    if is_oracle {
        let own =
            step.map(|step| step.path("solution")).filter(|own| task.files.iter().any(|it| it.name.starts_with(own)));
        files.extend(emptied("/solution", user));
        files.extend(task_files(task, own.as_deref().unwrap_or("solution"), "/solution", user));
    }
    files.extend(step.into_iter().flat_map(|step| task_files(task, &step.path("workdir"), &main.workdir, user)));
    if !files.is_empty() {
        started.container.put(files).await?;
    }
    let Some(step) = step else { return Ok(()) };
    let about = |error: Error| environment.naming_grant(error.about(format!("the step {}", step.name)));
    if task.files.iter().any(|file| file.name == step.path(&format!("workdir/{SETUP_SCRIPT}"))) {
        let (line, variables) = (format!(r#"bash "${{PWD%/}}/{SETUP_SCRIPT}""#), environment.agent_variables());
        let output = main.run_as_agent(&started.container, &line, &variables, DEFAULT_LIMIT).await?;
        if !output.succeeded() {
            return Err(about(Error::environment(format!("{SETUP_SCRIPT} failed{}", quoted(&output.stdout)))));
        }
    }
    environment.until_healthy(started, step.healthcheck.as_ref()).await.map_err(about)
}

/// All the steps in a new container, which no agent has touched, or only the oracle.
pub struct FreshRun {
    /// The tests of each step that was reached.
    pub runs: Vec<TestRun>,
    /// What the oracle did in each.
    pub solved: Vec<Output>,
}

impl FreshRun {
    pub async fn of(environment: &HarborEnvironment, with_oracle: bool) -> Result<Self> {
        let started = environment.start(None, None).await?;
        let mut this = Self { runs: Vec::new(), solved: Vec::new() };
        let ran = Box::pin(this.run(environment, &started, with_oracle)).await;
        started.remove().await;
        ran.map(|()| this)
    }

    async fn run(
        &mut self,
        environment: &HarborEnvironment,
        started: &StartedContainer,
        with_oracle: bool,
    ) -> Result<()> {
        let (harbor, task) = (&environment.harbor, environment.task());
        while !is_over(harbor, &self.verdicts()) {
            let (index, round) = (self.runs.len(), round(harbor, self.runs.len()));
            match prepare(environment, started, index, with_oracle).await {
                Err(error) if index == 0 => return Err(error),
                Err(reason) => {
                    self.runs.push(TestRun::skipped(environment, reason));
                    break;
                }
                Ok(()) => {}
            }
            if with_oracle {
                let env = [environment.agent_variables(), oracle_variables(harbor, task)?].concat();
                let limit =
                    round.step.and_then(|step| step.agent_timeout).or(task.budgets.timeout).unwrap_or(DEFAULT_LIMIT);
                self.solved.push(environment.main.run_as_agent(&started.container, SOLVE, &env, limit).await?);
            }
            self.runs.push(Box::pin(verifier::test(environment, started, round)).await?);
        }
        Ok(())
    }

    fn verdicts(&self) -> Vec<Verdict> {
        self.runs.iter().map(|run| run.scoring().verdict).collect()
    }

    /// Returns the reward of the step at `index`, if it was reached and gave one.
    pub fn reward_of(&self, index: usize) -> Option<f64> {
        Some(self.runs.get(index)?.reward.as_ref().ok()?.score)
    }

    /// Returns the scoring of all the steps. The error says why one of them gave no reward.
    pub fn scoring(&self, harbor: &Harbor) -> Result<Scoring> {
        self.runs.iter().find(|run| run.reward.is_err()).map_or(Ok(()), |run| Err(run.failure()))?;
        let verdict = combine(harbor, &self.verdicts()).ok_or_else(|| Error::scorer("no tests ran"))?;
        Ok(Scoring::of(verdict, self.runs.iter().flat_map(|run| run.log.clone()).collect()))
    }
}
