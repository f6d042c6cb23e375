//! One run of a Harbor task's tests, in the agent's container or in a separate one.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::artifacts::{self, MAX_BYTES};
use super::container::{HarborContainer, emptied, folder, owned, task_files};
use super::environment::{HarborEnvironment, StartedContainer, TESTS, oracle_variables};
use super::reward::{self, Reward};
use crate::config::harbor::SOLVE;
use crate::container::{Container, ContainerRequest, Program, stopped_from_outside};
use crate::domain::{Error, Isolation, Result, Verdict, text, units};
use crate::runtime::User;
use crate::runtime::archive::Entry;
use crate::scorer::Scoring;

const DEFAULT_ORACLE_TIME: Duration = Duration::from_secs(3600);

pub struct TestRun {
    /// The reward, or the reason why there is none.
    pub reward: Result<Reward, String>,
    pub artifacts: Vec<Entry>,
    log: Vec<u8>,
    seconds: f64,
    isolation: Isolation,
}

impl TestRun {
    /// Describes tests that could not run, for `reason`.
    pub fn skipped(environment: &HarborEnvironment, reason: &str) -> Self {
        let isolation = if environment.separate.is_some() { Isolation::Subprocess } else { Isolation::Shared };
        Self { reward: Err(reason.into()), artifacts: Vec::new(), log: Vec::new(), seconds: 0.0, isolation }
    }

    pub fn scoring(&self) -> Scoring {
        let verdict = match &self.reward {
            Ok(Reward { score, all }) => Verdict {
                combined_score: Some(*score),
                valid: true,
                metrics: all.iter().map(|(key, number)| (key.clone(), Some(*number))).collect(),
                ..Verdict::invalid("", self.seconds, self.isolation)
            },
            Err(reason) => Verdict::invalid(reason, self.seconds, self.isolation),
        };
        Scoring::of(verdict, self.log.clone())
    }

    /// Returns the error for a missing reward that is the task's fault.
    pub fn failure(&self) -> Error {
        let log = text::printable(&text::tail(String::from_utf8_lossy(&self.log).trim(), 2000));
        let log: String = log.lines().map(|line| format!("\n  | {line}")).collect();
        let reason = self.reward.as_ref().err().map_or("", String::as_str);
        Error::scorer(format!("the verifier gives no reward: {reason}{log}"))
            .with_mend("fix tests/test.sh; if it needs root or a network, give --grant root or --grant network")
    }
}

/// Tests a new container that no agent has touched, or only the oracle.
pub async fn test_fresh(environment: &HarborEnvironment, with_oracle: bool) -> Result<TestRun> {
    let started = environment.start(with_oracle, None).await?;
    let run = async {
        if with_oracle {
            let (main, task) = (&environment.main, environment.task());
            let env = [environment.agent_variables(), oracle_variables(&environment.harbor, task)?].concat();
            let limit = task.budgets.timeout.unwrap_or(DEFAULT_ORACLE_TIME);
            main.run(&started.container, main.worker(), SOLVE, &env, limit).await?;
        }
        test(environment, &started).await
    };
    let run = run.await;
    started.container.remove().await;
    run
}

/// Tests what is in `started`. An error is the machine's, and whatever an agent could have caused is a missing reward.
#[tracing::instrument(name = "verifier", skip_all)]
pub async fn test(environment: &HarborEnvironment, started: &StartedContainer) -> Result<TestRun> {
    let began = Instant::now();
    let mut run = TestRun::skipped(environment, "");
    let collected = blame_agent(&started.container, collect(environment, &started.container).await).await?;
    run.reward = match (collected, &environment.separate) {
        (Err(reason), _) => Err(reason),
        (Ok(artifacts), None) => {
            run.artifacts = artifacts;
            let reward = run_tests(environment, &environment.main, started, Vec::new(), &mut run.log).await;
            check_memory(&environment.main, &started.container).await?;
            blame_agent(&started.container, reward).await?
        }
        (Ok(artifacts), Some(separate)) => {
            started.container.remove().await;
            run.artifacts.clone_from(&artifacts);
            let own = start_separate(separate).await?;
            let reward = run_tests(environment, separate, &own, artifacts, &mut run.log).await;
            let reward = check_memory(separate, &own.container).await.and(blame_agent(&own.container, reward).await);
            own.container.remove().await;
            reward?
        }
    };
    Ok(TestRun { seconds: began.elapsed().as_secs_f64(), ..run })
}

