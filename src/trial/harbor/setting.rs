//! All that a Harbor task's containers are made from, and one run of its tests.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::SOLVE;
use super::artifacts::{self, MAX_BYTES};
use super::reward::{self, Reward};
use super::room::{HarborContainer, emptied, folder, owned, task_files};
use crate::config::forwarded_value;
use crate::domain::harbor::Harbor;
use crate::domain::{ContainerSettings, Egress, Error, Isolation, Result, Task, Verdict, text, units};
use crate::environment::{Images, TaskEnvironment};
use crate::runtime::archive::Entry;
use crate::runtime::{ConnectionSink, Container, Mount, User};

const TESTS: &str = "/tests";
const TIME_FOR_ORACLE: Duration = Duration::from_secs(3600);

pub struct Setting {
    task: Task,
    pub harbor: Harbor,
    /// Its accounts are the agent's, each collecting hook's, and last the verifier's if that works here.
    pub room: HarborContainer,
    pub bench: TaskEnvironment,
    pub separate: Option<(HarborContainer, TaskEnvironment)>,
}

/// A container that the agent or the tests work in.
pub struct Workplace {
    pub container: Arc<Container>,
    /// What the image had in `/tests`.
    image_tests: Vec<Entry>,
}

impl Workplace {
    async fn bare(room: &HarborContainer) -> Result<Self> {
        let container = Arc::new(room.open(Vec::new(), Vec::new(), None).await?);
        Ok(Self { image_tests: container.get(TESTS, MAX_BYTES).await?, container })
    }
}

/// One run of the tests.
pub struct Tested {
    /// An error says why there is none.
    pub reward: Result<Reward, String>,
    pub log: Vec<u8>,
    pub artifacts: Vec<Entry>,
    seconds: f64,
    isolation: Isolation,
}

impl Tested {
    pub fn verdict(&self) -> Verdict {
        match &self.reward {
            Ok(Reward { score, all }) => Verdict {
                combined_score: Some(*score),
                valid: true,
                metrics: all.iter().map(|(key, number)| (key.clone(), Some(*number))).collect(),
                ..Verdict::invalid("", self.seconds, self.isolation)
            },
            Err(why) => Verdict::invalid(why, self.seconds, self.isolation),
        }
    }

    /// For when the fault is the task's.
    pub fn failure(&self) -> Error {
        let said = text::printable(&text::tail(String::from_utf8_lossy(&self.log).trim(), 2000));
        let said: String = said.lines().map(|line| format!("\n  | {line}")).collect();
        Error::scorer(format!("the verifier gives no reward: {}{said}", self.verdict().feedback))
            .with_mend("mend tests/test.sh; if it needs root or a network, give --grant root or --grant network")
    }
}

impl Setting {
    pub async fn new(images: &Images, task: &Task, harbor: &Harbor, conditions: &ContainerSettings) -> Result<Self> {
        let built = images.built.as_ref().ok_or_else(|| Error::usage("a Harbor task needs a container"))?;
        let narrowed = |phase| ContainerSettings { egress: share(conditions, task, phase), ..conditions.clone() };
        let bench = TaskEnvironment::new(images, task, &narrowed(&harbor.agent.egress)).await?;
        let verifier = harbor.verifier.user.as_deref();
        let mut users = vec![harbor.agent.user.as_deref()];
        users.extend(harbor.collect.iter().map(|hook| hook.user.as_deref()));
        users.extend(harbor.separate.is_none().then_some(verifier));
        let (engine, workdir) = (&built.engine, harbor.workdir.as_deref());
        let room = HarborContainer::new(engine, &bench.judge, &built.task, workdir, &users, conditions.root).await?;

        let mut separate = None;
        if let Some(own) = &harbor.separate {
            let (mut conditions, mut task) = (narrowed(&harbor.verifier.egress), task.clone());
            (conditions.memory, conditions.cpus) = (own.memory.or(conditions.memory), own.cpus.or(conditions.cpus));
            if own.has_own_settings {
                task.environment.env.clear();
                task.environment.forwarded.retain(|variable| variable.scorer_only);
            }
            let bench = TaskEnvironment::new(images, &task, &conditions).await?;
            let workdir = if own.has_own_settings { own.workdir.as_deref() } else { workdir };
            let image = built.verifier.as_ref().unwrap_or(&built.task);
            separate = Some((
                HarborContainer::new(engine, &bench.judge, image, workdir, &[verifier], conditions.root).await?,
                bench,
            ));
        }
        Ok(Self { task: task.clone(), harbor: harbor.clone(), room, bench, separate })
    }

