//! One loop decides which trial starts when, and what each ending means for the others.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::job::{Outcome, Worker};
use super::plan::{Cell, Sweep};
use super::store::{Found, Survey};
use super::{Concurrency, SweepEvent, SweepEventSink, SweepStatus};
use crate::agent;
use crate::domain::{Context, Result, Status};
use crate::environment::RunContext;
use crate::record::Summary;
use crate::record::shared::WorkerRegistration;
use crate::record::sweep::SweepRecord;

const TICK: Duration = Duration::from_millis(500);
const ENGINE_PAUSE: Duration = Duration::from_secs(5);
const ENGINE_PATIENCE: Duration = Duration::from_secs(15 * 60);
/// Of one account, with no turn in between.
const MAX_LIMITS_IN_A_ROW: u32 = 24;

struct Ticket {
    cell: Cell,
    failures: u32,
    not_before: Instant,
    /// When last tried, another process had it.
    is_claimed: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Readiness {
    Unknown,
    /// One job is finding out, and the others wait for it.
    Trying,
    Ready,
}

#[derive(Clone, Copy, PartialEq)]
enum Job {
    Prepare,
    /// The first of its agent, which alone may meet a dead login or a refused model.
    FirstTrial,
    Trial,
}

struct Scheduler<'a> {
    worker: Worker,
    pace: &'a Concurrency,
    news: SweepEventSink,
    record: SweepRecord,
    queue: VecDeque<Ticket>,
    jobs: JoinSet<(Job, Ticket, Outcome, bool)>,
    tasks: Vec<Readiness>,
    agents: Vec<Readiness>,
    /// Why a task's, or an agent's, trials are no longer started.
    stopped_tasks: HashMap<usize, Status>,
    stopped_agents: HashMap<usize, Status>,
    limits_in_a_row: HashMap<String, u32>,
    /// Since when, and when to try again.
    engine_lost: Option<(Instant, Instant)>,
    standing: SweepStatus,
    /// The trials completed since the start, and the time in which any ran.
    worked: (u32, Duration),
}

pub async fn run(
    sweep: Arc<Sweep>,
    survey: Survey,
    record: SweepRecord,
    registration: Arc<WorkerRegistration>,
    pace: &Concurrency,
    context: RunContext,
    news: SweepEventSink,
) -> Result<SweepStatus> {
    let (answers, mut answered) = mpsc::unbounded_channel();
    let missing = survey.cells.iter().filter(|(_, found)| *found != Found::Completed);
    let queue: VecDeque<_> = missing
        .map(|(cell, _)| Ticket { cell: *cell, failures: 0, not_before: Instant::now(), is_claimed: false })
        .collect();
    let has_model = sweep.pairs.iter().take(sweep.agents.len()).map(|pair| pair.settings.model.is_some());
    let mut scheduler = Scheduler {
        standing: SweepStatus {
            total: survey.cells.len(),
            completed: survey.cells.len() - queue.len(),
            ..SweepStatus::default()
        },
        tasks: vec![Readiness::Unknown; sweep.tasks.len()],
        agents: has_model.map(|has_model| if has_model { Readiness::Unknown } else { Readiness::Ready }).collect(),
        worker: Worker {
            sweep,
            registration,
            context,
            answers,
            failed_starts: Arc::new(survey.failed_starts),
            has_advanced: Arc::default(),
        },
        pace,
        news,
        record,
        queue,
        jobs: JoinSet::new(),
        stopped_tasks: HashMap::new(),
        stopped_agents: HashMap::new(),
        limits_in_a_row: HashMap::new(),
        engine_lost: None,
        worked: Default::default(),
    };
    let mut ticks = tokio::time::interval(TICK);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        let is_stopping = scheduler.worker.context.cancel.is_cancelled();
        if !is_stopping {
            scheduler.start_jobs();
        }
        if scheduler.jobs.is_empty() && (is_stopping || scheduler.queue.is_empty()) {
            scheduler.publish();
            return Ok(scheduler.standing);
        }
        tokio::select! {
            biased;
            Some((agent, model)) = answered.recv() => scheduler.note_answer(agent, model),
            Some(done) = scheduler.jobs.join_next() => {
                let (job, ticket, outcome, has_lost_engine) = done.or_environment(|| "a trial was cut short")?;
                scheduler.weigh(job, ticket, outcome, has_lost_engine);
            }
            _ = ticks.tick() => scheduler.tick(),
        }
    }
}

