//! What the engine is asked for when a container is created.

use std::path::PathBuf;
use std::sync::Arc;

use super::archive::Entry;
use super::link::ConnectionSink;
use crate::domain::Gpus;

pub struct ContainerSpec {
    pub image: String,
    pub mounts: Vec<Mount>,
    /// The memory limit, in bytes.
    pub memory: Option<u64>,
    pub cpus: Option<f64>,
    /// Whether it gets the processors ahead of other containers when they are all busy.
    pub has_priority: bool,
    /// The files that are unpacked at `/`, with their own owners and modes, before anything runs.
    pub files: Vec<Entry>,
    /// The loopback ports whose connections go to `connections`.
    pub ports: Vec<u16>,
    pub connections: ConnectionSink,
    /// Whether it has a network, which is the engine's bridge.
    pub bridge: bool,
    /// The networks that it joins in place of the bridge.
    pub networks: Vec<Attachment>,
    /// The size of `/dev/shm`, if it needs more than the usual.
    pub shared_memory: Option<u64>,
    /// The paths of the volumes to restore, and the folder that holds their archives.
    pub saved_volumes: Option<(Vec<String>, PathBuf)>,
    /// The capabilities of root's processes, which no other can gain. If any, they include SETUID and SETGID.
    pub capabilities: &'static [&'static str],
    /// The supplementary groups of every process.
    pub groups: Vec<u32>,
    pub gpus: Option<Gpus>,
}

impl ContainerSpec {
    /// Describes a container of `image` with no mounts, limits, files or ports.
    pub fn of(image: &str) -> Self {
        Self {
            image: image.to_owned(),
            mounts: Vec::new(),
            memory: None,
            cpus: None,
            has_priority: false,
            files: Vec::new(),
            ports: Vec::new(),
            connections: Arc::new(drop),
            bridge: false,
            networks: Vec::new(),
            shared_memory: None,
            saved_volumes: None,
            capabilities: &[],
            groups: Vec::new(),
            gpus: None,
        }
    }
}

/// A container's place on a network.
#[derive(Debug, Clone)]
pub struct Attachment {
    pub network: String,
    /// The host names by which the others reach it.
    pub aliases: Vec<String>,
    pub is_internal: bool,
}

#[derive(Debug, Clone)]
pub enum MountSource {
    /// A file or folder of the user's.
    Host(PathBuf),
    /// A folder in a run directory, which the engine may label as containers' own.
    Run(PathBuf),
    /// A folder on the engine's machine, which the engine makes if it is missing.
    OnEngine(PathBuf),
    Volume(String),
    /// A volume that goes with its container.
    Scratch,
}

#[derive(Debug, Clone)]
pub struct Mount {
    pub source: MountSource,
    pub target: String,
    pub read_only: bool,
}
