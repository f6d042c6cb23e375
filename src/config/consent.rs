//! Checks that the user has agreed to all that a task or an agent asks of the host.

use super::options::Consent;
use crate::agent;
use crate::domain::{Egress, Error, Forwarded, Grant, Result, Settings, Task, TaskMount, text};

impl Consent {
    /// Refuses unless the user has granted `egress`, `local` and all else that `task` needs. The error names all that
    /// is missing.
    pub fn check(&self, task: &Task, egress: &Egress, local: bool) -> Result<()> {
        // Harbor opens the network by default, so most of its tasks ask for what they never use.
        let without = if task.harbor().is_some() { " (a new run does without it under --network none)" } else { "" };
        let network =
            egress.describe().filter(|_| !local).map(|what| (Grant::Network, format!("to reach {what}{without}")));
        let needs = network
            .into_iter()
            .chain(task.needs())
            .chain(local.then(|| (Grant::Local, "to run as you, with no container".into())));
        let (mut grants, reasons): (Vec<_>, Vec<_>) = needs.filter(|(grant, _)| !self.grant.contains(grant)).unzip();
        if grants.is_empty() {
            task.host_variables().try_for_each(|variable| forwarded_value(variable, &task.name).map(drop))?;
            return check_mounts(task);
        }
        grants.dedup();
        let reasons: String = reasons.iter().map(|reason| format!("\n  - {}", text::one_line(reason, 2000))).collect();
        let names = grants.iter().map(ToString::to_string).collect::<Vec<_>>().join(",");
        Err(Error::usage(format!("{} asks this of your machine:{reasons}", task.name))
            .with_mend(format!("if you trust it with that, give --grant {names}")))
    }

    /// Refuses a CLI that bypasses the gateway, unless the user lets the agent have the login's token.
    pub fn check_agent(&self, settings: &Settings) -> Result<()> {
        let bypasses_gateway = agent::named(&settings.agent).is_some_and(|cli| cli.route().direct().is_some());
        if !bypasses_gateway || self.grant.contains(&Grant::Token) {
            return Ok(());
        }
        Err(Error::usage(format!(
            "{} does not use the gateway, so the agent can read your token, reach the vendor with it, and leave it in \
             the run's files",
            settings.agent
        ))
        .with_mend(
            "if you trust the agent and the task with it, give --grant token, and use a key that you can revoke",
        ))
    }
}

/// Reads a forwarded variable from the host's environment.
pub fn forwarded_value(variable: &Forwarded, task: &str) -> Result<String> {
    std::env::var(&variable.from).ok().or(variable.default.clone()).ok_or_else(|| {
        Error::usage(format!("{task} forwards ${}, which is not set", variable.from)).with_mend("export it")
    })
}

fn check_mounts(task: &Task) -> Result<()> {
    let missing = task.environment.mounts.iter().filter_map(TaskMount::host_path).find(|path| !path.exists());
    missing.map_or(Ok(()), |path| {
        Err(Error::usage(format!("{} mounts {}, which does not exist", task.name, path.display()))
            .with_mend("put the data there, or correct the task's `mounts`"))
    })
}
