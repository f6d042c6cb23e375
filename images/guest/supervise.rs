//! Runs one scoring under the uid that it was started with, and leaves no process or file of that uid behind.
//!
//! The host ends a scoring early by closing our input.

use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{ChildStdin, Stdio};

use crate::arguments::Location;
use crate::files::FileWriter;
use crate::host::Host;
use crate::launch::CommandSpec;
use crate::notes::Notes;
use crate::run::server::Server;
use crate::signals::{self, Scope};
use crate::sys::{self, PollFd, READABLE};
use crate::wire::{self, Frame, Kind};
use crate::{procfs, tree};

struct Program {
    pid: u32,
    input: Option<ChildStdin>,
    log: Option<PipeReader>,
    /// The verdict channel. It is a socket, because a pipe could be reopened through `/proc` and names no writer.
    verdict: Option<UnixStream>,
}

struct Supervisor {
    host: Host,
    spec: CommandSpec,
    files: FileWriter,
    program: Option<Program>,
    notes: Notes,
    server: Option<Server>,
    limit_events_before: [u32; 2],
    /// The number of processes that outlived their parents.
    orphans: u32,
    buffer: Vec<u8>,
}

pub fn run(location: Location, scratch: &Path) -> io::Result<()> {
    let scope = Scope::widest_at(location);
    signals::send(scope, sys::SIGKILL);
    remove_files(location, scratch)?;
    let child_exits = File::from(sys::become_subreaper()?);
    let mut supervisor = Supervisor {
        host: Host::new()?,
        spec: CommandSpec::default(),
        files: FileWriter::default(),
        program: None,
        notes: Notes::bind(scratch)?,
        server: None,
        limit_events_before: procfs::limit_events(),
        orphans: 0,
        buffer: vec![0; 64 << 10],
    };
    let status = supervisor.wait_for_program(child_exits);
    // A supervisor that only serves `sandbox-run` has no program, and ends well when it is told to.
    let mut status_when_killed = supervisor.server.take().map(|_| 0);
    for (pid, status) in signals::kill_and_reap(scope) {
        match &supervisor.program {
            Some(program) if program.pid == pid => status_when_killed = Some(status),
            _ => supervisor.orphans += 1,
        }
    }
    // With every writer dead, both channels reach their ends.
    while supervisor.forward_log()? | supervisor.forward_verdict()? {}
    supervisor.forward_notes()?;
    let emptied = remove_files(location, scratch);
    if let Some(status) = status?.or(status_when_killed) {
        let [kills, refusals] = procfs::limit_events();
        let [kills_before, refusals_before] = supervisor.limit_events_before;
        let counts = [supervisor.orphans, kills.saturating_sub(kills_before), refusals.saturating_sub(refusals_before)];
        supervisor.host.send(Kind::Exit, status, &wire::pack(&counts))?;
    }
    emptied
}

/// Removes the files that a scoring may have left.
fn remove_files(location: Location, scratch: &Path) -> io::Result<()> {
    for folder in shared_folders_to_clear(location) {
        tree::remove_owned(Path::new(folder), sys::own_uid());
    }
    tree::empty(scratch)
}

fn shared_folders_to_clear(location: Location) -> &'static [&'static str] {
    match location {
        // Our uid is the user's there, so the files that it owns are not a scoring's.
        Location::Host => &[],
        Location::Container => &wire::TEMPORARY_FOLDERS,
    }
}

