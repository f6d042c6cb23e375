//! One scoring in a given container.

use nix::errno::Errno;

use super::sides::ScorerProcesses;
use super::supervised::{Ending, Run};
use super::{hidden, report};
use crate::domain::{Isolation, ScorerProgram, Task, Timings, Verdict, Version, text, units};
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
    pub(super) trouble: Option<ScoringFailure>,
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
pub enum ScoringFailure {
    /// The scorer is broken, or says that it lacks something.
    ScorerFault,
    /// It crashed, or ran out of time.
    NoVerdict,
    /// The machine got in its way.
    Infrastructure(String),
}

/// `waiting` are processes that were started ahead in this container.
pub(super) async fn score(
    container: &Container,
    task: &Task,
    version: &Version,
    data: Data,
    waiting: Option<ScorerProcesses>,
) -> Scoring {
    let run = match ScorerProcesses::ready(container, task, data, waiting).await {
        Ok(sides) => sides.run(container, task, version, data).await,
        Err(run) => *run,
    };
    let (mut verdict, trouble) = conclude(task, &run);
    verdict.feedback = hidden::without_source(task, &verdict.feedback);
    let trouble = match run.shortage {
        Some(what) if !verdict.valid => {
            Some(ScoringFailure::Infrastructure(format!("the container ran out of {what}")))
        }
        _ => trouble,
    };
    let mut log = run.log;
    if matches!(task.scorer.program, ScorerProgram::Command { .. }) {
        log.extend(&run.channel);
    }
    Scoring { verdict, log, repeated: None, timings: None, trouble, started: run.started }
}

fn conclude(task: &Task, run: &Run) -> (Verdict, Option<ScoringFailure>) {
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
        Ending::Lost(why) => {
            return fail(&format!("The scoring was cut short: {why}"), ScoringFailure::Infrastructure(why.clone()));
        }
        Ending::Unstarted { errno, why } => {
            let is_shortage = matches!(Errno::from_raw(*errno), Errno::EAGAIN | Errno::ENOMEM);
            return fail(
                why,
                if is_shortage { ScoringFailure::Infrastructure(why.clone()) } else { ScoringFailure::ScorerFault },
            );
        }
        Ending::Killed { signal } => Err(format!("The scorer was killed by signal {signal}")),
        Ending::Exited { code } if is_python => report::of_harness(run, *code, &task.scorer),
        Ending::Exited { code } => report::of_command(run, *code, &task.scorer),
    };
    said.unwrap_or_else(|reason| fail(&reason, ScoringFailure::NoVerdict))
}
