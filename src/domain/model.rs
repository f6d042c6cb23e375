//! What the gateway sees of a model.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Tokens, as the vendor counted them. The four kinds do not overlap.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// Input that was neither read from the prompt cache nor written to it.
    pub input_tokens: u64,
    /// Output, reasoning included.
    pub output_tokens: u64,
    /// Input written to the prompt cache.
    pub cache_creation_input_tokens: u64,
    /// Input read from the prompt cache.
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

    /// All input, cached or not.
    pub(crate) fn prompt_tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.cache_creation_input_tokens).saturating_add(self.cache_read_input_tokens)
    }

    pub(crate) fn total_tokens(&self) -> u64 {
        self.prompt_tokens().saturating_add(self.output_tokens)
    }
}

/// One answer of the model, whole or not.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Response {
    pub model: String,
    pub usage: Usage,
    /// At list price; unknown for a model that has none on record.
    pub cost_usd: Option<f64>,
    /// It arrived whole, and answered the agent's own conversation.
    pub is_turn: bool,
}

/// A model request that failed, or a reason to send no more.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub kind: FaultKind,
    pub http_status: Option<u16>,
    pub message: String,
    /// When the vendor says to come back.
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
    /// The plan's window is spent, or as spent as the user allows.
    UsageLimit,
    /// Worth trying again soon.
    #[serde(rename = "passing")]
    Transient,
    /// This request was refused for what it holds, which the agent can influence.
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
        self.http_status.iter().try_for_each(|status| write!(f, " (HTTP {status})"))
    }
}
