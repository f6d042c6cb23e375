//! The scorer's result for one version of a solution.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Spread;

/// The result of one scoring.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Verdict {
    /// The score, in the task's own units and direction. An invalid result may have one, but it never ranks.
    pub combined_score: Option<f64>,
    /// Whether the score counts.
    pub valid: bool,
    /// The numbers and booleans that the scorer returned. One that is not finite is `None`.
    pub metrics: BTreeMap<String, Option<f64>>,
    /// The scorer's feedback for the agent. If the result is invalid, the reason comes first.
    pub feedback: String,
    /// How long the scoring took.
    pub seconds: f64,
    /// Where the solution's code ran.
    pub isolation: Isolation,
    /// For a timed task's sealed calls, the share of the timed span that was the seal's, from 0 to 1. It rests on the
    /// solution's own report, so it never changes a score.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seal_share: Option<f64>,
    /// The spread of the scorings, if the score is the mean of several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) spread: Option<Spread>,
    /// Why a scoring was invalid. An older record does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) cause: Option<InvalidCause>,
}

/// Why a scoring was invalid. It holds no text, so a solution cannot use it to repeat private data.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum InvalidCause {
    Timeout,
    Memory,
    /// The solution or the scorer raised an exception, or ended with no verdict.
    Crash,
    /// The scorer rejected the solution, or the file is no solution.
    Invalid,
}

impl InvalidCause {
    /// Returns the cause for a Python exception of this type.
    pub fn of_exception(kind: &str) -> Self {
        match kind {
            "TimeoutError" | "TimeoutExpired" => Self::Timeout,
            _ if kind.ends_with("MemoryError") => Self::Memory,
            _ => Self::Crash,
        }
    }
}

/// How far a solution's code was kept from its scorer, weakest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Isolation {
    /// The code ran in the evaluator's own process.
    Shared,
    /// The scorer started the code, under the scorer's uid.
    Subprocess,
    /// The code ran under a uid of its own, or not at all.
    Sealed,
}

impl Verdict {
    pub(crate) fn invalid(reason: impl Into<String>, seconds: f64, isolation: Isolation) -> Self {
        Self {
            combined_score: None,
            valid: false,
            metrics: BTreeMap::new(),
            feedback: reason.into(),
            seconds,
            isolation,
            seal_share: None,
            spread: None,
            cause: None,
        }
    }

    /// Returns the score, if the result is valid.
    pub fn valid_score(&self) -> Option<f64> {
        self.combined_score.filter(|_| self.valid)
    }
}
