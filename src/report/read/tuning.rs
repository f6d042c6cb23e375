//! Reads a tuning: each round's edits and results, and the trials of all rounds.

use std::mem;
use std::path::Path;

use super::board;
use crate::domain::{Skill, text};
use crate::leaderboard::{self, RankingOptions};
use crate::record::roles::Call;
use crate::record::tuning::{Edit, Proposal, Round, RoundDiagnostics, TaskResult, Tuning};
use crate::report::limits::{self, TEXT_CHARACTERS};
use crate::report::model::{Excerpt, RoundProposal, RoundTask, Shown, TuningPage, TuningRound, short_name};

pub fn page(dir: &Path, tuning: Tuning) -> TuningPage {
    // There is no leaderboard until the first trial is planned.
    let board = leaderboard::build(&[dir.to_owned()], &RankingOptions::default()).ok();
    let trials = board.map(|board| board::page(&board, false)).map(|page| (page.grid, page.trials));
    TuningPage { trials, ..rounds(dir, tuning) }
}

/// Reads all but the trials.
pub fn rounds(dir: &Path, tuning: Tuning) -> TuningPage {
    TuningPage {
        status: tuning.status,
        error: tuning.error.as_deref().map(excerpt),
        baseline_score: tuning.baseline_score,
        best_score: tuning.best_score,
        target: tuning.target,
        optimizer: tuning.optimizer,
        rounds: tuning.rounds.into_iter().take(limits::ROUNDS).map(|stored| round(dir, stored)).collect(),
        best_skill: tuning.best_skill.map(|skill| Excerpt::new(skill.text(), Skill::MAX_BYTES)),
        trials: None,
    }
}

fn excerpt(whole: &str) -> Excerpt {
    Excerpt::new(whole, TEXT_CHARACTERS)
}

fn round(dir: &Path, mut round: Round) -> TuningRound {
    let diagnostics = RoundDiagnostics::read(dir, round.round).ok().flatten().unwrap_or_default();
    let train = diagnostics.train.iter().map(|result| task(result, false));
    let tasks: Vec<_> = train.chain(diagnostics.held_out.iter().map(|result| task(result, true))).collect();
    TuningRound {
        explanation: excerpt(&mem::take(&mut round.explanation)),
        proposal: round.proposal.take().as_ref().map(proposal),
        tasks: Shown::first(tasks.into_iter(), limits::TASKS_OF_A_ROUND),
        failed_calls: failed_calls(&diagnostics.calls),
        round,
    }
}

fn proposal(proposal: &Proposal) -> RoundProposal {
    let edits = proposal.edits.iter().map(Edit::texts).map(|(old, new)| (excerpt(old), excerpt(new)));
    RoundProposal {
        reasoning: text::one_line(&proposal.reasoning, TEXT_CHARACTERS),
        edits: Shown::first(edits, limits::EDITS_OF_A_ROUND),
    }
}

fn task(result: &TaskResult, is_held_out: bool) -> RoundTask {
    RoundTask {
        name: short_name(&result.task),
        is_held_out,
        completed: result.trials.iter().filter(|trial| trial.is_completed()).count(),
        trials: result.trials.len(),
        mean_final_score: result.mean_final_score,
        normalised: result.score,
    }
}

fn failed_calls(calls: &[Call]) -> Shown<(String, Option<Excerpt>)> {
    let failed: Vec<_> = calls.iter().filter_map(|call| Some((call.error.as_ref()?, call.reply.as_deref()))).collect();
    let omitted = failed.len().saturating_sub(limits::FAILED_CALLS_OF_A_ROUND);
    let latest = failed[omitted..].iter().map(|(error, reply)| (text::one_line(error, 1000), reply.map(excerpt)));
    Shown { items: latest.collect(), omitted }
}
