//! Where a trial's processes run: a locked-down container or, under `--local`, host processes in its place.

use std::path::Path;
use std::time::Duration;

use nix::sys::signal::Signal;

use super::command::GuestCommand;
use super::local::LocalContainer;
use super::run::{self, Output, OutputLimits};
use crate::domain::harbor::Snapshot;
use crate::domain::{Error, PathMap, Result, container_layout};
use crate::runtime::archive::Entry;
use crate::runtime::{ContainerSpec, DockerContainer, Engine, ExecInput, ExecOutput, ProcessStats, User};

const SIGNAL_LIMITS: OutputLimits = OutputLimits::head(1000, Duration::from_secs(15));
/// These allow for a command that walks a whole image.
const SETUP_LIMITS: OutputLimits = OutputLimits::head(4096, Duration::from_secs(1800));
const KILL_ATTEMPTS: u32 = 3;

/// A running container. Call [`Container::remove`] when done; one that is only dropped ends a moment later.
pub struct Container(Backend);

enum Backend {
    Docker(DockerContainer),
    Local(LocalContainer),
}

/// Returns the error for a container that ended through no doing of ours or the agent's.
pub fn stopped_from_outside() -> Error {
    Error::environment("the container was stopped from outside, or the engine was")
        .with_mend("check that the engine runs")
        .resumable()
}

impl Container {
    /// Starts a container on `engine`, or local processes if there is none.
    pub(super) async fn start(engine: Option<&Engine>, spec: ContainerSpec) -> Result<Self> {
        Ok(Self(match engine {
            Some(engine) => Backend::Docker(DockerContainer::start(engine, spec).await?),
            None => Backend::Local(LocalContainer::start(spec).await?),
        }))
    }

    /// Returns where its processes find the paths of [`container_layout`].
    pub fn paths(&self) -> PathMap {
        match &self.0 {
            Backend::Docker(_) => PathMap::default(),
            Backend::Local(local) => local.paths.clone(),
        }
    }

    /// Runs a command to its end or its time limit, and collects its output. Frozen time does not count.
    pub async fn run(
        &self,
        user: User,
        command: GuestCommand<'_>,
        stdin: &[u8],
        limits: OutputLimits,
    ) -> Result<Output> {
        let (streams, frozen_before) = (self.spawn(user, command).await?, self.frozen_time());
        Ok(run::collect(streams, stdin, limits, || async move { self.thawed().await - frozen_before }).await)
    }

    /// Runs a command that prepares the container, and that must succeed.
    pub async fn prepare(&self, user: User, command: GuestCommand<'_>, stdin: &[u8]) -> Result<()> {
        match self.run(user, command, stdin, SETUP_LIMITS).await? {
            output if output.succeeded() => Ok(()),
            output => Err(Error::environment(format!("cannot prepare the container: {}", output.summary(300)))),
        }
    }

    /// Starts a command, for a caller that reads its output as it comes.
    #[tracing::instrument(level = "debug", skip_all, fields(command = <&str>::from(command), uid = user.uid))]
    pub async fn spawn(&self, user: User, command: GuestCommand<'_>) -> Result<(ExecInput, ExecOutput)> {
        match &self.0 {
            Backend::Docker(docker) => docker.exec(user, &command.arguments(), false).await,
            Backend::Local(local) => local.exec(user, &command.arguments()),
        }
    }

    /// Starts a command with a terminal of its own, which makes all its output stdout.
    pub async fn spawn_in_terminal(&self, user: User, command: GuestCommand<'_>) -> Result<(ExecInput, ExecOutput)> {
        self.docker("give a terminal to")?.exec(user, &command.arguments(), true).await
    }

    /// Signals every process of `user`. It works when the pids are used up, but those processes may kill it first.
    pub async fn signal(&self, user: User, signal: Signal) {
        if let Backend::Local(local) = &self.0 {
            return local.signal(Some(user), signal).await;
        }
        self.send_signal(user, GuestCommand::Signal(signal)).await;
    }

    /// Signals the programs that were launched as `user`, and none of the processes that they started.
    pub async fn signal_programs(&self, user: User, signal: Signal) {
        self.send_signal(user, GuestCommand::SignalPrograms(signal)).await;
    }

    async fn send_signal(&self, user: User, command: GuestCommand<'_>) {
        if let Err(error) = self.run(user, command, &[], SIGNAL_LIMITS).await {
            tracing::debug!(?command, cause = error.cause(), "cannot send a signal");
        }
    }

