//! The `sandbox leaderboard` command.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::last;
use super::terminal::{BOLD, Terminal, styled};
use crate::domain::{Error, Flag, Result, show_deviation, show_score, text, units};
use crate::leaderboard::table::{Row, Table, markdown_text};
use crate::leaderboard::{self, Board, BoardTask, Cell, Entrant, Estimate, Measure, RankingOptions, rows};

const MAX_NOTE_CHARACTERS: usize = 1000;
/// With more entrants than this, and than there are tasks, the table of scores has a row for each entrant.
const MAX_ENTRANT_COLUMNS: usize = 8;
/// The columns of the ranking that a paper's table leaves out.
const NOT_IN_LATEX: [&str; 4] = ["IQM", "turns", "tokens", "time"];

#[derive(clap::Args)]
pub struct Arguments {
    /// Sweep directories, folders of runs, or single runs
    #[arg(required = true, value_name = "DIR", value_parser = last::parser())]
    dirs: Vec<PathBuf>,
    /// Print this in place of a terminal's table
    #[arg(long)]
    format: Option<Format>,
    /// Print a row for each of these in place of the ranking
    #[arg(long)]
    rows: Option<RowKind>,
    #[command(flatten)]
    ranking: RankingOptions,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Csv,
    Markdown,
    Latex,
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
    let board = leaderboard::build(&arguments.dirs, &arguments.ranking)?;
    let (table, notes) = match arguments.rows {
        Some(RowKind::Trials) => (rows::trials(&board), Vec::new()),
        Some(RowKind::Checkpoints) => rows::checkpoints(&board),
        None if format == Some(Format::Csv) => (rows::entrants(&board), notes(&board)),
        None => {
            terminal.result(&board, || match format {
                Some(Format::Latex) => latex(&board),
                Some(Format::Markdown) => markdown(&board),
                _ => page(&board, terminal),
            });
            return Ok(0);
        }
    };
    let print = |line: String| terminal.result(&(), || line);
    match format {
        Some(Format::Csv) => table.csv().try_for_each(|line| line.map(print))?,
        Some(Format::Markdown) => table.markdown().for_each(print),
        Some(Format::Latex) => table.latex().for_each(print),
        None if terminal.is_json() => terminal.json_list(table.objects()),
        None => table.aligned(terminal.width()).for_each(print),
    }
    for note in notes.into_iter().chain(problems(&board)) {
        terminal.note(text::one_line(&note, MAX_NOTE_CHARACTERS));
    }
    Ok(0)
}

/// Writes the ranking, the scores, the comparisons and the notes, for a terminal.
pub fn page(board: &Board, terminal: &Terminal) -> String {
    let tables =
        tables(board, &[]).map(|(title, table)| format!("{}\n{}\n", styled(BOLD, title), terminal.table(&table)));
    tables.chain(remarks(board).map(|remark| text::one_line(&remark, MAX_NOTE_CHARACTERS) + "\n")).collect()
}

fn markdown(board: &Board) -> String {
    let tables =
        tables(board, &[]).map(|(title, table)| format!("### {title}\n\n{}\n", String::from_iter(table.markdown())));
    tables.chain(remarks(board).map(|remark| format!("- {}\n", markdown_text(&remark)))).collect()
}

/// Writes the ranking and the scores as a `tabular` each, and the notes as comments.
fn latex(board: &Board) -> String {
    let tables = tables(board, &NOT_IN_LATEX).take(2);
    let tables = tables.map(|(title, table)| format!("% {title}\n{}\n", String::from_iter(table.latex())));
    let remarks = remarks(board).map(|remark| format!("% {}\n", text::one_line(&remark, MAX_NOTE_CHARACTERS)));
    ["% These tables need \\usepackage{booktabs}.\n".to_owned()].into_iter().chain(tables).chain(remarks).collect()
}

