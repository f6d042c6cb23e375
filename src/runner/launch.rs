//! What an agent's program is started with: its command line and input, and its policy at the gateway.

use std::time::Duration;

use crate::agent::{Launch, Route, mcp_entries};
use crate::config::ModelAccess;
use crate::container::Program;
use crate::domain::harbor::McpServer;
use crate::domain::workflow::Bridge;
use crate::domain::{PathMap, Settings};
use crate::gateway::{BRIDGE_PATH, SessionPolicy};

/// The longest prompt that a CLI can take as an argument. The kernel starts no program with one of 128 KiB.
pub const MAX_ARGUMENT_BYTES: usize = 120 << 10;
/// The share of `--silence-timeout` for which the gateway waits for the vendor. It is less than the whole, so that a
/// silent vendor is never taken for a CLI that hangs.
const GATEWAY_PATIENCE: f64 = 0.8;

/// What an agent has used of its budgets, over all its segments.
#[derive(Debug, Clone, Copy, Default)]
pub struct Spent {
    pub requests: u64,
    pub responses: u64,
    pub turns: u32,
    /// The turns that the CLI showed, which may include one that broke off.
    pub shown_turns: u32,
    pub cost_usd: f64,
}

/// Describes one start of a CLI, or of the shell line in `settings` if there is no `model`.
pub struct LaunchSpec<'a> {
    pub settings: &'a Settings,
    pub model: Option<&'a ModelAccess>,
    /// The variables, home and working directory, with no command line yet.
    pub program: Program,
    pub paths: &'a PathMap,
    pub prompt: &'a str,
    /// The id of the conversation to continue.
    pub session: Option<&'a str>,
    /// Whether the model may be offered any tool.
    pub allows_tools: bool,
    /// The path of a list of models to use in place of the CLI's own.
    pub catalogue: Option<&'a str>,
    /// How long one of the CLI's commands may run.
    pub tool_timeout: Duration,
    pub mcp_servers: &'a [McpServer],
    /// Whether the processes that the program starts outlive it.
    pub keeps_processes: bool,
}

impl LaunchSpec<'_> {
    /// Returns the input on which the guest starts the program and gives it the prompt.
    pub(super) fn launch_request(&self, spent: Spent) -> Vec<u8> {
        let (settings, mut program) = (self.settings, self.program.clone());
        let bridge_url = settings.bridge.map(|_| format!("http://127.0.0.1:{}{BRIDGE_PATH}", self.paths.gateway_port));
        let Some(model) = self.model else {
            if let Some(url) = bridge_url {
                program.set("SANDBOX_MCP_URL", url);
            }
            if !self.mcp_servers.is_empty() {
                program.set("SANDBOX_MCP_SERVERS", serde_json::Value::from(mcp_entries(self.mcp_servers, &[])));
            }
            program.argv = vec!["sh".into(), "-c".into(), settings.command.clone().unwrap_or_default()];
            return program.launch_request(self.prompt);
        };
        let launch = Launch {
            token: &model.login.token,
            login_source: model.login.source,
            account: model.login.account.as_deref(),
            is_fedramp: model.login.is_fedramp,
            model: &model.name,
            effort: settings.effort.as_deref(),
            turns_left: settings.max_turns.saturating_sub(spent.turns),
            session: self.session,
            paths: self.paths,
            bridge_url: bridge_url.as_deref(),
            mcp_servers: self.mcp_servers,
            catalogue: self.catalogue,
            has_own_tools: self.allows_tools && settings.bridge != Some(Bridge::Only),
            tool_timeout: self.tool_timeout,
        };
        program.unset = model.cli.variable_prefixes().to_vec();
        model.cli.command(&launch, &mut program);
        if model.cli.takes_prompt_as_argument() {
            program.argv.push(self.prompt.to_owned());
            return program.launch_request("");
        }
        program.launch_request(self.prompt)
    }

    /// Returns what the gateway lets this start do, unless its requests bypass the gateway or it has no model.
    pub(super) fn policy(&self, spent: Spent) -> Option<SessionPolicy> {
        let (settings, model) = (self.settings, self.model?);
        let Route::Gateway(protocol) = model.cli.route() else { return None };
        let patience = settings.silence_timeout.mul_f64(GATEWAY_PATIENCE);
        Some(SessionPolicy {
            token: model.login.token.clone(),
            protocol,
            upstream: model.upstream.clone()?,
            model: model.name.clone(),
            requests_sent: spent.requests,
            turns_taken: spent.turns,
            max_turns: settings.max_turns,
            cost_left: settings.max_cost.map(|most| most - spent.cost_usd),
            policy: settings.usage_policy,
            idle_timeout: model.cli.longest_silence().map_or(patience, |longest| longest.min(patience)),
            progress_timeout: patience,
            allows_tools: self.allows_tools,
        })
    }
}
