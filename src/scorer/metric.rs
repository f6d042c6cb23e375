//! Chooses what the score is, for a task that leaves this to its seed.

use serde_json::{Map, Value};

use crate::domain::{MetricChoice, Scorer};

/// The keys that say how a scoring went, and so are never a score.
const STATUS_KEYS: [&str; 5] = ["error", "validity", "valid", "timeout", "status"];

/// What counts as the score of a result.
#[derive(Debug, Clone, PartialEq)]
pub enum Metric {
    Key(String),
    Mean,
}

impl Metric {
    /// Returns what counts in `result`. Once the metric is fixed, no result has a say in it.
    pub fn of(result: &Map<String, Value>, scorer: &Scorer) -> Option<Self> {
        if scorer.metric_choice == MetricChoice::Fixed {
            let is_mean = scorer.metric == Scorer::MEAN && scorer.mean.is_some();
            return Some(if is_mean { Self::Mean } else { Self::Key(scorer.metric.clone()) });
        }
        let nested = result.get("metrics").and_then(Value::as_object).into_iter().flatten();
        let fields = || result.iter().chain(nested.clone());
        let named = |name: &str| fields().any(|(key, _)| key == name).then(|| Self::Key(name.into()));
        if scorer.metric == Scorer::MEAN {
            return named(Scorer::MEAN).or(Some(Self::Mean));
        }
        named(&scorer.metric).or_else(|| named(Scorer::SCORE)).or_else(|| {
            let numbers = fields().filter(|(key, value)| value.is_number() && !STATUS_KEYS.contains(&key.as_str()));
            let mut keys = numbers.map(|(key, _)| key);
            let first = keys.next()?;
            let is_lone = keys.all(|key| key == first) && !super::rules::reports_failure(result);
            is_lone.then(|| Self::Key(first.clone()))
        })
    }

    /// Returns `scorer` with this metric for every result.
    pub fn fixed_in(self, scorer: &Scorer) -> Scorer {
        let (metric, mean) = match self {
            Self::Key(key) => (key, None),
            Self::Mean => (Scorer::MEAN.into(), Some(scorer.mean.clone().unwrap_or_default())),
        };
        Scorer { metric, mean, metric_choice: MetricChoice::Fixed, ..scorer.clone() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::domain::ScorerProgram;

    #[test]
    fn a_seed_chooses_a_named_key_or_a_lone_number_and_never_a_failure() {
        let scorer = Scorer {
            program: ScorerProgram::Command { argv: Vec::new() },
            timeout: std::time::Duration::ZERO,
            metric: Scorer::DEFAULT_METRIC.into(),
            timed: false,
            pattern: None,
            direction: Default::default(),
            repeats: 1,
            is_seal_chosen: false,
            shared: false,
            mean: None,
            metric_choice: MetricChoice::BySeed { fallback: None },
            is_benchmark: false,
            adapter: None,
        };
        for (result, key) in [
            (json!({"combined_score": 1, "score": 2}), Some("combined_score")),
            (json!({"score": 0, "loss": 2, "error": "boom"}), Some("score")),
            (json!({"metrics": {"accuracy": 0}, "validity": 1, "fast": true}), Some("accuracy")),
            (json!({"accuracy": 1, "loss": 2}), None),
            (json!({"error": 1000}), None),
            (json!({"seconds": 9, "error": "boom"}), None),
            (json!({"seconds": 9, "valid": false}), None),
        ] {
            let key = key.map(|key| Metric::Key(key.into()));
            assert_eq!(Metric::of(result.as_object().unwrap(), &scorer), key, "{result}");
        }
    }
}
