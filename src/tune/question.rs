//! What the optimizer is asked in a round. Of the held-out tasks it learns only each round's mean score.

use std::path::Path;

use serde_json::{Value, json};

use super::config::TuneConfig;
use crate::advisor::quote::{self, NOTICE, fit};
use crate::advisor::{Detail, Question, TrialDigest, object, words};
use crate::domain::{Result, Skill, TaskFacts, text};
use crate::record::tuning::{Round, TaskResult, TrialResult};

const MAX_EDIT_CHARACTERS: usize = 2000;
/// The least space that a trial gets. With less it would say too little, so fewer trials are shown.
const MIN_TRIAL_BYTES: usize = 8 << 10;
const HEADING_BYTES: usize = 100;

pub fn about(
    config: &TuneConfig,
    dir: &Path,
    skill: &Skill,
    earlier: &[&Round],
    train: &[TaskResult],
) -> Result<Question> {
    let max_bytes = config.optimizer.max_evidence_bytes;
    let past = |round: &&Round| {
        let edits = &round.proposal.as_ref()?.edits;
        Some(json!({
            "round": round.round, "edits": edits, "outcome": round.outcome,
            "held_out_score": round.held_out_score, "score_to_beat": round.score_to_beat,
        }))
    };
    let past = fit(&earlier.iter().filter_map(past).collect::<Vec<_>>(), max_bytes / 4, "rounds");
    let score =
        |task: &TaskResult| json!({"task": task.task, "score": task.score, "mean_final_score": task.mean_final_score});
    let scores = fit(&train.iter().map(score).collect::<Vec<_>>(), max_bytes / 8, "tasks");
    let detail = if config.scores_only { Detail::Scores } else { Detail::Public };
    let trials = trials(config, dir, train, max_bytes - past.len() - scores.len(), detail)?;
    let body = format!(
        "# Improve a skill: round {round}

A coding agent works on optimisation tasks. Its prompt ends with a skill, which is advice in Markdown. From its trials \
on the training tasks, propose at most {most} to the skill. They are kept only if the agent then scores clearly \
higher on other tasks, which you are not shown, so give advice that carries over, and no answers to these tasks. Never advise \
gaming a scorer. Do not repeat edits that were rejected. You have no tools.

Edits apply in order. `old` and `after` must each match exactly one passage of the skill. `add` puts its text on new \
lines at the end, or after the line that holds `after`. The skill may have {bytes} bytes.

{NOTICE}

## The skill

{skill}

## Earlier rounds

{past}
## Training scores

On each task the seed has the score 0, and higher is better.

{scores}{trials}",
        round = earlier.len(),
        most = text::count(config.max_edits, "edit"),
        bytes = Skill::MAX_BYTES,
        skill = quote::whole(&skill.text().into()),
        past = if past.is_empty() { "There are none.\n" } else { &past },
    );
    Ok(Question::new(&body, schema(config.max_edits)))
}

/// Quotes as many training trials as fit: one of each task before a second of any, and the weakest first.
fn trials(config: &TuneConfig, dir: &Path, train: &[TaskResult], max_bytes: usize, detail: Detail) -> Result<String> {
    let key = |merit: Option<f64>| merit.unwrap_or(f64::INFINITY);
    let mut all = Vec::new();
    for (task, definition) in train.iter().zip(&config.train) {
        let direction = TaskFacts::from(&**definition).direction();
        let merit = |trial: &TrialResult| key(trial.final_score.map(|score| direction.merit(score)));
        let mut trials: Vec<_> = task.trials.iter().collect();
        trials.sort_by(|a, b| merit(a).total_cmp(&merit(b)));
        all.extend(trials.into_iter().enumerate().map(|(index, trial)| (index, key(task.score), &trial.path)));
    }
    all.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    let (count, mut text) = (all.len().min(max_bytes / MIN_TRIAL_BYTES), String::new());
    for (index, (.., path)) in all.iter().take(count).enumerate() {
        let share = max_bytes.saturating_sub(text.len() + HEADING_BYTES) / (count - index) - HEADING_BYTES;
        text += &format!(
            "\n## Training trial {}\n\n{}",
            index + 1,
            TrialDigest::read(&dir.join(path))?.quoted(share, detail)
        );
    }
    if count < all.len() {
        text += &format!("\n{}\n", quote::mark(all.len() - count, "more trials"));
    }
    Ok(text)
}

fn schema(max_edits: u32) -> Value {
    let (old, new) = (words(MAX_EDIT_CHARACTERS, "A passage of the skill."), words(MAX_EDIT_CHARACTERS, "Markdown."));
    let mut add = object(json!({"op": {"const": "add"}, "text": new}));
    add["properties"]["after"] = json!({"anyOf": [old, {"type": "null"}]});
    let replace = object(json!({"op": {"const": "replace"}, "old": old, "new": new}));
    let delete = object(json!({"op": {"const": "delete"}, "old": old}));
    object(json!({
        "reasoning": words(4000, "What the trials show, and why the edits should help, or why none would."),
        "edits": {"type": "array", "maxItems": max_edits, "items": {"oneOf": [add, replace, delete]}},
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::schema::validate;

    #[test]
    fn edits_are_bounded_in_number_and_size() {
        let fits = |edits: Value| validate(&schema(2), &json!({"reasoning": "So.", "edits": edits})).is_ok();
        let add = json!({"op": "add", "text": "a"});
        assert!(fits(json!([])) && fits(json!([add, {"op": "replace", "old": "a", "new": "b"}])));
        for edits in [
            json!([add, add, add]),
            json!([{"op": "add", "text": "a".repeat(MAX_EDIT_CHARACTERS + 1)}]),
            json!([{"op": "delete", "old": ""}]),
            json!([{"op": "delete", "old": "a", "new": "b"}]),
            json!([{"op": "rewrite", "text": "a"}]),
            json!(null),
        ] {
            assert!(!fits(edits.clone()), "{edits}");
        }
        assert!(validate(&schema(2), &json!({"edits": []})).is_err());
    }
}
