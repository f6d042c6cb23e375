//! How much better than the seed a version is, from runs of the two that were taken in turns.

use serde::{Deserialize, Serialize};

use super::{Direction, Sample, StratifiedMean};

/// An interval is tight once its ends are within this factor of the ratio, as a logarithm.
const TIGHT: f64 = 0.025;
/// The interval of a large gain is tight once it is within this share of that gain.
const TIGHT_SHARE: f64 = 0.1;

/// The gain of a timed task's final version over its seed.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Improvement {
    /// How many times better the version is; above 1 is better.
    pub ratio: f64,
    /// The lower end of the ratio's 95% interval.
    pub low: f64,
    /// The upper end of that interval.
    pub high: f64,
    /// Whether the whole interval is above 1.
    pub significant: bool,
}

impl Improvement {
    /// The seed's gain over itself.
    pub(crate) const NONE: Self = Self { ratio: 1.0, low: 1.0, high: 1.0, significant: false };

    /// Takes the geometric mean of the pairs' ratios, with Student's interval. Pairing cancels a drift in the machine's
    /// speed. There is none if a run was invalid, or if the scores do not all have one sign.
    pub(crate) fn of(direction: Direction, seed: &[Option<f64>], version: &[Option<f64>]) -> Option<Self> {
        let log_ratio = |(seed, version): (&Option<f64>, &Option<f64>)| {
            let (seed, version) = seed.zip(*version)?;
            Some((version / seed).ln() * direction.merit(seed).signum()).filter(|ratio| ratio.is_finite())
        };
        let ratios: Vec<f64> = seed.iter().zip(version).map(log_ratio).collect::<Option<_>>()?;
        let mean = StratifiedMean::of(vec![Sample::of(&ratios)]).filter(|mean| !mean.lacks_repeats())?;
        let [low, high] = mean.interval().unwrap_or([mean.value; 2]).map(f64::exp);
        high.is_finite().then(|| Self { ratio: mean.value.exp(), low, high, significant: low > 1.0 })
    }

    /// Whether more runs would add little. It does not ask whether the gain is significant, since stopping at the first
    /// sign of that would claim gains by chance.
    pub(crate) fn is_tight(&self) -> bool {
        (self.high / self.ratio).ln() <= TIGHT.max(TIGHT_SHARE * self.ratio.ln().abs())
    }

    /// Describes it, as in "1.84× faster (1.79 to 1.90)". `better` is the word for a gain.
    pub(crate) fn describe(&self, better: &str) -> String {
        let digits = if (self.low - 1.0).abs() < 0.01 && self.low != 1.0 { 3 } else { 2 };
        let interval = format!("{:.digits$} to {:.digits$}", self.low, self.high);
        match self.significant {
            true => format!("{:.digits$}× {better} ({interval})", self.ratio),
            false if *self == Self::NONE => "no significant gain".into(),
            false => format!("no significant gain: {:.digits$}× ({interval})", self.ratio),
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::Direction::{Maximize, Minimize};
    use super::*;

    fn of(direction: Direction, seed: &[f64], version: &[f64]) -> Option<Improvement> {
        let valid = |scores: &[f64]| scores.iter().copied().map(Some).collect::<Vec<_>>();
        Improvement::of(direction, &valid(seed), &valid(version))
    }

    #[test]
    fn a_ratio_above_one_is_better_in_either_direction_and_for_either_sign() {
        for (direction, seed, version) in [(Minimize, 4.0, 2.0), (Maximize, 2.0, 4.0), (Maximize, -4.0, -2.0)] {
            let found = of(direction, &[seed; 5], &[version; 5]).unwrap();
            assert_eq!(found.describe("faster"), "2.00× faster (2.00 to 2.00)");
            assert_eq!(of(direction, &[version; 5], &[seed; 5]).map(|loss| loss.significant), Some(false));
        }
    }

    #[test]
    fn the_interval_is_students_on_the_logarithms() {
        let found = of(Maximize, &[1.0; 3], &[1.0, 2.0, 3.0].map(f64::exp)).unwrap();
        assert!((found.low.ln() + 0.4841).abs() < 1e-4 && (found.high.ln() - 4.4841).abs() < 1e-4, "{found:?}");
        assert!(!found.significant && !found.is_tight());
    }

    #[test]
    fn there_is_none_with_an_invalid_run_a_zero_or_a_single_pair() {
        assert_eq!(Improvement::of(Minimize, &[Some(2.0); 2], &[Some(1.0), None]), None);
        assert_eq!([of(Minimize, &[2.0; 2], &[0.0; 2]), of(Maximize, &[-1.0; 2], &[1.0; 2])], [None; 2]);
        assert_eq!(of(Minimize, &[2.0], &[1.0]), None);
    }

    #[test]
    fn stopping_at_a_tight_interval_rarely_claims_a_gain_between_equals() {
        let mut rng = StdRng::seed_from_u64(1);
        for spread in [0.02, 0.1, 0.5] {
            let mut claims = |_: &u32| {
                let mut draw = || (0..30).map(|_| 1.0 + spread * rng.random::<f64>().powi(3)).collect::<Vec<_>>();
                let (seed, version) = (draw(), draw());
                let mut steps = (5..=30).filter_map(|count| of(Minimize, &seed[..count], &version[..count]));
                steps.find(Improvement::is_tight).or(of(Minimize, &seed, &version)).unwrap().significant
            };
            let count = (0..400).filter(&mut claims).count();
            assert!(count <= 20, "{count} of 400 at a spread of {spread}");
        }
    }
}
