//! What the kernel knows of the container's processes.

use std::time::{Duration, Instant};
use std::{fs, thread};

use crate::sys;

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

/// False only if no other process of `uid` can be running.
pub fn may_have_process(uid: u32) -> bool {
    // A process that keeps forking and exiting can hide from a scan, but not from the pid counter.
    let before = newest_pid();
    has_process(uid) || before.is_none() || newest_pid() != before
}

fn newest_pid() -> Option<u32> {
    fs::read_to_string("/proc/loadavg").ok()?.split_whitespace().last()?.parse().ok()
}

fn has_process(uid: u32) -> bool {
    let Ok(entries) = fs::read_dir("/proc") else { return true };
    entries
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse::<u32>().ok())
        .filter(|pid| *pid != std::process::id())
        .filter_map(|pid| fs::read(format!("/proc/{pid}/status")).ok())
        .any(|status| runs_as(&String::from_utf8_lossy(&status), uid))
}

fn runs_as(status: &str, uid: u32) -> bool {
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
    // A process whose first thread has ended shows as a zombie while its other threads run.
    let dead = field("State:") == Some("Z") && field("Threads:") == Some("1");
    !dead && field("Uid:").and_then(|own| own.parse().ok()) == Some(uid)
}

/// Signals every other process of our uid. After SIGKILL, waits a little for them to go.
pub fn signal_own_uid(signal: i32) {
    sys::signal_all(signal);
    let began = Instant::now();
    while signal == sys::SIGKILL && has_process(sys::own_uid()) && began.elapsed() < Duration::from_secs(5) {
        thread::sleep(Duration::from_millis(2));
    }
}
