//! The `sandbox leaderboard` command.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::terminal::{BOLD, Terminal, styled};
use crate::domain::{Error, Flag, Result, show_score, text, units};
use crate::leaderboard::table::{Row, Table, markdown_text};
use crate::leaderboard::{self, Board, Cell, Entrant, Estimate, Measure, RankingOptions, rows};

const MAX_NOTE_CHARACTERS: usize = 1000;

#[derive(clap::Args)]
pub struct Arguments {
    /// Sweep directories, folders of runs, or single runs
    #[arg(required = true, value_name = "DIR")]
    dirs: Vec<PathBuf>,
    /// Print this in place of a terminal's table
    #[arg(long)]
    format: Option<Format>,
    /// Print a row for each of these in place of the ranking
    #[arg(long)]
    rows: Option<RowKind>,
    /// Rank no score whose isolation was weaker than sealed
    #[arg(long)]
    require_sealed: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Csv,
    Markdown,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum RowKind {
    Trials,
    Checkpoints,
}

pub fn execute(arguments: &Arguments, terminal: &Terminal) -> Result<u8> {
    let format = arguments.format;
    if format.is_some() && terminal.is_json() {
        return Err(Error::usage("--json and --format each choose the output").with_mend("give one of them"));
    }
    let board = leaderboard::build(&arguments.dirs, RankingOptions { require_sealed: arguments.require_sealed })?;
    let (table, notes) = match arguments.rows {
        Some(RowKind::Trials) => (rows::trials(&board), Vec::new()),
        Some(RowKind::Checkpoints) => rows::checkpoints(&board),
        None if format == Some(Format::Csv) => (rows::entrants(&board), notes(&board)),
        None => {
            terminal.result(&board, || page(&board, format == Some(Format::Markdown)));
            return Ok(0);
        }
    };
    let print = |line: String| terminal.result(&(), || line);
    match format {
        Some(Format::Csv) => table.csv().try_for_each(|line| line.map(print))?,
        Some(Format::Markdown) => table.markdown().for_each(print),
        None if terminal.is_json() => terminal.json_list(table.objects()),
        None => table.aligned().for_each(print),
    }
    for note in notes.into_iter().chain(problems(&board)) {
        terminal.note(text::one_line(&note, MAX_NOTE_CHARACTERS));
    }
    Ok(0)
}

/// Writes the ranking, the scores, the comparisons and the notes, for a terminal or as Markdown.
fn page(board: &Board, is_markdown: bool) -> String {
    let title = match board.ranked_by {
        Some(Measure::Mean) => "Ranking by mean normalised score",
        Some(Measure::MeanRank) => "Ranking by mean rank",
        None => "Entrants",
    };
    let sections = [
        (title, board.entrants.iter().map(ranking_row).collect::<Table<'static>>()),
        ("Scores by task", scores(board)),
        ("Probability of improvement", comparisons(board)),
    ];
    let mut page = String::new();
    for (title, table) in sections.into_iter().filter(|(_, table): &(_, Table)| !table.is_empty()) {
        let table = table.without_empty_columns();
        page += &if is_markdown {
            format!("### {title}\n\n{}\n", table.markdown().collect::<String>())
        } else {
            format!("{}\n{}\n", styled(BOLD, title), table.aligned().collect::<String>())
        };
    }
    let has_interval = board.entrants.iter().any(|entrant| entrant.mean.is_some_and(|mean| mean.interval.is_some()));
    let key = has_interval.then(|| "A range in brackets is the 95% interval of that mean.".to_owned());
    for note in key.into_iter().chain(notes(board)).chain(problems(board)) {
        page += &if is_markdown {
            format!("- {}\n", markdown_text(&note))
        } else {
            text::one_line(&note, MAX_NOTE_CHARACTERS) + "\n"
        };
    }
    page
}

fn notes(board: &Board) -> Vec<String> {
    let left_out: Vec<_> = board.tasks.iter().filter(|task| !task.in_totals).map(|task| task.label.as_str()).collect();
    let left_out = (!left_out.is_empty())
        .then(|| format!("Not in the totals, since not every entrant completed them: {}.", left_out.join("; ")));
    board.notes.iter().cloned().chain(left_out).collect()
}

fn problems(board: &Board) -> impl Iterator<Item = String> {
    board.problems.iter().map(|problem| format!("{}: {}: {}", problem.cause, problem.path, problem.detail))
}

fn ranking_row(entrant: &Entrant) -> Row {
    let rank = entrant.rank.map_or("-".into(), |rank| format!("{rank}{}", if entrant.tied { "=" } else { "" }));
    let passes = entrant.pass_at_k.iter().zip(1..).filter(|(_, k)| [1, entrant.pass_at_k.len()].contains(k));
    let passes: Vec<_> = passes.map(|(share, k)| format!("k={k}: {share:.3}")).collect();
    let time = entrant.agent_seconds.and_then(|seconds| match seconds {
        ..60.0 => Some(format!("{seconds:.1}s")),
        _ => units::duration_of(seconds.round()).map(units::show_duration),
    });
    let mut marks: BTreeMap<_, _> = entrant.flags.iter().map(|(flag, count)| (flag.to_string(), *count)).collect();
    if entrant.scripted {
        marks.entry(Flag::Scripted.to_string()).or_insert(entrant.completed);
    }
    let row = [
        ("rank", json!(rank)),
        (
            "entrant",
            json!(entrant.team_mark().map_or(entrant.name.clone(), |mark| format!("{} ({mark})", entrant.name))),
        ),
        ("mean", json!(entrant.mean.map(estimate))),
        ("IQM", json!(entrant.iqm.map(estimate))),
        ("mean rank", json!(entrant.mean_rank.map(estimate))),
        ("pass@k", json!(passes.join(", "))),
        ("turns", json!(entrant.turns.map(|turns| format!("{turns:.1}")))),
        ("tokens", json!(entrant.tokens.map(|tokens| format!("{tokens:.0}")))),
        ("time", json!(time)),
        ("completed", json!(entrant.completed)),
        ("not ranked", json!(counts(&entrant.not_ranked))),
        ("flags", json!(counts(&marks))),
    ];
    row.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

fn scores(board: &Board) -> Table<'static> {
    let names = board.entrants.iter().map(|entrant| entrant.name.clone());
    let rows = board.tasks.iter().map(|task| {
        let anchors = [task.seed_score, task.reference_score].map(|score| json!(score.map(show_score)));
        [json!(task.label)].into_iter().chain(anchors).chain(task.cells.iter().map(cell)).collect()
    });
    Table::new(["task", "seed", "reference"].map(String::from).into_iter().chain(names).collect(), rows.collect())
}

fn cell(cell: &Cell) -> Value {
    let (all, invalid) = (cell.scores.len(), cell.scores.iter().filter(|score| score.is_none()).count());
    let score =
        cell.mean.map_or("-".into(), |mean| if invalid == all { "nothing valid".into() } else { show_score(mean) });
    let remarks = [
        (all > 1).then(|| format!("n={all}")),
        (1..all).contains(&invalid).then(|| format!("{invalid} nothing valid")),
        (!cell.not_ranked.is_empty()).then(|| counts(&cell.not_ranked)),
    ];
    let remarks: Vec<_> = remarks.into_iter().flatten().collect();
    json!(if remarks.is_empty() { score } else { format!("{score} ({})", remarks.join(", ")) })
}

fn comparisons(board: &Board) -> Table<'static> {
    let rows = board.comparisons.iter().map(|pair| {
        let probability = estimate(pair.probability_of_improvement);
        vec![json!(pair.entrant), json!(pair.other), json!(probability), json!(pair.clearly_ahead.then_some("yes"))]
    });
    Table::new(["entrant", "over", "probability", "clearly ahead"].map(String::from).into(), rows.collect())
}

fn estimate(Estimate { value, interval }: Estimate) -> String {
    let short = |value: f64| if value.abs() < 1e6 { format!("{value:.3}") } else { format!("{value:.3e}") };
    interval.map_or(short(value), |[low, high]| format!("{} ({} to {})", short(value), short(low), short(high)))
}

fn counts(counts: &BTreeMap<impl Display, usize>) -> String {
    counts.iter().map(|(what, count)| format!("{count} {what}")).collect::<Vec<_>>().join(", ")
}
