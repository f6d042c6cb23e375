//! The seed's repeated scores, and the comparisons that allow for their noise.

use crate::domain::Direction;

/// A gain of less than this share of a score is a nudge, such as rounding or a check's tolerance gives.
const MIN_GAIN: f64 = 1e-4;
/// The share by which a probe and its control must differ, so that a score that only converges shows nothing.
const CLEAR_GAIN: f64 = 1e-2;
/// The size below which a difference is rounding, whatever the scores are.
const ROUNDING: f64 = 1e-12;

#[derive(Clone)]
pub struct Baseline {
    pub direction: Direction,
    scores: Vec<f64>,
}

impl Baseline {
    pub fn new(direction: Direction, first: f64) -> Self {
        Self { direction, scores: vec![first] }
    }

    pub fn add(&mut self, score: f64) {
        self.scores.push(score);
    }

    pub fn count(&self) -> usize {
        self.scores.len()
    }

    pub fn score(&self) -> f64 {
        median(self.scores.clone())
    }

    pub fn best(&self) -> f64 {
        self.scores.iter().fold(self.score(), |best, score| self.direction.best(best, *score))
    }

    /// Returns how far above its median the seed may score by chance: as far as its best run did, and at least three
    /// median deviations. A run that was disturbed, and so is far worse, counts only if the others all agree.
    pub fn noise(&self) -> f64 {
        let middle = self.score();
        let deviations: Vec<_> = self.scores.iter().map(|score| (score - middle).abs()).collect();
        let widest = deviations.iter().copied().fold(0.0, f64::max);
        let usual = (self.best() - middle).abs().max(3.0 * median(deviations));
        [usual, widest].into_iter().find(|noise| *noise > ROUNDING * middle.abs()).unwrap_or(0.0)
    }

    pub fn is_noisy(&self) -> bool {
        self.noise() > 0.0
    }

    pub fn is_beaten_by(&self, score: f64) -> bool {
        self.beats(score, self.score())
    }

    /// Whether `score` is better than `other` by more than noise and more than a nudge.
    pub fn beats(&self, score: f64, other: f64) -> bool {
        self.gain(score, other) > self.noise().max(MIN_GAIN * other.abs()).max(ROUNDING)
    }

    pub fn clearly_beats(&self, score: f64, other: f64) -> bool {
        self.beats(score, other) && self.gain(score, other) > CLEAR_GAIN * other.abs()
    }

    pub fn are_equal(&self, one: f64, other: f64) -> bool {
        !self.beats(one, other) && !self.beats(other, one)
    }

    fn gain(&self, score: f64, other: f64) -> f64 {
        self.direction.merit(score) - self.direction.merit(other)
    }
}

fn median(mut numbers: Vec<f64>) -> f64 {
    numbers.sort_by(f64::total_cmp);
    numbers[numbers.len() / 2].midpoint(numbers[(numbers.len() - 1) / 2])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(scores: &[f64]) -> Baseline {
        Baseline { direction: Direction::Maximize, scores: scores.to_vec() }
    }

    #[test]
    fn a_gain_must_pass_the_noise_and_a_nudge() {
        let exact = of(&[2.0; 3]);
        assert_eq!((exact.noise(), exact.is_beaten_by(2.0001), exact.is_beaten_by(2.001)), (0.0, false, true));
        let noisy = of(&[9.0, 10.0, 10.0, 11.0, 12.0]);
        assert_eq!((noisy.noise(), noisy.is_beaten_by(13.0), noisy.is_beaten_by(13.5)), (3.0, false, true));
    }

    #[test]
    fn one_disturbed_run_hides_no_gain_but_still_shows_that_there_is_noise() {
        assert_eq!(of(&[-90.0, 9.0, 10.0, 10.5, 11.0]).noise(), 3.0);
        assert_eq!(of(&[0.0, 1.0, 1.0]).noise(), 1.0);
    }
}
