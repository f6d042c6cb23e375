//! What an agent is told when it is started again: where the search stands, and what the user has said.

use super::instructions::Instructions;
use crate::domain::{NOTES_FILE, Settings, show_score, text, units};
use crate::record::State;

/// After this many attempts with no gain, the agent is asked to try another approach.
const ATTEMPTS_BEFORE_CHANGE: u32 = 3;
const MAX_NOTES_CHARACTERS: usize = 16_000;

/// Returns the prompt for an agent that is started again in its own conversation.
pub fn in_conversation(state: &State, instructions: &Instructions, seconds: f64) -> String {
    let settings = &state.start.settings;
    let opening = match &instructions.prompt_path {
        Some(path) if state.search.has_returned => format!(
            "You stopped with budget left, so go on with the task in {path}. The processes that you had started are gone."
        ),
        _ => instructions.continuation(state.tally.turns, settings.told_turns()),
    };
    let standing = settings.search.keep_going.then(|| format!("\n\n{}", standing(state, settings, seconds)));
    opening + &standing.unwrap_or_default() + &hints(state.search.pending_hints())
}

/// Returns the checkpoint to put in place for an agent that has no conversation, if what is there will not do.
pub fn starting_point(state: &State) -> Option<u32> {
    let settings = &state.start.settings;
    match state.has_worked() {
        false => state.search.start_checkpoint,
        true => state.best.filter(|_| settings.search.keep_going && settings.command.is_none()),
    }
}

/// Returns what follows the task's prompt for an agent that has no conversation, and finds the search begun.
pub fn history(state: &State, seconds: f64, is_restored: bool, notes: Option<String>) -> String {
    let settings = &state.start.settings;
    let standing = match (state.has_worked() || state.search.has_returned, &settings.search.parent) {
        (true, _) if settings.search.keep_going => {
            let place =
                if is_restored { "The best version so far is in place" } else { "The workspace is as it was left" };
            format!("This search has already begun. {place}.\n\n{}", standing(state, settings, seconds))
        }
        (false, Some(_)) => {
            let score =
                state.start_score().map_or("is invalid".into(), |score| format!("scores {}", show_score(score)));
            format!("The solution in place is the result of an earlier search, and {score}.\n")
        }
        _ => return String::new(),
    };
    let notes =
        notes.map(|notes| format!("\n{NOTES_FILE} says:\n\n{}\n", text::head(notes.trim(), MAX_NOTES_CHARACTERS)));
    format!("\n## The search so far\n\n{standing}{}", notes.unwrap_or_default())
}

/// Returns the user's hints as sections of a prompt.
pub fn hints(hints: &[String]) -> String {
    hints.iter().map(|hint| format!("\n\n## A hint from the user\n\n{hint}\n")).collect()
}

fn standing(state: &State, settings: &Settings, seconds: f64) -> String {
    let (search, better) = (&state.search, state.start.task.direction.comparative());
    let mut lines = vec![match state.best_score() {
        Some(score) => format!("Your best score is {} ({better} is better).", show_score(score)),
        None => "No version has been valid yet.".into(),
    }];
    lines.extend((!search.recent.is_empty()).then(|| "Your last attempts, oldest first:".into()));
    for number in &search.recent {
        let Some(verdict) = state.checkpoints.get(number).and_then(|it| it.verdict.as_ref()) else { continue };
        let invalid = || format!("invalid: {}", text::one_line(&verdict.feedback, 120));
        lines.push(format!("- version {number}: {}", verdict.valid_score().map_or_else(invalid, show_score)));
    }
    lines.push(format!("What remains of your budget: {}.", remaining(state, settings, seconds).join(", ")));
    if search.attempts_without_gain >= ATTEMPTS_BEFORE_CHANGE {
        lines.push(format!(
            "The last {} attempts brought no gain. Try another approach: write in {NOTES_FILE} what has failed, and then \
             change the method, not its details.",
            search.attempts_without_gain
        ));
    }
    lines.join("\n") + "\n"
}

fn remaining(state: &State, settings: &Settings, seconds: f64) -> Vec<String> {
    let time = units::duration_of((settings.timeout.as_secs_f64() - seconds).ceil()).unwrap_or_default();
    let turns = settings.told_turns().filter(|_| settings.command.is_none());
    let parts = [
        Some(units::show_duration(time)),
        turns.map(|turns| text::count(turns.saturating_sub(state.tally.turns), "turn")),
        settings.max_evaluations.map(|most| text::count(most.saturating_sub(state.tally.evaluations), "evaluation")),
        settings.max_cost.map(|most| format!("${:.2} at list price", (most - state.tally.cost_usd).max(0.0))),
    ];
    parts.into_iter().flatten().collect()
}
