//! Runs one of the task's tools where, and as whom, the scorer runs.

use std::time::Duration;

use super::ScoringService;
use crate::container::Container;
use crate::domain::{Version, container_layout, units};
use crate::scorer::placement::Placement;
use crate::scorer::supervised::{ProcessExit, Supervised};
use crate::scorer::{SolutionSide, hidden, isolation, launch_request};

impl ScoringService {
    /// Runs a tool, and returns what it printed or why it failed. The tool sees no private file.
    pub async fn run_tool(
        &self,
        container: &Container,
        argv: Vec<String>,
        input: &str,
        solution: Option<&Version>,
        limit: Duration,
    ) -> Result<String, String> {
        let placed = solution.map(|version| Placement::of(&self.task, version)).transpose();
        let placed = placed.map_err(|error| error.cause().to_owned())?.and_then(Result::ok);
        let solution = placed.map_or_else(Placement::nothing, |(solution, _)| solution);
        // A supervisor first kills every other process of its uid, so no scoring may be running.
        let _no_scoring = self.pause_lock.write().await;
        if let Some(prewarmed) = self.prewarmed.processes.lock().await.take() {
            prewarmed.finish(container).await;
        }
        let side = SolutionSide::for_command(container, &self.task).await?;
        let launch_request = launch_request::for_tool(&self.task, argv, &solution, side.server(), &container.paths());
        let mut tool = Supervised::start(
            container,
            container_layout::SCORER_UID,
            container_layout::SCORER_SCRATCH,
            &launch_request,
        )
        .await?;
        tool.send_input(input).await;
        tool.until_end(limit).await;
        let (run, _) = tokio::join!(tool.finish(container), side.finish(container));
        let advice = isolation::advice(&self.task, &run).map(|advice| format!(" {advice}")).unwrap_or_default();
        let printed = String::from_utf8_lossy(&run.channel);
        let why = match run.exit {
            ProcessExit::Exited { code: 0 } => return Ok(printed.into_owned()),
            ProcessExit::Exited { code } => format!("It failed with exit code {code}"),
            ProcessExit::Killed { signal } => format!("It was killed by signal {signal}"),
            ProcessExit::TimedOut => format!("It passed its time limit of {}", units::show_duration(limit)),
            ProcessExit::Unstarted { why, .. } | ProcessExit::Lost(why) => why,
        };
        Err(hidden::without_source(
            &self.task,
            &format!("{why}.{advice}\n{}{printed}", String::from_utf8_lossy(&run.log)),
        ))
    }
}
