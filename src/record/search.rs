//! The state of a search: how long it has gone without a gain, what it has been told, and what its members have done.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::domain::{EventKind, MemberSummary, Origin, Start, StopReason, Timings, Verdict, mean};

/// A gain on a noisy task must be this many of the noise's standard deviations.
const NOISE_MARGIN: f64 = 3.0;
const RECENT_ATTEMPTS: usize = 8;
/// An agent that outruns the confirmations has only this many of its newest versions checked against the target.
const MAX_UNCHECKED: usize = 16;

#[derive(Debug, Clone, Default)]
pub struct SearchState {
    /// The checkpoint that holds the parent's version, unless that is the seed.
    pub start_checkpoint: Option<u32>,
    /// The number of scored versions since the last gain.
    pub attempts_without_gain: u32,
    /// The score at the last gain. Smaller gains add up until they pass the noise.
    score_at_gain: Option<f64>,
    /// Some repeated scores of one version, once the noise has been measured.
    pub noise: Option<Vec<f64>>,
    /// The checkpoints that were scored last, oldest first.
    pub recent: VecDeque<u32>,
    /// The checkpoints that meet the target, and have not been checked in a fresh container.
    pub at_target: BTreeSet<u32>,
    /// The results of those checks.
    pub target_checks: BTreeMap<u32, (Verdict, Option<Timings>)>,
    /// The checkpoint whose confirmed score meets the target.
    pub target_checkpoint: Option<u32>,
    /// Why the agent is to stop, once a rule or its team has decided that.
    pub decision: Option<StopReason>,
    /// Whether the agent has stopped by itself, and has not been started again.
    pub has_returned: bool,
    /// How often in a row the agent has returned or crashed with no new version.
    pub idle_returns: u32,
    /// How many of those were crashes.
    pub idle_crashes: u32,
    has_new_version: bool,
    pub continuations: u32,
    /// The names of the hints that have been recorded.
    pub hint_names: BTreeSet<String>,
    /// Their texts, oldest first.
    pub hints: Vec<String>,
    /// How many of them the agent has been given.
    pub hints_delivered: usize,
    pub members: BTreeMap<u32, MemberSummary>,
    /// The member that made each of a team's checkpoints.
    pub authors: BTreeMap<u32, u32>,
}

impl SearchState {
    /// Returns the hints that the agent has not been given.
    pub fn pending_hints(&self) -> &[String] {
        self.hints.get(self.hints_delivered..).unwrap_or_default()
    }

    /// Whether `checkpoint` is neither the seed nor the parent's version.
    pub fn is_attempt(&self, checkpoint: u32) -> bool {
        checkpoint > 0 && Some(checkpoint) != self.start_checkpoint
    }

    pub(super) fn apply(&mut self, event: &EventKind, start: &Start) {
        match event {
            EventKind::Captured { checkpoint, origin: Origin::Parent, .. } => self.start_checkpoint = Some(*checkpoint),
            EventKind::Captured { checkpoint, .. } => self.has_new_version |= *checkpoint > 0,
            EventKind::Scored { checkpoint, verdict } => self.apply_verdict(*checkpoint, verdict, start),
            EventKind::NoiseMeasured { scores } => self.noise = Some(scores.clone()),
            EventKind::TargetChecked { checkpoint, verdict, timings } => {
                self.at_target.remove(checkpoint);
                self.target_checks.insert(*checkpoint, (verdict.clone(), timings.clone()));
                if verdict.valid_score().is_some_and(|score| meets_target(score, start)) {
                    (self.target_checkpoint, self.decision) = (Some(*checkpoint), Some(StopReason::TargetReached));
                }
            }
            EventKind::StopDecided { stop_reason } => self.decision = self.decision.or(Some(*stop_reason)),
            EventKind::Returned { crashed } => {
                if std::mem::take(&mut self.has_new_version) {
                    (self.idle_returns, self.idle_crashes) = (0, 0);
                } else {
                    self.idle_returns += 1;
                    self.idle_crashes += u32::from(*crashed);
                }
                self.has_returned = true;
            }
            EventKind::SegmentStarted { .. } => self.continuations += u32::from(std::mem::take(&mut self.has_returned)),
            EventKind::Hinted { name, text } => {
                self.hint_names.insert(name.clone());
                self.hints.push(text.clone());
            }
            EventKind::HintsDelivered { count } => self.hints_delivered = self.hints_delivered.max(*count),
            EventKind::MemberProgress { progress: member } => {
                self.members.insert(member.member, (**member).clone());
                self.continuations =
                    self.members.values().map(|member| member.continuations).fold(0, u32::saturating_add);
            }
            EventKind::Adopted { checkpoint, member } => drop(self.authors.insert(*checkpoint, *member)),
            _ => {}
        }
    }

    fn apply_verdict(&mut self, checkpoint: u32, verdict: &Verdict, start: &Start) {
        let (score, direction) = (verdict.valid_score(), start.task.direction);
        let is_gain = score.is_some_and(|score| {
            self.score_at_gain
                .is_none_or(|last| direction.merit(score) - direction.merit(last) > self.margin(last, start))
        });
        if is_gain {
            (self.score_at_gain, self.attempts_without_gain) = (score, 0);
        }
        if !self.is_attempt(checkpoint) {
            return;
        }
        self.attempts_without_gain += u32::from(!is_gain);
        self.recent.push_back(checkpoint);
        self.recent.drain(..self.recent.len().saturating_sub(RECENT_ATTEMPTS));
        if score.is_some_and(|score| meets_target(score, start)) {
            self.at_target.insert(checkpoint);
        }
        if self.at_target.len() > MAX_UNCHECKED {
            self.at_target.pop_first();
        }
    }

    /// Returns how much better than `score` a gain must be. The noise of a timing grows and shrinks with the timing.
    fn margin(&self, score: f64, start: &Start) -> f64 {
        let scores = self.noise.as_deref().unwrap_or_default();
        let Some(middle) = mean(scores.iter().copied()).filter(|_| scores.iter().any(|it| *it != scores[0])) else {
            return 0.0;
        };
        let deviation = scores.iter().map(|it| it - middle).fold(0.0, f64::hypot) / (scores.len() as f64 - 1.0).sqrt();
        NOISE_MARGIN * deviation * if start.task.timed && middle != 0.0 { (score / middle).abs() } else { 1.0 }
    }
}

fn meets_target(score: f64, start: &Start) -> bool {
    start.settings.search.target.is_some_and(|target| start.task.direction.meets(score, target))
}
