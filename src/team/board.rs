//! Writes `board.md`. It holds numbers alone, all from the trusted scorer on the public data, so no member can put a
//! word in it.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::domain::show_score;
use crate::record::State;

/// Collects the row of each attempt, so that a long search does not write its rows again and again.
#[derive(Default)]
pub struct Board {
    rows: String,
    /// The next checkpoint that needs a row.
    next: u32,
    /// Each member's latest valid checkpoint.
    latest: BTreeMap<u32, u32>,
}

impl Board {
    /// Adds the checkpoints that have been scored since the last call, and returns whether there were any.
    pub fn catch_up(&mut self, state: &State) -> bool {
        let length = self.rows.len();
        for (checkpoint, member) in state.search.authors.range(self.next..) {
            let Some(verdict) = state.checkpoints.get(checkpoint).and_then(|it| it.verdict.as_ref()) else { break };
            let score = verdict.valid_score().map_or("invalid".into(), show_score);
            let _ = writeln!(self.rows, "| {checkpoint} | {member} | {score} |");
            self.latest.extend(verdict.valid.then_some((*member, *checkpoint)));
            self.next = checkpoint + 1;
        }
        self.rows.len() > length
    }

    /// Returns each member's latest valid checkpoint, unless its score is the best's or an earlier member's. Equal
    /// scores mostly mean the same idea.
    pub fn distinct(&self, state: &State) -> BTreeMap<u32, u32> {
        let mut seen = Vec::from_iter(state.best_score());
        let mut distinct = self.latest.clone();
        distinct.retain(|_, checkpoint| {
            let score = state.score_of(*checkpoint).filter(|score| !seen.contains(score));
            seen.extend(score);
            score.is_some()
        });
        distinct
    }

    pub fn text(&self, state: &State) -> String {
        let (shape, shown) = (&state.start.task.shape, |score: Option<f64>| score.map_or("none".into(), show_score));
        let origin = match state.best.map(|best| (best, state.search.authors.get(&best))) {
            Some((best, Some(member))) => format!(", from attempt {best} by member {member}"),
            Some(_) => ", which is where the team started".into(),
            None => String::new(),
        };
        let distinct = self.distinct(state).into_iter().map(|(member, checkpoint)| {
            let file = shape.name(&format!("recent/{member}"));
            format!("| {checkpoint} | {member} | {} | `{file}` |\n", shown(state.score_of(checkpoint)))
        });
        format!(
            "# The team's board\n\nThe best score is {} ({} is better){origin}. That version is `{}`.\n\n\
             ## Recent distinct attempts\n\n| attempt | member | score | file |\n|---|---|---|---|\n{}\n\
             ## All attempts\n\n| attempt | member | score |\n|---|---|---|\n{}",
            shown(state.best_score()),
            state.start.task.direction.comparative(),
            shape.name("best"),
            distinct.collect::<String>(),
            self.rows,
        )
    }
}
