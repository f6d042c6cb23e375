//! Starts the agent again after each ending that can be mended, until it has had its chance or cannot have it.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;

use super::ending::SessionExit;
use super::remedy::{RetryAction, RetryPolicy, Wording, fail};
use super::segment;
use super::stage::{LoopEvent, TrialSupervisor};
use crate::config::TrialConfig;
use crate::domain::{End, EventKind, Fault, Flag, Status, StopReason, WaitCause};

const RESTARTS: u32 = 2;
const WORDING: Wording = Wording { again: "`sandbox resume`", model_flag: "--model" };

/// An error is how the trial ends, short of completing.
type Step<T = ()> = Result<T, End>;

struct Attempts<'a, 'b> {
    stage: &'a mut TrialSupervisor<'b>,
    plan: TrialConfig,
    /// Our copy of the CLI.
    program: Option<&'a Path>,
    /// Since the last turn.
    remedies: RetryPolicy,
}

pub async fn run(stage: &mut TrialSupervisor<'_>, plan: TrialConfig, program: Option<&Path>) -> Step<StopReason> {
    let mut attempts = Attempts { stage, plan, program, remedies: RetryPolicy::new(WORDING) };
    let mut afresh = false;
    loop {
        if let Some(reason) = attempts.spent_budget() {
            return attempts.had_its_chance(reason);
        }
        if attempts.stage.context.cancel.is_cancelled() {
            return Err(End::interrupted());
        }
        if attempts.plan.model.as_ref().is_some_and(|model| model.login.renewable && model.login.has_expired()) {
            attempts.renew("the login has expired").await?;
        }
        let before = attempts.stage.recorder.state().tally.clone();
        let ending = segment::run(attempts.stage, &attempts.plan, afresh).await.unwrap_or_else(SessionExit::Failure);
        let after = &attempts.stage.recorder.state().tally;
        if after.turns > before.turns {
            attempts.remedies = RetryPolicy::new(WORDING);
        }
        // A CLI that dies before its first request may be choking on its own session file.
        afresh = matches!(ending, SessionExit::Crash(_)) && after.requests == before.requests;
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
    async fn after(&mut self, ending: SessionExit) -> Step<Option<StopReason>> {
        let state = self.stage.recorder.state();
        match ending {
            SessionExit::Stopped(reason) => Ok(Some(reason)),
            SessionExit::Interrupted => Err(End::interrupted()),
            SessionExit::Failure(error) => Err(End::of(&error)),
            SessionExit::Crash(_) if state.has_worked() => Ok(None),
            SessionExit::Crash(how) => fail(
                Status::AgentFailed,
                format!("the agent died before doing anything: {how}"),
                "see agent.log and diagnostics.json",
            ),
            SessionExit::Unanswered if state.tally.requests == 0 => fail(
                Status::AgentFailed,
                "the agent's time ran out before it asked the model anything".into(),
                "raise --timeout",
            ),
            SessionExit::Unanswered => {
                fail(Status::ProviderFailed, ending.to_string(), "try again later with `sandbox resume`")
            }
            // An agent that has had all its turns needs nothing more from the vendor.
            SessionExit::Fault(_) if state.tally.turns >= self.plan.settings.max_turns => {
                Ok(Some(StopReason::TurnLimit))
            }
            SessionExit::Fault(fault) => match self.remedies.choose(&fault, &self.plan.settings)? {
                RetryAction::Renew(why) => self.renew(&why).await,
                RetryAction::Wait(cause, pause) => self.wait(cause, pause, &fault).await,
            }
            .map(|()| None),
        }
    }

    async fn renew(&mut self, why: &str) -> Step {
        let Some((model, program)) = self.plan.model.as_mut().zip(self.program) else { return Ok(()) };
        self.remedies.renew(model, program, why, &self.stage.context.force_cancel).await?;
        self.stage.recorder.emit(EventKind::LoginRenewed);
        Ok(())
    }

    /// By the wall clock, which goes on while the machine sleeps. Scoring goes on meanwhile.
    async fn wait(&mut self, cause: WaitCause, pause: Duration, fault: &Fault) -> Step {
        let began = Timestamp::now();
        let until = began.checked_add(pause).unwrap_or(began);
        self.stage.recorder.emit(EventKind::Waiting { cause, until, reason: fault.to_string() });
        let mut news = Ok(LoopEvent::Nothing);
        while news.is_ok() && Timestamp::now() < until && !self.stage.context.cancel.is_cancelled() {
            news = self.stage.next().await;
        }
        self.stage.recorder.emit(EventKind::Waited { seconds: Timestamp::now().duration_since(began).as_secs_f64() });
        if self.stage.context.cancel.is_cancelled() {
            return Err(End { resume_at: Some(until), ..End::interrupted() });
        }
        news.map(drop).map_err(|error| End::of(&error))
    }
}
