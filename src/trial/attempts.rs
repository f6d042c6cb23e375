//! Starts the agent again after each ending that can be mended, until it has had its chance or cannot have it.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;

use super::ending::Ending;
use super::stage::{News, Stage};
use super::{Plan, segment};
use crate::domain::{End, Error, EventKind, Fault, FaultKind, Flag, Status, StopReason, WaitCause};

const RESTARTS: u32 = 2;
const LONGEST_BACK_OFF: Duration = Duration::from_secs(30);
/// A passing error that asks for more patience than this is left to `sandbox resume`.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(600);
pub const WAIT_FOR_UNKNOWN_RESET: Duration = Duration::from_secs(15 * 60);
/// The longest window is a week.
const LONGEST_LIMIT_WAIT: Duration = Duration::from_secs(8 * 86_400);
const MAX_LIMIT_WAITS_IN_A_ROW: u32 = 24;

/// An error is how the trial ends, short of completing.
type Step<T = ()> = Result<T, End>;

struct Attempts<'a, 'b> {
    stage: &'a mut Stage<'b>,
    plan: Plan,
    /// Our copy of the CLI.
    program: Option<&'a Path>,
    /// Since the last turn.
    retries: u32,
    limit_waits: u32,
    has_renewed: bool,
}

pub async fn run(stage: &mut Stage<'_>, plan: Plan, program: Option<&Path>) -> Step<StopReason> {
    let mut attempts = Attempts { stage, plan, program, retries: 0, limit_waits: 0, has_renewed: false };
    let mut afresh = false;
    loop {
        if let Some(reason) = attempts.spent_budget() {
            return attempts.had_its_chance(reason);
        }
        if attempts.stage.hooks.stop.is_cancelled() {
            return Err(End::interrupted());
        }
        if attempts.plan.model.as_ref().is_some_and(|model| model.login.renewable && model.login.has_expired()) {
            attempts.renew("the login has expired").await?;
        }
        let before = attempts.stage.recorder.state().tally.clone();
        let ending = segment::run(attempts.stage, &attempts.plan, afresh).await.unwrap_or_else(Ending::Failure);
        let after = &attempts.stage.recorder.state().tally;
        if after.turns > before.turns {
            (attempts.retries, attempts.limit_waits, attempts.has_renewed) = (0, 0, false);
        }
        // A CLI that dies before its first request may be choking on its own session file.
        afresh = matches!(ending, Ending::Crash(_)) && after.requests == before.requests;
        if let Some(reason) = attempts.after(ending).await? {
            return attempts.had_its_chance(reason);
        }
    }
}

impl Attempts<'_, '_> {
    fn spent_budget(&mut self) -> Option<StopReason> {
        let (settings, seconds) = (&self.plan.settings, self.stage.recorder.clock.seconds());
        let tally = &self.stage.recorder.state().tally;
        let is_crashed = tally.crashes > if settings.command.is_some() { 0 } else { RESTARTS };
        let spent = [
            (is_crashed, StopReason::Crashed),
            (tally.turns >= settings.max_turns, StopReason::TurnLimit),
            (settings.max_cost.is_some_and(|most| tally.cost_usd >= most), StopReason::CostLimit),
            (
                seconds >= settings.timeout.as_secs_f64() && (settings.command.is_some() || tally.responses > 0),
                StopReason::TimeLimit,
            ),
        ];
        if is_crashed {
            let last = self.stage.recorder.state().segment_ends.last().map(|end| end.evidence.clone());
            self.stage.recorder.flag(Flag::Crashed, last.unwrap_or_default());
        }
        spent.into_iter().find_map(|(is_spent, reason)| is_spent.then_some(reason))
    }

    /// Responses that broke off are paid for, and can spend the cost budget with no turn to show for it.
    fn had_its_chance(&self, reason: StopReason) -> Step<StopReason> {
        if reason == StopReason::CostLimit && self.stage.recorder.state().tally.turns == 0 {
            let cause = "--max-cost was spent on responses that broke off".into();
            return fail(Status::ProviderFailed, cause, "start a new run later, or with a higher --max-cost");
        }
        Ok(reason)
    }

    /// `None` to start another segment.
    async fn after(&mut self, ending: Ending) -> Step<Option<StopReason>> {
        let state = self.stage.recorder.state();
        match ending {
            Ending::Stopped(reason) => Ok(Some(reason)),
            Ending::Interrupted => Err(End::interrupted()),
            Ending::Failure(error) => Err(End::of(&error)),
            Ending::Crash(_) if state.has_worked() => Ok(None),
            Ending::Crash(how) => fail(
                Status::AgentFailed,
                format!("the agent died before doing anything: {how}"),
                "see agent.log and diagnostics.json",
            ),
            Ending::Unanswered if state.tally.requests == 0 => fail(
                Status::AgentFailed,
                "the agent's time ran out before it asked the model anything".into(),
                "raise --timeout",
            ),
            Ending::Unanswered => {
                fail(Status::ProviderFailed, ending.to_string(), "try again later with `sandbox resume`")
            }
            // An agent that has had all its turns needs nothing more from the vendor.
            Ending::Fault(_) if state.tally.turns >= self.plan.settings.max_turns => Ok(Some(StopReason::TurnLimit)),
            Ending::Fault(fault) => match fault.kind {
                FaultKind::Login => self.renew(&format!("the vendor refused the login: {fault}")).await,
                FaultKind::Model => fail(
                    Status::ModelUnavailable,
                    format!("the model is not to be had: {fault}"),
                    "give --model one that your plan includes, by its full name",
                ),
                FaultKind::Version => fail(
                    Status::ModelUnavailable,
                    format!("the vendor refused the CLI: {fault}"),
                    "give --agent-version a newer version",
                ),
                FaultKind::UsageLimit => self.wait_out_limit(&fault).await,
                FaultKind::Passing | FaultKind::Request => self.back_off(&fault).await,
            }
            .map(|()| None),
        }
    }

