//! Which of the host's GPUs a container gets.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Gpus {
    All,
    Count(u16),
    /// The GPUs with these indexes or UUIDs.
    Devices(Vec<String>),
}

/// Parses the forms that `docker run --gpus` takes.
impl FromStr for Gpus {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_id = |id: &str| !id.is_empty() && id.chars().all(|c| c.is_ascii_alphanumeric() || "-:/".contains(c));
        match (text.trim(), text.trim().strip_prefix("device=")) {
            (_, Some(ids)) if ids.split(',').all(is_id) => Ok(Self::Devices(ids.split(',').map(Into::into).collect())),
            ("all" | "true", _) => Ok(Self::All),
            ("none" | "false", _) => Ok(Self::Count(0)),
            (count, _) => count.parse().map(Self::Count).map_err(|_| "write all, none, a number, or device=0,1".into()),
        }
    }
}

impl std::fmt::Display for Gpus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::All => f.write_str("all"),
            Self::Count(count) => count.fmt(f),
            Self::Devices(ids) => write!(f, "device={}", ids.join(",")),
        }
    }
}
