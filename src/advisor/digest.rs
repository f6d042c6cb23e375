//! What the optimizer is shown of one trial.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};
use similar::TextDiff;

use super::quote::{self, fit};
use crate::domain::{Result, Verdict, Version};
use crate::record::{self, History, integrity};
use crate::task::rules;

const MAX_STEPS: usize = 2000;
const MAX_CHECKPOINTS: usize = 100;
/// A quoted checkpoint takes at least this many bytes.
const CHECKPOINT_BYTES: usize = 1500;
const HEADINGS_BYTES: usize = 400;
const MAX_DIFFED_BYTES: usize = 1 << 20;
const DIFF_TIME_LIMIT: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    All,
    /// The digest is for advice that an agent will read, so it has nothing that the scorer said of private data, and no
    /// skill in the prompt.
    Public,
    /// The digest has only the prompt and the scores.
    Scores,
}

pub struct TrialDigest {
    pub history: History,
    dir: PathBuf,
}

impl TrialDigest {
    /// Reads the trial in `dir`, which may be a stranger's.
    pub fn read(dir: &Path) -> Result<Self> {
        integrity::read_untrusted_state(dir, rules::suffix)?;
        Ok(Self { history: History::read(dir, MAX_STEPS)?, dir: dir.to_owned() })
    }

    /// Quotes the trial in at most `max_bytes`, which must be a few thousand or more.
    pub fn quoted(&self, max_bytes: usize, detail: Detail) -> String {
        let max_bytes = max_bytes.saturating_sub(HEADINGS_BYTES);
        let share = if detail == Detail::Scores { max_bytes } else { max_bytes / 3 };
        let outcome = fit(&self.outcome(detail), share, "items");
        let text = format!("The brief, and the outcome:\n{outcome}");
        if detail == Detail::Scores {
            return text;
        }
        // Each list may have half of the rest, and what the other leaves.
        let (left, steps) = (max_bytes - outcome.len(), self.steps(max_bytes));
        let share = left - fit(&steps, left / 2, "steps").len();
        let checkpoints = fit(&self.checkpoints(share), share, "checkpoints");
        let steps = fit(&steps, left - checkpoints.len(), "steps");
        format!(
            "{text}\nThe checkpoints, which are the versions of the solution; 0 is the seed. Each diff is against the one \
             shown before it:\n{checkpoints}\nThe agent's steps:\n{steps}"
        )
    }

    fn outcome(&self, detail: Detail) -> Vec<Value> {
        let History { state, summary, brief, .. } = &self.history;
        let advice = state.start.settings.skill.as_ref().filter(|_| detail != Detail::All).map(|skill| skill.section());
        let brief =
            brief.as_deref().map(|brief| advice.and_then(|advice| brief.strip_suffix(&advice)).unwrap_or(brief));
        let outcome = json!({
            "task": summary.task, "status": summary.status, "stop_reason": summary.stop_reason, "error": summary.error,
            "direction": summary.direction, "seed_score": summary.baseline_score, "best_score": summary.best_score, "final_score": summary.final_score,
            "reference_score": summary.reference_score, "turns": summary.actual_turns,
        });
        let mut items = vec![json!({"brief": brief}), outcome];
        if detail == Detail::Scores {
            return items;
        }
        items.extend(summary.command.iter().map(|line| json!({"the_agent_was_this_command": line})));
        let is_private = detail != Detail::All;
        items.extend(
            state.flags.iter().map(|(flag, why)| json!({"flag": flag, "detail": (!is_private).then_some(why)})),
        );
        let confirmations = state.confirmations.iter().map(|(number, verdict)| (Some(number), verdict));
        for (checkpoint, verdict) in confirmations.chain(state.verification.iter().map(|verdict| (None, verdict))) {
            let feedback = (!is_private).then_some(&verdict.feedback);
            let (score, valid) = (verdict.combined_score, verdict.valid);
            items.push(json!({"final_scoring": {"checkpoint": checkpoint, "score": score, "valid": valid, "feedback": feedback}}));
        }
        items
    }

    fn checkpoints(&self, max_bytes: usize) -> Vec<Value> {
        let (history, mut previous) = (&self.history, None);
        let chief = history.chief_checkpoints((max_bytes / CHECKPOINT_BYTES).min(MAX_CHECKPOINTS));
        let others = history.state.checkpoints.len() - chief.len();
        let mut items = Vec::from_iter((others > 0).then(|| quote::mark(others, "earlier checkpoints")));
        for number in chief {
            let version = history.solution(&self.dir, number).ok();
            let diff = version.as_ref().map(|version| match history.state.start.task.base {
                Some(_) => format!("[against the seed]\n{}", version.readable_patch()),
                None => diff(previous.as_ref(), version),
            });
            let diff = diff.map(|diff| quote::shortened(&diff, max_bytes));
            let verdict = history.state.checkpoints.get(&number).and_then(|checkpoint| checkpoint.verdict.as_ref());
            items.push(json!({
                "checkpoint": number,
                "after_step": history.captures.get(&number).map(|at| at.steps),
                "verdict": verdict.map(|verdict| self.verdict(number, verdict)),
                "diff": diff.as_deref().unwrap_or("[the stored solution is missing, or has changed]"),
            }));
            previous = version.or(previous);
        }
        items
    }

    fn verdict(&self, checkpoint: u32, verdict: &Verdict) -> Value {
        let feedback = self.history.feedback(&self.dir, checkpoint).unwrap_or_else(|| verdict.feedback.clone());
        let metrics = verdict.metrics.iter().filter_map(|(name, value)| Some(format!("{name}={}", (*value)?)));
        let metrics = metrics.collect::<Vec<_>>().join(" ");
        json!({"score": verdict.combined_score, "valid": verdict.valid, "metrics": metrics, "feedback": feedback})
    }

    fn steps(&self, max_bytes: usize) -> Vec<Value> {
        let history = &self.history;
        let earlier = (history.earlier_steps > 0).then(|| quote::mark(history.earlier_steps, "earlier steps"));
        let steps = history.numbered_steps().map(
            |(number, turn, step)| json!({"step": number, "turn": turn, "kind": step.kind(), "text": step.words()}),
        );
        // A command has no steps.
        let output = history.summary.command.as_ref().and_then(|_| record::agent_log_tail(&self.dir, max_bytes as u64));
        earlier.into_iter().chain(steps).chain(output.map(|output| json!({"output": output}))).collect()
    }
}

fn diff(old: Option<&Version>, new: &Version) -> String {
    let mut all = String::new();
    for (name, files) in new.changes_since(old) {
        let bytes = files.map(|file| file.map_or(&[][..], |file| &file.bytes));
        if !name.is_empty() {
            all += &format!("=== {name}\n");
        }
        all += &match bytes.map(|bytes| str::from_utf8(bytes).ok().filter(|text| text.len() <= MAX_DIFFED_BYTES)) {
            [Some(old), Some(new)] => {
                TextDiff::configure().timeout(DIFF_TIME_LIMIT).diff_lines(old, new).unified_diff().to_string()
            }
            _ => format!("[a binary or large file of {} bytes is cut]\n", bytes[1].len()),
        };
    }
    all
}
