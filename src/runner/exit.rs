//! Decides how a segment ended, from what the gateway and the stream showed. An exit code alone decides only for a
//! command, which shows nothing else.

use crate::agent::{DirectRoute, ReportedEnd};
use crate::container::stopped_from_outside;
use crate::domain::{Error, Fault, FaultKind, StopReason, text};
use crate::gateway::{CloseReason, GatewayEvent};

/// Only this many lines of stderr are searched for a fault. Older ones are warnings that the CLI outlived.
const LAST_ERROR_LINES: usize = 10;

/// The reason for which we stopped the agent.
#[derive(Debug, Clone, PartialEq)]
pub enum StopCause {
    /// The gateway is holding a request that may not pass.
    Held(CloseReason),
    TimeLimit,
    Silence,
    DiskLimit,
    Interrupted,
    /// The search has come to its end, whatever the agent is doing.
    Decided(StopReason),
    /// The agent is to be started again, so that it can be told something.
    Message,
    ContainerLost,
    /// The host failed in a way that no agent can cause, not even one that is root in its container.
    HostFault(Error),
    Failure(Error),
}

/// Something that happened while the agent ran, or while it waited to be retried.
#[derive(Debug)]
pub enum LoopEvent {
    Nothing,
    Tick,
    /// The model answered a turn in full.
    Turn,
    Fault(Fault),
    Stop(StopCause),
}

impl From<&GatewayEvent> for LoopEvent {
    fn from(event: &GatewayEvent) -> Self {
        match event {
            GatewayEvent::Response(response) if response.is_turn => Self::Turn,
            GatewayEvent::Fault(fault) => Self::Fault(fault.clone()),
            GatewayEvent::Held(reason) => Self::Stop(StopCause::Held(reason.clone())),
            _ => Self::Nothing,
        }
    }
}

impl From<Error> for LoopEvent {
    fn from(error: Error) -> Self {
        Self::Stop(StopCause::Failure(error))
    }
}

/// All that is known about how a segment ended.
#[derive(Debug, Default)]
pub struct ExitSignals {
    pub is_command: bool,
    pub stop_cause: Option<StopCause>,
    /// The fault that closed the gate.
    pub fatal_fault: Option<Fault>,
    /// The newest fault that left the gate open, unless a turn followed it.
    pub recent_fault: Option<Fault>,
    pub outcome: Option<ReportedEnd>,
    pub return_code: Option<i64>,
    pub ran_out_of_memory: bool,
    pub stderr_tail: String,
    /// Whether the model has answered at all, in this segment or an earlier one.
    pub was_answered: bool,
    pub has_turn: bool,
    pub turns_are_spent: bool,
}

/// How a segment ended.
#[derive(Debug, Clone, PartialEq)]
pub enum SessionExit {
    /// The agent has finished, or has spent a budget.
    Stopped(StopReason),
    Fault(Fault),
    /// The time ran out before the model's first word.
    Unanswered,
    Crash(String),
    /// It was stopped for a message.
    Message,
    Interrupted,
    HostFault(Error),
    Failure(Error),
}

impl ExitSignals {
    pub fn note(&mut self, event: LoopEvent) {
        match event {
            LoopEvent::Nothing | LoopEvent::Tick => {}
            LoopEvent::Turn => self.recent_fault = None,
            LoopEvent::Fault(fault) if matches!(fault.kind, FaultKind::Transient | FaultKind::Request) => {
                self.recent_fault = Some(fault);
            }
            LoopEvent::Fault(fault) => self.fatal_fault = self.fatal_fault.take().or(Some(fault)),
            // A failure replaces any other cause, so that one which comes while the agent is being stopped is not lost.
            LoopEvent::Stop(failure @ (StopCause::Failure(_) | StopCause::HostFault(_))) => {
                if !matches!(self.stop_cause, Some(StopCause::HostFault(_))) {
                    self.stop_cause = Some(failure);
                }
            }
            LoopEvent::Stop(cause) => self.stop_cause = self.stop_cause.take().or(Some(cause)),
        }
    }

