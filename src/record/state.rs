//! A trial's state, folded from its events.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;

use super::harbor::HarborState;
use super::search::SearchState;
use crate::domain::{
    End, Error, Event, EventKind, Fault, Flag, InvalidCause, MemberSummary, Pins, Response, Result, SegmentEnd, Start,
    Status, StopReason, SubmissionRules, Task, Timings, Usage, Verdict, WaitCause, text,
};

/// How many of the latest segment ends, faults, refusals and rejections a state keeps of each.
const MAX_KEPT_ITEMS: usize = 50;

/// Everything that a trial's events add up to.
#[derive(Debug, Clone)]
pub struct State {
    /// The trial's start, updated with the task's path, the settings and the login of the latest resumption.
    pub start: Start,
    pub pins: Option<Pins>,
    pub started_at: Timestamp,
    /// The time of the latest event.
    pub latest_at: Timestamp,
    /// The time during which some runner held the trial.
    pub wall_seconds: f64,
    pub agent_seconds: f64,
    pub waited_seconds: f64,
    pub waiting_until: Option<Timestamp>,
    pub tally: Tally,
    pub search: SearchState,
    pub harbor: HarborState,
    pub session_id: Option<String>,
    pub cli_version: Option<String>,
    pub segment_ends: Vec<SegmentEnd>,
    /// The latest faults of the model's vendor.
    pub faults: Vec<Fault>,
    /// The latest requests that the gateway refused, each with the reason.
    pub refusals: Vec<String>,
    /// The latest reasons why what stood at the solution's path could not be a solution.
    pub rejections: Vec<String>,
    pub checkpoints: BTreeMap<u32, Checkpoint>,
    /// The number of each checkpoint, by its hash.
    numbers: HashMap<String, u32>,
    /// The valid checkpoint with the best score, or the earliest on a tie. A submission's seed is never the best.
    pub best: Option<u32>,
    pub stop_reason: Option<StopReason>,
    /// When the agent wrote its plan, for a task that asks for one.
    pub planned_at: Option<Timestamp>,
    /// The paths that the agent changed against the task's rules, each with its flag.
    pub scope_violations: Vec<(Flag, String)>,
    pub confirmations: BTreeMap<u32, Verdict>,
    /// The runs of each timed confirmation, by its checkpoint. The latest wait under `None` for their verdict.
    pub timings: BTreeMap<Option<u32>, Timings>,
    /// The verdicts on the public files in a fresh container, which a task with private files has before it confirms.
    pub rechecks: BTreeMap<u32, Verdict>,
    /// The least memory that a machine gave, if that was less than was asked for.
    pub lowered_memory: Option<u64>,
    /// The fewest cores that a machine gave, if they were fewer than were asked for.
    pub lowered_cpus: Option<f64>,
    /// Whether the agent ran past its time while the runner was suspended.
    pub has_overrun: bool,
    /// Whether the agent has asked for a verdict or called a tool, whatever came of it.
    has_asked: bool,
    /// The verdict of a Harbor task's tests.
    pub verification: Option<Verdict>,
    /// The rules under which a submission was scored.
    pub terms: SubmissionRules,
    pub flags: BTreeMap<Flag, String>,
    pub end: Option<End>,
    /// Whether no runner holds the directory.
    pub is_abandoned: bool,
}

/// The counters of a trial.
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
    /// The number of turns, as the gateway counted them.
    pub turns: u32,
    /// The number of responses that the CLI showed, which may include a broken one.
    pub shown_turns: u32,
    pub usage: Usage,
    /// Whether this segment has turns whose usage has not been reported yet.
    awaits_usage: bool,
    /// Whether an earlier segment ended without reporting the usage of its turns.
    has_lost_usage: bool,
    pub cost_usd: f64,
    /// Whether any response has no known price.
    pub has_unpriced: bool,
    pub served_model: Option<String>,
    /// The number of versions that the agent asked to have scored, not counting the seed.
    pub evaluations: u32,
    /// The number of versions that were scored, not counting the seed.
    pub scored: u32,
    pub repeated_scorings: u32,
}

#[derive(Debug, Clone)]
pub struct Checkpoint {
    pub sha256: String,
    pub requested: bool,
    pub skipped: bool,
    /// The verdict, with its feedback cut short. `verdict.json` has all of it.
    pub verdict: Option<Verdict>,
}

