//! Finds the runs of the current folder, and lets `last` stand for the newest of them.

use std::path::{Path, PathBuf};

use clap::builder::{PathBufValueParser, TypedValueParser};

use crate::domain::{Error, Result};
use crate::leaderboard::{self, ListedRun};
use crate::record::{RUNS, SWEEPS, TUNINGS};

const LAST: &str = "last";

/// Returns the parser of an argument that names a run. A file or folder that is called `last` still means itself.
pub fn parser() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| -> Result<PathBuf> {
        if path.as_os_str() != LAST || path.exists() {
            return Ok(path);
        }
        let newest = runs(None)?.into_iter().find(|run| run.summary.is_ok()).map(|run| run.dir);
        newest.ok_or_else(|| Error::usage("there is no run below this folder").with_mend("name the run's directory"))
    })
}

/// Returns the runs in `dir`, or else below the current folder, with the newest first.
pub fn runs(dir: Option<&Path>) -> Result<Vec<ListedRun>> {
    // The default places of runs are named too, because they may be links to another disk.
    let here = [".", RUNS, SWEEPS, TUNINGS].map(Path::new).into_iter().filter(|dir| dir.is_dir());
    let dirs: Vec<_> = dir.map_or_else(|| here.map(Path::to_owned).collect(), |dir| vec![dir.to_owned()]);
    let mut runs = leaderboard::list(&dirs)?;
    for run in &mut runs {
        let shorter = run.dir.strip_prefix(".").ok().filter(|rest| !rest.as_os_str().is_empty());
        run.dir = shorter.unwrap_or(&run.dir).to_owned();
    }
    Ok(runs)
}
