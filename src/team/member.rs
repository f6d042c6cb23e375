//! Runs one member's trial, and reports to its team what that trial does.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;

use crate::config::TrialConfig;
use crate::domain::{Error, Event, EventKind, Flag, MemberSummary, Result, Status, Verdict};
use crate::environment::RunContext;
use crate::record::{State, Summary, read_state_if_started};
use crate::trial::{self, Recorder, Reopened};

/// How often a member is resumed after a failure of the machine or the vendor, before its team goes on without it.
const RETRIES: u32 = 2;
const PAUSE_BEFORE_RETRY: Duration = Duration::from_secs(2);
/// These flags are about a member's own result, which is not the team's.
const OWN_FLAGS: [Flag; 3] = [Flag::Unconfirmed, Flag::NothingValid, Flag::AboveReference];

/// Something that a member has done. Taking a report twice changes nothing, so a resumed team takes them all again.
pub enum Report {
    Scored {
        checkpoint: u32,
        sha256: String,
        verdict: Verdict,
    },
    Progress(MemberSummary),
    /// An event that is true of the team as it stands.
    Event(EventKind),
}

pub type Reports = mpsc::UnboundedSender<(u32, Report)>;

/// Returns the reports on all that a member's trial holds.
pub fn stored_reports(state: &State) -> impl Iterator<Item = Report> {
    let flags = state.flags.iter().map(|(flag, detail)| EventKind::Flagged { flag: *flag, detail: detail.clone() });
    let events = flags.chain(state.has_overrun.then_some(EventKind::Overran));
    let scored = state.checkpoints.keys().filter_map(|number| scored(state, *number));
    scored.chain(events.filter_map(|event| report_of(&event, state))).chain([Report::Progress(state.as_member())])
}

fn scored(state: &State, number: u32) -> Option<Report> {
    let checkpoint = state.checkpoints.get(&number)?;
    Some(Report::Scored { checkpoint: number, sha256: checkpoint.sha256.clone(), verdict: checkpoint.verdict.clone()? })
}

fn report_of(event: &EventKind, state: &State) -> Option<Report> {
    use EventKind::*;
    match event {
        Scored { checkpoint, .. } => scored(state, *checkpoint),
        Flagged { flag, .. } if OWN_FLAGS.contains(flag) => None,
        Flagged { .. } | ImagesReady(_) | LimitsLowered { .. } | Fault(_) | Overran => {
            Some(Report::Event(event.clone()))
        }
        _ => None,
    }
}

/// Returns the context of member `number`, whose events also reach the team's own observer.
pub fn context(number: u32, team: &RunContext, reports: Reports) -> RunContext {
    let observer = team.observer.clone();
    let observe = move |event: &Event, state: &State| {
        use EventKind::*;
        let is_progress = matches!(
            event.kind,
            SegmentStarted { .. } | SegmentEnded(_) | Response(_) | TurnSeen | Scored { .. } | Clock | Ended(_)
        );
        let progress = is_progress.then(|| Report::Progress(state.as_member()));
        for report in report_of(&event.kind, state).into_iter().chain(progress) {
            // A team that has failed no longer listens.
            let _ = reports.send((number, report));
        }
        observer(event, state);
    };
    RunContext { observer: Arc::new(observe), ..team.clone() }
}

/// Runs or resumes a member's trial in `dir`.
pub async fn run(config: TrialConfig, dir: &Path, context: &RunContext) -> Result<Summary> {
    let mut retries = 0;
    loop {
        let summary = Box::pin(run_once(config.clone(), dir, context)).await?;
        let may_pass = matches!(summary.status, Status::EnvironmentFailed | Status::ProviderFailed);
        retries += 1;
        let pause = context.cancel.run_until_cancelled(tokio::time::sleep(PAUSE_BEFORE_RETRY));
        if !may_pass || retries > RETRIES || pause.await.is_none() {
            return Ok(summary);
        }
    }
}

async fn run_once(config: TrialConfig, dir: &Path, context: &RunContext) -> Result<Summary> {
    if read_state_if_started(dir)?.is_none() {
        let recorder = Recorder::create(&config, dir, context.observer.clone())?;
        return Box::pin(trial::carry_out(config, recorder, context)).await;
    }
    let configure = |state: &State| match state.why_not_resumable() {
        Some(reason) => Err(Error::environment(format!("it cannot be resumed: {reason}"))),
        None => Ok(config.for_state(state)),
    };
    match trial::reopen(dir, context, configure)? {
        Reopened::Completed(summary) => Ok(*summary),
        Reopened::Unfinished(config, recorder) => Box::pin(trial::carry_out(*config, *recorder, context)).await,
    }
}