    pub fn rooms(&self) -> impl Iterator<Item = &HarborContainer> {
        [&self.room].into_iter().chain(self.separate.iter().map(|(room, _)| room))
    }

    /// `solution/` is there only for the oracle.
    pub async fn open(
        &self,
        is_oracle: bool,
        mounts: Vec<Mount>,
        gateway: Option<ConnectionSink>,
    ) -> Result<Workplace> {
        let (user, mut files) = (self.room.worker().user, Vec::new());
        if self.harbor.copies_environment {
            files.extend(task_files(&self.task, "environment", &self.room.workdir, user));
        }
        if is_oracle {
            files.push(folder("/solution", user));
            files.extend(task_files(&self.task, "solution", "/solution", user));
        }
        let container = Arc::new(self.room.open(files, mounts, gateway).await?);
        let image_tests = if self.separate.is_none() { container.get(TESTS, MAX_BYTES).await? } else { Vec::new() };
        Ok(Workplace { container, image_tests })
    }

    pub fn oracle_variables(&self) -> Result<Vec<(String, String)>> {
        let mut variables = vec![("DEBIAN_FRONTEND".to_owned(), "noninteractive".to_owned())];
        if let Some(oracle) = &self.harbor.oracle {
            variables.extend(oracle.env.clone());
            for variable in &oracle.forwarded {
                variables.push((variable.name.clone(), forwarded_value(variable, &self.task.name)?));
            }
        }
        Ok(variables)
    }

    fn agent_variables(&self) -> Vec<(String, String)> {
        self.task.environment.env.clone().into_iter().chain(self.bench.agent_variables.clone()).collect()
    }

    /// Tests a container that no agent has touched, or only the oracle.
    pub async fn test_fresh(&self, with_oracle: bool) -> Result<Tested> {
        let place = self.open(with_oracle, Vec::new(), None).await?;
        let tested = async {
            if with_oracle {
                let env = [self.agent_variables(), self.oracle_variables()?].concat();
                let limit = self.task.budgets.timeout.unwrap_or(TIME_FOR_ORACLE);
                self.room.run(&place.container, self.room.worker(), SOLVE, &env, limit).await?;
            }
            self.test(&place).await
        };
        let tested = tested.await;
        place.container.remove().await;
        tested
    }

    pub fn untested(&self, why: &str) -> Tested {
        let isolation = if self.separate.is_some() { Isolation::Subprocess } else { Isolation::Shared };
        Tested { reward: Err(why.into()), log: Vec::new(), artifacts: Vec::new(), seconds: 0.0, isolation }
    }

    /// An error is the machine's. Whatever an agent could have caused is only a missing reward.
    pub async fn test(&self, place: &Workplace) -> Result<Tested> {
        let began = Instant::now();
        let mut tested = self.untested("");
        let collected = excuse(&place.container, self.collect(&place.container).await).await?;
        tested.reward = match (collected, &self.separate) {
            (Err(why), _) => Err(why),
            (Ok(artifacts), None) => {
                tested.artifacts = artifacts;
                let reward = self.run_tests(&self.room, &self.bench, place, Vec::new(), &mut tested.log).await;
                excuse(&place.container, reward).await?
            }
            (Ok(artifacts), Some((room, bench))) => {
                place.container.remove().await;
                tested.artifacts.clone_from(&artifacts);
                let own = Workplace::bare(room).await?;
                let reward = self.run_tests(room, bench, &own, artifacts, &mut tested.log).await;
                let reward = excuse(&own.container, reward).await;
                own.container.remove().await;
                reward?
            }
        };
        Ok(Tested { seconds: began.elapsed().as_secs_f64(), ..tested })
    }