impl Scheduler<'_> {
    fn start_jobs(&mut self) {
        let (now, mut index) = (Instant::now(), 0);
        let is_paused = self.engine_lost.is_some_and(|(_, retry_at)| now < retry_at);
        while self.jobs.len() < self.pace.jobs
            && let Some(&Ticket { cell, not_before, .. }) = self.queue.get(index)
        {
            if let Some(status) = self.stopped_tasks.get(&cell.task).or(self.stopped_agents.get(&cell.agent)) {
                *self.standing.failed.entry(*status).or_default() += 1;
                self.queue.remove(index);
                continue;
            }
            let job = match (self.tasks[cell.task], self.agents[cell.agent]) {
                _ if is_paused || now < not_before || self.is_gated(cell) => None,
                (Readiness::Trying, _) | (Readiness::Ready, Readiness::Trying) => None,
                (Readiness::Unknown, _) => Some(Job::Prepare),
                (Readiness::Ready, Readiness::Unknown) => Some(Job::FirstTrial),
                (Readiness::Ready, Readiness::Ready) => Some(Job::Trial),
            };
            match job.and_then(|job| Some((job, self.queue.remove(index)?))) {
                Some((job, ticket)) => self.start(job, ticket),
                None => index += 1,
            }
        }
    }

    fn start(&mut self, job: Job, ticket: Ticket) {
        let (worker, cell) = (self.worker.clone(), ticket.cell);
        match job {
            Job::Prepare => self.tasks[cell.task] = Readiness::Trying,
            Job::FirstTrial => self.agents[cell.agent] = Readiness::Trying,
            Job::Trial => {}
        }
        let has_seed_score =
            self.record.tasks.get(&worker.sweep.tasks[cell.task].folder).is_some_and(|task| task.seed.is_some());
        let pinned = self
            .record
            .agents
            .get(&worker.sweep.agents[cell.agent].folder)
            .and_then(|agent| agent.pinned_model.clone());
        self.jobs.spawn(async move {
            let outcome = match job {
                Job::Prepare => Box::pin(worker.prepare(cell, has_seed_score)).await,
                Job::FirstTrial | Job::Trial => Box::pin(worker.trial(cell, pinned)).await,
            };
            let status = match &outcome {
                Outcome::Ended(summary) => Some(summary.status),
                Outcome::Failed(status, _) => Some(*status),
                _ => None,
            };
            let has_lost_engine = status == Some(Status::EnvironmentFailed) && worker.has_lost_engine().await;
            (job, ticket, outcome, has_lost_engine)
        });
    }

    /// The CLI, since each has one login.
    fn account(&self, agent: usize) -> &str {
        &self.worker.sweep.pairs[agent].settings.agent
    }

    fn is_gated(&self, cell: Cell) -> bool {
        let gate = self.record.gates.get(self.account(cell.agent));
        gate.is_some_and(|until| Timestamp::now() < *until && self.waits(cell.agent))
    }

    fn waits(&self, agent: usize) -> bool {
        self.worker.sweep.pairs[agent].settings.usage_policy.wait
    }

    /// A failure to write is left to the trials, which meet it too.
    fn update_record(&mut self, change: impl Fn(&mut SweepRecord)) {
        match SweepRecord::update(self.worker.out(), &change) {
            Ok(record) => self.record = record,
            Err(_) => change(&mut self.record),
        }
    }

    fn note_answer(&mut self, agent: usize, model: String) {
        self.limits_in_a_row.remove(&self.worker.sweep.pairs[agent].settings.agent);
        if std::mem::replace(&mut self.agents[agent], Readiness::Ready) == Readiness::Ready {
            return;
        }
        let sweep = self.worker.sweep.clone();
        let settings = &sweep.pairs[agent].settings;
        let pinned =
            agent::named(&settings.agent).zip(settings.model.as_ref()).and_then(|(cli, asked)| cli.pin(asked, &model));
        self.update_record(|record| {
            let known = record.agents.get_mut(&sweep.agents[agent].folder);
            known.into_iter().for_each(|known| known.pinned_model = known.pinned_model.take().or(pinned.clone()));
        });
    }

    fn weigh(&mut self, job: Job, mut ticket: Ticket, outcome: Outcome, has_lost_engine: bool) {
        let (cell, path) = (ticket.cell, self.worker.sweep.path(ticket.cell));
        match job {
            Job::Prepare => self.tasks[cell.task] = Readiness::Unknown,
            Job::FirstTrial if self.agents[cell.agent] == Readiness::Trying => {
                self.agents[cell.agent] = Readiness::Unknown
            }
            _ => {}
        }
        if let Outcome::Ended(summary) | Outcome::Limited(summary, _) = &outcome {
            (self.news)(SweepEvent::Ended { path: &path, summary });
        }
        ticket.is_claimed = matches!(outcome, Outcome::Claimed);
        if has_lost_engine {
            return self.wait_for_engine(ticket);
        }
        self.engine_lost = None;
        match outcome {
            Outcome::Prepared => {
                self.tasks[cell.task] = Readiness::Ready;
                self.queue.push_front(ticket);
            }
            Outcome::Done => self.complete(),
            Outcome::Ended(summary) if summary.status == Status::Completed => self.complete(),
            Outcome::Claimed => self.queue.push_back(Ticket { not_before: Instant::now() + 2 * TICK, ..ticket }),
            Outcome::Limited(summary, reset) => self.close_gate(ticket, &summary, reset),
            Outcome::Ended(summary) => self.fail(job, ticket, summary.status, &summary.error.unwrap_or_default()),
            Outcome::Failed(status, error) => self.fail(job, ticket, status, &error.to_string()),
        }
    }

    fn complete(&mut self) {
        self.standing.completed += 1;
        self.worked.0 += 1;
    }

    fn fail(&mut self, job: Job, mut ticket: Ticket, status: Status, error: &str) {
        let (cell, sweep) = (ticket.cell, self.worker.sweep.clone());
        let is_passing = matches!(status, Status::EnvironmentFailed | Status::ProviderFailed);
        if status == Status::Interrupted {
            return self.queue.push_front(ticket);
        } else if is_passing && ticket.failures < self.pace.retries {
            ticket.failures += 1;
            ticket.not_before = Instant::now() + Duration::from_secs(4u64.pow(ticket.failures.min(4)) / 2);
            if job != Job::Prepare {
                return self.queue.push_back(ticket);
            }
            // The task's other trials would each try in its place.
            for other in self.queue.iter_mut().filter(|other| other.cell.task == cell.task) {
                (other.failures, other.not_before) = (ticket.failures, ticket.not_before);
            }
            return self.queue.push_back(ticket);
        }
        *self.standing.failed.entry(status).or_default() += 1;
        self.standing.errors.entry(status).or_insert_with(|| format!("{}: {error}", sweep.path(cell)));
        let stopped = if job == Job::Prepare || status == Status::ScorerFailed {
            self.stopped_tasks
                .insert(cell.task, status)
                .is_none()
                .then(|| format!("the task {}", sweep.tasks[cell.task].name))
        } else if matches!(status, Status::AuthFailed | Status::ModelUnavailable) {
            self.stopped_agents
                .insert(cell.agent, status)
                .is_none()
                .then(|| format!("the agent `{}`", sweep.agents[cell.agent].name))
        } else {
            None
        };
        stopped
            .into_iter()
            .for_each(|what| (self.news)(SweepEvent::Trouble(format!("No more trials of {what} start: {error}"))));
    }

    fn close_gate(&mut self, ticket: Ticket, summary: &Summary, reset: Option<Timestamp>) {
        let account = self.account(ticket.cell.agent).to_owned();
        let is_news = !self.is_gated(ticket.cell);
        let in_a_row = self.limits_in_a_row.entry(account.clone()).or_default();
        *in_a_row += u32::from(is_news);
        // A reset that has passed, by our clock, must not make us ask without pause.
        let least = Timestamp::now().checked_add(Duration::from_secs(1 << (*in_a_row).min(10))).ok();
        let until = reset.max(least).filter(|_| reset.is_some() && *in_a_row <= MAX_LIMITS_IN_A_ROW);
        let error = summary.error.clone().unwrap_or_default();
        let sharers: Vec<_> = (0..self.agents.len()).filter(|agent| self.account(*agent) == account).collect();
        for agent in sharers {
            // After the wait, one trial finds out whether the window is really open.
            self.agents[agent] = Readiness::Unknown;
            if until.is_none() || !self.waits(agent) {
                self.stopped_agents.insert(agent, Status::UsageLimited);
                self.standing.errors.entry(Status::UsageLimited).or_insert_with(|| error.clone());
            }
        }
        if let Some(until) = until {
            self.update_record(|record| record.gates.extend([(account.clone(), until)]));
        }
        self.queue.push_front(ticket);
    }

    /// An engine that restarts is no trial's fault, so it costs none a retry.
    fn wait_for_engine(&mut self, ticket: Ticket) {
        let since = self.engine_lost.map_or_else(Instant::now, |(since, _)| since);
        if self.engine_lost.replace((since, Instant::now() + ENGINE_PAUSE)).is_none() {
            (self.news)(SweepEvent::Trouble("The engine does not answer; waiting for it.".into()));
        }
        if since.elapsed() > ENGINE_PATIENCE {
            self.stopped_tasks.extend((0..self.tasks.len()).map(|task| (task, Status::EnvironmentFailed)));
            self.standing.errors.insert(Status::EnvironmentFailed, "the engine stopped answering".into());
        }
        self.queue.push_front(ticket);
    }

    fn tick(&mut self) {
        // Another worker may have met a limit, or pinned a model.
        if let Ok(Some(record)) = SweepRecord::read(self.worker.out()) {
            self.record = record;
        }
        if !self.jobs.is_empty() || self.queue.iter().any(|ticket| ticket.is_claimed) {
            self.worked.1 += TICK;
        }
        self.publish();
    }

    fn publish(&mut self) {
        let now = Timestamp::now();
        let mut waiting = self.record.gates.clone();
        waiting.retain(|account, until| {
            now < *until && self.queue.iter().any(|ticket| self.account(ticket.cell.agent) == account)
        });
        let elsewhere = self.queue.iter().filter(|ticket| ticket.is_claimed).count();
        let (standing, (done, time)) = (&mut self.standing, self.worked);
        (standing.running, standing.pending) = (self.jobs.len() + elsewhere, self.queue.len() - elsewhere);
        standing.waiting = waiting;
        standing.has_advanced = self.worker.has_advanced.load(Ordering::Relaxed);
        standing.estimate(done, time);
        (self.news)(SweepEvent::SweepStatus(standing));
    }
}
