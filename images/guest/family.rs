//! Signalling all that a program of ours has started.

use std::{env, fs, process};

use crate::{sys, wire};

/// In a container, that is every other process of our uid. On the host, or for `keep`, it is our descendants.
pub fn signal_all(signal: i32) {
    if has_uid_to_itself() {
        return sys::signal_own_uid(signal);
    }
    descendants().into_iter().for_each(|pid| sys::signal_one(pid, signal));
}

/// Gives the pid and wait status of each child that was left. We must have adopted our descendants' orphans.
pub fn kill_and_reap() -> Vec<(u32, u32)> {
    let mut reaped = Vec::new();
    signal_all(sys::SIGKILL);
    while let Some(child) = sys::reap(true) {
        reaped.push(child);
        // A fork can slip past a walk of the descendants.
        if !has_uid_to_itself() {
            signal_all(sys::SIGKILL);
        }
    }
    reaped
}

fn has_uid_to_itself() -> bool {
    is_contained() && env::args_os().nth(1).is_none_or(|command| command != "keep")
}

pub fn is_contained() -> bool {
    env::args_os().next().is_some_and(|program| program == wire::GUEST)
}

fn descendants() -> Vec<u32> {
    let parent_of = |pid: u32| {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The name before it may hold anything.
        String::from_utf8_lossy(&stat).rsplit(')').next()?.split_whitespace().nth(1)?.parse::<u32>().ok()
    };
    let pids =
        fs::read_dir("/proc").into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let mut strangers: Vec<(u32, u32)> = pids.filter_map(|pid| Some((pid, parent_of(pid)?))).collect();
    let (mut family, mut seen) = (vec![process::id()], 0);
    while let Some(&member) = family.get(seen) {
        family.extend(strangers.extract_if(.., |(_, parent)| *parent == member).map(|(pid, _)| pid));
        seen += 1;
    }
    family.split_off(1)
}
