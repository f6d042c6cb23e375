//! Reads what a scorer wrote to its verdict channel.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::failure::ScoringFailure;
use super::metric::Metric;
use super::supervised::SupervisedRun;
use super::{caught, rules};
use crate::domain::{Direction, InvalidCause, Isolation, Scorer, ScorerProgram, Task, Verdict, text};

/// A verdict, or the reason why the output holds none.
type Reading = Result<(Verdict, Option<ScoringFailure>), String>;

#[derive(Deserialize)]
struct HarnessReport {
    /// The evaluator's result or, after an exception, that of the cascade's earlier stages.
    #[serde(default)]
    result: Value,
    #[serde(default)]
    seal_share: Option<f64>,
    #[serde(flatten)]
    outcome: HarnessOutcome,
}

#[derive(Deserialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
enum HarnessOutcome {
    Returned,
    Raised {
        phase: String,
        #[serde(rename = "type")]
        kind: String,
        message: String,
        traceback: String,
        missing_module: Option<String>,
        touched_solution: bool,
    },
}

/// Reads the report that the Python harness wrote.
pub fn of_harness(run: &SupervisedRun, code: u32, task: &Task, isolation: Isolation) -> Reading {
    if run.has_other_writers {
        return Err("A process other than the evaluator wrote to its verdict channel".into());
    }
    let report = harness_report(run);
    let report = report.ok_or_else(|| format!("The evaluator exited with code {code} before it gave a verdict"))?;
    let interpret = |result: &Map<String, Value>| verdict_of(result, task, run, isolation);
    match (report.outcome, &report.result) {
        (HarnessOutcome::Returned, Value::Object(result)) => {
            let (verdict, failure) = interpret(result);
            Ok((Verdict { seal_share: report.seal_share, ..verdict }, failure))
        }
        (HarnessOutcome::Returned, other) => {
            Err(format!("The evaluator returned {}, which is not a dict", text::one_line(&other.to_string(), 80)))
        }
        (HarnessOutcome::Raised { phase, kind, message, traceback, missing_module, touched_solution }, earlier) => {
            let feedback =
                format!("{kind}: {}\n{}", text::head(&message, 2000), text::tail(traceback.trim_end(), 4000));
            let mut verdict = Verdict::invalid(feedback.trim_end(), run.seconds, isolation);
            verdict.cause = Some(InvalidCause::of_exception(&kind));
            if let Value::Object(earlier) = earlier {
                let (earlier, _) = interpret(earlier);
                (verdict.combined_score, verdict.metrics) = (earlier.combined_score, earlier.metrics);
            }
            let is_scorers = phase == "load" || missing_module.is_some() || !touched_solution;
            Ok((verdict, is_scorers.then_some(ScoringFailure::ScorerFault)))
        }
    }
}

/// Reads the last line that a command scorer printed.
pub fn of_command(run: &SupervisedRun, code: u32, task: &Task, isolation: Isolation) -> Reading {
    // A process that the solution left behind could print after the scorer did.
    if run.orphans > 0 && run.has_several_writers {
        return Err(
            "Processes outlived the scorer, and several wrote to its output, so its last line cannot be trusted".into(),
        );
    }
    let scorer = &task.scorer;
    if let Some(pattern) = &scorer.pattern {
        if code != 0 {
            return Err(format!("The scorer exited with code {code}"));
        }
        let [stdout, stderr] = [&run.channel, &run.log].map(|bytes| text::decode_lossy(bytes));
        let score =
            pattern.score(&[&stdout, &stderr], run.seconds).map_err(|why| why.trim_end_matches('.').to_owned())?;
        return Ok(verdict_of(&Map::from_iter([(scorer.metric.clone(), score.into())]), task, run, isolation));
    }
    let Some(result) = command_result(run, scorer) else {
        let last = text::one_line(&String::from_utf8_lossy(last_line(run)), 120);
        return Err(format!("The scorer exited with code {code}, and its last line is not a JSON object: `{last}`"));
    };
    let (mut verdict, failure) = verdict_of(&result, task, run, isolation);
    if code != 0 && verdict.valid {
        verdict.valid = false;
        verdict.feedback = format!("The scorer exited with code {code}.\n{}", verdict.feedback).trim_end().to_owned();
        return Ok((verdict, Some(ScoringFailure::NoVerdict)));
    }
    Ok((verdict, failure))
}

