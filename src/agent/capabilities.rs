//! What each CLI can do in a trial, as data.

use serde::Serialize;

/// Who supplies a capability.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Supplier {
    Cli,
    /// The gateway derives it from the model's traffic, whatever the CLI prints.
    Gateway,
    /// We derive it from what the CLI prints.
    Stream,
    #[serde(rename = "none")]
    Nobody,
}

/// The supplier of each capability of one CLI.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Capabilities {
    pub turn_cap: Supplier,
    /// Who can remove the CLI's own file and shell tools.
    pub tools_off: Supplier,
    /// Who can make a reply follow a schema. Nothing depends on it, but `doctor --json` has this key.
    pub structured_output: Supplier,
    pub usage: Supplier,
    pub resume: Supplier,
    pub mcp: Supplier,
}

impl Capabilities {
    /// The capabilities of a full-featured CLI whose turns and tokens the gateway counts.
    pub const BEHIND_GATEWAY: Self = Self {
        turn_cap: Supplier::Gateway,
        tools_off: Supplier::Cli,
        structured_output: Supplier::Cli,
        usage: Supplier::Gateway,
        resume: Supplier::Cli,
        mcp: Supplier::Cli,
    };

    /// Returns the labelled rows of `doctor`'s table.
    pub fn rows(&self) -> [(&'static str, Supplier); 5] {
        [
            ("turn cap", self.turn_cap),
            ("tools off", self.tools_off),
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
