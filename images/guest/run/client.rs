//! The scorer's end of `sandbox-run`. It stands in for the program: it passes signals on, and ends as the program did.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{self, ExitCode};
use std::time::{Duration, Instant};
use std::{env, thread};

use super::folders::{self, SharedFolders};
use super::settings::{Arguments, Settings};
use super::{handler, send};
use crate::sys::process::Attributes;
use crate::sys::{self, PollFd, READABLE, descriptors};
use crate::wire::{self, Frame, Kind, SCORER_SCRATCH, SCORER_UID};
use crate::{notes, subreaper};

/// HUP, INT, QUIT, USR1, USR2, ALRM and TERM.
const FORWARDED: [i32; 7] = [1, 2, 3, 10, 12, 14, 15];
const SIGXFSZ: i32 = 25;

/// How a program ended, and what it used.
struct Outcome {
    status: u32,
    wall: Duration,
    user: Duration,
    system: Duration,
    peak_kib: u32,
}

/// Runs the client. `words` are the path of the script `sandbox-run`, and then that script's arguments.
pub fn run(mut words: impl Iterator<Item = OsString>) -> io::Result<ExitCode> {
    let fds = descriptors::inherited();
    let settings = Settings::read(&words.next().unwrap_or_default())?;
    let arguments = Arguments::parse(words)?;
    // A limit on file sizes is meant for the program, and must not end us.
    sys::block(&[SIGXFSZ, sys::SIGCHLD])?;
    let signals = File::from(sys::process::signal_reader(&FORWARDED)?);
    // A script that already runs as the solution may call us too.
    let outcome = match settings.server.filter(|_| sys::own_uid() == SCORER_UID) {
        Some(server) => run_as_solution(server, &settings, &arguments, &fds, signals)?,
        None => run_as_self(&arguments, &fds, signals)?,
    };
    if let Some(file) = &arguments.time_file {
        let line = format!("{:.6} {:.6}\n", outcome.wall.as_secs_f64(), (outcome.user + outcome.system).as_secs_f64());
        write_time(file, &line)
            .map_err(|error| io::Error::other(format!("cannot write {}: {error}", file.display())))?;
    }
    if let signal @ 1.. = outcome.status & 0x7f {
        sys::process::die_of(signal as i32)?;
    }
    Ok(subreaper::exit_code(outcome.status).into())
}

fn run_as_self(arguments: &Arguments, fds: &[RawFd], signals: File) -> io::Result<Outcome> {
    let (socket, handlers_end) = UnixStream::pair()?;
    thread::spawn(move || handler::serve(&handlers_end, false));
    exchange(&socket, &request(arguments, env::vars_os())?, fds, signals)
}

fn run_as_solution(
    server: u32,
    settings: &Settings,
    arguments: &Arguments,
    fds: &[RawFd],
    signals: File,
) -> io::Result<Outcome> {
    let variables = settings.variables();
    let texts = arguments.words.iter().chain(&arguments.executable).chain(&arguments.shared).chain(variables.values());
    let named = folders::named_paths(&env::current_dir()?, texts);
    let request = request(arguments, variables.into_iter())?;
    let ledger = File::options().append(true).create(true).open(Path::new(SCORER_SCRATCH).join("usage"))?;
    let shared = SharedFolders::open(&named, &ledger)?;
    fds.iter().for_each(|fd| let_reopen(*fd));
    // In `sandbox shell`, no supervisor takes notes.
    let _ = notes::send(Path::new(SCORER_SCRATCH), wire::NOTE_RAN);
    let outcome = connect(server).and_then(|socket| exchange(&socket, &request, fds, signals)).inspect_err(|_| {
        // The folders may hold the solution's links, so the scorer must not go on to read them.
        sys::signal_own_uid(sys::SIGKILL);
    })?;
    shared.close();
    // The harness adds these to what the kernel says of the evaluator's children.
    let (user, system) = (outcome.user.as_secs_f64(), outcome.system.as_secs_f64());
    let _ = (&ledger).write_all(format!("{} {user} {system} {}\n", process::id(), outcome.peak_kib).as_bytes());
    Ok(outcome)
}

