//! Loads the `[[steps]]` of a multi-step task.

use super::contents;
use super::manifest::{MinReward, PhaseTable, StepTable, TaskToml};
use super::values::{self, at, optional, unsupported};
use crate::domain::harbor::Step;
use crate::domain::service::Service;
use crate::domain::{Error, Result};
use crate::task::folder::Folder;
use crate::task::rules;

pub fn load(manifest: &TaskToml, folder: &Folder, services: &[Service]) -> Result<Vec<Step>> {
    let mut steps: Vec<Step> = Vec::new();
    for written in &manifest.steps {
        let name = at("steps.name", values::name(&written.name, "-_."))?;
        if steps.iter().any(|step| step.name == name) {
            return Err(Error::usage(format!("two steps are named {name}")).with_mend("rename one"));
        }
        steps.push(at(&format!("the step {name}"), step(written, manifest, folder, services))?);
    }
    Ok(steps)
}

fn step(written: &StepTable, manifest: &TaskToml, folder: &Folder, services: &[Service]) -> Result<Step> {
    check_as_task("agent", &written.agent, &manifest.agent)?;
    check_as_task("verifier", &written.verifier, &manifest.verifier)?;
    let (verifier_env, from_host) = values::variables("verifier", &written.verifier.env, true)?;
    if let Some(variable) = from_host.first() {
        return Err(Error::usage(format!("verifier.env.{} takes a variable of yours for one step", variable.name))
            .with_mend("move it to the task's own [verifier.env]"));
    }
    let agent_timeout = optional("agent.timeout_sec", &written.agent.timeout_sec, rules::duration)?;
    Ok(Step {
        name: written.name.clone(),
        instruction: contents::instruction(folder, &format!("steps/{}/instruction.md", written.name))?,
        agent_timeout: agent_timeout.or(optional("agent.timeout_sec", &manifest.agent.timeout_sec, rules::duration)?),
        verifier_timeout: optional("verifier.timeout_sec", &written.verifier.timeout_sec, rules::duration)?,
        verifier_env,
        min_reward: match &written.min_reward {
            None => Default::default(),
            Some(MinReward::One(least)) => [("reward".to_owned(), *least)].into(),
            Some(MinReward::Many(each)) => each.clone(),
        },
        healthcheck: at("healthcheck", written.healthcheck.as_ref().map(values::healthcheck).transpose())?,
        artifacts: at("artifacts", written.artifacts.iter().map(|it| values::artifact(it, services)).collect())?,
    })
}

/// Refuses a step that would need another user, network or container than the task has.
fn check_as_task(table: &str, step: &PhaseTable, task: &PhaseTable) -> Result<()> {
    let user = |phase: &PhaseTable| phase.user.as_ref().map(|user| user.text());
    let differences = [
        ("user", step.user.is_some() && user(step) != user(task)),
        ("network_mode", step.network_mode.is_some() && step.network_mode != task.network_mode),
        ("allowed_hosts", step.allowed_hosts.is_some()),
        ("environment_mode", step.environment_mode.is_some() && step.environment_mode != task.environment_mode),
        ("environment", step.environment.is_some()),
        ("collect", !step.collect.is_empty()),
    ];
    let found = differences.into_iter().find(|(_, differs)| *differs);
    found.map_or(Ok(()), |(key, _)| Err(unsupported(&format!("{table}.{key}: this is a setting for one step alone"))))
}
