//! Closes a public board: scores each entrant's chosen entry on the private data, and writes a board of those scores.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::{StreamExt, stream};

use super::VerifyOptions;
use super::finding::Finding;
use super::records::{self, Record};
use super::regrade::{check_out, relative};
use super::share::SharedFindings;
use super::tasks::{self, TaskFinder};
use crate::domain::{Context, Error, Result, Settings, SubmissionRules, Task};
use crate::environment::RunContext;
use crate::record::entries::Choice;
use crate::record::regrade::{RegradeDir, RegradePlan};
use crate::record::{self, Solutions, Summary, find, name};
use crate::task;
use crate::trial::{self, Offered, OfflineScorer, SubmissionWriter};

/// An entrant's chosen entry for one task.
struct Chosen {
    /// The path of the entrant's place, relative to either board.
    run: PathBuf,
    record: Record,
    public: Summary,
    writer: Arc<SubmissionWriter>,
}

/// Closes `board` into `out`, or continues that, and returns what the organiser should know. Every error that the user
/// must fix comes before the first scoring. `on_entry` gets the path and the result of each entry that is scored.
pub async fn close(
    (board, out): (&Path, &Path),
    choice: Choice,
    options: &VerifyOptions,
    context: &RunContext,
    on_entry: impl Fn(&Path, &Result<Summary>),
) -> Result<Vec<String>> {
    let (chosen, notes) = Box::pin(choose((board, out), choice, options, context)).await?;
    if !RegradeDir::is_at(out) && is_closed(out, &chosen) {
        return Ok(notes);
    }
    check_out(board, out)?;
    let jobs = trial::scoring_jobs(options.jobs, chosen.iter().map(|entry| entry.writer.conditions()))?;
    let key = |entry: &Chosen| {
        let inputs = format!("{} {:?}", entry.writer.task.hash, entry.writer.conditions());
        Ok((entry.run.clone(), SharedFindings::key(&entry.record, &inputs)?))
    };
    let source = board.canonicalize().or_usage(|| format!("cannot find {}", board.display()))?;
    let runs = chosen.iter().map(key).collect::<Result<_>>()?;
    let plan = RegradePlan { source: source.to_string_lossy().into_owned(), runs, is_closing: true };
    let target = RegradeDir::open(out, &plan)?;
    let missing = chosen.iter().enumerate().filter(|(_, entry)| !target.has(&entry.run));
    let scored = stream::iter(missing).map(async |(number, entry)| {
        let result = Box::pin(score(entry, (&target, number), out)).await;
        on_entry(&entry.run, &result);
        result.err()
    });
    let failures: Vec<_> = scored.buffer_unordered(jobs).collect().await;
    target.close(&plan)?;
    let failure = failures.into_iter().flatten().next();
    failure
        .map_or(Ok(notes), |error| Err(error.resumable().with_next_step("repeat the command, which scores the rest")))
}

async fn choose(
    (board, out): (&Path, &Path),
    choice: Choice,
    options: &VerifyOptions,
    context: &RunContext,
) -> Result<(Vec<Chosen>, Vec<String>)> {
    let (mut tasks, records) = (TaskFinder::new(options)?, records::read(&[board.to_owned()])?);
    records.unreadable.first().map_or(Ok(()), |finding| Err(damaged(finding)))?;
    let is_only_task = records.have_one_task();
    let with_summary = |record: Record| (Summary::of(&record.dir, &record.state), record);
    let read = |dir: PathBuf| records::read(&[dir]).ok()?.runs.pop().map(with_summary);
    let (mut chosen, mut writers, mut notes) = (Vec::new(), HashMap::new(), Vec::new());
    for standing in records.runs {
        if !standing.state.terms.public {
            return Err(Error::usage(format!(
                "{} is no public entry, so its score is final already",
                standing.dir.display()
            ))
            .with_mend("give a board that `sandbox score --public` wrote"));
        }
        let (place, run) = (standing.dir.clone(), relative(board, &standing.dir));
        let (public, mut record) = choice.among(&place, with_summary(standing), read, |(summary, _)| summary);
        if record.finding.fails() {
            return Err(damaged(&record.finding));
        }
        let (start, folder) = (&record.state.start, out.join(run.ancestors().nth(2).unwrap_or(&run)));
        let writer = match writers.entry(format!("{:?}", (&start.task, &start.settings.conditions, record.state.terms)))
        {
            Entry::Occupied(known) => Arc::clone(known.get()),
            Entry::Vacant(new) => {
                let task = whole_task(&record, tasks.find(&record.state, is_only_task)?, board)?;
                let note =
                    format!("{} has no private data, so its entries were scored on the same data again.", task.name);
                notes.extend(Some(note).filter(|note| !task.has_private_data() && !notes.contains(note)));
                Arc::clone(new.insert(writer(&mut record, task, folder, options, context).await?.into()))
            }
        };
        chosen.push(Chosen { run, record, public, writer });
    }
    Ok((chosen, notes))
}

