//! Decides which flags reach the optimizer. A field's comment is its flag's help.

use std::path::PathBuf;

use clap::Args;

use crate::agent::{self, CLIS, Supplier};
use crate::config::options::image;
use crate::config::{AgentOptions, ImageOptions, Options};
use crate::domain::{Error, Result, units};

const DEFAULT_EVIDENCE_BYTES: usize = 200 << 10;
/// Codex takes no prompt of more than 1,048,576 characters.
const EVIDENCE_BYTES: std::ops::RangeInclusive<u64> = 16 << 10..=800 << 10;

/// The flags of `run` that a command with an optimizer takes.
#[derive(Debug, Clone, Default, Args)]
#[command(about = None, long_about = None, next_help_heading = "Agent")]
pub struct SharedOptions {
    #[command(flatten)]
    agent: AgentOptions,
    /// The model, by alias or full name [default: the CLI's own; see `sandbox doctor`]
    #[arg(long)]
    model: Option<String>,
    /// How hard the model thinks: low, medium, high, xhigh or max
    #[arg(long)]
    effort: Option<String>,
    /// Play this script in place of the model; needs no login
    #[arg(long, value_name = "FILE", conflicts_with = "upstream")]
    script: Option<PathBuf>,
    /// Send model requests, with your token, to this server in place of the vendor's
    #[arg(long, value_name = "URL")]
    upstream: Option<String>,
    /// How often in a row to try again after a transient error of the vendor's [default: 5]
    #[arg(long, value_name = "N")]
    max_retries: Option<u32>,
}

impl SharedOptions {
    /// Returns `weaker` with each choice that these flags make.
    pub fn over(self, mut weaker: Options) -> Options {
        let Self { agent, model, effort, script, upstream, max_retries } = self;
        if agent.agent_version.is_some() || agent.agent_path.is_some() {
            weaker.agent.agent_version = agent.agent_version;
            weaker.agent.agent_path = agent.agent_path;
        }
        if script.is_some() || upstream.is_some() {
            weaker.script = script;
            weaker.upstream = upstream;
        }
        weaker.agent.name = agent.name.or(weaker.agent.name);
        let (model, effort) = (model.or(weaker.model), effort.or(weaker.effort));
        Options { model, effort, max_retries: max_retries.or(weaker.max_retries), ..weaker }
    }
}

#[derive(Debug, Clone, Default, Args)]
#[command(about = None, long_about = None, next_help_heading = "Optimizer")]
pub struct OptimizerOptions {
    /// claude-code or codex [default: --agent]
    #[arg(long, value_name = "AGENT")]
    pub optimizer_agent: Option<String>,
    /// Its model [default: its CLI's own; see `sandbox doctor`]
    #[arg(long, value_name = "MODEL")]
    pub optimizer_model: Option<String>,
    /// How hard it thinks
    #[arg(long, value_name = "EFFORT")]
    pub optimizer_effort: Option<String>,
    /// Play this script in place of its model [default: --script]
    #[arg(long, value_name = "FILE", conflicts_with = "optimizer_upstream")]
    pub optimizer_script: Option<PathBuf>,
    /// Send its requests, with your token, to this server [default: --upstream, if the CLI is the same]
    #[arg(long, value_name = "URL")]
    pub optimizer_upstream: Option<String>,
    /// The image of its container [default: --image or --base-image, else python:3.11-slim]
    #[arg(long, value_name = "NAME", value_parser = image)]
    pub optimizer_image: Option<String>,
    /// The most that it is shown of trials at once, from 16k to 800k [default: 200k]
    #[arg(long, value_name = "SIZE", value_parser = evidence_size)]
    pub evidence_size: Option<usize>,
}

fn evidence_size(text: &str) -> Result<usize, String> {
    let bytes = units::parse_size(text)?;
    EVIDENCE_BYTES.contains(&bytes).then_some(bytes as usize).ok_or_else(|| "give 16k to 800k".into())
}

impl OptimizerOptions {
    /// Takes from `weaker` each choice that is not made here.
    pub fn or(self, weaker: Self) -> Self {
        let keeps_source = self.optimizer_script.is_some() || self.optimizer_upstream.is_some();
        Self {
            optimizer_agent: self.optimizer_agent.or(weaker.optimizer_agent),
            optimizer_model: self.optimizer_model.or(weaker.optimizer_model),
            optimizer_effort: self.optimizer_effort.or(weaker.optimizer_effort),
            optimizer_script: if keeps_source { self.optimizer_script } else { weaker.optimizer_script },
            optimizer_upstream: if keeps_source { self.optimizer_upstream } else { weaker.optimizer_upstream },
            optimizer_image: self.optimizer_image.or(weaker.optimizer_image),
            evidence_size: self.evidence_size.or(weaker.evidence_size),
        }
    }

