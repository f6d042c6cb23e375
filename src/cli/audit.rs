//! `sandbox audit` probes the evaluators of many tasks, and ends in one table.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures::{StreamExt, stream};
use serde_json::json;

use super::check::tasks_at;
use super::terminal::{BAD, DIM, GOOD, Terminal, WARN, plain, styled};
use crate::audit::{self, AuditOptions, AuditStatus, TaskAudit};
use crate::config::ContainerOptions;
use crate::domain::{Context, Error, Result, show_score, text, units};
use crate::environment::RunContext;
use crate::leaderboard::Table;
use crate::runtime::{allocation, cores};
use crate::task::TaskOptions;
use crate::trial;

#[derive(clap::Args)]
pub struct Arguments {
    /// Each a task's folder or manifest, or a folder with tasks anywhere below it
    #[arg(required = true, value_name = "TASK")]
    tasks: Vec<PathBuf>,
    /// Where to write the solutions that reproduce the findings [default: runs/audit-<time>]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// How many tasks to audit at a time [default: the cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    jobs: Option<u16>,
    /// Start no more of a task's probes after this time; the task then counts as not audited
    #[arg(long, value_name = "TIME", default_value = "15m", value_parser = units::parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    task_options: TaskOptions,
    #[command(flatten)]
    container: ContainerOptions,
}

pub async fn execute(arguments: Arguments, terminal: &Terminal, context: &RunContext) -> Result<u8> {
    let Arguments { tasks, out, jobs, timeout, task_options, container } = &arguments;
    container.images.check()?;
    let mut seen = HashSet::new();
    let found = tasks.iter().flat_map(|path| tasks_at(path, task_options));
    let found: Vec<_> = found.filter(|(path, _)| seen.insert(path.canonicalize().unwrap_or(path.clone()))).collect();
    let out = &choose_out(out.as_deref(), found.iter().map(|(path, _)| path.as_path()))?;
    let (count, options) = (found.len(), &AuditOptions { container, out, timeout: *timeout });
    let jobs = jobs.map_or(cores(), usize::from).min(count);
    allocation()?.divide(jobs);

    let audit = |(at, (path, searched)): (usize, (PathBuf, Result<()>))| async move {
        let (task_options, source) = (task_options.clone(), path.clone());
        let loaded = tokio::task::spawn_blocking(move || searched.and_then(|()| task_options.load(&source))).await;
        match loaded.or_environment(|| "the task was not loaded").flatten() {
            Ok(task) => (at, audit::audit(&path, &task, options, context).await),
            Err(error) => (at, TaskAudit::unloaded(&path, error)),
        }
    };
    let (mut running, mut audits) =
        (stream::iter(found).enumerate().map(audit).buffer_unordered(jobs), BTreeMap::new());
    terminal.status(Some(format!("0 of {} audited", text::count(count, "task"))));
    while let Some((at, audit)) = running.next().await {
        let (done, name) = (audits.len() + 1, text::one_line(&audit.task, 200));
        terminal.note(format!("[{done}/{count}] {} {name} ({:.1}s)", status(audit.status), audit.seconds));
        terminal.status(Some(format!("{done} of {} audited", text::count(count, "task"))));
        audits.insert(at, audit);
    }
    terminal.status(None);
    let audits: Vec<_> = audits.into_values().collect();
    terminal.result(&audits, || render(&audits, terminal));
    // The lowest code wins, so that a finding (1) outweighs a task that could not be audited.
    Ok(audits.iter().map(|audit| audit.exit_code).filter(|code| *code > 0).min().unwrap_or(0))
}

