//! The system calls that pass open descriptors to another process.

use std::ffi::{c_int, c_void};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;

use super::{IoVec, MsgHdr, SOL_SOCKET, c, checked, owned};

/// Descriptors with a higher number are not passed on.
const HIGHEST: RawFd = 1023;
/// The most descriptors that one message can carry.
const MOST: usize = 252;

/// One `SCM_RIGHTS` control message.
#[repr(C)]
struct Rights {
    length: usize,
    level: c_int,
    kind: c_int,
    fds: [RawFd; MOST],
}

impl Rights {
    const HEADER_BYTES: usize = size_of::<Self>() - size_of::<[RawFd; MOST]>();

    fn of(fds: &[RawFd]) -> Self {
        const SCM_RIGHTS: c_int = 1;
        let length = Self::HEADER_BYTES + size_of_val(fds);
        let fds = std::array::from_fn(|index| fds.get(index).copied().unwrap_or(-1));
        Self { length, level: SOL_SOCKET, kind: SCM_RIGHTS, fds }
    }
}

/// Lists the descriptors that a program started by this process would inherit.
pub fn inherited() -> Vec<RawFd> {
    const F_GETFD: c_int = 1;
    // SAFETY: `F_GETFD` only reads a flag, and fails on a closed descriptor.
    (0..=HIGHEST).filter(|fd| unsafe { c::fcntl(*fd, F_GETFD) } == 0).take(MOST).collect()
}

/// Whether `fd` was opened for writing.
pub fn is_writable(fd: RawFd) -> bool {
    const F_GETFL: c_int = 3;
    // SAFETY: `F_GETFL` only reads the flags.
    matches!(unsafe { c::fcntl(fd, F_GETFL) } & 3, 1 | 2)
}

/// Sends `fds`, and their numbers.
pub fn send(socket: &UnixStream, fds: &[RawFd]) -> io::Result<()> {
    let mut rights = Rights::of(fds);
    let (mut numbers, length) = (rights.fds, rights.length);
    let mut iov = IoVec { start: numbers.as_mut_ptr().cast(), length: size_of_val(&numbers) };
    let message = MsgHdr::of(&mut iov, (&raw mut rights).cast(), length);
    // SAFETY: every pointer in `message` leads to a live local of the stated length.
    checked(unsafe { c::sendmsg(socket.as_raw_fd(), &raw const message, 0) } as c_int).map(drop)
}

/// Receives what [`send`] sent. Each descriptor comes with its number in the sender, and is itself above all of those.
pub fn receive(socket: &UnixStream) -> io::Result<Vec<(RawFd, OwnedFd)>> {
    const MSG_CMSG_CLOEXEC: c_int = 0x4000_0000;
    const F_DUPFD_CLOEXEC: c_int = 1030;
    let (mut rights, mut numbers) = (Rights::of(&[]), [-1; MOST]);
    let mut iov = IoVec { start: numbers.as_mut_ptr().cast(), length: size_of_val(&numbers) };
    let mut message = MsgHdr::of(&mut iov, (&raw mut rights).cast(), size_of::<Rights>());
    // SAFETY: every pointer in `message` leads to a live local of the stated length.
    checked(unsafe { c::recvmsg(socket.as_raw_fd(), &raw mut message, MSG_CMSG_CLOEXEC) } as c_int)?;
    let received = rights.fds.into_iter().take_while(|fd| *fd >= 0);
    // SAFETY: the kernel has just made these descriptors, so nothing else owns them.
    let received: Vec<OwnedFd> = received.map(|fd| unsafe { OwnedFd::from_raw_fd(fd) }).collect();
    let floor = numbers.into_iter().fold(2, RawFd::max) + 1;
    // SAFETY: `F_DUPFD_CLOEXEC` takes one integer.
    let raise = |fd: &OwnedFd| owned(unsafe { c::fcntl(fd.as_raw_fd(), F_DUPFD_CLOEXEC, floor) });
    numbers.into_iter().zip(&received).map(|(number, fd)| Ok((number, raise(fd)?))).collect()
}

/// Returns the pid and uid of the process that made the other end of `socket`.
pub fn peer(socket: &UnixStream) -> io::Result<(u32, u32)> {
    const SO_PEERCRED: c_int = 17;
    let (mut ids, mut length) = ([0_u32; 3], 12);
    let value = ids.as_mut_ptr().cast::<c_void>();
    // SAFETY: the value has room for `length` bytes.
    checked(unsafe { c::getsockopt(socket.as_raw_fd(), SOL_SOCKET, SO_PEERCRED, value, &raw mut length) })?;
    Ok((ids[0], ids[1]))
}
