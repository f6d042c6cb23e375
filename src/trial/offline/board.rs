//! Puts submissions on a board. Each is kept, and an entrant's latest valid one stands.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use super::source;
use super::submission::{Offered, SubmissionWriter};
use crate::config::ContainerOptions;
use crate::domain::{Context, Error, Result, SubmissionRules, Task, text};
use crate::environment::RunContext;
use crate::record::roster::{self, Roster};
use crate::record::sweep::SweepRecord;
use crate::record::{self, Journal, State, Summary, entries, recognise};
use crate::task::rules;

const CLAIM_TRIES: u32 = 6000;
const CLAIM_PAUSE: Duration = Duration::from_millis(50);

/// A directory of submissions.
pub struct SubmissionBoard {
    out: PathBuf,
    is_public: bool,
    roster: Mutex<Roster>,
}

/// What came of a submission.
pub struct Receipt {
    pub summary: Summary,
    /// Whether the board held it already, so that nothing was scored or written.
    pub is_unchanged: bool,
    /// Whether it is the entrant's entry. If not, it has nothing valid, and an earlier one stands.
    pub stands: bool,
    /// Why the file is no solution.
    pub rejection: Option<String>,
}

impl SubmissionBoard {
    /// Opens the board at `out`, which may be missing, for scores on the public data or on all of it.
    pub fn open(out: &Path, is_public: bool) -> Result<Self> {
        if out.is_file() || recognise::is_run(out) {
            return Err(Error::usage(format!("--out: {} is a file or a run", out.display()))
                .with_mend("give the directory that holds all entries"));
        }
        Ok(Self { out: out.to_owned(), is_public, roster: Mutex::new(Roster::read(out)?) })
    }

    /// Returns the writer of a task's submissions, if the board can take them.
    pub fn writer(
        &self,
        task: &Task,
        container: &ContainerOptions,
        terms: SubmissionRules,
        context: RunContext,
    ) -> Result<SubmissionWriter> {
        let roster = self.roster.lock().unwrap_or_else(PoisonError::into_inner);
        let task = Task { name: name_on_board(task, &roster).to_owned(), ..task.clone() };
        let settings = SubmissionWriter::settings(&task, container, terms)?;
        self.check_task(&roster, &task)?;
        // A task's folder that is there already keeps its name.
        let existing = Some(self.out.join(text::file_name(&task.name))).filter(|folder| folder.is_dir());
        let folder = existing.unwrap_or_else(|| self.out.join(record::task_folder(&task.name)));
        // One entry shows whether the task's entries were scored by an earlier rule.
        let stored = entries::places(&folder).find_map(|place| record::read_state(&place).ok());
        stored.map_or(Ok(()), |state| state.check_metric(&task)).map_err(|error| error.about(self.out.display()))?;
        Ok(SubmissionWriter::new(task, settings, terms, folder, context))
    }

    /// Refuses an entrant's name that could not stand on any board.
    pub fn check_entrant(name: &str) -> Result<()> {
        if rules::label(name)? != name {
            return Err(Error::usage("it begins or ends with a space, and so reads like another name")
                .with_mend("remove the space"));
        }
        Ok(())
    }

    /// Scores and stores a submission. An error means that there is no new entry, and that none was replaced.
    pub async fn submit(&self, writer: &SubmissionWriter, entrant: &str, file: &Path) -> Result<Receipt> {
        let task_folder = writer.folder().file_name().unwrap_or_default().to_string_lossy();
        let place =
            Place { out: &self.out, path: format!("{task_folder}/{}/1", text::file_name(entrant)), writer, entrant };
        let standing = place.read_early().await?;
        self.roster.lock().unwrap_or_else(PoisonError::into_inner).check_names(&[], &[entrant])?;
        let offered = source::read_submitted(&writer.task, file)?;
        if let Some(receipt) = place.find_unchanged(standing.as_ref(), &offered) {
            return Ok(receipt);
        }
        writer.prepare().await?;

        // Readers pass over dot folders, so the entry appears whole or not at all.
        let cannot = || format!("--out: cannot write in {}", self.out.display());
        let drafts = fs::create_dir_all(&self.out)
            .and_then(|()| tempfile::Builder::new().prefix(".draft-").tempdir_in(&self.out));
        let drafts = drafts.or_usage(cannot)?;
        let draft = drafts.path().join("run");
        Box::pin(writer.write(entrant, &offered, &draft)).await?;

        let _claim = place.claim().await?;
        self.check_again(&writer.task, entrant)?;
        let standing = place.read()?;
        if let Some(receipt) = place.find_unchanged(standing.as_ref(), &offered) {
            return Ok(receipt);
        }
        let stands = !standing.as_ref().is_some_and(is_valid) || is_valid(&record::read_state(&draft)?);
        let dir = if stands {
            standing.map_or(Ok(()), |_| record::archive(&self.out, &place.path))?;
            let dir = place.dir();
            fs::create_dir_all(dir.with_file_name(""))
                .and_then(|()| fs::rename(&draft, &dir))
                .or_environment(cannot)?;
            dir
        } else {
            record::archive_from(&self.out, &place.path, &draft)?
        };
        let summary = Journal::reopen(&dir)?.republish()?;
        Ok(Receipt { summary, is_unchanged: false, stands, rejection: offered.err() })
    }

