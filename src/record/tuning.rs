//! The directory of `sandbox tune`. Each round's `diagnostics.json` is its state, and `tune.json` sums them up.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use nix::fcntl::OFlag;
use serde::{Deserialize, Serialize};

use super::roles::{Call, Role, Spending};
use super::{RUNNER_DIED, files, log, name, recognise};
use crate::domain::{Anchors, Context, Error, Flag, Result, Skill, Status, markers};

pub const FILE: &str = "tune.json";
pub const BEST_SKILL: &str = "best_skill.md";
const LOCK: &str = ".tune.lock";
const PROMPT: &str = "prompt.txt";

/// The contents of `tune.json`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Tuning {
    pub format_version: u32,
    pub status: Status,
    pub error: Option<String>,
    /// The held-out score of the first skill. It is unknown until all its trials have completed.
    pub baseline_score: Option<f64>,
    /// The held-out score of the best skill.
    pub best_score: Option<f64>,
    /// The round that made the best skill.
    pub best_round: Option<u32>,
    pub best_skill: Option<Skill>,
    pub target: RoleSpending,
    pub optimizer: RoleSpending,
    /// The hash of all that makes two rounds' scores comparable.
    pub fingerprint: String,
    /// The rounds so far. Round 0 measures the first skill.
    pub rounds: Vec<Round>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RoleSpending {
    #[serde(flatten)]
    pub role: Role,
    #[serde(flatten)]
    pub spent: Spending,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Round {
    pub round: u32,
    /// How the round was decided, once it has been.
    pub outcome: Option<RoundOutcome>,
    /// Why the round was decided so, or why it is still undecided.
    pub explanation: String,
    /// The held-out score of the best skill before this round.
    pub score_to_beat: Option<f64>,
    pub train_score: Option<f64>,
    pub held_out_score: Option<f64>,
    pub proposal: Option<Proposal>,
    pub skill_sha256: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RoundOutcome {
    Baseline,
    Accepted,
    Rejected,
    /// The optimizer gave a valid answer with no edits.
    NoEdits,
    /// The edits give a skill that has been measured.
    AlreadyTried,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Proposal {
    pub reasoning: String,
    pub edits: Vec<Edit>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum Edit {
    Add {
        text: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        after: Option<String>,
    },
    Replace {
        old: String,
        new: String,
    },
    Delete {
        old: String,
    },
}

/// The contents of a round's `diagnostics.json`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RoundDiagnostics {
    #[serde(flatten)]
    pub round: Round,
    pub train: Vec<TaskResult>,
    pub held_out: Vec<TaskResult>,
    pub calls: Vec<Call>,
    /// The skill that this round measures.
    pub skill: Option<Skill>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TaskResult {
    pub task: String,
    pub anchors: Option<Anchors>,
    /// The mean of the final scores. Like `score`, it is unknown unless every trial has completed.
    pub mean_final_score: Option<f64>,
    /// That mean, on the anchors' scale.
    pub score: Option<f64>,
    pub trials: Vec<TrialResult>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TrialResult {
    /// The run directory, relative to the tuning's directory.
    pub path: String,
    /// The trial's status, if it has begun.
    pub status: Option<Status>,
    pub error: Option<String>,
    pub final_score: Option<f64>,
    pub flags: Vec<Flag>,
    #[serde(flatten)]
    pub spent: Spending,
}

impl TrialResult {
    pub fn is_completed(&self) -> bool {
        self.status == Some(Status::Completed)
    }
}

impl Edit {
    /// Returns the text that the edit removes, and the text that it adds.
    pub fn texts(&self) -> (&str, &str) {
        match self {
            Self::Add { text, .. } => ("", text),
            Self::Replace { old, new } => (old, new),
            Self::Delete { old } => (old, ""),
        }
    }
}

impl Round {
    /// Whether the round's skill became the best so far.
    pub fn is_kept(&self) -> bool {
        matches!(self.outcome, Some(RoundOutcome::Baseline | RoundOutcome::Accepted))
    }

    pub fn outcome_name(&self) -> String {
        self.outcome.map_or("unfinished".into(), |outcome| outcome.to_string())
    }
}

/// Returns the path of a round's folder, relative to the tuning's directory.
pub fn round_path(round: u32) -> String {
    format!("rounds/{round:04}")
}

impl Tuning {
    /// Reads the tuning in `dir`, if there is one. A running one whose lock nobody holds is given as interrupted.
    pub fn read(dir: &Path) -> Result<Option<Self>> {
        if !recognise::is_record(&dir.join(FILE), markers::is_tuning_record, LOCK) {
            return Ok(None);
        }
        let is_held =
            open_lock(dir, false).is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)));
        Ok(files::read_record(dir, FILE)?.map(|tuning: Self| match tuning.status {
            Status::Running if !is_held => {
                Self { status: Status::Interrupted, error: Some(RUNNER_DIED.into()), ..tuning }
            }
            _ => tuning,
        }))
    }
}

impl RoundDiagnostics {
    pub fn read(dir: &Path, round: u32) -> Result<Option<Self>> {
        files::read_record(&dir.join(round_path(round)), name::DIAGNOSTICS)
    }
}

/// Opens the lock file, without following a link or blocking on a pipe.
fn open_lock(dir: &Path, to_hold: bool) -> io::Result<File> {
    let flags = (OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK).bits();
    File::options().read(true).append(to_hold).create(to_hold).custom_flags(flags).open(dir.join(LOCK))
}

/// The one writer of a tuning's directory.
pub struct TuningWriter {
    pub dir: PathBuf,
    _lock: File,
}

impl TuningWriter {
    /// Creates the directory and locks it. Refuses it if a link would lead the writes elsewhere.
    pub fn lock(dir: &Path) -> Result<Self> {
        let lock = fs::create_dir_all(dir).and_then(|()| open_lock(dir, true));
        let lock = lock.or_usage(|| format!("--out: cannot create {}", dir.display()))?;
        log::hold(&lock, dir)?;
        let is_link = |path: &PathBuf| path.is_symlink();
        let rounds = dir.join("rounds").read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        match ["rounds", "skills"].map(|name| dir.join(name)).into_iter().chain(rounds).find(is_link) {
            Some(link) => Err(Error::usage(format!("{} is a link", link.display())).with_mend("give another --out")),
            None => Ok(Self { dir: dir.to_owned(), _lock: lock }),
        }
    }

    pub fn write_round(&self, diagnostics: &RoundDiagnostics) -> Result<()> {
        let round = diagnostics.round.round;
        if let Some(skill) = &diagnostics.skill {
            files::publish_text(&self.dir.join(format!("skills/{round:04}.md")), skill.text())?;
        }
        files::publish_json(&self.dir.join(round_path(round)).join(name::DIAGNOSTICS), diagnostics)
    }

    pub fn write_prompt(&self, round: u32, prompt: &str) -> Result<()> {
        files::publish_text(&self.dir.join(round_path(round)).join(PROMPT), prompt)
    }

    pub fn write_summary(&self, tuning: &Tuning) -> Result<()> {
        if let Some(skill) = &tuning.best_skill {
            files::publish_text(&self.dir.join(BEST_SKILL), skill.text())?;
        }
        files::publish_json(&self.dir.join(FILE), tuning)
    }
}
