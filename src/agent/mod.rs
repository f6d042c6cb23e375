//! The agents' CLIs: how each is fetched, logged in and started, and how its output is parsed.

mod capabilities;
mod choice;
mod claude;
mod codex;
mod cursor;
pub(crate) mod fetch;
mod installed;
mod lines;
mod login;

use std::time::Duration;

use secrecy::SecretString;
use serde_json::{Map, Value, json};

pub(crate) use capabilities::{Capabilities, Supplier};
pub(crate) use installed::Installation;
pub(crate) use lines::Lines;
pub(crate) use login::Login;

use self::fetch::{CliSource, Distribution};
use crate::container::Program;
use crate::domain::harbor::{McpServer, McpTransport};
use crate::domain::{CliFiles, FaultKind, PathMap, ProgressSink, Result, Step, Usage};
use crate::protocol::Protocol;

/// The supported CLIs. The first is the default.
pub static CLIS: [&dyn Cli; 3] = [&claude::ClaudeCode, &codex::Codex, &cursor::Cursor];

/// Returns the CLI that `--agent` calls `name`.
pub fn named(name: &str) -> Option<&'static dyn Cli> {
    CLIS.into_iter().find(|cli| cli.name() == name)
}

/// Everything that differs between the agents' CLIs.
pub trait Cli: Send + Sync {
    fn origin(&self) -> CliOrigin;
    fn route(&self) -> Route;
    fn capabilities(&self) -> Capabilities;
    fn default_model(&self) -> &'static str;
    /// Refuses another vendor's model, and an effort that the CLI would ignore.
    fn check_choice(&self, model: &str, effort: Option<&str>) -> Result<()>;
    /// Finds the user's subscription login. An error says how to log in.
    fn find_login(&self) -> Result<Login>;
    /// Returns the arguments that make the CLI renew the host's login if that is due, without calling a model.
    fn renewal_arguments(&self) -> &'static [&'static str];
    /// Returns the prefixes of the environment variables that could change who is billed, or where requests go.
    fn variable_prefixes(&self) -> &'static [&'static str];
    fn home(&self) -> HomeLayout;
    /// Sets the command line and the CLI's variables on `program`, which already has the task's variables. The caller
    /// adds the prompt.
    fn command(&self, launch: &Launch, program: &mut Program);
    /// Parses one line of the CLI's standard output.
    fn read(&self, line: &[u8]) -> Vec<StreamEvent>;

    /// Returns the lines of JSON-RPC to send to the CLI during a renewal. The renewal is done once the CLI has answered
    /// the id `renewal`.
    fn renewal_request(&self) -> Option<&'static str> {
        None
    }

    /// Returns the longest silence of the vendor's that the CLI is sure to sit out. The gateway gives up no later, since
    /// a CLI that hangs up first would seem to have crashed.
    fn longest_silence(&self) -> Option<Duration> {
        None
    }

    /// Returns advice on the CLI's tools, to be added to the prompt.
    fn hint(&self, _has_own_tools: bool) -> Option<&'static str> {
        None
    }

    /// Returns the CLI's model catalogue, if some of its tools can be removed only by editing that.
    fn catalogue(&self) -> Option<Catalogue> {
        None
    }

    /// Whether [`Cli::read`] yields [`StreamEvent::Response`]. If not, the gateway's count divides the steps into
    /// turns.
    fn marks_responses(&self) -> bool {
        true
    }

    /// Returns the name that selects exactly the model `served`, which answered for the alias `asked`.
    fn pin(&self, asked: &str, served: &str) -> Option<String> {
        // A suffix in brackets, such as the context size, is an option of the CLI, so it is kept.
        let pinned = format!("{served}{}", asked.find('[').map_or("", |start| &asked[start..]));
        self.check_choice(&pinned, None).ok().map(|()| pinned)
    }

    /// Returns the CLI's name, as `--agent` spells it.
    fn name(&self) -> &'static str {
        match self.origin() {
            CliOrigin::Fetched(distribution) => distribution.name,
            CliOrigin::Installed(installation) => installation.name,
        }
    }

    /// Whether the prompt is the CLI's last argument. If not, it goes to standard input.
    fn takes_prompt_as_argument(&self) -> bool {
        false
    }

    /// Whether the CLI can reach an MCP server by server-sent events.
    fn supports_sse(&self) -> bool {
        true
    }

    /// Returns a warning that a user should read before relying on this CLI.
    fn caveat(&self) -> Option<&'static str> {
        None
    }
}

