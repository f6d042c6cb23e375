//! Takes a score from what a program printed.

use std::sync::LazyLock;

use regex::{Regex, RegexBuilder};
use serde::{Serialize, Serializer};

use super::{Error, Result, text};

/// The units of time, each with its length in seconds.
const UNITS: [(&str, f64); 6] = [
    ("ns nsec nanoseconds", 1e-9),
    ("us µs μs usec microseconds", 1e-6),
    ("ms msec millis milliseconds", 1e-3),
    ("s sec secs second seconds", 1.0),
    ("min mins minutes", 60.0),
    ("hours", 3600.0),
];
/// A number after one of these words is a time, in seconds unless its unit is given.
const TIME_WORDS: [&str; 7] = ["time", "runtime", "elapsed", "duration", "latency", "wall", "took"];
/// A time with one of these words is summed over threads, or is not this run's, so it may exceed the run's own.
const OTHER_TIMES: [&str; 6] = ["cpu", "user", "simulated", "estimated", "projected", "completion"];
/// A claimed time may be this much longer than its process took, since it may be rounded up.
const ROUNDING: f64 = 0.01;

/// A regular expression whose first group, or else whose whole match, is the score. It serialises as its text.
#[derive(Debug, Clone)]
pub struct Pattern(Regex);

impl Pattern {
    pub fn new(text: &str) -> Result<Self> {
        let refuse = |why: String| Error::usage(why).with_mend(r"write a regular expression like 'time: ([0-9.]+)'");
        let built = RegexBuilder::new(text).multi_line(true).crlf(true).build();
        let regex = built.map_err(|error| refuse(text::one_line(&error.to_string(), 300)))?;
        if text.is_empty() { Err(refuse("the pattern is empty".into())) } else { Ok(Self(regex)) }
    }

    /// Returns the last number that matches in the first of `streams` that has a match, or why there is no score.
    /// `seconds` is how long the printing process took.
    pub fn score(&self, streams: &[&str], seconds: f64) -> Result<f64, String> {
        static COLOUR: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new("\x1b\\[[0-9;]*m").ok());
        for stream in streams {
            let plain = COLOUR.as_ref().map_or((*stream).into(), |colour| colour.replace_all(stream, ""));
            let Some(groups) = self.0.captures_iter(&plain).last() else { continue };
            let found = groups.iter().skip(1).flatten().next().unwrap_or(groups.get_match());
            let number = found.as_str().trim().trim_end_matches('.').parse().ok().filter(|it: &f64| it.is_finite());
            let shown = text::one_line(found.as_str(), 60);
            let number =
                number.ok_or_else(|| format!("The pattern matched `{shown}`, which is not a finite number."))?;
            let before = plain[..found.start()].rsplit('\n').next().unwrap_or_default();
            let after = plain[found.end()..].lines().next().unwrap_or_default();
            if let Some(exponent) = exponent_of(after) {
                return Err(format!(
                    "The pattern matched `{shown}` of `{shown}{exponent}`; let it match the exponent."
                ));
            }
            return match claimed_seconds(before, number, after) {
                Some(claim) if claim < 0.0 => Err(format!("It claims a negative time, {shown}.")),
                Some(claim) if claim > seconds * (1.0 + ROUNDING) + ROUNDING => Err(format!(
                    "It claims a time of {claim} s, but its whole process took {seconds:.3} s. If the number is not in \
                     seconds, print its unit after it."
                )),
                _ => Ok(number),
            };
        }
        Err(format!("Nothing that was printed matches the pattern `{}`.", text::one_line(self.0.as_str(), 200)))
    }
}

impl Serialize for Pattern {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.as_str().serialize(serializer)
    }
}

/// Returns the exponent that `after` begins with, as in `e-05`. Without it, a number would be far off.
fn exponent_of(after: &str) -> Option<&str> {
    let digits = after.strip_prefix(['e', 'E'])?.trim_start_matches(['+', '-']);
    let rest = digits.trim_start_matches(|character: char| character.is_ascii_digit());
    (rest.len() < digits.len()).then(|| &after[..after.len() - rest.len()])
}

/// Returns `number` in seconds, if the words around it say that it is a time.
fn claimed_seconds(before: &str, number: f64, after: &str) -> Option<f64> {
    let unit_of = |word: &str| UNITS.iter().find(|(names, _)| names.split(' ').any(|name| name == word)).map(|it| it.1);
    // The label is what follows the line's previous number.
    let label = before.rsplit(|character: char| character.is_ascii_digit()).next()?.to_lowercase();
    let words: Vec<&str> = label.split(|character: char| !character.is_alphabetic()).collect();
    let next = after.trim_start().split(|character: char| !character.is_alphabetic()).next()?.to_lowercase();
    let is_time = words.iter().any(|word| TIME_WORDS.contains(word));
    let unit = match next.as_str() {
        "" => words
            .iter()
            .rev()
            .filter(|word| **word != "min" && (is_time || word.len() > 1))
            .find_map(|word| unit_of(word)),
        word => Some(unit_of(word)?),
    };
    let is_other = words.iter().any(|word| OTHER_TIMES.contains(word) || *word == "per") || label.contains('/');
    unit.or(is_time.then_some(1.0)).filter(|_| !is_other).map(|unit| number * unit)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn score(pattern: &str, printed: &str) -> Result<f64, String> {
        Pattern::new(pattern).unwrap().score(&[printed, "time: 0.75"], 1.0)
    }

    #[test]
    fn the_last_match_counts_and_the_second_stream_only_if_the_first_has_none() {
        assert_eq!(score("^time: (.+)$", "time: 0.5\r\ntime: \x1b[1m0.25\x1b[0m\r\n"), Ok(0.25));
        assert_eq!([score("time: ([0-9.]+)", "done"), score("[0-9.]+", "in 0.5.")], [Ok(0.75), Ok(0.5)]);
    }

    #[test]
    fn what_is_no_whole_finite_number_is_no_score() {
        for (pattern, printed, words) in [
            ("loss (.*)", "loss nan", "not a finite number"),
            ("loss ([0-9.]+)", "loss 5.1e-05", "`5.1e-05`"),
            ("loss (.*)", "", "Nothing"),
        ] {
            assert!(score(pattern, printed).unwrap_err().contains(words), "{printed}");
        }
        assert!(Pattern::new("(").is_err() && Pattern::new("").is_err());
    }

    #[test]
    fn only_a_time_that_is_longer_than_its_process_is_rejected() {
        let is_rejected = |printed: &str| score(r"(-?[0-9.]+)\D*$", printed).is_err();
        for printed in ["time: 2", "Elapsed 1500 ms", "1.5s", "total_ms=2000", "time (s): 9", "time: -1"] {
            assert!(is_rejected(printed), "{printed}");
        }
        let others = ["time: 1", "time: 900 ms", "time_us=5000", "val_bpb: 2.5", "min: 7", "cpu time: 4"];
        for printed in others.into_iter().chain(["time: 900 cycles", "ops/s: 90", "90 ops/s", "time 0.5, loss 8"]) {
            assert!(!is_rejected(printed), "{printed}");
        }
    }
}
