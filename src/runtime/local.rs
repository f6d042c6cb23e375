//! A stand-in for a container: a temporary folder, and host processes under the user's own uid.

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

use super::exec::{Chunk, ExecInput, ExecOutput, User};
use super::link::{Connection, ConnectionSink, ProcessStats};
use super::{ContainerSpec, MountSource};
use crate::domain::{Context, PathMap, Result, container_layout, is_billing_variable};

/// Tells the guest's `keep` to kill all that it keeps.
const END_ALL: Signal = Signal::SIGUSR1;
const END_LIMIT: Duration = Duration::from_secs(10);

pub(super) struct Local {
    pub places: PathMap,
    keepers: Mutex<Vec<Keeper>>,
    _listener: AbortOnDropHandle<()>,
    _root: TempDir,
}

/// A guest that stays above one program, and lives for as long as that or any of its descendants does.
#[derive(Clone)]
struct Keeper {
    /// Only a name for a group of processes, since all have our uid.
    user: User,
    pid: Pid,
    exit_code: watch::Receiver<Option<i64>>,
}

impl Local {
    pub async fn start(spec: ContainerSpec) -> Result<Self> {
        let cannot = || "cannot lay out the task in a temporary folder";
        let root = tempfile::Builder::new().prefix("sandbox-local-").tempdir().or_environment(cannot)?;
        let (files, folder) = (SyncIoBridge::new(StreamReader::new(spec.files)), root.path().to_owned());
        let unpacked = tokio::task::spawn_blocking(move || tar::Archive::new(files).unpack(folder)).await;
        unpacked.or_environment(cannot)?.or_environment(cannot)?;

        let listener = TcpListener::bind("127.0.0.1:0").await.or_environment(|| "cannot listen on the loopback")?;
        let mounts = spec.mounts.into_iter().filter_map(|mount| match mount.source {
            MountSource::Host(path) => Some((mount.target, path.to_string_lossy().into_owned())),
            MountSource::Volume(_) => None,
        });
        let places = PathMap {
            root: root.path().to_string_lossy().into_owned(),
            mounts: mounts.collect(),
            gateway_port: listener.local_addr().or_environment(|| "cannot listen on the loopback")?.port(),
        };
        let serving = tokio::spawn(serve(listener, spec.ports.first().copied().unwrap_or(0), spec.connections));
        Ok(Self { places, keepers: Mutex::default(), _listener: AbortOnDropHandle::new(serving), _root: root })
    }

    pub fn exec(&self, user: User, words: &[&str]) -> Result<(ExecInput, ExecOutput)> {
        let mut command = tokio::process::Command::new(self.places.of(container_layout::GUEST));
        command.arg("keep").args(words).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        for (name, _) in std::env::vars_os().filter(|(name, _)| is_billing_variable(&name.to_string_lossy())) {
            command.env_remove(name);
        }
        // HOME is about to change, and the user's Python packages should still be found.
        if let (None, Some(home)) = (std::env::var_os("PYTHONUSERBASE"), std::env::home_dir()) {
            command.env("PYTHONUSERBASE", home.join(".local"));
        }
        // A group of its own, so that Ctrl-C reaches only us.
        let cannot = || "cannot start a local process; does the temporary folder allow programs to run?";
        let mut child = spawn(command.process_group(0)).or_environment(cannot)?;
        let parts = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take()).zip(child.id());
        let (((input, stdout), stderr), pid) = parts.ok_or("it has no streams").or_environment(cannot)?;

        let (ended, exit_code) = watch::channel(None);
        tokio::spawn(async move {
            let code = child.wait().await.ok().and_then(|status| status.code());
            ended.send_replace(Some(code.map_or(128 + Signal::SIGKILL as i64, i64::from)));
        });
        let keeper = Keeper { user, pid: Pid::from_raw(pid as i32), exit_code: exit_code.clone() };
        self.keepers.lock().unwrap_or_else(PoisonError::into_inner).push(keeper);
        let stdout = ReaderStream::new(stdout).filter_map(|bytes| async { bytes.ok().map(Chunk::Stdout) });
        let stderr = ReaderStream::new(stderr).filter_map(|bytes| async { bytes.ok().map(Chunk::Stderr) });
        Ok((ExecInput::new(input), ExecOutput::local(stream::select(stdout, stderr).boxed(), exit_code)))
    }

    /// With no user, signals all. After SIGKILL, waits for them to go.
    pub async fn signal(&self, user: Option<User>, signal: Signal) {
        for mut keeper in self.living(user) {
            let _ = kill(keeper.pid, if signal == Signal::SIGKILL { END_ALL } else { signal });
            if signal == Signal::SIGKILL {
                let _ = tokio::time::timeout(END_LIMIT, keeper.exit_code.wait_for(Option::is_some)).await;
            }
        }
    }

    pub fn census(&self, user: User) -> ProcessStats {
        // A keeper and its program.
        let running = 2 * self.living(Some(user)).len() as u32;
        ProcessStats { oom_kills: 0, may_have_process: running > 0, running }
    }

    fn living(&self, user: Option<User>) -> Vec<Keeper> {
        let mut keepers = self.keepers.lock().unwrap_or_else(PoisonError::into_inner);
        keepers.retain(|keeper| keeper.exit_code.borrow().is_none());
        keepers.iter().filter(|keeper| user.is_none_or(|user| user == keeper.user)).cloned().collect()
    }
}

impl Drop for Local {
    fn drop(&mut self) {
        for keeper in self.living(None) {
            let _ = kill(keeper.pid, END_ALL);
        }
    }
}

/// A child that another thread forked while the guest was being written holds it open for a moment.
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
        let _ = socket.set_nodelay(true);
        tokio::spawn(async move { tokio::io::copy_bidirectional(&mut socket, &mut ours).await });
    }
}
