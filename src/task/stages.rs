//! What Galapagos, OpenEvolve and SkyDiscover have in common: a limit for each stage, and a mean in place of a score.

use std::time::Duration;

use super::keys::Laid;
use super::python::Sources;
use crate::domain::{Mean, Scorer, ScorerProgram};

pub struct Habits {
    pub most_stages: u8,
    /// Added to the stages' limits, for the limit of the whole.
    pub margin: Duration,
    pub mean: Mean,
}

/// `scorer.timeout` is, so far, the limit that the task's file gives for one stage.
pub fn apply(scorer: &mut Scorer, habits: Habits, sources: &Sources, laid: &Laid) {
    let ScorerProgram::Python { cascade, .. } = &mut scorer.program else { return };
    if let Some(cascade) = cascade {
        cascade.most_stages = Some(habits.most_stages);
        if sources.mention("evaluate_stage1") && !laid.has("scorer.timeout") {
            cascade.stage_seconds = Some(scorer.timeout.as_secs_f64());
            scorer.timeout = scorer.timeout * u32::from(habits.most_stages) + habits.margin;
        }
    }
    // Where an evaluator knows the key, a result without it is a failure, which a mean could reward.
    if !laid.has("scorer.metric") && !sources.has_key(&scorer.metric) {
        scorer.mean = Some(habits.mean);
    }
}
