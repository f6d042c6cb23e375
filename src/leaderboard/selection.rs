//! Applies `--only` and `--exclude`.

use std::collections::HashSet;

use super::trials::Stored;
use super::{BoardTrial, RankingOptions};
use crate::domain::{Error, Result, Selection, text};
use crate::record;

/// Drops the trials that `--only` and `--exclude` leave out, with their problems.
pub fn apply(options: &RankingOptions, stored: &mut Stored) -> Result<()> {
    if options.only.is_empty() && options.exclude.is_empty() {
        return Ok(());
    }
    let all = || stored.trials.iter().flat_map(paths);
    let only = Selection::new("--only", &options.only, all, "--rows trials")?;
    let exclude = Selection::new("--exclude", &options.exclude, all, "--rows trials")?;
    let (kept, dropped): (Vec<_>, Vec<_>) = std::mem::take(&mut stored.trials).into_iter().partition(|trial| {
        let paths = paths(trial);
        let matches = |selection: &Selection| paths.iter().any(|path| selection.matches(path));
        (only.is_empty() || matches(&only)) && !matches(&exclude)
    });
    if kept.is_empty() {
        return Err(Error::usage("--exclude leaves no trial to rank").with_mend("exclude less"));
    }
    let dropped: HashSet<_> = dropped.iter().map(|trial| trial.path.display().to_string()).collect();
    stored.problems.retain(|problem| !dropped.contains(&problem.path));
    stored.trials = kept;
    Ok(())
}

/// Returns what a pattern may match: the names as the board shows them, and as a sweep's folders spell them.
fn paths(trial: &BoardTrial) -> Vec<String> {
    let Some((task, entrant)) = trial.task.as_ref().zip(trial.entrant.as_ref()) else { return Vec::new() };
    let repeat = trial.repeat.unwrap_or(1);
    let folders = format!("{}/{}/{repeat}", record::task_folder(task), text::file_name(entrant));
    vec![format!("{task}/{entrant}/{repeat}"), folders]
}
