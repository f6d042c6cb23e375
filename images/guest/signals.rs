//! Signals every process that a program has started.

use std::thread;
use std::time::{Duration, Instant};

use crate::arguments::Location;
use crate::{procfs, sys};

/// How long killed processes are given to disappear.
const EXIT_LIMIT: Duration = Duration::from_secs(5);

/// The processes that a signal goes to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Descendants,
    /// Every other process of our uid.
    Uid,
}

impl Scope {
    /// Returns the widest scope that holds no unrelated process.
    pub fn widest_at(location: Location) -> Self {
        match location {
            Location::Host => Self::Descendants,
            Location::Container => Self::Uid,
        }
    }
}

pub fn send(scope: Scope, signal: i32) {
    match scope {
        Scope::Uid => sys::signal_own_uid(signal),
        Scope::Descendants => {
            for pid in procfs::descendants() {
                sys::signal_one(pid, signal);
            }
        }
    }
}

/// Sends a signal in the widest scope. After SIGKILL in a container, waits for the processes to disappear.
pub fn send_and_wait(location: Location, signal: i32) {
    let scope = Scope::widest_at(location);
    send(scope, signal);
    if scope == Scope::Uid && signal == sys::SIGKILL {
        let began = Instant::now();
        while !procfs::states(sys::own_uid()).is_empty() && began.elapsed() < EXIT_LIMIT {
            thread::sleep(Duration::from_millis(2));
        }
    }
}

/// Signals the programs of our uid that the host has launched, and none of their children. On the host it does nothing.
pub fn send_to_programs(location: Location, signal: i32) {
    if location == Location::Container {
        procfs::launched_programs(sys::own_uid()).into_iter().for_each(|pid| sys::signal_one(pid, signal));
    }
}

/// Kills every process in `scope`, and returns the pid and wait status of each child that was left.
///
/// The caller must be a subreaper, or orphans would not count as its children.
pub fn kill_and_reap(scope: Scope) -> Vec<(u32, u32)> {
    let mut reaped = Vec::new();
    send(scope, sys::SIGKILL);
    while let Some(child) = sys::reap(true) {
        reaped.push(child);
        // A fork can slip past a walk of the descendants.
        if scope == Scope::Descendants {
            send(scope, sys::SIGKILL);
        }
    }
    reaped
}

// No test here may send a signal: tests run on the host, under the developer's uid.
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_whole_uid_is_in_scope_only_in_a_container() {
        assert_eq!(Scope::widest_at(Location::Host), Scope::Descendants);
        assert_eq!(Scope::widest_at(Location::Container), Scope::Uid);
    }
}
