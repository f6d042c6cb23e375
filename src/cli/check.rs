//! `sandbox check`.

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
    reading: TaskOptions,
}

/// Of a faulty task, only the path and the fault are known.
#[derive(Default, Serialize)]
struct Checked {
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

pub async fn execute(Arguments { tasks, reading }: Arguments, terminal: &Terminal) -> Result<u8> {
    let mut seen = HashSet::new();
    let found = tasks.iter().flat_map(|path| tasks_at(path, &reading));
    let found: Vec<_> = found.filter(|(path, _)| seen.insert(path.clone())).collect();
    let loads = stream::iter(found).map(|(path, searched)| {
        let reading = reading.clone();
        tokio::task::spawn_blocking(move || Checked::of(&path, searched.and_then(|()| reading.load(&path))))
    });
    // Several for each core, so that one large task holds up few others.
    let at_once = 4 * crate::runtime::cores();
    let checked: Result<Vec<_>, _> = loads.buffered(at_once).collect::<Vec<_>>().await.into_iter().collect();
    let checked = checked.or_environment(|| "a check was cut short")?;
    terminal.result(&checked, || words(&checked));
    Ok(u8::from(checked.iter().any(|task| !task.ok)))
}

/// A path with no task below it is taken for one, so that loading it says what is missing.
fn tasks_at(path: &Path, reading: &TaskOptions) -> Vec<(PathBuf, Result<()>)> {
    let is_named = reading.program.is_some() || reading.evaluator.is_some();
    match (path.is_dir() && !is_named).then(|| task::find(path)) {
        Some(Ok(found)) if !found.is_empty() => found.into_iter().map(|path| (path, Ok(()))).collect(),
        Some(Err(error)) => vec![(path.to_owned(), Err(error))],
        _ => vec![(path.to_owned(), Ok(()))],
    }
}

impl Checked {
    fn of(path: &Path, loaded: Result<Task>) -> Self {
        let unknown = Self { path: path.to_string_lossy().into_owned(), ..Self::default() };
        match loaded {
            Ok(task) => Self {
                ok: true,
                needs: Some(Need::of(&task)),
                grants: Some(Need::grants_of(&task)),
                format: Some(task.format),
                task: Some(task.name),
                task_hash: Some(task.hash),
                ..unknown
            },
            Err(error) => Self { error: Some(error.cause().into()), mend: error.mend().map(Into::into), ..unknown },
        }
    }

    fn words(&self) -> String {
        let path = text::one_line(&self.path, 1000);
        if let Some(error) = &self.error {
            let mend = self.mend.iter().map(|mend| format!("\nhelp: {mend}")).collect::<String>();
            let fault = plain(format!("\n{error}{mend}")).replace('\n', "\n        ");
            return format!("{}  {path}{fault}", styled(BAD, "faulty"));
        }
        let needs = self.needs.iter().flatten().map(|(need, what)| format!("{need} ({})", text::one_line(what, 200)));
        let grants = self.grants.iter().flatten().map(ToString::to_string).collect::<Vec<_>>().join(",");
        let needs: Vec<_> = needs.chain((!grants.is_empty()).then(|| format!("--grant {grants}"))).collect();
        let needs = (!needs.is_empty()).then(|| styled(DIM, format!("  needs {}", needs.join(", "))));
        format!("{}      {path}{}", styled(GOOD, "ok"), needs.unwrap_or_default())
    }
}

/// The faults come last, where a long list leaves them in sight.
fn words(checked: &[Checked]) -> String {
    let (sound, faulty): (Vec<_>, Vec<_>) = checked.iter().partition(|task| task.ok);
    let mut counts = BTreeMap::new();
    for (need, _) in sound.iter().flat_map(|task| task.needs.iter().flatten()) {
        *counts.entry(need).or_insert(0) += 1;
    }
    let counts: Vec<_> = counts.iter().map(|(need, count)| format!("{need} {count}")).collect();
    let needs = if counts.is_empty() { String::new() } else { format!("; needs: {}", counts.join(", ")) };
    let total = format!("{} ok, {} faulty{needs}", sound.len(), faulty.len());
    sound.iter().chain(&faulty).map(|task| task.words()).chain([total]).collect::<Vec<_>>().join("\n")
}