    /// Repeats the checks against the roster, since others may have been entered during a scoring.
    fn check_again(&self, task: &Task, entrant: &str) -> Result<()> {
        let mut roster = self.roster.lock().unwrap_or_else(PoisonError::into_inner);
        roster.catch_up(&self.out);
        roster.check_names(&[], &[entrant]).and_then(|()| self.check_task(&roster, task))
    }

    /// Refuses a task whose entries would be ranked apart from the board's, or whose name reads like another.
    fn check_task(&self, roster: &Roster, task: &Task) -> Result<()> {
        if roster.tasks.iter().any(|stored| stored.is_public != self.is_public) {
            let (held, mend) = match self.is_public {
                true => ("scores that were not taken with --public", "give another --out, or remove --public"),
                false => ("public scores", "add --public; `sandbox close` scores a board on the private data"),
            };
            return Err(Error::usage(format!("{} holds {held}", self.out.display())).with_mend(mend));
        }
        roster.check_names(&[&task.name], &[])?;
        let mut stored = roster.tasks.iter().filter(|stored| stored.name == task.name).peekable();
        if stored.peek().is_some() && stored.all(|stored| stored.hash != task.hash) {
            return Err(roster::task_has_changed(&self.out, &task.name));
        }
        Ok(())
    }
}

/// Returns the task's name on this board. A regrade keeps the original's, whatever the corrected task is called.
fn name_on_board<'a>(task: &'a Task, roster: &'a Roster) -> &'a str {
    let is_known = roster.tasks.iter().any(|stored| stored.name == task.name);
    let regraded = roster.tasks.iter().find(|stored| !is_known && stored.is_regraded && stored.hash == task.hash);
    regraded.map_or(&task.name, |stored| &stored.name)
}

fn is_valid(state: &State) -> bool {
    state.end.as_ref().is_some_and(|end| end.final_checkpoint.is_some())
}

/// Where one entrant's entry for one task stands.
struct Place<'a> {
    out: &'a Path,
    /// The path relative to `out`.
    path: String,
    writer: &'a SubmissionWriter,
    entrant: &'a str,
}

impl Place<'_> {
    fn dir(&self) -> PathBuf {
        self.out.join(&self.path)
    }

    /// Returns the receipt of a submission that would change nothing: it stands, or it is known to be invalid.
    fn find_unchanged(&self, standing: Option<&State>, offered: &Offered) -> Option<Receipt> {
        let receipt = |dir: &Path, state: &State, stands| {
            let summary = || Summary::of(&dir.canonicalize().unwrap_or_else(|_| dir.to_owned()), state);
            let receipt =
                || Receipt { summary: summary(), is_unchanged: true, stands, rejection: offered.clone().err() };
            self.writer.is_recorded_in(state, offered).then(receipt)
        };
        receipt(&self.dir(), standing?, true).or_else(|| {
            standing.filter(|state| is_valid(state))?;
            let of_invalid =
                |dir: PathBuf| receipt(&dir, &record::read_state(&dir).ok().filter(|state| !is_valid(state))?, false);
            entries::archived(&self.dir()).into_iter().rev().find_map(of_invalid)
        })
    }

    /// Works like [`Self::read`] without the claim. An entry that is being replaced is looked at again.
    async fn read_early(&self) -> Result<Option<State>> {
        if let Ok(standing) = self.read() {
            return Ok(standing);
        }
        let is_moving = self.dir().with_file_name("").is_dir() && !record::is_held(&self.dir());
        let _claim = if is_moving { Some(self.claim().await?) } else { None };
        self.read()
    }

    /// Reads the entrant's submission that stands here, if one does. Anything else here is refused.
    fn read(&self) -> Result<Option<State>> {
        let dir = self.dir();
        let taken = |by: &str| {
            Error::usage(format!("{} is taken by {by}", dir.display()))
                .with_mend("give another --entrant, or another --out")
        };
        if SweepRecord::read(self.out)?.is_some_and(|sweep| sweep.agents.contains_key(&text::file_name(self.entrant))) {
            return Err(taken("an agent of this sweep"));
        }
        let mut repeats = dir.with_file_name("").read_dir().into_iter().flatten().flatten();
        if repeats.any(|repeat| repeat.path() != dir && repeat.path().is_dir()) {
            return Err(taken("an agent's trials"));
        }
        match record::read_state(&dir) {
            Err(_) if dir.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound) => Ok(None),
            Err(_) => Err(taken("something that is no submission")),
            Ok(state) if !state.start.settings.is_submission() => Err(taken("an agent's trial")),
            Ok(state) => match &state.start.entry {
                Some(entry) if entry.entrant == self.entrant && state.start.task.name == self.writer.task.name => {
                    Ok(Some(state))
                }
                _ => Err(taken("an entrant or a task whose name makes the same folder")),
            },
        }
    }

    /// Waits for the claim, which another submission holds only while it is put in place.
    async fn claim(&self) -> Result<fs::File> {
        for _ in 0..CLAIM_TRIES {
            match record::claim(self.out, &self.path)? {
                Some(claim) => return Ok(claim),
                None => tokio::time::sleep(CLAIM_PAUSE).await,
            }
        }
        Err(Error::usage(format!("another process holds {}", self.dir().display())).with_mend("let it end, or stop it"))
    }
}
