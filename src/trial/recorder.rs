//! Stamps each event with the agent's time, stores it, and shows it.

use super::clock::Clock;
use crate::domain::{End, EventKind, Flag, Isolation, Result, Verdict};
use crate::environment::Observer;
use crate::environment::TaskEnvironment;
use crate::gateway::Refusal;
use crate::record::{Journal, State, Summary};

pub struct Recorder {
    pub journal: Journal,
    pub clock: Clock,
    observer: Observer,
}

impl Recorder {
    pub fn new(journal: Journal, observer: Observer) -> Self {
        let state = journal.state();
        // Time in which no model answered was no chance to work.
        let is_unspent = state.start.settings.command.is_none() && state.tally.responses == 0;
        Self { clock: Clock::stopped_at(if is_unspent { 0.0 } else { state.agent_seconds }), journal, observer }
    }

    pub fn state(&self) -> &State {
        self.journal.state()
    }

    pub fn emit(&mut self, kind: EventKind) {
        let event = self.journal.append(self.clock.seconds(), kind);
        (self.observer)(&event, self.journal.state());
    }

    /// Records the agent's time once a hundredth of its budget has passed with no event.
    pub fn keep_time(&mut self) {
        let gap = (self.state().start.settings.timeout.as_secs_f64() / 100.0).clamp(1.0, 60.0);
        if self.clock.seconds() - self.state().agent_seconds >= gap {
            self.emit(EventKind::Clock);
        }
    }

    /// Only the first of a kind is recorded.
    pub fn flag(&mut self, flag: Flag, detail: impl Into<String>) {
        if !self.state().flags.contains_key(&flag) {
            self.emit(EventKind::Flagged { flag, detail: detail.into() });
        }
    }

    pub fn flag_if_shared(&mut self, checkpoint: u32, verdict: &Verdict) {
        if verdict.valid && verdict.isolation == Isolation::Shared {
            self.flag(Flag::SharedScoring, format!("checkpoint {checkpoint} ran in the evaluator's process"));
        }
    }

    pub fn flag_ignored_limits(&mut self, environment: &TaskEnvironment) {
        let ignored = &environment.judge.limits.ignored;
        if !ignored.is_empty() {
            self.flag(Flag::LimitIgnored, format!("nothing here limits {}", ignored.join(" or ")));
        }
    }

    pub fn record_refusals(&mut self, environment: &TaskEnvironment) {
        for Refusal { request, reason } in environment.take_refusals() {
            let detail = format!("{request}: {reason}");
            self.emit(EventKind::Refused { request, reason });
            self.flag(Flag::RefusedEgress, detail);
        }
    }

    /// An error if something could not be stored since the last call.
    pub fn check(&mut self) -> Result<()> {
        self.journal.take_failure().map_or(Ok(()), Err)
    }

    pub fn end(mut self, end: End) -> Result<Summary> {
        let event = self.journal.end(self.clock.seconds(), end)?;
        (self.observer)(&event, self.journal.state());
        Ok(Summary::of(self.journal.dir(), self.journal.state()))
    }
}
