//! Runs the agent's container with the services beside it, as `docker compose up --wait` would.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;

use super::account::Account;
use super::container::{HarborContainer, ROOT_CAPABILITIES, folder, guest, read_user_files, task_files};
use super::process::{Process, until_healthy};
use crate::config::forwarded_value;
use crate::container::{Container, ContainerFactory, ContainerRequest, Limits, Program, stopped_from_outside};
use crate::domain::harbor::{Snapshots, names_root};
use crate::domain::service::{Condition, Healthcheck, MAIN, Service, VolumeSource};
use crate::domain::{Error, Result};
use crate::image::{self, host_trust};
use crate::record::harbor::volumes_folder;
use crate::runtime::{Attachment, ImageInfo, Mount, MountSource, Transient, User, allocation, archive};

/// The agent's container prints this once its entry point has done its work, and runs the command.
const HANDED_OVER: &str = "sandbox: the entry point has started its command";
/// An entry point that never runs the command, such as a server, gets this long to fail.
const HAND_OVER_LIMIT: Duration = Duration::from_secs(5);
const COMPLETION_LIMIT: Duration = Duration::from_secs(1800);

/// The saved containers to start from, and the run directory that holds their volumes.
pub type Saved<'a> = Option<(&'a Snapshots, &'a Path)>;

/// Running containers, with their networks and volumes. Call [`Services::remove`] when done.
#[derive(Default)]
pub struct Services {
    members: BTreeMap<String, Member>,
    /// The networks and the volumes, by their names in the Compose file.
    networks: BTreeMap<String, Transient>,
    volumes: BTreeMap<String, Transient>,
}

pub struct Member {
    pub container: Arc<Container>,
    pub user: User,
    /// The entry point with its command, which is empty if there is none to run.
    pub program: Program,
    healthcheck: Option<Healthcheck>,
    pub process: Option<Process>,
}

impl Services {
    /// Starts `kind` with all that `request` asks for, as the service `main` of `services`, and waits until all are ready.
    pub async fn start(
        kind: &HarborContainer,
        services: &[Service],
        request: ContainerRequest,
        saved: Saved<'_>,
    ) -> Result<(Self, Arc<Container>)> {
        let (mut this, alone) = (Self::default(), [Service { name: MAIN.into(), ..Service::default() }]);
        let services = if services.is_empty() { &alone } else { services };
        let start = async {
            for service in services {
                let is_main = service.name == MAIN;
                let own = if is_main { request.clone() } else { ContainerRequest::default() };
                let request = this.complete(kind, service, services.len() > 1, own, saved).await?;
                let member = match is_main {
                    true => Box::pin(start_main(kind, service, request)).await,
                    false => Box::pin(start_other(kind, service, request)).await,
                };
                this.members.insert(service.name.clone(), member?);
            }
            Box::pin(this.launch(services, saved.is_some())).await?;
            Ok(this.get(MAIN)?.container.clone())
        };
        match start.await {
            Ok(main) => Ok((this, main)),
            Err(error) => {
                this.remove().await;
                Err(error)
            }
        }
    }

