//! The processes of the next scoring, started while the agent thinks. Each serves one scoring, and has seen no solution.

use super::sides::Sides;
use super::{Data, Judge, orders};
use crate::runtime::Container;

/// With less memory than this, what the waiting processes hold would be missed by the agent.
const LEAST_MEMORY: u64 = 1 << 30;

/// Whoever runs anything under the scorer's uid in the agent's container holds this lock meanwhile.
#[derive(Default)]
pub struct Standby(pub(super) tokio::sync::Mutex<Option<Sides>>);

impl Judge {
    /// Completes when the processes wait for a solution. If they cannot be had, the next scoring starts its own.
    pub async fn stand_by(&self, container: &Container) {
        if self.engine.is_none() || self.limits.memory.is_some_and(|bytes| bytes < LEAST_MEMORY) {
            return;
        }
        let _turn = self.turn().await;
        let Some(mut standby) = self.standby.0.try_lock().ok().filter(|standby| standby.is_none()) else { return };
        let Ok(mut sides) = Sides::start(container, &self.task, Data::Public, orders::Start::Ahead).await else {
            return;
        };
        if sides.until_waiting(&self.task).await {
            *standby = Some(sides);
        } else {
            sides.finish(container).await;
        }
    }
}