impl Supervisor {
    /// Serves the host until the program ends, and returns its wait status. Returns `None` if the host has gone first.
    fn wait_for_program(&mut self, mut child_exits: File) -> io::Result<Option<u32>> {
        loop {
            let program = self.program.as_ref();
            let log = program.and_then(|program| program.log.as_ref()).map_or(-1, AsRawFd::as_raw_fd);
            let verdict = program.and_then(|program| program.verdict.as_ref()).map_or(-1, AsRawFd::as_raw_fd);
            let server = self.server.as_ref().map_or(-1, Server::fd);
            let mut fds = [log, verdict, self.notes.fd(), server, child_exits.as_raw_fd(), self.host.input_fd()]
                .map(|fd| PollFd::new(fd, READABLE));
            sys::poll(&mut fds, None)?;
            let [log, verdict, has_note, has_call, has_exit, has_frame] = fds.map(|fd| fd.revents != 0);
            if has_note {
                self.forward_notes()?;
            }
            if let Some(server) = self.server.as_ref().filter(|_| has_call) {
                server.accept();
            }
            if log {
                self.forward_log()?;
            }
            if verdict {
                self.forward_verdict()?;
            }
            if has_exit {
                // The read only clears the descriptor; `reap` finds out who ended.
                let _ = child_exits.read(&mut self.buffer);
                while let Some((pid, status)) = sys::reap(false) {
                    if self.program.as_ref().is_some_and(|program| program.pid == pid) {
                        return Ok(Some(status));
                    }
                    self.orphans += 1;
                }
            }
            if has_frame {
                let Some(frame) = self.host.receive()? else { return Ok(None) };
                self.handle(frame)?;
            }
        }
    }

    fn handle(&mut self, frame: Frame) -> io::Result<()> {
        if self.files.apply(&frame)? {
            return Ok(());
        }
        match frame.kind {
            Kind::Start => self.start(frame.number as i32).or_else(|error| {
                let problem = format!("cannot start {}: {error}", self.spec.program());
                self.host.send(Kind::Problem, error.raw_os_error().unwrap_or(0) as u32, problem.as_bytes())?;
                Err(error)
            }),
            Kind::Serve => {
                self.server = Some(Server::bind()?);
                self.host.send(Kind::Ready, std::process::id(), &[])
            }
            Kind::Input => {
                // A program that ends without reading its input is judged by how it ended.
                if let Some(mut input) = self.program.as_mut().and_then(|program| program.input.take()) {
                    let _ = input.write_all(&frame.payload);
                }
                Ok(())
            }
            _ => self.spec.add(&frame),
        }
    }

    fn start(&mut self, verdict_fd: i32) -> io::Result<()> {
        let (log, log_writer) = io::pipe()?;
        let (verdict, verdict_writer) = UnixStream::pair()?;
        sys::pass_credentials(&verdict)?;
        let mut command = self.spec.command();
        command.stdin(Stdio::piped()).stdout(log_writer.try_clone()?).stderr(log_writer).process_group(0);
        let writer_fd = verdict_writer.as_raw_fd();
        // SAFETY: both calls are plain system calls, and the forked child only execs after them.
        unsafe {
            command.pre_exec(move || sys::unblock_signals().and_then(|()| sys::inherit_as(writer_fd, verdict_fd)))
        };
        let mut child = command.spawn()?;
        self.program =
            Some(Program { pid: child.id(), input: child.stdin.take(), log: Some(log), verdict: Some(verdict) });
        self.host.send(Kind::Started, child.id(), &[])
    }

    fn forward_notes(&mut self) -> io::Result<()> {
        while let Some(note) = self.notes.next(&mut self.buffer) {
            self.host.send(Kind::Note, 0, note)?;
        }
        Ok(())
    }

    /// Sends the host one chunk of the log. Returns false at the log's end.
    fn forward_log(&mut self) -> io::Result<bool> {
        let Some(program) = &mut self.program else { return Ok(false) };
        match program.log.as_mut().map_or(Ok(0), |log| log.read(&mut self.buffer))? {
            0 => program.log = None,
            count => self.host.send(Kind::Log, 0, &self.buffer[..count])?,
        }
        Ok(program.log.is_some())
    }

    /// Sends the host one chunk of the verdict channel. Returns false at the channel's end.
    fn forward_verdict(&mut self) -> io::Result<bool> {
        let Some(program) = &mut self.program else { return Ok(false) };
        match program.verdict.as_ref().map_or(Ok((0, 0)), |verdict| sys::receive(verdict, &mut self.buffer))? {
            (0, _) => program.verdict = None,
            (count, writer) => self.host.send(Kind::Verdict, writer, &self.buffer[..count])?,
        }
        Ok(program.verdict.is_some())
    }
}

// No test here may call `run` or `remove_files`: tests run on the host, under the developer's uid.
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shared_folders_are_cleared_only_in_a_container() {
        assert!(shared_folders_to_clear(Location::Host).is_empty());
        assert!(shared_folders_to_clear(Location::Container).contains(&"/tmp"));
    }
}