    /// Adds a service's networks, volumes and saved state to `request`, and creates those that are missing.
    async fn complete(
        &mut self,
        kind: &HarborContainer,
        service: &Service,
        has_neighbours: bool,
        mut request: ContainerRequest,
        saved: Saved<'_>,
    ) -> Result<ContainerRequest> {
        let (containers, task) = (&kind.environment.containers, &kind.environment.task);
        for network in service.networks.iter().filter(|_| has_neighbours) {
            let is_internal = network.is_internal || !containers.access.bridge;
            if !self.networks.contains_key(&network.name) {
                self.networks
                    .insert(network.name.clone(), Transient::network(containers.engine()?, is_internal).await?);
            }
            let (network, aliases) = (self.networks[&network.name].name.clone(), network.aliases.clone());
            request.networks.push(Attachment { network, aliases, is_internal });
        }
        for volume in &service.volumes {
            match &volume.source {
                VolumeSource::Named(name) => {
                    if !self.volumes.contains_key(name) {
                        self.volumes.insert(name.clone(), Transient::volume(containers.engine()?).await?);
                    }
                    let source = MountSource::Volume(self.volumes[name].name.clone());
                    request.mounts.push(Mount { source, target: volume.target.clone(), read_only: volume.read_only });
                }
                VolumeSource::Task(name) if saved.is_none() => {
                    let is_agents = service.name == MAIN && !volume.read_only;
                    let user = if is_agents { kind.worker().user } else { User::of(0) };
                    let is_file = task.files.iter().any(|file| file.name == *name);
                    request.files.extend((!is_file).then(|| folder(&volume.target, user)));
                    request.files.extend(task_files(task, name, &volume.target, user));
                }
                VolumeSource::Task(_) => {}
            }
        }
        if let Some((snapshot, run_dir)) = saved.and_then(|(all, run_dir)| Some((all.get(&service.name)?, run_dir))) {
            request.image = Some(snapshot.image.clone());
            request.saved_volumes = Some((snapshot.volumes.clone(), volumes_folder(run_dir, &service.name)));
        }
        Ok(ContainerRequest { shared_memory: service.shared_memory, ..request })
    }

    /// Starts each entry point once those that it depends on are ready, and then waits for all of them.
    async fn launch(&mut self, services: &[Service], is_restored: bool) -> Result<()> {
        let conditions = || services.iter().flat_map(|service| &service.depends_on);
        // A job such as a migration has already run on the saved containers.
        let is_done = |name: &String| is_restored && conditions().any(|it| it == (name, &Condition::Completed));
        for service in services.iter().filter(|service| !is_done(&service.name)) {
            for (name, condition) in &service.depends_on {
                self.until(name, *condition).await?;
            }
            let member = self.members.get_mut(&service.name).filter(|member| !member.program.argv.is_empty());
            let Some(Member { container, user, program, process, .. }) = member else { continue };
            let process = process.insert(Process::start(container.clone(), *user, program, service.restart));
            if service.name == MAIN && service.command.is_none() {
                process.until_printed(HANDED_OVER, HAND_OVER_LIMIT).await;
                process.check_running().map_err(|error| about(MAIN, error))?;
            }
        }
        for service in services.iter().filter(|service| !is_done(&service.name)) {
            self.until(&service.name, Condition::Healthy).await?;
        }
        Ok(())
    }

    async fn until(&self, name: &str, condition: Condition) -> Result<()> {
        let Member { container, user, program, healthcheck, process } = self.get(name)?;
        let reached = match (condition, healthcheck, process) {
            (Condition::Completed, _, Some(process)) => process.until_completed(COMPLETION_LIMIT).await,
            (Condition::Healthy, _, Some(process)) if process.has_succeeded() => Ok(()),
            (Condition::Healthy, Some(check), _) => {
                until_healthy((container, *user, program), check, process.as_ref()).await
            }
            (Condition::Healthy, None, Some(process)) => process.check_running(),
            _ => Ok(()),
        };
        reached.map_err(|error| about(name, error))
    }

    pub fn get(&self, name: &str) -> Result<&Member> {
        self.members.get(name).ok_or_else(|| Error::usage(format!("the task has no service {name}")))
    }

    pub fn members(&self) -> impl Iterator<Item = (&str, &Member)> {
        self.members.iter().map(|(name, member)| (name.as_str(), member))
    }

    /// Refuses a service whose container was stopped from outside, since the tests then say nothing of the agent.
    pub async fn check_present(&self) -> Result<()> {
        for (name, member) in self.members().filter(|(name, _)| *name != MAIN) {
            if member.container.was_stopped_from_outside().await {
                return Err(about(name, stopped_from_outside()));
            }
        }
        Ok(())
    }