/// Where a CLI's files come from.
#[derive(Clone, Copy)]
pub enum CliOrigin {
    Fetched(&'static Distribution),
    Installed(&'static Installation),
}

impl CliOrigin {
    /// Refuses a source that cannot work, without downloading or hashing anything.
    pub fn check(self, source: &CliSource) -> Result<()> {
        match self {
            Self::Fetched(distribution) => fetch::check(distribution, source),
            Self::Installed(installation) => installation.find(source).map(drop),
        }
    }

    /// Returns the CLI's files, and fetches them first if needed.
    #[tracing::instrument(name = "obtain_cli", level = "debug", skip_all)]
    pub async fn obtain(self, source: &CliSource, progress: &ProgressSink) -> Result<CliFiles> {
        match (self, source.clone()) {
            (Self::Fetched(distribution), source) => fetch::obtain(distribution, &source, progress).await,
            (Self::Installed(installation), source) => fetch::blocking(move || installation.describe(&source)).await,
        }
    }

    /// Returns the command that starts the CLI on a host where it is installed.
    pub fn command(self) -> &'static str {
        match self {
            Self::Fetched(distribution) => distribution.files.first().copied().unwrap_or_default(),
            Self::Installed(installation) => installation.launcher,
        }
    }
}

/// How a CLI's requests reach its vendor.
#[derive(Clone, Copy)]
pub enum Route {
    /// The gateway checks and meters each request.
    Gateway(&'static dyn Protocol),
    /// The proxy tunnels the requests unread, so we know only what the CLI prints.
    Direct(&'static DirectRoute),
}

impl Route {
    pub fn direct(self) -> Option<&'static DirectRoute> {
        if let Self::Direct(direct) = self { Some(direct) } else { None }
    }
}

/// What we need to know of a CLI whose requests bypass the gateway.
pub struct DirectRoute {
    /// The vendor's hosts, in the syntax of `--allow-host`.
    pub hosts: &'static [&'static str],
    /// Lower-case phrases of the CLI's error messages, and the fault that each means. The first match decides.
    pub faults: &'static [(&'static str, FaultKind)],
}

/// What a CLI keeps in its home folder.
#[derive(Clone, Copy)]
pub struct HomeLayout {
    /// The paths that are cleared before each start. Session files below them are kept.
    pub configuration: &'static [&'static str],
    /// Tells whether a path, relative to the home folder, is a session file.
    pub is_session_file: fn(&str) -> bool,
    pub session_format: &'static str,
}

/// A CLI's list of models.
pub struct Catalogue {
    /// The arguments that make the CLI print the catalogue.
    pub arguments: &'static [&'static str],
    /// Removes all tools from the printed catalogue, or returns `None` if that cannot be parsed.
    pub without_tools: fn(&[u8]) -> Option<String>,
}

/// The settings for one start of a CLI.
pub struct Launch<'a> {
    pub token: &'a SecretString,
    /// The login's [`Login::source`].
    pub login_source: &'a str,
    /// The login's [`Login::account`].
    pub account: Option<&'a str>,
    /// The login's [`Login::is_fedramp`].
    pub is_fedramp: bool,
    pub model: &'a str,
    pub effort: Option<&'a str>,
    pub turns_left: u32,
    /// The id of the session to resume.
    pub session: Option<&'a str>,
    pub paths: &'a PathMap,
    /// The URL of the MCP server, which the model sees under the name `sandbox`.
    pub bridge_url: Option<&'a str>,
    /// The task's own MCP servers.
    pub mcp_servers: &'a [McpServer],
    /// Whether the CLI keeps its own file and shell tools.
    pub has_own_tools: bool,
    /// The path of a [`Catalogue`] that replaces the CLI's own.
    pub catalogue: Option<&'a str>,
    /// How long one tool call may run.
    pub tool_timeout: Duration,
}

/// Returns `servers` as the usual `mcpServers` map. A server that the CLI starts gets the variables `withheld` empty.
pub fn mcp_entries(servers: &[McpServer], withheld: &[&str]) -> Map<String, Value> {
    let entry = |server: &McpServer| {
        let mut entry = json!(server.transport);
        if matches!(server.transport, McpTransport::Stdio { .. }) {
            entry["env"] = withheld.iter().map(|name| (*name, "")).collect();
        }
        (server.name.clone(), entry)
    };
    servers.iter().map(entry).collect()
}

/// Something that a CLI reports on its standard output.
#[derive(Debug, Clone, PartialEq)]
pub enum StreamEvent {
    Session {
        id: String,
        cli_version: Option<String>,
    },
    /// The steps that follow belong to the response with this id. The same id may be reported many times.
    Response(String),
    /// The steps that follow belong to the current response, or to a new one if a tool has answered since.
    UnnamedResponse,
    Step(Step),
    /// A piece of one thinking step.
    Thought(String),
    /// The tokens used since this start of the CLI.
    Usage(Usage),
    /// The CLI cannot run commands in this image.
    NoShell(String),
    ReportedEnd(ReportedEnd),
}

/// How the CLI ended, by its own report.
#[derive(Debug, Clone, PartialEq)]
pub enum ReportedEnd {
    Finished,
    TurnsSpent,
    Failed(String),
}
