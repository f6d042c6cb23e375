//! `diagnostics.json` explains to a person why a trial ended as it did.

use std::path::Path;

use serde::Serialize;
use serde_json::{Value, json};

use super::{State, files, name};
use crate::domain::{Billing, Fault, Result, SegmentEnd, Status, StopReason, text};

#[derive(Serialize)]
struct Diagnostics<'a> {
    headline: String,
    status: Status,
    stop_reason: Option<StopReason>,
    error: Option<&'a str>,
    evidence: Option<&'a str>,
    stderr_tail: Option<&'a str>,
    reached_model: Option<bool>,
    improved: bool,
    flags: Value,
    requests: u64,
    responses: u64,
    retries: u32,
    crashes: u32,
    usage_limit_waits: u32,
    login_renewals: u32,
    resumptions: u32,
    waited_seconds: f64,
    repeated_scorings: u32,
    faults: &'a [Fault],
    refused_requests: &'a [String],
    rejected_solutions: &'a [String],
    invalid_checkpoints: Vec<Value>,
    unscored_checkpoints: Vec<u32>,
    segments: &'a [SegmentEnd],
}

pub fn write(dir: &Path, state: &State) -> Result<()> {
    let (tally, last) = (&state.tally, state.segment_ends.last());
    let invalid = state.checkpoints.iter().filter_map(|(number, checkpoint)| {
        let verdict = checkpoint.verdict.as_ref().filter(|verdict| !verdict.valid)?;
        Some(json!({"checkpoint": number, "reason": verdict.feedback}))
    });
    let unscored = state.checkpoints.iter().filter(|(_, checkpoint)| checkpoint.verdict.is_none());
    let diagnostics = Diagnostics {
        headline: headline(state),
        status: state.status(),
        stop_reason: state.stop_reason,
        error: state.end.as_ref().and_then(|end| end.error.as_deref()),
        evidence: last.map(|last| last.evidence.as_str()),
        stderr_tail: last.map(|last| last.stderr_tail.as_str()),
        reached_model: (state.start.settings.billing() != Billing::None).then_some(tally.responses > 0),
        improved: state.best.is_some_and(|best| best > 0 && state.score_of(best) > state.score_of(0)),
        flags: json!(state.flags),
        requests: tally.requests,
        responses: tally.responses,
        retries: tally.retries,
        crashes: tally.crashes,
        usage_limit_waits: tally.limit_waits,
        login_renewals: tally.renewals,
        resumptions: tally.resumptions,
        waited_seconds: state.waited_seconds,
        repeated_scorings: tally.repeated_scorings,
        faults: &state.faults,
        refused_requests: &state.refusals,
        rejected_solutions: &state.rejections,
        invalid_checkpoints: invalid.collect(),
        unscored_checkpoints: unscored.map(|(number, _)| *number).collect(),
        segments: &state.segment_ends,
    };
    files::replace_json(&dir.join(name::DIAGNOSTICS), &diagnostics)
}

/// Says in one sentence what the agent achieved.
fn headline(state: &State) -> String {
    let (tally, versions) = (&state.tally, state.next_checkpoint() - 1);
    let is_command = state.start.settings.command.is_some();
    let worked = if is_command {
        "The command ran".into()
    } else {
        format!("The agent took {}", text::count(tally.turns, "turn"))
    };
    let wrote = format!("{worked} and wrote {}", text::count(versions, "version"));
    match state.best {
        Some(_) if state.start.settings.is_submission() => "The submitted solution is valid.".into(),
        None if state.start.settings.is_submission() => "The submission holds nothing valid.".into(),
        _ if tally.segments == 0 => "The agent was never started.".into(),
        _ if !is_command && tally.responses == 0 => {
            format!(
                "The agent never reached the model: it sent {}, and got no answer.",
                text::count(tally.requests, "request")
            )
        }
        _ if versions == 0 => format!("{worked} and never changed the solution."),
        Some(best @ 1..) => format!("{wrote}; checkpoint {best} is the best."),
        Some(0) => format!("{wrote}; nothing improved on the seed."),
        None => format!("{wrote}; none is valid."),
    }
}