/// Returns the tables that have rows, each with its title. The ranking lacks the columns `left_out`.
fn tables(board: &Board, left_out: &[&str]) -> impl Iterator<Item = (&'static str, Table<'static>)> {
    let title = match board.ranked_by {
        Some(Measure::Mean) => "Ranking by mean normalised score",
        Some(Measure::MeanRank) => "Ranking by mean rank",
        None => "Entrants",
    };
    let row = |entrant| ranking_row(entrant).into_iter().filter(|(name, _)| !left_out.contains(&&**name)).collect();
    let tables = [
        (title, board.entrants.iter().map(row).collect::<Table<'static>>().with_keys(2)),
        ("Scores by task", scores(board)),
        ("Probability of improvement", comparisons(board)),
    ];
    tables
        .into_iter()
        .filter(|(_, table)| !table.is_empty())
        .map(|(title, table)| (title, table.without_empty_columns()))
}

fn remarks(board: &Board) -> impl Iterator<Item = String> {
    let has_interval = board.entrants.iter().any(|entrant| entrant.mean.is_some_and(|mean| mean.interval.is_some()));
    let key = has_interval.then(|| "A range in brackets is the 95% interval of that mean.".to_owned());
    key.into_iter().chain(notes(board)).chain(problems(board))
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
        ("rank", json!(entrant.show_rank())),
        (
            "entrant",
            json!(entrant.team_mark().map_or(entrant.name.clone(), |mark| format!("{} ({mark})", entrant.name))),
        ),
        ("mean", json!(entrant.mean.map(estimate))),
        ("public rank", json!(entrant.public.map(|public| public.show_rank()))),
        ("change", json!(entrant.public.and_then(|public| public.show_change()))),
        ("public mean", json!(entrant.public.and_then(|public| public.mean).map(short))),
        ("IQM", json!(entrant.iqm.map(estimate))),
        ("mean rank", json!(entrant.mean_rank.map(estimate))),
        ("pass@k", json!(passes.join(", "))),
        ("turns", json!(entrant.turns.map(|turns| format!("{turns:.1}")))),
        ("tokens", json!(entrant.tokens.map(|tokens| format!("{tokens:.0}")))),
        ("time", json!(time)),
        ("completed", json!(entrant.completed)),
        ("no entry", json!((entrant.no_entry > 0).then_some(entrant.no_entry))),
        ("lacks", json!((entrant.completed > 0).then(|| text::some_names(&entrant.lacks)))),
        ("not ranked", json!(counts(&entrant.not_ranked))),
        ("flags", json!(counts(&marks))),
    ];
    row.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

fn scores(board: &Board) -> Table<'static> {
    let anchors = |task: &BoardTask| [task.seed_score, task.reference_score].map(|score| json!(score.map(show_score)));
    let names = board.entrants.iter().map(|entrant| entrant.name.clone());
    let headings = ["seed", "reference"].map(String::from).into_iter().chain(names);
    let of_task = |task: &BoardTask| anchors(task).into_iter().chain(task.cells.iter().map(cell)).collect::<Vec<_>>();
    let (labels, scores): (Vec<_>, Vec<_>) = board.tasks.iter().map(|task| (task.label.clone(), of_task(task))).unzip();
    if board.entrants.len() > MAX_ENTRANT_COLUMNS.max(board.tasks.len()) {
        let row = |(at, heading): (usize, String)| {
            [json!(heading)].into_iter().chain(scores.iter().map(|of: &Vec<Value>| of[at].clone())).collect()
        };
        return Table::new(
            ["entrant".into()].into_iter().chain(labels).collect(),
            headings.enumerate().map(row).collect(),
        );
    }
    let rows = labels.iter().zip(scores).map(|(label, scores)| [json!(label)].into_iter().chain(scores).collect());
    Table::new(["task".into()].into_iter().chain(headings).collect(), rows.collect())
}

fn cell(cell: &Cell) -> Value {
    let (all, invalid) = (cell.scores.len(), cell.scores.iter().filter(|score| score.is_none()).count());
    let score = match cell.mean {
        _ if cell.no_entry => "no entry".into(),
        _ if all > 0 && invalid == all => "nothing valid".into(),
        mean => mean.map_or("-".into(), show_score),
    };
    let remarks = [
        cell.invalid_cause.map(|cause| cause.to_string()),
        cell.spread.map(|spread| format!("sd {}", show_score(spread.deviation))),
        cell.deviation.filter(|_| invalid < all).map(|deviation| format!("sd {}", show_deviation(deviation))),
        cell.public_score.map(|score| format!("public {}", show_score(score))),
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
        .with_keys(2)
}

fn estimate(Estimate { value, interval }: Estimate) -> String {
    interval.map_or(short(value), |[low, high]| format!("{} ({} to {})", short(value), short(low), short(high)))
}

fn short(value: f64) -> String {
    if value.abs() < 1e6 { format!("{value:.3}") } else { format!("{value:.3e}") }
}

fn counts(counts: &BTreeMap<impl Display, usize>) -> String {
    counts.iter().map(|(what, count)| format!("{count} {what}")).collect::<Vec<_>>().join(", ")
}
