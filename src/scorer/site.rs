//! A container that holds a task's files, and so can score.

use std::sync::Arc;

use super::{Data, ScoringService, contents};
use crate::domain::{Gpus, Result, container_layout};
use crate::runtime::archive::{self, Entry};
use crate::runtime::{ConnectionSink, Container, ContainerSpec, Mount};

/// What all of a trial's containers get of the host.
#[derive(Clone)]
pub struct HostAccess {
    pub bridge: bool,
    /// The loopback ports whose connections go to `sink`.
    pub ports: Vec<u16>,
    pub sink: ConnectionSink,
    /// What each container needs besides its image and the task.
    pub files: Vec<Entry>,
    pub mounts: Vec<Mount>,
    /// Further groups of every process.
    pub groups: Vec<u32>,
    pub gpus: Option<Gpus>,
}

/// What tells one of a task's containers from another.
pub struct ContainerRequest {
    /// In place of the scoring image.
    pub image: Option<String>,
    pub data: Data,
    pub mounts: Vec<Mount>,
    /// Serves the gateway's port. With none, nothing listens.
    pub gateway: Option<ConnectionSink>,
}

impl ContainerRequest {
    pub(super) async fn start(
        self,
        ScoringService { engine, task, limits, outlet, .. }: &ScoringService,
    ) -> Result<Container> {
        let (mut files, mounts) = contents::of(task, self.data);
        files.extend(outlet.files.iter().cloned());
        // An engine that sets up no network writes no names either.
        files.push(Entry::text(
            "etc/hosts",
            format!("127.0.0.1 localhost {}\n::1 localhost\n", container_layout::HOSTNAME),
        ));
        let ports =
            self.gateway.iter().map(|_| container_layout::GATEWAY_PORT).chain(outlet.ports.iter().copied()).collect();
        let (gateway, egress) = (self.gateway, outlet.sink.clone());
        let spec = ContainerSpec {
            image: self.image.or(engine.as_ref().map(|(_, image)| image.clone())).unwrap_or_default(),
            mounts: [self.mounts, mounts, outlet.mounts.clone()].concat(),
            memory: limits.memory,
            cpus: limits.cpus,
            files: archive::stream(files),
            ports,
            connections: Arc::new(move |connection| match &gateway {
                Some(gateway) if connection.port == container_layout::GATEWAY_PORT => gateway(connection),
                _ => egress(connection),
            }),
            bridge: outlet.bridge,
            capabilities: limits.capabilities,
            groups: outlet.groups.clone(),
            gpus: outlet.gpus.clone(),
        };
        match engine {
            Some((engine, _)) => Container::start(engine, spec).await,
            None => Container::start_local(spec).await,
        }
    }
}
