//! The socket on which any process of the scorer's tells the host a fact about the scoring.
//!
//! The supervisor forwards each note, so that code which runs later cannot take one back.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixDatagram;
use std::path::Path;

const NAME: &str = "notes";

pub struct Notes(UnixDatagram);

impl Notes {
    pub fn bind(scratch: &Path) -> io::Result<Self> {
        let socket = with_address(scratch, |address| UnixDatagram::bind(address))?;
        fs::set_permissions(scratch.join(NAME), Permissions::from_mode(0o600))?;
        socket.set_nonblocking(true)?;
        Ok(Self(socket))
    }

    pub fn fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }

    /// Returns the next note that has arrived, if any.
    pub fn next<'a>(&self, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        self.0.recv(buffer).ok().map(|length| &buffer[..length])
    }
}

pub fn send(scratch: &Path, note: &str) -> io::Result<()> {
    with_address(scratch, |address| UnixDatagram::unbound()?.send_to(note.as_bytes(), address)).map(drop)
}

/// Calls `act` with a short path to the socket, since an address holds only 107 bytes.
fn with_address<T>(scratch: &Path, act: impl FnOnce(&str) -> io::Result<T>) -> io::Result<T> {
    let folder = File::open(scratch)?;
    act(&format!("/proc/self/fd/{}/{NAME}", folder.as_raw_fd()))
}
