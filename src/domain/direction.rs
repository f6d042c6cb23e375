//! Which of two scores is the better one.

use std::cmp::Ordering;

use serde::{Deserialize, Deserializer, Serialize};

/// The way in which a task's scores improve. Every comparison of two raw scores goes through it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Direction {
    /// A higher score is better.
    #[default]
    Maximize,
    /// A lower score is better.
    Minimize,
}

impl Direction {
    /// Returns 1 if a higher score is better, and -1 if a lower one is.
    pub fn sign(self) -> f64 {
        match self {
            Self::Maximize => 1.0,
            Self::Minimize => -1.0,
        }
    }

    /// Names the better scores, as in "higher is better".
    pub fn comparative(self) -> &'static str {
        match self {
            Self::Maximize => "higher",
            Self::Minimize => "lower",
        }
    }

    /// Returns the failure score of a task that names none. Where 0 would be the best of scores, it is infinite, and is
    /// stored as null.
    pub(crate) fn default_failure_score(self) -> f64 {
        match self {
            Self::Maximize => 0.0,
            Self::Minimize => self.worst_possible(),
        }
    }

    pub(crate) fn is_default(&self) -> bool {
        *self == Self::default()
    }

    /// Maps a score to a number of which more is better.
    pub fn merit(self, score: f64) -> f64 {
        self.sign() * score
    }

    /// Whether `score` is strictly better than `other`.
    pub fn is_better(self, score: f64, other: f64) -> bool {
        self.merit(score) > self.merit(other)
    }

    /// Whether `score` is at least as good as `target`.
    pub(crate) fn meets(self, score: f64, target: f64) -> bool {
        self.merit(score) >= self.merit(target)
    }

    /// Orders scores from the worst to the best.
    pub fn compare(self, a: f64, b: f64) -> Ordering {
        self.merit(a).total_cmp(&self.merit(b))
    }

    /// Returns the better of two scores.
    pub fn best(self, a: f64, b: f64) -> f64 {
        if self.is_better(b, a) { b } else { a }
    }

    /// Returns the worse of two scores.
    pub fn worst(self, a: f64, b: f64) -> f64 {
        if self.is_better(a, b) { b } else { a }
    }

    /// Returns the infinity that every score beats.
    pub fn worst_possible(self) -> f64 {
        self.sign() * f64::NEG_INFINITY
    }
}

/// Reads a stored failure score, in which null stands for the infinity of a task that minimizes.
pub(crate) fn stored_failure_score<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or(Direction::Minimize.default_failure_score()))
}

#[cfg(test)]
mod tests {
    use super::Direction::{Maximize, Minimize};

    #[test]
    fn to_minimize_is_to_prefer_the_lower_score() {
        assert!(Minimize.is_better(-2.0, -1.0) && Minimize.is_better(f64::MAX, Minimize.default_failure_score()));
        assert_eq!((Minimize.best(-2.0, 1.0), Minimize.worst(-2.0, 1.0)), (-2.0, 1.0));
    }

    #[test]
    fn to_maximize_is_to_prefer_the_higher_score_and_a_tie_is_no_gain() {
        assert!(Maximize.is_better(-1.0, -2.0) && !Maximize.is_better(1.0, 1.0));
        assert!(Maximize.is_better(f64::MIN, Maximize.worst_possible()));
        assert_eq!((Maximize.best(-2.0, 1.0), Maximize.worst(-2.0, 1.0)), (1.0, -2.0));
        assert!(Maximize.compare(-2.0, 1.0).is_lt());
    }
}
