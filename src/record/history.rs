//! The history of a trial, read from its event log: when each version appeared, and the agent's steps.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;

use serde::Serialize;

use super::log::{Events, is_held};
use super::{Solutions, State, Summary};
use crate::domain::{Event, EventKind, Result, Step, Version};

/// What the agent had spent when a version was captured.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Moment {
    pub seconds: f64,
    pub tokens: u64,
    pub steps: usize,
}

pub struct History {
    pub state: State,
    pub summary: Summary,
    /// The first prompt.
    pub brief: Option<String>,
    /// When each checkpoint was captured.
    pub captures: BTreeMap<u32, Moment>,
    /// The latest steps, each with its turn.
    pub steps: VecDeque<(u32, Step)>,
    /// The number of steps before those in `steps`.
    pub earlier_steps: usize,
    events: Events,
    kept_steps: usize,
}

impl History {
    /// Reads the trial in `dir`, and keeps the latest `kept_steps` of its steps.
    pub fn read(dir: &Path, kept_steps: usize) -> Result<Self> {
        let is_held = is_held(dir);
        let mut events = Events::open(dir)?;
        let state = events.start()?;
        let mut history = Self {
            summary: Summary::of(dir, &state),
            state,
            brief: None,
            captures: BTreeMap::new(),
            steps: VecDeque::new(),
            earlier_steps: 0,
            events,
            kept_steps,
        };
        history.take_events(dir, is_held, |_, _| ())?;
        Ok(history)
    }

    /// Reads the events that have been written since the last call, and passes each to `observe`.
    pub fn catch_up(&mut self, dir: &Path, observe: impl FnMut(&Event, &State)) -> Result<()> {
        // The lock is checked before the log is read. Otherwise a trial that ends in between would look abandoned.
        self.take_events(dir, is_held(dir), observe)
    }

    fn take_events(&mut self, dir: &Path, is_held: bool, mut observe: impl FnMut(&Event, &State)) -> Result<()> {
        while let Some(event) = self.events.next().transpose()? {
            self.state.apply(&event);
            observe(&event, &self.state);
            match event.kind {
                EventKind::Captured { checkpoint, .. } => {
                    self.captures.insert(checkpoint, self.now());
                }
                EventKind::Step { turn, step } => self.steps.push_back((turn, step)),
                EventKind::SegmentStarted { prompt, .. } => {
                    self.brief.get_or_insert(prompt);
                }
                _ => {}
            }
            if self.steps.len() > self.kept_steps {
                self.steps.pop_front();
                self.earlier_steps += 1;
            }
        }
        self.state.is_abandoned = !is_held;
        self.summary = Summary::of(dir, &self.state);
        Ok(())
    }

    /// Returns what the agent has spent so far.
    pub fn now(&self) -> Moment {
        let tokens = self.state.tally.usage.total_tokens();
        Moment { seconds: self.state.agent_seconds, tokens, steps: self.earlier_steps + self.steps.len() }
    }

    /// Returns the kept steps, each with its line number in `trace_steps.txt` and its turn.
    pub fn numbered_steps(&self) -> impl Iterator<Item = (usize, u32, &Step)> {
        (self.earlier_steps + 1..).zip(&self.steps).map(|(number, (turn, step))| (number, *turn, step))
    }

    /// Returns the checkpoints to show, in order: the seed, the best, the final one and the latest, up to `most`.
    pub fn chief_checkpoints(&self, most: usize) -> Vec<u32> {
        let mut chief: Vec<u32> = self.state.checkpoints.keys().copied().collect();
        let is_key = |number| number == 0 || [self.state.best, self.summary.final_checkpoint].contains(&Some(number));
        chief.sort_by_key(|number| (!is_key(*number), std::cmp::Reverse(*number)));
        chief.truncate(most.max(3));
        chief.sort_unstable();
        chief
    }

    /// Returns the moment of each valid version that beat all before it, with its score.
    pub fn improvements(&self) -> Vec<(Moment, f64)> {
        let direction = self.state.start.task.direction();
        let mut improvements: Vec<(Moment, f64)> = Vec::new();
        for (checkpoint, moment) in &self.captures {
            if let Some(score) = self.state.score_of(*checkpoint)
                && improvements.last().is_none_or(|(_, best)| direction.is_better(score, *best))
            {
                improvements.push((*moment, score));
            }
        }
        improvements
    }

    /// Reads a checkpoint's whole feedback, of which the state keeps only the start.
    pub fn feedback(&self, dir: &Path, checkpoint: u32) -> Option<String> {
        Some(Solutions::new(dir, &self.state.start.task.shape).load_verdict(checkpoint)?.feedback)
    }

    /// Reads a checkpoint's solution, and fails if it no longer has its recorded hash.
    pub fn solution(&self, dir: &Path, checkpoint: u32) -> Result<Version> {
        let sha256 = self.state.checkpoints.get(&checkpoint).map_or("", |checkpoint| &checkpoint.sha256);
        Solutions::new(dir, &self.state.start.task.shape).load(checkpoint, sha256)
    }
}
