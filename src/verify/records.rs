//! Reading the records below some directories, and nothing outside them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::Finding;
use crate::domain::{Result, Shard, SolutionKind};
use crate::record::sweep::{self, SweepRecord};
use crate::record::{self, State, find, integrity};
use crate::task::rules;

pub struct Record {
    pub dir: PathBuf,
    pub state: State,
    /// What its own files have shown.
    pub finding: Finding,
}

#[derive(Default)]
pub struct Records {
    pub runs: Vec<Record>,
    pub sweeps: Vec<(PathBuf, SweepRecord)>,
    /// Of what cannot be read as either.
    pub broken: Vec<Finding>,
}

impl Records {
    /// Whether all are of one task, as are the sweeps that they may be a part of.
    pub fn have_one_task(&self) -> bool {
        let planned = self.sweeps.iter().flat_map(|(_, sweep)| sweep.tasks.values()).map(|task| &task.name);
        self.runs.iter().map(|record| &record.state.start.task.name).chain(planned).collect::<HashSet<_>>().len() == 1
    }

    /// Call it once all that depends on the other records is known.
    pub fn keep_shard(&mut self, shard: Option<Shard>) {
        let mut places = 0..;
        self.runs.retain(|_| shard.zip(places.next()).is_none_or(|(shard, place)| shard.takes(place)));
    }
}

pub fn read(dirs: &[PathBuf]) -> Result<Records> {
    let (found, mut records) = (find::find_within(dirs)?, Records::default());
    let mut broken = found.unreadable;
    for dir in found.sweeps {
        match read_sweep(&dir) {
            Ok(sweep) => records.sweeps.push((dir, sweep)),
            Err(why) => broken.push((dir, why)),
        }
    }
    for dir in found.runs {
        match read_run(&dir) {
            Ok(state) => {
                let mut finding = Finding::new(&dir);
                finding.final_score = state.end.as_ref().and_then(|end| end.final_score);
                integrity::problems(&dir, &state).into_iter().for_each(|problem| finding.fail(problem));
                records.runs.push(Record { dir, state, finding });
            }
            Err(why) => broken.push((dir, why)),
        }
    }
    for (dir, why) in broken {
        let mut finding = Finding::new(&dir);
        finding.fail(why);
        records.broken.push(finding);
    }
    Ok(records)
}

fn read_sweep(dir: &Path) -> Result<SweepRecord, String> {
    if !dir.join(sweep::FILE).symlink_metadata().is_ok_and(|file| file.is_file()) {
        return Err(format!("{} is a link or a special file", sweep::FILE));
    }
    SweepRecord::read(dir).map(Option::unwrap_or_default).map_err(|error| error.cause().to_owned())
}

fn read_run(dir: &Path) -> Result<State, String> {
    integrity::check_plain(dir)?;
    let state = record::read_state(dir).map_err(|error| error.cause().to_owned())?;
    // It becomes part of a path.
    if let SolutionKind::File { suffix } = &state.start.task.shape {
        rules::suffix(suffix).map_err(|error| error.cause().to_owned())?;
    }
    Ok(state)
}
