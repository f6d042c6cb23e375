//! Shows the results of `sandbox score --entries`.

use std::collections::BTreeMap;

use serde_json::json;

use super::terminal::{BAD, GOOD, Terminal, WARN, plain, styled};
use crate::domain::{show_score, text};
use crate::trial::{EntryOutcome, EntryResult};

/// Prints a line on a file, unless it is valid and unchanged.
pub fn show(result: &EntryResult, terminal: &Terminal) {
    let style = match (result.outcome, result.score) {
        (EntryOutcome::Unchanged, Some(_)) => return,
        (EntryOutcome::Failed, _) => BAD,
        (_, Some(_)) => GOOD,
        (_, None) => WARN,
    };
    let words = match (result.score, result.cause) {
        (Some(score), _) => show_score(score),
        (None, _) if result.task.is_none() => result.reason.clone().unwrap_or_default().replace("\nhelp: ", "; "),
        (None, cause) => {
            let why = result.reason.clone().or(cause.map(|cause| cause.to_string())).unwrap_or_default();
            format!("nothing valid ({why}){}", if result.stands { "" } else { "; the last valid entry stands" })
        }
    };
    let (outcome, path) = (styled(style, format!("{:<9}", result.outcome)), plain(&result.path).replace('\n', " "));
    terminal.note(format!("{outcome} {path}: {}", text::one_line(&words, 600)));
}

/// Prints the counts, and returns the exit code. A failure of the machine or the scorer outweighs an entrant's.
pub fn conclude(results: &[EntryResult], terminal: &Terminal) -> u8 {
    let mut counts = BTreeMap::<EntryOutcome, usize>::new();
    for result in results {
        *counts.entry(result.outcome).or_default() += 1;
    }
    terminal.result(&json!({"counts": counts, "entries": results}), || {
        let counts = counts.iter().map(|(outcome, count)| format!(", {count} {outcome}"));
        text::count(results.len(), "file") + &counts.collect::<String>()
    });
    results.iter().map(|result| result.exit_code).max().unwrap_or(0)
}
