//! Connects to an engine as the docker client does, by running `docker system dial-stdio` through the user's `ssh`.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::sync::Arc;

use futures::{StreamExt, stream};
use tempfile::TempDir;
use tokio::process::{Child, Command};
use tokio::sync::Mutex;
use tokio_util::io::{ReaderStream, StreamReader};

use super::Stream;
use crate::domain::text;
use crate::runtime::discovery::SshTarget;

/// By default, sshd allows ten sessions on one connection.
const SESSIONS_PER_CONNECTION: usize = 9;
/// No prompt could be answered, since `ssh` is kept from the terminal so that Ctrl-C reaches only us.
const OPTIONS: [&str; 5] =
    ["BatchMode=yes", "ConnectTimeout=15", "ServerAliveInterval=15", "ControlMaster=auto", "ControlPersist=10"];

pub struct Ssh {
    target: SshTarget,
    /// Holds the sockets through which sessions share a connection.
    folder: TempDir,
    /// Each session holds a clone of its connection's item, so the reference count is that connection's load.
    connections: Mutex<Vec<Arc<usize>>>,
}

impl Ssh {
    pub fn new(target: &SshTarget) -> io::Result<Self> {
        // A socket's path must be short, which TMPDIR may not be.
        let mut folder = tempfile::Builder::new();
        let folder = folder.prefix("sandbox-ssh-").permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        Ok(Self { target: target.clone(), folder: folder.tempdir_in("/tmp")?, connections: Mutex::default() })
    }

    pub(super) async fn dial(&self) -> io::Result<Box<dyn Stream>> {
        let connection = self.connection().await?;
        // Unlike a pipe, a socket can end its input and still be read.
        let (ours, theirs) = UnixStream::pair()?;
        let child = self.start(*connection, OwnedFd::from(theirs.try_clone()?).into(), OwnedFd::from(theirs).into())?;
        ours.set_nonblocking(true)?;
        let (reader, writer) = tokio::net::UnixStream::from_std(ours)?.into_split();
        // Only the exit status tells a lost connection from one that the engine has closed.
        let end = stream::once(async move {
            let _connection = connection;
            succeeded(child).await.err().map(Err)
        });
        let chunks = ReaderStream::with_capacity(reader, 64 << 10).chain(end.filter_map(std::future::ready));
        Ok(Box::new(tokio::io::join(StreamReader::new(chunks.boxed()), writer)))
    }

    /// Returns a connection that has room for a session. New ones log in one at a time, since sshd drops a crowd.
    async fn connection(&self) -> io::Result<Arc<usize>> {
        let mut connections = self.connections.lock().await;
        if let Some(free) = connections.iter().find(|it| Arc::strong_count(it) <= SESSIONS_PER_CONNECTION) {
            return Ok(free.clone());
        }
        let new = Arc::new(connections.len());
        succeeded(self.start(*new, Stdio::null(), Stdio::null())?).await?;
        connections.push(new.clone());
        Ok(new)
    }

    fn start(&self, connection: usize, stdin: Stdio, stdout: Stdio) -> io::Result<Child> {
        let SshTarget { user, host, port, socket } = &self.target;
        let control = format!("ControlPath={}/{connection}", self.folder.path().display());
        let mut command = Command::new("ssh");
        command.arg("-T").args(OPTIONS.into_iter().chain([&*control]).flat_map(|option| ["-o", option]));
        command.args(user.iter().flat_map(|user| ["-l", user]));
        command.args(port.iter().flat_map(|port| ["-p".to_owned(), port.to_string()]));
        command.args(["--", host, "docker"]);
        if let Some(socket) = socket {
            command.arg(&*shlex::try_quote(&format!("--host=unix://{socket}")).map_err(io::Error::other)?);
        }
        command.args(["system", "dial-stdio"]).stdin(stdin).stdout(stdout).stderr(Stdio::piped());
        let spawned = command.process_group(0).kill_on_drop(true).spawn();
        spawned.map_err(|error| io::Error::other(format!("cannot run ssh: {error}")))
    }
}

async fn succeeded(child: Child) -> io::Result<()> {
    let ended = child.wait_with_output().await?;
    match text::one_line(&String::from_utf8_lossy(&ended.stderr), 500) {
        _ if ended.status.success() => Ok(()),
        said if said.is_empty() => Err(io::Error::other(format!("ssh ended with {}", ended.status))),
        said => Err(io::Error::other(said)),
    }
}
