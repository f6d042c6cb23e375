//! Decides whose fault a failed scoring is: the solution's, the scorer's or the machine's.

use std::sync::Arc;

use tokio::sync::{RwLock, Semaphore};

use super::scoring::{self, Data, Scoring, ScoringFailure};
use super::standby::Prewarmed;
use super::{ContainerRequest, HostAccess, Limits, timed};
use crate::domain::{Error, Result, SolutionKind, Task, Version, text};
use crate::runtime::timing_lock::SharedLoadLock;
use crate::runtime::{Container, Engine};

const FRESH_TRIES: u32 = 2;

/// Scores one task's solutions. Cheap to clone.
#[derive(Clone)]
pub struct ScoringService {
    /// With the scoring image, for fresh containers. With none, scorings are local.
    pub engine: Option<(Engine, String)>,
    pub task: Arc<Task>,
    pub limits: Limits,
    pub outlet: HostAccess,
    /// A permit for each scoring that may run at once.
    pub turns: Option<Arc<Semaphore>>,
    /// Each scoring reads it, and a tool that runs as the scorer, or whoever pauses the container, writes it.
    pub awake: Arc<RwLock<()>>,
    /// It holds the machine-wide lock itself.
    pub has_machine: bool,
    pub standby: Arc<Prewarmed>,
}

/// Where a scoring is tried first.
#[derive(Clone, Copy)]
enum Place<'a> {
    In(&'a Container),
    Fresh(Data),
}

impl ScoringService {
    pub async fn start(&self, site: ContainerRequest) -> Result<Container> {
        site.start(self).await
    }

    /// Scores beside the agent, or in a fresh container if its own is gone.
    pub async fn score(&self, container: Option<&Container>, version: &Version) -> Result<Scoring> {
        self.judged(container.map_or(Place::Fresh(Data::Public), Place::In), version).await
    }

    /// Scores in a container that no agent has touched, with the private files.
    pub async fn confirm(&self, version: &Version) -> Result<Scoring> {
        if self.task.scorer.timed {
            Box::pin(timed::confirm(self, version)).await
        } else {
            self.confirm_once(version).await
        }
    }

    /// The same, but not measured as a timed task is.
    pub async fn confirm_once(&self, version: &Version) -> Result<Scoring> {
        self.judged(Place::Fresh(Data::All), version).await
    }

    /// Refuses a scoring of the seed that gave no verdict.
    pub fn vouch_for_seed(scoring: Scoring) -> Result<Scoring> {
        match scoring.trouble {
            None => Ok(scoring),
            Some(_) => Err(failure("the scorer gives no verdict for the seed", &scoring)),
        }
    }

    /// For a task with no seed: refuses a scorer that is broken whatever it is given.
    pub async fn try_scorer(&self, container: &Container) -> Result<()> {
        self.score(Some(container), &self.reference()).await.map(drop)
    }

    async fn judged(&self, place: Place<'_>, version: &Version) -> Result<Scoring> {
        let (scoring, data) = match place {
            Place::In(container) => (self.beside_agent(container, version).await?, Data::Public),
            Place::Fresh(data) => (self.alone(version, data).await?, data),
        };
        if scoring.trouble != Some(ScoringFailure::ScorerFault) {
            return Ok(scoring);
        }
        // A solution can make a scorer say anything, so only the seed, alone, can show that the scorer is at fault.
        let reference = self.reference();
        let is_proof = *version == reference && matches!(place, Place::Fresh(_));
        let proof = if is_proof { scoring.clone() } else { self.alone(&reference, data).await? };
        match proof.trouble {
            Some(ScoringFailure::ScorerFault) => Err(failure("the scorer is broken, or lacks what it needs", &proof)),
            _ if *version == reference => Ok(proof),
            _ => Ok(scoring),
        }
    }

    /// Held by whatever loads the machine on a scoring's behalf.
    pub(super) async fn turn(&self) -> impl Sized {
        let turn = futures::future::OptionFuture::from(self.turns.as_ref().map(|turns| turns.acquire())).await;
        loop {
            // Neither is kept while waiting, or a container could not be paused.
            match (self.awake.read().await, SharedLoadLock::now()) {
                (awake, busy) if busy.is_some() || self.has_machine => return (turn, awake, busy),
                held => drop(held),
            }
            SharedLoadLock::when_allowed().await;
        }
    }

    fn reference(&self) -> Version {
        self.task.solution.seed.clone().unwrap_or_else(|| match self.task.solution.shape {
            SolutionKind::File { .. } => Version::of_file(""),
            SolutionKind::Folder | SolutionKind::Container => Version::of_folder(Vec::new()),
        })
    }

    async fn beside_agent(&self, container: &Container, version: &Version) -> Result<Scoring> {
        let scoring = {
            let _turn = self.turn().await;
            let mut standby = self.standby.sides.lock().await;
            scoring::score(container, &self.task, version, Data::Public, standby.take()).await
        };
        match scoring.trouble {
            Some(ScoringFailure::Infrastructure(why)) => {
                Ok(Scoring { repeated: Some(why), ..self.alone(version, Data::Public).await? })
            }
            _ => Ok(scoring),
        }
    }

    /// What fails here is the solution's failure, unless the container was taken from us.
    async fn alone(&self, version: &Version, data: Data) -> Result<Scoring> {
        let mut repeated = None;
        for _ in 0..FRESH_TRIES {
            let container = self.fresh_container(data).await?;
            let mut scoring = {
                let _turn = self.turn().await;
                scoring::score(&container, &self.task, version, data, None).await
            };
            let is_lost = scoring.trouble.is_some() && container.is_lost().await;
            let is_taken = is_lost && !container.ended_for_memory().await;
            container.remove().await;
            repeated = match &scoring.trouble {
                _ if is_taken => Some("its container was stopped from outside".to_owned()),
                Some(ScoringFailure::Infrastructure(why)) if !scoring.started => Some(why.clone()),
                _ => {
                    if is_lost {
                        scoring.verdict.feedback = "The scoring ran out of memory.".into();
                    }
                    return Ok(Scoring { repeated, ..scoring });
                }
            };
        }
        Err(Error::environment(format!(
            "a scoring failed twice in a fresh container: {}",
            repeated.unwrap_or_default()
        ))
        .with_mend("see whether something removes containers here, the engine restarts, or its disk is full"))
    }
}

fn failure(what: &str, scoring: &Scoring) -> Error {
    let said = text::printable(&scoring.verdict.feedback).replace('\n', "\n  | ");
    let mend = if said.contains("No module named") {
        "add the missing package to `environment.pip`"
    } else if said.contains("time limit") {
        "raise `scorer.timeout`"
    } else {
        "mend the scorer or the seed; `sandbox score TASK` tries them with no agent"
    };
    Error::scorer(format!("{what}:\n  | {said}")).with_mend(mend)
}
