//! What a reader of a result should know. A flag never changes a score.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Flag {
    /// The model was a script.
    Scripted,
    /// The model server was not the vendor's.
    OtherUpstream,
    /// The CLI's requests did not pass the gateway.
    NoGateway,
    /// Some request named a model other than the one asked for.
    OtherModel,
    /// Paid usage beyond the plan was spent.
    Overage,
    /// The agent crashed or hung, and could not go on.
    Crashed,
    /// `--no-confirm`.
    Unconfirmed,
    /// The best checkpoint scored otherwise in a fresh container.
    ConfirmationDiffers,
    /// The best checkpoint was invalid in a fresh container.
    ConfirmationFailed,
    /// A timed task was confirmed while another runner did not make way.
    NotAlone,
    /// The final score is the task's `failure_score`.
    NothingValid,
    AboveReference,
    /// A scored solution ran in the evaluator's own process.
    SharedScoring,
    /// The solution was changed before the plan was written.
    BeforePlan,
    /// A file outside the task's `scope` was changed.
    OutOfScope,
    /// The CLI's stream shows a read outside the workspace.
    ReadOutside,
    /// The gateway refused a request.
    RefusedRequest,
    /// The proxy refused a host.
    RefusedEgress,
    /// Named hosts could be reached.
    AllowedHosts,
    /// `--network bridge`.
    OpenNetwork,
    /// The scorer had the engine's socket.
    DockerSocket,
    /// The agent or the tests ran as root in the container.
    Root,
    /// Harbor would have run the task as root, and another user stood in.
    Unprivileged,
    /// Harbor would have run the image's entry point.
    EntrypointSkipped,
    /// The tests gave no reward after the agent, though they give one without it.
    NoReward,
    /// There was no container.
    Local,
    /// The engine does not enforce a limit that the trial has.
    LimitIgnored,
    /// `--require-sealed` made a submission invalid.
    NotSealed,
    /// `verify --regrade` scored another run's checkpoints.
    Regraded,
}
