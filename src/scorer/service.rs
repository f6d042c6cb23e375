//! Scores a task's solutions, and decides whose fault a failed scoring is: the solution's, the scorer's or the machine's.

mod advice;
mod batch;
mod metric;
mod prewarm;
mod repeats;
mod seal_share;
mod timed;
mod tool;

use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use tokio::sync::{Mutex, OnceCell, RwLock, Semaphore};

use self::advice::scorer_error;
pub use self::batch::Batch;
use self::prewarm::Prewarmed;
use super::failure::ScoringFailure;
use super::scoring::{self, Scoring};
use crate::container::{Container, ContainerFactory, Data};
use crate::domain::{Error, InvalidCause, Result, SolutionKind, Task, Version};
use crate::runtime::User;
use crate::runtime::timing_lock::SharedLoadLock;

const FRESH_TRIES: u32 = 3;
/// An agent that used more than this share of a scoring's length in processor time may have made it too slow.
const CONTENTION: f64 = 0.1;
const WAS_FROZEN: &str = "its container was paused";

/// Scores one task's solutions. It is cheap to clone.
#[derive(Clone)]
pub struct ScoringService {
    task: Arc<Task>,
    /// The task with the metric that its seed chose.
    task_with_metric: Arc<OnceCell<Arc<Task>>>,
    containers: ContainerFactory,
    /// Holds a permit for each scoring that may run at once.
    permits: Option<Arc<Semaphore>>,
    /// Keeps the container from being paused during a scoring. Scorings take the read lock. Pausing, and tools that
    /// run as the scorer's user, take the write lock.
    pub pause_lock: Arc<RwLock<()>>,
    /// Whether this service holds the machine's exclusive timing lock, and so must not wait for it.
    holds_timing_lock: bool,
    prewarmed: Arc<Prewarmed>,
    /// Whether each scoring is made alone on the machine, and never beside the agent.
    scores_alone: bool,
    /// If present, it holds a fresh container from one valid scoring to the next.
    kept_container: Option<Arc<Mutex<Option<Container>>>>,
    /// The data that a confirmation sees.
    confirmation_data: Data,
}

/// Where a scoring is tried first.
#[derive(Clone, Copy)]
enum Location<'a> {
    BesideAgent(&'a Container, User),
    Fresh(Data),
}

impl ScoringService {
    pub fn new(task: Arc<Task>, containers: ContainerFactory, permits: Option<Arc<Semaphore>>) -> Self {
        Self {
            task,
            task_with_metric: Arc::default(),
            containers,
            permits,
            pause_lock: Arc::default(),
            holds_timing_lock: false,
            prewarmed: Arc::default(),
            scores_alone: false,
            kept_container: None,
            confirmation_data: Data::All,
        }
    }

    /// Returns the service for a team, whose members would disturb each other's timings.
    pub fn for_team(&self) -> Self {
        let timed = self.task.scorer.timed;
        Self { scores_alone: timed, kept_container: timed.then(Arc::default), ..self.clone() }
    }

    /// Returns a service whose confirmations see only `data`.
    pub fn confirming_on(&self, data: Data) -> Self {
        Self { confirmation_data: data, ..self.clone() }
    }

    /// Scores on the public files, in the agent's container or, if there is none, in a fresh one.
    #[tracing::instrument(name = "scoring", skip_all)]
    pub async fn score(&self, agent: Option<(&Container, User)>, version: &Version) -> Result<Scoring> {
        if self.scores_alone {
            return Box::pin(timed::score_alone(self, version)).await;
        }
        let location =
            agent.map_or(Location::Fresh(Data::Public), |(container, user)| Location::BesideAgent(container, user));
        self.score_repeatedly(location, version).await
    }

    /// Scores in a container that no agent has touched, with the private files.
    #[tracing::instrument(name = "confirmation", skip_all)]
    pub async fn confirm(&self, version: &Version) -> Result<Scoring> {
        if self.task.scorer.timed {
            Box::pin(timed::confirm(self, version)).await
        } else {
            self.confirm_once(version).await
        }
    }

