//! The loader for pi-autoresearch's files, which make their git repository a task.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::folder::Folder;
use super::manifest::Manifest;
use super::native::{self, Draft};
use super::overrides::Overrides;
use super::proposal::{self, Wishes};
use super::yaml::Document;
use super::{repository, text};
use crate::domain::{BenchSteps, Context, Direction, Error, Format, Result, Task};

/// The names of the files, from the repository's root.
pub struct Layout {
    measure: &'static str,
    checks: &'static str,
    prompt: &'static str,
    log: &'static str,
    config: &'static str,
}

const LAYOUTS: [Layout; 2] = [
    Layout {
        measure: ".auto/measure.sh",
        checks: ".auto/checks.sh",
        prompt: ".auto/prompt.md",
        log: ".auto/log.jsonl",
        config: ".auto/config.json",
    },
    Layout {
        measure: "autoresearch.sh",
        checks: "autoresearch.checks.sh",
        prompt: "autoresearch.md",
        log: "autoresearch.jsonl",
        config: "autoresearch.config.json",
    },
];

/// The log's line that names the main metric.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Goal {
    metric_name: String,
    best_direction: Option<String>,
}

pub fn layout_of(root: &Path) -> Option<&'static Layout> {
    LAYOUTS.iter().find(|layout| root.join(layout.measure).is_file())
}

pub fn load(root: PathBuf, overrides: &Overrides) -> Result<Task> {
    let fault = |cause: String, help: &str| Error::usage(cause).with_mend(help).about(text::show_path(&root));
    let layout = layout_of(&root).ok_or_else(|| fault(format!("there is no {}", LAYOUTS[0].measure), "write it"))?;
    refuse_other_folder(&root.join(layout.config))?;
    let revision = overrides.manifest.revision.as_deref().unwrap_or("HEAD");
    let tracked = repository::load(&root, revision, &root)?.files;
    let scripts: Vec<_> = [layout.measure, layout.checks].into_iter().filter(|name| root.join(name).exists()).collect();
    if let Some(name) = scripts.iter().find(|name| !tracked.contains_key(**name)) {
        return Err(fault(format!("{name} is not committed"), "commit it, since the task is the last commit"));
    }
    // The checks follow the measurement, and their output must not pass for a part of it.
    let checks = format!(r#" && {{ out=$(bash {} 2>&1) || {{ echo "$out"; false; }}; }}"#, layout.checks);
    let bench = format!("bash {}{}", layout.measure, if scripts.len() > 1 { &checks } else { "" });

    let (overrides, named) = overrides.without_metric();
    let goal = last_goal(&root.join(layout.log))?;
    let given = overrides.manifest.scorer.as_ref().and_then(|keys| keys.direction);
    let logged = goal.as_ref().filter(|goal| named.as_ref().is_none_or(|name| *name == goal.metric_name));
    let logged = logged.map(|goal| match goal.best_direction.as_deref() {
        Some("higher") => Direction::Maximize,
        _ => Direction::Minimize,
    });
    let (metric, direction) = named.or(goal.map(|goal| goal.metric_name)).zip(given.or(logged)).ok_or_else(|| {
        let help = "give them, as with --set scorer.metric=total_ms --set scorer.direction=minimize";
        fault(format!("{} does not name the metric and its direction", layout.log), help)
    })?;
    let pattern = format!(r"(?m)^METRIC\s+{}=(\S+)\s*$", regex::escape(&metric));
    let steps = BenchSteps { build: None, test: None, bench };
    let wishes = Wishes { steps, pattern: Some(pattern), protected: scripts.into_iter().map(Into::into).collect() };
    let document = Document::of_text(&text::show_path(&root), &proposal::propose(&root, revision, &wishes)?.manifest);
    let mut manifest: Manifest = document.parse()?;
    manifest.description = Some(text::read(&root.join(layout.prompt))?);
    manifest.scorer.get_or_insert_default().direction = Some(direction);
    let dockerfile = root.join("Dockerfile");
    let folder = Folder::list_without(&root, &root, &|path| path != dockerfile)?;
    let task = native::build(Draft { manifest, folder, source: root, document, aliases: &[] }, &overrides)?;
    Ok(Task { format: Format::PiAutoresearch, ..task })
}

fn refuse_other_folder(config: &Path) -> Result<()> {
    let keys: Value = if config.exists() { Document::read(config)?.parse()? } else { Value::Null };
    match keys["workingDir"].as_str().filter(|folder| !matches!(*folder, "" | "." | "./")) {
        Some(folder) => Err(Error::usage(format!("{}: `workingDir` moves the work", text::show_path(config)))
            .with_mend(format!("give {} as the task", text::show_path(folder.as_ref())))),
        None => Ok(()),
    }
}

/// Reads the log line by line, since a long search makes it large. A search that was killed leaves half a line.
fn last_goal(log: &Path) -> Result<Option<Goal>> {
    if !log.exists() {
        return Ok(None);
    }
    let cannot_read = || format!("cannot read {}", text::show_path(log));
    let mut goal = None;
    for line in BufReader::new(File::open(log).or_usage(cannot_read)?).split(b'\n') {
        let line = line.or_usage(cannot_read)?;
        goal = serde_json::from_str(&crate::domain::text::decode_lossy(&line)).ok().or(goal);
    }
    Ok(goal)
}
