//! Decides what a scorer's result means: its score, whether it is valid, and its feedback.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::failure::ScoringFailure;
use crate::domain::{Isolation, Mean, Verdict, text};

/// This text stands for NaN and the infinities, which a JSON value cannot hold.
pub const NOT_FINITE: &str = "\u{0}not finite";
const MAX_FEEDBACK: usize = 8000;
const MAX_METRICS: usize = 256;

/// Turns a scorer's result into a verdict, and says if its being invalid may be the scorer's own fault.
pub fn verdict_of(
    result: &Map<String, Value>,
    metric: &str,
    seconds: f64,
    isolation: Isolation,
) -> (Verdict, Option<ScoringFailure>) {
    let fields = Fields(result);
    let score = fields.get(metric).and_then(number);
    let invalid_reason = fields.invalid_reason(score).or_else(|| score.is_none().then(|| fields.why_no_score(metric)));
    let failure = match &invalid_reason {
        _ if fields.reports_own_fault(invalid_reason.is_some()) => Some(ScoringFailure::ScorerFault),
        Some(_) if fields.invalid_reason(score).is_none() && fields.get(metric).is_none() => {
            Some(ScoringFailure::NoVerdict)
        }
        _ => None,
    };
    let invalid_reason =
        invalid_reason.or(failure.as_ref().map(|_| "The scorer reports that something it needs is missing.".into()));
    let feedback = invalid_reason.iter().cloned().chain(fields.messages()).collect::<Vec<_>>().join("\n");
    let verdict = Verdict {
        combined_score: score,
        valid: invalid_reason.is_none(),
        metrics: fields.metrics(),
        feedback: text::head(&feedback, MAX_FEEDBACK),
        ..Verdict::invalid("", seconds, isolation)
    };
    (verdict, failure)
}

/// Returns the mean of a result's numbers. One that reports an error gets 0, and so is invalid, since its numbers say
/// nothing of the solution.
pub fn mean(result: &Map<String, Value>, rule: &Mean) -> Option<Value> {
    let counts = |value: &Value| value.is_number() || (rule.counts_switches && value.is_boolean());
    let nested = result.get("metrics").and_then(Value::as_object).filter(|_| !result.values().any(counts));
    let counted = nested.unwrap_or(result).iter().filter(|(key, value)| counts(value) && !rule.except.contains(key));
    let numbers: Vec<f64> = counted.filter_map(|(_, value)| number(value)).collect();
    if Fields(result).get("error").is_some() {
        return Some(0.into());
    }
    serde_json::Number::from_f64(numbers.iter().sum::<f64>() / numbers.len() as f64).map(Value::Number)
}

/// Whether a result reports a failure, whichever of its numbers is the score.
pub fn reports_failure(result: &Map<String, Value>) -> bool {
    let fields = Fields(result);
    let errors = [fields.get("error"), fields.artifact("error")].into_iter().flatten();
    // A number under `error` may be a measurement.
    let has_message = errors.filter_map(Value::as_str).any(|message| !message.is_empty());
    has_message || fields.invalid_reason(None).is_some()
}

/// Rewrites a result of SkyDiscover's protocol in ours. There the metrics override the top level, and `status` has
/// other words for a failure.
pub fn read_as_benchmark(result: &mut Map<String, Value>) {
    if let Some(score) = result.get("metrics").and_then(|metrics| metrics.get("combined_score")).cloned() {
        result.insert("combined_score".into(), score);
    }
    match result.get("status").and_then(Value::as_str) {
        Some("error") => drop(result.insert("status".into(), "exec_error".into())),
        Some("timeout") => drop(result.insert("timeout".into(), true.into())),
        _ => {}
    }
}

/// Reads a finite number, however it is written.
fn number(value: &Value) -> Option<f64> {
    match value {
        Value::Bool(truth) => Some(f64::from(*truth)),
        Value::String(digits) => digits.trim().parse().ok().filter(|number: &f64| number.is_finite()),
        other => other.as_f64(),
    }
}

struct Fields<'a>(&'a Map<String, Value>);

