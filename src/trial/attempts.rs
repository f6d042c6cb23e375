//! Starts the agent again after each ending that a retry can fix, until it has stopped for good or cannot go on.

use std::path::{Path, PathBuf};

use futures::future::OptionFuture;
use jiff::Timestamp;
use nix::sys::signal::Signal;

use super::kind::TrialKind;
use super::supervisor::TrialSupervisor;
use super::{budgets, segment};
use crate::config::{ModelAccess, TrialConfig};
use crate::domain::{Error, EventKind, Failure, Fault, Flag, Settings, Status, StopReason, WaitCause};
use crate::runner::{Attempt, Retryable, SessionExit, run_with_retries};

struct Attempts<'a, 'b> {
    supervisor: &'a mut TrialSupervisor<'b>,
    kind: &'a TrialKind,
    settings: Settings,
    model: Option<ModelAccess>,
    /// Our copy of the CLI.
    program: Option<PathBuf>,
    /// Whether the next segment may continue the CLI's conversation.
    may_continue: bool,
}

/// Runs the agent, and returns why it stopped for good.
pub async fn run(
    supervisor: &mut TrialSupervisor<'_>,
    kind: &TrialKind,
    TrialConfig { settings, model, .. }: TrialConfig,
) -> Result<StopReason, Failure> {
    let (context, program) = (supervisor.context, supervisor.environment.images.program().map(Path::to_owned));
    let mut attempts = Attempts { supervisor, kind, settings, model, program, may_continue: true };
    let stop_reason = run_with_retries(&mut attempts, context).await?;
    // Responses that broke off are paid for, and can spend the cost budget with no turn to show for it.
    if stop_reason == StopReason::CostLimit && attempts.turns() == 0 {
        let error = Error::usage("--max-cost was spent on responses that broke off");
        return Err(Failure::new(
            Status::ProviderFailed,
            error.with_mend("start a new run later, or with a higher --max-cost"),
        ));
    }
    Ok(stop_reason)
}

impl Attempts<'_, '_> {
    /// Decides whether an agent that has stopped by itself goes on. Its last versions are judged first, in its time.
    async fn take_return(&mut self, crashed: bool) -> Result<Attempt<StopReason>, Failure> {
        let (supervisor, search) = (&mut *self.supervisor, &self.settings.search);
        supervisor.take_hints();
        let goes_on = search.keep_going || !supervisor.recorder.state().search.pending_hints().is_empty();
        if goes_on {
            supervisor.recorder.emit(EventKind::Returned { crashed });
            supervisor.recorder.clock.start();
        }
        let settled = if goes_on || search.has_stop_rules() { Box::pin(supervisor.settle()).await } else { Ok(()) };
        supervisor.recorder.clock.stop();
        settled?;
        Ok(match supervisor.recorder.state().search.decision {
            None if goes_on => Attempt::Restart,
            None if supervisor.context.cancel.is_cancelled() && search.has_stop_rules() => {
                return Err(Failure::interrupted());
            }
            decision => Attempt::Done(decision.unwrap_or(StopReason::Finished)),
        })
    }
}

impl Retryable for Attempts<'_, '_> {
    type Output = StopReason;
    const MODEL_FLAG: &'static str = "--model";

    fn settings(&self) -> &Settings {
        &self.settings
    }

    fn model(&mut self) -> Option<(&mut ModelAccess, &Path)> {
        self.model.as_mut().zip(self.program.as_deref())
    }

    fn turns(&self) -> u32 {
        self.supervisor.recorder.state().tally.turns
    }

    fn finished(&mut self) -> Result<Option<StopReason>, Failure> {
        let recorder = &mut *self.supervisor.recorder;
        let seconds = recorder.clock.seconds();
        let reason = budgets::stop_reason(recorder.state(), recorder.spent(), seconds);
        if reason == Some(StopReason::Crashed) {
            let last = recorder.state().segment_ends.last().map(|end| end.evidence.clone());
            recorder.flag(Flag::Crashed, last.unwrap_or_default());
        }
        Ok(reason)
    }

