//! The system calls that the standard library lacks. The numbers hold on x86-64 and AArch64 Linux.

pub mod descriptors;
pub mod inotify;
pub mod process;

use std::ffi::{c_int, c_ulong, c_void};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;

pub const READABLE: i16 = 0x1;
pub const WRITABLE: i16 = 0x4;
pub const SIGKILL: c_int = 9;
pub const O_NONBLOCK: c_int = 0o4000;
pub const SIGINT: c_int = 2;
pub const SIGUSR1: c_int = 10;
pub const SIGTERM: c_int = 15;
pub const SIGCHLD: c_int = 17;
const O_CLOEXEC: c_int = 0o2000000;
const SOL_SOCKET: c_int = 1;

/// C's `struct pollfd`.
#[repr(C)]
pub struct PollFd {
    pub fd: RawFd,
    pub events: i16,
    pub revents: i16,
}

impl PollFd {
    /// Watches `fd` for `events`. With no events it is left out, or its hang-up would wake the poll for ever.
    pub fn new(fd: RawFd, events: i16) -> Self {
        Self { fd: if events == 0 { -1 } else { fd }, events, revents: 0 }
    }
}

/// C's `struct msghdr`.
#[repr(C)]
struct MsgHdr {
    name: *mut c_void,
    name_length: u32,
    iov: *mut IoVec,
    iov_count: usize,
    control: *mut c_void,
    control_length: usize,
    flags: c_int,
}

impl MsgHdr {
    fn of(iov: &mut IoVec, control: *mut c_void, control_length: usize) -> Self {
        Self { name: std::ptr::null_mut(), name_length: 0, iov, iov_count: 1, control, control_length, flags: 0 }
    }
}

/// C's `struct iovec`.
#[repr(C)]
struct IoVec {
    start: *mut u8,
    length: usize,
}

/// One `SCM_CREDENTIALS` control message.
#[repr(C)]
#[derive(Default)]
struct Credentials {
    length: usize,
    level: c_int,
    kind: c_int,
    pid: u32,
    uid: u32,
    gid: u32,
}

mod c {
    use super::{MsgHdr, PollFd, c_int, c_ulong, c_void};

    unsafe extern "C" {
        pub safe fn kill(pid: c_int, signal: c_int) -> c_int;
        pub safe fn getuid() -> u32;
        pub safe fn socket(domain: c_int, kind: c_int, protocol: c_int) -> c_int;
        pub safe fn waitpid(pid: c_int, status: &mut c_int, options: c_int) -> c_int;
        pub safe fn sigprocmask(how: c_int, set: &[u64; 16], old: Option<&mut [u64; 16]>) -> c_int;
        pub safe fn sigwait(set: &[u64; 16], signal: &mut c_int) -> c_int;
        pub safe fn signalfd(fd: c_int, set: &[u64; 16], flags: c_int) -> c_int;
        pub safe fn umask(mask: u32) -> u32;
        pub safe fn getrlimit(resource: c_int, limit: &mut [u64; 2]) -> c_int;
        pub safe fn setrlimit(resource: c_int, limit: &[u64; 2]) -> c_int;
        pub safe fn getrusage(who: c_int, usage: &mut [i64; 18]) -> c_int;
        pub safe fn fstatvfs(fd: c_int, facts: &mut [u64; 14]) -> c_int;
        pub fn sched_getaffinity(pid: c_int, length: usize, mask: *mut u64) -> c_int;
        pub fn sched_setaffinity(pid: c_int, length: usize, mask: *const u64) -> c_int;
        pub fn getsockopt(fd: c_int, level: c_int, name: c_int, value: *mut c_void, length: *mut u32) -> c_int;
        pub fn sendmsg(fd: c_int, message: *const MsgHdr, flags: c_int) -> isize;
        pub fn signal(signal: c_int, handler: usize) -> usize;
        pub fn prctl(option: c_int, ...) -> c_int;
        pub fn fcntl(fd: c_int, command: c_int, ...) -> c_int;
        pub fn dup2(old: c_int, new: c_int) -> c_int;
        pub fn poll(fds: *mut PollFd, count: c_ulong, timeout: c_int) -> c_int;
        pub fn setsockopt(fd: c_int, level: c_int, name: c_int, value: *const c_void, length: u32) -> c_int;
        pub fn recvmsg(fd: c_int, message: *mut MsgHdr, flags: c_int) -> isize;
    }
}

