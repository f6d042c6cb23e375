//! A trial's state, folded from its events.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::domain::{
    End, Event, EventKind, Fault, Flag, Pins, Response, SegmentEnd, Start, Status, StopReason, SubmissionRules, Usage,
    Verdict, WaitCause, text,
};

const MAX_KEPT_NOTES: usize = 50;

#[derive(Debug, Clone)]
pub struct State {
    /// With the task's path, the settings and the login of the latest resumption.
    pub start: Start,
    pub pins: Option<Pins>,
    pub started_at: Timestamp,
    pub latest_at: Timestamp,
    /// While some runner held the trial.
    pub wall_seconds: f64,
    pub agent_seconds: f64,
    pub waited_seconds: f64,
    pub waiting_until: Option<Timestamp>,
    pub tally: Tally,
    pub session_id: Option<String>,
    pub cli_version: Option<String>,
    pub segment_ends: Vec<SegmentEnd>,
    /// The newest of each.
    pub faults: Vec<Fault>,
    pub refusals: Vec<String>,
    pub rejections: Vec<String>,
    pub checkpoints: BTreeMap<u32, Checkpoint>,
    /// The valid checkpoint with the highest score, the earliest on a tie. A submission's seed is never it.
    pub best: Option<u32>,
    pub stop_reason: Option<StopReason>,
    pub planned_at: Option<Timestamp>,
    pub strays: Vec<(Flag, String)>,
    pub confirmations: BTreeMap<u32, Verdict>,
    /// What a Harbor task's tests said.
    pub verification: Option<Verdict>,
    /// Of a submission.
    pub terms: SubmissionRules,
    pub flags: BTreeMap<Flag, String>,
    pub end: Option<End>,
    /// No runner holds the directory.
    pub is_abandoned: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Tally {
    pub segments: u32,
    pub resumptions: u32,
    pub crashes: u32,
    pub retries: u32,
    pub limit_waits: u32,
    pub renewals: u32,
    pub requests: u64,
    pub responses: u64,
    /// As the gateway counted them.
    pub turns: u32,
    /// The responses that the CLI showed, which may include a broken one.
    pub shown_turns: u32,
    pub usage: Usage,
    /// Turns were seen whose usage has not been reported: in this segment, and in an earlier one.
    awaits_usage: bool,
    has_lost_usage: bool,
    pub cost_usd: f64,
    pub has_unpriced: bool,
    pub served_model: Option<String>,
    /// The versions that the agent asked about, the seed not counted.
    pub evaluations: u32,
    /// The seed is not counted.
    pub scored: u32,
    pub repeated_scorings: u32,
}

#[derive(Debug, Clone)]
pub struct Checkpoint {
    pub sha256: String,
    pub requested: bool,
    pub skipped: bool,
    /// Its feedback is cut short; `verdict.json` has it all.
    pub verdict: Option<Verdict>,
}

impl State {
    pub fn new(start: Start, time: Timestamp) -> Self {
        Self {
            start,
            pins: None,
            started_at: time,
            latest_at: time,
            wall_seconds: 0.0,
            agent_seconds: 0.0,
            waited_seconds: 0.0,
            waiting_until: None,
            tally: Tally::default(),
            session_id: None,
            cli_version: None,
            segment_ends: Vec::new(),
            faults: Vec::new(),
            refusals: Vec::new(),
            rejections: Vec::new(),
            checkpoints: BTreeMap::new(),
            best: None,
            stop_reason: None,
            planned_at: None,
            strays: Vec::new(),
            confirmations: BTreeMap::new(),
            verification: None,
            terms: SubmissionRules::default(),
            flags: BTreeMap::new(),
            end: None,
            is_abandoned: false,
        }
    }

    pub fn status(&self) -> Status {
        match &self.end {
            Some(end) => end.status,
            None if self.is_abandoned => Status::Interrupted,
            None => Status::Running,
        }
    }

    pub fn score_of(&self, checkpoint: u32) -> Option<f64> {
        self.checkpoints.get(&checkpoint)?.verdict.as_ref()?.valid_score()
    }

    pub fn best_score(&self) -> Option<f64> {
        self.score_of(self.best?)
    }

    /// Number 0 is the seed's, whether or not there is one.
    pub fn next_checkpoint(&self) -> u32 {
        self.checkpoints.last_key_value().map_or(1, |(last, _)| last + 1)
    }

    /// Whether the agent has had a turn, or left a version. What a command does to a container does not show.
    pub fn has_worked(&self) -> bool {
        let may_have = self.start.task.is_pass_fail() && self.start.settings.command.is_some();
        self.tally.turns > 0 || self.next_checkpoint() > 1 || (may_have && self.tally.segments > 0)
    }

    /// Whether the agent's work went with its container, untested. Such a trial cannot be resumed, only run anew.
    pub fn has_lost_its_work(&self) -> bool {
        !self.start.task.is_verifiable() && self.has_worked() && self.verification.is_none()
    }

    /// Unknown until a model has answered, and if one has no price on record.
    pub fn cost_usd(&self) -> Option<f64> {
        (self.tally.responses > 0 && !self.tally.has_unpriced).then(|| (self.tally.cost_usd * 1e9).round() / 1e9)
    }

