//! A container that holds a task's files, and so can score.

use std::sync::Arc;

use super::{Data, Judge, contents};
use crate::domain::{Gpus, Result, inside};
use crate::runtime::archive::{self, Entry};
use crate::runtime::{Allocation, ConnectionSink, Container, ContainerSpec, EngineFacts, Mount};

/// With no limit of its own, a container leaves this share of the machine's memory to everything else.
const MEMORY_LEFT_TO_HOST: f64 = 0.2;

/// The limits that the engine will enforce.
#[derive(Debug, Clone, Default)]
pub struct Limits {
    pub(super) memory: Option<u64>,
    cpus: Option<f64>,
    /// Those that it will not, by name.
    pub ignored: Vec<&'static str>,
    /// What root may do. Only a Harbor task's containers have any.
    pub capabilities: &'static [&'static str],
}

impl Limits {
    /// Host processes have none.
    pub fn local(memory: Option<u64>, cpus: Option<f64>) -> Self {
        Self { ignored: memory.map(|_| "memory").into_iter().chain(cpus.map(|_| "cpus")).collect(), ..Self::default() }
    }

    pub fn new(engine: &EngineFacts, ours: &Allocation, memory: Option<u64>, cpus: Option<f64>) -> Self {
        let asked = [
            ("memory", memory.or(ours.memory).is_some() && !engine.limits_memory),
            ("cpus", (cpus.is_some() || ours.cores.is_some()) && !engine.limits_cpus),
            ("pids", !engine.limits_pids),
        ];
        let most_memory = engine.memory.map(|bytes| (bytes as f64 * (1.0 - MEMORY_LEFT_TO_HOST)) as u64);
        let most_memory = most_memory.into_iter().chain(ours.memory_share()).min();
        let cpus = cpus.into_iter().chain(ours.core_share().filter(|_| !engine.pins_cores)).reduce(f64::min);
        // The engine refuses more cores than it has.
        let cpus = cpus.map(|cpus| engine.cores.map_or(cpus, |cores| cpus.min(cores as f64)));
        Self {
            memory: memory.or(most_memory).filter(|_| engine.limits_memory),
            cpus: cpus.filter(|_| engine.limits_cpus),
            ignored: asked.into_iter().filter(|(_, ignored)| *ignored).map(|(name, _)| name).collect(),
            capabilities: &[],
        }
    }
}

/// What all of a trial's containers get of the host.
#[derive(Clone)]
pub struct Outlet {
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
pub struct Site {
    /// In place of the scoring image.
    pub image: Option<String>,
    pub data: Data,
    pub mounts: Vec<Mount>,
    /// Serves the gateway's port. With none, nothing listens.
    pub gateway: Option<ConnectionSink>,
}

impl Site {
    pub(super) async fn start(self, Judge { engine, task, limits, outlet, .. }: &Judge) -> Result<Container> {
        let (mut files, mounts) = contents::of(task, self.data);
        files.extend(outlet.files.iter().cloned());
        // An engine that sets up no network writes no names either.
        files.push(Entry::text("etc/hosts", format!("127.0.0.1 localhost {}\n::1 localhost\n", inside::HOSTNAME)));
        let ports = self.gateway.iter().map(|_| inside::GATEWAY_PORT).chain(outlet.ports.iter().copied()).collect();
        let (gateway, egress) = (self.gateway, outlet.sink.clone());
        let spec = ContainerSpec {
            image: self.image.or(engine.as_ref().map(|(_, image)| image.clone())).unwrap_or_default(),
            mounts: [self.mounts, mounts, outlet.mounts.clone()].concat(),
            memory: limits.memory,
            cpus: limits.cpus,
            files: archive::stream(files),
            ports,
            connections: Arc::new(move |connection| match &gateway {
                Some(gateway) if connection.port == inside::GATEWAY_PORT => gateway(connection),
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