    async fn collect(&self, container: &Container) -> Result<Vec<Entry>> {
        self.room.clear(container, self.room.worker()).await?;
        for (hook, account) in self.harbor.collect.iter().zip(&self.room.accounts[1..]) {
            self.room.run(container, account, &hook.command, &self.agent_variables(), hook.timeout).await?;
        }
        let gathered = artifacts::gather(container, &self.harbor.artifacts).await;
        // Tests beside the agent do not need them.
        if self.separate.is_some() { gathered } else { Ok(gathered.unwrap_or_default()) }
    }

    /// Nothing that the agent left in the tests' folder or the reward's stays.
    async fn lay_tests(&self, room: &HarborContainer, place: &Workplace, artifacts: Vec<Entry>) -> Result<()> {
        let account = room.tester();
        let mut files: Vec<Entry> = artifacts.into_iter().map(|entry| owned(entry, account.user)).collect();
        files.push(folder("/logs", User::of(0)));
        files.extend([reward::FOLDER, TESTS].into_iter().flat_map(|path| emptied(path, account.user)));
        let runnable =
            |entry: Entry| if entry.name == "tests/test.sh" { Entry { mode: 0o755, ..entry } } else { entry };
        files.extend(place.image_tests.iter().map(|entry| owned(runnable(entry.clone()), account.user)));
        if self.harbor.separate.as_ref().is_none_or(|separate| separate.image.is_none()) {
            files.extend(task_files(&self.task, "tests", TESTS, account.user));
        }
        place.container.put(files).await
    }

    fn verifier_variables(&self, bench: &TaskEnvironment) -> Vec<(String, String)> {
        let environment = &bench.judge.task.environment;
        [&environment.env, &self.harbor.verifier.env, &environment.scorer_env]
            .into_iter()
            .flat_map(Clone::clone)
            .collect()
    }

    pub async fn open_shell(&self, as_verifier: bool, line: &str) -> Result<(Arc<Container>, User, Vec<u8>)> {
        let (room, bench, place) = match self.separate.as_ref().filter(|_| as_verifier) {
            Some((room, bench)) => (room, bench, Workplace::bare(room).await?),
            None => (&self.room, &self.bench, self.open(false, Vec::new(), None).await?),
        };
        let (account, env) = match as_verifier {
            true => self
                .lay_tests(room, &place, Vec::new())
                .await
                .map(|()| (room.tester(), self.verifier_variables(bench)))?,
            false => (room.worker(), self.agent_variables()),
        };
        Ok((place.container, account.user, room.orders(account, line, &env)))
    }

    async fn run_tests(
        &self,
        room: &HarborContainer,
        bench: &TaskEnvironment,
        place: &Workplace,
        artifacts: Vec<Entry>,
        log: &mut Vec<u8>,
    ) -> Result<Reward> {
        self.lay_tests(room, place, artifacts).await?;
        let limit = self.task.scorer.timeout;
        let ran =
            room.run(&place.container, room.tester(), "/tests/test.sh", &self.verifier_variables(bench), limit).await?;
        *log = ran.printed;
        if ran.timed_out {
            return Err(Error::scorer(format!("the tests passed their time limit of {}", units::show_duration(limit))));
        }
        reward::read(&place.container).await
    }
}

/// Keeps a failure as an error only if the container was taken from us.
async fn excuse<T>(container: &Container, result: Result<T>) -> Result<Result<T, String>> {
    match result {
        Err(_) if was_taken(container).await => {
            Err(Error::environment("the container was stopped from outside, or the engine was")
                .with_mend("start a new run"))
        }
        result => Ok(result.map_err(|error| error.cause().to_owned())),
    }
}

pub async fn was_taken(container: &Container) -> bool {
    container.is_lost().await && !container.ended_from_within().await
}

/// What the trial may reach, less what the task asks for only in its other phase.
fn share(conditions: &ContainerSettings, task: &Task, phase: &Egress) -> Egress {
    let (allowed, asked) = (&conditions.egress, &task.environment.egress);
    let hosts = allowed.hosts.iter().filter(|rule| phase.hosts.contains(rule) || !asked.hosts.contains(rule));
    Egress { open: allowed.open && (phase.open || !asked.open), hosts: hosts.cloned().collect() }
}
