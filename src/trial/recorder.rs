//! Stamps each event with the agent's time, stores it, and shows it to the observer.

use std::path::Path;

use jiff::Timestamp;

use super::disk;
use crate::config::{TrialConfig, local};
use crate::domain::{
    End, Event, EventKind, FORMAT_VERSION, Flag, Isolation, Origin, Result, Start, Version, text, units,
};
use crate::environment::{Observer, TaskEnvironment};
use crate::gateway::Refusal;
use crate::record::harbor::step_folder;
use crate::record::{Journal, State, Summary, confirmation_folder, recheck_folder, target_folder};
use crate::runner::{Clock, Spent};
use crate::scorer::Scoring;

pub struct Recorder {
    pub journal: Journal,
    pub clock: Clock,
    observer: Observer,
    /// The time that events get in place of the present, while another run's events are replayed.
    replay_time: Option<Timestamp>,
}

/// What a scoring was for.
#[derive(Debug, Clone, Copy)]
pub enum Purpose {
    /// It scored this checkpoint for the first time.
    Checkpoint(u32),
    /// It scored this checkpoint on the public files in a fresh container, before it may see the private ones.
    Recheck(u32),
    /// It scored this checkpoint in a fresh container, with any private files.
    Confirmation(u32),
    /// It scored this checkpoint as a confirmation does, to see whether it meets the target.
    TargetCheck(u32),
    /// It ran a Harbor task's tests.
    Verification,
    /// It ran the tests of this step of a Harbor task.
    Step(usize),
}

impl Recorder {
    /// Begins a run in `out`.
    pub fn create(config: &TrialConfig, out: &Path, observer: Observer) -> Result<Self> {
        disk::check_free_space(out)?;
        let start = Start {
            format_version: FORMAT_VERSION,
            sandbox_version: env!("CARGO_PKG_VERSION").into(),
            task: (&*config.task).into(),
            settings: config.settings.clone(),
            auth_source: config.auth_source(),
            session_format: config.model.as_ref().map(|model| model.cli.home().session_format.into()),
            entry: config.entry.clone(),
        };
        Ok(Self::new(Journal::create(out, start)?, observer))
    }

    pub fn new(journal: Journal, observer: Observer) -> Self {
        let state = journal.state();
        // Time in which no model answered gave the agent no chance to work, so it does not count.
        let is_unspent = state.start.settings.command.is_none() && state.tally.responses == 0;
        let clock = Clock::stopped_at(if is_unspent { 0.0 } else { state.agent_seconds });
        Self { journal, clock, observer, replay_time: None }
    }

    pub fn state(&self) -> &State {
        self.journal.state()
    }

    pub fn spent(&self) -> Spent {
        let tally = &self.state().tally;
        Spent {
            requests: tally.requests,
            responses: tally.responses,
            turns: tally.turns,
            shown_turns: tally.shown_turns,
            cost_usd: tally.cost_usd,
        }
    }

    pub fn emit(&mut self, kind: EventKind) {
        let agent_seconds = self.clock.seconds();
        match self.replay_time {
            Some(time) => self.journal.replay(&Event { time, agent_seconds, kind }),
            None => {
                let event = self.journal.append(agent_seconds, kind);
                (self.observer)(&event, self.journal.state());
            }
        }
    }

    /// Gives the events that follow these times from another run, until [`Recorder::end_replay`].
    pub fn replay_at(&mut self, time: Timestamp, agent_seconds: f64) {
        self.replay_time = Some(time);
        self.clock = Clock::stopped_at(agent_seconds);
    }

    pub fn end_replay(&mut self) {
        self.replay_time = None;
    }

    /// Records the agent's time once a hundredth of its budget has passed with no event.
    pub fn record_time(&mut self) {
        let gap = (self.state().start.settings.timeout.as_secs_f64() / 100.0).clamp(1.0, 60.0);
        if self.clock.seconds() - self.state().agent_seconds >= gap {
            self.emit(EventKind::Clock);
        }
    }

    /// Stores a new version as `checkpoint`.
    pub fn record_version(&mut self, checkpoint: u32, version: &Version, sha256: String, origin: Origin) -> Result<()> {
        self.journal.solutions().store(checkpoint, version)?;
        self.emit(EventKind::Captured { checkpoint, sha256, bytes: version.size(), origin });
        Ok(())
    }

    /// Stores a scoring's verdict and log, and emits its events. Every verdict of a run is recorded here.
    pub fn record_scoring(&mut self, purpose: Purpose, scoring: &Scoring) -> Result<()> {
        self.store_scoring(purpose, scoring)?;
        let verdict = scoring.verdict.clone();
        tracing::info!(?purpose, score = verdict.combined_score, valid = verdict.valid, "recorded a verdict");
        let is_shared = verdict.valid && verdict.isolation == Isolation::Shared;
        let flag_if_shared = |recorder: &mut Self, checkpoint: u32| {
            if is_shared {
                recorder.flag(Flag::SharedScoring, format!("checkpoint {checkpoint} ran in the evaluator's process"));
            }
        };
        match purpose {
            Purpose::Checkpoint(checkpoint) => {
                if let Some(reason) = scoring.repeated.clone() {
                    self.emit(EventKind::ScoringRepeated { checkpoint, reason });
                }
                self.emit(EventKind::Scored { checkpoint, verdict });
                flag_if_shared(self, checkpoint);
            }
            Purpose::Recheck(checkpoint) => self.emit(EventKind::Rechecked { checkpoint, verdict }),
            Purpose::Confirmation(checkpoint) => {
                flag_if_shared(self, checkpoint);
                if let Some(timings) = scoring.timings.clone() {
                    if !timings.was_alone {
                        self.flag(Flag::NotAlone, "another runner on this machine did not make way; is it suspended?");
                    }
                    self.emit(EventKind::Timed(timings));
                }
                self.emit(EventKind::Confirmed { checkpoint, verdict });
            }
            Purpose::TargetCheck(checkpoint) => {
                self.emit(EventKind::TargetChecked { checkpoint, verdict, timings: scoring.timings.clone() });
            }
            Purpose::Verification => self.emit(EventKind::Verified { verdict }),
            Purpose::Step(step) => self.emit(EventKind::StepVerified { step, verdict }),
        }
        Ok(())
    }