    /// Confirms with a single run, even if the task is timed.
    pub async fn confirm_once(&self, version: &Version) -> Result<Scoring> {
        self.score_repeatedly(Location::Fresh(self.confirmation_data), version).await
    }

    /// Refuses a scoring of the seed that gave no verdict.
    pub fn check_seed(&self, scoring: Scoring) -> Result<Scoring> {
        match scoring.failure {
            None => Ok(scoring),
            Some(_) => Err(scorer_error(&self.task, "the scorer gives no verdict for the seed", &scoring)),
        }
    }

    /// Refuses a scorer that is broken whatever it is given. A task with no seed has no other check of it.
    pub async fn check_scorer(&self, container: &Container, agent: User) -> Result<()> {
        self.score(Some((container, agent)), &self.control_version()).await.map(drop)
    }

    async fn score_at(&self, location: Location<'_>, version: &Version) -> Result<Scoring> {
        let (scoring, data) = match location {
            Location::BesideAgent(container, agent) => {
                (self.score_beside_agent(container, agent, version).await?, Data::Public)
            }
            Location::Fresh(data) => (self.score_fresh(version, data, false).await?, data),
        };
        if !scoring.failure.as_ref().is_some_and(ScoringFailure::blames_scorer) {
            return Ok(scoring);
        }
        // A solution can make a scorer say anything, so only the seed, alone, can show that the scorer is at fault.
        let control = self.control_version();
        let is_control = *version == control && matches!(location, Location::Fresh(_));
        let proof = if is_control { scoring.clone() } else { self.score_fresh(&control, data, false).await? };
        match proof.failure {
            Some(ScoringFailure::ScorerFault | ScoringFailure::MissingProgram) => {
                Err(scorer_error(&self.task, "the scorer is broken, or lacks what it needs", &proof))
            }
            Some(ScoringFailure::Unsealable) => {
                Err(scorer_error(&self.task, "the task cannot be scored under the seal", &proof))
            }
            _ if *version == control => Ok(proof),
            _ => Ok(scoring),
        }
    }

    /// Waits until a scoring may load the machine. The scoring holds the result for as long as it does.
    async fn acquire_permit(&self) -> impl Sized {
        let permit = OptionFuture::from(self.permits.as_ref().map(|permits| permits.acquire())).await;
        loop {
            // Neither lock is kept while waiting, or the container could not be paused.
            match (self.pause_lock.read().await, SharedLoadLock::try_acquire(self.containers.engine.as_ref())) {
                (unpaused, load) if load.is_some() || self.holds_timing_lock => return (permit, unpaused, load),
                held => drop(held),
            }
            SharedLoadLock::acquire(self.containers.engine.as_ref()).await;
        }
    }

    /// Returns a version that no agent wrote: the seed, or else an empty one.
    fn control_version(&self) -> Version {
        self.task.solution.seed.clone().unwrap_or_else(|| match self.task.solution.shape {
            SolutionKind::File { .. } | SolutionKind::Repository => Version::of_file(""),
            SolutionKind::Folder | SolutionKind::Container => Version::of_folder(Vec::new()),
        })
    }

    /// Scores in the agent's container, and again in a fresh one if anything but the solution may have harmed the result.
    async fn score_beside_agent(&self, container: &Container, agent: User, version: &Version) -> Result<Scoring> {
        let cpu_time =
            || async { container.process_stats(agent).await.map(|stats| stats.cpu_time).unwrap_or_default() };
        let (scoring, cpu_before, frozen_before) = {
            let _permit = self.acquire_permit().await;
            let mut prewarmed = self.prewarmed.processes.lock().await;
            let (score, frozen) = (
                scoring::score(
                    (container, self.containers.engine.as_ref().map(|_| agent)),
                    &self.task,
                    version,
                    Data::Public,
                    prewarmed.take(),
                ),
                container.frozen_time(),
            );
            let (scoring, cpu_before) = tokio::join!(score, cpu_time());
            (scoring, cpu_before, frozen)
        };
        let reason = match &scoring.failure {
            Some(ScoringFailure::Infrastructure(why)) => why.clone(),
            _ if self.may_be_harmed_by_freeze(&scoring) && container.thawed().await > frozen_before => {
                WAS_FROZEN.into()
            }
            // The agent's total also falls, when one of its processes ends unwaited for.
            _ if self.may_be_slowed(&scoring)
                && cpu_time().await.abs_diff(cpu_before) > self.contention_limit(&scoring) =>
            {
                "the agent's processes were using the processors".into()
            }
            _ => return Ok(scoring),
        };
        Ok(Scoring { repeated: Some(reason), ..self.score_fresh(version, Data::Public, true).await? })
    }

