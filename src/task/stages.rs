//! The rules that Galapagos, OpenEvolve and SkyDiscover share: a time limit for each stage, and a way to average a
//! result.

use std::time::Duration;

use super::overrides::Overrides;
use super::python::Sources;
use crate::domain::{Mean, MetricChoice, Scorer, ScorerProgram};

/// How one of these tools runs an evaluator's stages and computes its score.
pub struct StageRules {
    pub most_stages: u8,
    /// The time that is added to the sum of the stages' limits, to give the limit of the whole scoring.
    pub margin: Duration,
    pub mean: Mean,
}

/// Applies `rules` to a Python scorer. On entry, `scorer.timeout` is the limit that the task's file gives for one
/// stage.
pub fn apply(scorer: &mut Scorer, rules: StageRules, sources: &Sources, overrides: &Overrides) {
    let ScorerProgram::Python { cascade, .. } = &mut scorer.program else { return };
    if let Some(cascade) = cascade {
        cascade.most_stages = Some(rules.most_stages);
        if sources.mentions("evaluate_stage1") && !overrides.has("scorer.timeout") {
            cascade.stage_seconds = Some(scorer.timeout.as_secs_f64());
            scorer.timeout = scorer.timeout * u32::from(rules.most_stages) + rules.margin;
        }
    }
    // These conditions decide the task's hash, of which `mean` is a part.
    let lacks_key = !overrides.has("scorer.metric") && !sources.has_key(&scorer.metric);
    if let (true, MetricChoice::BySeed { fallback }) = (lacks_key, &mut scorer.metric_choice) {
        fallback.take_if(|key| key == Scorer::DEFAULT_METRIC);
    }
    if lacks_key || (scorer.metric == Scorer::MEAN && !sources.quotes(Scorer::MEAN)) {
        scorer.mean = Some(rules.mean);
    }
}
