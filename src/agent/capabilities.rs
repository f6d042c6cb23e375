//! What each CLI can do in a trial, as data.

use serde::Serialize;

/// Who supplies a capability.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Supplier {
    Cli,
    /// From the model's traffic, whatever the CLI prints.
    Gateway,
    /// We work it out from what the CLI prints.
    Stream,
    #[serde(rename = "none")]
    Nobody,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Capabilities {
    pub turn_cap: Supplier,
    /// Its own file and shell tools can be taken away.
    pub tools_off: Supplier,
    pub structured_output: Supplier,
    pub usage: Supplier,
    pub resume: Supplier,
    pub mcp: Supplier,
}

impl Capabilities {
    /// Of a CLI that can do all by itself, and whose turns and tokens the gateway counts.
    pub const BEHIND_GATEWAY: Self = Self {
        turn_cap: Supplier::Gateway,
        tools_off: Supplier::Cli,
        structured_output: Supplier::Cli,
        usage: Supplier::Gateway,
        resume: Supplier::Cli,
        mcp: Supplier::Cli,
    };

    pub fn rows(&self) -> [(&'static str, Supplier); 6] {
        [
            ("turn cap", self.turn_cap),
            ("tools off", self.tools_off),
            ("structured output", self.structured_output),
            ("usage", self.usage),
            ("resume", self.resume),
            ("MCP", self.mcp),
        ]
    }
}

impl Supplier {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cli => "CLI",
            Self::Gateway => "gateway",
            Self::Stream => "stream",
            Self::Nobody => "none",
        }
    }
}
