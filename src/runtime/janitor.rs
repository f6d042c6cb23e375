//! Keeps a small process outside ours, which pauses our containers while we are stopped and removes them if we are
//! killed.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{ChildStdin, Command, Stdio};
use std::sync::{LazyLock, Mutex, PoisonError};

use nix::sys::memfd::{MFdFlags, memfd_create};
use tracing::debug;

use super::{Engine, guest};

/// The input of each engine's janitor. It is `None` where none could be started, which leaves only `sandbox clean`.
static JANITORS: LazyLock<Mutex<HashMap<PathBuf, Option<ChildStdin>>>> = LazyLock::new(Mutex::default);

/// Has the janitor remove `container` if this process ends before it calls [`forget`].
pub(super) fn watch(engine: &Engine, container: &str) {
    send(engine, &format!("+{container}\n"));
}

pub(super) fn forget(engine: &Engine, container: &str) {
    send(engine, &format!("-{container}\n"));
}

fn send(engine: &Engine, line: &str) {
    let Some(socket) = engine.socket_path() else { return };
    let mut janitors = JANITORS.lock().unwrap_or_else(PoisonError::into_inner);
    let janitor = janitors
        .entry(socket.to_owned())
        .or_insert_with(|| start(socket).inspect_err(|error| debug!(%error, "cannot start the janitor")).ok()?);
    if let Some(janitor) = janitor
        && let Err(error) = janitor.write_all(line.as_bytes())
    {
        debug!(%error, "cannot write to the janitor");
    }
}

fn start(socket: &Path) -> io::Result<Option<ChildStdin>> {
    let mut program = File::from(memfd_create("sandbox-janitor", MFdFlags::MFD_CLOEXEC)?);
    program.write_all(guest::BINARY)?;
    // Its own process group keeps it alive when ours is killed. It ends when we do, so nobody waits for it.
    let mut child = Command::new(format!("/proc/self/fd/{}", program.as_raw_fd()))
        .arg0("sandbox-guest")
        .arg("janitor")
        .arg(socket)
        .env_clear()
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    Ok(child.stdin.take())
}