    pub fn exit(&self) -> SessionExit {
        let is_finished = self.stop_cause.is_none() && self.outcome == Some(ReportedEnd::Finished) && self.has_turn;
        match (&self.stop_cause, &self.fatal_fault) {
            (Some(StopCause::Failure(error)), _) => SessionExit::Failure(error.clone()),
            (Some(StopCause::HostFault(error)), _) => SessionExit::HostFault(error.clone()),
            (Some(StopCause::DiskLimit), _) => SessionExit::Stopped(StopReason::DiskLimit),
            (Some(StopCause::Interrupted | StopCause::Held(CloseReason::Stopping)), _) => SessionExit::Interrupted,
            (Some(StopCause::ContainerLost), _) if self.ran_out_of_memory => {
                SessionExit::Stopped(StopReason::OutOfMemory)
            }
            (Some(StopCause::ContainerLost), _) => SessionExit::Failure(stopped_from_outside()),
            (Some(StopCause::Decided(reason)), _) => SessionExit::Stopped(*reason),
            _ if is_finished => SessionExit::Stopped(StopReason::Finished),
            (Some(StopCause::Held(CloseReason::TurnsSpent)), _) => SessionExit::Stopped(StopReason::TurnLimit),
            (Some(StopCause::Held(CloseReason::CostSpent)), _) => SessionExit::Stopped(StopReason::CostLimit),
            (Some(StopCause::Held(CloseReason::Fault(fault))), _) | (_, Some(fault)) => {
                SessionExit::Fault(fault.clone())
            }
            (Some(StopCause::Message), _) => SessionExit::Message,
            (Some(StopCause::TimeLimit), _) if self.is_command || self.was_answered => {
                SessionExit::Stopped(StopReason::TimeLimit)
            }
            (Some(StopCause::TimeLimit), _) => SessionExit::Unanswered,
            (Some(StopCause::Silence), _) => {
                self.transient_fault().unwrap_or(SessionExit::Crash("the CLI hung".into()))
            }
            (None, None) => self.own_exit(),
        }
    }

    /// Finds the fault of a CLI whose requests we cannot see. After a turn, an error of unknown cause or a silence may
    /// be the vendor's, so neither counts as the agent's crash, which would be a result.
    pub fn reported_fault(&self, direct: &DirectRoute) -> Option<Fault> {
        match self.stop_cause {
            _ if self.outcome == Some(ReportedEnd::Finished) => return None,
            None | Some(StopCause::Silence) => {}
            Some(_) => return None,
        }
        let last_error = if let Some(ReportedEnd::Failed(words)) = &self.outcome { Some(&**words) } else { None };
        let errors = self.stderr_tail.lines().rev().filter(|line| !line.trim().is_empty()).take(LAST_ERROR_LINES);
        let lines: Vec<&str> = last_error.into_iter().chain(errors).collect();
        let was_killed =
            self.stop_cause.is_none() && last_error.is_none() && self.return_code.is_none_or(|code| code > 128);
        let known = direct.faults.iter().find_map(|(words, kind)| {
            let line = lines.iter().find(|line| line.to_lowercase().contains(words))?;
            Some(Fault::new(*kind, text::one_line(line, 300)))
        });
        let unknown = || {
            let what = if self.stop_cause.is_some() { "fell silent" } else { "failed" };
            let words = lines.first().map(|line| format!(": {}", text::one_line(line, 300))).unwrap_or_default();
            Fault::new(FaultKind::Transient, format!("the CLI {what}, for a cause that it does not show{words}"))
        };
        known.or_else(|| self.has_turn.then(unknown)).filter(|_| !was_killed)
    }

