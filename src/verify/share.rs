//! Dividing the scorings among verifiers that name one folder. Each still checks every file itself.
//!
//! The folder is the user's own choice, because whoever can write a finding there is believed.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::records::Record;
use super::{Finding, Outcome};
use crate::domain::{Context, Error, Result};
use crate::record::name;
use crate::record::shared::{self, DEFAULT_LEASE, Lease, WorkerRegistration};

pub const PAUSE: Duration = Duration::from_secs(1);

pub struct Share(Arc<WorkerRegistration>);

/// What scoring a record again added to its finding.
#[derive(Serialize, Deserialize)]
struct Scored {
    reasons: Vec<String>,
    notes: Vec<String>,
    new_score: Option<f64>,
    tolerance: Option<f64>,
}

pub enum Turn {
    /// The finding has been filled in.
    Done,
    Ours(Duty),
    Theirs,
}

pub struct Duty {
    file: PathBuf,
    _lease: Lease,
}

impl Share {
    /// Refuses a folder among the records, which may be a stranger's.
    pub fn join(folder: &Path, records: &[PathBuf]) -> Result<Self> {
        let whole = std::path::absolute(folder).or_usage(|| format!("--share: cannot use {}", folder.display()))?;
        let real: Vec<_> = whole.ancestors().flat_map(Path::canonicalize).collect();
        let is_above = |dir: &&PathBuf| dir.canonicalize().is_ok_and(|dir| real.contains(&dir));
        if let Some(dir) = records.iter().find(is_above) {
            return Err(Error::usage(format!("--share: {} lies in {}", folder.display(), dir.display()))
                .with_mend("give a folder of your own, since findings that came with the records would be believed"));
        }
        WorkerRegistration::join(folder, DEFAULT_LEASE).map(|registration| Self(Arc::new(registration)))
    }

    /// `terms` is all else that the scorings depend on. A changed record or task so gets a new finding.
    pub fn key(record: &Record, terms: &str) -> Result<String> {
        let path = record.dir.join(name::EVENTS);
        let events = fs::read(&path).or_usage(|| format!("cannot read {}", path.display()))?;
        Ok(hex::encode(&Sha256::new_with_prefix(Sha256::digest(events)).chain_update(terms).finalize()[..16]))
    }

    pub fn take(&self, key: &str, finding: &mut Finding) -> Result<Turn> {
        let file = self.0.dir.join(key).with_extension("json");
        if adopt(&file, finding) {
            return Ok(Turn::Done);
        }
        Ok(match Lease::take(&self.0, key)? {
            None => Turn::Theirs,
            Some(_) if adopt(&file, finding) => Turn::Done,
            Some(_lease) => Turn::Ours(Duty { file, _lease }),
        })
    }
}

impl Duty {
    /// What this host could not check is left to the others. Of two findings, the first stands.
    pub fn publish(self, finding: &mut Finding) -> Result<()> {
        if !matches!(finding.outcome, Outcome::Holds | Outcome::Fails) {
            return Ok(());
        }
        let Finding { reasons, notes, new_score, tolerance, .. } = finding;
        let (reasons, notes) = (reasons.clone(), notes.clone());
        let scored = Scored { reasons, notes, new_score: *new_score, tolerance: *tolerance };
        let cannot = || format!("cannot write {}", self.file.display());
        let draft = shared::draft_in(&self.file.with_file_name("")).or_environment(cannot)?;
        serde_json::to_writer_pretty(&draft, &scored).or_environment(cannot)?;
        match draft.persist_noclobber(&self.file) {
            Ok(_) => Ok(()),
            Err(_) if adopt(&self.file, finding) => Ok(()),
            // What is there was torn by a power cut.
            Err(refused) => refused.file.persist(&self.file).map(drop).or_environment(cannot),
        }
    }
}

fn adopt(file: &Path, finding: &mut Finding) -> bool {
    let scored = fs::read(file).ok().and_then(|bytes| serde_json::from_slice::<Scored>(&bytes).ok());
    let Some(Scored { reasons, notes, new_score, tolerance }) = scored else { return false };
    let (task_path, final_score) = (finding.task_path.take(), finding.final_score);
    *finding = Finding { task_path, final_score, notes, new_score, tolerance, ..Finding::new(finding.dir.as_ref()) };
    finding.notes.push(format!("scored by another verifier, or earlier: {}", file.display()));
    reasons.into_iter().for_each(|reason| finding.fail(reason));
    true
}
