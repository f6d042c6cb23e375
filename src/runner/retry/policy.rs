//! Decides what to do about a fault of the vendor's.

use std::time::Duration;

use jiff::Timestamp;

use crate::domain::{Error, Failure, Fault, FaultKind, Settings, Status, WaitCause};

const LONGEST_BACK_OFF: Duration = Duration::from_secs(30);
/// A transient error that asks for a longer wait ends the work, which the user can resume later.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(600);
/// How long to wait at a usage limit whose reset the vendor does not name.
pub const WAIT_FOR_UNKNOWN_RESET: Duration = Duration::from_secs(15 * 60);
/// No wait is longer, since the longest usage window is a week.
const LONGEST_LIMIT_WAIT: Duration = Duration::from_secs(8 * 86_400);
const MAX_LIMIT_WAITS_IN_A_ROW: u32 = 24;

#[derive(Debug, PartialEq)]
pub enum RetryAction {
    RenewLogin,
    Wait(WaitCause, Duration),
}

/// Counts the retries, waits and renewals since the last turn, and bounds each.
pub struct RetryPolicy {
    max_retries: u32,
    waits_at_limit: bool,
    model_flag: &'static str,
    retries: u32,
    limit_waits: u32,
    has_renewed: bool,
}

impl RetryPolicy {
    pub fn new(settings: &Settings, model_flag: &'static str) -> Self {
        let (max_retries, waits_at_limit) = (settings.max_retries, settings.usage_policy.wait);
        Self { max_retries, waits_at_limit, model_flag, retries: 0, limit_waits: 0, has_renewed: false }
    }

    pub fn reset(&mut self) {
        *self = Self { retries: 0, limit_waits: 0, has_renewed: false, ..*self };
    }

    /// Returns whether the login may be renewed, which it may once until the vendor has accepted it.
    pub fn take_renewal(&mut self) -> bool {
        !std::mem::replace(&mut self.has_renewed, true)
    }

    /// Returns the next action, or the failure with which the work ends.
    pub fn choose(&mut self, fault: &Fault, now: Timestamp) -> Result<RetryAction, Failure> {
        let unavailable =
            |cause: String, mend: &str| Failure::new(Status::ModelUnavailable, Error::usage(cause).with_mend(mend));
        let asked = fault.retry_at.map(|time| time.duration_since(now).try_into().unwrap_or_default());
        match fault.kind {
            FaultKind::Login => Ok(RetryAction::RenewLogin),
            FaultKind::Model => Err(unavailable(
                format!("the model is not available: {fault}"),
                &format!("give {} one that your plan includes, by its full name", self.model_flag),
            )),
            FaultKind::Version => {
                Err(unavailable(format!("the vendor refused the CLI: {fault}"), "give --agent-version a newer version"))
            }
            FaultKind::UsageLimit => self.wait_for_reset(fault, asked),
            FaultKind::Transient | FaultKind::Request => self.back_off(fault, asked.unwrap_or_default()),
        }
    }

    fn wait_for_reset(&mut self, fault: &Fault, asked: Option<Duration>) -> Result<RetryAction, Failure> {
        self.limit_waits += 1;
        // The vendor accepted the login, which may well expire again during the wait.
        self.has_renewed = false;
        // A reset that has passed, by our clock, must not make us ask without pause.
        let shortest = Duration::from_secs(1 << (self.limit_waits - 1).min(10));
        let pause = asked.unwrap_or(WAIT_FOR_UNKNOWN_RESET).max(shortest);
        // Where the limit is the user's own, the vendor would answer, so each try would spend what is to be spared.
        let is_free_to_try = fault.http_status.is_some() || fault.retry_at.is_some();
        let is_bounded = self.limit_waits <= MAX_LIMIT_WAITS_IN_A_ROW && pause <= LONGEST_LIMIT_WAIT;
        if self.waits_at_limit && is_free_to_try && is_bounded {
            return Ok(RetryAction::Wait(WaitCause::UsageLimit, pause));
        }
        let until = fault.retry_at.map_or_else(|| "it resets".to_owned(), |reset| format!("{reset:.0}"));
        let error =
            Error::usage(format!("a usage limit was reached: {fault}")).with_mend(format!("wait until {until}"));
        Err(Failure { status: Status::UsageLimited, error: error.resumable(), resume_at: fault.retry_at })
    }

