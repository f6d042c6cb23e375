//! Checks the files of a run directory against its events. The directory may be a stranger's.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::Value;
use walkdir::WalkDir;

use super::{
    Solutions, State, Summary, confirmation_folder, name, read_state, read_version, recheck_folder, target_folder,
};
use crate::domain::{
    Error, Flag, Improvement, Isolation, Result, Search, SolutionKind, Status, Timings, Verdict, text,
};

const MAX_JSON_BYTES: u64 = 16 << 20;

/// Reads the state of a run that may be a stranger's, and refuses one that could lead a reader outside `dir`.
///
/// `check_suffix` is the task loaders' rule for a solution's suffix, which becomes part of the paths that are read.
pub fn read_untrusted_state(dir: &Path, check_suffix: fn(&str) -> Result<String>) -> Result<State> {
    check_plain(dir).map_err(Error::usage)?;
    let state = read_state(dir)?;
    if let SolutionKind::File { suffix } = &state.start.task.shape {
        check_suffix(suffix)?;
    }
    Ok(state)
}

/// Refuses a link, a pipe or a device in the place of anything that is read. Call it before any other reading.
fn check_plain(dir: &Path) -> Result<(), String> {
    let parts =
        [name::EVENTS, name::SUMMARY, name::PUBLIC_SUMMARY, name::AGENT_LOG, name::CHECKPOINTS, name::CONFIRMATION];
    for part in parts.map(|part| dir.join(part)).into_iter().filter(|part| part.symlink_metadata().is_ok()) {
        for entry in WalkDir::new(part).follow_root_links(false) {
            let entry = entry.map_err(|error| error.to_string())?;
            if !entry.file_type().is_file() && !entry.file_type().is_dir() {
                let name = entry.path().strip_prefix(dir).unwrap_or(entry.path());
                return Err(format!("{} is a link or a special file", name.display()));
            }
        }
    }
    Ok(())
}

/// Lists each way in which the files contradict the events, or the events contradict each other.
pub fn problems(dir: &Path, state: &State) -> Vec<String> {
    let mut problems = summary_problems(dir, state).unwrap_or_else(|problem| vec![problem]);
    if !state.start.task.is_verifiable() {
        return problems;
    }
    problems.extend(stored_problems(dir, state));
    if state.status() == Status::Completed {
        let shape = &state.start.task.shape;
        let name = shape.name("best");
        let found = read_version(dir, &name, shape).map(|best| best.map(|best| best.sha256()));
        let sha256 = |number: Option<u32>| {
            Ok(number.and_then(|number| state.checkpoints.get(&number)).map(|it| it.sha256.clone()))
        };
        // Format 1 kept the best checkpoint there also when another gave the final score.
        let is_right = found == sha256(state.end.as_ref().and_then(|end| end.final_checkpoint).or(state.best))
            || found == sha256(state.best);
        problems.extend((!is_right).then(|| format!("{name} is not the best checkpoint")));
        problems.extend(check_ending(state).err());
        problems.extend(check_improvements(state).err());
        problems.extend(missing_flags(state).map(|flag| format!("it lacks the flag {flag}")));
    }
    problems
}

/// Lists the solutions and verdicts that the events name, and that are missing from `dir` or have changed.
pub fn stored_problems(dir: &Path, state: &State) -> Vec<String> {
    let mut problems = Vec::new();
    for (number, checkpoint) in &state.checkpoints {
        if Solutions::new(dir, &state.start.task.shape).load(*number, &checkpoint.sha256).is_err() {
            problems
                .push(format!("the solution of checkpoint {number} is missing, or is not the one that was captured"));
        }
        let folder = format!("{}/{number:04}", name::CHECKPOINTS);
        problems.extend(checkpoint.verdict.as_ref().and_then(|verdict| check_verdict(dir, &folder, verdict).err()));
    }
    for (number, verdict) in &state.confirmations {
        problems.extend(check_verdict(dir, &confirmation_folder(*number, state.best), verdict).err());
    }
    for (number, verdict) in &state.rechecks {
        problems.extend(check_verdict(dir, &recheck_folder(*number), verdict).err());
    }
    for (number, (verdict, _)) in &state.search.target_checks {
        problems.extend(check_verdict(dir, &target_folder(*number), verdict).err());
    }
    problems
}

fn read_json<T: DeserializeOwned>(dir: &Path, name: &str) -> Result<T, String> {
    let file = File::open(dir.join(name)).map_err(|error| format!("{name} cannot be read: {error}"))?;
    serde_json::from_reader(BufReader::new(file.take(MAX_JSON_BYTES))).map_err(|error| format!("{name}: {error}"))
}

