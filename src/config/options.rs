//! The flags with which a user configures a trial. A field's comment is its flag's help.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::search_options::SearchOptions;
use crate::domain::units::{duration_of, parse_duration};
use crate::domain::workflow::Bridge;
use crate::domain::{
    AgentFiles, Error, Gpus, Grant, HostRule, ImageChoice, IsolationChoice, Network, Result, Skill, text,
};
use crate::task::{self, rules};

#[derive(Debug, Clone, Default, Args)]
pub struct Options {
    #[command(flatten)]
    pub agent: AgentOptions,
    /// The model, by alias or full name [default: the CLI's own; see `sandbox doctor`]
    #[arg(long, help_heading = "Agent")]
    pub model: Option<String>,
    /// How hard the model thinks: low, medium, high, xhigh or max
    #[arg(long, help_heading = "Agent")]
    pub effort: Option<String>,
    /// The agent is this shell line; it gets the prompt on stdin and no login
    #[arg(long, value_name = "SHELL", help_heading = "Agent")]
    pub command: Option<String>,
    /// Give the agent this folder, read-only at /agent; its files are stored, and are part of the agent's identity
    #[arg(long, value_name = "DIR", value_parser = agent_files, help_heading = "Agent")]
    pub agent_files: Option<AgentFiles>,
    /// Add this Markdown file of advice to the prompt
    #[arg(long, value_name = "FILE", value_parser = skill, help_heading = "Agent")]
    pub skill: Option<Skill>,
    /// Serve evaluate, history, restore and the task's tools over MCP; `only` takes the CLI's own tools away
    #[arg(long, value_name = "HOW", num_args = 0..=1, default_missing_value = "on", help_heading = "Agent")]
    pub bridge: Option<Bridge>,
    /// Play this script in place of the model; needs no login
    #[arg(long, value_name = "FILE", help_heading = "Agent")]
    pub script: Option<PathBuf>,
    /// Send model requests, with your token, to this server in place of the vendor's
    #[arg(long, value_name = "URL", help_heading = "Agent")]
    pub upstream: Option<String>,

    /// The turns that the agent is told it has [default: 100]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), help_heading = "Budgets")]
    pub turns: Option<u32>,
    /// The turns that are enforced [default: twice --turns]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), help_heading = "Budgets")]
    pub max_turns: Option<u32>,
    /// The `max_turns` of the models that a command is swept beside. Its default time follows from it, as theirs does.
    #[arg(skip)]
    pub peers_max_turns: Option<u32>,
    /// The agent's time, such as 90s or 1h30m, not counting waits [default: --max-turns x (5m + the scorer's limit)]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, help_heading = "Budgets")]
    pub timeout: Option<Duration>,
    /// Stop once the tokens would have cost this many dollars at list price
    #[arg(long, value_name = "USD", value_parser = dollars, help_heading = "Budgets")]
    pub max_cost: Option<f64>,
    /// How many versions the agent may evaluate; only those, the seed and the last can then win
    #[arg(long, value_name = "N", help_heading = "Budgets")]
    pub max_evaluations: Option<u32>,
    /// Restart a CLI that does nothing for this long, outside tools and scoring [default: 10m]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, help_heading = "Budgets")]
    pub silence_timeout: Option<Duration>,
    /// How often in a row to try again after a transient error of the vendor's [default: 5]
    #[arg(long, value_name = "N", help_heading = "Budgets")]
    pub max_retries: Option<u32>,

    #[command(flatten)]
    pub search: SearchOptions,
    #[command(flatten)]
    pub subscription: SubscriptionOptions,
    #[command(flatten)]
    pub container: ContainerOptions,
    /// Take the best score as final, without scoring it again in a fresh container; the run is flagged
    #[arg(long, help_heading = "Container")]
    pub no_confirm: bool,
}