    async fn renew(&mut self, why: &str) -> Step {
        let refuse = |cause: String, mend: &str| {
            End::failed(
                Status::AuthFailed,
                Error::usage(cause).with_mend(format!("{mend}; then `sandbox resume` goes on")),
            )
        };
        let Some((model, program)) = self.plan.model.as_mut().zip(self.program) else { return Ok(()) };
        if !model.login.renewable || std::mem::replace(&mut self.has_renewed, true) {
            return Err(refuse(why.to_owned(), model.login.mend));
        }
        let renewed = self.stage.hooks.hurry.run_until_cancelled(model.login.renewed(model.cli, program)).await;
        let renewed = renewed.ok_or_else(End::interrupted)?;
        model.login = renewed.map_err(|error| refuse(format!("{why}, and {}", error.cause()), model.login.mend))?;
        self.stage.recorder.emit(EventKind::LoginRenewed);
        Ok(())
    }

    async fn wait_out_limit(&mut self, fault: &Fault) -> Step {
        self.limit_waits += 1;
        // The vendor knew the login, which may well expire again during the wait.
        self.has_renewed = false;
        // A reset that has passed, by our clock, must not make us ask without pause.
        let least = Duration::from_secs(1 << (self.limit_waits - 1).min(10));
        let pause = fault.retry_at.map_or(WAIT_FOR_UNKNOWN_RESET, time_until).max(least);
        // Where the limit is the user's own, the vendor would answer, so each try would spend what is to be spared.
        let is_free_to_try = fault.http_status.is_some() || fault.retry_at.is_some();
        if self.plan.settings.usage_policy.wait
            && is_free_to_try
            && self.limit_waits <= MAX_LIMIT_WAITS_IN_A_ROW
            && pause <= LONGEST_LIMIT_WAIT
        {
            return self.wait(WaitCause::UsageLimit, pause, fault).await;
        }
        let when = fault.retry_at.map_or_else(|| "later".to_owned(), |reset| format!("after {reset:.0}"));
        let error = Error::usage(format!("a usage limit was reached: {fault}"))
            .with_mend(format!("go on {when} with `sandbox resume`"));
        Err(End { resume_at: fault.retry_at, ..End::failed(Status::UsageLimited, error) })
    }

    async fn back_off(&mut self, fault: &Fault) -> Step {
        self.retries += 1;
        let asked = fault.retry_at.map_or(Duration::ZERO, time_until);
        if self.retries > self.plan.settings.max_retries || asked > LONGEST_RETRY_AFTER {
            let error = Error::usage(format!("the vendor kept failing: {fault}"))
                .with_mend("try again later with `sandbox resume`");
            return Err(End { resume_at: fault.retry_at, ..End::failed(Status::ProviderFailed, error) });
        }
        let pause = Duration::from_secs(1 << self.retries.min(10)).min(LONGEST_BACK_OFF);
        self.wait(WaitCause::Provider, pause.max(asked), fault).await
    }

    /// By the wall clock, which goes on while the machine sleeps. Scoring goes on meanwhile.
    async fn wait(&mut self, cause: WaitCause, pause: Duration, fault: &Fault) -> Step {
        let began = Timestamp::now();
        let until = began.checked_add(pause).unwrap_or(began);
        self.stage.recorder.emit(EventKind::Waiting { cause, until, reason: fault.to_string() });
        let mut news = Ok(News::Nothing);
        while news.is_ok() && Timestamp::now() < until && !self.stage.hooks.stop.is_cancelled() {
            news = self.stage.next().await;
        }
        self.stage.recorder.emit(EventKind::Waited { seconds: Timestamp::now().duration_since(began).as_secs_f64() });
        if self.stage.hooks.stop.is_cancelled() {
            return Err(End { resume_at: Some(until), ..End::interrupted() });
        }
        news.map(drop).map_err(|error| End::of(&error))
    }
}

fn fail<T>(status: Status, cause: String, mend: &str) -> Step<T> {
    Err(End::failed(status, Error::usage(cause).with_mend(mend)))
}

fn time_until(time: Timestamp) -> Duration {
    time.duration_since(Timestamp::now()).try_into().unwrap_or_default()
}