/// Compares the stored summary with the one that the events give. Another release's may lack keys.
fn summary_problems(dir: &Path, state: &State) -> Result<Vec<String>, String> {
    let stored: Value = read_json(dir, name::SUMMARY)?;
    let folded = serde_json::to_value(Summary::of(dir, state)).map_err(|error| error.to_string())?;
    let is_other_release = state.start.sandbox_version != env!("CARGO_PKG_VERSION");
    let differences = folded.as_object().into_iter().flatten().filter_map(|(key, folded)| {
        let agrees = match (key.as_str(), stored.get(key)) {
            ("run_dir", _) | ("invalid_cause" | "crash", None) => true,
            ("status", Some(status)) if state.end.is_none() => status != "completed",
            // The summary of a trial that has not ended lags behind its events.
            _ if state.end.is_none() => true,
            ("direction", None) => state.start.task.direction.is_default(),
            // These keys came with the settings of a search, so a summary without them had none.
            ("keep_going" | "team_size" | "members" | "evaluations" | "continuations", None) => {
                state.start.settings.search == Search::default()
            }
            (_, None) => folded.is_null() || (is_other_release && key != "flags"),
            (_, Some(stored)) => stored == folded,
        };
        let shown = |value: &Value| text::head(&value.to_string(), 100);
        (!agrees).then(|| {
            format!("{} has {key} {}, but the events give {}", name::SUMMARY, shown(&stored[key]), shown(folded))
        })
    });
    Ok(differences.collect())
}

fn check_verdict(dir: &Path, folder: &str, recorded: &Verdict) -> Result<(), String> {
    let name = format!("{folder}/{}", name::VERDICT);
    // The feedback is not compared, because a state keeps only its start.
    let stored = Verdict { feedback: recorded.feedback.clone(), ..read_json(dir, &name)? };
    if stored == *recorded { Ok(()) } else { Err(format!("{name} is not the verdict in the events")) }
}

/// Checks that the final score follows from the verdicts, by the rule that a trial uses to choose it.
fn check_ending(state: &State) -> Result<(), String> {
    let confirmed = |number: u32| match state.confirmations.get(&number) {
        Some(verdict) => Ok(verdict.valid_score().map(|score| (number, score))),
        None => Err(format!("checkpoint {number} was never confirmed")),
    };
    let has_fallback = state.checkpoints.contains_key(&0) && !state.start.settings.is_submission();
    let winner = match state.best {
        _ if let Some(number) = state.search.target_checkpoint => confirmed(number)?,
        best if !state.start.settings.confirm => best.zip(state.best_score()),
        Some(best) => {
            let fails_recheck = |number: &u32| state.rechecks.get(number).is_some_and(|verdict| !verdict.valid);
            let mut winner = None;
            for number in state.candidates().into_iter().filter(|number| !fails_recheck(number)) {
                // Format 1 went from the best checkpoint straight to the seed.
                if number != best && state.rechecks.is_empty() && !state.confirmations.contains_key(&number) {
                    break;
                }
                winner = confirmed(number)?;
                // A task that rechecks has private files, which only one version may see.
                if winner.is_some() || !state.rechecks.is_empty() {
                    winner.take_if(|_| state.loses_to_seed(number));
                    break;
                }
            }
            if winner.is_none() && has_fallback { confirmed(0)? } else { winner }
        }
        None => None,
    };
    let score = winner.map_or(state.start.task.failure_score, |(_, score)| score);
    let end = state.end.as_ref().map(|end| (end.final_checkpoint, end.final_score));
    if end != Some((winner.map(|(number, _)| number), Some(score).filter(|score| score.is_finite()))) {
        return Err(format!("its ending does not follow from its verdicts, which give the final score {score}"));
    }
    Ok(())
}

/// Checks that each recorded gain is the one that its runs show.
fn check_improvements(state: &State) -> Result<(), String> {
    let follows = |timings: &Timings| {
        let shown = Improvement::of(state.start.task.direction, &timings.seed_scores, &timings.scores);
        timings.improvement.is_none_or(|claimed| {
            let shown = shown.unwrap_or(Improvement::NONE);
            let pairs = [(claimed.ratio, shown.ratio), (claimed.low, shown.low), (claimed.high, shown.high)];
            claimed.significant == shown.significant && pairs.iter().all(|(a, b)| (a - b).abs() <= 1e-9 * b.abs())
        })
    };
    if state.timings.values().all(follows) {
        Ok(())
    } else {
        Err("its improvement does not follow from its runs".into())
    }
}

/// Lists the flags that the settings and the verdicts call for, but that the events lack.
fn missing_flags(state: &State) -> impl Iterator<Item = Flag> {
    let (settings, container) = (&state.start.settings, &state.start.settings.conditions);
    let is_shared = |verdict: &Verdict| verdict.valid && verdict.isolation == Isolation::Shared;
    let expected = [
        (Flag::Unconfirmed, !settings.confirm),
        (Flag::Scripted, settings.script.is_some()),
        (Flag::Hinted, !state.search.hints.is_empty()),
        (Flag::Public, state.terms.public),
        (Flag::Local, container.local),
        (Flag::OpenNetwork, container.egress.open && !container.local),
        (Flag::AllowedHosts, !container.egress.open && !container.egress.hosts.is_empty()),
        (Flag::SharedScoring, state.confirmations.values().any(is_shared)),
        (Flag::NothingValid, state.end.as_ref().is_some_and(|end| end.final_checkpoint.is_none())),
    ];
    expected
        .into_iter()
        .filter(|(flag, is_expected)| *is_expected && !state.flags.contains_key(flag))
        .map(|(flag, _)| flag)
}
