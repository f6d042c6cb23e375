//! The 95% interval of a mean over tasks, and the test of whether one such mean is above another: Welch's t.

use std::f64::consts::FRAC_PI_2;

use super::Spread;
use super::numbers::mean;

/// The chance that an interval misses, or that a test parts equals.
const ERROR_RATE: f64 = 0.05;
/// The relative size below which a gap between two measured means is rounding.
const MIN_GAP: f64 = 1e-9;
/// The relative size below which the spread of repeats is rounding.
const MIN_SPREAD: f64 = 1e-12;
/// The repeats that must agree before their gap is believed. Two tosses of two coins each agree and part the coins in
/// 12.5% of cases, and three tosses in 3.1%.
const MIN_AGREEING: usize = 3;
/// The count of a score that needs no repeats.
const EXACT: usize = usize::MAX;

/// The repeated scores of one task, of which more is better.
#[derive(Debug, Clone, Copy)]
pub struct Sample {
    mean: f64,
    standard_error: f64,
    count: usize,
}

impl Sample {
    pub fn of(scores: &[f64]) -> Self {
        let (mean, count) = (mean(scores.iter().copied()).unwrap_or(0.0), scores.len());
        // Unlike a sum of squares, `hypot` does not overflow.
        let spread = scores.iter().map(|score| score - mean).fold(0.0, f64::hypot);
        let varies = spread > MIN_SPREAD * mean.abs().max(1.0);
        let standard_error = if varies { spread / (count as f64 * (count as f64 - 1.0)).sqrt() } else { 0.0 };
        Self { mean, standard_error, count }
    }

    /// Takes the rewards of a pass/fail task. A few passes in a row do not show that none can fail, so the variance is
    /// at least what one more pass and one more failure would give.
    pub fn of_rewards(rewards: &[f64]) -> Self {
        let (sample, count) = (Self::of(rewards), rewards.len() as f64);
        if !rewards.iter().all(|reward| [0.0, 1.0].contains(reward)) {
            return sample;
        }
        let rate = (sample.mean * count + 1.0) / (count + 2.0);
        Self { standard_error: sample.standard_error.max((rate * (1.0 - rate) / count).sqrt()), ..sample }
    }

    /// Takes the mean of several scorings. `unit` is the size of one unit of their spread, on the scale of `mean`.
    pub fn of_scorings(mean: f64, spread: Spread, unit: f64) -> Self {
        Self { mean, standard_error: spread.standard_error() * unit, count: spread.repeats as usize }
    }

    /// Takes a score that every repeat would give.
    pub fn exact(score: f64) -> Self {
        Self { mean: score, standard_error: 0.0, count: EXACT }
    }
}

/// A mean over tasks, in which each task weighs the same.
#[derive(Debug, Clone)]
pub struct StratifiedMean {
    pub value: f64,
    noise: Noise,
    samples: Vec<Sample>,
}

impl StratifiedMean {
    /// Takes a sample for each task, and returns `None` if there is none.
    pub fn of(samples: Vec<Sample>) -> Option<Self> {
        let noise = |sample: &Sample| Noise {
            standard_error: sample.standard_error / samples.len() as f64,
            freedom: sample.count.saturating_sub(1).max(1) as f64,
            fewest_repeats: sample.count,
        };
        let noise = samples.iter().map(noise).reduce(Noise::plus)?;
        Some(Self { value: mean(samples.iter().map(|sample| sample.mean))?, noise, samples })
    }

    pub fn is_exact(&self) -> bool {
        self.noise.fewest_repeats == EXACT
    }

    /// Whether some task has a single score, which says nothing of its noise.
    pub fn lacks_repeats(&self) -> bool {
        self.noise.fewest_repeats < 2
    }

    /// Returns the ends of the 95% interval. There is none if a task lacks repeats, or if no repeats differ.
    pub fn interval(&self) -> Option<[f64; 2]> {
        (!self.lacks_repeats() && self.noise.standard_error > 0.0).then(|| {
            let margin = t_quantile(self.noise.degrees_of_freedom()) * self.noise.standard_error;
            [self.value - margin, self.value + margin]
        })
    }

    /// Whether this mean is above another of the same tasks by more than noise explains. The error rate is divided
    /// among the `tests` that are made together (Bonferroni).
    pub fn is_clearly_above(&self, other: &Self, tests: usize) -> bool {
        if self.is_exact() && other.is_exact() {
            return self.value > other.value;
        }
        if self.lacks_repeats() || other.lacks_repeats() || !is_above(self.value, other.value) {
            return false;
        }
        let noise = self.noise.plus(other.noise);
        if noise.standard_error == 0.0 {
            let ahead = self.samples.iter().zip(&other.samples).filter(|(a, b)| is_above(a.mean, b.mean));
            return ahead.map(|(a, b)| a.count.min(b.count)).fold(0, usize::saturating_add) >= MIN_AGREEING;
        }
        let t = (self.value - other.value) / noise.standard_error;
        1.0 - t_within(t, noise.degrees_of_freedom()) < ERROR_RATE / tests.max(1) as f64
    }
}