    /// Writes a scoring's files alone. With no event they count for nothing, and only explain a failure.
    pub fn store_scoring(&self, purpose: Purpose, Scoring { verdict, log, .. }: &Scoring) -> Result<()> {
        let solutions = self.journal.solutions();
        match purpose {
            Purpose::Checkpoint(checkpoint) => solutions.store_verdict(checkpoint, verdict, log),
            Purpose::Recheck(checkpoint) => solutions.store_confirmation(&recheck_folder(checkpoint), verdict, log),
            Purpose::Confirmation(checkpoint) => {
                solutions.store_confirmation(&confirmation_folder(checkpoint, self.state().best), verdict, log)
            }
            Purpose::TargetCheck(checkpoint) => solutions.store_confirmation(&target_folder(checkpoint), verdict, log),
            Purpose::Verification => solutions.store_verification(verdict, log).map(drop),
            Purpose::Step(step) => solutions.store_confirmation(&step_folder(step), verdict, log),
        }
    }

    /// Records a flag, unless the run has it already.
    pub fn flag(&mut self, flag: Flag, detail: impl Into<String>) {
        if !self.state().flags.contains_key(&flag) {
            self.emit(EventKind::Flagged { flag, detail: detail.into() });
        }
    }

    /// Flags each setting that weakens what the result can be trusted for.
    pub fn flag_settings(&mut self, TrialConfig { task, settings, model, .. }: &TrialConfig) {
        if settings.script.is_some() {
            self.flag(Flag::Scripted, "a script played the model");
        }
        if let Some(upstream) = &settings.upstream {
            self.flag(Flag::OtherUpstream, format!("model requests went to {upstream}"));
        }
        if let Some(direct) = model.as_ref().and_then(|model| model.cli.route().direct()) {
            let detail = format!(
                "the agent could reach {} and read its token; billing and overage went unchecked, and turns and usage \
                 are the CLI's word",
                direct.hosts.join(", ")
            );
            self.flag(Flag::NoGateway, detail);
        }
        if task.scorer.pattern.is_some() {
            self.flag(Flag::SelfReported, "the score is a number that the program printed");
        }
        if task.environment.docker_access {
            self.flag(Flag::DockerSocket, "the scorer could use the engine's socket");
        }
        let egress = &settings.conditions.egress;
        if settings.conditions.local {
            self.flag(Flag::Local, local::WARNING);
        } else if let Some(hosts) = egress.describe() {
            let flag = if egress.open { Flag::OpenNetwork } else { Flag::AllowedHosts };
            self.flag(flag, format!("the container could reach {hosts}"));
        }
    }

    /// Records each limit that the engine ignores, or that the machine cannot give in full.
    pub fn record_limits(&mut self, environment: &TaskEnvironment) {
        let limits = &environment.containers.limits;
        if !limits.ignored.is_empty() {
            self.flag(Flag::LimitIgnored, format!("nothing here limits {}", limits.ignored.join(" or ")));
        }
        let (memory, cpus) = (limits.lowered_memory, limits.lowered_cpus);
        let given = [memory.map(units::show_size), cpus.map(|cpus| text::count(cpus, "core"))];
        let given: Vec<String> = given.into_iter().flatten().collect();
        if !given.is_empty() {
            self.emit(EventKind::LimitsLowered { memory, cpus });
            self.flag(
                Flag::LimitLowered,
                format!("this machine gives {}, which is less than was asked for", given.join(" and ")),
            );
        }
    }

    /// Records a request that the gateway or the proxy refused, under the flag that says which.
    pub fn record_refusal(&mut self, flag: Flag, Refusal { request, reason }: Refusal) {
        let detail = format!("{request}: {reason}");
        self.emit(EventKind::Refused { request, reason });
        self.flag(flag, detail);
    }

    /// Records what the environment's proxies have refused since the last call.
    pub fn record_refused_egress(&mut self, environment: &TaskEnvironment) {
        for refusal in environment.take_refusals() {
            self.record_refusal(Flag::RefusedEgress, refusal);
        }
    }

    /// Returns an error if something could not be stored since the last call.
    pub fn check(&mut self) -> Result<()> {
        self.journal.take_failure().map_or(Ok(()), Err)
    }

    pub fn end(mut self, end: End) -> Result<Summary> {
        let event = self.journal.end(self.clock.seconds(), end)?;
        (self.observer)(&event, self.journal.state());
        Ok(Summary::of(self.journal.dir(), self.journal.state()))
    }
}
