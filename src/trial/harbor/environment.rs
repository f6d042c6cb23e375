//! What a Harbor task's containers are made from: the agent's, and the verifier's if that is separate.

use std::sync::Arc;

use super::artifacts::MAX_BYTES;
use super::container::{HarborContainer, folder, task_files};
use crate::config::forwarded_value;
use crate::container::{Container, ContainerRequest};
use crate::domain::harbor::Harbor;
use crate::domain::{ContainerSettings, Egress, Error, Result, Task};
use crate::environment::{Images, RunContext, TaskEnvironment};
use crate::runtime::ConnectionSink;
use crate::runtime::archive::Entry;

pub const TESTS: &str = "/tests";

pub struct HarborEnvironment {
    pub harbor: Harbor,
    /// Whether the agent is the task's own solution.
    pub is_oracle: bool,
    /// The agent's container. Its accounts are the agent's, each collect hook's, and last the verifier's if that
    /// works here.
    pub main: HarborContainer,
    /// The verifier's container, if it has one of its own.
    pub separate: Option<HarborContainer>,
}

/// A running container that the agent or the tests work in.
pub struct StartedContainer {
    pub container: Arc<Container>,
    /// The files that the image had in `/tests`, read before the agent could change them.
    pub image_tests: Vec<Entry>,
}

impl HarborEnvironment {
    pub async fn new(
        images: &Images,
        task: &Task,
        harbor: &Harbor,
        settings: &ContainerSettings,
        is_oracle: bool,
        context: &RunContext,
    ) -> Result<Self> {
        let built = images.built.as_ref().ok_or_else(|| Error::usage("a Harbor task needs a container"))?;
        let for_phase =
            |phase| ContainerSettings { egress: egress_of_phase(settings, task, phase), ..settings.clone() };
        let mut environment = TaskEnvironment::new(images, task, &for_phase(&harbor.agent.egress), context).await?;
        if is_oracle {
            environment.agent_variables.extend(oracle_variables(harbor, task)?);
        }
        let verifier = harbor.verifier.user.as_deref();
        let mut users = vec![harbor.agent.user.as_deref()];
        users.extend(harbor.collect.iter().map(|hook| hook.user.as_deref()));
        users.extend(harbor.separate.is_none().then_some(verifier));
        let (engine, workdir) = (&built.engine, harbor.workdir.as_deref());
        let main = HarborContainer::new(engine, environment, &built.task, workdir, &users, settings.root).await?;

        let mut separate = None;
        if let Some(own) = &harbor.separate {
            let (mut settings, mut task) = (for_phase(&harbor.verifier.egress), task.clone());
            settings.memory = own.memory.or(settings.memory);
            settings.cpus = own.cpus.or(settings.cpus);
            if own.has_own_settings {
                task.environment.env.clear();
                task.environment.forwarded.retain(|variable| variable.scorer_only);
            }
            let environment = TaskEnvironment::new(images, &task, &settings, context).await?;
            let workdir = if own.has_own_settings { own.workdir.as_deref() } else { workdir };
            let image = built.verifier.as_ref().unwrap_or(&built.task);
            separate =
                Some(HarborContainer::new(engine, environment, image, workdir, &[verifier], settings.root).await?);
        }
        Ok(Self { harbor: harbor.clone(), is_oracle, main, separate })
    }

    pub fn task(&self) -> &Task {
        &self.main.environment.task
    }

    pub fn containers(&self) -> impl Iterator<Item = &HarborContainer> {
        [&self.main].into_iter().chain(&self.separate)
    }

    /// Starts the agent's container. It holds `solution/` only for the oracle, and the CLI only if it has a gateway.
    pub async fn start(&self, with_solution: bool, gateway: Option<ConnectionSink>) -> Result<StartedContainer> {
        let (user, mut files) = (self.main.worker().user, Vec::new());
        if self.harbor.copies_environment {
            files.extend(task_files(self.task(), "environment", &self.main.workdir, user));
        }
        if with_solution {
            files.push(folder("/solution", user));
            files.extend(task_files(self.task(), "solution", "/solution", user));
        }
        let built = self.main.environment.images.built.as_ref().filter(|_| gateway.is_some());
        let mounts = Vec::from_iter(built.and_then(|built| built.cli_mount.clone()));
        let request = ContainerRequest { files, mounts, gateway, ..ContainerRequest::default() };
        let container = Arc::new(self.main.start(request).await?);
        let image_tests = if self.separate.is_none() { container.get(TESTS, MAX_BYTES).await? } else { Vec::new() };
        Ok(StartedContainer { container, image_tests })
    }

    pub fn agent_variables(&self) -> Vec<(String, String)> {
        self.task().environment.env.clone().into_iter().chain(self.main.environment.agent_variables.clone()).collect()
    }
}

/// Returns the variables that the task's own solution has besides an agent's.
pub fn oracle_variables(harbor: &Harbor, task: &Task) -> Result<Vec<(String, String)>> {
    let mut variables = vec![("DEBIAN_FRONTEND".to_owned(), "noninteractive".to_owned())];
    if let Some(oracle) = &harbor.oracle {
        variables.extend(oracle.env.clone());
        for variable in &oracle.forwarded {
            variables.push((variable.name.clone(), forwarded_value(variable, &task.name)?));
        }
    }
    Ok(variables)
}

/// Returns what the trial may reach, less what the task asks for only in its other phase.
fn egress_of_phase(settings: &ContainerSettings, task: &Task, phase: &Egress) -> Egress {
    let (allowed, asked) = (&settings.egress, &task.environment.egress);
    let hosts = allowed.hosts.iter().filter(|rule| phase.hosts.contains(rule) || !asked.hosts.contains(rule));
    Egress { open: allowed.open && (phase.open || !asked.open), hosts: hosts.cloned().collect() }
}
