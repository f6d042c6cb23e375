//! How the scores of a task are averaged, and put on a scale that all tasks share.

use serde::{Deserialize, Serialize};

use super::{Direction, Spread, TaskFacts, mean};

/// The two scores of a task that are normalised to 0 and to 1. They are stored as a pair.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(from = "[f64; 2]", into = "[f64; 2]")]
pub struct Anchors {
    pub zero: f64,
    pub one: f64,
}

impl Anchors {
    /// Puts a score on the shared scale, where higher is always better. The result is bounded, to keep sums finite.
    pub fn normalise(self, score: f64) -> f64 {
        ((score - self.zero) / (self.one - self.zero)).clamp(-1e300, 1e300)
    }
}

impl From<[f64; 2]> for Anchors {
    fn from([zero, one]: [f64; 2]) -> Self {
        Self { zero, one }
    }
}

impl From<Anchors> for [f64; 2] {
    fn from(anchors: Anchors) -> Self {
        [anchors.zero, anchors.one]
    }
}

/// The facts about a task that give its scores their meaning.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ScoreRules {
    pub direction: Direction,
    /// Whether the score is a reward, of which 1 is a pass.
    pub pass_fail: bool,
    /// The seed's score, if the seed is valid.
    pub seed_score: Option<f64>,
    pub reference_score: Option<f64>,
    pub failure_score: f64,
}

impl ScoreRules {
    pub fn of(task: &TaskFacts, seed_score: Option<f64>) -> Self {
        Self {
            direction: task.direction(),
            pass_fail: task.is_pass_fail(),
            seed_score,
            reference_score: task.reference_score,
            failure_score: task.failure_score,
        }
    }

    /// Returns the score of an agent that changes nothing.
    fn starting_score(&self) -> f64 {
        self.seed_score.unwrap_or(self.failure_score)
    }

    /// Returns what a trial with nothing valid counts as in a mean. It is never better than the seed, and is infinite
    /// only if there is neither a seed nor a failure score.
    pub fn floor(&self) -> f64 {
        let failure_score = Some(self.failure_score).filter(|score| score.is_finite());
        self.direction.worst(failure_score.unwrap_or(self.starting_score()), self.starting_score())
    }

    /// Returns the mean of some trials' final scores, in which `None` stands for a trial with nothing valid.
    pub fn mean(&self, scores: impl IntoIterator<Item = Option<f64>>) -> Option<f64> {
        mean(scores.into_iter().map(|score| score.unwrap_or(self.floor()))).filter(|mean| mean.is_finite())
    }

    /// Returns the sample standard deviation of the scores behind [`Self::mean`], if there are two or more.
    pub fn deviation(&self, scores: impl IntoIterator<Item = Option<f64>>) -> Option<f64> {
        let scores: Vec<_> = scores.into_iter().map(|score| score.unwrap_or(self.floor())).collect();
        Spread::of(&scores).filter(|_| scores.iter().all(|score| score.is_finite())).map(|spread| spread.deviation)
    }

    /// Returns the anchors from the seed to the reference. A task has none unless its reference beats its seed.
    pub fn anchors(&self) -> Option<Anchors> {
        if self.pass_fail {
            return Some(Anchors { zero: 0.0, one: 1.0 });
        }
        let (zero, one) = (self.starting_score(), self.reference_score?);
        (zero.is_finite() && self.direction.is_better(one, zero)).then_some(Anchors { zero, one })
    }

    /// Returns the task's anchors or, if it has none, anchors whose unit is the size of the seed's score.
    pub fn anchors_or_relative(&self) -> Anchors {
        self.anchors().unwrap_or_else(|| {
            let zero = self.starting_score();
            let unit = self.seed_score.map(f64::abs).filter(|size| *size > 0.0).unwrap_or(zero.abs().max(1.0));
            Anchors { zero, one: zero + self.direction.sign() * unit }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rules(seed_score: Option<f64>, reference_score: Option<f64>) -> ScoreRules {
        ScoreRules { direction: Direction::Maximize, pass_fail: false, seed_score, reference_score, failure_score: 0.0 }
    }

    #[test]
    fn nothing_valid_counts_as_the_worse_of_the_failure_score_and_the_seed() {
        assert_eq!(rules(Some(-10.0), None).mean([Some(-4.0), None]), Some(-7.0));
        assert_eq!(rules(Some(2.0), None).mean([Some(4.0), None]), Some(2.0));
        assert_eq!(rules(None, None).mean([]), None);
    }

    #[test]
    fn with_no_failure_score_a_task_that_minimizes_falls_back_on_its_seed_or_has_no_mean() {
        let direction = Direction::Minimize;
        let with = |seed| ScoreRules { direction, failure_score: f64::INFINITY, ..rules(seed, Some(2.0)) };
        assert_eq!(with(Some(10.0)).mean([Some(4.0), None]), Some(7.0));
        assert_eq!(with(Some(10.0)).anchors().map(|anchors| anchors.normalise(4.0)), Some(0.75));
        assert_eq!((with(None).mean([Some(4.0), None]), with(None).anchors()), (None, None));
    }

    #[test]
    fn only_a_reference_that_beats_the_seed_is_an_anchor() {
        assert_eq!(rules(Some(2.0), Some(12.0)).anchors(), Some([2.0, 12.0].into()));
        assert_eq!(rules(None, Some(12.0)).anchors(), Some([0.0, 12.0].into()));
        assert_eq!(rules(Some(2.0), Some(2.0)).anchors(), None);
        assert_eq!(ScoreRules { pass_fail: true, ..rules(None, None) }.anchors(), Some([0.0, 1.0].into()));
    }
}
