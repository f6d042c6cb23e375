//! Runs the real scheduler on scripted jobs and paused time.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::config::Options;
use crate::domain::{Settings, Status, TaskKeys};
use crate::record::sweep::{SweepAgent, SweepRecord};
use crate::record::{Summary, read_state};
use crate::sweep::job::{JobOutcome, JobRunner, ModelAnswer};
use crate::sweep::plan::{Named, Pair, Sweep, TrialId};
use crate::sweep::scheduler::Scheduler;
use crate::sweep::{Concurrency, SweepEvent, SweepEventSink, SweepStatus, TrialState};
use crate::task;

const STORED_RUN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/format-1/run");
const TASK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/format-1/number");
pub const SERVED_MODEL: &str = "claude-sonnet-5-6";

/// Returns the wall-clock time at that second of a simulation.
pub fn time(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn summary(status: Status) -> Box<Summary> {
    let stored = Summary::of(Path::new(STORED_RUN), &read_state(Path::new(STORED_RUN)).unwrap());
    Box::new(Summary { status, error: Some(format!("scripted {status}")), ..stored })
}

pub fn ended(status: Status) -> JobOutcome {
    JobOutcome::Ended(summary(status))
}

pub fn limited(reset_second: Option<i64>) -> JobOutcome {
    JobOutcome::UsageLimited { summary: summary(Status::UsageLimited), reset: reset_second.map(time) }
}

/// One start of a job.
#[derive(Clone)]
pub struct Start {
    /// `prepare TASK`, or the trial's path.
    pub job: String,
    /// How often the job has been started, this start included.
    pub attempt: usize,
    pub second: u64,
    pub pinned_model: Option<String>,
}

/// A sweep to simulate. Agents whose name starts with `model` share one account, and the others are commands.
///
/// A job that the script gives an outcome ends with it after 1 second. Any other preparation succeeds after 1 second,
/// and any other trial completes after 10, its model having answered after 2.
pub struct Simulation {
    pub tasks: &'static [&'static str],
    pub agents: &'static [&'static str],
    pub repeats: u32,
    pub jobs: usize,
    pub retries: u32,
    pub waits_for_limits: bool,
    pub completed_before: &'static [&'static str],
    /// The second until which another worker has gated the models' account.
    pub stored_gate: Option<i64>,
    pub engine_lost_until: u64,
    pub cancel_at: Option<u64>,
    pub script: fn(&Start) -> Option<JobOutcome>,
}

impl Default for Simulation {
    fn default() -> Self {
        Self {
            tasks: &["t"],
            agents: &["a"],
            repeats: 1,
            jobs: 1,
            retries: 0,
            waits_for_limits: true,
            completed_before: &[],
            stored_gate: None,
            engine_lost_until: 0,
            cancel_at: None,
            script: |_| None,
        }
    }
}

/// All that the scheduler did and reported.
#[derive(Clone, Default)]
pub struct Observed {
    pub starts: Vec<Start>,
    pub warnings: Vec<String>,
    /// Each status that was reported, without repetitions.
    pub statuses: Vec<SweepStatus>,
    pub result: SweepStatus,
    pub record: SweepRecord,
    pub seconds: u64,
}

impl Observed {
    /// Lists each start as `JOB@SECOND`.
    pub fn timeline(&self) -> String {
        self.starts.iter().map(|start| format!("{}@{}", start.job, start.second)).collect::<Vec<_>>().join(", ")
    }

    /// Returns how many trials completed, and how many failed with each status.
    pub fn counts(&self) -> (usize, Vec<(Status, usize)>) {
        (self.result.completed, self.result.failed.clone().into_iter().collect())
    }
}

impl Simulation {
    fn sweep(&self) -> Sweep {
        fn named<T: Clone>(names: &[&str], value: T) -> Vec<Named<T>> {
            names.iter().map(|&name| Named { name: name.into(), folder: name.into(), value: value.clone() }).collect()
        }
        let mut stored = read_state(Path::new(STORED_RUN)).unwrap().start.settings;
        stored.usage_policy.wait = self.waits_for_limits;
        let pair = |agent: &&str| {
            let (cli, model) =
                if agent.starts_with("model") { ("claude-code", Some("sonnet".into())) } else { ("command", None) };
            Pair { settings: Settings { agent: cli.into(), model, ..stored.clone() }, fingerprint: String::new() }
        };
        Sweep {
            tasks: named(self.tasks, Arc::new(task::load_with(Path::new(TASK), &TaskKeys::new()).unwrap())),
            references: Default::default(),
            agents: named(self.agents, Options::default()),
            repeats: self.repeats,
            pairs: self.tasks.iter().flat_map(|_| self.agents.iter().map(pair)).collect(),
        }
    }

