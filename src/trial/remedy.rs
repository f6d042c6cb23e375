//! What to do about a fault of the vendor's: renew the login, wait, or give up.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use crate::config::ModelAccess;
use crate::domain::{End, Error, Fault, FaultKind, Settings, Status, WaitCause};

const LONGEST_BACK_OFF: Duration = Duration::from_secs(30);
/// A passing error that asks for more patience than this is left to `sandbox resume`.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(600);
pub const WAIT_FOR_UNKNOWN_RESET: Duration = Duration::from_secs(15 * 60);
/// The longest window is a week.
const LONGEST_LIMIT_WAIT: Duration = Duration::from_secs(8 * 86_400);
const MAX_LIMIT_WAITS_IN_A_ROW: u32 = 24;

pub enum RetryAction {
    /// With the reason.
    Renew(String),
    Wait(WaitCause, Duration),
}

/// What the mends tell the user to type.
#[derive(Clone, Copy)]
pub struct Wording {
    pub again: &'static str,
    pub model_flag: &'static str,
}

/// Counts those tried in a row. An error is how the work ends.
pub struct RetryPolicy {
    wording: Wording,
    retries: u32,
    limit_waits: u32,
    has_renewed: bool,
}

impl RetryPolicy {
    pub fn new(wording: Wording) -> Self {
        Self { wording, retries: 0, limit_waits: 0, has_renewed: false }
    }

    pub fn choose(&mut self, fault: &Fault, settings: &Settings) -> Result<RetryAction, End> {
        match fault.kind {
            FaultKind::Login => Ok(RetryAction::Renew(format!("the vendor refused the login: {fault}"))),
            FaultKind::Model => fail(
                Status::ModelUnavailable,
                format!("the model is not to be had: {fault}"),
                &format!("give {} one that your plan includes, by its full name", self.wording.model_flag),
            ),
            FaultKind::Version => fail(
                Status::ModelUnavailable,
                format!("the vendor refused the CLI: {fault}"),
                "give --agent-version a newer version",
            ),
            FaultKind::UsageLimit => self.wait_out_limit(fault, settings.usage_policy.wait),
            FaultKind::Transient | FaultKind::Request => self.back_off(fault, settings.max_retries),
        }
    }

    /// `program` is our copy of the CLI.
    pub async fn renew(
        &mut self,
        model: &mut ModelAccess,
        program: &Path,
        why: &str,
        force_cancel: &CancellationToken,
    ) -> Result<(), End> {
        let mend = format!("{}; then {} goes on", model.login.mend, self.wording.again);
        if !model.login.renewable || std::mem::replace(&mut self.has_renewed, true) {
            return fail(Status::AuthFailed, why.to_owned(), &mend);
        }
        let renewed = force_cancel.run_until_cancelled(model.login.renewed(model.cli, program)).await;
        let refuse = |error: Error| fail(Status::AuthFailed, format!("{why}, and {}", error.cause()), &mend);
        model.login = renewed.ok_or_else(End::interrupted)?.or_else(refuse)?;
        Ok(())
    }

    fn wait_out_limit(&mut self, fault: &Fault, may_wait: bool) -> Result<RetryAction, End> {
        self.limit_waits += 1;
        // The vendor knew the login, which may well expire again during the wait.
        self.has_renewed = false;
        // A reset that has passed, by our clock, must not make us ask without pause.
        let least = Duration::from_secs(1 << (self.limit_waits - 1).min(10));
        let pause = fault.retry_at.map_or(WAIT_FOR_UNKNOWN_RESET, time_until).max(least);
        // Where the limit is the user's own, the vendor would answer, so each try would spend what is to be spared.
        let is_free_to_try = fault.http_status.is_some() || fault.retry_at.is_some();
        if may_wait && is_free_to_try && self.limit_waits <= MAX_LIMIT_WAITS_IN_A_ROW && pause <= LONGEST_LIMIT_WAIT {
            return Ok(RetryAction::Wait(WaitCause::UsageLimit, pause));
        }
        let when = fault.retry_at.map_or_else(|| "later".to_owned(), |reset| format!("after {reset:.0}"));
        let error = Error::usage(format!("a usage limit was reached: {fault}"))
            .with_mend(format!("go on {when} with {}", self.wording.again));
        Err(End { resume_at: fault.retry_at, ..End::failed(Status::UsageLimited, error) })
    }

    fn back_off(&mut self, fault: &Fault, max_retries: u32) -> Result<RetryAction, End> {
        self.retries += 1;
        let asked = fault.retry_at.map_or(Duration::ZERO, time_until);
        if self.retries > max_retries || asked > LONGEST_RETRY_AFTER {
            let error = Error::usage(format!("the vendor kept failing: {fault}"))
                .with_mend(format!("try again later with {}", self.wording.again));
            return Err(End { resume_at: fault.retry_at, ..End::failed(Status::ProviderFailed, error) });
        }
        let pause = Duration::from_secs(1 << self.retries.min(10)).min(LONGEST_BACK_OFF);
        Ok(RetryAction::Wait(WaitCause::Provider, pause.max(asked)))
    }
}

pub fn fail<T>(status: Status, cause: String, mend: &str) -> Result<T, End> {
    Err(End::failed(status, Error::usage(cause).with_mend(mend)))
}

fn time_until(time: Timestamp) -> Duration {
    time.duration_since(Timestamp::now()).try_into().unwrap_or_default()
}
