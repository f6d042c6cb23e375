//! Advice, in Markdown, that is added to an agent's prompt.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::units;

/// The text of a skill. It holds no path, so that no later change to its file reaches a trial.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Skill(Arc<str>);

impl Skill {
    pub const MAX_BYTES: usize = 32 << 10;

    /// Checks `text`, and makes it a skill. An error completes a sentence that starts with "the skill".
    pub fn new(text: &str) -> Result<Self, String> {
        if text.len() > Self::MAX_BYTES {
            return Err(format!("is larger than the limit of {}", units::show_size(Self::MAX_BYTES as u64)));
        }
        if text.contains('\0') { Err("holds a NUL character".into()) } else { Ok(Self(text.into())) }
    }

    pub fn text(&self) -> &str {
        &self.0
    }

    pub fn is_blank(&self) -> bool {
        self.0.trim().is_empty()
    }

    pub fn sha256(&self) -> String {
        hex::encode(Sha256::digest(self.text()))
    }

    /// Returns the Markdown section that ends the prompt.
    pub fn section(&self) -> String {
        format!("\n## Advice\n\n{}\n", self.0.trim_matches('\n'))
    }
}
