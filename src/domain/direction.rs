//! Which of two scores is the better one.

use std::cmp::Ordering;

use serde::Serialize;

use super::TaskFacts;

/// The way in which a task's scores improve. Every comparison of two raw scores goes through it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    Maximize,
}

impl Direction {
    /// Returns 1 if a higher score is better, and -1 if a lower one is.
    pub fn sign(self) -> f64 {
        match self {
            Self::Maximize => 1.0,
        }
    }

    /// Names the better scores, as in "higher is better".
    pub fn comparative(self) -> &'static str {
        match self {
            Self::Maximize => "higher",
        }
    }

    /// Maps a score to a number of which more is better.
    pub fn merit(self, score: f64) -> f64 {
        self.sign() * score
    }

    /// Whether `score` is strictly better than `other`.
    pub fn is_better(self, score: f64, other: f64) -> bool {
        self.merit(score) > self.merit(other)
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

impl TaskFacts {
    /// Returns the direction of the task's scores. Every task maximizes.
    pub fn direction(&self) -> Direction {
        Direction::Maximize
    }
}

#[cfg(test)]
mod tests {
    use super::Direction::Maximize;

    #[test]
    fn to_maximize_is_to_prefer_the_higher_score_and_a_tie_is_no_gain() {
        assert!(Maximize.is_better(-1.0, -2.0) && !Maximize.is_better(1.0, 1.0));
        assert!(Maximize.is_better(f64::MIN, Maximize.worst_possible()));
        assert_eq!((Maximize.best(-2.0, 1.0), Maximize.worst(-2.0, 1.0)), (1.0, -2.0));
        assert!(Maximize.compare(-2.0, 1.0).is_lt());
    }
}
