//! What the kernel knows of the container's processes.

use std::time::{Duration, Instant};
use std::{fs, thread};

use crate::{family, sys};

/// How often the container's limits have struck: out-of-memory kills, and refused forks.
pub fn strikes() -> [u32; 2] {
    [
        counter(&["memory.events", "memory/memory.oom_control"], "oom_kill "),
        counter(&["pids.events", "pids/pids.events"], "max "),
    ]
}

/// `files` are the names under cgroup v2 and v1.
fn counter(files: &[&str], key: &str) -> u32 {
    let text = files.iter().find_map(|file| fs::read_to_string(format!("/sys/fs/cgroup/{file}")).ok());
    text.and_then(|text| text.lines().find_map(|line| line.strip_prefix(key)?.parse().ok())).unwrap_or(0)
}

/// Whether another process of `uid` may exist, and how many are neither stopped nor dead.
pub fn processes(uid: u32) -> (bool, u32) {
    // A process that keeps forking and exiting can hide from a scan, but not from the pid counter.
    let before = newest_pid();
    let states = states(uid);
    let may_exist = !states.is_empty() || before.is_none() || newest_pid() != before;
    (may_exist, states.iter().filter(|state| !matches!(state, 'T' | 't')).count() as u32)
}

fn newest_pid() -> Option<u32> {
    fs::read_to_string("/proc/loadavg").ok()?.split_whitespace().last()?.parse().ok()
}

/// The state letter of each other living process of `uid`.
fn states(uid: u32) -> Vec<char> {
    let entries = fs::read_dir("/proc").into_iter().flatten();
    entries
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse::<u32>().ok())
        .filter(|pid| *pid != std::process::id())
        .filter_map(|pid| fs::read(format!("/proc/{pid}/status")).ok())
        .filter_map(|status| state(&String::from_utf8_lossy(&status), uid))
        .collect()
}

fn state(status: &str, uid: u32) -> Option<char> {
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
    let state = field("State:")?.chars().next()?;
    // A process whose first thread has ended shows as a zombie while its other threads run.
    let dead = state == 'Z' && field("Threads:")? == "1";
    (!dead && field("Uid:")?.parse() == Ok(uid)).then_some(state)
}

/// Signals every other process of our uid. After SIGKILL, waits a little for them to go.
pub fn signal_own_uid(signal: i32) {
    family::signal_all(signal);
    let began = Instant::now();
    while signal == sys::SIGKILL && !states(sys::own_uid()).is_empty() && began.elapsed() < Duration::from_secs(5) {
        thread::sleep(Duration::from_millis(2));
    }
}
