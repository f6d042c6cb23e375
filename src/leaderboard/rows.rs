//! Tidy tables: a row for each entrant, trial or checkpoint, with numbers as numbers.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::table::{Row, Table};
use super::{Board, BoardTask, BoardTrial, Estimate, PublicResult, TrialOutcome};
use crate::domain::{EventKind, Result};
use crate::record::{Events, State, Summary};

/// The fields of the summary that become columns unchanged.
const SUMMARY_FIELDS: &str = "final_score best_score baseline_score reference_score stop_reason error isolation \
    actual_turns agent_seconds wall_seconds cost_usd checkpoints_scored agent agent_version model served_model effort \
    billing prompt_turn_budget cli_max_turns timeout_seconds max_cost_usd max_evaluations memory_bytes cpus gpus \
    task_hash packages_sha256 cpu_model started_at skill_sha256 direction \
    team_size continuations evaluations parent start_score agent_files_sha256 invalid_cause crash command";

/// The number of the first columns that tell trials apart.
const KEYS: usize = 3;

fn named<const N: usize>(values: [(&str, Value); N]) -> Row {
    values.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

fn metrics(metrics: &BTreeMap<String, Option<f64>>) -> impl Iterator<Item = (String, Value)> {
    metrics.iter().map(|(name, value)| (format!("metric.{name}"), json!(value)))
}

pub fn entrants(board: &Board) -> Table<'static> {
    let causes: BTreeSet<_> = board.entrants.iter().flat_map(|entrant| entrant.not_ranked.keys()).collect();
    let most_k = board.entrants.iter().map(|entrant| entrant.pass_at_k.len()).max().unwrap_or(0);
    let rows = board.entrants.iter().enumerate().map(|(who, entrant)| {
        let mut row =
            named([("rank", json!(entrant.rank)), ("tied", json!(entrant.tied)), ("entrant", json!(entrant.name))]);
        for (name, estimate) in [("mean", entrant.mean), ("iqm", entrant.iqm), ("mean_rank", entrant.mean_rank)] {
            row.extend(with_interval(name, estimate));
        }
        row.extend((0..most_k).map(|at| (format!("pass_at_{}", at + 1), json!(entrant.pass_at_k.get(at)))));
        row.extend(named([
            ("turns", json!(entrant.turns)),
            ("tokens", json!(entrant.tokens)),
            ("agent_seconds", json!(entrant.agent_seconds)),
            ("cost_usd", json!(entrant.cost_usd)),
            ("scripted", json!(entrant.scripted)),
            ("flags", json!(entrant.flags.iter().map(|(flag, _)| flag.to_string()).collect::<Vec<_>>().join(" "))),
            ("completed", json!(entrant.completed)),
            ("team_size", json!(entrant.team_size)),
            ("nothing_valid", json!(entrant.nothing_valid)),
            ("no_entry", json!(entrant.no_entry)),
            ("lacks", json!(entrant.lacks.join("; "))),
        ]));
        if let Some(PublicResult { rank, mean, rank_change, .. }) = entrant.public {
            row.extend(named([
                ("public_rank", json!(rank)),
                ("rank_change", json!(rank_change)),
                ("public_mean", json!(mean)),
            ]));
            let score =
                |task: &BoardTask| (format!("public_score.{}", task.label), json!(task.cells[who].public_score));
            row.extend(board.tasks.iter().map(score));
        }
        row.extend(causes.iter().map(|cause| (cause.to_string(), json!(entrant.not_ranked.get(cause).unwrap_or(&0)))));
        row.extend(board.tasks.iter().map(|task| (format!("score.{}", task.label), json!(task.cells[who].mean))));
        row.extend(board.tasks.iter().map(|task| (format!("sd.{}", task.label), json!(task.cells[who].deviation))));
        row
    });
    rows.collect()
}

fn with_interval(name: &str, estimate: Option<Estimate>) -> Row {
    let [low, high] = [0, 1].map(|end| estimate.and_then(|it| it.interval).map(|ends| ends[end]));
    let values = [("", estimate.map(|estimate| estimate.value)), ("_low", low), ("_high", high)];
    values.into_iter().map(|(suffix, value)| (format!("{name}{suffix}"), json!(value))).collect()
}

/// Returns the columns that say which trial a row is about.
fn identity(trial: &BoardTrial) -> Row {
    named([
        ("task", json!(trial.task)),
        ("entrant", json!(trial.entrant)),
        ("repeat", json!(trial.repeat)),
        ("status", json!(trial.outcome)),
        ("path", json!(trial.path.to_string_lossy())),
    ])
}

