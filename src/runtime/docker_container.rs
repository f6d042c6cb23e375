//! One locked-down container, with the guest as its first process.

use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use bollard::container::AttachContainerResults;
use bollard::models::{ContainerCreateBody, NetworkConnectRequest};
use bollard::query_parameters::{
    AttachContainerOptions, CreateContainerOptions, EventsOptions, RemoveContainerOptions,
};
use futures::StreamExt;
use jiff::Timestamp;
use tracing::{Instrument, debug_span};

use super::allocation::{GpuClaim, allocation};
use super::archive::Entry;
use super::engine::status_of;
use super::exec::{self, ExecInput, ExecOutput, User};
use super::link::Link;
use super::{ContainerSpec, Engine, copy, janitor, lockdown, snapshot};
use crate::domain::harbor::Snapshot;
use crate::domain::{Error, Gpus, Result};

const EVENTS_LIMIT: Duration = Duration::from_secs(15);
const PAUSE_POLL: Duration = Duration::from_millis(100);
const UNPAUSE_LIMIT: Duration = Duration::from_secs(20);
/// Only this many of the latest processes can still be starting.
const MAX_STARTING: usize = 16;
const START_LIMIT: Duration = Duration::from_secs(30);
const REMOVAL_LIMIT: Duration = Duration::from_secs(60);

/// A running container. If it is only dropped, it ends, and the engine removes it a moment later.
pub struct DockerContainer {
    name: ContainerName,
    pub link: Link,
    started: Timestamp,
    /// The engine's ids of the processes that may still be starting.
    starting: Mutex<VecDeque<String>>,
    _gpus: Option<GpuClaim>,
}

/// A name that is chosen before the container exists, so that the container can be removed whenever its start is cut
/// short.
struct ContainerName {
    engine: Engine,
    text: String,
    gone: std::sync::atomic::AtomicBool,
}

impl DockerContainer {
    pub async fn start(engine: &Engine, mut spec: ContainerSpec) -> Result<Self> {
        // An allocation names the GPUs of our own machine.
        let _gpus = spec
            .gpus
            .as_ref()
            .filter(|_| !engine.is_remote())
            .map_or(Ok(None), |wanted| allocation()?.claim(wanted))?;
        if let Some(ours) = &_gpus {
            spec.gpus = Some(Gpus::Devices(ours.iter().map(ToString::to_string).collect()));
        }
        let name = ContainerName { engine: engine.clone(), text: new_name(), gone: false.into() };
        janitor::watch(engine, &name.text);
        let started = Timestamp::now();
        match start_guest(engine, &name.text, spec).await {
            Ok(link) => Ok(Self { name, link, started, starting: Mutex::default(), _gpus }),
            Err(error) => {
                name.remove().await;
                Err(error)
            }
        }
    }

    pub(super) fn name(&self) -> &str {
        &self.name.text
    }

    /// Starts the guest with these arguments.
    pub async fn exec(&self, user: User, arguments: &[String], has_terminal: bool) -> Result<(ExecInput, ExecOutput)> {
        let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
        let start =
            || exec::start(&self.name.engine, &self.name.text, user, &arguments, has_terminal, self.link.cut.clone());
        let (input, output) = match start().await {
            // The engine starts nothing in a paused container, and it may have been unpaused since.
            Err(_) if tokio::time::timeout(UNPAUSE_LIMIT, self.unpaused()).await.is_ok() => start().await,
            started => started,
        }?;
        let mut starting = self.starting.lock().unwrap_or_else(PoisonError::into_inner);
        starting.truncate(MAX_STARTING - 1);
        output.id().into_iter().for_each(|id| starting.push_front(id.to_owned()));
        Ok((input, output))
    }

    /// Waits until each process has started or ended. The engine answers a request to start one before it has.
    async fn processes_started(&self) {
        let starting = std::mem::take(&mut *self.starting.lock().unwrap_or_else(PoisonError::into_inner));
        for id in starting {
            let inspect = || self.name.engine.docker.inspect_exec(&id);
            while inspect().await.is_ok_and(|process| process.pid == Some(0) && process.exit_code.is_none()) {
                tokio::time::sleep(PAUSE_POLL).await;
            }
        }
    }