/// The flags that choose a CLI, and a copy of it.
#[derive(Debug, Clone, Default, Args)]
#[command(about = None, long_about = None, next_help_heading = "Agent")]
pub struct AgentOptions {
    /// claude-code, codex, command, cursor (not tested against the real CLI), or oracle for a Harbor task's own solution [default: claude-code]
    #[arg(long = "agent", value_name = "AGENT")]
    pub name: Option<String>,
    /// Fetch this version of the CLI in place of the pinned one
    #[arg(long, value_name = "VERSION")]
    pub agent_version: Option<String>,
    /// Use this binary of the CLI; for cursor, its launcher or its folder
    #[arg(long, value_name = "PATH", conflicts_with = "agent_version")]
    pub agent_path: Option<PathBuf>,
}

#[derive(Debug, Clone, Default, Args)]
#[command(next_help_heading = "Subscription")]
pub struct SubscriptionOptions {
    /// At a usage limit, end as usage_limited in place of waiting; `sandbox resume` goes on later
    #[arg(long)]
    pub no_wait: bool,
    /// Go on when the subscription is used up and further usage is paid for
    #[arg(long)]
    pub allow_overage: bool,
    /// Treat a usage window as spent at this share, such as 80%
    #[arg(long, value_name = "PERCENT", value_parser = share)]
    pub max_usage: Option<f64>,
}

#[derive(Debug, Clone, Default, Args)]
#[command(next_help_heading = "Container")]
pub struct ImageOptions {
    /// Use this task image as it is
    #[arg(long, value_name = "NAME", value_parser = image, conflicts_with = "base_image")]
    pub image: Option<String>,
    /// Build the task's packages or Dockerfile on this base
    #[arg(long, value_name = "NAME", value_parser = image)]
    pub base_image: Option<String>,
}

#[derive(Debug, Clone, Default, Args)]
#[command(next_help_heading = "Container")]
pub struct LimitOptions {
    /// The container's memory, such as 4g [default: the task's, else 80% of the machine's]
    #[arg(long, value_name = "SIZE", value_parser = memory)]
    pub memory: Option<u64>,
    /// The container's cores, such as 2 or 0.5 [default: the task's, else all]
    #[arg(long, value_name = "N", value_parser = cpus)]
    pub cpus: Option<f64>,
    /// The container's GPUs: all, none, a number, or device=0,1 [default: the task's, else none]
    #[arg(long)]
    pub gpus: Option<Gpus>,
}

#[derive(Debug, Clone, Default, Args)]
#[command(about = None, long_about = None)]
pub struct ContainerOptions {
    #[command(flatten)]
    pub images: ImageOptions,
    #[command(flatten)]
    pub limits: LimitOptions,
    /// shared lets a solution run as its scorer, so that it could read hidden files and forge its score [default: the task's, else sealed]
    #[arg(long, value_name = "HOW", help_heading = "Container")]
    pub isolation: Option<IsolationChoice>,
    /// Use no container: run the agent and the scorer as you, with all your files in reach; the run is flagged
    #[arg(long, help_heading = "Container")]
    pub local: bool,
    /// Let the container reach this host, such as example.org, *.example.org or localhost:8081; may be repeated
    #[arg(long, value_name = "HOST", value_delimiter = ',', help_heading = "Access")]
    pub allow_host: Vec<HostRule>,
    /// bridge opens the whole network; none closes what the task asks for [default: the task's, else none]
    #[arg(long, help_heading = "Access")]
    pub network: Option<Network>,
    #[command(flatten)]
    pub consent: Consent,
}

#[derive(Debug, Clone, Default, Args)]
#[command(about = None, long_about = None)]
pub struct Consent {
    /// Agree to what the task or the agent asks of the host; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',', help_heading = "Access")]
    pub grant: Vec<Grant>,
}

#[derive(Debug, Clone, Default, Args)]
pub struct ResumeOptions {
    /// Where the task is now, if it has moved
    #[arg(long, value_name = "PATH")]
    pub task: Option<PathBuf>,
    /// Where the run's script is now, if it has moved
    #[arg(long, value_name = "FILE")]
    pub script: Option<PathBuf>,
    /// The model server; one on another machine must be named again, since it gets your token
    #[arg(long, value_name = "URL")]
    pub upstream: Option<String>,
    /// How to score from here on, if the run was refused under its own isolation
    #[arg(long, value_name = "HOW")]
    pub isolation: Option<IsolationChoice>,
    #[command(flatten)]
    pub subscription: SubscriptionOptions,
    #[command(flatten)]
    pub consent: Consent,
}

