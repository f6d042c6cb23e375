//! The agents' CLIs: how each is fetched, logged in, started and understood. One file for each.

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

pub(crate) use capabilities::{Capabilities, Supplier};
pub(crate) use installed::Installation;
pub(crate) use lines::Lines;
pub(crate) use login::Login;

use self::fetch::{CliSource, Distribution};
use crate::domain::{CliFiles, Context, FaultKind, PathMap, ProgressSink, Result, Step, Usage};
use crate::protocol::Protocol;
use crate::runtime::guest::Program;

/// The first is the default.
pub static CLIS: [&dyn Cli; 3] = [&claude::ClaudeCode, &codex::Codex, &cursor::Cursor];

pub fn named(name: &str) -> Option<&'static dyn Cli> {
    CLIS.into_iter().find(|cli| cli.name() == name)
}

pub trait Cli: Send + Sync {
    fn origin(&self) -> Origin;
    fn route(&self) -> Route;
    fn capabilities(&self) -> Capabilities;
    fn default_model(&self) -> &'static str;
    /// Refuses another vendor's model, and an effort that the CLI would ignore.
    fn check_choice(&self, model: &str, effort: Option<&str>) -> Result<()>;
    /// The user's subscription login. An error says what to type.
    fn find_login(&self) -> Result<Login>;
    /// The arguments with which the CLI renews the host's login, if that is due, and asks no model.
    fn renewal_arguments(&self) -> &'static [&'static str];
    /// The starts of the variables' names that could change who is billed, or where requests go.
    fn variable_prefixes(&self) -> &'static [&'static str];
    fn home(&self) -> Home;
    /// Completes `program`, which has the task's variables. The prompt is added later.
    fn command(&self, launch: &Launch, program: &mut Program);
    /// What one line of its standard output says.
    fn read(&self, line: &[u8]) -> Vec<StreamEvent>;

    /// Lines of JSON-RPC for the renewing CLI's input. It is done once it has answered the id `renewal`.
    fn renewal_request(&self) -> Option<&'static str> {
        None
    }

    /// What its brief should say of its tools.
    fn hint(&self, _has_own_tools: bool) -> Option<&'static str> {
        None
    }

    /// For a CLI whose last tools only its list of models can take away.
    fn catalogue(&self) -> Option<Catalogue> {
        None
    }

    /// Whether [`Cli::read`] gives [`StreamEvent::Response`]. If not, the gateway's count divides the steps into turns.
    fn marks_responses(&self) -> bool {
        true
    }

    /// The name that asks for exactly the model which `served` an alias.
    fn pin(&self, asked: &str, served: &str) -> Option<String> {
        // What follows a name in brackets, such as the context's size, is no part of the model's.
        let pinned = format!("{served}{}", asked.find('[').map_or("", |start| &asked[start..]));
        self.check_choice(&pinned, None).ok().map(|()| pinned)
    }

    fn name(&self) -> &'static str {
        match self.origin() {
            Origin::Fetched(distribution) => distribution.name,
            Origin::Installed(installation) => installation.name,
        }
    }

    /// Its last, in place of standard input.
    fn takes_prompt_as_argument(&self) -> bool {
        false
    }

    /// What a user should know before relying on it.
    fn caveat(&self) -> Option<&'static str> {
        None
    }
}

/// Where a CLI's files come from.
#[derive(Clone, Copy)]
pub enum Origin {
    Fetched(&'static Distribution),
    Installed(&'static Installation),
}

impl Origin {
    /// Refuses what cannot work, without downloading or hashing anything.
    pub fn check(self, source: &CliSource) -> Result<()> {
        match self {
            Self::Fetched(distribution) => fetch::check(distribution, source),
            Self::Installed(installation) => installation.find(source).map(drop),
        }
    }

    pub async fn obtain(self, source: &CliSource, progress: &ProgressSink) -> Result<CliFiles> {
        match (self, source.clone()) {
            (Self::Fetched(distribution), source) => fetch::obtain(distribution, &source, progress).await,
            (Self::Installed(installation), source) => {
                let described = tokio::task::spawn_blocking(move || installation.describe(&source));
                described.await.or_environment(|| "reading the CLI was cut short")?
            }
        }
    }

    /// Its command on a host that has it.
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
    Gateway(&'static dyn Protocol),
    /// Through the proxy, unread. All that we know of them is what the CLI prints.
    Direct(&'static Direct),
}

impl Route {
    pub fn direct(self) -> Option<&'static Direct> {
        if let Self::Direct(direct) = self { Some(direct) } else { None }
    }
}

pub struct Direct {
    /// As `--allow-host` writes them.
    pub hosts: &'static [&'static str],
    /// Words of its error messages, in lower case. The first that is found decides.
    pub faults: &'static [(&'static str, FaultKind)],
}

/// What a CLI keeps in its home folder.
#[derive(Clone, Copy)]
pub struct Home {
    /// All below these names is removed before each start, but for the session files.
    pub configuration: &'static [&'static str],
    /// Takes a path from the home folder.
    pub is_session_file: fn(&str) -> bool,
    pub session_format: &'static str,
}

/// A CLI's list of models.
pub struct Catalogue {
    /// They make the CLI print it.
    pub arguments: &'static [&'static str],
    /// `None` if it was not understood.
    pub without_tools: fn(&[u8]) -> Option<String>,
}

/// One start of a CLI.
pub struct Launch<'a> {
    pub token: &'a SecretString,
    /// As [`Login::source`].
    pub login_source: &'a str,
    /// As [`Login::account`].
    pub account: Option<&'a str>,
    pub model: &'a str,
    pub effort: Option<&'a str>,
    pub turns_left: u32,
    /// The conversation to go on with.
    pub session: Option<&'a str>,
    pub places: &'a PathMap,
    /// Of the MCP server to use, which the model is to know as `sandbox`.
    pub bridge_url: Option<&'a str>,
    /// False takes its file and shell tools away.
    pub has_own_tools: bool,
    /// The path of a [`Catalogue`] to use in place of its own.
    pub catalogue: Option<&'a str>,
    /// How long one of its commands may run.
    pub tool_timeout: Duration,
}

#[derive(Debug, Clone, PartialEq)]
pub enum StreamEvent {
    Session {
        id: String,
        cli_version: Option<String>,
    },
    /// The steps that follow belong to the response of this id. It may be named many times.
    Response(String),
    /// The steps that follow belong to the current response, or to a new one if a tool has answered since.
    UnnamedResponse,
    Step(Step),
    /// A piece of one thinking step.
    Thought(String),
    /// Of this whole start of the CLI.
    Usage(Usage),
    /// The CLI cannot run commands in this image.
    NoShell(String),
    Outcome(Outcome),
}

/// How the CLI says that it ended.
#[derive(Debug, Clone, PartialEq)]
pub enum Outcome {
    Finished,
    TurnsSpent,
    Failed(String),
}
