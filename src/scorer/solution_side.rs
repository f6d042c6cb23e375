//! The supervisor that runs as the solution's user beside a scorer, a tool or a shell.

use super::isolation::Barrier;
use super::launch_request::{self, Start};
use super::supervised::{ProcessExit, Supervised, SupervisedRun};
use crate::container::Container;
use crate::domain::{Task, container_layout};

/// Serves `sandbox-run`, and loads the solution for a Python evaluator. With the seal off there is no such process.
pub struct SolutionSide {
    pub(super) process: Option<Supervised>,
    /// The input of the process that loads the solution, if there is one.
    worker_input: Option<String>,
}

impl SolutionSide {
    pub(super) async fn start(
        container: &Container,
        task: &Task,
        barrier: Barrier,
        start: Start,
    ) -> Result<Self, String> {
        let (paths, has_worker) = (container.paths(), barrier.needs_worker());
        let worker_input = has_worker.then(|| launch_request::candidate_input(task, &paths));
        let mut side = Self { process: None, worker_input };
        if barrier != Barrier::None {
            let request = launch_request::for_candidate(task, has_worker, start, &paths);
            let (uid, scratch) = (container_layout::CANDIDATE_UID, container_layout::CANDIDATE_SCRATCH);
            side.process = Some(Supervised::start(container, uid, scratch, &request).await?);
        }
        Ok(side)
    }

    /// Starts the side that a program in the scorer's place needs, and waits until it listens.
    pub async fn for_command(container: &Container, task: &Task) -> Result<Self, String> {
        let mut side = Self::start(container, task, Barrier::of_command(task), Start::Now).await?;
        if side.listen().await {
            return Ok(side);
        }
        side.finish(container).await;
        Err("the process for the solution did not start".into())
    }

    /// Waits until a prewarmed worker has imported its libraries. Returns false if it ended first.
    pub(super) async fn until_waiting(&mut self) -> bool {
        let Some(process) = self.process.as_mut().filter(|_| self.worker_input.is_some()) else { return true };
        let is_waiting = process.until_ready().await;
        process.clear_channel();
        is_waiting
    }

    /// Has it listen, which it must before the scorer gets a solution. Returns false if it has ended.
    pub(super) async fn listen(&mut self) -> bool {
        let Some(process) = &mut self.process else { return true };
        let Some(input) = &self.worker_input else { return process.until_serving().await && process.is_alive() };
        process.send_input(input).await;
        process.until_ready().await
    }

    /// Returns the pid that `sandbox-run` must find at the other end of its socket.
    pub fn server(&self) -> Option<u32> {
        self.process.as_ref().and_then(Supervised::server)
    }

    /// Leaves no process of the solution's user.
    pub async fn finish(self, container: &Container) -> Option<SupervisedRun> {
        Some(self.process?.finish(container).await)
    }
}

/// Describes a process that ended before it listened. No code of the solution's has run, so the machine or the scorer
/// is at fault.
pub(super) fn failed_start(candidate: SupervisedRun) -> SupervisedRun {
    let why = "The process for the solution did not start".to_owned();
    let exit = match candidate.exit {
        ProcessExit::Exited { .. } if candidate.shortage.is_none() => ProcessExit::Unstarted { errno: 0, why },
        exit @ (ProcessExit::Unstarted { .. } | ProcessExit::Lost(_)) => exit,
        _ => ProcessExit::Lost(why.to_lowercase()),
    };
    SupervisedRun { exit, started: false, ..candidate }
}