impl State {
    /// Refuses a run whose scores are means that `task` no longer takes, since new scores would not compare with them.
    pub fn check_metric(&self, task: &Task) -> Result<()> {
        let mut verdicts = self.checkpoints.values().filter_map(|checkpoint| checkpoint.verdict.as_ref());
        if verdicts.any(|verdict| task.scorer.was_averaged(verdict)) {
            let cause = "an earlier sandbox scored the run by the mean of its metrics, which is no longer the score";
            return Err(Error::usage(cause)
                .with_mend("`sandbox verify DIR --regrade --task TASK --out NEW` scores its versions again"));
        }
        Ok(())
    }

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
            search: SearchState::default(),
            harbor: HarborState::default(),
            session_id: None,
            cli_version: None,
            segment_ends: Vec::new(),
            faults: Vec::new(),
            refusals: Vec::new(),
            rejections: Vec::new(),
            checkpoints: BTreeMap::new(),
            numbers: HashMap::new(),
            best: None,
            stop_reason: None,
            planned_at: None,
            scope_violations: Vec::new(),
            confirmations: BTreeMap::new(),
            timings: BTreeMap::new(),
            rechecks: BTreeMap::new(),
            lowered_memory: None,
            lowered_cpus: None,
            has_overrun: false,
            has_asked: false,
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

    /// Returns the checkpoint that holds the version with this hash, if one does.
    pub fn number_of(&self, sha256: &str) -> Option<u32> {
        self.numbers.get(sha256).copied()
    }

    pub fn best_score(&self) -> Option<f64> {
        self.score_of(self.best?)
    }

    /// Returns the number of the next checkpoint. Number 0 is reserved for the seed, even if the task has none.
    pub fn next_checkpoint(&self) -> u32 {
        self.checkpoints.last_key_value().map_or(1, |(last, _)| last + 1)
    }

    /// Whether the agent has had a turn, left a version or asked for a verdict. A command that ran on a Harbor task is assumed to have
    /// worked, since its changes to the container cannot be seen.
    pub fn has_worked(&self) -> bool {
        let may_have = self.start.task.is_pass_fail() && self.start.settings.command.is_some();
        let has_version = self.search.is_attempt(self.next_checkpoint() - 1);
        self.tally.turns > 0 || has_version || self.has_asked || (may_have && self.tally.segments > 0)
    }

