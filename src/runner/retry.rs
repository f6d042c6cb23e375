//! The one retry loop. After a fault of the vendor's it renews the login, waits or gives up, as the policy decides.

mod policy;

use std::path::Path;

use jiff::Timestamp;

pub use self::policy::WAIT_FOR_UNKNOWN_RESET;
use self::policy::{RetryAction, RetryPolicy};
use crate::config::ModelAccess;
use crate::domain::{Error, Failure, Fault, Settings, Status, WaitCause};
use crate::environment::RunContext;

/// What one attempt leads to.
pub enum Attempt<T> {
    Done(T),
    /// The work is to be started again at once.
    Restart,
    Fault(Fault),
}

/// Work that starts a CLI, and can start it again.
pub trait Retryable {
    type Output;
    /// The flag that chooses the model, for an error's help to name.
    const MODEL_FLAG: &'static str;

    fn settings(&self) -> &Settings;

    /// Returns the access to the model, and our copy of its CLI. A command has neither.
    fn model(&mut self) -> Option<(&mut ModelAccess, &Path)>;

    /// Returns the turns taken so far. Each new one restores the allowance of retries.
    fn turns(&self) -> u32;

    /// Returns the result if no further attempt is needed.
    fn finished(&mut self) -> Result<Option<Self::Output>, Failure> {
        Ok(None)
    }

    async fn attempt(&mut self) -> Result<Attempt<Self::Output>, Failure>;

    /// Waits until the wall clock, which runs on while the machine sleeps, reaches `until`, or the work is cancelled.
    async fn wait(&mut self, cause: WaitCause, until: Timestamp, fault: &Fault) -> Result<(), Failure>;

    fn on_login_renewed(&mut self) {}
}

/// Repeats the work until it is done, or fails in a way that no retry can fix.
pub async fn run_with_retries<W: Retryable>(work: &mut W, context: &RunContext) -> Result<W::Output, Failure> {
    let mut policy = RetryPolicy::new(work.settings(), W::MODEL_FLAG);
    loop {
        if let Some(output) = work.finished()? {
            return Ok(output);
        }
        if context.cancel.is_cancelled() {
            return Err(Failure::interrupted());
        }
        if work.model().is_some_and(|(model, _)| model.login.renewable && model.login.has_expired()) {
            renew_login(work, &mut policy, "the login has expired", context).await?;
        }
        let turns_before = work.turns();
        let attempt = work.attempt().await?;
        if work.turns() > turns_before {
            policy.reset();
        }
        let fault = match attempt {
            Attempt::Done(output) => return Ok(output),
            Attempt::Restart => continue,
            Attempt::Fault(fault) => fault,
        };
        let now = Timestamp::now();
        match policy.choose(&fault, now)? {
            RetryAction::RenewLogin => {
                renew_login(work, &mut policy, &format!("the vendor refused the login: {fault}"), context).await?;
            }
            RetryAction::Wait(cause, pause) => {
                tracing::info!(?cause, ?pause, "waiting before the next attempt");
                let until = now.checked_add(pause).unwrap_or(now);
                let waited = work.wait(cause, until, &fault).await;
                if context.cancel.is_cancelled() {
                    return Err(Failure { resume_at: Some(until), ..Failure::interrupted() });
                }
                waited?;
            }
        }
    }
}

async fn renew_login(
    work: &mut impl Retryable,
    policy: &mut RetryPolicy,
    reason: &str,
    context: &RunContext,
) -> Result<(), Failure> {
    let Some((model, program)) = work.model() else { return Ok(()) };
    let mend = model.login.mend;
    let refuse = |cause: String| Failure::new(Status::AuthFailed, Error::usage(cause).with_mend(mend).resumable());
    if !model.login.renewable || !policy.take_renewal() {
        return Err(refuse(reason.to_owned()));
    }
    let renewed =
        context.force_cancel.run_until_cancelled(model.login.renewed(model.cli, program, &context.progress)).await;
    model.login = renewed
        .ok_or_else(Failure::interrupted)?
        .map_err(|error| refuse(format!("{reason}, and {}", error.cause())))?;
    work.on_login_renewed();
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;
    use crate::config::{Options, settings_without_task};
    use crate::domain::FaultKind;

    /// Work whose attempts each take some turns and then meet a transient fault, until the list is used up.
    struct Flaky {
        settings: Settings,
        turns_per_attempt: VecDeque<u32>,
        turns: u32,
        waits: u32,
        cancels_in_wait: Option<RunContext>,
    }

    impl Flaky {
        fn new(turns_per_attempt: &[u32]) -> Self {
            let settings = settings_without_task(&Options { max_retries: Some(2), ..Options::default() }).unwrap();
            let turns_per_attempt = turns_per_attempt.iter().copied().collect();
            Self { settings, turns_per_attempt, turns: 0, waits: 0, cancels_in_wait: None }
        }
    }

    impl Retryable for Flaky {
        type Output = u32;
        const MODEL_FLAG: &'static str = "--model";

        fn settings(&self) -> &Settings {
            &self.settings
        }

        fn model(&mut self) -> Option<(&mut ModelAccess, &Path)> {
            None
        }

        fn turns(&self) -> u32 {
            self.turns
        }

        async fn attempt(&mut self) -> Result<Attempt<u32>, Failure> {
            let Some(turns) = self.turns_per_attempt.pop_front() else { return Ok(Attempt::Done(self.waits)) };
            self.turns += turns;
            Ok(Attempt::Fault(Fault::new(FaultKind::Transient, "overloaded")))
        }

        async fn wait(&mut self, _: WaitCause, _: Timestamp, _: &Fault) -> Result<(), Failure> {
            self.waits += 1;
            if let Some(context) = &self.cancels_in_wait {
                context.cancel.cancel();
            }
            Ok(())
        }
    }

    #[tokio::test]
    async fn retries_run_out_unless_a_turn_comes_between_them() {
        let context = RunContext::default();
        assert_eq!(run_with_retries(&mut Flaky::new(&[0, 0, 1, 0, 1, 0]), &context).await, Ok(6));
        let failure = run_with_retries(&mut Flaky::new(&[1, 0, 0]), &context).await.unwrap_err();
        assert_eq!(failure.status, Status::ProviderFailed);
    }

    #[tokio::test]
    async fn work_that_is_cancelled_in_a_wait_says_when_to_resume_and_is_not_tried_again() {
        let context = RunContext::default();
        let mut work = Flaky { cancels_in_wait: Some(context.clone()), ..Flaky::new(&[0, 0]) };
        let failure = run_with_retries(&mut work, &context).await.unwrap_err();
        assert_eq!((failure.status, failure.resume_at.is_some()), (Status::Interrupted, true));
        assert_eq!(work.turns_per_attempt.len(), 1);
    }
}
