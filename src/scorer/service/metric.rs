//! Lets the seed choose the metric once, before any other version is scored.

use std::sync::Arc;

use super::{Location, ScoringService, scorer_error};
use crate::container::Data;
use crate::domain::{Error, MetricChoice, Result, Scorer, Task, Version};
use crate::scorer::metric::Metric;
use crate::scorer::scoring::Scoring;

const HELP: &str = "name the score in `scorer.metric`, as with `--set scorer.metric=KEY`; `scorer.metric=mean` takes \
                    the mean of all numbers, as OpenEvolve does";

impl ScoringService {
    /// Scores `version` by the metric that the task names, or that its seed chooses.
    pub(super) async fn score_by_metric(&self, location: Location<'_>, version: &Version) -> Result<Scoring> {
        let MetricChoice::BySeed { fallback } = &self.task.scorer.metric_choice else {
            return self.score_at(location, version).await;
        };
        let seed = self.task.solution.seed.as_ref();
        let is_seed = seed == Some(version);
        let mut of_seed = None;
        let choose = async {
            if let Some(seed) = seed {
                let place = match location {
                    Location::BesideAgent(..) if !is_seed => Location::Fresh(Data::Public),
                    _ => location,
                };
                of_seed = Some(Box::pin(self.score_at(place, seed)).await?);
            }
            let scorer = choose_metric(self, of_seed.as_ref(), fallback.as_deref())?.fixed_in(&self.task.scorer);
            Ok::<_, Error>(Arc::new(Task { scorer, ..(*self.task).clone() }))
        };
        let task = self.task_with_metric.get_or_try_init(|| choose).await?.clone();
        match of_seed {
            Some(scoring) if is_seed => Ok(scoring),
            _ => Box::pin(Self { task, ..self.clone() }.score_at(location, version)).await,
        }
    }
}

/// Returns the metric that the seed's scoring chose or, if that shows none, the one that the scorer's code names.
fn choose_metric(service: &ScoringService, of_seed: Option<&Scoring>, fallback: Option<&str>) -> Result<Metric> {
    let fallback = fallback.map(|key| if key == Scorer::MEAN { Metric::Mean } else { Metric::Key(key.into()) });
    let cannot_tell = "the seed's result does not show which number is the score";
    match of_seed {
        Some(Scoring { metric: Some(metric), .. }) => Ok(metric.clone()),
        Some(scoring) if scoring.failure.is_some() && !scoring.verdict.metrics.is_empty() => {
            Err(scorer_error(&service.task, cannot_tell, scoring).with_mend(HELP))
        }
        Some(scoring) => fallback.ok_or_else(|| match service.check_seed(scoring.clone()) {
            Ok(_) => scorer_error(&service.task, cannot_tell, scoring).with_mend(HELP),
            Err(no_verdict) => no_verdict,
        }),
        None => fallback.ok_or_else(|| Error::scorer("no seed shows which number is the score").with_mend(HELP)),
    }
}
