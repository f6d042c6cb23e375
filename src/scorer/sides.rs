//! The processes of one scoring: the scorer's and, under the seal, the solution's.

use std::time::Duration;

use futures::future::OptionFuture;

use super::Data;
use super::orders::{self, Start};
use super::supervised::{Ending, Run, Supervised};
use crate::domain::{ScorerProgram, Task, Version, container_layout};
use crate::runtime::Container;

pub struct ScorerProcesses {
    scorer: Supervised,
    candidate: Option<Supervised>,
}

impl ScorerProcesses {
    /// Starts both at once. Neither has its request yet.
    pub async fn start(container: &Container, task: &Task, data: Data, start: Start) -> Result<Self, String> {
        let places = container.places();
        let (of_scorer, of_candidate) =
            (orders::scorer(task, data, start, &places), orders::candidate(task, start, &places));
        let scorer =
            Supervised::start(container, container_layout::SCORER_UID, container_layout::SCORER_SCRATCH, &of_scorer);
        let candidate = orders::is_sealed(task).then(|| {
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
            (Ok(side), Err(why)) | (Err(why), Ok(Some(side))) => {
                side.finish(container).await;
                Err(why)
            }
            (Err(why), _) => Err(why),
        }
    }

    /// For those that were started ahead. False if one ended first.
    pub async fn until_waiting(&mut self, task: &Task) -> bool {
        let is_harness = matches!(task.scorer.program, ScorerProgram::Python { .. });
        for side in [&mut self.scorer].into_iter().chain(&mut self.candidate).filter(|_| is_harness) {
            if !side.until_ready().await {
                return false;
            }
            side.rest();
        }
        true
    }

    /// Those that wait, if they still live, or else new ones. An error is the run that could not begin.
    pub async fn ready(
        container: &Container,
        task: &Task,
        data: Data,
        waiting: Option<Self>,
    ) -> Result<Self, Box<Run>> {
        if let Some(mut sides) = waiting {
            if sides.listen().await && sides.scorer.is_alive() {
                return Ok(sides);
            }
            sides.finish(container).await;
        }
        let mut sides = Self::start(container, task, data, Start::Now).await.map_err(Run::lost)?;
        if sides.listen().await {
            return Ok(sides);
        }
        let (scorer, candidate) = sides.finish(container).await;
        Err(Box::new(unready(candidate.unwrap_or(scorer))))
    }

    /// The evaluator must get its request only when the solution's side is listening.
    async fn listen(&mut self) -> bool {
        let Some(candidate) = &mut self.candidate else { return true };
        candidate.tell(&orders::candidate_request()).await;
        candidate.until_ready().await
    }

    pub async fn run(mut self, container: &Container, task: &Task, version: &Version, data: Data) -> Run {
        let places = container.places();
        self.scorer.order(&orders::solution(task, version, data, &places)).await;
        self.scorer.tell(&orders::scorer_request(task, &places)).await;
        // From here on the solution can end its own side, so only the evaluator says what that means.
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

    /// Leaves no process of either uid.
    pub async fn finish(self, container: &Container) -> (Run, Option<Run>) {
        let candidate = OptionFuture::from(self.candidate.map(|candidate| candidate.finish(container)));
        tokio::join!(self.scorer.finish(container), candidate)
    }
}

/// No code of the solution's has run, so this is the machine's trouble or the scorer's.
fn unready(candidate: Run) -> Run {
    let why = "The process for the solution did not start".to_owned();
    let ending = match candidate.ending {
        Ending::Exited { .. } if candidate.shortage.is_none() => Ending::Unstarted { errno: 0, why },
        ending @ (Ending::Unstarted { .. } | Ending::Lost(_)) => ending,
        _ => Ending::Lost(why.to_lowercase()),
    };
    Run { ending, started: false, ..candidate }
}
