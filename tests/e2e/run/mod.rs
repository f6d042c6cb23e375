//! `sandbox run`, and the commands around it, when nothing goes wrong but the user's input.

mod bad_input;
mod builds;
mod clean;
mod commands;
mod confirmation;
mod direction;
mod environments;
mod gains;
mod images;
mod library;
mod local;
mod logging;
mod output;
mod records;
mod scoring;
mod standby;
mod users;

/// A shell line that has each version scored in turn, and leaves the answers in `verdicts`.
fn evaluating(versions: &[&str]) -> String {
    versions
        .iter()
        .map(|version| format!("echo '{version}' > try; ./run_eval.sh try >> verdicts; "))
        .collect::<String>()
        + "true"
}