fn damaged(finding: &Finding) -> Error {
    Error::usage(format!("{} does not hold: {}", finding.dir, finding.reasons.join("; ")))
        .with_mend("restore it, or remove that entrant's folder from the board")
}

/// Loads the task of a public entry with its private data, under the name that it has on the board.
fn whole_task(record: &Record, public: Option<Arc<Task>>, board: &Path) -> Result<Task> {
    let facts = &record.state.start.task;
    let not_given =
        || Error::usage(format!("no --task is the board's task {}", facts.name)).with_mend("give that one too");
    let public = public.ok_or_else(not_given)?;
    let task = task::load_with(&public.source, &facts.keys)?;
    if facts.has_private_data == Some(true) && !task.has_private_data() {
        return Err(Error::usage(format!(
            "{} lacks the private data that the board's task has",
            task.source.display()
        ))
        .with_mend("give --task the whole task, not the entrants' copy"));
    }
    if public.hash != facts.hash {
        return Err(record::roster::task_has_changed(board, &facts.name));
    }
    Ok(Task { name: facts.name.clone(), ..task })
}

/// Makes the writer that scores on the private data, under the conditions of the public entry in `record`.
async fn writer(
    record: &mut Record,
    task: Task,
    folder: PathBuf,
    options: &VerifyOptions,
    context: &RunContext,
) -> Result<SubmissionWriter> {
    let Record { state, finding, .. } = record;
    let conditions =
        tasks::container_settings(&state.start.settings.conditions, &task, options, context, finding).await?;
    let terms = SubmissionRules { public: false, no_feedback: true, ..state.terms };
    OfflineScorer::check_terms(&task, &conditions, terms)?;
    let settings = Settings { conditions, ..state.start.settings.clone() };
    Ok(SubmissionWriter::new(task, settings, terms, folder, context.clone()))
}

/// Whether `out` holds the private scores of just these entries, on these tasks.
fn is_closed(out: &Path, chosen: &[Chosen]) -> bool {
    let is_there = |entry: &Chosen| {
        let read = |file| record::read_record::<Summary>(&out.join(&entry.run), file).ok().flatten();
        read(name::PUBLIC_SUMMARY).is_some_and(|public| public.started_at == entry.public.started_at)
            && read(name::SUMMARY).is_some_and(|private| private.task_hash == entry.writer.task.hash)
    };
    chosen.iter().all(is_there) && find::find(&[out.to_owned()]).is_ok_and(|found| found.runs.len() == chosen.len())
}

/// Scores an entry as the draft with this `number`, and puts it in place with its public summary.
async fn score(entry: &Chosen, (target, number): (&RegradeDir, usize), out: &Path) -> Result<Summary> {
    let Chosen { run, record, public, writer } = entry;
    let offered: Offered = match public.final_checkpoint.zip(public.final_sha256.as_ref()) {
        Some((checkpoint, sha256)) => {
            Ok(Solutions::new(&record.dir, &writer.task.solution.shape).load(checkpoint, sha256)?)
        }
        None => Err("no submission was valid on the public data".into()),
    };
    let draft = target.draft(number)?;
    writer.write(public.entrant.as_deref().unwrap_or_default(), &offered, &draft).await?;
    record::publish_json(&draft.join(name::PUBLIC_SUMMARY), public)?;
    target.put_in_place(&draft, run)?;
    Ok(Summary::of(&out.join(run), &record::read_state(&out.join(run))?))
}
