//! Shares a sweep's jobs among its engines, and moves those of an engine that is lost to the others.

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{join_all, select_all};
use tokio::sync::{Semaphore, SemaphorePermit, watch};

use super::job::JobOutcome;
use super::status::{SweepEvent, SweepEventSink};
use crate::domain::{Error, Status};
use crate::environment::RunContext;
use crate::runtime::Engine;

/// A lost engine is asked this often whether it is back.
const RETURN_POLL: Duration = Duration::from_secs(10);

/// An engine as the user names it: an address or a context, and perhaps `=JOBS`.
#[derive(Debug, Clone)]
pub struct EngineName {
    pub address: String,
    pub jobs: Option<usize>,
}

impl FromStr for EngineName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (address, jobs) = text.rsplit_once('=').map_or((text, None), |(address, jobs)| (address, Some(jobs)));
        let jobs = jobs.map(|jobs| jobs.parse::<u16>().ok().filter(|jobs| *jobs > 0).map(usize::from));
        match jobs {
            Some(None) => Err("give 1 or more jobs after the `=`, as in ssh://gpu-box=8".into()),
            _ if address.is_empty() => Err("give an address such as ssh://gpu-box, or a Docker context".into()),
            jobs => Ok(Self { address: address.to_owned(), jobs: jobs.flatten() }),
        }
    }
}

/// One engine's part in a sweep.
#[derive(Debug, Clone)]
pub struct EngineShare {
    /// The address or context, unless it is the engine that the docker client would use.
    pub address: Option<String>,
    pub jobs: usize,
    /// The cores of its machine, which is how many scorings may run at once.
    pub cores: usize,
}

struct Member {
    context: RunContext,
    slots: Semaphore,
}

pub struct Engines {
    members: Vec<Member>,
    /// Whether each engine has stopped answering.
    lost: watch::Sender<Vec<bool>>,
    events: SweepEventSink,
}

impl Engines {
    pub fn new(shares: &[EngineShare], context: &RunContext, events: SweepEventSink) -> Arc<Self> {
        let member = |share: &EngineShare| {
            let context = share.address.as_ref().map_or_else(|| context.clone(), |address| context.for_engine(address));
            let scorings = Some(Arc::new(Semaphore::new(share.cores)));
            Member { context: RunContext { scorings, ..context }, slots: Semaphore::new(share.jobs) }
        };
        let lost = watch::Sender::new(vec![false; shares.len()]);
        Arc::new(Self { members: shares.iter().map(member).collect(), lost, events })
    }

    /// Runs `job` on an engine that has room. If that engine is lost meanwhile, it runs again on another.
    pub async fn run<'a, F: Future<Output = JobOutcome>>(
        self: &'a Arc<Self>,
        job: impl Fn(&'a RunContext) -> F,
    ) -> JobOutcome {
        loop {
            let Some((index, _slot)) = self.members[0].context.cancel.run_until_cancelled(self.take_slot()).await
            else {
                return JobOutcome::Failed(Status::Interrupted, Error::environment("the sweep was interrupted"));
            };
            let outcome = job(&self.members[index].context).await;
            if self.members.len() == 1 || !outcome.is_environment_failure() || self.answers(index).await {
                return outcome;
            }
            self.give_up_for_now(index);
            if self.lost.borrow().iter().all(|is_lost| *is_lost) {
                return outcome;
            }
        }
    }

    /// Whether no engine answers. A single one must have answered earlier, or the user has to mend its address.
    pub async fn are_all_lost(&self) -> bool {
        match &self.members[..] {
            [only] => only.context.engine.initialized() && !self.answers(0).await,
            _ => self.lost.borrow().iter().all(|is_lost| *is_lost),
        }
    }

    /// Removes what this process keeps on the engines that only the sweep used.
    pub async fn leave(&self) {
        let own = self.members.iter().filter(|member| member.context.engine_choice.address.is_some());
        join_all(own.map(|member| member.context.leave_engine())).await;
    }

    /// Waits for room on an engine that answers, or on any if none does. The one with the most room goes first.
    async fn take_slot(&self) -> (usize, Option<SemaphorePermit<'_>>) {
        let mut lost = self.lost.subscribe();
        loop {
            let now = lost.borrow_and_update().clone();
            let mut usable: Vec<_> = (0..now.len()).filter(|index| !now[*index] || !now.contains(&false)).collect();
            usable.sort_by_key(|index| std::cmp::Reverse(self.members[*index].slots.available_permits()));
            let slots = usable.iter().map(|index| Box::pin(self.members[*index].slots.acquire()));
            tokio::select! {
                (slot, position, _) = select_all(slots) => return (usable[position], slot.ok()),
                _ = lost.changed() => {}
            }
        }
    }

    async fn answers(&self, index: usize) -> bool {
        Engine::connect(self.members[index].context.engine_choice.address.as_deref()).await.is_ok()
    }

    /// Gives the engine no jobs until it answers again.
    fn give_up_for_now(self: &Arc<Self>, index: usize) {
        if !self.lost.send_if_modified(|lost| !std::mem::replace(&mut lost[index], true)) {
            return;
        }
        let name = self.members[index].context.engine_choice.address.clone().unwrap_or_default();
        (self.events)(SweepEvent::Warning(format!("The engine {name} does not answer; its trials go to the others.")));
        let engines = Arc::downgrade(self);
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(RETURN_POLL).await;
                let Some(engines) = engines.upgrade() else { return };
                if engines.answers(index).await {
                    (engines.events)(SweepEvent::Warning(format!("The engine {name} answers again.")));
                    return engines.lost.send_modify(|lost| lost[index] = false);
                }
            }
        });
    }
}
