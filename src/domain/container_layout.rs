//! The users, paths and ports inside a container.

/// The user of the guest, which is PID 1 and relays connections.
pub const GUEST_UID: u32 = 60000;
/// The user that runs the task's scorer.
pub const SCORER_UID: u32 = 60001;
/// The user that runs a solution's code under sealed scoring.
pub const CANDIDATE_UID: u32 = 60002;

/// The agent's working directory, which holds the solution.
pub const WORKSPACE: &str = "/workspace";
pub const AGENT_HOME: &str = "/home/agent";
/// The folder of the task's files, owned by root.
pub const EVAL: &str = "/eval";

/// The guest, our static helper program. It has mode 0711.
pub const GUEST: &str = super::wire::GUEST;
/// The Python scoring harness: the files of `images/harness`.
pub const HARNESS: &str = "/opt/sandbox/harness";
/// The folder of the agent's CLI. Its files have mode 0711, unless they are scripts.
pub const CLI_DIR: &str = "/opt/sandbox/cli";
/// The scorer's scratch folder. The scorer's uid owns it, it has mode 0711, and it is emptied around each scoring.
pub const SCORER_SCRATCH: &str = "/var/lib/sandbox/scorer";
/// The candidate's scratch folder, which is kept like [`SCORER_SCRATCH`].
pub const CANDIDATE_SCRATCH: &str = "/var/lib/sandbox/candidate";

/// The folder above the scorer's mounts. Only the scorer can enter it, whatever the modes of what is mounted below.
pub const SCORER_MOUNTS: &str = "/var/lib/sandbox/mounts";
/// The folders of the CLIs' managed settings. These override all other settings, so they could change who is billed.
pub const MANAGED_SETTINGS: [&str; 2] = ["/etc/claude-code", "/etc/codex"];

/// The loopback port on which the guest relays to the gateway.
pub const GATEWAY_PORT: u16 = 29170;
/// The loopback port on which the guest relays to the egress proxy.
pub const PROXY_PORT: u16 = 29171;

pub const HOSTNAME: &str = "sandbox";
