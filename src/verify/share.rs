//! Divides the scorings among verifiers that name one `--share` folder. Each still checks every file itself.
//!
//! Only the user can name the folder, because any finding in it is believed.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::finding::{Finding, VerifyOutcome};
use super::records::Record;
use crate::domain::{Context, Error, Result};
use crate::record::shared::{DEFAULT_LEASE, Lease, WorkerRegistration};
use crate::record::{draft_in, name};

/// How long a verifier waits before it asks again about the records that others are scoring.
pub const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// This verifier's access to the `--share` folder.
pub struct SharedFindings(Arc<WorkerRegistration>);

/// The part of a finding that comes from scoring the record again.
#[derive(Serialize, Deserialize)]
struct StoredFinding {
    reasons: Vec<String>,
    notes: Vec<String>,
    new_score: Option<f64>,
    tolerance: Option<f64>,
}

/// Who scores a record.
pub enum Assignment {
    /// A verifier has scored it already, and the finding has been filled in.
    Done,
    /// This verifier is to score it, and to publish the finding.
    Ours(LeasedFinding),
    /// Another verifier is scoring it.
    Theirs,
}

/// The right to publish one record's finding.
pub struct LeasedFinding {
    file: PathBuf,
    _lease: Lease,
}

impl SharedFindings {
    /// Registers this verifier in `folder`. It refuses a folder among the records, which may be a stranger's.
    pub fn join(folder: &Path, records: &[PathBuf]) -> Result<Self> {
        let absolute = std::path::absolute(folder).or_usage(|| format!("--share: cannot use {}", folder.display()))?;
        let real_ancestors: Vec<_> = absolute.ancestors().flat_map(Path::canonicalize).collect();
        let is_above = |dir: &&PathBuf| dir.canonicalize().is_ok_and(|dir| real_ancestors.contains(&dir));
        if let Some(dir) = records.iter().find(is_above) {
            return Err(Error::usage(format!("--share: {} lies in {}", folder.display(), dir.display()))
                .with_mend("give a folder of your own, since findings that came with the records would be believed"));
        }
        WorkerRegistration::join(folder, DEFAULT_LEASE).map(|registration| Self(Arc::new(registration)))
    }

    /// Hashes the record's events with `inputs`, which is all else that its scorings depend on, so that a changed
    /// record or task gets a new finding.
    pub fn key(record: &Record, inputs: &str) -> Result<String> {
        let path = record.dir.join(name::EVENTS);
        let events = fs::read(&path).or_usage(|| format!("cannot read {}", path.display()))?;
        Ok(hex::encode(&Sha256::new_with_prefix(Sha256::digest(events)).chain_update(inputs).finalize()[..16]))
    }

    /// Adopts the stored finding for `key` if there is one, and otherwise tries to take its lease.
    pub fn assign(&self, key: &str, finding: &mut Finding) -> Result<Assignment> {
        let file = self.0.dir.join(key).with_extension("json");
        if adopt(&file, finding) {
            return Ok(Assignment::Done);
        }
        Ok(match Lease::take(&self.0, key)? {
            None => Assignment::Theirs,
            Some(_) if adopt(&file, finding) => Assignment::Done,
            Some(_lease) => Assignment::Ours(LeasedFinding { file, _lease }),
        })
    }
}

impl LeasedFinding {
    /// Stores a finding that holds or fails, and leaves an unchecked record to other verifiers. If another verifier was
    /// first, its finding is adopted.
    pub fn publish(self, finding: &mut Finding) -> Result<()> {
        if !matches!(finding.outcome, VerifyOutcome::Holds | VerifyOutcome::Fails) {
            return Ok(());
        }
        let Finding { reasons, notes, new_score, tolerance, .. } = finding;
        let (reasons, notes) = (reasons.clone(), notes.clone());
        let stored = StoredFinding { reasons, notes, new_score: *new_score, tolerance: *tolerance };
        let cannot = || format!("cannot write {}", self.file.display());
        let draft = draft_in(&self.file.with_file_name("")).or_environment(cannot)?;
        serde_json::to_writer_pretty(&draft, &stored).or_environment(cannot)?;
        match draft.persist_noclobber(&self.file) {
            Ok(_) => Ok(()),
            Err(_) if adopt(&self.file, finding) => Ok(()),
            // The file exists but cannot be read, as after a power cut, so it is replaced.
            Err(refused) => refused.file.persist(&self.file).map(drop).or_environment(cannot),
        }
    }
}

/// Fills in `finding` from `file`. Returns false if the file is missing or unreadable.
fn adopt(file: &Path, finding: &mut Finding) -> bool {
    let stored = fs::read(file).ok().and_then(|bytes| serde_json::from_slice::<StoredFinding>(&bytes).ok());
    let Some(StoredFinding { reasons, notes, new_score, tolerance }) = stored else { return false };
    let (task_path, final_score) = (finding.task_path.take(), finding.final_score);
    *finding = Finding { task_path, final_score, notes, new_score, tolerance, ..Finding::new(finding.dir.as_ref()) };
    finding.notes.push(format!("scored by another verifier, or earlier: {}", file.display()));
    for reason in reasons {
        finding.fail(reason);
    }
    true
}
