//! Runs one of our commands, and stays above it, so that its descendants can be ended and no other process.
//!
//! SIGINT and SIGTERM go on to all of them. SIGUSR1, the time limit, the program's end or our parent's death kills them.

use std::os::unix::process::{CommandExt, parent_id};
use std::process::{self, Command, ExitCode};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use crate::family;
use crate::sys::{self, SIGCHLD, SIGINT, SIGKILL, SIGTERM, SIGUSR1};

const AWAITED: [i32; 4] = [SIGCHLD, SIGINT, SIGTERM, SIGUSR1];

pub fn run(words: &[&str], limit: Duration) -> io::Result<ExitCode> {
    let (parent, began) = (parent_id(), Instant::now());
    sys::adopt_orphans()?;
    sys::block(&AWAITED)?;
    let mut command = Command::new(env::current_exe()?);
    // SAFETY: it is a plain system call, and the forked child only execs after it.
    let program = unsafe { command.args(words).pre_exec(sys::unblock_signals) }.spawn()?.id();
    thread::spawn(move || {
        while parent_id() == parent && began.elapsed() < limit {
            thread::sleep(Duration::from_millis(500).min(limit.saturating_sub(began.elapsed())));
        }
        sys::signal_one(process::id(), SIGUSR1);
    });
    let status = loop {
        match sys::next_signal(&AWAITED) {
            SIGCHLD => match std::iter::from_fn(|| sys::reap(false)).find(|(pid, _)| *pid == program) {
                Some((_, status)) => break status,
                None => continue,
            },
            SIGUSR1 => break SIGKILL as u32,
            signal => family::signal_all(signal),
        }
    };
    family::kill_and_reap();
    Ok(ExitCode::from(if status & 0x7f == 0 { (status >> 8) as u8 } else { 128 + (status & 0x7f) as u8 }))
}
