//! The lines of `events.jsonl`. A trial's state, and every other record of it, is folded from these events.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Direction, Fault, Flag, Improvement, MemberSummary, Response, Settings, SolutionKind, Status, Step, StopReason,
    Task, Usage, Verdict,
};

/// The version of the run directory's format.
pub const FORMAT_VERSION: u32 = 1;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub time: Timestamp,
    /// The time on the agent's clock, which runs only while the agent can work.
    pub agent_seconds: f64,
    #[serde(flatten)]
    pub kind: EventKind,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum EventKind {
    Started(Box<Start>),
    Resumed {
        task_path: PathBuf,
        settings: Box<Settings>,
        auth_source: Option<String>,
    },
    ImagesReady(Box<Pins>),
    /// A segment, which is one start of the agent's program, has begun. Segments count from 1.
    SegmentStarted {
        segment: u32,
        prompt: String,
    },
    /// The CLI named its conversation.
    Session {
        id: String,
        cli_version: Option<String>,
    },
    /// The gateway sent a request to the model.
    Request,
    Response(Response),
    /// A CLI whose requests do not pass the gateway showed a response.
    TurnSeen,
    /// Such a CLI reported its tokens as it ended.
    UsageSeen(Usage),
    Fault(Fault),
    /// The gateway or the proxy refused a request.
    Refused {
        request: String,
        reason: String,
    },
    /// The agent acted on one response.
    Turn {
        turn: u32,
        action: String,
    },
    Step {
        turn: u32,
        step: Step,
    },
    /// A call of one of the bridge's tools has ended.
    ToolCalled {
        name: String,
        /// The call's arguments, or the start of their JSON as a string if they are long.
        arguments: serde_json::Value,
        error: Option<String>,
        seconds: f64,
    },
    Planned {
        written_at: Timestamp,
    },
    Strayed {
        flag: Flag,
        path: String,
    },
    /// A new version is stored in `checkpoints/`.
    Captured {
        checkpoint: u32,
        sha256: String,
        bytes: u64,
        origin: Origin,
    },
    /// The agent asked for a verdict.
    Requested {
        checkpoint: u32,
    },
    /// Newer versions pushed this one out of the queue; it stays unscored unless it is asked for.
    Skipped {
        checkpoint: u32,
    },
    /// What stands at the solution's path cannot be a solution.
    Rejected {
        reason: String,
    },
    /// A fault of the machine disturbed a scoring, which was repeated in a fresh container.
    ScoringRepeated {
        checkpoint: u32,
        reason: String,
    },
    Scored {
        checkpoint: u32,
        verdict: Verdict,
    },
    SegmentEnded(Box<SegmentEnd>),
    Waiting {
        cause: WaitCause,
        until: Timestamp,
        reason: String,
    },
    Waited {
        seconds: f64,
    },
    /// The agent and its clock stand still while a timed task is measured on this machine.
    Paused,
    Unpaused,
    /// The machine has less than was asked for, and gives this much.
    LimitsLowered {
        memory: Option<u64>,
        cpus: Option<f64>,
    },
    /// The agent ran past its time while the runner was suspended, so the trial can never complete.
    Overran,
    /// A checkpoint was scored on the public files in a fresh container, before it may see the private ones.
    Rechecked {
        checkpoint: u32,
        verdict: Verdict,
    },
    /// A timed task was measured for the confirmation that follows.
    Timed(Timings),
    LoginRenewed,
    /// Time has passed. Recording it keeps a runner's death from giving a quiet agent its time back.
    Clock,
    /// The agent stopped with budget left, and is to be continued.
    Returned {
        crashed: bool,
    },
    /// One version was scored several times, to find how large a gain must be for `--patience`.
    NoiseMeasured {
        scores: Vec<f64>,
    },
    /// A checkpoint that met `--target` was scored as a confirmation is.
    TargetChecked {
        checkpoint: u32,
        verdict: Verdict,
        timings: Option<Timings>,
    },
    /// The agent is to be stopped, by `--patience` or by its team.
    StopDecided {
        stop_reason: StopReason,
    },
    /// The user has left a hint, in the file of this name.
    Hinted {
        name: String,
        text: String,
    },
    /// The agent has been given the first `count` hints.
    HintsDelivered {
        count: usize,
    },
    /// The counters of a team's member have changed.
    MemberProgress {
        progress: Box<MemberSummary>,
    },
    /// A team's checkpoint is the work of this member.
    Adopted {
        checkpoint: u32,
        member: u32,
    },
    /// The agent has stopped for good. From here a resumed trial only scores and confirms.
    AgentStopped {
        stop_reason: StopReason,
    },
    Confirmed {
        checkpoint: u32,
        verdict: Verdict,
    },
    /// The container is ready for this step of a Harbor task. Steps count from 1.
    StepStarted {
        step: usize,
        name: String,
    },
    /// The tests of this step have run.
    StepVerified {
        step: usize,
        verdict: Verdict,
    },
    /// The containers of a Harbor trial that cannot go on now were saved.
    ContainersSaved {
        snapshots: super::harbor::Snapshots,
    },
    /// A Harbor task's tests have run. It takes the place of every checkpoint and of the confirmation.
    Verified {
        verdict: Verdict,
    },
    /// The run has no agent: checkpoint 1 was handed in, and the seed is only its anchor.
    Submitted(SubmissionRules),
    /// The events so far are another run's, scored by a corrected task. The fields hold that run's hash and score.
    Regraded {
        task_hash: String,
        final_score: Option<f64>,
    },
    Flagged {
        flag: Flag,
        detail: String,
    },
    Ended(Box<End>),
    /// A later release wrote this event.
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Start {
    pub format_version: u32,
    pub sandbox_version: String,
    pub task: TaskFacts,
    pub settings: Settings,
    pub auth_source: Option<String>,
    pub session_format: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entry: Option<SweepSlot>,
}

/// A trial's place in a sweep.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SweepSlot {
    pub entrant: String,
    /// The number of the repeat, from 1.
    pub repeat: u32,
    /// The hash of the settings that bear on its result.
    pub fingerprint: String,
}

