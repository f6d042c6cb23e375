//! Reads the records below some directories, and nothing outside them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::finding::Finding;
use crate::domain::{Flag, Result, Shard};
use crate::record::sweep::{self, SweepRecord};
use crate::record::{State, entries, find, integrity, name, notes};
use crate::task::rules;
use crate::trial::agent_files;

/// A stored run that could be read.
pub struct Record {
    pub dir: PathBuf,
    pub state: State,
    /// What the checks have found so far, starting with those of the run's own files.
    pub finding: Finding,
}

#[derive(Default)]
pub struct Records {
    pub runs: Vec<Record>,
    pub sweeps: Vec<(PathBuf, SweepRecord)>,
    /// A failed finding for each folder that cannot be read as a run or a sweep.
    pub unreadable: Vec<Finding>,
}

impl Records {
    /// Whether all runs, and all sweeps that they may belong to, name one task.
    pub fn have_one_task(&self) -> bool {
        let planned = self.sweeps.iter().flat_map(|(_, sweep)| sweep.tasks.values()).map(|task| &task.name);
        self.runs.iter().map(|record| &record.state.start.task.name).chain(planned).collect::<HashSet<_>>().len() == 1
    }

    /// Adds the earlier submissions behind each entry, as far as the board at `dir` has archived them.
    pub fn add_archived(&mut self, dir: &Path) {
        let submissions = self.runs.iter().filter(|record| record.state.start.settings.is_submission());
        let archived = submissions.flat_map(|record| entries::archived(&record.dir)).filter(|run| run.starts_with(dir));
        let read: Vec<_> = archived.filter_map(|run| read(&[run]).ok()).collect();
        for Self { runs, unreadable, .. } in read {
            self.runs.extend(runs.into_iter().filter(|record| record.state.start.settings.is_submission()));
            self.unreadable.extend(unreadable);
        }
    }

    /// Drops the runs of other shards. Call it after every check that looks across records.
    pub fn keep_shard(&mut self, shard: Option<Shard>) {
        let mut places = 0..;
        self.runs.retain(|_| shard.zip(places.next()).is_none_or(|(shard, place)| shard.takes(place)));
    }
}

/// Finds the runs and sweeps below `dirs`, and checks each run's files against its events.
pub fn read(dirs: &[PathBuf]) -> Result<Records> {
    let (found, mut records) = (find::find_within(dirs)?, Records::default());
    let mut unreadable = found.unreadable;
    for dir in found.sweeps {
        match read_sweep(&dir) {
            Ok(sweep) => records.sweeps.push((dir, sweep)),
            Err(reason) => unreadable.push((dir, reason)),
        }
    }
    for dir in found.runs {
        match integrity::read_untrusted_state(&dir, rules::suffix) {
            Ok(state) => {
                let mut finding = Finding::new(&dir);
                finding.final_score = state.end.as_ref().and_then(|end| end.final_score);
                for problem in integrity::problems(&dir, &state) {
                    finding.fail(problem);
                }
                if let Err(error) = agent_files::read_from_run(&state.start.settings, &dir) {
                    finding.fail(error.cause().to_owned());
                }
                member_problems(&dir, &state).for_each(|problem| finding.fail(problem));
                records.runs.push(Record { dir, state, finding });
            }
            Err(error) => unreadable.push((dir, error.cause().to_owned())),
        }
    }
    for (dir, reason) in unreadable {
        let mut finding = Finding::new(&dir);
        finding.fail(reason);
        records.unreadable.push(finding);
    }
    tracing::debug!(runs = records.runs.len(), unreadable = records.unreadable.len(), "the records have been read");
    Ok(records)
}

/// Checks the files of each member's run. A team's result needs none of them, so they may all have been left out.
fn member_problems(dir: &Path, team: &State) -> impl Iterator<Item = String> {
    let members = dir.join(name::MEMBERS);
    let is_present = members.symlink_metadata().is_ok_and(|folder| folder.is_dir());
    team.search.members.keys().filter(move |_| is_present).flat_map(move |number| {
        let dir = notes::member_dir(dir, *number);
        let problems = match integrity::read_untrusted_state(&dir, rules::suffix) {
            _ if dir.is_symlink() => vec!["its directory is a link".into()],
            Ok(state) => [integrity::problems(&dir, &state), contradictions(team, *number, &state)].concat(),
            Err(error) => vec![error.cause().to_owned()],
        };
        problems.into_iter().map(move |problem| format!("member {number}: {problem}"))
    })
}

/// Lists what a member's run shows and its team's leaves out, which would make the team's result look better.
fn contradictions(team: &State, number: u32, member: &State) -> Vec<String> {
    let hides_hint = !member.search.hints.is_empty() && !team.flags.contains_key(&Flag::Hinted);
    let hides_turns = team.search.members.get(&number).is_some_and(|counted| counted.turns != member.tally.turns);
    let found = [
        (hides_hint, "it had a hint, and the team lacks the flag"),
        (hides_turns, "the team counts other turns for it"),
    ];
    found.into_iter().filter(|(is_so, _)| *is_so && team.end.is_some()).map(|(_, problem)| problem.into()).collect()
}

fn read_sweep(dir: &Path) -> Result<SweepRecord, String> {
    if !dir.join(sweep::FILE).symlink_metadata().is_ok_and(|file| file.is_file()) {
        return Err(format!("{} is a link or a special file", sweep::FILE));
    }
    SweepRecord::read(dir).map(Option::unwrap_or_default).map_err(|error| error.cause().to_owned())
}
