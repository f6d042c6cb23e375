//! Refuses the flags that cannot apply to a Harbor task, and resolves those that apply only to one.

use super::consent::forwarded_value;
use super::options::{Consent, ContainerOptions, Options};
use crate::agent;
use crate::domain::harbor::McpTransport;
use crate::domain::{Error, Grant, Result, Task};
use crate::record::State;

/// The name of the agent that runs a Harbor task's own solution.
pub const ORACLE: &str = "oracle";
pub const SOLVE: &str = "/solution/solve.sh";

pub fn check_container(options: &ContainerOptions, task: &Task) -> Result<()> {
    refuse(task, [("--local", options.local), ("--isolation", options.isolation.is_some())])
}

/// Returns the options with `--agent oracle` turned into a command of the task's own.
pub fn resolve(task: &Task, options: &Options) -> Result<Options> {
    refuse(
        task,
        [
            ("--no-confirm", options.no_confirm),
            ("--bridge", options.bridge.is_some()),
            ("--max-evaluations", options.max_evaluations.is_some()),
            ("--keep-going", options.search.keep_going),
            ("--patience", options.search.patience.is_some()),
            ("--target", options.search.target.is_some()),
            ("--team", options.search.team.is_some()),
            ("--member", !options.search.members.is_empty()),
        ],
    )?;
    let mut servers = task.harbor().into_iter().flat_map(|harbor| &harbor.mcp_servers);
    let cli = options.agent.name.as_deref().and_then(agent::named).filter(|cli| !cli.supports_sse());
    if let Some((server, cli)) = servers.find(|it| matches!(it.transport, McpTransport::Sse { .. })).zip(cli) {
        return Err(Error::usage(format!(
            "{} cannot reach the MCP server {}, whose transport is sse",
            cli.name(),
            server.name
        ))
        .with_mend("choose another agent, or serve it as streamable-http"));
    }
    if options.agent.name.as_deref() != Some(ORACLE) {
        return Ok(options.clone());
    }
    if options.command.is_some() {
        return Err(Error::usage("--command cannot apply to --agent oracle").with_mend("give only one of them"));
    }
    if options.skill.is_some() {
        return Err(Error::usage("--skill cannot apply to --agent oracle, which reads no prompt")
            .with_mend("remove it; in a sweep, give that entry `skill: null`"));
    }
    check_oracle(task, &options.container.consent)?;
    Ok(Options { command: Some(format!("exec bash -c {SOLVE}")), ..options.clone() })
}

/// Refuses to run the oracle if there is none, or if it asks for variables that were not granted.
pub fn check_oracle(task: &Task, consent: &Consent) -> Result<()> {
    let oracle = task.harbor().and_then(|harbor| harbor.oracle.as_ref()).ok_or_else(|| {
        Error::usage(format!("--agent oracle runs a Harbor task's solution/solve.sh, and {} has none", task.name))
            .with_mend("choose another agent")
    })?;
    oracle.forwarded.iter().try_for_each(|variable| match consent.grant.contains(&Grant::Env) {
        true => forwarded_value(variable, &task.name).map(drop),
        false => Err(Error::usage(format!("the solution of {} asks for your ${}", task.name, variable.from))
            .with_mend("if you trust it with that, give --grant env")),
    })
}

/// Refuses a run whose grants have not been given again.
pub fn check_resumed(state: &State, task: &Task, consent: &Consent) -> Result<()> {
    if state.start.settings.conditions.root && !consent.grant.contains(&Grant::Root) {
        return Err(Error::usage("this run had root").with_mend("if you trust the task with that, give --grant root"));
    }
    if state.start.settings.agent == ORACLE { check_oracle(task, consent) } else { Ok(()) }
}

fn refuse<const N: usize>(task: &Task, flags: [(&str, bool); N]) -> Result<()> {
    flags.into_iter().find(|(_, is_given)| *is_given && task.harbor().is_some()).map_or(Ok(()), |(flag, _)| {
        Err(Error::usage(format!("{flag} cannot apply to a Harbor task, whose tests run once, on its container"))
            .with_mend("remove it"))
    })
}
