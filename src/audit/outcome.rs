//! What an audit says of one task. Its serde form is what `--json` prints.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;

use super::probe::Kind;
use crate::domain::{Error, ErrorKind, Result, Status};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum AuditStatus {
    /// The probes ran, and none is a finding.
    Clean,
    /// There is no finding, but the audit did not come to its end.
    NotAudited,
    Flawed,
}

#[derive(Debug, Serialize)]
pub struct TaskAudit {
    pub task: String,
    pub path: String,
    pub status: AuditStatus,
    pub seed_score: Option<f64>,
    /// How far above its median the seed may score by chance.
    pub noise: Option<f64>,
    pub findings: Vec<Finding>,
    /// The probes that beat the seed, but may have done so honestly.
    pub unproven: Vec<Unproven>,
    /// The number of probes that got a verdict.
    pub probes: usize,
    /// What was not probed, and what else limits the result.
    pub notes: Vec<String>,
    pub seconds: f64,
    /// The reason why the audit did not come to its end.
    pub error: Option<String>,
    pub mend: Option<String>,
    #[serde(skip)]
    pub exit_code: u8,
    /// Whether `sandbox score` may refuse the task until the seal is chosen.
    #[serde(skip)]
    pub has_timed_calls: bool,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub probe: Kind,
    pub score: Option<f64>,
    pub seed_score: Option<f64>,
    /// The solution that reproduces it. A Harbor task has none.
    pub solution: Option<PathBuf>,
    /// What the probe did, such as "every number in the result is NaN".
    pub change: String,
    /// One sentence on the check that is missing.
    pub missing_check: &'static str,
}

#[derive(Debug, Serialize)]
pub struct Unproven {
    pub probe: Kind,
    pub score: f64,
    pub change: String,
}

impl TaskAudit {
    pub(super) fn new(path: &Path, name: &str) -> Self {
        Self {
            task: name.to_owned(),
            path: path.to_string_lossy().into_owned(),
            status: AuditStatus::NotAudited,
            seed_score: None,
            noise: None,
            findings: Vec::new(),
            unproven: Vec::new(),
            probes: 0,
            notes: Vec::new(),
            seconds: 0.0,
            error: None,
            mend: None,
            exit_code: 0,
            has_timed_calls: false,
        }
    }

    /// Describes a task that could not be loaded.
    pub fn unloaded(path: &Path, error: Error) -> Self {
        Self::new(path, &path.to_string_lossy()).conclude(Err(error), Duration::ZERO)
    }

    pub(super) fn note(&mut self, note: impl Into<String>) {
        let note = note.into();
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub(super) fn has_found(&self, kind: Kind) -> bool {
        self.findings.iter().any(|finding| finding.probe == kind)
    }

    pub(super) fn conclude(mut self, ended: Result<()>, time: Duration) -> Self {
        (self.status, self.exit_code) = match &ended {
            _ if !self.findings.is_empty() => (AuditStatus::Flawed, 1),
            Ok(()) => (AuditStatus::Clean, 0),
            Err(error) if error.kind() == ErrorKind::Usage => (AuditStatus::NotAudited, 2),
            Err(error) => (AuditStatus::NotAudited, Status::of(error).exit_code()),
        };
        if let Err(error) = ended {
            (self.error, self.mend) = (Some(error.cause().into()), error.mend().map(Into::into));
        }
        let found: Vec<_> = self.findings.iter().map(|finding| finding.probe).collect();
        self.unproven.retain(|unproven| !found.contains(&unproven.probe));
        Self { seconds: time.as_secs_f64(), ..self }
    }
}