/// Connects to the solution's supervisor. The pid is checked, because the solution can replace the socket.
fn connect(server: u32) -> io::Result<UnixStream> {
    let socket = UnixStream::connect(wire::RUN_SOCKET)?;
    if descriptors::peer(&socket)?.0 == server { Ok(socket) } else { Err(lost()) }
}

fn lost() -> io::Error {
    io::Error::other("the solution's supervisor has gone")
}

fn request(arguments: &Arguments, variables: impl Iterator<Item = (OsString, OsString)>) -> io::Result<Vec<u8>> {
    let mut frames = Vec::new();
    let executable = arguments.executable.as_ref().or(arguments.words.first());
    for word in executable.into_iter().chain(&arguments.words) {
        wire::encode(&mut frames, Kind::Argument, 0, word.as_bytes());
    }
    for (name, value) in variables {
        wire::encode(&mut frames, Kind::Variable, 0, &[name.as_bytes(), value.as_bytes()].join(&b'='));
    }
    wire::encode(&mut frames, Kind::Directory, 0, env::current_dir()?.as_os_str().as_bytes());
    wire::encode(&mut frames, Kind::Start, 0, &Attributes::own().to_bytes());
    Ok(frames)
}

/// Has the handler run the program, and forwards signals until the handler has finished.
fn exchange(mut socket: &UnixStream, request: &[u8], fds: &[RawFd], mut signals: File) -> io::Result<Outcome> {
    descriptors::send(socket, fds)?;
    wire::read(&mut socket)?.ok_or_else(lost)?;
    let began = Instant::now();
    socket.write_all(request)?;
    let mut outcome = None;
    loop {
        let mut ready = [socket.as_raw_fd(), signals.as_raw_fd()].map(|fd| PollFd::new(fd, READABLE));
        sys::poll(&mut ready, None)?;
        if ready[0].revents != 0 {
            match wire::read(&mut socket)?.ok_or_else(lost)? {
                frame @ Frame { kind: Kind::Exit, .. } => outcome = Some(Outcome::of(&frame, began.elapsed())),
                frame @ Frame { kind: Kind::Problem, .. } => eprintln!("sandbox-run: {}", frame.text()),
                _ => return outcome.ok_or_else(lost),
            }
        } else if ready[1].revents != 0 {
            let mut signal = [0; 128];
            signals.read_exact(&mut signal)?;
            // A handler that has just finished no longer listens.
            let _ = send(socket, Kind::Signal, signal.first_chunk().map_or(0, |bytes| u32::from_ne_bytes(*bytes)), &[]);
        }
    }
}

impl Outcome {
    fn of(frame: &Frame, wall: Duration) -> Self {
        let [user, user_micros, system, system_micros, peak_kib] = frame.numbers();
        let time =
            |seconds: u32, micros: u32| Duration::from_micros(u64::from(seconds) * 1_000_000 + u64::from(micros));
        Self {
            status: frame.number,
            wall,
            user: time(user, user_micros),
            system: time(system, system_micros),
            peak_kib,
        }
    }
}

/// Lets the program open a stream of ours again, as it does through `/dev/stdin` or `/dev/stdout`.
fn let_reopen(fd: RawFd) {
    // SAFETY: nothing closes an inherited descriptor.
    let Ok(file) = unsafe { BorrowedFd::borrow_raw(fd) }.try_clone_to_owned().map(File::from) else { return };
    if let Some(found) = file.metadata().ok().filter(|found| found.is_file() || found.file_type().is_fifo()) {
        let right = if descriptors::is_writable(fd) { 0o002 } else { 0o004 };
        // Another user's file keeps its mode.
        let _ = file.set_permissions(Permissions::from_mode(found.mode() | right));
    }
}

/// Writes the times. What the program left at that path is removed first, since it could change that later.
fn write_time(file: &Path, line: &str) -> io::Result<()> {
    if file.symlink_metadata().is_ok_and(|found| found.uid() == wire::CANDIDATE_UID) {
        fs::remove_file(file)?;
    }
    fs::write(file, line)
}
