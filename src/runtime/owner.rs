//! Identifies which process a container belongs to, and whether that process still lives.

use std::fs;
use std::sync::LazyLock;

use nix::errno::Errno;
use nix::unistd::Pid;

/// The label that every container of ours has. Its value is [`owner_id`].
pub const OWNER_LABEL: &str = "sandbox.owner";

/// Returns this process's id, as `BOOT/PID_NAMESPACE/PID/START_TIME`.
///
/// Without `/proc` it is `unknown`, which never counts as dead.
pub fn owner_id() -> &'static str {
    static ID: LazyLock<String> = LazyLock::new(|| identify(std::process::id()).unwrap_or_else(|| "unknown".into()));
    &ID
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Liveness {
    Dead,
    /// It ran before the last reboot, or on another machine that shares the engine.
    OtherBoot,
    PerhapsAlive,
}

/// Returns whether the process with the id `owner` still lives, as far as this process can tell.
pub(super) fn liveness(owner: &str) -> Liveness {
    let (Some(theirs), Some(ours)) = (Owner::parse(owner), Owner::parse(owner_id())) else {
        return Liveness::PerhapsAlive;
    };
    if theirs.boot != ours.boot {
        return Liveness::OtherBoot;
    }
    if theirs.namespace != ours.namespace {
        return Liveness::PerhapsAlive;
    }
    let is_dead = match Process::read(theirs.pid.unsigned_abs()) {
        Some(process) => process.is_zombie || process.start_time != theirs.start_time,
        // `/proc` may hide other users' processes, but the null signal finds them.
        None => nix::sys::signal::kill(Pid::from_raw(theirs.pid), None) == Err(Errno::ESRCH),
    };
    if is_dead { Liveness::Dead } else { Liveness::PerhapsAlive }
}

/// Returns when this machine started, in seconds since 1970.
pub(super) fn boot_time() -> Option<i64> {
    fs::read_to_string("/proc/stat").ok()?.lines().find_map(|line| line.strip_prefix("btime ")?.parse().ok())
}

fn identify(pid: u32) -> Option<String> {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    let namespace = std::os::unix::fs::MetadataExt::ino(&fs::metadata("/proc/self/ns/pid").ok()?);
    Some(format!("{}/{namespace}/{pid}/{}", boot.trim(), Process::read(pid)?.start_time))
}

struct Owner<'a> {
    boot: &'a str,
    namespace: &'a str,
    pid: i32,
    start_time: u64,
}

impl<'a> Owner<'a> {
    fn parse(id: &'a str) -> Option<Self> {
        let [boot, namespace, pid, start_time] = id.split('/').collect::<Vec<_>>().try_into().ok()?;
        let pid = pid.parse().ok().filter(|pid| *pid > 0)?;
        Some(Self { boot, namespace, pid, start_time: start_time.parse().ok()? })
    }
}

struct Process {
    is_zombie: bool,
    /// When it started, in clock ticks since boot. This tells a process from a later one with the same pid.
    start_time: u64,
}

impl Process {
    fn read(pid: u32) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // The program's name comes first, in brackets, and may hold anything.
        let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
        Some(Self { is_zombie: fields.next()? == "Z", start_time: fields.nth(18)?.parse().ok()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ours_with(part: usize, value: &str) -> String {
        let mut parts: Vec<&str> = owner_id().split('/').collect();
        parts[part] = value;
        parts.join("/")
    }

    #[test]
    fn an_owner_is_dead_once_its_process_has_ended() {
        let mut child = std::process::Command::new("sleep").arg("60").spawn().unwrap();
        let owner = identify(child.id()).unwrap();
        let while_running = liveness(&owner);
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!((while_running, liveness(&owner)), (Liveness::PerhapsAlive, Liveness::Dead));
    }

    #[test]
    fn a_reused_pid_does_not_keep_an_owner_alive() {
        assert_eq!(liveness(owner_id()), Liveness::PerhapsAlive);
        assert_eq!(liveness(&ours_with(3, "0")), Liveness::Dead);
    }

    #[test]
    fn an_owner_that_cannot_be_seen_from_here_is_not_dead() {
        assert_eq!(liveness(&ours_with(0, "another-boot")), Liveness::OtherBoot);
        for owner in [ours_with(1, "1"), ours_with(2, "-1"), "unknown".into(), String::new()] {
            assert_eq!(liveness(&owner), Liveness::PerhapsAlive, "{owner}");
        }
    }
}
