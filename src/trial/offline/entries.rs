//! Submits every `DIR/<entrant>/<task><suffix>` to a board, several at a time. A file that is refused stops no other.

use std::fs;
use std::path::{Path, PathBuf};

use futures::{StreamExt, stream};
use serde::Serialize;

use super::board::{Receipt, SubmissionBoard};
use super::submission::SubmissionWriter;
use crate::domain::wire::IGNORED_NAMES;
use crate::domain::{ContainerSettings, Context, Error, ErrorKind, InvalidCause, Result, Status, text};
use crate::runtime::{allocation, cores};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum EntryOutcome {
    Scored,
    /// The board held the file already.
    Unchanged,
    /// The file or its folder has a name that the board cannot take.
    Refused,
    /// The machine or the scorer failed.
    Failed,
}

/// What came of one file. `score --entries --json` prints one for each.
#[derive(Debug, Serialize)]
pub struct EntryResult {
    pub path: String,
    pub outcome: EntryOutcome,
    pub entrant: Option<String>,
    pub task: Option<String>,
    /// The score, if the file is valid.
    pub score: Option<f64>,
    pub cause: Option<InvalidCause>,
    /// Why the file is no solution, or was not scored.
    pub reason: Option<String>,
    /// Whether the file is the entrant's entry on the board.
    pub stands: bool,
    #[serde(skip)]
    pub exit_code: u8,
}

impl EntryResult {
    fn new(path: &Path, receipt: Result<Receipt>) -> Self {
        let path = path.to_string_lossy().into_owned();
        match receipt {
            Ok(Receipt { summary, is_unchanged, stands, rejection }) => Self {
                path,
                outcome: if is_unchanged { EntryOutcome::Unchanged } else { EntryOutcome::Scored },
                score: summary.valid_score(),
                exit_code: summary.valid_score().is_none().into(),
                entrant: summary.entrant,
                task: Some(summary.task),
                cause: summary.invalid_cause,
                reason: rejection,
                stands,
            },
            Err(error) => {
                let (outcome, exit_code) = match error.kind() {
                    ErrorKind::Usage => (EntryOutcome::Refused, 1),
                    _ => (EntryOutcome::Failed, Status::of(&error).exit_code()),
                };
                let reason = Some(error.to_string());
                Self {
                    path,
                    outcome,
                    entrant: None,
                    task: None,
                    score: None,
                    cause: None,
                    reason,
                    stands: false,
                    exit_code,
                }
            }
        }
    }
}

/// A file's entrant, and the writer of its task.
type Address<'a> = (String, &'a SubmissionWriter);

/// Submits the entries in `dir`, and returns their results in the order of their paths. `on_result` gets each as it is
/// made.
pub async fn submit_all(
    board: &SubmissionBoard,
    writers: &[SubmissionWriter],
    dir: &Path,
    jobs: Option<u16>,
    on_result: impl Fn(&EntryResult),
) -> Result<Vec<EntryResult>> {
    let jobs = scoring_jobs(jobs, writers.iter().map(SubmissionWriter::conditions))?;
    let results = stream::iter(find(dir, writers)?).map(|(path, address)| async move {
        let receipt = match address {
            Ok((entrant, writer)) => Box::pin(board.submit(writer, &entrant, &path)).await,
            Err(error) => Err(error),
        };
        EntryResult::new(&path, receipt)
    });
    let mut results: Vec<_> = results.buffer_unordered(jobs).inspect(on_result).collect().await;
    // No entrant is at fault for a task that could not be set up.
    if let Some(error) =
        writers.iter().find_map(|writer| writer.failure().filter(|error| error.kind() == ErrorKind::Usage))
    {
        return Err(error.clone());
    }
    results.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(results)
}

/// Decides how many containers with these settings to score in at a time, and divides the allocation among that many.
pub fn scoring_jobs<'a>(asked: Option<u16>, containers: impl Iterator<Item = &'a ContainerSettings>) -> Result<usize> {
    let (allocation, asked) = (allocation()?, asked.map(usize::from));
    let fit = containers.map(|container| allocation.max_jobs(container)).min().unwrap_or(usize::MAX);
    if let Some(jobs) = asked.filter(|jobs| *jobs > fit) {
        return Err(Error::usage(format!("--jobs {jobs}: only {fit} of these containers fit the allocation"))
            .with_mend("ask the scheduler for more, or lower --jobs"));
    }
    let jobs = asked.unwrap_or(cores().min(fit));
    allocation.divide(jobs);
    Ok(jobs)
}

/// Lists what the entrants' folders hold, each with its address or the reason why it has none.
fn find<'a>(dir: &Path, writers: &'a [SubmissionWriter]) -> Result<Vec<(PathBuf, Result<Address<'a>>)>> {
    let mut found = Vec::new();
    for folder in list(dir).map_err(|error| error.about("--entries"))? {
        match entrant_of(&folder).and_then(|entrant| Ok((entrant, list(&folder)?))) {
            Ok((entrant, files)) => found.extend(files.into_iter().map(|file| {
                let address = writer_of(&file, writers).map(|writer| (entrant.to_owned(), writer));
                (file, address)
            })),
            Err(error) => found.push((folder.clone(), Err(error))),
        }
    }
    Ok(found)
}

/// Lists a folder in order, without its dot files, its READMEs and tools' caches.
fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
    let mut entries = entries.or_usage(|| format!("cannot list {}", folder.display()))?;
    entries.retain(|entry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_readme = ["README", "README.md", "README.txt"].contains(&&*name) && !entry.path().is_dir();
        !name.starts_with('.') && !is_readme && !IGNORED_NAMES.contains(&&*name)
    });
    entries.sort_by_key(fs::DirEntry::file_name);
    Ok(entries.iter().map(fs::DirEntry::path).collect())
}

fn entrant_of(folder: &Path) -> Result<&str> {
    if folder.is_symlink() || !folder.is_dir() {
        return Err(Error::usage("it is a file or a link, where an entrant's folder belongs")
            .with_mend("put each entry at ENTRANT/TASK.SUFFIX"));
    }
    let name =
        folder.file_name().and_then(|name| name.to_str()).ok_or_else(|| Error::usage("its name is not UTF-8"))?;
    SubmissionBoard::check_entrant(name).map(|()| name).map_err(|error| error.about("the entrant's name"))
}

/// Returns the writer of the task after which `file` is named. An entry for a repository may also be a checkout.
fn writer_of<'a>(file: &Path, writers: &'a [SubmissionWriter]) -> Result<&'a SubmissionWriter> {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let expected = |writer: &SubmissionWriter| writer.task.solution.shape.name(&writer.task.name.replace('/', "_"));
    let is_checkout = |writer: &SubmissionWriter| writer.task.solution.repository.is_some() && writer.task.name == name;
    match writers.iter().find(|writer| expected(writer) == name || is_checkout(writer)) {
        Some(writer) if is_checkout(writer) && file.with_file_name(expected(writer)).exists() => {
            Err(Error::usage(format!("{} is an entry for the same task", expected(writer))).with_mend("keep one"))
        }
        Some(writer) => Ok(writer),
        None => {
            let names: Vec<_> = writers.iter().map(expected).collect();
            let mend = text::nearest(&name, names.iter().map(String::as_str)).map_or_else(
                || format!("name it one of {}", text::some_names(&names)),
                |near| format!("did you mean {near}?"),
            );
            Err(Error::usage("no task takes an entry of this name").with_mend(mend))
        }
    }
}
