//! One run of a Harbor task's tests, in the agent's container or in a separate one.

use std::time::{Duration, Instant};

use super::account::Account;
use super::artifacts;
use super::container::{HarborContainer, MAX_LOG_BYTES, emptied, folder, owned, quoted, run_contained, task_files};
use super::environment::{HarborEnvironment, StartedContainer, TESTS};
use super::reward::{self, Reward};
use super::services::find_account;
use crate::container::{Container, ContainerRequest, Program, stopped_from_outside};
use crate::domain::container_layout::TESTS_GID;
use crate::domain::harbor::Step;
use crate::domain::{Error, Isolation, Result, Verdict, units};
use crate::runtime::User;
use crate::runtime::archive::Entry;
use crate::scorer::Scoring;

const LOG_LIMIT: Duration = Duration::from_secs(30);

pub struct TestRun {
    /// The reward, or the reason why there is none.
    pub reward: Result<Reward>,
    pub artifacts: Vec<Entry>,
    pub log: Vec<u8>,
    seconds: f64,
    isolation: Isolation,
}

impl TestRun {
    /// Describes tests that could not run, for `reason`.
    pub fn skipped(environment: &HarborEnvironment, reason: Error) -> Self {
        let isolation = if environment.separate.is_some() { Isolation::Subprocess } else { Isolation::Shared };
        Self { reward: Err(reason), artifacts: Vec::new(), log: Vec::new(), seconds: 0.0, isolation }
    }

    pub fn scoring(&self) -> Scoring {
        let verdict = match &self.reward {
            Ok(Reward { score, all }) => Verdict {
                combined_score: Some(*score),
                valid: true,
                metrics: all.iter().map(|(key, number)| (key.clone(), Some(*number))).collect(),
                ..Verdict::invalid("", self.seconds, self.isolation)
            },
            Err(reason) => Verdict::invalid(reason.cause(), self.seconds, self.isolation),
        };
        Scoring::of(verdict, self.log.clone())
    }

    /// Returns the error for a missing reward that is the task's fault.
    pub fn failure(&self) -> Error {
        let reason = self.reward.as_ref().err();
        let usual = "fix tests/test.sh; if it needs root or a network, give --grant root or --grant network";
        Error::scorer(format!("the verifier gives no reward: {}{}", reason.map_or("", Error::cause), quoted(&self.log)))
            .with_mend(reason.and_then(Error::mend).unwrap_or(usual))
    }
}

/// Which tests to run.
#[derive(Clone, Copy)]
pub struct Round<'a> {
    /// The step that they belong to, if the task has steps.
    pub step: Option<&'a Step>,
    /// Whether the agent's container is not needed afterwards.
    pub is_last: bool,
}

/// Tests what is in `started`. An error is the machine's, and whatever an agent could have caused is a missing reward.
#[tracing::instrument(name = "verifier", skip_all)]
pub async fn test(environment: &HarborEnvironment, started: &StartedContainer, round: Round<'_>) -> Result<TestRun> {
    let (began, mut run) = (Instant::now(), TestRun::skipped(environment, Error::scorer("")));
    let collected = blame_agent(&started.container, collect(environment, started, round).await).await?;
    run.reward = match (collected, &environment.separate) {
        (Err(reason), _) => Err(reason),
        (Ok(artifacts), None) => {
            run.artifacts = artifacts;
            let tests = Tests::new(environment, &environment.main, started, round).await;
            let reward = tests.run(Vec::new(), &mut run.log).await;
            check_memory(&environment.main, &started.container).await?;
            started.services.check_present().await?;
            blame_agent(&started.container, reward).await?
        }
        (Ok(artifacts), Some(separate)) => {
            started.services.check_present().await?;
            if round.is_last {
                started.remove().await;
            }
            run.artifacts.clone_from(&artifacts);
            let own = start_separate(separate).await?;
            let tests = Tests::new(environment, separate, &own, Round { is_last: true, ..round }).await;
            let reward = tests.run(artifacts, &mut run.log).await;
            let reward = check_memory(separate, &own.container).await.and(blame_agent(&own.container, reward).await);
            own.remove().await;
            reward?
        }
    };
    Ok(TestRun { seconds: began.elapsed().as_secs_f64(), ..run })
}

/// Starts a container as the tests would find it. Returns it with the user and the program that run `line` there.
pub async fn open_shell(environment: &HarborEnvironment, line: &str) -> Result<(StartedContainer, User, Program)> {
    let (kind, started) = match &environment.separate {
        Some(separate) => (separate, start_separate(separate).await?),
        None => (&environment.main, environment.start(None, None).await?),
    };
    let round = Round { step: environment.harbor.steps.first(), is_last: true };
    let tests = Tests::new(environment, kind, &started, round).await;
    tests.put(Vec::new()).await?;
    let (user, program) = (tests.account.user, kind.program(&tests.account, line, &tests.variables()));
    Ok((started, user, program))
}

async fn start_separate(separate: &HarborContainer) -> Result<StartedContainer> {
    StartedContainer::start(separate, &[], ContainerRequest::default(), None, true).await
}