    async fn attempt(&mut self) -> Result<Attempt<StopReason>, Failure> {
        if let Some(limit) = self.supervisor.team_limit() {
            return Ok(Attempt::Fault(limit));
        }
        let (before, could_continue) = (self.supervisor.recorder.spent(), self.may_continue);
        let segment = segment::run(self.supervisor, self.kind, &self.settings, self.model.as_ref(), self.may_continue);
        let exit = Box::pin(segment).await?;
        let limits = &self.supervisor.environment.containers.limits;
        let shortfall =
            limits.memory_shortfall("the agent").filter(|_| exit == SessionExit::Stopped(StopReason::OutOfMemory));
        let exit = shortfall.map_or(exit, SessionExit::HostFault);
        let state = self.supervisor.recorder.state();
        let keeps_going = self.settings.search.keep_going;
        // A CLI that dies before its first request may be unable to read its own session file. In a long search, one
        // that dies before its first turn may have a conversation that the vendor no longer takes.
        let has_begun =
            if keeps_going { state.tally.turns > before.turns } else { state.tally.requests > before.requests };
        self.may_continue = !matches!(exit, SessionExit::Crash(_)) || has_begun;
        let has_lost_conversation = self.model.is_some() && could_continue && !self.may_continue;
        let agent_failed = |cause: String, mend| Failure::new(Status::AgentFailed, Error::usage(cause).with_mend(mend));
        match exit {
            SessionExit::HostFault(error) => {
                self.supervisor.had_host_fault = true;
                Err(error.into())
            }
            SessionExit::Stopped(StopReason::Finished) => self.take_return(false).await,
            SessionExit::Stopped(StopReason::OutOfMemory)
                if keeps_going && state.search.idle_returns + 1 < budgets::IDLE_RETURNS =>
            {
                self.take_return(true).await
            }
            SessionExit::Message => Ok(Attempt::Restart),
            SessionExit::Stopped(reason) => Ok(Attempt::Done(reason)),
            SessionExit::Interrupted => Err(Failure::interrupted()),
            SessionExit::Failure(error) => Err(error.into()),
            SessionExit::Crash(_) if state.has_worked() && keeps_going && !has_lost_conversation => {
                self.take_return(true).await
            }
            SessionExit::Crash(_) if state.has_worked() => Ok(Attempt::Restart),
            SessionExit::Crash(how) => Err(agent_failed(
                format!("the agent died before doing anything: {how}"),
                "see agent.log and diagnostics.json",
            )),
            SessionExit::Unanswered if state.tally.requests == 0 => Err(agent_failed(
                "the agent's time ran out before it asked the model anything".into(),
                "raise --timeout",
            )),
            SessionExit::Unanswered => {
                let error = Error::usage(exit.to_string()).with_mend("wait for the vendor to recover");
                Err(Failure::new(Status::ProviderFailed, error.resumable()))
            }
            // An agent that has had all its turns needs nothing more from the vendor.
            SessionExit::Fault(_) if state.tally.turns >= self.settings.max_turns => {
                Ok(Attempt::Done(StopReason::TurnLimit))
            }
            SessionExit::Fault(fault) => {
                self.supervisor.share_limit(&fault);
                Ok(Attempt::Fault(fault))
            }
        }
    }

    /// Keeps the supervisor's loop running, so that scoring goes on meanwhile.
    async fn wait(&mut self, cause: WaitCause, until: Timestamp, fault: &Fault) -> Result<(), Failure> {
        let (supervisor, began) = (&mut *self.supervisor, Timestamp::now());
        supervisor.recorder.emit(EventKind::Waiting { cause, until, reason: fault.to_string() });
        // The agent's clock stands still, so the processes that it has left must too.
        let (kept, user) =
            (supervisor.live_container().filter(|_| self.kind.keeps_processes()), supervisor.workspace.user);
        OptionFuture::from(kept.as_ref().map(|container| container.signal(user, Signal::SIGSTOP))).await;
        let mut result = Ok(());
        while result.is_ok()
            && Timestamp::now() < until
            && !supervisor.context.cancel.is_cancelled()
            && supervisor.recorder.state().search.decision.is_none()
        {
            result = supervisor.next().await.map(drop);
        }
        OptionFuture::from(kept.as_ref().map(|container| container.signal(user, Signal::SIGCONT))).await;
        supervisor.recorder.emit(EventKind::Waited { seconds: Timestamp::now().duration_since(began).as_secs_f64() });
        Ok(result?)
    }

    fn on_login_renewed(&mut self) {
        self.supervisor.recorder.emit(EventKind::LoginRenewed);
    }
}
