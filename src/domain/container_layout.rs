//! The users, paths and ports inside a container.

pub use super::wire::{CANDIDATE_SCRATCH, CANDIDATE_UID, SCORER_SCRATCH, SCORER_UID};

/// The user of the guest, which is PID 1 and relays connections.
pub const GUEST_UID: u32 = 60000;

/// The group that keeps a Harbor task's tests from the processes that its agent has left under the same uid.
pub const TESTS_GID: u32 = 60003;

/// The agent's working directory, which holds the solution.
pub const WORKSPACE: &str = "/workspace";
pub const AGENT_HOME: &str = "/home/agent";
/// The read-only folder in which a team's member sees the team's results.
pub const TEAM: &str = "/team";
/// The read-only folder of the agent's own files.
pub const AGENT_FILES: &str = "/agent";
/// The folder of the task's files, owned by root.
pub const EVAL: &str = "/eval";

/// The guest, our static helper program. It has mode 0711.
pub const GUEST: &str = super::wire::GUEST;
/// The Python scoring harness: the files of `images/harness`.
pub const HARNESS: &str = "/opt/sandbox/harness";
/// The folder of the agent's CLI. Its files have mode 0711, unless they are scripts.
pub const CLI_DIR: &str = "/opt/sandbox/cli";

/// The folder in a task's image that holds a repository's seed, below a name that is its hash.
pub const SEEDS: &str = "/opt/sandbox-seeds";
/// The folder in which a solution is built, and which lasts from one scoring to the next. The scorer's uid owns it,
/// and only the candidate's group can enter it too.
pub const BUILD: &str = "/var/lib/sandbox/build";

/// The folder above the scorer's mounts. Only the scorer can enter it, whatever the modes of what is mounted below.
pub const SCORER_MOUNTS: &str = "/var/lib/sandbox/mounts";
/// The folders of the CLIs' managed settings. These override all other settings, so they could change who is billed.
pub const MANAGED_SETTINGS: [&str; 2] = ["/etc/claude-code", "/etc/codex"];

/// The loopback port on which the guest relays to the gateway.
pub const GATEWAY_PORT: u16 = 29170;
/// The loopback port on which the guest relays to the egress proxy.
pub const PROXY_PORT: u16 = 29171;

pub const HOSTNAME: &str = "sandbox";
