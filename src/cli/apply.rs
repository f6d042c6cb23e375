//! `sandbox apply`, which commits a run's result on a new branch of its repository.

use std::path::PathBuf;

use serde_json::json;

use super::last;
use super::terminal::{Terminal, plain};
use crate::domain::{Context, Error, Result, Status, mean, show_score, text};
use crate::record::{Solutions, Summary, integrity, read_version};
use crate::task::{repository, rules};

#[derive(clap::Args)]
pub struct Arguments {
    /// The directory of a run on a repository, or `last`
    #[arg(value_parser = last::parser())]
    run: PathBuf,
    /// The new branch [default: sandbox/<the run's name>]
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// Commit even if the run shows no significant gain, or did not complete
    #[arg(long)]
    force: bool,
}

pub async fn execute(arguments: Arguments, terminal: &Terminal) -> Result<u8> {
    let run = arguments.run.canonicalize().or_usage(|| format!("cannot read {}", arguments.run.display()))?;
    let state = integrity::read_untrusted_state(&run, rules::suffix)?;
    let (facts, summary) = (&state.start.task, Summary::of(&run, &state));
    let base = facts.base.as_ref().ok_or_else(|| {
        Error::usage(format!("{} is not a run on a repository", arguments.run.display()))
            .with_mend(format!("its result is {} in that directory", facts.shape.name("best")))
    })?;
    let number = summary.final_checkpoint.or(summary.best_checkpoint).filter(|number| *number != 0);
    let (number, checkpoint) = number.and_then(|number| state.checkpoints.get_key_value(&number)).ok_or_else(|| {
        Error::usage("no significant gain: the seed is the best version, so there is nothing to commit")
    })?;
    let patch = Solutions::new(&run, &facts.shape).load(*number, &checkpoint.sha256)?;
    let best = facts.shape.name("best");
    if summary.status == Status::Completed
        && read_version(&run, &best, &facts.shape).is_ok_and(|found| found.is_some_and(|found| found != patch))
    {
        return Err(Error::usage(format!("{best} has changed since it was scored"))
            .with_mend("remove it to commit what was scored, or use `git apply` for your own changes"));
    }
    let gain = gain(&summary);
    if let Some(doubt) = gain.as_ref().err().filter(|_| !arguments.force) {
        return Err(Error::usage(doubt).with_mend("give --force to commit it anyway"));
    }
    let headline = gain.unwrap_or_else(|doubt| doubt);
    let branch =
        arguments.branch.unwrap_or_else(|| default_branch(&run.file_name().unwrap_or_default().to_string_lossy()));
    // Only the seed's runs in the confirmation can be compared with a timed final score.
    let beside = state.timings.get(&Some(*number)).into_iter().flat_map(|timings| &timings.seed_scores);
    let seed_score = mean(beside.flatten().copied()).or(summary.baseline_score);
    let bytes = patch.files().first().map_or(&[][..], |file| &file.bytes);
    let commit = repository::commit_on_new_branch(base, bytes, &branch, &message(&summary, seed_score, &headline))?;
    let result =
        json!({"repository": base.folder.to_string_lossy(), "branch": branch, "commit": commit, "base": base.commit});
    terminal.result(&result, || {
        let word = shlex::try_quote(&branch).unwrap_or_default();
        plain(format!("Committed {commit:.10} on the new branch {branch}: {headline}. Read it before you merge it:\n  git show {word}"))
    });
    Ok(0)
}

/// Describes what the run gained. An error says why that is no gain.
fn gain(summary: &Summary) -> Result<String, String> {
    let Some(score) = summary.final_score.filter(|_| summary.status == Status::Completed) else {
        return Err(format!("the run is {}, so its best version was not confirmed", summary.status));
    };
    if summary.timed {
        let measured =
            summary.describe_improvement().ok_or("no significant gain: it was not measured against the seed")?;
        return if summary.improvement.is_some_and(|gain| gain.significant) { Ok(measured) } else { Err(measured) };
    }
    let seed = summary.baseline_score;
    let change = format!("score {}, from {}", show_score(score), seed.map_or("an invalid seed".into(), show_score));
    match seed.is_none_or(|seed| summary.direction.is_better(score, seed)) {
        true => Ok(change),
        false => Err(format!("no gain: {change}")),
    }
}

fn message(summary: &Summary, seed_score: Option<f64>, headline: &str) -> String {
    let shown = |score: Option<f64>| score.map_or_else(|| "none".to_owned(), show_score);
    let agent = [Some(&summary.agent), summary.model.as_ref()].into_iter().flatten().cloned().collect::<Vec<_>>();
    let rows = [
        ("Seed score", shown(seed_score)),
        ("Final score", shown(summary.final_score)),
        ("Processor", summary.cpu_model.clone().unwrap_or_default()),
        ("Agent", agent.join(", ")),
        ("Flags", summary.flag_names(", ")),
        ("Task hash", summary.task_hash.clone()),
    ];
    let rows = rows.iter().filter(|(_, value)| !value.is_empty());
    let body: String = rows.map(|(name, value)| format!("{name}: {}\n", text::one_line(value, 200))).collect();
    format!("Optimise {}: {headline}\n\n{body}", text::one_line(&summary.task, 60))
}

fn default_branch(run_name: &str) -> String {
    let words: Vec<_> = run_name
        .split(|character: char| !character.is_alphanumeric() && character != '_')
        .filter(|word| !word.is_empty())
        .collect();
    format!("sandbox/{}", if words.is_empty() { "run".into() } else { words.join("-") })
}
