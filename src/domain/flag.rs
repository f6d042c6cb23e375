//! The flags of a result.

use serde::{Deserialize, Serialize};

/// Something that a reader of a result should know. A flag never changes a score.
///
/// It is displayed and stored in snake case, as in `nothing_valid`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Flag {
    /// The model was a script.
    Scripted,
    /// The model server was not the vendor's.
    OtherUpstream,
    /// The CLI's requests did not pass the gateway.
    NoGateway,
    /// Some request named a model other than the one asked for.
    OtherModel,
    /// Paid usage beyond the subscription was spent.
    Overage,
    /// The agent crashed or hung, and could not continue.
    Crashed,
    /// The final score was not confirmed in a fresh container, because of `--no-confirm`.
    Unconfirmed,
    /// The best checkpoint got another score in a fresh container.
    ConfirmationDiffers,
    /// The best checkpoint was invalid in a fresh container.
    ConfirmationFailed,
    /// A timed task was confirmed while another trial on the machine did not pause.
    NotAlone,
    /// No version was valid, so the final score is the task's `failure_score`, if it has one.
    NothingValid,
    /// The final score is better than the task's `reference_score`.
    AboveReference,
    /// A scored solution ran in the evaluator's own process.
    SharedScoring,
    /// The solution was changed before `PLAN.md` was written, on a task with `plan_first`.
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
    /// The container had an open network, because of `--network bridge`.
    OpenNetwork,
    /// The scorer had the engine's socket.
    DockerSocket,
    /// The agent or the tests ran as root in the container.
    Root,
    /// Harbor would have run the task as root, and it ran as another user.
    Unprivileged,
    /// The image's entry point did not run. Only a record of release 0.1.0 has this flag.
    EntrypointSkipped,
    /// The tests gave no reward after the agent, though they give one without it.
    NoReward,
    /// There was no container.
    Local,
    /// The engine does not enforce a limit that the trial has.
    LimitIgnored,
    /// The machine has less memory or fewer cores than were asked for. The summary holds what was given.
    LimitLowered,
    /// `--require-sealed` made a submission invalid.
    NotSealed,
    /// The score is a number that a program printed, by `scorer.pattern`.
    SelfReported,
    /// `verify --regrade` scored another run's checkpoints.
    Regraded,
    /// The user gave the agent a hint.
    Hinted,
    /// A member of the team failed, and the others gave the result.
    MemberFailed,
    /// The entry was scored on the public data only, because of `--public`.
    Public,
}

impl Flag {
    /// Whether tables show this flag by a mark of its own, and so leave it out of a count of flagged trials.
    pub(crate) fn has_own_mark(self) -> bool {
        matches!(self, Self::Scripted | Self::NothingValid)
    }
}
