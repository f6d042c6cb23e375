//! Runs another guest command as a child, so that its descendants can be signalled and no other process.
//!
//! SIGINT and SIGTERM are forwarded to all of them. SIGUSR1, the time limit, the child's end or our parent's death
//! kills them.

use std::os::unix::process::{CommandExt, parent_id};
use std::process::{self, Command, ExitCode};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use crate::signals::{self, Scope};
use crate::sys::{self, SIGCHLD, SIGINT, SIGKILL, SIGTERM, SIGUSR1};

const AWAITED: [i32; 4] = [SIGCHLD, SIGINT, SIGTERM, SIGUSR1];

/// Runs the command `words`, and returns its exit code. The child is not told that it is in a container, since it
/// shares its uid with other processes.
pub fn run(words: &[&str], limit: Duration) -> io::Result<ExitCode> {
    let (parent, began) = (parent_id(), Instant::now());
    sys::become_subreaper()?;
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
            signal => signals::send(Scope::Descendants, signal),
        }
    };
    signals::kill_and_reap(Scope::Descendants);
    Ok(exit_code(status).into())
}

/// Converts a wait status as a shell does: a death by signal N becomes 128 + N.
pub fn exit_code(status: u32) -> u8 {
    match status & 0x7f {
        0 => (status >> 8) as u8,
        signal => 128 + signal as u8,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_status_becomes_the_exit_code_that_a_shell_gives() {
        const SEGFAULT_WITH_CORE: u32 = 0x80 | 11;
        assert_eq!([0, 3 << 8, SIGKILL as u32, SEGFAULT_WITH_CORE].map(exit_code), [0, 3, 137, 139]);
    }
}
