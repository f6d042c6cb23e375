//! Accepts the scorer's calls of `sandbox-run` in the solution's supervisor, and starts a handler for each.

use std::fs::{self, Permissions};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::process::{Command, Stdio};

use crate::sys::descriptors;
use crate::wire;

pub struct Server(UnixListener);

impl Server {
    pub fn bind() -> io::Result<Self> {
        let listener = UnixListener::bind(wire::RUN_SOCKET)?;
        fs::set_permissions(wire::RUN_SOCKET, Permissions::from_mode(0o666))?;
        Ok(Self(listener))
    }

    pub fn fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }

    /// Serves one connection. If that fails, the client finds its socket closed.
    pub fn accept(&self) {
        let Ok((socket, _)) = self.0.accept() else { return };
        if descriptors::peer(&socket).is_ok_and(|(_, uid)| uid == wire::SCORER_UID) {
            let mut handler = Command::new(wire::GUEST);
            handler.arg("run-handler").stdin(OwnedFd::from(socket)).stdout(Stdio::null()).stderr(Stdio::null());
            // The supervisor reaps it.
            drop(handler.spawn());
        }
    }
}