    /// Whether the verdict could be another if the scoring had not stood still for a while.
    fn may_be_harmed_by_freeze(&self, scoring: &Scoring) -> bool {
        self.task.scorer.timed || !scoring.verdict.valid
    }

    /// Whether the scoring may have failed for being slow, at our time limit or at one of the evaluator's own.
    fn may_be_slowed(&self, scoring: &Scoring) -> bool {
        scoring.failure == Some(ScoringFailure::TimedOut) || (!scoring.verdict.valid && scoring.verdict.seconds >= 1.0)
    }

    fn contention_limit(&self, scoring: &Scoring) -> Duration {
        Duration::from_secs_f64(scoring.verdict.seconds * CONTENTION)
    }

    /// Scores in a fresh container. A failure there is the solution's, unless the container was stopped or paused from
    /// outside, or had less memory than was asked for. With `has_priority`, a busy agent cannot slow it much.
    async fn score_fresh(&self, version: &Version, data: Data, has_priority: bool) -> Result<Scoring> {
        let mut repeated = None;
        for _ in 0..FRESH_TRIES {
            let kept = OptionFuture::from(self.kept_container.as_ref().map(|slot| async { slot.lock().await.take() }));
            let container = match kept.await.flatten() {
                Some(container) => container,
                None => Box::pin(self.fresh_container(data, has_priority)).await?,
            };
            let (mut scoring, frozen_before) = {
                let _permit = self.acquire_permit().await;
                let frozen = container.frozen_time();
                (scoring::score((&container, None), &self.task, version, data, None).await, frozen)
            };
            let was_frozen = self.may_be_harmed_by_freeze(&scoring) && container.thawed().await > frozen_before;
            let is_lost = scoring.failure.is_some() && container.is_lost().await;
            let was_stopped = is_lost && !container.ended_for_memory().await;
            let stats = if scoring.verdict.valid { None } else { container.process_stats(User::of(0)).await };
            let ran_out_of_memory = (is_lost && !was_stopped) || stats.is_some_and(|stats| stats.oom_kills > 0);
            match &self.kept_container {
                Some(slot) if scoring.verdict.valid && !was_frozen => *slot.lock().await = Some(container),
                _ => container.remove().await,
            }
            if let Some(error) = self.containers.limits.memory_shortfall("a scoring").filter(|_| ran_out_of_memory) {
                return Err(error);
            }
            scoring.verdict.cause = ran_out_of_memory.then_some(InvalidCause::Memory).or(scoring.verdict.cause);
            repeated = match &scoring.failure {
                _ if was_stopped => Some("its container was stopped from outside".to_owned()),
                _ if was_frozen => Some(WAS_FROZEN.to_owned()),
                Some(ScoringFailure::Infrastructure(why)) if !scoring.started => Some(why.clone()),
                _ => {
                    if is_lost {
                        scoring.verdict.feedback = "The scoring ran out of memory.".into();
                    }
                    return Ok(Scoring { repeated, ..scoring });
                }
            };
        }
        let cause =
            format!("a scoring failed {FRESH_TRIES} times in a fresh container: {}", repeated.unwrap_or_default());
        Err(Error::environment(cause).with_mend(
            "check whether something removes or pauses containers here, the engine restarts, or its disk is full",
        ))
    }
}
