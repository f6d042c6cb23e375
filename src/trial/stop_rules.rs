//! Decides when `--patience` or `--target` ends a search, and has the scorings made that this takes.

use std::sync::Arc;

use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::recorder::{Purpose, Recorder};
use crate::container::Container;
use crate::domain::{Context, EventKind, Result, StopReason, Version};
use crate::runtime::User;
use crate::scorer::{Scoring, ScoringService};

/// A version whose score is the same this often is taken to have no noise.
const AGREEING_SCORES: usize = 3;
const NOISY_SCORES: usize = 8;

pub struct StopRules {
    scorer: ScoringService,
    running: Option<AbortOnDropHandle<Result<Measurement>>>,
    is_closed: bool,
}

pub enum Measurement {
    Noise(Vec<f64>),
    Target(u32, Box<Scoring>),
}

impl StopRules {
    pub fn new(scorer: ScoringService) -> Self {
        Self { scorer, running: None, is_closed: false }
    }

    /// Starts the next measurement that is due or, with none left, records whether the patience is spent. `agent` is the
    /// container in which versions are scored, if there is one.
    pub fn advance(&mut self, recorder: &mut Recorder, agent: Option<(Arc<Container>, User)>) -> Result<()> {
        let state = recorder.state();
        let (settings, search) = (&state.start.settings.search, &state.search);
        if self.is_closed || self.running.is_some() || !settings.has_stop_rules() || search.decision.is_some() {
            return Ok(());
        }
        let (scorer, direction) = (self.scorer.clone(), state.start.task.direction);
        let unchecked = search.at_target.iter().filter_map(|number| Some((*number, state.score_of(*number)?)));
        let unmeasured = state.best.filter(|_| settings.patience.is_some() && search.noise.is_none());
        let task = if let Some((number, _)) = unchecked.rev().max_by(|a, b| direction.compare(a.1, b.1)) {
            let version = recorder.journal.load_checkpoint(number)?;
            let check =
                async move { Ok(Measurement::Target(number, Box::pin(scorer.confirm(&version)).await?.into())) };
            tokio::spawn(check.in_current_span())
        } else if let Some(number) = unmeasured {
            let (version, score) = (recorder.journal.load_checkpoint(number)?, state.score_of(number));
            tokio::spawn(Box::pin(measure_noise(scorer, agent, version, score)).in_current_span())
        } else {
            if settings.patience.is_some_and(|patience| search.attempts_without_gain >= patience) {
                recorder.emit(EventKind::StopDecided { stop_reason: StopReason::NoProgress });
            }
            return Ok(());
        };
        self.running = Some(AbortOnDropHandle::new(task));
        Ok(())
    }

    /// Waits for the running measurement, or for ever if there is none. Dropping the future loses nothing.
    pub async fn measured(&mut self) -> Result<Measurement> {
        let Some(task) = &mut self.running else { return std::future::pending().await };
        let measurement = task.await;
        self.running = None;
        measurement.or_environment(|| "a scoring was cut short")?
    }

    pub fn record(recorder: &mut Recorder, measurement: Measurement) -> Result<()> {
        match measurement {
            Measurement::Noise(scores) => recorder.emit(EventKind::NoiseMeasured { scores }),
            Measurement::Target(number, scoring) => recorder.record_scoring(Purpose::TargetCheck(number), &scoring)?,
        }
        Ok(())
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_none()
    }

    /// Ends the running measurement and starts no other, once the agent will not run again.
    pub async fn close(&mut self) {
        (self.running, self.is_closed) = (None, true);
        self.scorer.discard_kept().await;
    }
}

/// Scores `version` again, a few times if it keeps its `first` score and more often if it does not.
async fn measure_noise(
    scorer: ScoringService,
    agent: Option<(Arc<Container>, User)>,
    version: Version,
    first: Option<f64>,
) -> Result<Measurement> {
    let mut scores = Vec::from_iter(first);
    for count in 1..NOISY_SCORES {
        if count >= AGREEING_SCORES && scores.iter().all(|score| Some(*score) == first) {
            break;
        }
        let place = agent.as_ref().map(|(container, user)| (&**container, *user));
        scores.extend(Box::pin(scorer.score(place, &version)).await?.verdict.valid_score());
    }
    Ok(Measurement::Noise(scores))
}
