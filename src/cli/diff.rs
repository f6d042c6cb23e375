//! The `sandbox diff` command.

use std::path::PathBuf;

use serde_json::Value;

use super::last;
use super::terminal::{ADDED, BOLD, DIM, REMOVED, Terminal, WARN, plain, styled};
use crate::domain::{Result, show_score, text, units};
use crate::leaderboard::Table;
use crate::leaderboard::names::shorten;
use crate::record::Summary;
use crate::report::comparison::{self, Comparison, DiffLine};

const MAX_VALUE_CHARACTERS: usize = 64;

#[derive(clap::Args)]
pub struct Arguments {
    /// A run directory, or `last`
    #[arg(value_name = "RUN", value_parser = last::parser())]
    first: PathBuf,
    /// The run to compare it with [default: compare the first with its own seed]
    #[arg(value_name = "OTHER", value_parser = last::parser())]
    second: Option<PathBuf>,
}

pub fn execute(arguments: &Arguments, terminal: &Terminal) -> Result<u8> {
    let comparison = comparison::compare(&arguments.first, arguments.second.as_deref())?;
    terminal.result(&comparison, || {
        let runs = comparison.runs.iter().zip(["A", "B"]);
        let names: String =
            runs.map(|(run, name)| plain(format!("{name}: {}", run.run_dir.display())) + "\n").collect();
        [names, settings(&comparison, terminal), scores(&comparison.runs, terminal), code(&comparison)].concat()
    });
    Ok(0)
}

fn section(title: &str, body: String) -> String {
    format!("\n{}\n{body}", styled(BOLD, title))
}

fn table(rows: impl Iterator<Item = (String, Vec<String>)>, runs: usize, terminal: &Terminal) -> String {
    let rows = rows.map(|(name, values)| [name].into_iter().chain(values).map(Value::from).collect());
    terminal.table(&Table::new(["", "A", "B"].map(String::from).into_iter().take(runs + 1).collect(), rows.collect()))
}

fn settings(comparison: &Comparison, terminal: &Terminal) -> String {
    let show = |value: &Value| match value {
        Value::Null => "-".into(),
        Value::String(content) => shorten(content, MAX_VALUE_CHARACTERS),
        other => shorten(&other.to_string(), MAX_VALUE_CHARACTERS),
    };
    let rows = comparison.settings.iter().map(|(name, values)| (name.clone(), values.iter().map(show).collect()));
    match (comparison.runs.len(), comparison.settings.is_empty()) {
        (1, _) => String::new(),
        (_, true) => section("Settings", "They are the same.\n".into()),
        (_, false) => section("Settings that differ", table(rows, 2, terminal)),
    }
}

fn scores(runs: &[Summary], terminal: &Terminal) -> String {
    type Row = (&'static str, fn(&Summary) -> Option<String>);
    let rows: [Row; 10] = [
        ("status", |run| Some(run.status.to_string())),
        ("ending", |run| run.ending().map(|ending| shorten(&ending, MAX_VALUE_CHARACTERS))),
        ("seed", |run| run.baseline_score.map(show_score)),
        ("final score", |run| Some(run.describe_result())),
        ("better is", |run| (!run.direction.is_default()).then(|| run.direction.comparative().into())),
        ("improvement", Summary::describe_improvement),
        ("checkpoints", |run| Some(run.checkpoints_scored.to_string())),
        ("turns", |run| run.actual_turns.map(|turns| turns.to_string())),
        ("agent's time", |run| units::duration_of(run.agent_seconds).map(units::show_duration)),
        ("flags", |run| (!run.flags.is_empty()).then(|| run.flag_names(", "))),
    ];
    let rows = rows.into_iter().filter(|(_, value)| runs.iter().any(|run| value(run).is_some()));
    let rows =
        rows.map(|(name, value)| (name.into(), runs.iter().map(|run| value(run).unwrap_or("-".into())).collect()));
    let warning = match runs {
        [a, b] if a.task_hash != b.task_hash => "The tasks differ, so the scores may not be comparable.\n",
        [a, b] if a.timed && a.cpu_model != b.cpu_model => "The processors differ, so the times are not comparable.\n",
        _ => "",
    };
    section("Scores", table(rows, runs.len(), terminal) + &styled(WARN, warning))
}

fn code(comparison: &Comparison) -> String {
    let (Some(diff), [Some(old), Some(new)]) = (&comparison.diff, comparison.checkpoints) else {
        return section(
            "Code",
            "There is none to compare: a run has no valid version, or is of a Harbor task.\n".into(),
        );
    };
    let name = |run: &str, number: u32| match number {
        0 => format!("{run}'s seed"),
        _ => format!("{run}'s checkpoint {number}"),
    };
    let sides = format!("from {} to {}", name("A", old), name(if comparison.runs.len() == 1 { "A" } else { "B" }, new));
    let lines = diff.lines.items.iter().map(|(kind, line)| match kind {
        DiffLine::Heading => styled(DIM, line),
        DiffLine::Added => styled(ADDED, format!("+{line}")),
        DiffLine::Removed => styled(REMOVED, format!("-{line}")),
        DiffLine::Unchanged => plain(format!(" {line}")),
    });
    let remark = match (diff.lines.items.len(), diff.lines.omitted) {
        (0, 0) => Some("It is the same.".into()),
        (_, 0) => None,
        (_, omitted) => Some(format!("Not shown: {}.", text::count(omitted, "more line"))),
    };
    let subject = if comparison.is_of_patches { "The two patches" } else { "Code" };
    section(&format!("{subject}, {sides}"), lines.chain(remark).collect::<Vec<_>>().join("\n"))
}
