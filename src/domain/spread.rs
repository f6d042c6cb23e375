//! How much the repeated scorings of one version differ.

use serde::{Deserialize, Serialize};

use super::{mean, show_score};

/// The spread of the scorings whose mean is a score.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Spread {
    /// The number of scorings.
    pub repeats: u32,
    /// The sample standard deviation of their scores.
    pub deviation: f64,
}

impl Spread {
    /// Returns the spread of two scores or more.
    pub fn of(scores: &[f64]) -> Option<Self> {
        let (mean, count) = (mean(scores.iter().copied())?, scores.len());
        // Unlike a sum of squares, `hypot` does not overflow.
        let root = scores.iter().map(|score| score - mean).fold(0.0, f64::hypot);
        (count > 1)
            .then(|| Self { repeats: count as u32, deviation: (root / (count as f64 - 1.0).sqrt()).min(f64::MAX) })
    }

    /// Returns the mean and the spread of all the scorings behind several means of equally many.
    pub fn pooled(parts: &[(f64, Self)]) -> Option<(f64, Self)> {
        let mean = mean(parts.iter().map(|(mean, _)| *mean))?;
        let root = parts.iter().fold(0.0_f64, |root, (own, spread)| {
            let count = f64::from(spread.repeats);
            root.hypot(spread.deviation * (count - 1.0).sqrt()).hypot((own - mean) * count.sqrt())
        });
        let repeats: u32 = parts.iter().map(|(_, spread)| spread.repeats).sum();
        Some((mean, Self { repeats, deviation: root / (f64::from(repeats) - 1.0).sqrt() }))
    }

    /// Returns the standard error of the mean.
    pub fn standard_error(self) -> f64 {
        self.deviation / f64::from(self.repeats.max(1)).sqrt()
    }

    pub fn describe(self) -> String {
        format!("mean of {}, standard deviation {}", self.repeats, show_score(self.deviation))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pooling_gives_the_spread_of_all_the_scores() {
        let spread = |scores: &[f64]| Spread::of(scores).unwrap();
        assert_eq!((spread(&[1.0, 2.0, 3.0]), Spread::of(&[1.0])), (Spread { repeats: 3, deviation: 1.0 }, None));
        let (mean, pooled) = Spread::pooled(&[(2.0, spread(&[1.0, 3.0])), (8.0, spread(&[6.0, 10.0]))]).unwrap();
        assert_eq!((mean, pooled.repeats), (5.0, 4));
        assert!((pooled.deviation - spread(&[1.0, 3.0, 6.0, 10.0]).deviation).abs() < 1e-12);
    }
}