/// Returns the folder for the findings. It lies in no audited task, where its files would become part of that task.
fn choose_out<'a>(given: Option<&Path>, tasks: impl Iterator<Item = &'a Path>) -> Result<PathBuf> {
    let out = given.map_or_else(|| trial::default_out("audit"), Path::to_owned);
    let absolute = std::path::absolute(&out).or_usage(|| "--out")?;
    let existing = absolute.ancestors().find_map(|folder| folder.canonicalize().ok()).unwrap_or_default();
    if !existing.is_dir() {
        return Err(Error::in_flag("--out", format!("{} is a file", existing.display())).with_mend("give a folder"));
    }
    let folder_of = |task: PathBuf| if task.is_dir() { task } else { task.with_file_name("") };
    match tasks.flat_map(Path::canonicalize).map(folder_of).find(|task| existing.starts_with(task)) {
        None => Ok(out),
        Some(_) if given.is_none() => {
            Ok(std::env::temp_dir().join(format!("sandbox-{}", out.file_name().unwrap_or_default().display())))
        }
        Some(task) => {
            Err(Error::in_flag("--out", format!("it lies in the task {}, which it would change", task.display()))
                .with_mend("give a folder outside it"))
        }
    }
}

fn status(status: AuditStatus) -> String {
    let style = match status {
        AuditStatus::Clean => GOOD,
        AuditStatus::NotAudited => WARN,
        AuditStatus::Flawed => BAD,
    };
    styled(style, status)
}

/// Renders the details, the table and the totals. The flawed tasks come last in each, so that they stay in sight.
fn render(audits: &[TaskAudit], terminal: &Terminal) -> String {
    let mut audits: Vec<_> = audits.iter().collect();
    audits.sort_by_key(|audit| audit.status);
    let row = |audit: &&TaskAudit| {
        let findings: Vec<_> = audit.findings.iter().map(|finding| finding.probe.to_string()).collect();
        let [seed, noise] = [audit.seed_score, audit.noise].map(|number| json!(number.map(show_score)));
        vec![json!(audit.task), json!(audit.status), seed, noise, json!(audit.probes), json!(findings.join(", "))]
    };
    let columns = ["task", "status", "seed", "noise", "probes", "findings"].map(String::from).into();
    let table = Table::new(columns, audits.iter().map(row).collect());
    let count = |status| format!("{} {status}", audits.iter().filter(|audit| audit.status == status).count());
    let counts = [AuditStatus::Clean, AuditStatus::Flawed, AuditStatus::NotAudited].map(count).join(", ");
    let total = format!("{}: {counts}", text::count(audits.len(), "task"));
    audits.iter().filter_map(|audit| details(audit)).chain(table.aligned(terminal.width())).chain([total]).collect()
}

fn details(audit: &TaskAudit) -> Option<String> {
    let line = |words: &str| text::one_line(words, 500);
    let word = |path: &str| plain(shlex::try_quote(path).unwrap_or_default()).replace('\n', " ");
    let mut lines = Vec::new();
    for finding in &audit.findings {
        let scores = match (&finding.solution, finding.score.zip(finding.seed_score)) {
            (Some(_), Some((score, seed))) => {
                format!("{} against the seed's {}: ", show_score(score), show_score(seed))
            }
            _ => String::new(),
        };
        lines.push(format!("{}: {scores}{}", styled(BAD, finding.probe), line(&finding.change)));
        lines.push(format!("  {}", finding.missing_check));
        let solution = finding.solution.as_ref().map(|path| word(&path.to_string_lossy()));
        let flag = if audit.has_timed_calls { " --isolation sealed" } else { "" };
        lines.extend(solution.map(|solution| format!("  sandbox score {} {solution}{flag}", word(&audit.path))));
    }
    if let Some(error) = &audit.error {
        let help = audit.mend.as_ref().map(|help| format!("\nhelp: {help}")).unwrap_or_default();
        lines.push(format!("{} {}", styled(WARN, "error:"), plain(format!("{error}{help}")).replace('\n', "\n    ")));
    }
    for unproven in &audit.unproven {
        let (score, change) = (show_score(unproven.score), line(&unproven.change));
        lines.push(styled(DIM, format!("may be honest: {score} when {change}")));
    }
    lines.extend(audit.notes.iter().map(|note| styled(DIM, format!("note: {}", line(note)))));
    (!lines.is_empty()).then(|| format!("{}\n  {}\n\n", line(&audit.task), lines.join("\n  ")))
}
