//! The processes of one scoring: the scorer's and, under the seal, the solution's.

use std::time::{Duration, Instant};

use futures::future::OptionFuture;
use nix::sys::signal::Signal;

use super::isolation::Barrier;
use super::launch_request::{self, Start};
use super::placement::Placement;
use super::solution_side::{SolutionSide, failed_start};
use super::supervised::{Supervised, SupervisedRun};
use crate::container::{Container, Data};
use crate::domain::{ScorerProgram, Task, container_layout};
use crate::runtime::User;

pub struct ScorerProcesses {
    scorer: Supervised,
    candidate: SolutionSide,
}

impl ScorerProcesses {
    /// Starts both processes at once. Neither has its input yet.
    pub async fn start(container: &Container, task: &Task, data: Data, start: Start) -> Result<Self, String> {
        let request = launch_request::for_scorer(task, data, start, &container.paths());
        let scorer =
            Supervised::start(container, container_layout::SCORER_UID, container_layout::SCORER_SCRATCH, &request);
        match tokio::join!(scorer, SolutionSide::start(container, task, Barrier::of(task), start)) {
            (Ok(scorer), Ok(candidate)) => Ok(Self { scorer, candidate }),
            (Ok(scorer), Err(why)) => {
                scorer.finish(container).await;
                Err(why)
            }
            (Err(why), candidate) => {
                OptionFuture::from(candidate.ok().map(|candidate| candidate.finish(container))).await;
                Err(why)
            }
        }
    }

    /// Waits until prewarmed processes have imported their libraries. Returns false if one ended first.
    pub async fn until_waiting(&mut self, task: &Task) -> bool {
        if matches!(task.scorer.program, ScorerProgram::Python { .. }) {
            if !self.scorer.until_ready().await {
                return false;
            }
            self.scorer.clear_channel();
        }
        self.candidate.until_waiting().await
    }

    /// Returns the prewarmed processes if they are still alive, and new ones if not. An error is the run that could not
    /// begin.
    pub async fn prewarmed_or_new(
        container: &Container,
        task: &Task,
        data: Data,
        prewarmed: Option<Self>,
    ) -> Result<Self, Box<SupervisedRun>> {
        if let Some(mut processes) = prewarmed {
            if processes.candidate.listen().await && processes.scorer.is_alive() {
                return Ok(processes);
            }
            processes.finish(container).await;
        }
        let mut processes = Self::start(container, task, data, Start::Now).await.map_err(SupervisedRun::lost)?;
        if processes.candidate.listen().await {
            return Ok(processes);
        }
        let (scorer, candidate) = processes.finish(container).await;
        Err(Box::new(failed_start(candidate.unwrap_or(scorer))))
    }

    /// Scores `solution`. The `agent` that shares the container, if any, is paused while a bench is timed.
    pub async fn run(
        mut self,
        (container, agent): (&Container, Option<User>),
        task: &Task,
        solution: &Placement,
        data: Data,
    ) -> SupervisedRun {
        let paths = container.paths();
        let frames = launch_request::with_solution(task, solution, data, self.candidate.server(), &paths);
        self.scorer.send_frames(&frames).await;
        let mut paused = None;
        if let (ScorerProgram::Bench(_), Some(agent)) = (&task.scorer.program, agent)
            && self.scorer.until_timing(task.scorer.timeout).await
        {
            paused = Some((agent, Instant::now()));
            Box::pin(container.signal(agent, Signal::SIGSTOP)).await;
        }
        self.scorer.send_input(&launch_request::scorer_input(task, self.candidate.server(), &paths)).await;
        // From here on the solution can end its own process, so only the evaluator says what that means.
        let gather_log = async {
            OptionFuture::from(self.candidate.process.as_mut().map(|process| process.until_end(Duration::MAX))).await;
            std::future::pending().await
        };
        tokio::select! {
            () = self.scorer.until_end(task.scorer.timeout) => {}
            () = gather_log => {}
        }
        let resume = paused.map(|(agent, _)| Box::pin(container.signal(agent, Signal::SIGCONT)));
        let ((mut run, candidate), _) = tokio::join!(self.finish(container), OptionFuture::from(resume));
        run.pause = paused.map(|(_, since)| since.elapsed()).unwrap_or_default();
        run.log.extend(candidate.into_iter().flat_map(|candidate| candidate.log));
        run
    }

    /// Ends both programs, and leaves no process of either uid.
    pub async fn finish(self, container: &Container) -> (SupervisedRun, Option<SupervisedRun>) {
        tokio::join!(self.scorer.finish(container), self.candidate.finish(container))
    }
}