fn is_above(a: f64, b: f64) -> bool {
    a - b > MIN_GAP * a.abs().max(b.abs()).max(1.0)
}

/// The uncertainty of a sum of independent means.
#[derive(Debug, Clone, Copy)]
struct Noise {
    standard_error: f64,
    /// Satterthwaite's degrees of freedom.
    freedom: f64,
    fewest_repeats: usize,
}

impl Noise {
    fn plus(self, other: Self) -> Self {
        let standard_error = self.standard_error.hypot(other.standard_error);
        let share = |part: Self| (part.standard_error / standard_error).powi(4) / part.freedom;
        let freedom = if standard_error > 0.0 { 1.0 / (share(self) + share(other)) } else { 1.0 };
        Self { standard_error, freedom, fewest_repeats: self.fewest_repeats.min(other.fewest_repeats) }
    }

    /// Rounds the degrees of freedom down, to at most those of two samples. Satterthwaite's own are too many whenever
    /// the few repeats of the noisiest task happen to agree.
    fn degrees_of_freedom(self) -> usize {
        let most = self.fewest_repeats.saturating_sub(1).saturating_mul(2);
        ((self.freedom + 1e-9) as usize).min(most).max(1)
    }
}

/// Returns the chance that Student's t lies between `-t` and `t`, by Abramowitz and Stegun's 26.7.3 and 26.7.4.
fn t_within(t: f64, freedom: usize) -> f64 {
    let angle = (t / (freedom as f64).sqrt()).atan();
    let ((sine, cosine), is_odd) = (angle.sin_cos(), freedom % 2 == 1);
    let (mut sum, mut term) = (0.0, if is_odd { cosine } else { 1.0 });
    for power in (freedom % 2..freedom - 1).step_by(2) {
        sum += term;
        term *= cosine * cosine * (power + 1) as f64 / (power + 2) as f64;
    }
    if is_odd { (angle + sine * sum) / FRAC_PI_2 } else { sine * sum }
}

/// Returns the half-width of a 95% interval, in standard errors.
fn t_quantile(freedom: usize) -> f64 {
    let (mut low, mut high) = (0.0_f64, 16.0_f64);
    for _ in 0..40 {
        let middle = low.midpoint(high);
        if t_within(middle, freedom) < 1.0 - ERROR_RATE { low = middle } else { high = middle }
    }
    high
}

#[cfg(test)]
mod tests {
    use super::*;

    fn over(tasks: &[&[f64]]) -> StratifiedMean {
        StratifiedMean::of(tasks.iter().map(|scores| Sample::of(scores)).collect()).unwrap()
    }

    #[test]
    fn the_quantiles_are_those_of_the_tables() {
        for (freedom, expected) in [(1, 12.7062), (2, 4.3027), (3, 3.1824), (4, 2.7764), (9, 2.2622), (30, 2.0423)] {
            assert!((t_quantile(freedom) - expected).abs() < 1e-4, "{freedom}");
        }
    }

    #[test]
    fn an_interval_needs_repeats_that_differ() {
        let [low, high] = over(&[&[1.0, 2.0, 3.0]]).interval().unwrap();
        assert!((low + 0.4841).abs() < 1e-4 && (high - 4.4841).abs() < 1e-4, "{low} to {high}");
        assert_eq!([over(&[&[1.0, 2.0], &[1.0]]).interval(), over(&[&[0.1; 3]]).interval()], [None; 2]);
        assert!(over(&[&[-1e300, 1e300]]).interval().unwrap()[1].is_finite());
    }

    #[test]
    fn a_gap_is_clear_only_with_enough_evidence() {
        let is_clear = |a: &[f64], b: &[f64], tests| over(&[a]).is_clearly_above(&over(&[b]), tests);
        assert_eq!([1, 10].map(|tests| is_clear(&[4.0, 5.0, 6.0], &[1.0, 2.0, 3.0], tests)), [true, false]);
        assert!(!is_clear(&[100.0], &[1.0, 2.0, 3.0], 1));
        assert!(!is_clear(&[2.0; 2], &[1.0; 2], 1) && is_clear(&[2.0; 3], &[1.0; 3], 1));
        assert!(!is_clear(&[1.0 + 1e-12; 3], &[1.0; 3], 1));
        let exact = |score| StratifiedMean::of(vec![Sample::exact(score)]).unwrap();
        assert!(exact(1.0 + 1e-12).is_clearly_above(&exact(1.0), 100));
    }

    #[test]
    fn passes_in_a_row_leave_room_for_a_failure() {
        let rewards = |rewards: &[f64]| StratifiedMean::of(vec![Sample::of_rewards(rewards)]).unwrap();
        assert!(rewards(&[1.0; 3]).interval().unwrap()[0] < 0.5);
        assert!(rewards(&[1.0; 5]).is_clearly_above(&rewards(&[0.0; 5]), 1));
    }
}
