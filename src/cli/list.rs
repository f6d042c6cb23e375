//! The `sandbox list` command.

use std::path::PathBuf;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::last;
use super::terminal::{DIM, Terminal, styled};
use crate::domain::{Flag, Result, Status, show_score};
use crate::leaderboard::names::shorten;
use crate::leaderboard::{ListedRun, Table};

const MAX_NAME_CHARACTERS: usize = 32;

#[derive(clap::Args)]
pub struct Arguments {
    /// Where to look, at any depth [default: the current folder]
    dir: Option<PathBuf>,
    /// Show only the newest N runs
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
}

pub fn execute(arguments: &Arguments, terminal: &Terminal) -> Result<u8> {
    let all = last::runs(arguments.dir.as_deref())?;
    let runs = all.iter().take(arguments.limit.unwrap_or(usize::MAX));
    if terminal.is_json() {
        terminal.json_list(runs.map(object));
    } else if all.is_empty() {
        terminal.note(styled(DIM, "There is no run here; `sandbox run TASK` makes one."));
    } else {
        let columns = ["run", "task", "agent", "status", "score", "age"].map(String::from).into();
        let table = Table::new(columns, runs.map(|run| row(run).map(Value::from).into()).collect());
        terminal.result(&(), || terminal.table(&table));
    }
    Ok(0)
}

/// Returns a run's summary, with its present place.
fn object(run: &ListedRun) -> Value {
    let mut object = match &run.summary {
        Ok(summary) => json!(summary),
        Err(why) => json!({"status": "unreadable", "error": why}),
    };
    object["run_dir"] = json!(run.dir.to_string_lossy());
    object
}

fn row(run: &ListedRun) -> [String; 6] {
    let dir = run.dir.to_string_lossy().into_owned();
    let Ok(summary) = &run.summary else {
        return [dir, String::new(), String::new(), "unreadable".into(), String::new(), String::new()];
    };
    let score = match (summary.status, summary.best_score) {
        (Status::Completed, _) => summary.describe_result(),
        (Status::Running, Some(best)) => format!("{} so far", show_score(best)),
        _ => "-".into(),
    };
    let marks = [(summary.has(Flag::Crashed), " (crashed)"), (summary.has(Flag::Scripted), " (scripted)")];
    let marks: String = marks.iter().filter(|(applies, _)| *applies).map(|(_, mark)| *mark).collect();
    let [task, agent] = [&summary.task, &run.entrant().unwrap_or_default()].map(|it| shorten(it, MAX_NAME_CHARACTERS));
    [dir, task, agent, format!("{}{marks}", summary.status), score, run.started_at().map(age).unwrap_or_default()]
}

/// Writes the time since `start` in its largest whole unit.
fn age(start: Timestamp) -> String {
    let seconds = Timestamp::now().duration_since(start).as_secs().max(0);
    let (size, unit) =
        [(86_400, "d"), (3600, "h"), (60, "m")].into_iter().find(|(size, _)| seconds >= *size).unwrap_or((1, "s"));
    format!("{}{unit}", seconds / size)
}