impl Options {
    /// Refuses what the flags' parsers would, since the library's setters bypass them.
    pub fn check(&self) -> Result<()> {
        if self.turns == Some(0) {
            return Err(Error::usage("turns: the agent would have none").with_mend("give 1 or more"));
        }
        if self.timeout.is_some_and(|timeout| duration_of(timeout.as_secs_f64()).is_none()) {
            return Err(Error::usage("timeout: it is out of range").with_mend("use 1ms to 3650d"));
        }
        self.container.images.check()
    }
}

impl ContainerOptions {
    /// Takes each choice that `stronger` makes, and adds its hosts and grants.
    pub fn overlay(&mut self, stronger: &Self) {
        let Self { images, limits, isolation, local, allow_host, network, consent } = stronger.clone();
        if images.image.is_some() || images.base_image.is_some() {
            self.images = images;
        }
        let own = std::mem::take(&mut self.limits);
        let (memory, cpus, gpus) = (limits.memory.or(own.memory), limits.cpus.or(own.cpus), limits.gpus.or(own.gpus));
        self.limits = LimitOptions { memory, cpus, gpus };
        self.isolation = isolation.or(self.isolation);
        self.network = network.or(self.network);
        self.local |= local;
        self.allow_host.extend(allow_host);
        self.consent.grant.extend(consent.grant);
    }
}

impl ImageOptions {
    pub fn check(&self) -> Result<()> {
        if self.image.is_some() && self.base_image.is_some() {
            return Err(Error::usage("base_image cannot apply, because image is used as it is")
                .with_mend("give only one of them"));
        }
        self.image.iter().chain(&self.base_image).try_for_each(|name| rules::image(name).map(drop))
    }

    pub fn choice(&self) -> ImageChoice {
        ImageChoice { image: self.image.clone(), base_image: self.base_image.clone() }
    }
}

/// Words an error as one line, for clap to show after the flag's name.
fn for_flag<T>(checked: Result<T>) -> Result<T, String> {
    checked.map_err(|error| {
        text::printable(
            &error.mend().map_or_else(|| error.cause().to_owned(), |mend| format!("{}; {mend}", error.cause())),
        )
    })
}

pub fn skill(path: &str) -> Result<Skill, String> {
    for_flag(task::read_skill(path.as_ref()))
}

fn agent_files(path: &str) -> Result<AgentFiles, String> {
    for_flag(task::agent_files::read(path.as_ref()))
}

pub fn image(text: &str) -> Result<String, String> {
    for_flag(rules::image(text))
}

fn memory(text: &str) -> Result<u64, String> {
    for_flag(rules::memory(text))
}

fn cpus(text: &str) -> Result<f64, String> {
    for_flag(rules::cpus(text.parse().map_err(|_| "write it like 2 or 0.5")?))
}

fn dollars(text: &str) -> Result<f64, String> {
    let amount = text.trim_start_matches('$').parse().ok().filter(|amount: &f64| amount.is_finite() && *amount > 0.0);
    amount.ok_or_else(|| "give an amount above 0, like 2.50".into())
}

/// Reads `80%`, `80` or `0.8`. A bare 1 could mean either 1% or 100%, so it is refused.
fn share(text: &str) -> Result<f64, String> {
    let number: f64 = text.trim_end_matches('%').trim().parse().unwrap_or(f64::NAN);
    let share = if text.ends_with('%') || number > 1.0 { number / 100.0 } else { number };
    let is_sound = share > 0.0 && share <= 1.0 && (text.ends_with('%') || number != 1.0);
    is_sound.then_some(share).ok_or_else(|| "give a share from 1% to 100%, like 80%".into())
}
