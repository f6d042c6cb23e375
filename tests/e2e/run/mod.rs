//! `sandbox run`, and the commands around it, when nothing goes wrong but the user's input.

mod bad_input;
mod clean;
mod commands;
mod confirmation;
mod environments;
mod images;
mod library;
mod local;
mod output;
mod records;
mod scoring;
mod standby;
mod users;

use serde_json::Value;

use crate::support::assert_says;

/// Asserts that `actual` has each field of `expected`. A field that is missing is not null.
#[track_caller]
fn assert_fields(actual: &Value, expected: Value) {
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(actual.get(key), Some(value), "{key} in {actual:#}");
    }
}

/// A shell line that has each version scored in turn, and leaves the answers in `verdicts`.
fn evaluating(versions: &[&str]) -> String {
    versions
        .iter()
        .map(|version| format!("echo '{version}' > try; ./run_eval.sh try >> verdicts; "))
        .collect::<String>()
        + "true"
}
