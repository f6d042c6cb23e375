//! What a Harbor task's containers are made from: the agent's, and the verifier's if that is separate.

use std::sync::Arc;

use super::artifacts::MAX_BYTES;
use super::container::{HarborContainer, task_files};
use super::process::until_healthy;
use super::services::{Saved, Services};
use crate::config::forwarded_value;
use crate::container::{Container, ContainerRequest};
use crate::domain::harbor::Harbor;
use crate::domain::service::{Healthcheck, MAIN, Service};
use crate::domain::{ContainerSettings, Egress, Error, Result, Task};
use crate::environment::{Images, RunContext, TaskEnvironment};
use crate::runtime::ConnectionSink;
use crate::runtime::archive::Entry;

pub const TESTS: &str = "/tests";
pub const GRANT_ROOT: &str =
    "Harbor runs this task as root; if you trust it with that, start a new run with --grant root";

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
    /// That container and the services beside it.
    pub services: Services,
    /// The files that the image had in `/tests`, read before the agent could change them.
    pub image_tests: Vec<Entry>,
}

impl StartedContainer {
    /// Starts a container with its services, and reads the image's tests if they may run there.
    pub async fn start(
        kind: &HarborContainer,
        services: &[Service],
        request: ContainerRequest,
        saved: Saved<'_>,
        runs_tests: bool,
    ) -> Result<Self> {
        let (services, container) = Box::pin(Services::start(kind, services, request, saved)).await?;
        let mut started = Self { container, services, image_tests: Vec::new() };
        if runs_tests {
            match started.container.get(TESTS, MAX_BYTES).await {
                Ok(tests) => started.image_tests = tests,
                Err(error) => {
                    started.remove().await;
                    return Err(error);
                }
            }
        }
        Ok(started)
    }

    pub async fn remove(&self) {
        self.services.remove().await;
    }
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
        users.extend(harbor.collect.iter().map(|hook| hook.user.as_deref().filter(|_| hook.service.is_none())));
        users.extend(harbor.separate.is_none().then_some(verifier));
        let (workdir, plain) = (harbor.workdir.as_deref(), Service::default());
        let service = harbor.services.iter().find(|service| service.name == MAIN).unwrap_or(&plain);
        let main = HarborContainer::new(environment, (&built.task, service), workdir, &users, settings.root).await?;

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
                Some(HarborContainer::new(environment, (image, &plain), workdir, &[verifier], settings.root).await?);
        }
        Ok(Self { harbor: harbor.clone(), is_oracle, main, separate })
    }

    pub fn task(&self) -> &Task {
        &self.main.environment.task
    }

    pub fn containers(&self) -> impl Iterator<Item = &HarborContainer> {
        [&self.main].into_iter().chain(&self.separate)
    }

    /// Starts the agent's container and its services. It holds the CLI only if it has a gateway.
    pub async fn start(&self, gateway: Option<ConnectionSink>, saved: Saved<'_>) -> Result<StartedContainer> {
        let mut files = Vec::new();
        if self.harbor.copies_environment && saved.is_none() {
            files.extend(task_files(self.task(), "environment", &self.main.workdir, self.main.worker().user));
        }
        let built = self.main.environment.images.built.as_ref().filter(|_| gateway.is_some());
        let mounts = Vec::from_iter(built.and_then(|built| built.cli_mount.clone()));
        let shared = Vec::from_iter(built.and(self.main.environment.agent_files.clone()).filter(|_| saved.is_none()));
        let request = ContainerRequest { shared, files, mounts, gateway, ..ContainerRequest::default() };
        // A saved container's `/tests` may be the agent's work.
        let runs_tests = self.separate.is_none() && saved.is_none();
        let started = StartedContainer::start(&self.main, &self.harbor.services, request, saved, runs_tests).await;
        let mut started = started.map_err(|error| self.naming_grant(error))?;
        let ready = async {
            if self.separate.is_none() && saved.is_some() {
                started.image_tests = self.read_image_tests().await?;
            }
            let healthy = self.until_healthy(&started, self.harbor.healthcheck.as_ref()).await;
            healthy.map_err(|error| self.naming_grant(error.about("the task's container")))
        };
        match ready.await {
            Ok(()) => Ok(started),
            Err(error) => {
                started.remove().await;
                Err(error)
            }
        }
    }

    async fn read_image_tests(&self) -> Result<Vec<Entry>> {
        let container = self.main.start(ContainerRequest::default()).await?;
        let tests = container.get(TESTS, MAX_BYTES).await;
        container.remove().await;
        tests
    }

    /// Waits until a health check of `task.toml` passes.
    pub async fn until_healthy(&self, started: &StartedContainer, check: Option<&Healthcheck>) -> Result<()> {
        let Some(check) = check else { return Ok(()) };
        let account = self.main.owner.as_ref().unwrap_or(self.main.worker());
        let (program, main) = (self.main.program(account, "", &self.agent_variables()), started.services.get(MAIN)?);
        until_healthy((&started.container, account.user, &program), check, main.process.as_ref()).await
    }

    /// Whether uid 1000 does something that root would do under Harbor.
    pub fn replaces_root(&self) -> bool {
        self.containers().any(HarborContainer::replaces_root)
    }

    /// Names the grant as the fix for an error that may come from the lack of root.
    pub fn naming_grant(&self, error: Error) -> Error {
        if self.replaces_root() && error.mend().is_none() { error.with_mend(GRANT_ROOT) } else { error }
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
