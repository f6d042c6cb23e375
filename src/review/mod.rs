//! Has the optimizer review a stored trial. It writes `review.json`, and nothing else.

mod question;

use std::path::{Path, PathBuf};

use crate::advisor::{Optimizer, TrialDigest};
use crate::domain::{Error, FORMAT_VERSION, Failure, Result, Status};
use crate::environment::RunContext;
use crate::record::review::{LABEL, Review};
use crate::record::roles::Role;
use crate::record::{find, integrity};
use crate::task::rules;

/// Whether a trial needs a review.
pub enum ReviewNeed {
    Wanted,
    /// This optimizer has reviewed the trial in its present state.
    Done(Box<Review>),
    /// The trial cannot be reviewed, for this reason.
    Unfit(String),
}

impl ReviewNeed {
    /// Returns why the optimizer is not asked about a trial that is `Done` or `Unfit`.
    pub fn reason(&self) -> &str {
        if let Self::Unfit(why) = self { why } else { "it has this review already; --redo asks again" }
    }
}

/// Lists each run below `dirs`, and each folder that cannot be read, with its need for a review. Changes nothing.
pub fn survey(dirs: &[PathBuf], optimizer: &Optimizer) -> Result<Vec<(PathBuf, ReviewNeed)>> {
    let (found, fingerprint) = (find::find_within(dirs)?, optimizer.fingerprint()?);
    let runs = found.runs.into_iter().map(|dir| {
        let need = need(&dir, &fingerprint).unwrap_or_else(|error| ReviewNeed::Unfit(error.cause().to_owned()));
        (dir, need)
    });
    Ok(runs.chain(found.unreadable.into_iter().map(|(dir, why)| (dir, ReviewNeed::Unfit(why)))).collect())
}

fn need(dir: &Path, fingerprint: &str) -> Result<ReviewNeed> {
    let state = integrity::read_untrusted_state(dir, rules::suffix)?;
    if state.status() == Status::Running {
        return Err(Error::usage("it is still running"));
    }
    if !state.has_worked() && (state.start.settings.command.is_none() || state.tally.segments == 0) {
        return Err(Error::usage(format!("it ended as {} before its agent did anything", state.status())));
    }
    nix::unistd::access(dir, nix::unistd::AccessFlags::W_OK)
        .map_err(|error| Error::usage(format!("review.json cannot be written there: {error}")))?;
    let is_current =
        |review: &Review| review.findings.is_some() && review.fingerprint == fingerprint && !review.is_outdated(&state);
    Ok(Review::read(dir)
        .ok()
        .flatten()
        .filter(is_current)
        .map_or(ReviewNeed::Wanted, |review| ReviewNeed::Done(review.into())))
}

/// Reviews the trial in `dir`, and stores the review. A failure of the optimizer becomes the status of the review, and
/// never replaces a stored review that has findings.
#[tracing::instrument(skip_all, fields(dir = %dir.display()))]
pub async fn review(dir: &Path, optimizer: &Optimizer, context: &RunContext) -> Result<Review> {
    let (digest, mut calls) = (TrialDigest::read(dir)?, Vec::new());
    let accept = |findings| question::with_quotes(findings, &digest.history);
    let answer =
        optimizer.ask(&question::about(&digest, optimizer.max_evidence_bytes), accept, &mut calls, context).await;
    let (status, error, findings) = match answer {
        Ok(findings) => (Status::Completed, None, Some(findings)),
        Err(Failure { status, error, .. }) => (status, Some(error.to_string()), None),
    };
    let review = Review {
        format_version: FORMAT_VERSION,
        label: LABEL.into(),
        status,
        error,
        findings,
        optimizer: Role::of(&optimizer.settings),
        fingerprint: optimizer.fingerprint()?,
        as_of: digest.history.state.latest_at,
        spent: calls.iter().map(|call| call.spent).sum(),
        calls,
    };
    let has_earlier = || Review::read(dir).ok().flatten().is_some_and(|earlier| earlier.findings.is_some());
    if review.findings.is_some() || (status != Status::Interrupted && !has_earlier()) {
        review.write(dir)?;
    }
    Ok(review)
}