/// Runs the task's collect hooks, and copies the artifacts out.
async fn collect(environment: &HarborEnvironment, started: &StartedContainer, round: Round<'_>) -> Result<Vec<Entry>> {
    let main = &environment.main;
    for (hook, account) in environment.harbor.collect.iter().zip(&main.accounts[1..]) {
        let Some(name) = &hook.service else {
            main.run(&started.container, account, &hook.command, &environment.agent_variables(), hook.timeout).await?;
            continue;
        };
        let service = started.services.get(name)?;
        let user = match &hook.user {
            Some(user) => find_account(&service.container, user).await?.user,
            None => service.user,
        };
        let argv = ["sh", "-c", &hook.command].map(str::to_owned).into();
        run_contained(&service.container, user, &Program { argv, ..service.program.clone() }, hook.timeout).await?;
    }
    let declared = [&environment.harbor.artifacts[..], round.step.map_or(&[], |step| &step.artifacts)].concat();
    match artifacts::gather(&started.services, &declared).await {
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

/// The tests in one container, and how they are kept from the processes that the agent has left there.
struct Tests<'a> {
    environment: &'a HarborEnvironment,
    kind: &'a HarborContainer,
    started: &'a StartedContainer,
    round: Round<'a>,
    account: Account,
    /// The owner and the mode of the tests' folder, and of the reward's.
    folders: (User, u32),
    /// Whether a process that the agent started, or can influence, may be running.
    has_survivors: bool,
}

impl<'a> Tests<'a> {
    async fn new(
        environment: &'a HarborEnvironment,
        kind: &'a HarborContainer,
        started: &'a StartedContainer,
        round: Round<'a>,
    ) -> Self {
        let (agent, mut account) = (kind.worker().user, kind.tester().clone());
        let has_survivors = environment.separate.is_none()
            && (kind.owner.is_some()
                || started.container.process_stats(agent).await.is_none_or(|it| it.may_have_process));
        let folders = match () {
            () if !has_survivors || agent.uid == 0 => (account.user, 0o755),
            () if account.user.uid != agent.uid => (account.user, 0o700),
            // The tests must own the agent's files, so they keep its uid and take another group. The kernel then refuses
            // the agent's processes those folders, and the tests' memory and open files too.
            () => {
                account.user.gid = TESTS_GID;
                (User { uid: 0, gid: TESTS_GID }, 0o770)
            }
        };
        Self { environment, kind, started, round, account, folders, has_survivors }
    }

    /// Copies the tests in. Nothing that the agent left in their folder, or in the reward's, stays.
    async fn put(&self, artifacts: Vec<Entry>) -> Result<()> {
        let Self { environment, started, account: Account { user, .. }, folders: (owner, mode), .. } = *self;
        let mut files: Vec<Entry> = artifacts.into_iter().map(|entry| owned(entry, user)).collect();
        files.push(folder("/logs", User::of(0)));
        let closed = |entry| Entry { mode, ..entry };
        files.extend([reward::FOLDER, TESTS].into_iter().flat_map(|path| emptied(path, owner)).map(closed));
        let runnable =
            |entry: Entry| if entry.name == "tests/test.sh" { Entry { mode: 0o755, ..entry } } else { entry };
        let of_image = started.image_tests.iter().filter(|entry| entry.name.starts_with("tests/"));
        files.extend(of_image.map(|entry| owned(runnable(entry.clone()), user)));
        if environment.harbor.separate.as_ref().is_none_or(|separate| separate.image.is_none()) {
            for from in ["tests".to_owned()].into_iter().chain(self.round.step.map(|step| step.path("tests"))) {
                files.extend(task_files(environment.task(), &from, TESTS, user));
            }
        }
        // A running process could slip a file or a link in while the folders are replaced.
        self.set_survivors_paused(true).await;
        let put = started.container.put(files).await;
        self.set_survivors_paused(false).await;
        put
    }

    async fn set_survivors_paused(&self, is_paused: bool) {
        if self.has_survivors {
            self.started.container.set_paused(self.kind.worker().user, is_paused).await;
        }
    }

    fn variables(&self) -> Vec<(String, String)> {
        let own = &self.kind.environment.task.environment;
        let usual = [&own.env, &self.environment.harbor.verifier.env, &own.scorer_env];
        usual.into_iter().chain(self.round.step.map(|step| &step.verifier_env)).flat_map(Clone::clone).collect()
    }

    async fn run(&self, artifacts: Vec<Entry>, log: &mut Vec<u8>) -> Result<Reward> {
        let Self { kind, account, started: StartedContainer { container, .. }, .. } = self;
        self.put(artifacts).await?;
        let scorer = &self.environment.task().scorer;
        let limit = self.round.step.and_then(|step| step.verifier_timeout).unwrap_or(scorer.timeout);
        let printed = format!("{}/test-stdout.txt", reward::FOLDER);
        let show = format!("tail -c {MAX_LOG_BYTES} {printed}");
        let line = format!("{TESTS}/test.sh > {printed} 2>&1; {show}");
        let output = kind.run(container, account, &line, &self.variables(), limit).await?;
        *log = output.stdout;
        if output.timed_out {
            *log = kind.run(container, account, &show, &[], LOG_LIMIT).await?.stdout;
            return Err(Error::scorer(format!("the tests passed their time limit of {}", units::show_duration(limit))));
        }
        if self.round.is_last {
            kind.kill_processes(container, account).await?;
        }
        reward::read(container, &scorer.metric).await
    }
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
pub async fn blame_agent<T>(container: &Container, result: Result<T>) -> Result<Result<T>> {
    match result {
        Err(_) if container.was_stopped_from_outside().await => Err(stopped_from_outside()),
        result => Ok(result),
    }
}
