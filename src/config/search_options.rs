//! The flags of a long search. A field's comment is its flag's help.

use std::path::PathBuf;

use clap::Args;
use serde::Deserialize;

use crate::task::Document;

pub(super) const MAX_TEAM_SIZE: u32 = 64;

#[derive(Debug, Clone, Default, Args)]
#[command(about = None, long_about = None, next_help_heading = "Search")]
pub struct SearchOptions {
    /// Continue an agent that stops with budget left; needs a budget, such as --timeout
    #[arg(long)]
    pub keep_going: bool,
    /// Stop after this many scored versions with no new best
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub patience: Option<u32>,
    /// Stop once this score is confirmed
    #[arg(long, value_name = "SCORE", value_parser = finite)]
    pub target: Option<f64>,
    /// Run this many agents, each in its own container, that see each other's best
    #[arg(long, value_name = "N", value_parser = team_size)]
    pub team: Option<u32>,
    /// A member of the team: AGENT[:MODEL], or a map like '{command: ./search}'; may be repeated
    #[arg(long = "member", value_name = "AGENT", value_parser = member)]
    pub members: Vec<MemberOptions>,
}

/// What sets a member apart from the other flags.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MemberOptions {
    pub(super) agent: Option<String>,
    pub(super) agent_version: Option<String>,
    pub(super) model: Option<String>,
    pub(super) effort: Option<String>,
    pub(super) command: Option<String>,
    pub(super) script: Option<PathBuf>,
}

fn finite(text: &str) -> Result<f64, String> {
    text.parse().ok().filter(|score: &f64| score.is_finite()).ok_or_else(|| "give a number".into())
}

fn team_size(text: &str) -> Result<u32, String> {
    let size = text.parse().ok().filter(|size| (1..=MAX_TEAM_SIZE).contains(size));
    size.ok_or_else(|| format!("a team has 1 to {MAX_TEAM_SIZE} members"))
}

fn member(text: &str) -> Result<MemberOptions, String> {
    if text.trim_start().starts_with('{') {
        return Document::of_text("--member", text).parse().map_err(|error| error.cause().to_owned());
    }
    let (agent, model) = text.split_once(':').map_or((text, None), |(agent, model)| (agent, Some(model.into())));
    Ok(MemberOptions { agent: Some(agent.into()), model, ..MemberOptions::default() })
}
