//! What the gateway records of model requests: tokens, responses and faults.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Token counts, as the vendor reported them. The four kinds do not overlap.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// The input tokens that were neither read from the prompt cache nor written to it.
    pub input_tokens: u64,
    /// The output tokens, including reasoning.
    pub output_tokens: u64,
    /// The input tokens that were written to the prompt cache.
    pub cache_creation_input_tokens: u64,
    /// The input tokens that were read from the prompt cache.
    pub cache_read_input_tokens: u64,
}

impl Usage {
    pub(crate) fn add(&mut self, more: Self) {
        for (sum, more) in [
            (&mut self.input_tokens, more.input_tokens),
            (&mut self.output_tokens, more.output_tokens),
            (&mut self.cache_creation_input_tokens, more.cache_creation_input_tokens),
            (&mut self.cache_read_input_tokens, more.cache_read_input_tokens),
        ] {
            *sum = sum.saturating_add(more);
        }
    }

    /// Returns the number of input tokens, cached or not.
    pub(crate) fn prompt_tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.cache_creation_input_tokens).saturating_add(self.cache_read_input_tokens)
    }

    pub(crate) fn total_tokens(&self) -> u64 {
        self.prompt_tokens().saturating_add(self.output_tokens)
    }
}

/// One response of the model, which may be incomplete.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Response {
    pub model: String,
    pub usage: Usage,
    /// The cost at list price, or `None` for a model with no price on record.
    pub cost_usd: Option<f64>,
    /// Whether the response counts as a turn: it arrived whole, and belongs to the agent's own conversation.
    pub is_turn: bool,
}

/// A model request that failed, or a reason to send no more.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub kind: FaultKind,
    pub http_status: Option<u16>,
    pub message: String,
    /// The time at which the vendor says to try again.
    pub retry_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FaultKind {
    /// The login was refused.
    Login,
    /// The model was refused, or another one answered.
    Model,
    /// The CLI is too old.
    Version,
    /// The subscription's usage window is spent, or as spent as the user allows.
    UsageLimit,
    /// The failure is temporary, so the request is worth trying again soon.
    #[serde(rename = "passing")]
    Transient,
    /// The request was refused for its contents, which the agent can influence.
    Request,
}

impl Fault {
    pub fn new(kind: FaultKind, message: impl Into<String>) -> Self {
        Self { kind, http_status: None, message: message.into(), retry_at: None }
    }
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)?;
        self.http_status.map_or(Ok(()), |status| write!(f, " (HTTP {status})"))
    }
}