    pub async fn run(self) -> Observed {
        let (sweep, out) = (Arc::new(self.sweep()), tempfile::tempdir().unwrap());
        let record = SweepRecord::update(out.path(), |record| {
            record.agents.extend(self.agents.iter().map(|&name| (name.to_owned(), SweepAgent::default())));
            record.gates.extend(self.stored_gate.map(|second| ("claude-code".to_owned(), time(second))));
        });
        let state = |id| match self.completed_before.contains(&sweep.path(id).as_str()) {
            true => TrialState::Completed,
            false => TrialState::New,
        };
        let trials: Vec<_> = sweep.cells().map(|id| (id, state(id))).collect();
        let runner = ScriptedRunner {
            sweep: sweep.clone(),
            script: self.script,
            engine_lost_until: self.engine_lost_until,
            began: Instant::now(),
            cancel: CancellationToken::new(),
            observed: Arc::default(),
        };
        if let Some(second) = self.cancel_at {
            let cancel = runner.cancel.clone();
            tokio::spawn(async move {
                sleep(Duration::from_secs(second)).await;
                cancel.cancel();
            });
        }
        let concurrency =
            Concurrency { jobs: self.jobs, engines: Vec::new(), retries: self.retries, lease: Duration::MAX };
        let scheduler =
            Scheduler::new(runner.clone(), sweep, &trials, out.path(), record.unwrap(), concurrency, runner.events());
        let finished = tokio::time::timeout(Duration::from_secs(24 * 3600), scheduler.run(&runner.cancel)).await;
        let observed = runner.observed.lock().unwrap().clone();
        Observed {
            result: finished.expect("the scheduler never ended").unwrap(),
            record: SweepRecord::read(out.path()).unwrap().unwrap(),
            seconds: runner.began.elapsed().as_secs(),
            ..observed
        }
    }
}

#[derive(Clone)]
struct ScriptedRunner {
    sweep: Arc<Sweep>,
    script: fn(&Start) -> Option<JobOutcome>,
    engine_lost_until: u64,
    began: Instant,
    cancel: CancellationToken,
    observed: Arc<Mutex<Observed>>,
}

impl ScriptedRunner {
    /// Records a start, and returns the script's outcome for it.
    fn start(&self, job: String, pinned_model: Option<String>) -> Option<JobOutcome> {
        let starts = &mut self.observed.lock().unwrap().starts;
        let attempt = 1 + starts.iter().filter(|start| start.job == job).count();
        starts.push(Start { job, attempt, second: self.began.elapsed().as_secs(), pinned_model });
        starts.last().and_then(self.script)
    }

    fn events(&self) -> SweepEventSink {
        let observed = self.observed.clone();
        Arc::new(move |event| {
            let mut observed = observed.lock().unwrap();
            match event {
                SweepEvent::Warning(warning) => observed.warnings.push(warning),
                SweepEvent::Status(status) if observed.statuses.last() != Some(status) => {
                    observed.statuses.push(status.clone());
                }
                _ => {}
            }
        })
    }
}

impl JobRunner for ScriptedRunner {
    async fn prepare(&self, id: TrialId, _: bool) -> JobOutcome {
        let outcome = self.start(format!("prepare {}", self.sweep.tasks[id.task].name), None);
        sleep(Duration::from_secs(1)).await;
        outcome.unwrap_or(JobOutcome::Prepared)
    }

    async fn run_trial(
        &self,
        id: TrialId,
        pinned_model: Option<String>,
        answers: mpsc::UnboundedSender<ModelAnswer>,
    ) -> JobOutcome {
        if let Some(outcome) = self.start(self.sweep.path(id), pinned_model) {
            sleep(Duration::from_secs(1)).await;
            return outcome;
        }
        let work = async {
            sleep(Duration::from_secs(2)).await;
            if self.sweep.agent_settings(id.agent).model.is_some() {
                answers.send(ModelAnswer { agent: id.agent, model: SERVED_MODEL.into() }).unwrap();
            }
            sleep(Duration::from_secs(8)).await;
            Status::Completed
        };
        ended(self.cancel.run_until_cancelled(work).await.unwrap_or(Status::Interrupted))
    }

    async fn has_lost_engine(&self) -> bool {
        self.began.elapsed().as_secs() < self.engine_lost_until
    }

    fn now(&self) -> Timestamp {
        time(0) + self.began.elapsed()
    }
}
