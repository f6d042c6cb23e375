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

use crate::frames::Host;
use crate::launch::Recipe;
use crate::layout::Layout;
use crate::sys::{self, READABLE, Watch};
use crate::wire::{self, Frame, Kind};
use crate::{census, family, tree};

struct Program {
    pid: u32,
    input: Option<ChildStdin>,
    log: Option<PipeReader>,
    /// A socket, because a pipe could be opened again through `/proc` and would not name its writers.
    verdict: Option<UnixStream>,
}

struct Supervisor {
    host: Host,
    recipe: Recipe,
    layout: Layout,
    program: Option<Program>,
    strikes_before: [u32; 2],
    /// Processes that outlived their parents.
    strays: u32,
    buffer: Vec<u8>,
}

pub fn run(scratch: &Path) -> io::Result<()> {
    family::signal_all(sys::SIGKILL);
    clear(scratch)?;
    let endings = File::from(sys::adopt_orphans()?);
    let mut supervisor = Supervisor {
        host: Host::new()?,
        recipe: Recipe::default(),
        layout: Layout::default(),
        program: None,
        strikes_before: census::strikes(),
        strays: 0,
        buffer: vec![0; 64 << 10],
    };
    let status = supervisor.until_end(endings);
    let mut status_when_killed = None;
    for (pid, status) in family::kill_and_reap() {
        match &supervisor.program {
            Some(program) if program.pid == pid => status_when_killed = Some(status),
            _ => supervisor.strays += 1,
        }
    }
    // With every writer dead, both channels reach their ends.
    while supervisor.forward_log()? | supervisor.forward_verdict()? {}
    let emptied = clear(scratch);
    if let Some(status) = status?.or(status_when_killed) {
        let [kills, refusals] = census::strikes();
        let [kills_before, refusals_before] = supervisor.strikes_before;
        let counts = [supervisor.strays, kills.saturating_sub(kills_before), refusals.saturating_sub(refusals_before)];
        supervisor.host.send(Kind::Exit, status, &wire::pack(&counts))?;
    }
    emptied
}

fn clear(scratch: &Path) -> io::Result<()> {
    // On the host, our uid is the user's, and so are its files.
    for folder in ["/tmp", "/var/tmp", "/dev/shm"].into_iter().filter(|_| family::is_contained()) {
        tree::remove_owned(Path::new(folder), sys::own_uid());
    }
    tree::empty(scratch)
}

impl Supervisor {
    /// The program's wait status, or `None` if the host has gone.
    fn until_end(&mut self, mut endings: File) -> io::Result<Option<u32>> {
        loop {
            let program = self.program.as_ref();
            let log = program.and_then(|program| program.log.as_ref()).map_or(-1, AsRawFd::as_raw_fd);
            let verdict = program.and_then(|program| program.verdict.as_ref()).map_or(-1, AsRawFd::as_raw_fd);
            let mut watches =
                [log, verdict, endings.as_raw_fd(), self.host.input_fd()].map(|fd| Watch::new(fd, READABLE));
            sys::poll(&mut watches)?;
            let [log, verdict, ended, told] = watches.map(|watch| watch.happened != 0);
            if log {
                self.forward_log()?;
            }
            if verdict {
                self.forward_verdict()?;
            }
            if ended {
                let _ = endings.read(&mut self.buffer);
                while let Some((pid, status)) = sys::reap(false) {
                    if self.program.as_ref().is_some_and(|program| program.pid == pid) {
                        return Ok(Some(status));
                    }
                    self.strays += 1;
                }
            }
            if told {
                let Some(frame) = self.host.receive()? else { return Ok(None) };
                self.obey(frame)?;
            }
        }
    }

    fn obey(&mut self, frame: Frame) -> io::Result<()> {
        if self.layout.take(&frame)? {
            return Ok(());
        }
        match frame.kind {
            Kind::Start => self.start(frame.number as i32).or_else(|error| {
                let problem = format!("cannot start {}: {error}", self.recipe.program());
                self.host.send(Kind::Problem, error.raw_os_error().unwrap_or(0) as u32, problem.as_bytes())?;
                Err(error)
            }),
            Kind::Input => {
                // A program that ends without reading its input is judged by how it ended.
                if let Some(mut input) = self.program.as_mut().and_then(|program| program.input.take()) {
                    let _ = input.write_all(&frame.payload);
                }
                Ok(())
            }
            _ => self.recipe.add(&frame),
        }
    }

    fn start(&mut self, verdict_fd: i32) -> io::Result<()> {
        let (log, log_writer) = io::pipe()?;
        let (verdict, verdict_writer) = UnixStream::pair()?;
        sys::name_writers(&verdict)?;
        let mut command = self.recipe.command();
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

    /// Passes on one piece of the log. False at its end.
    fn forward_log(&mut self) -> io::Result<bool> {
        let Some(program) = &mut self.program else { return Ok(false) };
        match program.log.as_mut().map_or(Ok(0), |log| log.read(&mut self.buffer))? {
            0 => program.log = None,
            count => self.host.send(Kind::Log, 0, &self.buffer[..count])?,
        }
        Ok(program.log.is_some())
    }

    /// Passes on one piece of the verdict channel. False at its end.
    fn forward_verdict(&mut self) -> io::Result<bool> {
        let Some(program) = &mut self.program else { return Ok(false) };
        match program.verdict.as_ref().map_or(Ok((0, 0)), |verdict| sys::receive(verdict, &mut self.buffer))? {
            (0, _) => program.verdict = None,
            (count, writer) => self.host.send(Kind::Verdict, writer, &self.buffer[..count])?,
        }
        Ok(program.verdict.is_some())
    }
}
