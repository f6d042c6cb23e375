//! `sandbox check`, which validates tasks with no engine, and lists what each needs.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use futures::{StreamExt, stream};
use serde::Serialize;

use super::terminal::{BAD, DIM, GOOD, Terminal, plain, styled};
use crate::domain::{Context, Format, Grant, Need, Result, Task, text};
use crate::task::{self, TaskOptions};

#[derive(clap::Args)]
pub struct Arguments {
    /// Each a task's folder or manifest, or a folder with tasks anywhere below it
    #[arg(required = true, value_name = "TASK")]
    tasks: Vec<PathBuf>,
    #[command(flatten)]
    task_options: TaskOptions,
}

/// The result for one task, as `--json` prints it. A faulty task has only its path, its error and the help.
#[derive(Default, Serialize)]
struct CheckResult {
    path: String,
    ok: bool,
    error: Option<String>,
    mend: Option<String>,
    task: Option<String>,
    format: Option<Format>,
    task_hash: Option<String>,
    needs: Option<BTreeMap<Need, String>>,
    grants: Option<Vec<Grant>>,
}

pub async fn execute(Arguments { tasks, task_options }: Arguments, terminal: &Terminal) -> Result<u8> {
    let mut seen = HashSet::new();
    let found = tasks.iter().flat_map(|path| tasks_at(path, &task_options));
    let found: Vec<_> = found.filter(|(path, _)| seen.insert(path.clone())).collect();
    let loads = stream::iter(found).map(|(path, searched)| {
        let task_options = task_options.clone();
        let span = tracing::Span::current();
        let check =
            move || CheckResult::of(&path, searched.and_then(|()| task_options.load(&path)).and_then(can_score));
        tokio::task::spawn_blocking(move || span.in_scope(check))
    });
    // Each core gets several loads, so that one large task holds up few others.
    let concurrency = 4 * crate::runtime::cores();
    let checked: Result<Vec<_>, _> = loads.buffered(concurrency).collect::<Vec<_>>().await.into_iter().collect();
    let checked = checked.or_environment(|| "the check of a task did not finish")?;
    terminal.result(&checked, || render(&checked));
    Ok(u8::from(checked.iter().any(|task| !task.ok)))
}

/// Returns the tasks at or below `path`, or the error of searching it. A path with no task below it is taken for a
/// task, so that loading it says what is missing.
pub(super) fn tasks_at(path: &Path, task_options: &TaskOptions) -> Vec<(PathBuf, Result<()>)> {
    let is_named = task_options.program.is_some() || task_options.evaluator.is_some();
    match (path.is_dir() && !is_named).then(|| task::find(path)) {
        Some(Ok(found)) if !found.is_empty() => found.into_iter().map(|path| (path, Ok(()))).collect(),
        Some(Err(error)) => vec![(path.to_owned(), Err(error))],
        _ => vec![(path.to_owned(), Ok(()))],
    }
}

/// Refuses a task that loads, but whose scorer would not.
fn can_score(task: Task) -> Result<Task> {
    task.inferred.outer_modules.values().next().cloned().map_or(Ok(task), Err)
}

impl CheckResult {
    fn of(path: &Path, loaded: Result<Task>) -> Self {
        let blank = Self { path: path.to_string_lossy().into_owned(), ..Self::default() };
        match loaded {
            Ok(task) => Self {
                ok: true,
                needs: Some(Need::of(&task)),
                grants: Some(Need::grants_of(&task)),
                format: Some(task.format),
                task: Some(task.name),
                task_hash: Some(task.hash),
                ..blank
            },
            Err(error) => Self { error: Some(error.cause().into()), mend: error.mend().map(Into::into), ..blank },
        }
    }

    fn render(&self) -> String {
        let path = text::one_line(&self.path, 1000);
        if let Some(error) = &self.error {
            let help = self.mend.as_ref().map(|help| format!("\nhelp: {help}")).unwrap_or_default();
            let fault = plain(format!("\n{error}{help}")).replace('\n', "\n        ");
            return format!("{}  {path}{fault}", styled(BAD, "faulty"));
        }
        let needs = self.needs.iter().flatten().map(|(need, what)| format!("{need} ({})", text::one_line(what, 200)));
        let grants = self.grants.iter().flatten().map(ToString::to_string).collect::<Vec<_>>().join(",");
        let needs: Vec<_> = needs.chain((!grants.is_empty()).then(|| format!("--grant {grants}"))).collect();
        let needs = (!needs.is_empty()).then(|| styled(DIM, format!("  needs {}", needs.join(", "))));
        format!("{}      {path}{}", styled(GOOD, "ok"), needs.unwrap_or_default())
    }
}

/// Renders the results and their totals. The faulty tasks come last, so that they stay in sight after a long list.
fn render(checked: &[CheckResult]) -> String {
    let (valid, faulty): (Vec<_>, Vec<_>) = checked.iter().partition(|task| task.ok);
    let mut counts = BTreeMap::new();
    for (need, _) in valid.iter().flat_map(|task| task.needs.iter().flatten()) {
        *counts.entry(need).or_insert(0) += 1;
    }
    let counts: Vec<_> = counts.iter().map(|(need, count)| format!("{need} {count}")).collect();
    let needs = if counts.is_empty() { String::new() } else { format!("; needs: {}", counts.join(", ")) };
    let total = format!("{} ok, {} faulty{needs}", valid.len(), faulty.len());
    valid.iter().chain(&faulty).map(|task| task.render()).chain([total]).collect::<Vec<_>>().join("\n")
}
