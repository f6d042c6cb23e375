//! The agents' CLIs: how each is fetched, logged in, started and understood. One file for each.

mod capabilities;
mod claude;
pub(crate) mod fetch;
mod lines;
mod login;

use std::time::Duration;

use secrecy::SecretString;

pub(crate) use capabilities::{Capabilities, Supplier};
pub(crate) use lines::Lines;
pub(crate) use login::Login;

use self::fetch::Distribution;
use crate::domain::{Places, Result, Step};
use crate::runtime::guest::Program;
use crate::vendor::Protocol;

/// The first is the default.
pub static CLIS: [&dyn Cli; 1] = [&claude::ClaudeCode];

pub fn named(name: &str) -> Option<&'static dyn Cli> {
    CLIS.into_iter().find(|cli| cli.name() == name)
}

pub trait Cli: Send + Sync {
    fn distribution(&self) -> &'static Distribution;
    fn protocol(&self) -> &'static dyn Protocol;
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
    /// Completes `program`, which has the task's variables. The prompt follows on standard input.
    fn command(&self, launch: &Launch, program: &mut Program);
    /// What one line of its standard output says.
    fn read(&self, line: &[u8]) -> Vec<Said>;

    /// The name that asks for exactly the model which `served` an alias.
    fn pin(&self, asked: &str, served: &str) -> Option<String> {
        // What follows a name in brackets, such as the context's size, is no part of the model's.
        let pinned = format!("{served}{}", asked.find('[').map_or("", |start| &asked[start..]));
        self.check_choice(&pinned, None).ok().map(|()| pinned)
    }

    fn name(&self) -> &'static str {
        self.distribution().name
    }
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

/// One start of a CLI.
pub struct Launch<'a> {
    pub token: &'a SecretString,
    pub model: &'a str,
    pub effort: Option<&'a str>,
    pub turns_left: u32,
    /// The conversation to go on with.
    pub session: Option<&'a str>,
    pub places: &'a Places,
    /// Of the MCP server to use, which the model is to know as `sandbox`.
    pub bridge_url: Option<&'a str>,
    /// False takes its file and shell tools away.
    pub has_own_tools: bool,
    /// How long one of its commands may run.
    pub tool_timeout: Duration,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Said {
    Session {
        id: String,
        cli_version: Option<String>,
    },
    /// The steps that follow belong to the response of this id. It may be named many times.
    Response(String),
    Step(Step),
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