/// Starts a container as the tests would find it. Returns it with the user and the program that run `line` there.
pub async fn open_shell(environment: &HarborEnvironment, line: &str) -> Result<(Arc<Container>, User, Program)> {
    let (kind, started) = match &environment.separate {
        Some(separate) => (separate, start_separate(separate).await?),
        None => (&environment.main, environment.start(false, None).await?),
    };
    put_tests(environment, kind, &started, Vec::new()).await?;
    Ok((started.container, kind.tester().user, kind.program(kind.tester(), line, &variables(environment, kind))))
}

async fn start_separate(separate: &HarborContainer) -> Result<StartedContainer> {
    let container = Arc::new(separate.start(ContainerRequest::default()).await?);
    Ok(StartedContainer { image_tests: container.get(TESTS, MAX_BYTES).await?, container })
}

/// Ends the agent's processes, runs the task's collect hooks, and copies the artifacts out.
async fn collect(environment: &HarborEnvironment, container: &Container) -> Result<Vec<Entry>> {
    let main = &environment.main;
    main.kill_processes(container, main.worker()).await?;
    for (hook, account) in environment.harbor.collect.iter().zip(&main.accounts[1..]) {
        main.run(container, account, &hook.command, &environment.agent_variables(), hook.timeout).await?;
    }
    match artifacts::gather(container, &environment.harbor.artifacts).await {
        Err(error) if environment.separate.is_none() => {
            tracing::debug!(
                cause = error.cause(),
                "cannot copy the artifacts, which tests in this container do not need"
            );
            Ok(Vec::new())
        }
        gathered => gathered,
    }
}

/// Copies the tests in. Nothing that the agent left in their folder, or in the reward's, stays.
async fn put_tests(
    environment: &HarborEnvironment,
    kind: &HarborContainer,
    started: &StartedContainer,
    artifacts: Vec<Entry>,
) -> Result<()> {
    let user = kind.tester().user;
    let mut files: Vec<Entry> = artifacts.into_iter().map(|entry| owned(entry, user)).collect();
    files.push(folder("/logs", User::of(0)));
    files.extend([reward::FOLDER, TESTS].into_iter().flat_map(|path| emptied(path, user)));
    let runnable = |entry: Entry| if entry.name == "tests/test.sh" { Entry { mode: 0o755, ..entry } } else { entry };
    files.extend(started.image_tests.iter().map(|entry| owned(runnable(entry.clone()), user)));
    if environment.harbor.separate.as_ref().is_none_or(|separate| separate.image.is_none()) {
        files.extend(task_files(environment.task(), "tests", TESTS, user));
    }
    started.container.put(files).await
}

fn variables(environment: &HarborEnvironment, kind: &HarborContainer) -> Vec<(String, String)> {
    let own = &kind.environment.task.environment;
    [&own.env, &environment.harbor.verifier.env, &own.scorer_env].into_iter().flat_map(Clone::clone).collect()
}

async fn run_tests(
    environment: &HarborEnvironment,
    kind: &HarborContainer,
    started: &StartedContainer,
    artifacts: Vec<Entry>,
    log: &mut Vec<u8>,
) -> Result<Reward> {
    put_tests(environment, kind, started, artifacts).await?;
    let (limit, env) = (environment.task().scorer.timeout, variables(environment, kind));
    let output = kind.run(&started.container, kind.tester(), "/tests/test.sh", &env, limit).await?;
    *log = output.stdout;
    if output.timed_out {
        return Err(Error::scorer(format!("the tests passed their time limit of {}", units::show_duration(limit))));
    }
    reward::read(&started.container).await
}

/// Refuses a reward if a process was killed for lack of memory that the task asked for and the machine did not give.
async fn check_memory(kind: &HarborContainer, container: &Container) -> Result<()> {
    let Some(shortfall) = kind.environment.containers.limits.memory_shortfall("a process") else { return Ok(()) };
    let has_killed = match container.process_stats(User::of(0)).await {
        Some(stats) => stats.oom_kills > 0,
        None => container.ended_for_memory().await,
    };
    if has_killed { Err(shortfall) } else { Ok(()) }
}

/// Turns an error into the reason for a missing reward, unless the container was stopped from outside.
async fn blame_agent<T>(container: &Container, result: Result<T>) -> Result<Result<T, String>> {
    match result {
        Err(_) if container.was_stopped_from_outside().await => Err(stopped_from_outside()),
        result => Ok(result.map_err(|error| error.cause().to_owned())),
    }
}