    pub(super) fn max_evidence_bytes(&self) -> usize {
        self.evidence_size.unwrap_or(DEFAULT_EVIDENCE_BYTES)
    }

    /// Returns the optimizer's options. It never gets the target's model, effort or access.
    pub(super) fn route(&self, shared: &Options) -> Result<Options> {
        let is_command = shared.command.is_some();
        let shared_name = shared.agent.name.as_deref().filter(|_| !is_command).unwrap_or(CLIS[0].name());
        let name = self.optimizer_agent.as_deref().unwrap_or(shared_name);
        if agent::named(name).is_none_or(|cli| cli.capabilities().tools_off == Supplier::Nobody) {
            return Err(no_model());
        }
        // A copy of a CLI, and a server that gets its token, belong to that CLI.
        let is_alike = name == shared_name || is_command;
        let copy = if is_alike { shared.agent.clone() } else { AgentOptions::default() };
        let (script, upstream) = match (&self.optimizer_script, &self.optimizer_upstream) {
            (None, None) => (shared.script.clone(), shared.upstream.clone().filter(|_| is_alike)),
            (script, upstream) => (script.clone(), upstream.clone()),
        };
        let mut options = Options {
            agent: AgentOptions { name: Some(name.to_owned()), ..copy },
            model: self.optimizer_model.clone(),
            effort: self.optimizer_effort.clone(),
            script,
            upstream,
            max_turns: Some(1),
            silence_timeout: shared.silence_timeout,
            max_retries: shared.max_retries,
            subscription: shared.subscription.clone(),
            ..Options::default()
        };
        let ImageOptions { image, base_image } = shared.container.images.clone();
        options.container.images.image = self.optimizer_image.clone().or(image).or(base_image);
        Ok(options)
    }
}

pub(super) fn no_model() -> Error {
    Error::usage("the optimizer must be Claude Code or Codex, which can be run with no tools")
        .with_mend("give --optimizer-agent claude-code or --optimizer-agent codex")
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::config;

    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        shared: Options,
        #[command(flatten)]
        own: OptimizerOptions,
    }

    fn routed(line: &str) -> Result<Options> {
        let flags = Flags::parse_from(["tune"].into_iter().chain(line.split_whitespace()));
        flags.own.route(&flags.shared)
    }

    #[test]
    fn the_agent_sets_both_roles_and_the_optimizers_flags_win_even_at_their_defaults() {
        for (line, expected) in [
            ("", "claude-code claude-sonnet-5-6 -"),
            ("--agent codex", "codex gpt-6.1-sol -"),
            ("--model opus --effort max", "claude-code claude-sonnet-5-6 -"),
            ("--agent codex --model gpt-5.5 --optimizer-agent claude-code", "claude-code claude-sonnet-5-6 -"),
            ("--model opus --optimizer-model claude-sonnet-5-6", "claude-code claude-sonnet-5-6 -"),
            ("--effort low --optimizer-agent codex --optimizer-effort ultra", "codex gpt-6.1-sol ultra"),
            ("--command true", "claude-code claude-sonnet-5-6 -"),
            ("--agent cursor --optimizer-agent codex", "codex gpt-6.1-sol -"),
        ] {
            let settings = config::settings_without_task(&routed(line).unwrap()).unwrap();
            let (model, effort) = (settings.model.unwrap(), settings.effort.unwrap_or("-".into()));
            assert_eq!(format!("{} {model} {effort}", settings.agent), expected, "{line}");
        }
        for line in ["--agent cursor", "--optimizer-agent command", "--optimizer-agent codx"] {
            assert_eq!(routed(line).unwrap_err(), no_model(), "{line}");
        }
    }

    #[test]
    fn another_clis_server_and_copy_and_the_targets_access_stay_with_the_target() {
        let target = "--upstream http://localhost:1 --agent-version 1.0.0 --network bridge --local --no-wait";
        let same = routed(target).unwrap();
        assert!(same.upstream.is_some() && same.agent.agent_version.is_some() && same.subscription.no_wait);
        assert!(same.container.network.is_none() && !same.container.local);
        let other = routed(&format!("{target} --optimizer-agent codex")).unwrap();
        assert_eq!((other.upstream, other.agent.agent_version), (None, None));
        assert!(routed("--script a --optimizer-agent codex").unwrap().script.is_some());
        assert!(routed("--script a --optimizer-upstream http://localhost:1").unwrap().script.is_none());
    }
}
