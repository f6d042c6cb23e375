//! Averaging numbers, and writing a score for a reader.

/// Returns the arithmetic mean, or `None` if there are no values. A running mean is exact for equal values.
pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (mut mean, mut count) = (0.0, 0.0);
    for value in values {
        count += 1.0;
        // The difference of two huge values can overflow, though their mean cannot.
        let step = (value - mean) / count;
        mean += if step.is_finite() { step } else { value / count - mean / count };
    }
    (count > 0.0).then_some(mean)
}

/// Writes a standard deviation with two significant digits, which is all that a few trials can tell.
pub fn show_deviation(deviation: f64) -> String {
    show_score(format!("{deviation:.1e}").parse().unwrap_or(deviation))
}

/// Writes a score with at least six significant digits. The records keep them all.
pub fn show_score(score: f64) -> String {
    match score.abs() {
        0.0 => "0".into(),
        size if !(1e-4..1e12).contains(&size) => format!("{score:.5e}"),
        size => {
            let digits = format!("{score:.*}", (5.0 - size.log10().floor()).max(6.0) as usize);
            digits.trim_end_matches('0').trim_end_matches('.').to_owned()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mean_is_exact_for_equal_values_and_finite_for_huge_ones() {
        assert_eq!([mean([0.1; 7]), mean([f64::MAX, f64::MIN]), mean([])], [Some(0.1), Some(0.0), None]);
    }

    #[test]
    fn scores_are_short_without_hiding_small_ones() {
        let shown = [0.0, 100.0, -2.5, 1.0 / 3.0, 0.000_123_456_78, 1e-9, -9e18].map(show_score);
        assert_eq!(shown, ["0", "100", "-2.5", "0.333333", "0.000123457", "1.00000e-9", "-9.00000e18"]);
    }
}
