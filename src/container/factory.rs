//! Starts containers that share an engine, limits and access to the host.

use std::path::PathBuf;
use std::sync::Arc;

use super::contents::{self, Data, SharedFiles};
use super::handle::Container;
use super::limits::Limits;
use super::shared_files;
use crate::domain::{Error, Gpus, ProgressSink, Result, Task, container_layout};
use crate::runtime::archive::Entry;
use crate::runtime::{Attachment, ChownGuard, CommitSpec, ConnectionSink, ContainerSpec, Engine, Mount, User};

/// The only way to start a container. It is cheap to clone.
#[derive(Clone, Default)]
pub struct ContainerFactory {
    /// The engine, unless host processes take the place of containers.
    pub engine: Option<Engine>,
    /// The image of every container whose request names none.
    pub image: String,
    pub limits: Limits,
    pub access: Arc<HostAccess>,
    /// Is told when large files are copied to the engine.
    pub progress: Option<ProgressSink>,
}

/// What every container of a factory gets from the host. By default that is nothing.
#[derive(Default)]
pub struct HostAccess {
    /// Whether it has a network, which is the engine's bridge.
    pub bridge: bool,
    /// The loopback ports that lead out, and the proxy that serves their connections.
    pub proxy: Option<(Vec<u16>, ConnectionSink)>,
    pub files: Vec<Entry>,
    pub mounts: Vec<Mount>,
    /// The supplementary groups of every process.
    pub groups: Vec<u32>,
    pub gpus: Option<Gpus>,
}

/// What sets one container apart from the others of its factory.
#[derive(Clone, Default)]
pub struct ContainerRequest {
    /// The image to use in place of the factory's.
    pub image: Option<String>,
    /// The files that other containers get too. Each item is kept apart from the others.
    pub shared: Vec<SharedFiles>,
    pub files: Vec<Entry>,
    pub mounts: Vec<Mount>,
    /// The server of the gateway's port. With none, nothing listens there.
    pub gateway: Option<ConnectionSink>,
    /// The capabilities of root's processes.
    pub capabilities: &'static [&'static str],
    /// Whether it gets the processors ahead of other containers, where the engine can arrange that.
    pub has_priority: bool,
    /// The networks that it joins in place of the factory's bridge.
    pub networks: Vec<Attachment>,
    /// The supplementary groups of every process, besides the factory's.
    pub groups: Vec<u32>,
    pub shared_memory: Option<u64>,
    /// The paths of the volumes to restore, and the folder that holds their archives.
    pub saved_volumes: Option<(Vec<String>, PathBuf)>,
}

impl ContainerRequest {
    /// Asks for a container that holds a task's files and mounts, and so can score.
    pub fn for_task(task: &Task, data: Data) -> Self {
        let (links, mounts) = contents::task_mounts(task, data);
        let (shared, secret) = contents::task_files(task, data);
        Self { shared: shared.into(), files: [secret, links].concat(), mounts, ..Self::default() }
    }
}

impl ContainerFactory {
    /// Makes a factory for containers of `image` that have no limits and no access to the host.
    pub fn new(engine: &Engine, image: &str) -> Self {
        Self { engine: Some(engine.clone()), image: image.to_owned(), ..Self::default() }
    }

    #[tracing::instrument(name = "start_container", level = "debug", skip_all)]
    pub async fn start(&self, request: ContainerRequest) -> Result<Container> {
        let ContainerRequest { image, files, mut mounts, gateway, capabilities, has_priority, .. } = request;
        let (image, uploaded) =
            Box::pin(self.keep(image.unwrap_or_else(|| self.image.clone()), request.shared)).await?;
        let mut files = [uploaded, files].concat();
        let access = &*self.access;
        mounts.extend_from_slice(&access.mounts);
        files.extend_from_slice(&access.files);
        // An engine that sets up no network writes no host names either.
        let hosts = format!("127.0.0.1 localhost {}\n::1 localhost\n", container_layout::HOSTNAME);
        files.push(Entry::text("etc/hosts", hosts));
        let (proxy_ports, proxy) = access.proxy.clone().unzip();
        let gateway_port = gateway.as_ref().map(|_| container_layout::GATEWAY_PORT);
        let spec = ContainerSpec {
            image,
            mounts,
            memory: self.limits.memory,
            cpus: self.limits.cpus,
            has_priority: has_priority && self.limits.can_prioritize,
            files,
            ports: gateway_port.into_iter().chain(proxy_ports.unwrap_or_default()).collect(),
            connections: Arc::new(move |connection| {
                if let Some(serve) = if Some(connection.port) == gateway_port { &gateway } else { &proxy } {
                    serve(connection);
                }
            }),
            bridge: access.bridge,
            networks: request.networks,
            shared_memory: request.shared_memory,
            saved_volumes: request.saved_volumes,
            capabilities,
            groups: [request.groups, access.groups.clone()].concat(),
            gpus: access.gpus.clone(),
        };
        Container::start(self.engine.as_ref(), spec).await
    }

    /// Has the engine keep the large ones of `shared` on `image`. Returns the resulting image, and the files to upload.
    async fn keep(&self, mut image: String, shared: Vec<SharedFiles>) -> Result<(String, Vec<Entry>)> {
        let (mut uploaded, progress) = (Vec::new(), self.progress.clone().unwrap_or_else(|| Arc::new(drop)));
        for SharedFiles { top, entries } in shared {
            let (layer, rest) =
                if self.engine.is_some() { shared_files::split(entries, top) } else { (Vec::new(), entries) };
            uploaded.extend(rest);
            if !layer.is_empty() {
                image = self.engine()?.with_layer(&image, layer, &progress).await?;
            }
        }
        Ok((image, uploaded))
    }

    /// Starts a container that makes `owner` the owner of `mounts` for as long as the guard lives.
    pub async fn chown(&self, mounts: Vec<Mount>, owner: User) -> Result<ChownGuard> {
        Box::pin(ChownGuard::begin(self.engine()?, &self.image, mounts, owner)).await
    }

    /// Runs one command in a container, and saves the result as an image.
    pub async fn commit(&self, spec: CommitSpec) -> Result<()> {
        self.engine()?.commit_image(spec).await
    }

    pub fn engine(&self) -> Result<&Engine> {
        self.engine.as_ref().ok_or_else(|| Error::usage("a local trial has no engine"))
    }
}
