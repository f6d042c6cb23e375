//! Runs one program for a client of `sandbox-run`, and leaves none of that program's processes behind.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::{links, send};
use crate::signals::{self, Scope};
use crate::sys::process::Attributes;
use crate::sys::{self, PollFd, READABLE, descriptors};
use crate::wire::{self, Frame, Kind};

/// Serves the client whose socket is our standard input.
pub fn run() -> io::Result<()> {
    serve(&io::stdin().as_fd().try_clone_to_owned()?.into(), true)
}

pub(super) fn serve(socket: &UnixStream, is_solutions_user: bool) -> io::Result<()> {
    let child_exits = File::from(sys::become_subreaper()?);
    let fds = descriptors::receive(socket)?;
    send(socket, Kind::Ready, 0, &[])?;
    let status = match start(&read_request(socket)?, fds) {
        Ok(pid) => wait(socket, pid, child_exits),
        Err(error) => {
            // These are a shell's codes for a program that is missing, and for one that cannot be run.
            let code = if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
            send(socket, Kind::Problem, 0, error.to_string().as_bytes()).map(|()| code << 8)
        }
    };
    signals::kill_and_reap(Scope::Descendants);
    let told = status.and_then(|status| send(socket, Kind::Exit, status, &wire::pack(&sys::process::children_usage())));
    if is_solutions_user {
        links::release_all()?;
    }
    told.and_then(|()| send(socket, Kind::Finish, 0, &[]))
}

/// Reads frames up to and including `Start`.
fn read_request(mut socket: &UnixStream) -> io::Result<Vec<Frame>> {
    let mut frames: Vec<Frame> = Vec::new();
    while frames.last().is_none_or(|frame| frame.kind != Kind::Start) {
        frames.push(wire::read(&mut socket)?.ok_or(io::ErrorKind::UnexpectedEof)?);
    }
    Ok(frames)
}

/// Starts the program, and returns its pid. Our copies of `fds` are closed, so that a pipe ends when the program's does.
fn start(request: &[Frame], fds: Vec<(RawFd, OwnedFd)>) -> io::Result<u32> {
    let payloads = |kind| request.iter().filter(move |frame| frame.kind == kind).map(|frame| &frame.payload[..]);
    let mut words = payloads(Kind::Argument).map(OsStr::from_bytes);
    let executable = words.next().unwrap_or_default();
    let directory = payloads(Kind::Directory).map(OsStr::from_bytes).next().unwrap_or_default();
    let attributes = payloads(Kind::Start).find_map(Attributes::from_bytes).ok_or(io::ErrorKind::InvalidData)?;
    let mut command = Command::new(executable);
    command.arg0(words.next().unwrap_or_default()).args(words).env_clear().current_dir(directory).process_group(0);
    for variable in payloads(Kind::Variable) {
        let mut parts = variable.splitn(2, |byte| *byte == b'=').map(OsStr::from_bytes);
        command.env(parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    }
    let moves: Vec<(RawFd, RawFd)> = fds.iter().map(|(number, fd)| (fd.as_raw_fd(), *number)).collect();
    // The free numbers below the received ones are filled, or `spawn` could put its own pipe where a descriptor goes.
    let lowest = moves.iter().map(|(fd, _)| *fd).min().unwrap_or(0);
    let fillers = std::iter::from_fn(|| File::open("/dev/null").ok().filter(|file| file.as_raw_fd() < lowest));
    let _fillers: Vec<File> = fillers.collect();
    // SAFETY: these are plain system calls, and the forked child only execs after them.
    unsafe {
        command.pre_exec(move || {
            moves.iter().try_for_each(|(fd, number)| sys::inherit_as(*fd, *number))?;
            attributes.adopt();
            sys::unblock_signals()
        })
    };
    command.spawn().map(|child| child.id()).map_err(|error| {
        let what = match fs::read_dir(directory) {
            Ok(_) => format!("cannot start {}", executable.display()),
            Err(_) => format!("cannot enter {}", directory.display()),
        };
        io::Error::new(error.kind(), format!("{what} as the solution's user: {error}"))
    })
}

/// Passes the client's signals on, and returns the program's wait status. It fails if the client goes first.
fn wait(mut socket: &UnixStream, pid: u32, mut child_exits: File) -> io::Result<u32> {
    loop {
        if let Some((_, status)) = std::iter::from_fn(|| sys::reap(false)).find(|(ended, _)| *ended == pid) {
            return Ok(status);
        }
        let mut ready = [child_exits.as_raw_fd(), socket.as_raw_fd()].map(|fd| PollFd::new(fd, READABLE));
        sys::poll(&mut ready, None)?;
        // The read only clears the descriptor; `reap` finds out who ended.
        let _ = child_exits.read(&mut [0; 128]);
        if ready[1].revents != 0 {
            let signal = wire::read(&mut socket)?.ok_or(io::ErrorKind::UnexpectedEof)?;
            sys::process::signal_group(pid, signal.number as i32);
        }
    }
}
