//! The totals across tasks, and the ranks that follow from them. Every task weighs the same.
//!
//! A *merit* is a number by which trials of one task are compared, and of which more is better.

use crate::domain::{StratifiedMean, mean};

/// What decides an entrant's place.
pub struct Standing {
    /// The total by which entrants are sorted. More is better.
    pub total: f64,
    /// The mean that tells whether a better total is more than noise.
    pub evidence: StratifiedMean,
}

impl Standing {
    pub fn is_clearly_ahead(&self, other: &Self, tests: usize) -> bool {
        let are_exact = self.evidence.is_exact() && other.evidence.is_exact();
        self.total > other.total && (are_exact || self.evidence.is_clearly_above(&other.evidence, tests))
    }
}

/// Returns the number of tests among which the error rate is divided: one for each pair of entrants. Scores that were
/// scaled by their own range look steadier than they are, so each test of those counts twice.
pub fn tests_among(entrants: usize, is_scaled_by_range: bool) -> usize {
    let pairs = entrants * entrants.saturating_sub(1) / 2;
    if is_scaled_by_range { 2 * pairs } else { pairs }
}

/// Ranks entrants that are sorted with the best first. One that is clearly behind all before it has its place as its
/// rank, and any other shares the rank before it.
pub fn ranks(sorted: &[&Standing], tests: usize) -> Vec<usize> {
    let mut rank = 1;
    let rank_of = |at: usize| {
        if sorted[..at].iter().rev().all(|other| other.is_clearly_ahead(sorted[at], tests)) {
            rank = at + 1;
        }
        rank
    };
    (0..sorted.len()).map(rank_of).collect()
}

/// Maps each entrant's merits on one task to a scale from 0, the worst valid one, to 1, the best. Nothing valid is -1.
pub fn scale_by_range(merits: &[Vec<f64>]) -> Vec<Vec<f64>> {
    let range = halved_range(merits);
    let scale = |merit: &f64| match (merit.is_finite(), range) {
        (false, _) => -1.0,
        (true, None) => 0.0,
        (true, Some((low, high))) => (merit / 2.0 - low) / (high - low),
    };
    merits.iter().map(|own| own.iter().map(scale).collect()).collect()
}

/// Returns the size of one unit of merit on the scale of [`scale_by_range`].
pub fn unit_by_range(merits: &[Vec<f64>]) -> f64 {
    halved_range(merits).map_or(0.0, |(low, high)| 0.5 / (high - low))
}

/// Returns half the worst and half the best valid merit, unless they differ only by rounding. Halves are taken so that
/// no difference overflows.
fn halved_range(merits: &[Vec<f64>]) -> Option<(f64, f64)> {
    let halves = || merits.iter().flatten().filter(|merit| merit.is_finite()).map(|merit| merit / 2.0);
    let (low, high) = (halves().reduce(f64::min)?, halves().reduce(f64::max)?);
    (high - low > 1e-9 * low.abs().max(high.abs())).then_some((low, high))
}

/// Returns each entrant's expected place on one task, when one trial of each is drawn. Equals share their places.
pub fn expected_places(merits: &[Vec<f64>]) -> Vec<f64> {
    let mut trials = weighted(merits);
    trials.reverse();
    // Counting an entrant against itself adds exactly a half, so the count starts from a half and not from 1.
    let (mut places, mut above) = (vec![0.0; merits.len()], 0.5);
    for group in trials.chunk_by(|a, b| a.value == b.value) {
        let tied: f64 = group.iter().map(|trial| trial.weight).sum();
        for trial in group {
            places[trial.list] += trial.weight * (above + tied / 2.0);
        }
        above += tied;
    }
    places
}

/// Returns the mean of the middle half of the scores, given a list for each task.
pub fn interquartile_mean(scores: &[Vec<f64>]) -> Option<f64> {
    let (total, mut middle, mut below) = (scores.len() as f64, 0.0, 0.0_f64);
    for trial in weighted(scores) {
        let through = below + trial.weight;
        middle += trial.value * (through.min(0.75 * total) - below.max(0.25 * total)).max(0.0);
        below = through;
    }
    (!scores.is_empty()).then(|| middle / (0.5 * total))
}

struct Weighted {
    value: f64,
    weight: f64,
    /// The index of the list that the value is from.
    list: usize,
}

/// Merges lists, with the lowest value first. The weights of each list add up to 1.
fn weighted(lists: &[Vec<f64>]) -> Vec<Weighted> {
    let mut all = Vec::new();
    for (list, values) in lists.iter().enumerate() {
        all.extend(values.iter().map(|value| Weighted { value: *value, weight: 1.0 / values.len() as f64, list }));
    }
    all.sort_by(|a, b| a.value.total_cmp(&b.value));
    all
}

/// Returns the probability that one of our merits beats one of theirs, which are sorted. A tie counts half.
pub fn improvement(ours: &[f64], theirs: &[f64]) -> f64 {
    let beaten = |merit: &f64| theirs.partition_point(|it| it < merit) + theirs.partition_point(|it| it <= merit);
    mean(ours.iter().map(|merit| beaten(merit) as f64 / (2 * theirs.len()) as f64)).unwrap_or(0.5)
}

/// Drops the rounding error of a sum, so that equal totals tie.
pub fn tidy(value: f64) -> f64 {
    if value.abs() < 1e3 { (value * 1e12).round() / 1e12 + 0.0 } else { value }
}

/// Returns the chance that `k` of these trials, drawn without replacement, hold a pass.
pub fn pass_at(k: usize, trials: usize, passes: usize) -> f64 {
    let failing = |drawn: usize| (trials - passes).saturating_sub(drawn) as f64 / (trials - drawn) as f64;
    1.0 - (0..k).map(failing).product::<f64>()
}

#[cfg(test)]
mod tests;