    fn back_off(&mut self, fault: &Fault, asked: Duration) -> Result<RetryAction, Failure> {
        self.retries += 1;
        if self.retries > self.max_retries || asked > LONGEST_RETRY_AFTER {
            let error = Error::usage(format!("the vendor kept failing: {fault}")).with_mend("wait for it to recover");
            return Err(Failure {
                status: Status::ProviderFailed,
                error: error.resumable(),
                resume_at: fault.retry_at,
            });
        }
        let pause = Duration::from_secs(1 << self.retries.min(10)).min(LONGEST_BACK_OFF);
        Ok(RetryAction::Wait(WaitCause::Provider, pause.max(asked)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{Options, settings_without_task};

    fn default_policy() -> RetryPolicy {
        RetryPolicy::new(&settings_without_task(&Options::default()).unwrap(), "--model")
    }

    /// Returns the seconds to wait at time 0, or the status with which the work ends.
    fn wait(
        policy: &mut RetryPolicy,
        kind: FaultKind,
        status: Option<u16>,
        retry_at: Option<i64>,
    ) -> Result<u64, Status> {
        let retry_at = retry_at.map(|second| Timestamp::from_second(second).unwrap());
        match policy.choose(&Fault { http_status: status, retry_at, ..Fault::new(kind, "no") }, Timestamp::UNIX_EPOCH) {
            Ok(RetryAction::Wait(_, pause)) => Ok(pause.as_secs()),
            Ok(other) => panic!("{other:?}"),
            Err(failure) => Err(failure.status),
        }
    }

    #[test]
    fn transient_faults_back_off_five_times_by_default() {
        let mut policy = default_policy();
        let waits = [(); 6].map(|()| wait(&mut policy, FaultKind::Transient, Some(529), None));
        assert_eq!(waits, [Ok(2), Ok(4), Ok(8), Ok(16), Ok(30), Err(Status::ProviderFailed)]);
        policy.reset();
        assert_eq!(wait(&mut policy, FaultKind::Transient, Some(529), Some(600)), Ok(600));
        assert_eq!(wait(&mut policy, FaultKind::Transient, Some(529), Some(601)), Err(Status::ProviderFailed));
    }

    #[test]
    fn a_usage_limit_is_waited_out_only_where_that_is_bounded_and_free() {
        let limit = |status, retry_at| wait(&mut default_policy(), FaultKind::UsageLimit, status, retry_at);
        assert_eq!(limit(Some(429), Some(7200)), Ok(7200));
        assert_eq!(limit(Some(429), None), Ok(900));
        assert_eq!(limit(Some(429), Some(9 * 86_400)), Err(Status::UsageLimited));
        assert_eq!(limit(None, None), Err(Status::UsageLimited));
        let mut impatient = RetryPolicy { waits_at_limit: false, ..default_policy() };
        assert_eq!(wait(&mut impatient, FaultKind::UsageLimit, Some(429), Some(5)), Err(Status::UsageLimited));
    }

    #[test]
    fn a_reset_in_the_past_is_asked_about_ever_more_slowly_and_not_for_ever() {
        let mut policy = default_policy();
        let waits = [(); 25].map(|()| wait(&mut policy, FaultKind::UsageLimit, Some(429), Some(-5)));
        assert_eq!(
            (&waits[..3], &waits[23..]),
            (&[Ok(1), Ok(2), Ok(4)][..], &[Ok(1024), Err(Status::UsageLimited)][..])
        );
    }

    #[test]
    fn a_login_is_renewed_once_until_the_vendor_has_accepted_it() {
        let mut policy = default_policy();
        assert_eq!([policy.take_renewal(), policy.take_renewal()], [true, false]);
        wait(&mut policy, FaultKind::UsageLimit, Some(429), None).unwrap();
        assert!(policy.take_renewal());
    }

    #[test]
    fn a_refused_model_or_version_is_never_retried() {
        for kind in [FaultKind::Model, FaultKind::Version] {
            assert_eq!(wait(&mut default_policy(), kind, Some(400), None), Err(Status::ModelUnavailable));
        }
    }
}