    fn own_exit(&self) -> SessionExit {
        if self.is_command && self.return_code == Some(0) {
            return SessionExit::Stopped(StopReason::Finished);
        }
        if self.has_turn && self.turns_are_spent {
            return SessionExit::Stopped(StopReason::TurnLimit);
        }
        if self.outcome == Some(ReportedEnd::TurnsSpent) {
            return SessionExit::Fault(Fault::new(FaultKind::Transient, "the CLI counted a broken response as a turn"));
        }
        let stderr = text::one_line(self.stderr_tail.lines().rfind(|line| !line.trim().is_empty()).unwrap_or(""), 300);
        if self.ran_out_of_memory && self.outcome.is_none() {
            return match self.is_command || self.has_turn {
                true => SessionExit::Stopped(StopReason::OutOfMemory),
                false => SessionExit::Failure(
                    Error::environment("the CLI ran out of memory as it started").with_mend("raise --memory"),
                ),
            };
        }
        let code = self.return_code.map_or_else(|| "an unknown code".into(), |code| format!("code {code}"));
        self.transient_fault().unwrap_or_else(|| {
            SessionExit::Crash(match (&self.recent_fault, &self.outcome) {
                (Some(fault), _) => format!("the vendor refused a request: {fault}"),
                (_, Some(ReportedEnd::Failed(words))) => format!("the CLI gave up: {words}"),
                (_, Some(_)) => "the CLI ended without asking the model".into(),
                _ if stderr.is_empty() => format!("it exited with {code}"),
                _ => format!("it exited with {code}: {stderr}"),
            })
        })
    }

    fn transient_fault(&self) -> Option<SessionExit> {
        self.recent_fault.clone().filter(|fault| fault.kind == FaultKind::Transient).map(SessionExit::Fault)
    }
}

impl std::fmt::Display for SessionExit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Stopped(StopReason::TurnLimit) => "the model gave the last response that --max-turns allows",
            Self::Stopped(StopReason::TimeLimit) => "the agent's time was spent",
            Self::Stopped(StopReason::CostLimit) => "the tokens reached --max-cost",
            Self::Stopped(StopReason::OutOfMemory) => "the kernel killed it for lack of memory",
            Self::Stopped(StopReason::DiskLimit) => "it wrote more than its disk limit",
            Self::Stopped(StopReason::NoProgress) => "--patience was spent",
            Self::Stopped(StopReason::TargetReached) => "a confirmed score met --target",
            Self::Message => "it was interrupted to be given a hint",
            Self::Stopped(_) => "the agent ended by itself, with no error",
            Self::Fault(fault) => return fault.fmt(f),
            Self::Unanswered => "the agent's time ran out before the model answered once",
            Self::Crash(how) => how,
            Self::Interrupted => "the runner was told to stop",
            Self::Failure(error) | Self::HostFault(error) => error.cause(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after_work() -> ExitSignals {
        ExitSignals { was_answered: true, has_turn: true, return_code: Some(1), ..ExitSignals::default() }
    }

    #[test]
    fn a_refused_login_decides_whatever_the_cli_or_the_clock_says() {
        let fault = Fault::new(FaultKind::Login, "revoked");
        for stop_cause in [None, Some(StopCause::TimeLimit), Some(StopCause::Silence)] {
            let signals =
                ExitSignals { stop_cause, fatal_fault: Some(fault.clone()), return_code: Some(0), ..after_work() };
            assert_eq!(signals.exit(), SessionExit::Fault(fault.clone()));
        }
    }

    #[test]
    fn success_without_one_response_is_a_crash() {
        let signals =
            ExitSignals { outcome: Some(ReportedEnd::Finished), return_code: Some(0), ..ExitSignals::default() };
        assert!(matches!(signals.exit(), SessionExit::Crash(_)));
    }

    #[test]
    fn a_request_that_the_agent_made_invalid_is_its_own_crash() {
        let signals = ExitSignals { recent_fault: Some(Fault::new(FaultKind::Request, "too long")), ..after_work() };
        assert!(matches!(signals.exit(), SessionExit::Crash(_)));
    }
}
