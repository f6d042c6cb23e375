//! A trial's course for a reader: when each version appeared, and the agent's steps.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;

use super::log::{Events, is_held};
use super::{Solutions, State, Summary};
use crate::domain::{Event, EventKind, Result, Step, Version};

/// What the agent had spent when a version was captured.
#[derive(Debug, Clone, Copy, Default)]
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
    pub captures: BTreeMap<u32, Moment>,
    /// The latest, each with its turn.
    pub steps: VecDeque<(u32, Step)>,
    pub earlier_steps: usize,
    events: Events,
    kept_steps: usize,
}

impl History {
    pub fn read(dir: &Path, kept_steps: usize) -> Result<Self> {
        let is_held = is_held(dir);
        let mut events = Events::open(dir)?;
        let state = events.start()?;
        let (summary, captures, steps) = (Summary::of(dir, &state), BTreeMap::new(), VecDeque::new());
        let mut history = Self { state, summary, brief: None, captures, steps, earlier_steps: 0, events, kept_steps };
        history.take_events(dir, is_held, |_, _| ())?;
        Ok(history)
    }

    /// Takes in what has been written since, and shows each event to `observe`.
    pub fn catch_up(&mut self, dir: &Path, observe: impl FnMut(&Event, &State)) -> Result<()> {
        // Asked first: a runner that ends after this has written its end by the time that we read.
        self.take_events(dir, is_held(dir), observe)
    }

    fn take_events(&mut self, dir: &Path, is_held: bool, mut observe: impl FnMut(&Event, &State)) -> Result<()> {
        while let Some(event) = self.events.next().transpose()? {
            self.state.apply(&event);
            observe(&event, &self.state);
            match event.kind {
                EventKind::Captured { checkpoint, .. } => drop(self.captures.insert(checkpoint, self.now())),
                EventKind::Step { turn, step } => self.steps.push_back((turn, step)),
                EventKind::SegmentStarted { prompt, .. } => drop(self.brief.get_or_insert(prompt)),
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

    pub fn now(&self) -> Moment {
        let tokens = self.state.tally.usage.total_tokens();
        Moment { seconds: self.state.agent_seconds, tokens, steps: self.earlier_steps + self.steps.len() }
    }

    /// Each with its line in `trace_steps.txt`, and its turn.
    pub fn numbered_steps(&self) -> impl Iterator<Item = (usize, u32, &Step)> {
        (self.earlier_steps + 1..).zip(&self.steps).map(|(number, (turn, step))| (number, *turn, step))
    }

    /// In order: the seed, the best, the final one, and as many of the latest as make `most`.
    pub fn chief_checkpoints(&self, most: usize) -> Vec<u32> {
        let mut chief: Vec<u32> = self.state.checkpoints.keys().copied().collect();
        let is_key = |number| number == 0 || [self.state.best, self.summary.final_checkpoint].contains(&Some(number));
        chief.sort_by_key(|number| (!is_key(*number), std::cmp::Reverse(*number)));
        chief.truncate(most.max(3));
        chief.sort_unstable();
        chief
    }

    /// Each valid version that beat all before it, with its score.
    pub fn improvements(&self) -> Vec<(Moment, f64)> {
        let mut best = f64::NEG_INFINITY;
        let scored = self.captures.iter().filter_map(|(number, at)| Some((*at, self.state.score_of(*number)?)));
        let improves = |(_, score): &(Moment, f64)| {
            let before = best;
            best = best.max(*score);
            *score > before
        };
        scored.filter(improves).collect()
    }

    /// The state keeps only the start of it.
    pub fn feedback(&self, dir: &Path, checkpoint: u32) -> Option<String> {
        Some(Solutions::new(dir, &self.state.start.task.shape).load_verdict(checkpoint)?.feedback)
    }

    pub fn solution(&self, dir: &Path, checkpoint: u32) -> Result<Version> {
        let sha256 = self.state.checkpoints.get(&checkpoint).map_or("", |checkpoint| &checkpoint.sha256);
        Solutions::new(dir, &self.state.start.task.shape).load(checkpoint, sha256)
    }
}
