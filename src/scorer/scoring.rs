//! One scoring in a given container.

use std::time::Duration;

use nix::errno::Errno;

use super::supervised::{Ending, Run, Supervised};
use super::{hidden, orders, report};
use crate::domain::{Isolation, ScorerProgram, Task, Timings, Verdict, Version, inside, text, units};
use crate::runtime::Container;

/// Which of a task's files a scoring sees.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Data {
    Public,
    /// The private ones too, as when confirming.
    All,
}

#[derive(Debug, Clone)]
pub struct Scoring {
    pub verdict: Verdict,
    /// What the scorer printed.
    pub log: Vec<u8>,
    /// Why an earlier try did not count.
    pub repeated: Option<String>,
    /// The runs that this one is the median of.
    pub timings: Option<Timings>,
    pub(super) trouble: Option<Trouble>,
    /// The scorer ran, so the solution may have had a part in the trouble.
    pub(super) started: bool,
}

impl Scoring {
    /// One that met no trouble.
    pub fn of(verdict: Verdict, log: Vec<u8>) -> Self {
        Self { verdict, log, repeated: None, timings: None, trouble: None, started: true }
    }
}

/// Why an invalid verdict may not be the solution's fault.
#[derive(Debug, Clone, PartialEq)]
pub enum Trouble {
    /// The scorer is broken, or says that it lacks something.
    ScorerFault,
    /// It crashed, or ran out of time.
    NoVerdict,
    /// The machine got in its way.
    Spoilt(String),
}

pub(super) async fn score(container: &Container, task: &Task, version: &Version, data: Data) -> Scoring {
    let run = match orders::is_sealed(task) {
        true => run_sealed(container, task, version, data).await,
        false => run_alone(container, task, version, data).await,
    };
    let (mut verdict, trouble) = conclude(task, &run);
    verdict.feedback = hidden::without_source(task, &verdict.feedback);
    let trouble = match run.shortage {
        Some(what) if !verdict.valid => Some(Trouble::Spoilt(format!("the container ran out of {what}"))),
        _ => trouble,
    };
    let mut log = run.log;
    if matches!(task.scorer.program, ScorerProgram::Command { .. }) {
        log.extend(&run.channel);
    }
    Scoring { verdict, log, repeated: None, timings: None, trouble, started: run.started }
}

async fn start_scorer<'a>(
    container: &'a Container,
    task: &Task,
    version: &Version,
    data: Data,
) -> Result<Supervised<'a>, String> {
    Supervised::start(
        container,
        inside::SCORER_UID,
        inside::SCORER_SCRATCH,
        &orders::scorer(task, version, data, &container.places()),
    )
    .await
}

async fn run_alone(container: &Container, task: &Task, version: &Version, data: Data) -> Run {
    match start_scorer(container, task, version, data).await {
        Ok(mut scorer) => {
            scorer.tell(&orders::scorer_request(task, &container.places())).await;
            scorer.until_end(task.scorer.timeout).await;
            scorer.finish().await
        }
        Err(why) => Run::lost(why),
    }
}

/// Starts both sides at once. The evaluator gets its request only when the solution's side is listening.
async fn run_sealed(container: &Container, task: &Task, version: &Version, data: Data) -> Run {
    let start_candidate = async {
        let orders = orders::candidate(task, &container.places());
        let mut side = Supervised::start(container, inside::CANDIDATE_UID, inside::CANDIDATE_SCRATCH, &orders).await?;
        side.tell(&orders::candidate_request()).await;
        let is_ready = side.until_ready().await;
        Ok::<_, String>((side, is_ready))
    };
    let (mut scorer, mut candidate) = match tokio::join!(start_scorer(container, task, version, data), start_candidate)
    {
        (Ok(scorer), Ok((candidate, true))) => (scorer, candidate),
        (Ok(scorer), Ok((candidate, false))) => return unready(tokio::join!(scorer.finish(), candidate.finish()).1),
        (Ok(side), Err(why)) | (Err(why), Ok((side, _))) => {
            side.finish().await;
            return Run::lost(why);
        }
        (Err(why), Err(_)) => return Run::lost(why),
    };
    scorer.tell(&orders::scorer_request(task, &container.places())).await;
    // From here on the solution can end its own side, so only the evaluator says what that means.
    let gather_log = async {
        candidate.until_end(Duration::MAX).await;
        std::future::pending().await
    };
    tokio::select! {
        () = scorer.until_end(task.scorer.timeout) => {}
        () = gather_log => {}
    }
    let (mut run, candidate) = tokio::join!(scorer.finish(), candidate.finish());
    run.log.extend(candidate.log);
    run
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

fn conclude(task: &Task, run: &Run) -> (Verdict, Option<Trouble>) {
    let is_python = matches!(task.scorer.program, ScorerProgram::Python { .. });
    let isolation = if is_python { report::announced_isolation(run) } else { Isolation::Subprocess };
    let fail = |reason: &str, trouble| {
        let shortage = run.shortage.map(|what| format!(" The container ran out of {what}.")).unwrap_or_default();
        let printed = text::tail(hidden::without_source(task, &String::from_utf8_lossy(&run.log)).trim(), 1500);
        let feedback = format!("{reason}.{shortage}\n{printed}");
        (Verdict::invalid(feedback.trim_end(), run.seconds, isolation), Some(trouble))
    };
    let said = match &run.ending {
        Ending::TimedOut => {
            Err(format!("The scoring passed its time limit of {}", units::show_duration(task.scorer.timeout)))
        }
        Ending::Lost(why) => return fail(&format!("The scoring was cut short: {why}"), Trouble::Spoilt(why.clone())),
        Ending::Unstarted { errno, why } => {
            let is_shortage = matches!(Errno::from_raw(*errno), Errno::EAGAIN | Errno::ENOMEM);
            return fail(why, if is_shortage { Trouble::Spoilt(why.clone()) } else { Trouble::ScorerFault });
        }
        Ending::Killed { signal } => Err(format!("The scorer was killed by signal {signal}")),
        Ending::Exited { code } if is_python => report::of_harness(run, *code, &task.scorer),
        Ending::Exited { code } => report::of_command(run, *code, &task.scorer),
    };
    said.unwrap_or_else(|reason| fail(&reason, Trouble::NoVerdict))
}