    pub async fn is_paused(&self) -> bool {
        let info = self.name.engine.docker.inspect_container(&self.name.text, None).await;
        info.is_ok_and(|info| info.state.and_then(|state| state.paused) == Some(true))
    }

    /// Waits for as long as the container is paused.
    pub async fn unpaused(&self) {
        while self.is_paused().await {
            tokio::time::sleep(PAUSE_POLL).await;
        }
    }

    /// Freezes or thaws the container, and returns whether the engine could.
    pub async fn set_paused(&self, is_paused: bool) -> bool {
        let (docker, name) = (&self.name.engine.docker, &self.name.text);
        // A frozen guest could not notice that the network has gone, so the container would stay for ever.
        if self.name.engine.is_remote() {
            return false;
        }
        // A container that is frozen while a process starts in it can never be thawed.
        if is_paused && tokio::time::timeout(START_LIMIT, self.processes_started()).await.is_err() {
            return false;
        }
        let done = if is_paused { docker.pause_container(name).await } else { docker.unpause_container(name).await };
        done.inspect_err(|error| tracing::debug!(%error, is_paused, "the engine cannot freeze or thaw")).is_ok()
    }

    pub async fn put(&self, entries: Vec<Entry>) -> Result<()> {
        copy::put(&self.name.engine, &self.name.text, entries).await
    }

    pub async fn get(&self, path: &str, limit: u64) -> Result<Vec<Entry>> {
        copy::get(&self.name.engine, &self.name.text, path, limit).await
    }

    pub async fn save(&self, folder: &Path) -> Result<Snapshot> {
        snapshot::save(&self.name.engine, &self.name.text, folder).await
    }

    /// Asks whether the engine has reported `event` for this container, and no kill. A guest that exits with 0 has only
    /// lost its stream to us, so that does not count.
    pub async fn ended_by(&self, event: &str) -> bool {
        let filters = HashMap::from([("container".to_owned(), vec![self.name.text.clone()])]);
        let [since, until] =
            [self.started.as_second(), Timestamp::now().as_second() + 1].map(|at| Some(at.to_string()));
        let events = self.name.engine.docker.events(Some(EventsOptions { since, until, filters: Some(filters) }));
        let actions = events.filter_map(|event| async {
            let event = event.ok()?;
            let code = event.actor.and_then(|actor| actor.attributes?.remove("exitCode"));
            event.action.filter(|action| action != "die" || code.is_none_or(|code| code != "0"))
        });
        let actions = actions.collect::<Vec<_>>();
        let actions = tokio::time::timeout(EVENTS_LIMIT, actions).await.unwrap_or_default();
        actions.iter().any(|action| action == event) && !actions.iter().any(|action| action == "kill")
    }

    pub async fn written_bytes(&self) -> Option<u64> {
        let options = bollard::query_parameters::InspectContainerOptions { size: true };
        let facts = self.name.engine.docker.inspect_container(&self.name.text, Some(options)).await.ok()?;
        facts.size_rw?.try_into().ok()
    }

    pub async fn remove(&self) {
        self.name.remove().await;
    }
}

pub(super) fn new_name() -> String {
    format!("sandbox-{}", hex::encode(rand::random::<[u8; 8]>()))
}

async fn start_guest(engine: &Engine, name: &str, spec: ContainerSpec) -> Result<Link> {
    let body = lockdown::configuration(engine, &spec)?;
    let connections = spec.connections.clone();
    let link = Link::new(launch(engine, name, body, spec).await?, connections, engine.is_remote());
    link.ready().await.map_err(|why| Error::environment(format!("the container did not start: {why}")))?;
    Ok(link)
}

