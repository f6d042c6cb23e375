//! Runs host processes in a temporary folder, under the user's own uid, in place of a container.

use std::io;
use std::process::Stdio;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use futures::{StreamExt, stream};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, geteuid};
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::io::{ReaderStream, StreamReader, SyncIoBridge};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::domain::{Context, PathMap, Result, container_layout, is_billing_variable};
use crate::runtime::{
    Chunk, Connection, ConnectionSink, ContainerSpec, ExecInput, ExecOutput, MountSource, ProcessStats, User, archive,
};

/// This signal makes the guest at the root of a process tree kill all its descendants.
const END_ALL: Signal = Signal::SIGUSR1;
const END_LIMIT: Duration = Duration::from_secs(10);

pub(super) struct LocalContainer {
    pub paths: PathMap,
    trees: Mutex<Vec<ProcessTree>>,
    _listener: AbortOnDropHandle<()>,
    _root: TempDir,
}

/// One program with its descendants, below a guest that lives for as long as any of them does.
#[derive(Clone)]
struct ProcessTree {
    /// The user that it would have in a container. Here that only names a group of processes, since all have our uid.
    user: User,
    pid: Pid,
    exit_code: watch::Receiver<Option<i64>>,
}

impl LocalContainer {
    /// Unpacks the files, which must include the guest since there is no image. Only the first port is served, and no
    /// limit holds.
    pub async fn start(spec: ContainerSpec) -> Result<Self> {
        let cannot = || "cannot lay out the task in a temporary folder";
        let root = tempfile::Builder::new().prefix("sandbox-local-").tempdir().or_environment(cannot)?;
        let (files, folder) =
            (SyncIoBridge::new(StreamReader::new(archive::stream(spec.files))), root.path().to_owned());
        let unpacked = tokio::task::spawn_blocking(move || tar::Archive::new(files).unpack(folder)).await;
        unpacked.or_environment(cannot)?.or_environment(cannot)?;

        let listener = TcpListener::bind("127.0.0.1:0").await.or_environment(|| "cannot listen on the loopback")?;
        let mounts = spec.mounts.into_iter().filter_map(|mount| match mount.source {
            MountSource::Host(path) | MountSource::Run(path) => {
                Some((mount.target, path.to_string_lossy().into_owned()))
            }
            _ => None,
        });
        let paths = PathMap {
            root: root.path().to_string_lossy().into_owned(),
            mounts: mounts.collect(),
            gateway_port: listener.local_addr().or_environment(|| "cannot listen on the loopback")?.port(),
        };
        let serving =
            tokio::spawn(serve(listener, spec.ports.first().copied().unwrap_or(0), spec.connections).in_current_span());
        Ok(Self { paths, trees: Mutex::default(), _listener: AbortOnDropHandle::new(serving), _root: root })
    }

    pub fn exec(&self, user: User, arguments: &[String]) -> Result<(ExecInput, ExecOutput)> {
        let mut command = tokio::process::Command::new(self.paths.of(container_layout::GUEST));
        command.arg("subreaper").args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        for (name, _) in std::env::vars_os().filter(|(name, _)| is_billing_variable(&name.to_string_lossy())) {
            command.env_remove(name);
        }
        // HOME is about to change, and the user's Python packages should still be found.
        if let (None, Some(home)) = (std::env::var_os("PYTHONUSERBASE"), std::env::home_dir()) {
            command.env("PYTHONUSERBASE", home.join(".local"));
        }
        // It gets a process group of its own, so that Ctrl-C reaches only us.
        let cannot = || "cannot start a local process; does the temporary folder allow programs to run?";
        let mut child = spawn(command.process_group(0)).or_environment(cannot)?;
        let parts = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take()).zip(child.id());
        let (((input, stdout), stderr), pid) = parts.ok_or("it has no streams").or_environment(cannot)?;

        let (ended, exit_code) = watch::channel(None);
        tokio::spawn(async move {
            let code = child.wait().await.ok().and_then(|status| status.code());
            ended.send_replace(Some(code.map_or(128 + Signal::SIGKILL as i64, i64::from)));
        });
        let tree = ProcessTree { user, pid: Pid::from_raw(pid as i32), exit_code: exit_code.clone() };
        self.trees.lock().unwrap_or_else(PoisonError::into_inner).push(tree);
        let stdout = ReaderStream::new(stdout).filter_map(|bytes| async { bytes.ok().map(Chunk::Stdout) });
        let stderr = ReaderStream::new(stderr).filter_map(|bytes| async { bytes.ok().map(Chunk::Stderr) });
        Ok((ExecInput::new(input), ExecOutput::local(stream::select(stdout, stderr).boxed(), exit_code)))
    }

    /// Signals the processes of `user`, or all with none. After SIGKILL, waits for them to end.
    pub async fn signal(&self, user: Option<User>, signal: Signal) {
        for mut tree in self.living(user) {
            tree.signal(if signal == Signal::SIGKILL { END_ALL } else { signal });
            if signal == Signal::SIGKILL
                && tokio::time::timeout(END_LIMIT, tree.exit_code.wait_for(Option::is_some)).await.is_err()
            {
                tracing::warn!(pid = %tree.pid, "a local process outlived SIGKILL");
            }
        }
    }

    pub fn process_stats(&self, user: User) -> ProcessStats {
        // Each tree has at least a guest and its program.
        let running = 2 * self.living(Some(user)).len() as u32;
        ProcessStats {
            oom_kills: 0,
            may_have_process: running > 0,
            running,
            cpu_time: Duration::ZERO,
            free_bytes: u64::MAX,
        }
    }

    fn living(&self, user: Option<User>) -> Vec<ProcessTree> {
        let mut trees = self.trees.lock().unwrap_or_else(PoisonError::into_inner);
        trees.retain(|tree| tree.exit_code.borrow().is_none());
        trees.iter().filter(|tree| user.is_none_or(|user| user == tree.user)).cloned().collect()
    }
}

impl ProcessTree {
    fn signal(&self, signal: Signal) {
        if let Err(error) = kill(self.pid, signal) {
            tracing::debug!(%error, %signal, "cannot signal a local process");
        }
    }
}

impl Drop for LocalContainer {
    fn drop(&mut self) {
        for tree in self.living(None) {
            tree.signal(END_ALL);
        }
    }
}

/// Starts the guest, and retries while it is busy: a child that another thread forked while the file was being written
/// holds it open for a moment.
fn spawn(command: &mut tokio::process::Command) -> io::Result<tokio::process::Child> {
    for _ in 0..50 {
        match command.spawn() {
            Err(error) if error.kind() == io::ErrorKind::ExecutableFileBusy => {
                std::thread::sleep(Duration::from_millis(2))
            }
            spawned => return spawned,
        }
    }
    command.spawn()
}

async fn serve(listener: TcpListener, port: u16, sink: ConnectionSink) {
    while let Ok((mut socket, _)) = listener.accept().await {
        let (mut ours, stream) = tokio::io::duplex(32 << 10);
        sink(Connection { uid: geteuid().as_raw(), port, stream });
        if let Err(error) = socket.set_nodelay(true) {
            tracing::debug!(%error, "cannot set TCP_NODELAY");
        }
        tokio::spawn(async move { tokio::io::copy_bidirectional(&mut socket, &mut ours).await });
    }
}