    /// Returns why this trial cannot be resumed, and must be run anew, if that is so.
    pub fn why_not_resumable(&self) -> Option<&'static str> {
        if self.has_overrun {
            return Some("the agent ran past its time while the runner was suspended");
        }
        let is_kept = self.start.task.is_verifiable() || self.verification.is_some() || self.harbor.snapshots.is_some();
        let has_lost_work = !is_kept && (self.has_worked() || !self.harbor.steps.is_empty());
        has_lost_work.then_some("the agent's work was the state of a container that is gone")
    }

    /// Returns the valid checkpoints that beat the seed, from the best to the worst. The earlier wins a tie. One timing
    /// cannot rule a gain out, so a timed task on which none did has its best all the same.
    pub fn candidates(&self) -> Vec<u32> {
        let direction = self.start.task.direction();
        let seed = self.score_of(0).filter(|_| !self.start.settings.is_submission());
        let scored = self.checkpoints.range(1..).filter_map(|(number, _)| Some((*number, self.score_of(*number)?)));
        let mut ranked: Vec<_> = scored.collect();
        // Adding 0 turns -0 into 0, so that the two tie.
        ranked.sort_by(|(_, one), (_, other)| direction.compare(other + 0.0, one + 0.0));
        let better = ranked.partition_point(|(_, score)| seed.is_none_or(|seed| direction.is_better(*score, seed)));
        ranked.into_iter().take(better.max(self.start.task.timed.into())).map(|(number, _)| number).collect()
    }

    /// Whether a version of a timed task gives way to the seed, now that they have been measured in turns: because it is
    /// clearly worse, or because it trailed during the trial and is not clearly better.
    pub fn loses_to_seed(&self, checkpoint: u32) -> bool {
        let gain = self.timings.get(&Some(checkpoint)).and_then(|timings| timings.improvement);
        match self.best {
            _ if self.start.settings.is_submission() => false,
            Some(0) => gain.is_none_or(|gain| !gain.significant),
            _ => gain.is_some_and(|gain| gain.high < 1.0),
        }
    }

    /// Returns the cost at list price. It is unknown until a model has answered, and if any response has no price.
    pub fn cost_usd(&self) -> Option<f64> {
        (self.tally.responses > 0 && !self.tally.has_unpriced).then(|| (self.tally.cost_usd * 1e9).round() / 1e9)
    }

    /// Returns the score of the version that the trial started from, if that was a parent's.
    pub fn start_score(&self) -> Option<f64> {
        self.start.settings.search.parent.as_ref().and(self.score_of(self.search.start_checkpoint.unwrap_or(0)))
    }

    /// Returns why a submission has nothing valid, if it has not and the record says.
    pub fn invalid_cause(&self) -> Option<InvalidCause> {
        let rejected = (!self.rejections.is_empty()).then_some(InvalidCause::Invalid);
        let cause = self.confirmations.values().find_map(|verdict| verdict.cause).or(rejected);
        cause.filter(|_| self.start.settings.is_submission())
    }

    /// Sums up the trial of a team's member.
    pub fn as_member(&self) -> MemberSummary {
        let (settings, tally) = (&self.start.settings, &self.tally);
        MemberSummary {
            member: settings.search.member.map_or(1, |member| member.number),
            agent: settings.agent.clone(),
            command: settings.command.clone(),
            model: settings.model.clone(),
            effort: settings.effort.clone(),
            served_model: tally.served_model.clone(),
            status: self.status(),
            stop_reason: self.stop_reason,
            best_score: self.best_score(),
            checkpoints_scored: tally.scored,
            evaluations: tally.evaluations,
            continuations: self.search.continuations,
            segments: tally.segments,
            turns: tally.turns,
            responses: tally.responses,
            usage: tally.known_usage(),
            cost_usd: self.cost_usd(),
            agent_seconds: self.agent_seconds,
        }
    }

    /// Folds the next event into the state.
    pub fn apply(&mut self, event: &Event) {
        if !matches!(event.kind, EventKind::Resumed { .. } | EventKind::Regraded { .. }) {
            self.wall_seconds += event.time.duration_since(self.latest_at).as_secs_f64().max(0.0);
        }
        self.latest_at = event.time;
        self.agent_seconds = event.agent_seconds;
        self.search.apply(&event.kind, &self.start);
        self.harbor.apply(event);
        let tally = &mut self.tally;
        match &event.kind {
            EventKind::Started(_) => {
                self.started_at = event.time;
                self.wall_seconds = 0.0;
            }
            EventKind::Resumed { task_path, settings, auth_source } => {
                self.start.task.path.clone_from(task_path);
                self.start.settings.clone_from(settings);
                self.start.auth_source = auth_source.clone().or(self.start.auth_source.take());
                self.end = None;
                self.waiting_until = None;
                tally.resumptions += 1;
            }
            EventKind::ImagesReady(pins) => self.pins = Some((**pins).clone()),
            EventKind::SegmentStarted { segment, .. } => {
                tally.segments = *segment;
                tally.has_lost_usage |= tally.awaits_usage;
            }
            EventKind::TurnSeen => {
                tally.requests += 1;
                tally.responses += 1;
                tally.turns += 1;
                tally.awaits_usage = true;
                tally.has_unpriced = true;
            }
            EventKind::UsageSeen(usage) => {
                tally.usage.add(*usage);
                tally.awaits_usage = false;
            }
            EventKind::Session { id, cli_version } => {
                self.session_id = Some(id.clone());
                self.cli_version.clone_from(cli_version);
            }
            EventKind::StepStarted { .. } => self.session_id = None,
            EventKind::Request => tally.requests += 1,
            EventKind::Response(response) => tally.add_response(response),
            EventKind::Fault(fault) => push_bounded(&mut self.faults, fault.clone()),
            EventKind::Refused { request, reason } => push_bounded(&mut self.refusals, format!("{request}: {reason}")),
            EventKind::Turn { turn, .. } => tally.shown_turns = *turn,
            EventKind::Captured { checkpoint, sha256, .. } => {
                let captured = Checkpoint { sha256: sha256.clone(), requested: false, skipped: false, verdict: None };
                self.checkpoints.insert(*checkpoint, captured);
                self.numbers.insert(sha256.clone(), *checkpoint);
            }
            EventKind::Requested { checkpoint: number } => {
                self.has_asked = true;
                if let Some(checkpoint) = self.checkpoints.get_mut(number) {
                    tally.evaluations += u32::from(*number > 0 && !checkpoint.requested);
                    checkpoint.requested = true;
                    checkpoint.skipped = false;
                }
            }
            EventKind::Skipped { checkpoint } => {
                self.checkpoints.entry(*checkpoint).and_modify(|checkpoint| checkpoint.skipped = true);
            }
            EventKind::Rejected { reason } => {
                self.has_asked |= tally.segments > 0;
                push_bounded(&mut self.rejections, reason.clone());
            }
            EventKind::ToolCalled { .. } => self.has_asked = true,
            EventKind::Rechecked { checkpoint, verdict } => {
                self.rechecks
                    .insert(*checkpoint, Verdict { feedback: text::head(&verdict.feedback, 400), ..verdict.clone() });
            }
            EventKind::LimitsLowered { memory, cpus } => {
                self.lowered_memory = self.lowered_memory.into_iter().chain(*memory).min();
                self.lowered_cpus = self.lowered_cpus.into_iter().chain(*cpus).reduce(f64::min);
            }
            EventKind::Overran => self.has_overrun = true,
            EventKind::ScoringRepeated { .. } => tally.repeated_scorings += 1,
            EventKind::Scored { checkpoint, verdict } => self.apply_verdict(*checkpoint, verdict),
            EventKind::SegmentEnded(end) => {
                tally.crashes += u32::from(end.crashed);
                push_bounded(&mut self.segment_ends, (**end).clone());
            }
            EventKind::Waiting { cause, until, .. } => {
                self.waiting_until = Some(*until);
                match cause {
                    WaitCause::UsageLimit => tally.limit_waits += 1,
                    WaitCause::Provider => tally.retries += 1,
                }
            }
            EventKind::Waited { seconds } => {
                self.waited_seconds += seconds;
                self.waiting_until = None;
            }
            EventKind::Planned { written_at } => self.planned_at = Some(*written_at),
            EventKind::Strayed { flag, path } => self.scope_violations.push((*flag, path.clone())),
            EventKind::LoginRenewed => tally.renewals += 1,
            EventKind::AgentStopped { stop_reason } => self.stop_reason = Some(*stop_reason),
            EventKind::Timed(timings) => drop(self.timings.insert(None, timings.clone())),
            EventKind::Confirmed { checkpoint, verdict } => {
                let timings = self.timings.remove(&None);
                self.timings.extend(timings.map(|timings| (Some(*checkpoint), timings)));
                self.confirmations.insert(*checkpoint, verdict.clone());
            }
            EventKind::Verified { verdict } => self.verification = Some(verdict.clone()),
            EventKind::Submitted(terms) => self.terms = *terms,
            EventKind::Flagged { flag, detail } => {
                self.flags.insert(*flag, detail.clone());
            }
            EventKind::Ended(end) => {
                self.end = Some((**end).clone());
                self.waiting_until = None;
            }
            EventKind::MemberProgress { .. } => tally.sum_members(self.search.members.values()),
            EventKind::Step { .. }
            | EventKind::StepVerified { .. }
            | EventKind::ContainersSaved { .. }
            | EventKind::Returned { .. }
            | EventKind::NoiseMeasured { .. }
            | EventKind::TargetChecked { .. }
            | EventKind::StopDecided { .. }
            | EventKind::Hinted { .. }
            | EventKind::HintsDelivered { .. }
            | EventKind::Adopted { .. }
            | EventKind::Paused
            | EventKind::Unpaused
            | EventKind::Clock
            | EventKind::Regraded { .. }
            | EventKind::Unknown => {}
        }
    }

    fn apply_verdict(&mut self, number: u32, verdict: &Verdict) {
        let Some(checkpoint) = self.checkpoints.get_mut(&number) else { return };
        let feedback = if verdict.valid { String::new() } else { text::head(&verdict.feedback, 400) };
        self.tally.scored += u32::from(self.search.is_attempt(number) && checkpoint.verdict.is_none());
        checkpoint.verdict = Some(Verdict { feedback, ..verdict.clone() });
        checkpoint.skipped = false;
        let is_anchor = number == 0 && self.start.settings.is_submission();
        let Some(score) = verdict.valid_score().filter(|_| !is_anchor) else { return };
        // A tie compares the numbers, because checkpoints are not scored in order.
        if self.best.zip(self.best_score()).is_none_or(|(best_number, best)| {
            self.start.task.direction().is_better(score, best) || (score == best && number < best_number)
        }) {
            self.best = Some(number);
        }
    }
}

