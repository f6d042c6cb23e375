//! Running one of the task's tools where, and as whom, the scorer runs.

use std::time::Duration;

use super::supervised::{Ending, Supervised};
use super::{ScoringService, hidden, orders};
use crate::domain::{Version, container_layout, units};
use crate::runtime::Container;

impl ScoringService {
    /// Gives what it printed, or why it failed. It sees no private file.
    pub async fn run_tool(
        &self,
        container: &Container,
        argv: Vec<String>,
        input: &str,
        solution: Option<&Version>,
        limit: Duration,
    ) -> Result<String, String> {
        // Whatever runs as the scorer first ends all else of that uid.
        let _no_scoring = self.awake.write().await;
        if let Some(waiting) = self.standby.sides.lock().await.take() {
            waiting.finish(container).await;
        }
        let orders = orders::tool(&self.task, argv, solution, &container.places());
        let mut tool =
            Supervised::start(container, container_layout::SCORER_UID, container_layout::SCORER_SCRATCH, &orders)
                .await?;
        tool.tell(input).await;
        tool.until_end(limit).await;
        let run = tool.finish(container).await;
        let printed = String::from_utf8_lossy(&run.channel);
        let why = match run.ending {
            Ending::Exited { code: 0 } => return Ok(printed.into_owned()),
            Ending::Exited { code } => format!("It failed with exit code {code}"),
            Ending::Killed { signal } => format!("It was killed by signal {signal}"),
            Ending::TimedOut => format!("It passed its time limit of {}", units::show_duration(limit)),
            Ending::Unstarted { why, .. } | Ending::Lost(why) => why,
        };
        Err(hidden::without_source(&self.task, &format!("{why}.\n{}{printed}", String::from_utf8_lossy(&run.log))))
    }
}
