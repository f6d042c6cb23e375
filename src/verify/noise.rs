//! Allows for the spread of a score that is the mean of several scorings. Only fresh scorings measure that spread,
//! since a record could claim any.

use super::scoring_cache::{ScoringCache, Subject};
use crate::domain::{Result, Spread, Verdict};

/// A gap of up to this many standard errors needs no further scoring.
const PLAINLY_NOISE: f64 = 2.0;
/// A larger gap is judged by at least this many scorings.
const MIN_SCORINGS: u32 = 20;
/// With that many, normal noise passes this many standard errors once in 10,000 times.
const LIMIT: f64 = 4.9;

/// Returns the fresh verdict by which to judge the `recorded` one, and the share of the larger score by which they may
/// differ. That is `tolerance`, or more if the spread explains more.
pub async fn allow_for_spread(
    cache: &ScoringCache<'_>,
    subject: &Subject<'_>,
    (recorded, fresh): (&Verdict, Verdict),
    tolerance: f64,
) -> Result<(Verdict, f64)> {
    let sample = |verdict: &Verdict| verdict.valid_score().zip(verdict.spread);
    let Some((score, first)) = recorded.valid_score().zip(sample(&fresh)).filter(|_| !subject.task.scorer.timed) else {
        return Ok((fresh, tolerance));
    };
    let margin = |(mean, spread): (f64, Spread), errors: f64| {
        let of_recorded = Spread { repeats: first.1.repeats, ..spread }.standard_error();
        (errors * spread.standard_error().hypot(of_recorded)).max(tolerance * score.abs().max(mean.abs()))
    };
    let (mut samples, mut errors) = (vec![first], PLAINLY_NOISE);
    if (score - first.0).abs() > margin(first, errors) {
        errors = LIMIT;
        for draw in 1..MIN_SCORINGS.div_ceil(first.1.repeats) {
            samples.extend(sample(&cache.verdict(subject, draw).await?.verdict));
        }
    }
    let (mean, spread) = Spread::pooled(&samples).unwrap_or(first);
    // The share is rounded up, so that a gap just within the margin stays within it.
    let share = margin((mean, spread), errors) / score.abs().max(mean.abs()).max(f64::MIN_POSITIVE) * (1.0 + 1e-12);
    let share = if spread.deviation > 0.0 { share.min(f64::MAX) } else { tolerance };
    Ok((Verdict { combined_score: Some(mean), spread: Some(spread), ..fresh }, share))
}