    pub fn apply(&mut self, event: &Event) {
        if !matches!(event.kind, EventKind::Resumed { .. } | EventKind::Regraded { .. }) {
            self.wall_seconds += event.time.duration_since(self.latest_at).as_secs_f64().max(0.0);
        }
        (self.latest_at, self.agent_seconds) = (event.time, event.agent_seconds);
        let tally = &mut self.tally;
        match &event.kind {
            EventKind::Started(_) => (self.started_at, self.wall_seconds) = (event.time, 0.0),
            EventKind::Resumed { task_path, settings, auth_source } => {
                self.start.task.path.clone_from(task_path);
                self.start.settings.clone_from(settings);
                self.start.auth_source = auth_source.clone().or(self.start.auth_source.take());
                (self.end, self.waiting_until) = (None, None);
                tally.resumptions += 1;
            }
            EventKind::ImagesReady(pins) => self.pins = Some((**pins).clone()),
            EventKind::SegmentStarted { segment, .. } => {
                tally.segments = *segment;
                tally.has_lost_usage |= tally.awaits_usage;
            }
            EventKind::TurnSeen => {
                (tally.requests, tally.responses, tally.turns) =
                    (tally.requests + 1, tally.responses + 1, tally.turns + 1);
                (tally.awaits_usage, tally.has_unpriced) = (true, true);
            }
            EventKind::UsageSeen(usage) => {
                tally.usage.add(*usage);
                tally.awaits_usage = false;
            }
            EventKind::Session { id, cli_version } => {
                (self.session_id, self.cli_version) = (Some(id.clone()), cli_version.clone());
            }
            EventKind::Request => tally.requests += 1,
            EventKind::Response(response) => tally.count(response),
            EventKind::Fault(fault) => note(&mut self.faults, fault.clone()),
            EventKind::Refused { request, reason } => note(&mut self.refusals, format!("{request}: {reason}")),
            EventKind::Turn { turn, .. } => tally.shown_turns = *turn,
            EventKind::Captured { checkpoint, sha256, .. } => {
                let captured = Checkpoint { sha256: sha256.clone(), requested: false, skipped: false, verdict: None };
                self.checkpoints.insert(*checkpoint, captured);
            }
            EventKind::Requested { checkpoint: number } => {
                if let Some(checkpoint) = self.checkpoints.get_mut(number) {
                    tally.evaluations += u32::from(*number > 0 && !checkpoint.requested);
                    (checkpoint.requested, checkpoint.skipped) = (true, false);
                }
            }
            EventKind::Skipped { checkpoint } => {
                self.checkpoints.entry(*checkpoint).and_modify(|checkpoint| checkpoint.skipped = true);
            }
            EventKind::Rejected { reason } => note(&mut self.rejections, reason.clone()),
            EventKind::ScoringRepeated { .. } => tally.repeated_scorings += 1,
            EventKind::Scored { checkpoint, verdict } => self.scored(*checkpoint, verdict),
            EventKind::SegmentEnded(end) => {
                tally.crashes += u32::from(end.crashed);
                note(&mut self.segment_ends, (**end).clone());
            }
            EventKind::Waiting { cause, until, .. } => {
                self.waiting_until = Some(*until);
                match cause {
                    WaitCause::UsageLimit => tally.limit_waits += 1,
                    WaitCause::Provider => tally.retries += 1,
                }
            }
            EventKind::Waited { seconds } => {
                (self.waited_seconds, self.waiting_until) = (self.waited_seconds + seconds, None)
            }
            EventKind::Planned { written_at } => self.planned_at = Some(*written_at),
            EventKind::Strayed { flag, path } => self.strays.push((*flag, path.clone())),
            EventKind::LoginRenewed => tally.renewals += 1,
            EventKind::AgentStopped { stop_reason } => self.stop_reason = Some(*stop_reason),
            EventKind::Confirmed { checkpoint, verdict } => {
                drop(self.confirmations.insert(*checkpoint, verdict.clone()))
            }
            EventKind::Verified { verdict } => self.verification = Some(verdict.clone()),
            EventKind::Submitted(terms) => self.terms = *terms,
            EventKind::Flagged { flag, detail } => drop(self.flags.insert(*flag, detail.clone())),
            EventKind::Ended(end) => (self.end, self.waiting_until) = (Some((**end).clone()), None),
            EventKind::Step { .. }
            | EventKind::ToolCalled { .. }
            | EventKind::Paused
            | EventKind::Unpaused
            | EventKind::Timed(_)
            | EventKind::Clock
            | EventKind::Regraded { .. }
            | EventKind::Unknown => {}
        }
    }

    fn scored(&mut self, number: u32, verdict: &Verdict) {
        let Some(checkpoint) = self.checkpoints.get_mut(&number) else { return };
        let feedback = if verdict.valid { String::new() } else { text::head(&verdict.feedback, 400) };
        self.tally.scored += u32::from(number > 0 && checkpoint.verdict.is_none());
        (checkpoint.verdict, checkpoint.skipped) = (Some(Verdict { feedback, ..verdict.clone() }), false);
        let is_anchor = number == 0 && self.start.settings.is_submission();
        let Some(score) = verdict.valid_score().filter(|_| !is_anchor) else { return };
        // Checkpoints are not scored in order.
        if self.best.zip(self.best_score()).is_none_or(|(held, best)| score > best || (score == best && number < held))
        {
            self.best = Some(number);
        }
    }
}

impl Tally {
    /// A part is never given as the whole.
    pub fn known_usage(&self) -> Option<Usage> {
        (self.responses > 0 && !self.awaits_usage && !self.has_lost_usage).then_some(self.usage)
    }

    fn count(&mut self, response: &Response) {
        self.responses += 1;
        self.usage.add(response.usage);
        self.cost_usd += response.cost_usd.unwrap_or(0.0);
        self.has_unpriced |= response.cost_usd.is_none();
        if response.is_turn {
            self.turns += 1;
            self.served_model = Some(response.model.clone());
        }
    }
}

fn note<T>(notes: &mut Vec<T>, note: T) {
    if notes.len() == MAX_KEPT_NOTES {
        notes.remove(0);
    }
    notes.push(note);
}
