//! Builds the model of a page from the stored records. No other part of the report reads the disk.

mod board;
pub mod diff;
pub mod live;
mod trial;
mod tuning;

use std::path::{Path, PathBuf};

use super::ReportOptions;
use super::limits::TrialLimits;
use super::model::{Content, Page, short_name};
use crate::domain::{Error, Result};
use crate::leaderboard::{self, RankingOptions};
use crate::record::tuning::Tuning;
use crate::record::{History, find};

pub fn page(dirs: &[PathBuf], options: &ReportOptions) -> Result<Page> {
    let asks_for_ranking = options.ranking != RankingOptions::default();
    if let [dir] = dirs
        && let Some(record) = Tuning::read(dir)?
    {
        if asks_for_ranking {
            return Err(Error::usage("a tuning's page has no ranking").with_mend("remove the flags that are about one"));
        }
        return Ok(Page { title: title(dirs), content: Content::Tuning(tuning::page(dir, record).into()) });
    }
    let found = find::find(dirs)?;
    if let [run] = found.runs.as_slice()
        && found.sweeps.is_empty()
        && found.unreadable.is_empty()
        && !asks_for_ranking
    {
        return trial_page(run, options.with_source);
    }
    let board = leaderboard::build(dirs, &options.ranking)?;
    Ok(Page { title: title(dirs), content: Content::Board(board::page(&board, options.with_source).into()) })
}

/// Returns the folders' own names. It leaves out their paths, because the page is passed around.
pub fn title(dirs: &[PathBuf]) -> String {
    let name = |dir: &PathBuf| Some(dir.canonicalize().ok()?.file_name()?.to_string_lossy().into_owned());
    short_name(&dirs.iter().filter_map(name).collect::<Vec<_>>().join(", "))
}

fn trial_page(dir: &Path, with_source: bool) -> Result<Page> {
    let limits = TrialLimits { with_source, ..TrialLimits::among(1) };
    let history = History::read(dir, limits.steps)?;
    Ok(Page {
        title: trial::title(&history.summary),
        content: Content::Trial { trial: trial::details(dir, &history, limits).into(), curve: trial::curve(&history) },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trial_keeps_its_key_checkpoints_and_latest_steps_and_counts_the_rest() {
        let dir = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/format-1/run"));
        let whole = serde_json::to_value(page(&[dir.into()], &ReportOptions::default()).unwrap()).unwrap();
        let steps = whole["content"]["trial"]["steps"]["items"].as_array().unwrap();

        let limits = TrialLimits { steps: 1, diff_lines: 0, ..TrialLimits::among(1) };
        let cut = trial::details(dir, &History::read(dir, limits.steps).unwrap(), limits);
        assert_eq!(cut.steps.omitted, steps.len() - 1);
        assert_eq!(serde_json::to_value(&cut.steps.items[0]).unwrap(), steps[steps.len() - 1]);
        assert_eq!(cut.checkpoints.items.iter().map(|checkpoint| checkpoint.number).collect::<Vec<_>>(), [0, 1, 2]);
        let lines = &cut.checkpoints.items[1].diff.as_ref().unwrap().lines;
        assert_eq!((lines.items.len(), lines.omitted), (0, 3));
    }
}
