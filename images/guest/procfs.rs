//! Reads what the kernel reports about processes, from `/proc` and the cgroup's files.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::{fs, process};

/// Returns how often the container has hit its limits: out-of-memory kills, and refused forks.
pub fn limit_events() -> [u32; 2] {
    [
        cgroup_counter(["memory.events", "memory/memory.oom_control"], "oom_kill"),
        cgroup_counter(["pids.events", "pids/pids.events"], "max"),
    ]
}

/// Reads a counter from the first of `files` that exists, which are its names under cgroup v2 and v1.
fn cgroup_counter(files: [&str; 2], key: &str) -> u32 {
    // Under cgroup v2 with the host's namespace, the mount shows the root cgroup, and ours lies below it.
    let cgroups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let own = cgroups.lines().find_map(|line| line.strip_prefix("0::")).unwrap_or_default();
    let paths = [format!("{own}/{}", files[0]), format!("/{}", files[0]), format!("/{}", files[1])];
    let text = paths.iter().find_map(|path| fs::read_to_string(format!("/sys/fs/cgroup{path}")).ok());
    text.and_then(|text| parse_counter(&text, key)).unwrap_or(0)
}

fn parse_counter(text: &str, key: &str) -> Option<u32> {
    text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok())
}

/// Returns whether another process of `uid` may exist, how many are neither stopped nor dead, and the hundredths of a
/// second of processor time that they and their dead children have used.
pub fn count_processes(uid: u32) -> (bool, u32, u32) {
    // A process that keeps forking and exiting can hide from a scan, but not from the pid counter.
    let before = newest_pid();
    let processes = processes_of(uid);
    let may_exist = !processes.is_empty() || before.is_none() || newest_pid() != before;
    let running = processes.iter().filter(|(_, state)| !matches!(state, 'T' | 't')).count() as u32;
    let ticks = processes.iter().filter_map(|(pid, _)| parse_cpu_ticks(&read(*pid, "stat")?));
    (may_exist, running, ticks.fold(0, u32::wrapping_add))
}

fn parse_cpu_ticks(stat: &str) -> Option<u32> {
    let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(4);
    times.map(|ticks| ticks.parse::<u64>().ok()).sum::<Option<u64>>().map(|ticks| ticks as u32)
}

/// Whether a signal or a debugger has stopped this process.
pub fn is_stopped(pid: u32) -> bool {
    read(pid, "stat").is_some_and(|stat| stat.rsplit_once(") ").is_some_and(|(_, rest)| rest.starts_with(['T', 't'])))
}

/// Returns the disk space of the files that have been deleted, and that processes of our uid still hold open.
pub fn unlinked_bytes() -> u64 {
    let mut files = BTreeMap::new();
    for entry in pids().flat_map(|pid| fs::read_dir(format!("/proc/{pid}/fd"))).flatten().flatten() {
        let Some((target, file)) = fs::read_link(entry.path()).ok().zip(fs::metadata(entry.path()).ok()) else {
            continue;
        };
        // These two lie in memory, and count against its limit.
        let is_in_memory = ["/memfd:", "/dev/shm/"].iter().any(|start| target.to_string_lossy().starts_with(start));
        // The count of links alone would not do, because fuse-overlayfs leaves it at 1.
        let is_deleted = target.to_string_lossy().ends_with(" (deleted)") && !target.exists();
        if file.is_file() && (file.nlink() == 0 || is_deleted) && !is_in_memory {
            files.insert((file.dev(), file.ino()), file.blocks() * 512);
        }
    }
    files.values().sum()
}

fn newest_pid() -> Option<u32> {
    fs::read_to_string("/proc/loadavg").ok()?.split_whitespace().last()?.parse().ok()
}

/// Returns the state letter of each other living process of `uid`.
pub fn states(uid: u32) -> Vec<char> {
    processes_of(uid).into_iter().map(|(_, state)| state).collect()
}

