//! The processes of one scoring: the scorer's and, under the seal, the solution's.

use std::time::Duration;

use futures::future::OptionFuture;

use super::launch_request::{self, Start};
use super::supervised::{ProcessExit, Supervised, SupervisedRun};
use crate::container::{Container, Data};
use crate::domain::{ScorerProgram, Task, Version, container_layout};

pub struct ScorerProcesses {
    scorer: Supervised,
    candidate: Option<Supervised>,
}

impl ScorerProcesses {
    /// Starts both processes at once. Neither has its input yet.
    pub async fn start(container: &Container, task: &Task, data: Data, start: Start) -> Result<Self, String> {
        let paths = container.paths();
        let (of_scorer, of_candidate) =
            (launch_request::for_scorer(task, data, start, &paths), launch_request::for_candidate(task, start, &paths));
        let scorer =
            Supervised::start(container, container_layout::SCORER_UID, container_layout::SCORER_SCRATCH, &of_scorer);
        let candidate = launch_request::is_sealed(task).then(|| {
            Supervised::start(
                container,
                container_layout::CANDIDATE_UID,
                container_layout::CANDIDATE_SCRATCH,
                &of_candidate,
            )
        });
        let (scorer, candidate) = tokio::join!(scorer, OptionFuture::from(candidate));
        match (scorer, candidate.transpose()) {
            (Ok(scorer), Ok(candidate)) => Ok(Self { scorer, candidate }),
            (Ok(process), Err(why)) | (Err(why), Ok(Some(process))) => {
                process.finish(container).await;
                Err(why)
            }
            (Err(why), _) => Err(why),
        }
    }

    /// Waits until prewarmed processes have imported their libraries. Returns false if one ended first.
    pub async fn until_waiting(&mut self, task: &Task) -> bool {
        let is_harness = matches!(task.scorer.program, ScorerProgram::Python { .. });
        for process in [&mut self.scorer].into_iter().chain(&mut self.candidate).filter(|_| is_harness) {
            if !process.until_ready().await {
                return false;
            }
            process.clear_channel();
        }
        true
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
            if processes.listen().await && processes.scorer.is_alive() {
                return Ok(processes);
            }
            processes.finish(container).await;
        }
        let mut processes = Self::start(container, task, data, Start::Now).await.map_err(SupervisedRun::lost)?;
        if processes.listen().await {
            return Ok(processes);
        }
        let (scorer, candidate) = processes.finish(container).await;
        Err(Box::new(failed_start(candidate.unwrap_or(scorer))))
    }

    /// Has the solution's process listen, which it must before the evaluator gets its input.
    async fn listen(&mut self) -> bool {
        let Some(candidate) = &mut self.candidate else { return true };
        candidate.send_input(&launch_request::candidate_input()).await;
        candidate.until_ready().await
    }

    pub async fn run(mut self, container: &Container, task: &Task, version: &Version, data: Data) -> SupervisedRun {
        let paths = container.paths();
        self.scorer.send_frames(&launch_request::with_solution(task, version, data, &paths)).await;
        self.scorer.send_input(&launch_request::scorer_input(task, &paths)).await;
        // From here on the solution can end its own process, so only the evaluator says what that means.
        let gather_log = async {
            OptionFuture::from(self.candidate.as_mut().map(|candidate| candidate.until_end(Duration::MAX))).await;
            std::future::pending().await
        };
        tokio::select! {
            () = self.scorer.until_end(task.scorer.timeout) => {}
            () = gather_log => {}
        }
        let (mut run, candidate) = self.finish(container).await;
        run.log.extend(candidate.into_iter().flat_map(|candidate| candidate.log));
        run
    }

    /// Ends both programs, and leaves no process of either uid.
    pub async fn finish(self, container: &Container) -> (SupervisedRun, Option<SupervisedRun>) {
        let candidate = OptionFuture::from(self.candidate.map(|candidate| candidate.finish(container)));
        tokio::join!(self.scorer.finish(container), candidate)
    }
}

/// Describes a process that ended before it listened. No code of the solution's has run, so the machine or the scorer
/// is at fault.
fn failed_start(candidate: SupervisedRun) -> SupervisedRun {
    let why = "The process for the solution did not start".to_owned();
    let exit = match candidate.exit {
        ProcessExit::Exited { .. } if candidate.shortage.is_none() => ProcessExit::Unstarted { errno: 0, why },
        exit @ (ProcessExit::Unstarted { .. } | ProcessExit::Lost(_)) => exit,
        _ => ProcessExit::Lost(why.to_lowercase()),
    };
    SupervisedRun { exit, started: false, ..candidate }
}