/// Returns what counts as the score in the result that the scorer gave, if it gave one.
pub fn metric(run: &SupervisedRun, scorer: &Scorer) -> Option<Metric> {
    match scorer.program {
        ScorerProgram::Python { .. } => {
            let report = harness_report(run).filter(|report| matches!(report.outcome, HarnessOutcome::Returned))?;
            Metric::of(report.result.as_object()?, scorer)
        }
        _ => Metric::of(&command_result(run, scorer)?, scorer),
    }
}

fn verdict_of(
    result: &Map<String, Value>,
    task: &Task,
    run: &SupervisedRun,
    isolation: Isolation,
) -> (Verdict, Option<ScoringFailure>) {
    let (mut result, scorer) = (result.clone(), &task.scorer);
    let key = match Metric::of(&result, scorer) {
        Some(Metric::Key(key)) => key,
        Some(Metric::Mean) => {
            let mean = rules::mean(&result, &scorer.mean.clone().unwrap_or_default());
            // A task with no seed may have a key of that name.
            result.entry(Scorer::MEAN).or_insert(mean.unwrap_or_default());
            Scorer::MEAN.into()
        }
        None => scorer.metric.clone(),
    };
    let reading = rules::verdict_of(&result, &key, run.seconds, isolation);
    // Where lower is better, no evaluator gives 0 for a failure.
    let may_have_failed = reading.0.valid_score() == Some(0.0) && scorer.direction == Direction::Maximize;
    let Some(error) = may_have_failed.then(|| caught::error(&result, &run.log)).flatten() else { return reading };
    // The evaluator never meant this text for the agent, so it may hold a hidden answer.
    let error = if task.holds_back() { "The evaluator caught an error, and gave 0.".into() } else { error };
    result.insert("error".into(), error.into());
    rules::verdict_of(&result, &key, run.seconds, isolation)
}

fn harness_report(run: &SupervisedRun) -> Option<HarnessReport> {
    let mut lines = run.channel.trim_ascii_end().split(|byte| *byte == b'\n');
    let only_line = lines.next().filter(|_| lines.next().is_none());
    HarnessReport::deserialize(parse(only_line?)?).ok()
}

fn command_result(run: &SupervisedRun, scorer: &Scorer) -> Option<Map<String, Value>> {
    let whole = scorer.is_benchmark.then(|| parse(&run.channel)).flatten();
    let Value::Object(mut result) = whole.or_else(|| parse(last_line(run)))? else { return None };
    if scorer.is_benchmark {
        rules::read_as_benchmark(&mut result);
    }
    Some(result)
}

fn last_line(run: &SupervisedRun) -> &[u8] {
    run.channel.trim_ascii_end().rsplit(|byte| *byte == b'\n').next().unwrap_or_default()
}

/// Parses JSON as Python writes it. A number that is not finite becomes [`rules::NOT_FINITE`].
pub fn parse(bytes: &[u8]) -> Option<Value> {
    let text = text::decode_lossy(bytes);
    let mut strict = String::with_capacity(text.len());
    let mut rest = &*text;
    let is_word = |character: char| character.is_ascii_alphanumeric() || "+-.".contains(character);
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '"' => string_length(rest)?,
            _ if is_word(first) => rest.find(|character| !is_word(character)).unwrap_or(rest.len()),
            _ => first.len_utf8(),
        };
        let (token, after) = rest.split_at(length);
        match token.parse::<f64>() {
            Ok(number) if !number.is_finite() => strict.push_str(&Value::from(rules::NOT_FINITE).to_string()),
            _ => strict.push_str(token),
        }
        rest = after;
    }
    serde_json::from_str(&strict).ok()
}

fn string_length(text: &str) -> Option<usize> {
    let mut escaped = false;
    let is_end = |byte: u8| {
        let ends = byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        ends
    };
    Some(text.bytes().skip(1).position(is_end)? + 2)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn numbers_that_json_lacks_are_read_and_strings_are_left_alone() {
        let parsed = parse(br#"{"a": NaN, "b": [-Infinity, 1e999, -1.5e3], "c": "NaN \" \\", "d": true}"#);
        let odd = rules::NOT_FINITE;
        assert_eq!(parsed, Some(json!({"a": odd, "b": [odd, odd, -1500.0], "c": "NaN \" \\", "d": true})));
        assert_eq!(parse(br#"{"a": "open"#), None);
    }
}