/// Returns the processes of `uid` that the engine started, and that are no longer the guest. Their parent lies outside
/// the container, and so shows as 0.
pub fn launched_programs(uid: u32) -> Vec<u32> {
    let is_launched = |pid: &u32| read(*pid, "stat").and_then(|stat| parse_parent(&stat)) == Some(0);
    let is_guest = |pid: &u32| read(*pid, "cmdline").is_some_and(|line| line.starts_with(crate::wire::GUEST));
    processes_of(uid).into_iter().map(|(pid, _)| pid).filter(|pid| is_launched(pid) && !is_guest(pid)).collect()
}

fn processes_of(uid: u32) -> Vec<(u32, char)> {
    let others = pids().filter(|pid| *pid != process::id());
    others.filter_map(|pid| Some((pid, parse_state(&read(pid, "status")?, uid)?))).collect()
}

/// Returns the state letter in a `status` file, unless the process is dead or belongs to another uid.
fn parse_state(status: &str, uid: u32) -> Option<char> {
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
    let state = field("State:")?.chars().next()?;
    // A process whose first thread has ended shows as a zombie while its other threads run.
    let is_dead = state == 'Z' && field("Threads:")? == "1";
    (!is_dead && field("Uid:")?.parse() == Ok(uid)).then_some(state)
}

/// Returns the pids of this process's children, their children, and so on.
pub fn descendants() -> Vec<u32> {
    let parents = pids().filter_map(|pid| Some((pid, parse_parent(&read(pid, "stat")?)?)));
    descendants_of(process::id(), parents.collect())
}

/// Searches `parents`, which pairs each pid with its parent's, breadth first.
fn descendants_of(root: u32, mut parents: Vec<(u32, u32)>) -> Vec<u32> {
    let mut found = vec![root];
    let mut visited = 0;
    while let Some(&ancestor) = found.get(visited) {
        found.extend(parents.extract_if(.., |(_, parent)| *parent == ancestor).map(|(pid, _)| pid));
        visited += 1;
    }
    found.split_off(1)
}

/// Returns the parent's pid in a `stat` file. The program's name precedes it, in brackets, and may hold anything.
fn parse_parent(stat: &str) -> Option<u32> {
    stat.rsplit_once(')')?.1.split_whitespace().nth(1)?.parse().ok()
}

fn pids() -> impl Iterator<Item = u32> {
    fs::read_dir("/proc").into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

/// Reads a file of a process, whose name need not be UTF-8.
fn read(pid: u32, file: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{file}")).ok()?).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_counter_is_found_by_its_whole_key() {
        assert_eq!(parse_counter("oom_kill_disable 1\nunder_oom 0\noom_kill 7\n", "oom_kill"), Some(7));
        assert_eq!(parse_counter("max.imposed 3\n", "max"), None);
    }

    #[test]
    fn a_zombie_is_dead_only_when_its_last_thread_has_ended() {
        let status =
            |state: &str, threads: u32| format!("Name:\tx\nState:\t{state}\nUid:\t7\t8\t8\t8\nThreads:\t{threads}\n");
        assert_eq!(parse_state(&status("Z (zombie)", 1), 7), None);
        assert_eq!(parse_state(&status("Z (zombie)", 2), 7), Some('Z'));
        assert_eq!(parse_state(&status("T (stopped)", 1), 7), Some('T'));
        assert_eq!(parse_state(&status("R (running)", 1), 8), None);
    }

    #[test]
    fn a_name_cannot_pass_for_the_fields_after_it() {
        assert_eq!(parse_parent("12 (a) S 1 (b) R 34 12 12 0"), Some(34));
        assert_eq!(parse_parent(""), None);
        assert_eq!(parse_cpu_ticks("12 (a) 9 9) R 34 12 12 0 -1 4 5 6 7 8 1000 200 30 4 20 0"), Some(1234));
        assert_eq!(parse_parent(&read(process::id(), "stat").unwrap()), Some(std::os::unix::process::parent_id()));
    }

    #[test]
    fn descendants_include_grandchildren_but_no_parent_or_sibling() {
        assert_eq!(descendants_of(10, vec![(5, 30), (1, 0), (10, 1), (11, 1), (30, 10), (31, 11)]), [30, 5]);
    }
}
