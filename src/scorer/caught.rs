//! Finds the error behind a score of 0, where the evaluator has caught it and left it out of the result's top level.

use serde_json::{Map, Value};

use crate::domain::{container_layout, text};

const HEADING: &str = "Traceback (most recent call last):";

/// Returns an `error` text from within the result's artifacts, or else the exception of a traceback that the task's own
/// code has printed.
pub fn error(result: &Map<String, Value>, log: &[u8]) -> Option<String> {
    let log = String::from_utf8_lossy(log);
    let error = result.get("artifacts").and_then(nested_error).or_else(|| printed_exception(&log))?;
    Some(text::one_line(error, 500))
}

fn nested_error(value: &Value) -> Option<&str> {
    match value {
        Value::Array(items) => items.iter().find_map(nested_error),
        Value::Object(fields) => {
            let own = fields.get("error").and_then(Value::as_str);
            own.filter(|text| !text.trim().is_empty() && *text != super::rules::NOT_FINITE)
                .or_else(|| fields.values().find_map(nested_error))
        }
        _ => None,
    }
}

/// A traceback starts at the frame that caught the exception, so one that a solution has handled does not count.
fn printed_exception(log: &str) -> Option<&str> {
    log.rsplit(HEADING).take(log.matches(HEADING).count()).find_map(|traceback| {
        let mut lines = traceback.lines().skip(1);
        let file = lines.next()?.trim_start().strip_prefix("File \"")?;
        let is_tasks = [container_layout::EVAL, "/benchmark"].iter().any(|top| file.starts_with(&format!("{top}/")));
        lines.find(|line| !line.starts_with(' ')).filter(|_| is_tasks)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_text_in_the_artifacts_or_the_tasks_own_traceback_is_an_error() {
        let found = |result: Value, log: &str| error(result.as_object().unwrap(), log.as_bytes());
        let traceback =
            |file: &str| format!("{HEADING}\n  File \"{file}\", line 2, in f\n    g()\nKeyError: 1\nmore\n");
        assert_eq!(found(json!({}), &traceback("/eval/evaluator.py")).unwrap(), "KeyError: 1");
        assert_eq!(found(json!({"artifacts": {"cases": [{}, {"error": "boom"}]}}), "").unwrap(), "boom");
        assert_eq!(found(json!({}), &traceback("/tmp/sandbox_solution.py")), None);
        assert_eq!(found(json!({"artifacts": {"cases": [{"error": 0.5}, {"error": ""}]}}), HEADING), None);
    }
}