fn checked(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

fn owned(result: c_int) -> io::Result<OwnedFd> {
    let fd = checked(result)?;
    // SAFETY: the call that gave `result` has just made this descriptor, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}

pub fn own_uid() -> u32 {
    c::getuid()
}

/// Returns the bytes that an ordinary user may still write to the disk of `/`.
pub fn free_bytes() -> io::Result<u64> {
    let (root, mut facts) = (std::fs::File::open("/")?, [0; 14]);
    checked(c::fstatvfs(root.as_raw_fd(), &mut facts))?;
    let [_, block_bytes, _, _, free_blocks, ..] = facts;
    Ok(free_blocks.saturating_mul(block_bytes))
}

/// Signals every other process of our uid, in one step that no fork can slip past.
pub fn signal_own_uid(signal: c_int) {
    c::kill(-1, signal);
}

pub fn signal_one(pid: u32, signal: c_int) {
    c::kill(pid as c_int, signal);
}

fn set_of(signals: &[c_int]) -> [u64; 16] {
    let mut set = [0; 16];
    for signal in signals {
        set[0] |= 1 << (signal - 1);
    }
    set
}

pub fn block(signals: &[c_int]) -> io::Result<()> {
    const SIG_BLOCK: c_int = 0;
    checked(c::sigprocmask(SIG_BLOCK, &set_of(signals), None)).map(drop)
}

/// Waits for one of `signals`, which must be blocked.
pub fn next_signal(signals: &[c_int]) -> c_int {
    let mut signal = 0;
    c::sigwait(&set_of(signals), &mut signal);
    signal
}

/// Has the kernel reap our children, and so every orphan when we are PID 1.
pub fn reap_automatically() {
    const SIG_IGN: usize = 1;
    // SAFETY: ignoring a signal runs no handler.
    unsafe { c::signal(SIGCHLD, SIG_IGN) };
}

/// Makes this process the parent of its descendants' orphans. Returns a descriptor that is readable when a child ends.
pub fn become_subreaper() -> io::Result<OwnedFd> {
    const PR_SET_CHILD_SUBREAPER: c_int = 36;
    // SAFETY: this option takes one integer.
    checked(unsafe { c::prctl(PR_SET_CHILD_SUBREAPER, 1 as c_ulong) })?;
    block(&[SIGCHLD])?;
    owned(c::signalfd(-1, &set_of(&[SIGCHLD]), O_CLOEXEC | O_NONBLOCK))
}

/// Clears the signal mask that [`become_subreaper`] sets, which a child would inherit.
pub fn unblock_signals() -> io::Result<()> {
    const SIG_SETMASK: c_int = 2;
    checked(c::sigprocmask(SIG_SETMASK, &[0; 16], None)).map(drop)
}

/// Reaps a child that has ended, and returns its pid and wait status. With `wait`, `None` means that no child is left.
pub fn reap(wait: bool) -> Option<(u32, u32)> {
    const WNOHANG: c_int = 1;
    let mut status = 0;
    let pid = c::waitpid(-1, &mut status, if wait { 0 } else { WNOHANG });
    (pid > 0).then_some((pid as u32, status as u32))
}

/// Leaves a copy of `fd` open as `target` across the next exec.
///
/// # Safety
/// Whatever owned `target` must not be used again.
pub unsafe fn inherit_as(fd: RawFd, target: RawFd) -> io::Result<()> {
    const F_SETFD: c_int = 2;
    // SAFETY: the caller gives up `target`, and `F_SETFD` takes one integer.
    checked(unsafe { if fd == target { c::fcntl(fd, F_SETFD, 0 as c_int) } else { c::dup2(fd, target) } }).map(drop)
}

/// Blocks until one of `fds` is ready, or a signal arrives.
pub fn poll(fds: &mut [PollFd], limit: Option<std::time::Duration>) -> io::Result<()> {
    let milliseconds = limit.map_or(-1, |limit| limit.as_millis() as c_int);
    // SAFETY: the pointer and count describe one slice of `pollfd`s.
    match checked(unsafe { c::poll(fds.as_mut_ptr(), fds.len() as c_ulong, milliseconds) }) {
        Err(error) if error.kind() != io::ErrorKind::Interrupted => Err(error),
        _ => Ok(()),
    }
}

/// Opens a netlink socket for asking the kernel about other sockets.
pub fn socket_diagnostics() -> io::Result<OwnedFd> {
    const AF_NETLINK: c_int = 16;
    const SOCK_DGRAM: c_int = 2;
    const NETLINK_SOCK_DIAG: c_int = 4;
    owned(c::socket(AF_NETLINK, SOCK_DGRAM | O_CLOEXEC | O_NONBLOCK, NETLINK_SOCK_DIAG))
}

/// Has the kernel report which process wrote each message that arrives on `socket`.
pub fn pass_credentials(socket: &UnixStream) -> io::Result<()> {
    const SO_PASSCRED: c_int = 16;
    let on: c_int = 1;
    // SAFETY: the value is one `int`, as the length says.
    checked(unsafe { c::setsockopt(socket.as_raw_fd(), SOL_SOCKET, SO_PASSCRED, (&raw const on).cast(), 4) }).map(drop)
}

/// Reads bytes that one process wrote, and returns their count and that process's pid.
pub fn receive(socket: &UnixStream, buffer: &mut [u8]) -> io::Result<(usize, u32)> {
    let mut credentials = Credentials::default();
    let mut iov = IoVec { start: buffer.as_mut_ptr(), length: buffer.len() };
    let mut message = MsgHdr::of(&mut iov, (&raw mut credentials).cast(), size_of::<Credentials>());
    // SAFETY: every pointer in `message` leads to a live local of the stated length.
    let count = unsafe { c::recvmsg(socket.as_raw_fd(), &raw mut message, 0) };
    usize::try_from(count).map(|count| (count, credentials.pid)).map_err(|_| io::Error::last_os_error())
}
