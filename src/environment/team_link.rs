//! What the trials of one team's members share while they run.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock, PoisonError};

use jiff::Timestamp;

use crate::domain::{Fault, StopReason};

pub struct TeamLink {
    /// The team's run directory.
    pub dir: PathBuf,
    /// Why every member is to stop, once the team has decided that.
    pub decision: OnceLock<StopReason>,
    /// The last usage limit that a member met, and its end, by the CLI whose login it is.
    limits: Mutex<HashMap<String, (Fault, Timestamp)>>,
}

impl TeamLink {
    pub fn new(dir: PathBuf) -> Self {
        Self { dir, decision: OnceLock::new(), limits: Mutex::default() }
    }

    /// Tells the members that use `agent`'s login that it is at a limit `until` then.
    pub fn report_limit(&self, agent: &str, fault: &Fault, until: Timestamp) {
        self.limits.lock().unwrap_or_else(PoisonError::into_inner).insert(agent.to_owned(), (fault.clone(), until));
    }

    /// Returns the limit that holds now for `agent`'s login, if any.
    pub fn limit(&self, agent: &str) -> Option<Fault> {
        let limits = self.limits.lock().unwrap_or_else(PoisonError::into_inner);
        let (fault, until) = limits.get(agent).filter(|(_, until)| Timestamp::now() < *until)?;
        // A refusal that named no reset gets the one that the first member waits for.
        Some(Fault { retry_at: fault.retry_at.or(fault.http_status.map(|_| *until)), ..fault.clone() })
    }
}
