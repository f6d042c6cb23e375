//! A container that holds a task's files, and so can score.

use std::sync::Arc;

use super::Data;
use crate::domain::{Result, Task, inside};
use crate::runtime::archive::{self, Content, Entry};
use crate::runtime::{ConnectionSink, Container, ContainerSpec, Engine, EngineFacts, Mount};

/// With no limit of its own, a container leaves this share of the machine's memory to everything else.
const MEMORY_LEFT_TO_HOST: f64 = 0.2;

/// The limits that the engine will enforce.
#[derive(Debug, Clone, Default)]
pub struct Limits {
    memory: Option<u64>,
    cpus: Option<f64>,
    /// Those that it will not, by name.
    pub ignored: Vec<&'static str>,
}

impl Limits {
    pub fn new(engine: &EngineFacts, memory: Option<u64>, cpus: Option<f64>) -> Self {
        let asked = [
            ("memory", memory.is_some() && !engine.limits_memory),
            ("cpus", cpus.is_some() && !engine.limits_cpus),
            ("pids", !engine.limits_pids),
        ];
        let most_memory = engine.memory.map(|bytes| (bytes as f64 * (1.0 - MEMORY_LEFT_TO_HOST)) as u64);
        // The engine refuses more cores than it has.
        let cpus = cpus.map(|cpus| engine.cores.map_or(cpus, |cores| cpus.min(cores as f64)));
        Self {
            memory: memory.or(most_memory).filter(|_| engine.limits_memory),
            cpus: cpus.filter(|_| engine.limits_cpus),
            ignored: asked.into_iter().filter(|(_, ignored)| *ignored).map(|(name, _)| name).collect(),
        }
    }
}

/// What tells one of a task's containers from another.
pub struct Site {
    pub image: String,
    pub data: Data,
    pub mounts: Vec<Mount>,
    /// Serves the gateway's port. With none, nothing listens.
    pub gateway: Option<ConnectionSink>,
}

impl Site {
    pub(super) async fn start(self, engine: &Engine, task: &Task, limits: &Limits) -> Result<Container> {
        let spec = ContainerSpec {
            image: self.image,
            mounts: self.mounts,
            memory: limits.memory,
            cpus: limits.cpus,
            files: archive::stream(files(task, self.data)),
            ports: self.gateway.iter().map(|_| inside::GATEWAY_PORT).collect(),
            connections: self.gateway.unwrap_or_else(|| Arc::new(drop)),
        };
        Container::start(engine, spec).await
    }
}

fn files(task: &Task, data: Data) -> Vec<Entry> {
    let present = task.files.iter().filter(|file| !file.private || data == Data::All);
    let entries = present.map(|file| {
        let content = Content::File { path: file.host_path.clone(), sha256: Some(file.sha256.clone()) };
        Entry::new(&format!("{}/{}", inside::EVAL, file.name), if file.executable { 0o755 } else { 0o644 }, content)
    });
    let mut entries = archive::with_folders(entries.collect());
    // An engine that sets up no network writes no names either.
    entries.push(Entry::text("etc/hosts", format!("127.0.0.1 localhost {}\n::1 localhost\n", inside::HOSTNAME)));
    entries
}
