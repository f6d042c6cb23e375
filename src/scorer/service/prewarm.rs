//! Starts the next scoring's processes, and the confirmation's container, before they are needed. Each serves one
//! scoring, and has seen no solution.

use tokio::sync::Mutex;

use super::ScoringService;
use crate::container::{Container, ContainerRequest, Data};
use crate::domain::Result;
use crate::scorer::launch_request::Start;
use crate::scorer::processes::ScorerProcesses;

/// With less memory than this, the agent would miss what the prewarmed processes hold.
const MIN_MEMORY: u64 = 1 << 30;

#[derive(Default)]
pub(super) struct Prewarmed {
    /// The processes of the next scoring. Whoever runs anything under the scorer's uid in the agent's container holds
    /// this lock meanwhile.
    pub processes: Mutex<Option<ScorerProcesses>>,
    confirmation_container: Mutex<Option<Container>>,
}

impl ScoringService {
    /// Starts the next scoring's processes, and waits until they are ready. If they fail, that scoring starts its own.
    #[tracing::instrument(level = "debug", skip_all)]
    pub async fn prewarm(&self, container: &Container) {
        let lacks_memory = self.containers.limits.memory.is_some_and(|bytes| bytes < MIN_MEMORY);
        if self.containers.engine.is_none() || lacks_memory || self.scores_alone {
            return;
        }
        let _permit = self.acquire_permit().await;
        let Some(mut slot) = self.prewarmed.processes.try_lock().ok().filter(|slot| slot.is_none()) else { return };
        let mut processes = match ScorerProcesses::start(container, &self.task, Data::Public, Start::Prewarmed).await {
            Ok(processes) => processes,
            Err(cause) => return tracing::debug!(cause, "cannot prewarm a scoring"),
        };
        if processes.until_waiting(&self.task).await {
            *slot = Some(processes);
        } else {
            processes.finish(container).await;
        }
    }

    /// Starts the confirmation's container, once the agent has stopped. Call [`Self::discard_prewarmed`] afterwards.
    pub async fn prewarm_confirmation(&self) {
        // A timing must not be disturbed, and the other container still has the GPUs.
        if self.containers.engine.is_none() || self.task.scorer.timed || self.containers.access.gpus.is_some() {
            return;
        }
        match self.fresh_container(Data::All, false).await {
            Ok(container) => *self.prewarmed.confirmation_container.lock().await = Some(container),
            Err(error) => tracing::debug!(cause = error.cause(), "cannot prewarm the confirmation's container"),
        }
    }

    /// Removes the confirmation's container if it was not used.
    pub async fn discard_prewarmed(&self) {
        if let Some(unused) = self.prewarmed.confirmation_container.lock().await.take() {
            unused.remove().await;
        }
    }

    /// Removes the container that is kept from one scoring to the next, if there is one.
    pub async fn discard_kept(&self) {
        let Some(slot) = &self.kept_container else { return };
        if let Some(kept) = slot.lock().await.take() {
            kept.remove().await;
        }
    }

    pub(super) async fn fresh_container(&self, data: Data, has_priority: bool) -> Result<Container> {
        let prewarmed = self.prewarmed.confirmation_container.lock().await.take_if(|_| data == Data::All);
        match prewarmed.filter(|container| !container.has_ended()) {
            Some(container) => Ok(container),
            None => {
                self.containers
                    .start(ContainerRequest { has_priority, ..ContainerRequest::for_task(&self.task, data) })
                    .await
            }
        }
    }
}
