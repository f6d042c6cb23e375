//! Runs one scoring in a given container.

use std::time::Duration;

use futures::future::OptionFuture;
use nix::errno::Errno;

use super::failure::ScoringFailure;
use super::metric::Metric;
use super::placement::Placement;
use super::processes::ScorerProcesses;
use super::supervised::{ProcessExit, SupervisedRun};
use super::{bench, hidden, isolation, report};
use crate::container::{Container, Data};
use crate::domain::{
    Isolation, MetricChoice, Protection, Result, ScorerProgram, Task, Timings, Verdict, Version, text, units,
};
use crate::runtime::User;

/// One scoring of a version.
#[derive(Debug, Clone)]
pub struct Scoring {
    pub verdict: Verdict,
    /// The text that the scorer printed.
    pub log: Vec<u8>,
    /// The reason why an earlier try did not count.
    pub repeated: Option<String>,
    /// The runs of a timed task, of which this one is the median.
    pub timings: Option<Timings>,
    /// For how long the agent was paused, which its clock must not count.
    pub pause: Duration,
    pub(super) failure: Option<ScoringFailure>,
    /// Whether the scorer ran, in which case the solution may have caused the failure.
    pub(super) started: bool,
    /// What counts in this result, if the choice was still open.
    pub(super) metric: Option<Metric>,
}

impl Scoring {
    /// Makes a scoring that had no failure.
    pub fn of(verdict: Verdict, log: Vec<u8>) -> Self {
        Self {
            verdict,
            log,
            repeated: None,
            timings: None,
            pause: Duration::ZERO,
            failure: None,
            started: true,
            metric: None,
        }
    }

    /// Whether the version is invalid because the scorer would have run it outside the seal.
    pub fn is_unsealable(&self) -> bool {
        self.failure == Some(ScoringFailure::Unsealable)
    }
}

/// Scores `version`, with the `prewarmed` processes of this container if they are still alive. `agent` is the user of
/// an agent that works there.
pub(super) async fn score(
    (container, agent): (&Container, Option<User>),
    task: &Task,
    version: &Version,
    data: Data,
    prewarmed: Option<ScorerProcesses>,
) -> Scoring {
    let (solution, dropped) = match Placement::of(task, version) {
        Ok(Ok(placed)) => placed,
        unplaced => {
            OptionFuture::from(prewarmed.map(|processes| Box::pin(processes.finish(container)))).await;
            return not_started(unplaced.map(|placed| placed.err().unwrap_or_default()));
        }
    };
    // These are boxed because every caller's future would hold them, and a debug build then overflows its stack.
    let run = match Box::pin(ScorerProcesses::prewarmed_or_new(container, task, data, prewarmed)).await {
        Ok(processes) => Box::pin(processes.run((container, agent), task, &solution, data)).await,
        Err(run) => *run,
    };
    let (mut verdict, mut failure) = conclude(task, &run);
    let was_disturbed = matches!(failure, Some(ScoringFailure::Infrastructure(_)));
    if let Some(why) = isolation::refusal(task, version, &run, verdict.valid).filter(|_| !was_disturbed) {
        let printed = if verdict.valid || isolation::was_stopped(&run) { "" } else { &verdict.feedback };
        verdict = Verdict::invalid(format!("{why}\n{printed}").trim_end(), verdict.seconds, verdict.isolation);
        failure = Some(ScoringFailure::Unsealable);
    }
    // A scorer that could score without the program did not need it.
    let has_failed = verdict.valid_score().is_none_or(|score| score == 0.0 || score == task.failure_score);
    if let Some(program) = missing_program(task, &run).filter(|_| has_failed && !was_disturbed) {
        let feedback =
            format!("The scorer needs the program `{program}`, which is not on its PATH.\n{}", verdict.feedback);
        verdict = Verdict::invalid(feedback.trim_end(), verdict.seconds, verdict.isolation);
        failure = Some(ScoringFailure::MissingProgram);
    }
    verdict.feedback = hidden::without_source(task, &verdict.feedback);
    let verdict = Protection::tell(verdict, &dropped);
    let failure = match run.shortage {
        Some(what) if !verdict.valid => {
            Some(ScoringFailure::Infrastructure(format!("the container ran out of {what}")))
        }
        _ => failure,
    };
    let is_open = task.scorer.metric_choice != MetricChoice::Fixed;
    let metric = is_open.then(|| report::metric(&run, &task.scorer)).flatten();
    let mut log = run.log;
    if matches!(task.scorer.program, ScorerProgram::Command { .. } | ScorerProgram::Bench(_)) {
        log.extend(&run.channel);
    }
    Scoring { verdict, log, repeated: None, timings: None, pause: run.pause, failure, started: run.started, metric }
}

