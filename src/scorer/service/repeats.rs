//! Scores a version several times, for a task whose score is the mean of its repeats.

use std::collections::BTreeMap;

use super::{Location, ScoringService};
use crate::domain::{InvalidCause, Result, Spread, Version, mean};
use crate::scorer::failure::ScoringFailure;
use crate::scorer::scoring::Scoring;

impl ScoringService {
    /// Returns the last scoring with the means and the spread of all, or the first that is invalid, with its cause.
    pub(super) async fn score_repeatedly(&self, location: Location<'_>, version: &Version) -> Result<Scoring> {
        let mut earlier = Vec::new();
        let mut last = Box::pin(self.score_by_metric(location, version)).await?;
        while last.verdict.valid && earlier.len() + 1 < self.task.scorer.repeats as usize {
            let next = Box::pin(self.score_by_metric(location, version)).await?;
            let next = Scoring { pause: last.pause + next.pause, ..next };
            earlier.push(std::mem::replace(&mut last, next).verdict);
        }
        if !last.verdict.valid {
            last.verdict
                .cause
                .get_or_insert(last.failure.as_ref().map_or(InvalidCause::Invalid, ScoringFailure::cause));
        }
        if !last.verdict.valid || earlier.is_empty() {
            return Ok(last);
        }
        earlier.push(last.verdict.clone());
        let mean_of = |name: &String| {
            let values: Option<Vec<f64>> = earlier.iter().map(|verdict| *verdict.metrics.get(name)?).collect();
            (name.clone(), values.and_then(mean))
        };
        let verdict = &mut last.verdict;
        verdict.metrics = verdict.metrics.keys().map(mean_of).collect::<BTreeMap<_, _>>();
        let scores: Vec<_> = earlier.iter().filter_map(|verdict| verdict.combined_score).collect();
        (verdict.spread, verdict.combined_score) = (Spread::of(&scores), mean(scores));
        verdict.seconds = earlier.iter().map(|verdict| verdict.seconds).sum();
        verdict.isolation = earlier.iter().map(|verdict| verdict.isolation).fold(verdict.isolation, Ord::min);
        Ok(last)
    }
}
