//! Who is who, and what is where, inside a container.

/// PID 1, which relays connections.
pub const GUEST_UID: u32 = 60000;
pub const SCORER_UID: u32 = 60001;
/// Runs a solution's code under sealed scoring.
pub const CANDIDATE_UID: u32 = 60002;

pub const WORKSPACE: &str = "/workspace";
pub const AGENT_HOME: &str = "/home/agent";
/// The task's files, owned by root.
pub const EVAL: &str = "/eval";

/// Our static helper; mode 0711.
pub const GUEST: &str = super::wire::GUEST;
/// The Python scoring harness: the files of `images/harness`.
pub const HARNESS: &str = "/opt/sandbox/harness";
/// The agent's CLI; its files have mode 0711, unless they are scripts.
pub const CLI_DIR: &str = "/opt/sandbox/cli";
/// Owned by the scorer's uid, mode 0711, and emptied around each scoring.
pub const SCORER_SCRATCH: &str = "/var/lib/sandbox/scorer";
/// The same for the candidate's uid.
pub const CANDIDATE_SCRATCH: &str = "/var/lib/sandbox/candidate";

/// Only the scorer can enter it, whatever the modes of what is mounted below.
pub const SCORER_MOUNTS: &str = "/var/lib/sandbox/mounts";
/// A CLI obeys the settings here above all others, so they could change who is billed.
pub const MANAGED_SETTINGS: [&str; 2] = ["/etc/claude-code", "/etc/codex"];

/// The loopback port on which the guest stands in for the gateway.
pub const GATEWAY_PORT: u16 = 29170;
/// The same for the egress proxy.
pub const PROXY_PORT: u16 = 29171;

pub const HOSTNAME: &str = "sandbox";