/// Returns a program that the harness found missing, or a part of the toolchain that a scorer's shell did.
fn missing_program(task: &Task, run: &SupervisedRun) -> Option<String> {
    let is_reported = |program: &&str| {
        let log = String::from_utf8_lossy(&run.log);
        ["not found", "command not found"].iter().any(|words| log.contains(&format!(" {program}: {words}")))
    };
    let toolchain = task.inferred.toolchain.iter().flat_map(|toolchain| toolchain.programs.iter().copied());
    let noted = run.notes.iter().filter_map(|note| note.strip_prefix("missing "));
    noted.chain(toolchain.filter(is_reported)).next().map(|program| text::one_line(program, 100))
}

/// Makes the scoring of a version that is no solution for this reason, or whose files the host could not get.
fn not_started(reason: Result<String>) -> Scoring {
    let (feedback, failure) = match reason {
        Ok(reason) => (format!("This is no solution: {reason}."), None),
        Err(error) => (error.to_string(), Some(ScoringFailure::Infrastructure(error.cause().to_owned()))),
    };
    Scoring { failure, started: false, ..Scoring::of(Verdict::invalid(feedback, 0.0, Isolation::Sealed), Vec::new()) }
}

fn conclude(task: &Task, run: &SupervisedRun) -> (Verdict, Option<ScoringFailure>) {
    let is_python = matches!(task.scorer.program, ScorerProgram::Python { .. });
    let isolation = isolation::level(task, run);
    let fail = |reason: &str, failure| {
        let shortage = run.shortage.map(|what| format!(" The container ran out of {what}.")).unwrap_or_default();
        let printed = text::tail(hidden::without_source(task, &String::from_utf8_lossy(&run.log)).trim(), 1500);
        let feedback = format!("{reason}.{shortage}\n{printed}");
        (Verdict::invalid(feedback.trim_end(), run.seconds, isolation), Some(failure))
    };
    let reading = match &run.exit {
        ProcessExit::TimedOut => {
            let reason = format!("The scoring passed its time limit of {}", units::show_duration(task.scorer.timeout));
            return fail(&reason, ScoringFailure::TimedOut);
        }
        ProcessExit::Lost(why) => {
            return fail(&format!("The scoring was cut short: {why}"), ScoringFailure::Infrastructure(why.clone()));
        }
        ProcessExit::Unstarted { errno, why } => {
            let is_shortage = matches!(Errno::from_raw(*errno), Errno::EAGAIN | Errno::ENOMEM);
            return fail(
                why,
                if is_shortage { ScoringFailure::Infrastructure(why.clone()) } else { ScoringFailure::ScorerFault },
            );
        }
        ProcessExit::Killed { signal } => Err(format!("The scorer was killed by signal {signal}")),
        ProcessExit::Exited { .. } if matches!(task.scorer.program, ScorerProgram::Bench(_)) => {
            bench::report(run, &task.scorer, isolation)
        }
        ProcessExit::Exited { code } if is_python => report::of_harness(run, *code, task, isolation),
        ProcessExit::Exited { code } => report::of_command(run, *code, task, isolation),
    };
    reading.unwrap_or_else(|reason| fail(&reason, ScoringFailure::NoVerdict))
}
