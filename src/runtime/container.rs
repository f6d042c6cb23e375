//! Where a trial's processes run: a locked-down container or, under `--local`, a stand-in for one on the host.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use futures::stream::BoxStream;
use nix::sys::signal::Signal;

use super::docker_container::DockerContainer;
use super::exec::{ExecInput, ExecOutput, User};
use super::link::{ConnectionSink, ProcessStats};
use super::local::Local;
use super::{Engine, archive};
use crate::domain::{Error, Gpus, PathMap, Result, container_layout};

pub struct ContainerSpec {
    pub image: String,
    pub mounts: Vec<Mount>,
    /// Bytes.
    pub memory: Option<u64>,
    pub cpus: Option<f64>,
    /// A tar that is unpacked at `/`, with its own owners and modes, before anything runs.
    pub files: BoxStream<'static, io::Result<Bytes>>,
    /// The loopback ports whose connections go to `connections`.
    pub ports: Vec<u16>,
    pub connections: ConnectionSink,
    /// Gives it a network.
    pub bridge: bool,
    /// What a process of root's has. No other can come by them. If any, they must include SETUID and SETGID.
    pub capabilities: &'static [&'static str],
    /// Further groups of every process.
    pub groups: Vec<u32>,
    pub gpus: Option<Gpus>,
}

impl ContainerSpec {
    /// With no mounts, limits, files or ports.
    pub fn of(image: &str) -> Self {
        let (mounts, memory, cpus, ports, bridge, groups, gpus, capabilities) = Default::default();
        let (files, connections) = (archive::stream(Vec::new()), Arc::new(drop));
        Self {
            image: image.to_owned(),
            mounts,
            memory,
            cpus,
            files,
            ports,
            connections,
            bridge,
            groups,
            gpus,
            capabilities,
        }
    }
}

#[derive(Debug, Clone)]
pub enum MountSource {
    Host(PathBuf),
    Volume(String),
}

#[derive(Debug, Clone)]
pub struct Mount {
    pub source: MountSource,
    pub target: String,
    pub read_only: bool,
}

/// Call [`Container::remove`] when done. If it is only dropped, it ends a moment later.
pub struct Container(Kind);

enum Kind {
    DockerContainer(DockerContainer),
    Local(Local),
}

impl Container {
    pub async fn start(engine: &Engine, spec: ContainerSpec) -> Result<Self> {
        Ok(Self(Kind::DockerContainer(DockerContainer::start(engine, spec).await?)))
    }

    /// There is no image, so the files must include the guest. Only the first port is served, and no limit holds.
    pub async fn start_local(spec: ContainerSpec) -> Result<Self> {
        Ok(Self(Kind::Local(Local::start(spec).await?)))
    }

    pub fn places(&self) -> PathMap {
        match &self.0 {
            Kind::DockerContainer(_) => PathMap::default(),
            Kind::Local(local) => local.places.clone(),
        }
    }

    /// Runs a command of the guest.
    pub async fn exec(&self, user: User, words: &[&str]) -> Result<(ExecInput, ExecOutput)> {
        match &self.0 {
            Kind::DockerContainer(contained) => contained.exec(user, words).await,
            Kind::Local(local) => local.exec(user, words),
        }
    }

    /// The same, with a terminal of its own, which makes all its output stdout.
    pub async fn exec_in_terminal(&self, user: User, words: &[&str]) -> Result<(ExecInput, ExecOutput)> {
        match &self.0 {
            Kind::DockerContainer(contained) => contained.exec_in_terminal(user, words).await,
            Kind::Local(_) => Err(Error::usage("a local process cannot be given a terminal")),
        }
    }

    /// Signals every process of `user`. It works when the pids are used up, but those processes may strike first.
    pub async fn signal(&self, user: User, signal: Signal) {
        match &self.0 {
            Kind::DockerContainer(contained) => contained.signal(user, signal).await,
            Kind::Local(local) => local.signal(Some(user), signal).await,
        }
    }

    /// Freezes the container, or at least the processes of `user`. Local processes go on.
    pub async fn set_paused(&self, user: User, is_paused: bool) {
        if let Kind::DockerContainer(contained) = &self.0 {
            contained.set_paused(user, is_paused).await;
        }
    }

    /// Kills every process of `user`. False unless they are surely gone.
    pub async fn kill_all(&self, user: User) -> bool {
        for attempt in 0..4 {
            match self.census(user).await {
                Some(ProcessStats { may_have_process: false, .. }) => return true,
                Some(_) if attempt < 3 => self.signal(user, Signal::SIGKILL).await,
                _ => break,
            }
        }
        false
    }

    /// `None` if the container is gone or does not answer.
    pub async fn census(&self, user: User) -> Option<ProcessStats> {
        match &self.0 {
            Kind::DockerContainer(contained) => contained.link.census(user.uid).await,
            Kind::Local(local) => Some(local.census(user)),
        }
    }

    /// Completes when the container has ended, or the engine has.
    pub async fn ended(&self) {
        match &self.0 {
            Kind::DockerContainer(contained) => contained.link.ended().await,
            Kind::Local(_) => std::future::pending().await,
        }
    }

    pub fn has_ended(&self) -> bool {
        matches!(&self.0, Kind::DockerContainer(contained) if contained.link.has_ended())
    }

    /// Whether it is gone or answers no more. Unlike [`Container::has_ended`], this does not lag behind its end.
    pub async fn is_lost(&self) -> bool {
        self.census(User::of(container_layout::GUEST_UID)).await.is_none()
    }

    /// Whether a container that has ended ran out of memory, with nobody outside having killed it.
    pub async fn ended_for_memory(&self) -> bool {
        matches!(&self.0, Kind::DockerContainer(contained) if contained.ended_by("oom").await)
    }

    /// Whether a container that has ended did so with nobody outside having killed it.
    pub async fn ended_from_within(&self) -> bool {
        matches!(&self.0, Kind::DockerContainer(contained) if contained.ended_by("die").await)
    }

    /// Unpacks `entries` at `/`.
    pub async fn put(&self, entries: Vec<archive::Entry>) -> Result<()> {
        self.contained()?.put(entries).await
    }

    /// All that is at or below `path`, unless that is more than `limit` bytes. A link at `path` is not followed.
    pub async fn get(&self, path: &str, limit: u64) -> Result<Vec<archive::Entry>> {
        self.contained()?.get(path, limit).await
    }

    fn contained(&self) -> Result<&DockerContainer> {
        match &self.0 {
            Kind::DockerContainer(contained) => Ok(contained),
            Kind::Local(_) => Err(Error::usage("a local trial has no container to copy files to or from")),
        }
    }

    /// The bytes written to the container's own file system. The engine walks it, so ask seldom.
    pub async fn written_bytes(&self) -> Option<u64> {
        match &self.0 {
            Kind::DockerContainer(contained) => contained.written_bytes().await,
            Kind::Local(_) => None,
        }
    }

    /// Returns once the container is gone, or the engine is.
    pub async fn remove(&self) {
        match &self.0 {
            Kind::DockerContainer(contained) => contained.remove().await,
            Kind::Local(local) => local.signal(None, Signal::SIGKILL).await,
        }
    }
}