/// The rules under which a submitted solution is scored.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SubmissionRules {
    pub require_sealed: bool,
    pub no_feedback: bool,
    /// Whether the scorings see only the public data.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub public: bool,
}

/// What a reader needs to know of the task, without the task.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TaskFacts {
    pub name: String,
    pub hash: String,
    pub path: PathBuf,
    #[serde(default)]
    pub format: super::Format,
    /// The keys that, together with `path`, load the task again.
    #[serde(default, skip_serializing_if = "super::TaskKeys::is_empty")]
    pub keys: super::TaskKeys,
    pub shape: SolutionKind,
    pub reference_score: Option<f64>,
    #[serde(deserialize_with = "super::stored_failure_score")]
    pub failure_score: f64,
    #[serde(default, skip_serializing_if = "Direction::is_default")]
    pub direction: Direction,
    pub timed: bool,
    /// Whether a confirmation sees data that other scorings do not. An older record does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub has_private_data: Option<bool>,
    /// The commit that a repository task's versions are patches against.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<super::BaseCommit>,
}

impl TaskFacts {
    pub fn direction(&self) -> Direction {
        self.direction
    }

    /// Whether the score is a Harbor task's reward, whose anchors are 0 and 1.
    pub fn is_pass_fail(&self) -> bool {
        self.shape == SolutionKind::Container
    }

    /// Whether a run keeps what it would take to score it again.
    pub fn is_verifiable(&self) -> bool {
        self.shape != SolutionKind::Container
    }
}

impl From<&Task> for TaskFacts {
    fn from(task: &Task) -> Self {
        Self {
            name: task.name.clone(),
            hash: task.hash.clone(),
            path: task.source.clone(),
            format: task.format,
            keys: task.keys.clone(),
            shape: task.solution.shape.clone(),
            base: task.solution.repository.as_ref().map(|repository| repository.base.clone()),
            reference_score: task.reference_score,
            failure_score: task.failure_score,
            direction: task.scorer.direction,
            timed: task.scorer.timed,
            has_private_data: Some(task.has_private_data()),
        }
    }
}

/// The scores of a timed task's runs, in order. An invalid run has none.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Timings {
    pub scores: Vec<Option<f64>>,
    /// The seed's scores. Each of its runs came before the solution's run of the same number.
    pub seed_scores: Vec<Option<f64>>,
    pub was_alone: bool,
    /// The gain that these scores show. An older record has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub improvement: Option<Improvement>,
}

/// The exact images and CLI of a trial. A local one has no images.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pins {
    pub task_image: Option<String>,
    pub task_image_id: Option<String>,
    pub agent_image: Option<String>,
    pub agent_image_id: Option<String>,
    pub agent_version: Option<String>,
    pub agent_sha256: Option<String>,
    pub packages_sha256: Option<String>,
    pub cpu_model: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Seed,
    /// It was seen at the solution's path.
    Polled,
    /// `run_eval.sh` sent it.
    Requested,
    /// It was at the solution's path when the agent stopped.
    Last,
    /// `--from` named it.
    Parent,
    /// A member of the team had it scored.
    Member,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WaitCause {
    UsageLimit,
    Provider,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SegmentEnd {
    pub return_code: Option<i64>,
    /// Whether it counts against the restarts that a crashing CLI gets.
    pub crashed: bool,
    /// The reason why it ended, in words.
    pub evidence: String,
    pub stderr_tail: String,
    /// The paths of the CLI's own session files, relative to the run directory.
    pub session_files: Vec<String>,
}

/// The end of a trial as it is stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct End {
    pub status: Status,
    pub error: Option<String>,
    pub final_score: Option<f64>,
    /// The checkpoint that `final_score` belongs to.
    pub final_checkpoint: Option<u32>,
    /// The time at which a usage window opens again.
    pub resume_at: Option<Timestamp>,
}

impl End {
    /// An infinite `final_score` is the failure score of a task that has none, and is left out.
    pub fn completed(final_score: f64, final_checkpoint: Option<u32>) -> Self {
        Self {
            status: Status::Completed,
            error: None,
            final_score: Some(final_score).filter(|score| score.is_finite()),
            final_checkpoint,
            resume_at: None,
        }
    }
}
