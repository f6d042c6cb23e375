//! The parts of a long search: what it starts from, and who takes part.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Status, StopReason, Usage, show_score, text};

/// The file of its workspace in which an agent keeps what it has learnt.
pub const NOTES_FILE: &str = "NOTES.md";

/// The run or file that a trial starts from, in place of the seed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Parent {
    pub path: PathBuf,
    /// The hash of the version that was taken from it.
    pub sha256: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Membership {
    /// The member's number, from 1.
    pub number: u32,
    pub team_size: u32,
}

/// How far one member of a team has come.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MemberSummary {
    /// The member's number, from 1.
    pub member: u32,
    /// The CLI's name, or `command`.
    pub agent: String,
    /// The shell line of a `command` agent.
    pub command: Option<String>,
    /// The model that was asked for.
    pub model: Option<String>,
    /// The effort that was asked for.
    pub effort: Option<String>,
    /// The model that answered.
    pub served_model: Option<String>,
    /// The state of the member's own trial.
    pub status: Status,
    /// Why its agent stopped.
    pub stop_reason: Option<StopReason>,
    /// Its best valid score, which was not confirmed.
    pub best_score: Option<f64>,
    /// The number of its versions that were scored.
    pub checkpoints_scored: u32,
    /// The number of versions that it asked to have scored.
    pub evaluations: u32,
    /// How often it was continued.
    pub continuations: u32,
    /// The number of starts of its program.
    pub segments: u32,
    /// The number of its model's turns.
    pub turns: u32,
    /// The number of its model's responses, turns among them.
    pub responses: u64,
    /// The tokens that it spent, if they are all known.
    pub usage: Option<Usage>,
    /// What those would cost at list price, if that is known.
    pub cost_usd: Option<f64>,
    /// The time in which it could work.
    pub agent_seconds: f64,
}

impl MemberSummary {
    /// Says in one line who the member is, and how far it has come.
    pub(crate) fn progress(&self) -> String {
        let state = self.stop_reason.map_or_else(|| self.status.to_string(), |reason| reason.to_string());
        let (best, scored) =
            (self.best_score.map_or("none".into(), show_score), text::count(self.checkpoints_scored, "checkpoint"));
        format!("best {best}, {scored}, {state} ({})", text::one_line(&self.description(), 50))
    }

    /// Names the member's agent, as in `codex gpt-5`.
    pub(crate) fn description(&self) -> String {
        let parts = [Some(&self.agent), self.command.as_ref(), self.model.as_ref(), self.effort.as_ref()];
        parts.into_iter().flatten().map(String::as_str).collect::<Vec<_>>().join(" ")
    }
}
