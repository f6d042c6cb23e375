//! The flags that say how to read a task. The doc comments on the fields are their help.

use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::Value;

use crate::domain::{Error, Format, Result, Task, TaskKeys};

#[derive(Debug, Clone, Default, Args)]
#[command(about = None, long_about = None)]
pub struct TaskOptions {
    /// The task's format [default: detected from its files]
    #[arg(long, help_heading = "Task")]
    pub format: Option<Format>,
    /// The initial program, within the task's folder [default: initial_program.*]
    #[arg(long, value_name = "PATH", help_heading = "Task")]
    pub program: Option<PathBuf>,
    /// The Python evaluator, or the folder of a Dockerfile and evaluate.sh [default: evaluator/, else evaluator.py]
    #[arg(long, value_name = "PATH", help_heading = "Task")]
    pub evaluator: Option<PathBuf>,
    /// The config of an OpenEvolve or SkyDiscover task [default: config.yaml]
    #[arg(long, value_name = "PATH", help_heading = "Task")]
    pub config: Option<PathBuf>,
    /// Override a key of task.yaml, in a task of any format, such as scorer.metric=speedup_score; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_override, help_heading = "Task")]
    pub set: Vec<(String, Value)>,
}

impl TaskOptions {
    pub fn load(&self, task: &Path) -> Result<Task> {
        super::load_with(task, &self.keys(task)?)
    }

    /// Returns these flags as overrides for the task at `task`.
    pub fn keys(&self, task: &Path) -> Result<TaskKeys> {
        let mut keys = TaskKeys::new();
        for (key, value) in &self.set {
            let mut parts: Vec<_> = key.split('.').collect();
            let (last, mut map) = (parts.pop().unwrap_or_default(), &mut keys);
            for part in parts {
                let inner = map.entry(part).or_insert_with(|| TaskKeys::new().into()).as_object_mut();
                map = inner.ok_or_else(|| Error::usage(format!("--set {key}: `{part}` is set too")))?;
            }
            map.insert(last.to_owned(), value.clone());
        }
        keys.extend(self.format.map(|format| ("format".to_owned(), format.to_string().into())));
        for (key, path) in [("program", &self.program), ("evaluator", &self.evaluator), ("config", &self.config)] {
            keys.extend(path.as_ref().map(|path| (key.to_owned(), from_task(task, path).into())));
        }
        Ok(keys)
    }
}

/// Returns `path` relative to the task's folder. The user may give it from there, or from the current folder as a shell
/// completes it.
fn from_task(task: &Path, path: &Path) -> String {
    let within = || {
        let root = if task.is_dir() { task.canonicalize().ok()? } else { super::folder::root_of(task).ok()? };
        let real = path.canonicalize().ok().filter(|_| path.is_absolute() || !root.join(path).exists())?;
        Some(Path::new(".").join(real.strip_prefix(root).ok()?))
    };
    within().as_deref().unwrap_or(path).to_string_lossy().into_owned()
}

/// Parses `KEY=VALUE`. Only a list, a map, a boolean or a number is read as YAML, so that other text needs no quotes.
fn parse_override(text: &str) -> Result<(String, Value), String> {
    let (key, value) = text.split_once('=').ok_or("write it like scorer.timeout=90s")?;
    let value = match serde_json::from_str::<Value>(value) {
        Ok(parsed) if !parsed.is_number() || parsed.to_string().as_str() == value => parsed,
        _ if value.starts_with(['[', '{']) => {
            serde_saphyr::from_str(value).map_err(|_| "write a list like [a, b], or a map like {a: b}")?
        }
        _ => value.into(),
    };
    Ok((key.to_owned(), value))
}