impl Tally {
    /// Returns the token usage only if all of it is known, so that a part is never reported as the whole.
    pub fn known_usage(&self) -> Option<Usage> {
        (self.responses > 0 && !self.awaits_usage && !self.has_lost_usage).then_some(self.usage)
    }

    /// Makes a team's counters the sums of its members'.
    fn sum_members<'a>(&mut self, members: impl Iterator<Item = &'a MemberSummary>) {
        *self = Self { resumptions: self.resumptions, scored: self.scored, ..Self::default() };
        for member in members {
            self.segments = self.segments.saturating_add(member.segments);
            self.turns = self.turns.saturating_add(member.turns);
            self.evaluations = self.evaluations.saturating_add(member.evaluations);
            self.responses = self.responses.saturating_add(member.responses);
            self.usage.add(member.usage.unwrap_or_default());
            self.cost_usd += member.cost_usd.unwrap_or(0.0);
            self.has_lost_usage |= member.responses > 0 && member.usage.is_none();
            self.has_unpriced |= member.responses > 0 && member.cost_usd.is_none();
            self.served_model = self.served_model.take().or(member.served_model.clone());
        }
    }

    fn add_response(&mut self, response: &Response) {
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

/// Appends `item`, and drops the oldest one if the list is full.
fn push_bounded<T>(items: &mut Vec<T>, item: T) {
    if items.len() == MAX_KEPT_ITEMS {
        items.remove(0);
    }
    items.push(item);
}