pub(super) async fn create(engine: &Engine, name: &str, body: ContainerCreateBody) -> Result<()> {
    let options = CreateContainerOptions { name: Some(name.to_owned()), ..Default::default() };
    let created = engine.docker.create_container(Some(options), body).instrument(debug_span!("create", name)).await;
    created.map(drop).map_err(|error| engine.failed("create a container", &error))
}

/// Creates a container, copies the files of `spec` into it, attaches to its first process and starts it.
pub(super) async fn launch(
    engine: &Engine,
    name: &str,
    body: ContainerCreateBody,
    ContainerSpec { files, networks, saved_volumes, .. }: ContainerSpec,
) -> Result<AttachContainerResults> {
    let docker = &engine.docker;
    let has_gpus = body.host_config.as_ref().is_some_and(|host| host.device_requests.is_some());
    create(engine, name, body).await?;
    // An engine before 25 takes only one network when it creates a container.
    for attachment in networks.iter().skip(1) {
        let request =
            NetworkConnectRequest { container: name.into(), endpoint_config: Some(lockdown::endpoint(attachment)) };
        let joined = docker.connect_network(&attachment.network, request).await;
        joined.map_err(|error| engine.failed("connect a container to its network", &error))?;
    }
    let fill = async {
        if !files.is_empty() {
            copy::put(engine, name, files).await?;
        }
        let Some((volumes, folder)) = saved_volumes else { return Ok(()) };
        snapshot::restore_volumes(engine, name, &volumes, &folder).await
    };
    let options =
        AttachContainerOptions { stream: true, stdin: true, stdout: true, stderr: true, ..Default::default() };
    let attach = docker.attach_container(name, Some(options)).instrument(debug_span!("attach", name));
    // Podman sets a container up as it attaches, so the files must be there by then.
    let (filled, attached) = if engine.is_podman() { (fill.await, attach.await) } else { tokio::join!(fill, attach) };
    let attached = filled.and(attached.map_err(|error| engine.failed("attach to the container", &error)))?;
    let started = docker.start_container(name, None).instrument(debug_span!("start", name)).await;
    started.map_err(|error| match engine.failed("start the container", &error) {
        error if has_gpus => error.with_mend(
            "the task asks for GPUs: install the NVIDIA Container Toolkit, name others with --gpus, or give --gpus none",
        ),
        error => error,
    })?;
    Ok(attached)
}

impl ContainerName {
    async fn remove(&self) {
        if !self.gone.load(std::sync::atomic::Ordering::Relaxed) && remove(&self.engine, &self.text).await {
            self.gone.store(true, std::sync::atomic::Ordering::Relaxed);
        }
    }
}

impl Drop for ContainerName {
    fn drop(&mut self) {
        // If the process ends before this task does, the janitor takes over.
        if let (false, Ok(runtime)) = (*self.gone.get_mut(), tokio::runtime::Handle::try_current()) {
            let (engine, name) = (self.engine.clone(), self.text.clone());
            runtime.spawn(async move {
                // A request to create it may still be under way.
                tokio::time::sleep(Duration::from_secs(2)).await;
                remove(&engine, &name).await
            });
        }
    }
}

/// Removes a container, and returns whether it is surely gone.
#[tracing::instrument(level = "debug", skip(engine))]
pub(super) async fn remove(engine: &Engine, name: &str) -> bool {
    let removal = async {
        loop {
            let options = RemoveContainerOptions { force: true, v: true, link: false };
            match engine.docker.remove_container(name, Some(options)).await.as_ref().map_err(status_of) {
                Ok(()) | Err(Some(404)) => return true,
                // The engine is removing it by itself.
                Err(Some(409)) => tokio::time::sleep(Duration::from_millis(5)).await,
                Err(Some(_)) => tokio::time::sleep(Duration::from_millis(200)).await,
                Err(None) => return false,
            }
        }
    };
    let gone = tokio::time::timeout(REMOVAL_LIMIT, removal).await.unwrap_or(false);
    if gone {
        janitor::forget(engine, name);
    }
    gone
}