    /// Freezes or thaws the container, or at least the processes of `user`. Local processes keep running.
    pub async fn set_paused(&self, user: User, is_paused: bool) {
        // A rootless engine on cgroup v1 cannot freeze.
        if let Backend::Docker(docker) = &self.0
            && !docker.set_paused(is_paused).await
        {
            self.signal(user, if is_paused { Signal::SIGSTOP } else { Signal::SIGCONT }).await;
        }
    }

    /// Asks whether the engine has it paused.
    pub async fn is_paused(&self) -> bool {
        matches!(&self.0, Backend::Docker(docker) if docker.is_paused().await)
    }

    /// Returns for how long it has been frozen, by a pause or with its machine. A freeze counts once it has ended.
    pub fn frozen_time(&self) -> Duration {
        match &self.0 {
            Backend::Docker(docker) => docker.link.frozen_time(),
            Backend::Local(_) => Duration::ZERO,
        }
    }

    /// Waits until it is not frozen, and returns a [`Container::frozen_time`] that holds every freeze so far.
    pub async fn thawed(&self) -> Duration {
        if let Backend::Docker(docker) = &self.0 {
            docker.unpaused().await;
            // The guest reports a freeze before it answers anything.
            self.is_lost().await;
        }
        self.frozen_time()
    }

    /// Kills every process of `user`, and returns whether they are surely gone.
    pub async fn kill_all(&self, user: User) -> bool {
        for attempt in 0..=KILL_ATTEMPTS {
            match self.process_stats(user).await {
                Some(ProcessStats { may_have_process: false, .. }) => return true,
                Some(_) if attempt < KILL_ATTEMPTS => self.signal(user, Signal::SIGKILL).await,
                _ => break,
            }
        }
        false
    }

    /// Counts the processes of `user`. Returns `None` if the container is gone or does not answer.
    pub async fn process_stats(&self, user: User) -> Option<ProcessStats> {
        match &self.0 {
            Backend::Docker(docker) => docker.link.process_stats(user.uid).await,
            Backend::Local(local) => Some(local.process_stats(user)),
        }
    }

    /// Waits until the container has ended, or the engine has.
    pub async fn ended(&self) {
        match &self.0 {
            Backend::Docker(docker) => docker.link.ended().await,
            Backend::Local(_) => std::future::pending().await,
        }
    }

    /// Whether host processes take the place of a container.
    pub fn is_local(&self) -> bool {
        matches!(self.0, Backend::Local(_))
    }

    pub fn has_ended(&self) -> bool {
        matches!(&self.0, Backend::Docker(docker) if docker.link.has_ended())
    }

    /// Asks whether it is gone or no longer answers. Unlike [`Container::has_ended`], this does not lag.
    pub async fn is_lost(&self) -> bool {
        self.process_stats(User::of(container_layout::GUEST_UID)).await.is_none()
    }

    /// Asks whether it is lost, and not through anything that ran in it.
    pub async fn was_stopped_from_outside(&self) -> bool {
        self.is_lost().await && !matches!(&self.0, Backend::Docker(docker) if docker.ended_by("die").await)
    }

    /// Asks whether a container that has ended ran out of memory, with nobody outside having killed it.
    pub async fn ended_for_memory(&self) -> bool {
        matches!(&self.0, Backend::Docker(docker) if docker.ended_by("oom").await)
    }

    /// Unpacks `entries` at `/`.
    pub async fn put(&self, entries: Vec<Entry>) -> Result<()> {
        self.docker("copy files to")?.put(entries).await
    }

    /// Copies out all at or below `path`, unless that is more than `limit` bytes. A link at `path` is not followed.
    pub async fn get(&self, path: &str, limit: u64) -> Result<Vec<Entry>> {
        self.docker("copy files from")?.get(path, limit).await
    }

    /// Saves its files as an image, and its volumes as archives in `folder`.
    pub async fn save(&self, folder: &Path) -> Result<Snapshot> {
        self.docker("save")?.save(folder).await
    }

    /// Measures what was written to the container's own file system. The engine walks it, so this is slow.
    pub async fn written_bytes(&self) -> Option<u64> {
        self.docker("measure").ok()?.written_bytes().await
    }

    /// Removes the container, and returns once it is gone or the engine is.
    pub async fn remove(&self) {
        match &self.0 {
            Backend::Docker(docker) => docker.remove().await,
            Backend::Local(local) => local.signal(None, Signal::SIGKILL).await,
        }
    }

    fn docker(&self, purpose: &str) -> Result<&DockerContainer> {
        match &self.0 {
            Backend::Docker(docker) => Ok(docker),
            Backend::Local(_) => Err(Error::usage(format!("a local trial has no container to {purpose}"))),
        }
    }
}