impl Fields<'_> {
    /// Looks a key up at the top level, and then under `metrics`.
    fn get(&self, key: &str) -> Option<&Value> {
        let nested = || self.0.get("metrics")?.get(key);
        self.0.get(key).or_else(nested).filter(|value| !value.is_null())
    }

    fn artifact(&self, key: &str) -> Option<&Value> {
        self.0.get("artifacts")?.get(key)
    }

    fn text(&self, key: &str) -> &str {
        self.get(key).or_else(|| self.artifact(key)).and_then(Value::as_str).unwrap_or_default()
    }

    /// Returns the reason, if the result says in one of the usual ways that it is invalid.
    fn invalid_reason(&self, score: Option<f64>) -> Option<String> {
        let is_denial = |value: &Value| {
            matches!(number(value), Some(0.0 | -1.0))
                || value.as_str().is_some_and(|word| word.eq_ignore_ascii_case("false"))
        };
        let has_validity = self.get("validity").is_some();
        let status = self.get("status").and_then(Value::as_str).unwrap_or_default();
        let why = if let Some(key) = ["validity", "valid"].into_iter().find(|key| self.get(key).is_some_and(is_denial))
        {
            format!("{key} {}", self.get(key)?)
        } else if !has_validity && self.get("timeout") == Some(&Value::Bool(true)) {
            "a timeout".into()
        } else if score == Some(0.0) && (self.get("error").is_some() || self.artifact("error").is_some()) {
            "an error".into()
        } else if matches!(status, "exec_error" | "invalid") {
            format!("status {status}")
        } else {
            return None;
        };
        Some(format!("The scorer reports {why}."))
    }

    /// Explains a missing score. No other number replaces it, since that can reward a failure.
    fn why_no_score(&self, metric: &str) -> String {
        if self.get(metric).is_some() {
            return format!("The score `{metric}` is not a finite number.");
        }
        let keys = text::one_line(&self.metrics().into_keys().collect::<Vec<_>>().join(", "), 300);
        format!("The result has no `{metric}`; `scorer.metric` names the score. Its numbers: [{keys}].")
    }

    fn reports_own_fault(&self, is_invalid: bool) -> bool {
        let lacks_module = || self.messages().iter().any(|messages| messages.contains("No module named"));
        self.text("status").starts_with("external_")
            || self.text("failure_stage") == "load_data"
            || (is_invalid && lacks_module())
    }

    /// Returns the distinct texts that the result has for the agent.
    fn messages(&self) -> Vec<String> {
        let mut messages = Vec::new();
        for key in ["feedback", "text_feedback", "error"] {
            for message in [self.get(key), self.artifact(key)].into_iter().flatten().filter_map(Value::as_str) {
                let message = message.trim().to_owned();
                if !message.is_empty() && message != NOT_FINITE && !messages.contains(&message) {
                    messages.push(message);
                }
            }
        }
        messages
    }

    fn metrics(&self) -> BTreeMap<String, Option<f64>> {
        let nested = self.0.get("metrics").and_then(Value::as_object).into_iter().flatten();
        let is_metric = |value: &Value| value.is_number() || value.is_boolean() || value == NOT_FINITE;
        let metrics = nested.chain(self.0).filter(|(_, value)| is_metric(value)).take(MAX_METRICS);
        metrics.map(|(key, value)| (text::head(key, 100), number(value))).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn interpreted(result: &Value) -> (Verdict, Option<ScoringFailure>) {
        verdict_of(result.as_object().unwrap(), "combined_score", 0.0, Isolation::Shared)
    }

    #[test]
    fn zero_and_negative_scores_are_valid() {
        for (result, score) in [
            (json!({"combined_score": 0}), 0.0),
            (json!({"combined_score": -30.5, "error": null}), -30.5),
            (json!({"combined_score": "1.5"}), 1.5),
            (json!({"metrics": {"combined_score": 2}}), 2.0),
            (json!({"combined_score": 1, "timeout": true, "validity": 1}), 1.0),
            (json!({"combined_score": 1, "error": 0.25}), 1.0),
        ] {
            assert_eq!(interpreted(&result).0.valid_score(), Some(score), "{result}");
        }
    }

    #[test]
    fn each_sign_of_failure_makes_a_result_invalid() {
        for result in [
            json!({"combined_score": 9, "validity": 0}),
            json!({"combined_score": 9, "validity": -1.0}),
            json!({"combined_score": 9, "valid": false}),
            json!({"combined_score": 9, "timeout": true}),
            json!({"combined_score": 0, "error": 0.0}),
            json!({"combined_score": 0, "artifacts": {"error": "boom"}}),
            json!({"combined_score": 9, "status": "exec_error"}),
            json!({"combined_score": NOT_FINITE}),
        ] {
            let (verdict, failure) = interpreted(&result);
            assert!(!verdict.valid && !verdict.feedback.is_empty() && failure.is_none(), "{result}");
        }
    }

    #[test]
    fn other_numbers_never_stand_in_for_the_score() {
        let (verdict, failure) = interpreted(&json!({"error": 1000}));
        assert_eq!((verdict.combined_score, verdict.valid, failure), (None, false, Some(ScoringFailure::NoVerdict)));
    }

    #[test]
    fn a_missing_judge_or_data_set_is_no_score() {
        for result in [
            json!({"combined_score": 0, "status": "external_missing_judge"}),
            json!({"combined_score": -30, "artifacts": {"failure_stage": "load_data"}}),
            json!({"combined_score": 0, "error": "No module named 'h5py'"}),
        ] {
            let (verdict, failure) = interpreted(&result);
            assert_eq!((verdict.valid, failure), (false, Some(ScoringFailure::ScorerFault)), "{result}");
        }
    }
}