pub fn trials(board: &Board) -> Table<'_> {
    let mut pools = vec![None; board.trials.len()];
    for task in &board.tasks {
        for index in task.cells.iter().flat_map(|cell| &cell.trials) {
            pools[*index].get_or_insert(task);
        }
    }
    Table::computed(board.trials.len(), move |index| {
        let (trial, pool) = (&board.trials[index], pools[index]);
        let (mut row, summary, mut stored) = (identity(trial), trial.summary.as_deref(), json!(trial.summary));
        // A mean over this column must not take in a doubled or refused run.
        stored["final_score"] = json!(trial.ranked().and_then(|summary| summary.final_score));
        if let Some(task) = pool.filter(|_| summary.is_some()) {
            stored["reference_score"] = json!(task.reference_score);
        }
        row.extend(named([
            ("pool", json!(pool.map(|task| &task.label))),
            ("valid", json!(trial.ranked().map(|summary| summary.valid_score().is_some()))),
            ("normalised", json!(trial.normalised)),
            ("flags", json!(summary.map(|summary| summary.flag_names(" ")))),
        ]));
        row.extend(SUMMARY_FIELDS.split(' ').map(|field| (field.to_owned(), stored[field].take())));
        row.push(("deviation".into(), stored["spread"]["deviation"].take()));
        row.extend(trial.public_score.map(|score| ("public_score".to_owned(), json!(score))));
        row.push(("tokens".into(), json!(summary.and_then(Summary::total_tokens))));
        for kind in ["input_tokens", "output_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"] {
            row.push((kind.into(), stored["usage"][kind].take()));
        }
        row.extend(summary.into_iter().flat_map(|summary| metrics(&summary.metrics)));
        row
    })
    .with_keys(KEYS)
}

/// Returns a row for each checkpoint, and a note for each trial whose events cannot be read.
pub fn checkpoints(board: &Board) -> (Table<'static>, Vec<String>) {
    let mut notes = Vec::new();
    let stored = board.trials.iter().filter(|trial| trial.summary.is_some() && trial.outcome != TrialOutcome::Doubled);
    let rows = stored.flat_map(|trial| {
        checkpoints_of(trial)
            .map_err(|error| notes.push(format!("No checkpoints: {}", error.cause())))
            .unwrap_or_default()
    });
    (rows.collect::<Table>().with_keys(KEYS), notes)
}

fn checkpoints_of(trial: &BoardTrial) -> Result<Vec<Row>> {
    let (mut state, mut captures) = (None, BTreeMap::new());
    for event in Events::open(&trial.path)? {
        let event = event?;
        if let EventKind::Started(start) = &event.kind {
            state = Some(State::new((**start).clone(), event.time));
        }
        let Some(state) = &mut state else { continue };
        state.apply(&event);
        if let EventKind::Captured { checkpoint, origin, .. } = event.kind {
            let has_model = trial.summary.as_ref().is_some_and(|summary| summary.cli_max_turns.is_some());
            let capture = named([
                ("checkpoint", json!(checkpoint)),
                ("origin", json!(origin)),
                ("turns", json!(has_model.then_some(state.tally.turns))),
                ("tokens", json!(has_model.then_some(state.tally.usage.total_tokens()))),
                ("agent_seconds", json!(event.agent_seconds)),
                ("time", json!(event.time)),
            ]);
            captures.insert(checkpoint, capture);
        }
    }
    let Some(state) = state else { return Ok(Vec::new()) };
    let direction = state.start.task.direction();
    let mut best = None::<f64>;
    let rows = state.checkpoints.iter().map(|(number, checkpoint)| {
        let (mut row, verdict) = (identity(trial), checkpoint.verdict.as_ref());
        best = best
            .into_iter()
            .chain(verdict.and_then(|verdict| verdict.valid_score()))
            .reduce(|a, b| direction.best(a, b));
        row.extend(captures.remove(number).unwrap_or_default());
        row.extend(named([
            ("score", json!(verdict.and_then(|verdict| verdict.combined_score))),
            ("valid", json!(verdict.map(|verdict| verdict.valid))),
            ("best_so_far", json!(best)),
            ("scoring_seconds", json!(verdict.map(|verdict| verdict.seconds))),
            ("sha256", json!(checkpoint.sha256)),
        ]));
        row.extend(verdict.into_iter().flat_map(|verdict| metrics(&verdict.metrics)));
        row
    });
    Ok(rows.collect())
}
