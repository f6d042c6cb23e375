//! One locked-down container, with the guest as its first process.

use std::collections::HashMap;
use std::time::Duration;

use bollard::query_parameters::{
    AttachContainerOptions, CreateContainerOptions, EventsOptions, RemoveContainerOptions, UploadToContainerOptions,
};
use futures::StreamExt;
use jiff::Timestamp;
use nix::sys::signal::Signal;

use super::allocation::{GpuClaim, allocation};
use super::archive::Entry;
use super::engine::status_of;
use super::exec::{self, ExecInput, ExecOutput, User};
use super::link::Link;
use super::{ContainerSpec, Engine, copy, janitor, lockdown};
use crate::domain::{Error, Gpus, Result};

const UPLOAD_LIMIT: Duration = Duration::from_secs(1800);
const SIGNAL_LIMIT: Duration = Duration::from_secs(15);
const REMOVAL_LIMIT: Duration = Duration::from_secs(60);

/// If it is only dropped, it ends and the engine removes it a moment later.
pub(super) struct DockerContainer {
    name: Name,
    pub link: Link,
    started: Timestamp,
    _gpus: Option<GpuClaim>,
}

/// The name is ours before the container exists, so that it can be removed whenever its start is cut short.
struct Name {
    engine: Engine,
    text: String,
    gone: std::sync::atomic::AtomicBool,
}

impl DockerContainer {
    pub async fn start(engine: &Engine, mut spec: ContainerSpec) -> Result<Self> {
        let _gpus = spec.gpus.as_ref().map_or(Ok(None), |wanted| allocation()?.claim(wanted))?;
        if let Some(ours) = &_gpus {
            spec.gpus = Some(Gpus::Devices(ours.iter().map(ToString::to_string).collect()));
        }
        let name = Name { engine: engine.clone(), text: new_name(), gone: false.into() };
        janitor::watch(engine, &name.text);
        let started = Timestamp::now();
        match bring_up(engine, &name.text, spec).await {
            Ok(link) => Ok(Self { name, link, started, _gpus }),
            Err(error) => {
                name.remove().await;
                Err(error)
            }
        }
    }

    pub async fn exec(&self, user: User, words: &[&str]) -> Result<(ExecInput, ExecOutput)> {
        exec::start(&self.name.engine, &self.name.text, user, words, false).await
    }

    pub async fn exec_in_terminal(&self, user: User, words: &[&str]) -> Result<(ExecInput, ExecOutput)> {
        exec::start(&self.name.engine, &self.name.text, user, words, true).await
    }

    pub async fn signal(&self, user: User, signal: Signal) {
        let send = async {
            if let Ok((_input, mut output)) = self.exec(user, &["signal", &(signal as i32).to_string()]).await {
                while output.next().await.is_some() {}
            }
        };
        let _ = tokio::time::timeout(SIGNAL_LIMIT, send).await;
    }

    pub async fn set_paused(&self, user: User, is_paused: bool) {
        let (docker, name) = (&self.name.engine.docker, &self.name.text);
        let done = if is_paused { docker.pause_container(name).await } else { docker.unpause_container(name).await };
        // A rootless engine on cgroup v1 cannot freeze.
        if done.is_err() {
            self.signal(user, if is_paused { Signal::SIGSTOP } else { Signal::SIGCONT }).await;
        }
    }

    pub async fn put(&self, entries: Vec<Entry>) -> Result<()> {
        copy::put(&self.name.engine, &self.name.text, entries).await
    }

    pub async fn get(&self, path: &str, limit: u64) -> Result<Vec<Entry>> {
        copy::get(&self.name.engine, &self.name.text, path, limit).await
    }

    /// Whether the engine has told of `event`, and of no kill.
    pub async fn ended_by(&self, event: &str) -> bool {
        let filters = HashMap::from([("container".to_owned(), vec![self.name.text.clone()])]);
        let [since, until] =
            [self.started.as_second(), Timestamp::now().as_second() + 1].map(|at| Some(at.to_string()));
        let events = self.name.engine.docker.events(Some(EventsOptions { since, until, filters: Some(filters) }));
        let actions = events.filter_map(|event| async { event.ok()?.action }).collect::<Vec<_>>();
        let actions = tokio::time::timeout(SIGNAL_LIMIT, actions).await.unwrap_or_default();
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

async fn bring_up(engine: &Engine, name: &str, spec: ContainerSpec) -> Result<Link> {
    let docker = &engine.docker;
    let options = CreateContainerOptions { name: Some(name.to_owned()), ..Default::default() };
    let body = lockdown::configuration(engine, &spec)?;
    docker.create_container(Some(options), body).await.map_err(|error| engine.failed("create a container", &error))?;

    let options = UploadToContainerOptions { path: "/".into(), ..Default::default() };
    let uploader = docker.clone().with_timeout(UPLOAD_LIMIT);
    let uploaded = uploader.upload_to_container(name, Some(options), bollard::body_try_stream(spec.files)).await;
    uploaded.map_err(|error| engine.failed("copy the task's files into the container", &error))?;

    let options =
        AttachContainerOptions { stream: true, stdin: true, stdout: true, stderr: true, ..Default::default() };
    let attached = docker.attach_container(name, Some(options)).await;
    let link = Link::new(attached.map_err(|error| engine.failed("attach to the container", &error))?, spec.connections);
    docker.start_container(name, None).await.map_err(|error| match engine.failed("start the container", &error) {
        error if spec.gpus.is_some() => error.with_mend(
            "the task asks for GPUs: install the NVIDIA Container Toolkit, name others with --gpus, or give --gpus none",
        ),
        error => error,
    })?;
    link.ready().await.map_err(|why| Error::environment(format!("the container did not start: {why}")))?;
    Ok(link)
}

impl Name {
    async fn remove(&self) {
        if !self.gone.load(std::sync::atomic::Ordering::Relaxed) && remove(&self.engine, &self.text).await {
            self.gone.store(true, std::sync::atomic::Ordering::Relaxed);
        }
    }
}

impl Drop for Name {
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

/// False if the container may still exist.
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
