//! The scorer of a task that has `build`, `test` and `bench`. It runs each through `sandbox-run`, and so runs none of
//! the solution's code itself.
//!
//! It prints `ok WALL CPU`, `failed STEP CODE` or `shadowed STEP PATH`, and then the end of that step's output.

mod layout;
mod plan;
mod shadows;

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};

pub use self::layout::check_out;
use self::plan::Plan;
use self::shadows::Watch;
use crate::sys::{self, PollFd, READABLE};
use crate::{notes, wire};

/// How much of the end of a step's output is kept.
const TAIL_BYTES: usize = 256 << 10;

pub fn run(plan_file: &Path) -> io::Result<()> {
    let plan = Plan::read(plan_file)?;
    layout::place_protected(&plan)?;
    // A build that was cut short may have left half a file that looks up to date.
    let unfinished = plan.build_folder.join("unfinished");
    let extent = if File::create_new(&unfinished).is_ok() { "changed" } else { "all" };
    let mut check_out = Command::new(&plan.runner);
    check_out.arg("--").arg(&plan.guest).arg("check-out").arg(plan_file).arg(extent).stdout(Stdio::null());
    if !check_out.status()?.success() {
        return Err(io::Error::other("cannot write the solution's files"));
    }
    // The runner is `bin/sandbox-run` in the scorer's scratch folder.
    let scratch = Path::new(&plan.runner).ancestors().nth(2).ok_or(io::ErrorKind::InvalidInput)?;
    let (outcome, tail) = run_steps(&plan, scratch, &plan_file.with_file_name("time"))?;
    fs::remove_file(unfinished)?;
    io::stdout().write_all(&[outcome.as_bytes(), b"\n", &tail].concat())
}

fn run_steps(plan: &Plan, scratch: &Path, time_file: &Path) -> io::Result<(String, Vec<u8>)> {
    let (mut watch, mut tail) = (Watch::start(plan), Vec::new());
    // The bench, which comes last, runs twice: first to warm the caches.
    for (index, (step, line)) in plan.steps.iter().chain(plan.steps.last()).enumerate() {
        if index == plan.steps.len() {
            notes::send(scratch, wire::NOTE_TIMING)?;
            io::copy(&mut io::stdin(), &mut io::sink())?;
        }
        eprintln!("[{step}] {line}");
        let (output, writer) = io::pipe()?;
        let mut command = Command::new(&plan.runner);
        command.arg("--time").arg(time_file).args(["--", "sh", "-c", line]).current_dir(plan.checkout());
        if std::env::var_os("XDG_CACHE_HOME").is_none() {
            command.env("XDG_CACHE_HOME", plan.cache());
        }
        let mut child = command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).spawn()?;
        // The command holds the pipe open.
        drop(command);
        // Sending the bench's output on as it comes would slow the bench down.
        tail = read_tail(output, index + 1 < plan.steps.len(), &mut watch)?;
        let status = child.wait()?;
        if let Some(path) = watch.first_shadow() {
            return Ok((format!("shadowed {step} {}", path.escape_debug()), tail));
        } else if !status.success() {
            let code = status.code().or(status.signal().map(|signal| 128 + signal));
            return Ok((format!("failed {step} {}", code.unwrap_or(-1)), tail));
        }
    }
    Ok((format!("ok {}", fs::read_to_string(time_file)?.trim()), tail))
}

/// Reads a step's output to its end, and returns the last of it. With `is_logged`, it also goes to the log.
fn read_tail(mut output: io::PipeReader, is_logged: bool, watch: &mut Watch) -> io::Result<Vec<u8>> {
    let (mut tail, mut buffer) = (Vec::new(), vec![0; 64 << 10]);
    loop {
        let mut ready = [output.as_raw_fd(), watch.fd()].map(|fd| PollFd::new(fd, READABLE));
        sys::poll(&mut ready, None)?;
        if ready[1].revents != 0 {
            watch.read_events();
        }
        if ready[0].revents == 0 {
            continue;
        }
        let count = output.read(&mut buffer)?;
        if is_logged {
            io::stderr().write_all(&buffer[..count])?;
        }
        tail.extend_from_slice(&buffer[..count]);
        if count == 0 || tail.len() > 4 * TAIL_BYTES {
            tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
        }
        if count == 0 {
            return Ok(tail);
        }
    }
}