    pub async fn remove(&self) {
        join_all(self.members.values().map(|member| member.container.remove())).await;
        join_all(self.networks.values().chain(self.volumes.values()).map(Transient::remove)).await;
    }
}

fn about(service: &str, error: Error) -> Error {
    error.about(if service == MAIN { "the task's container".into() } else { format!("the service {service}") })
}

/// Describes a running container. `command` is the one that its image's entry point gets by default.
fn member(
    container: Container,
    (service, facts): (&Service, &ImageInfo),
    account: &Account,
    command: Vec<String>,
) -> Member {
    let entry_point = service.entry_point.as_ref().unwrap_or(&facts.entry_point);
    let mut program = Program {
        argv: [entry_point.clone(), service.command.clone().unwrap_or(command)].concat(),
        directory: format!("/{}", service.workdir.as_ref().unwrap_or(&facts.working_dir).trim_matches('/')),
        ..Program::default()
    };
    program.set("HOME", &account.home);
    let healthcheck = service.healthcheck.clone().or(facts.healthcheck.clone());
    Member { container: Arc::new(container), user: account.user, program, healthcheck, process: None }
}

async fn start_main(kind: &HarborContainer, service: &Service, request: ContainerRequest) -> Result<Member> {
    let has_entry_point = !service.entry_point.as_ref().unwrap_or(&kind.facts.entry_point).is_empty();
    // Harbor gives `sleep infinity`. The loop lets it survive an agent that ends every `sleep`.
    let idle = ["sh", "-c", &format!("echo '{HANDED_OVER}'; while :; do sleep 86400; done")].map(str::to_owned);
    let command = if has_entry_point { idle.into() } else { Vec::new() };
    let account = kind.owner.as_ref().unwrap_or(kind.worker());
    let mut member = member(kind.start(request).await?, (service, &kind.facts), account, command);
    member.program.env.extend(kind.environment.task.environment.env.clone());
    Ok(member)
}

/// Starts a service's container. It may be root, since no agent's code runs in it.
async fn start_other(kind: &HarborContainer, service: &Service, mut request: ContainerRequest) -> Result<Member> {
    let (environment, engine) = (&kind.environment, kind.environment.containers.engine()?);
    let image = environment.images.built.as_ref().and_then(|built| built.services.get(&service.name));
    let image = image.ok_or_else(|| Error::environment(format!("the service {} has no image", service.name)))?;
    let facts = image::usable_base(engine, image).await?;
    let forwarded =
        service.forwarded.iter().map(|it| Ok((it.name.clone(), forwarded_value(it, &environment.task.name)?)));
    let forwarded: Vec<_> = forwarded.collect::<Result<_>>()?;
    let has_way_out = request.networks.iter().any(|network| !network.is_internal);
    let (bundle, trust) = if has_way_out { host_trust()? } else { Default::default() };
    request.files.extend(archive::with_folders(vec![guest()]).into_iter().chain(bundle));

    let own = &environment.containers.limits;
    let limits =
        Limits::new(engine.facts().await?, allocation()?, service.memory.or(own.memory), service.cpus.or(own.cpus));
    let containers = ContainerFactory { limits, ..ContainerFactory::new(engine, &image.id) };
    let container = containers.start(ContainerRequest { capabilities: ROOT_CAPABILITIES, ..request }).await?;
    let account = find_account(&container, service.user.as_ref().unwrap_or(&facts.user)).await;
    if account.is_err() {
        container.remove().await;
    }
    let command = if service.entry_point.is_some() { Vec::new() } else { facts.command.clone() };
    let mut member = member(container, (service, &facts), &account?, command);
    member.program.env.extend(trust.into_iter().chain(service.env.clone()).chain(forwarded));
    Ok(member)
}

/// Looks a user up in a service's container.
pub async fn find_account(container: &Container, user: &str) -> Result<Account> {
    let (passwd, groups) = if names_root(user) { Default::default() } else { read_user_files(container).await? };
    Account::find(user, &passwd, &groups, true)
}
