//! What is started ahead: the next scoring's processes, and the confirmation's container. Each serves one scoring, and
//! has seen no solution.

use tokio::sync::Mutex;

use super::sides::ScorerProcesses;
use super::{ContainerRequest, Data, ScoringService, orders};
use crate::domain::Result;
use crate::runtime::Container;

/// With less memory than this, what the waiting processes hold would be missed by the agent.
const LEAST_MEMORY: u64 = 1 << 30;

#[derive(Default)]
pub struct Prewarmed {
    /// Whoever runs anything under the scorer's uid in the agent's container holds this lock meanwhile.
    pub(super) sides: Mutex<Option<ScorerProcesses>>,
    for_confirmation: Mutex<Option<Container>>,
}

impl ScoringService {
    /// Completes when the processes wait for a solution. If they cannot be had, the next scoring starts its own.
    pub async fn prewarm(&self, container: &Container) {
        if self.engine.is_none() || self.limits.memory.is_some_and(|bytes| bytes < LEAST_MEMORY) {
            return;
        }
        let _turn = self.turn().await;
        let Some(mut standby) = self.standby.sides.try_lock().ok().filter(|standby| standby.is_none()) else { return };
        let Ok(mut sides) = ScorerProcesses::start(container, &self.task, Data::Public, orders::Start::Ahead).await
        else {
            return;
        };
        if sides.until_waiting(&self.task).await {
            *standby = Some(sides);
        } else {
            sides.finish(container).await;
        }
    }

    /// For once the agent has stopped. Call [`ScoringService::discard_prewarmed`] afterwards.
    pub async fn expect_confirmation(&self) {
        // A timing must not be disturbed, and a GPU is still the other container's.
        if self.engine.is_some() && !self.task.scorer.timed && self.outlet.gpus.is_none() {
            let container = self.fresh_container(Data::All).await.ok();
            *self.standby.for_confirmation.lock().await = container;
        }
    }

    pub async fn discard_prewarmed(&self) {
        if let Some(unused) = self.standby.for_confirmation.lock().await.take() {
            unused.remove().await;
        }
    }

    pub(super) async fn fresh_container(&self, data: Data) -> Result<Container> {
        let waiting = self.standby.for_confirmation.lock().await.take_if(|_| data == Data::All);
        match waiting.filter(|container| !container.has_ended()) {
            Some(container) => Ok(container),
            None => self.start(ContainerRequest { image: None, data, mounts: Vec::new(), gateway: None }).await,
        }
    }
}
