//! Which trials of a task may be compared, and the anchors that they share.

use std::collections::{BTreeMap, BTreeSet};

use super::trials::{self, Stored};
use super::{Task, Trial};
use crate::record::Summary;

/// What must be equal within a pool. What does not bind a trial is left out, so that it fits any value.
type SubmissionRules = BTreeMap<&'static str, String>;

pub struct Pool {
    /// With no cells yet.
    pub task: Task,
    /// What a trial with nothing valid adds to a mean.
    pub floor: f64,
    /// Places in the list of trials.
    pub trials: Vec<usize>,
}

/// By label. A completed trial is in every pool that it fits, and any other in the first.
pub fn divide(stored: &Stored) -> Vec<Pool> {
    let mut by_task = BTreeMap::<&str, Vec<_>>::new();
    for (place, trial) in stored.trials.iter().enumerate() {
        if let Some(name) = &trial.task {
            by_task.entry(name).or_default().push((place, terms(stored, trial)));
        }
    }
    let mut pools = Vec::new();
    for (name, mut members) in by_task {
        let is_ranked = |place: usize| stored.trials[place].outcome.is_ranked();
        // Those that are bound the most found the pools, which the others join.
        members.sort_by_key(|(place, terms)| (!is_ranked(*place), usize::MAX - terms.len()));
        let mut groups: Vec<(SubmissionRules, Vec<usize>)> = Vec::new();
        for (place, terms) in members {
            let fitting = groups.iter_mut().filter(|(pool, _)| fits(&terms, pool));
            let most = if is_ranked(place) { usize::MAX } else { 1 };
            if fitting.take(most).map(|(_, places)| places.push(place)).count() == 0 {
                groups.push((terms, vec![place]));
            }
        }
        pools.extend(groups.iter().map(|(terms, places)| {
            let label = label(name, terms, groups.iter().map(|(terms, _)| terms));
            pool(stored, name, label, terms.get("hash").cloned().unwrap_or_default(), places.clone())
        }));
    }
    pools.sort_by(|a, b| a.task.label.cmp(&b.task.label));
    pools
}

fn terms(stored: &Stored, trial: &Trial) -> SubmissionRules {
    fn shown(value: Option<impl ToString>) -> String {
        value.map_or("none".into(), |value| value.to_string())
    }
    let Some(summary) = &trial.summary else {
        return stored.planned_task(&trial.path).map(|task| ("hash", task.hash.clone())).into_iter().collect();
    };
    let mut terms = SubmissionRules::from([("hash", summary.task_hash.clone())]);
    // A trial that failed may not have come as far as its images.
    if trial.outcome.is_ranked() || summary.task_image_id.is_some() {
        terms.insert("packages", shown(summary.packages_sha256.as_ref()));
        terms.extend(summary.timed.then(|| ("cpu_model", shown(summary.cpu_model.as_ref()))));
    }
    if !trials::is_submission(summary) {
        terms.extend([
            ("timeout", format!("{}s", summary.timeout_seconds)),
            ("max_evaluations", shown(summary.max_evaluations)),
            ("memory", shown(summary.memory_bytes)),
            ("cpus", shown(summary.cpus)),
            ("gpus", shown(summary.gpus.as_ref())),
        ]);
        if summary.command.is_none() {
            terms.extend([
                ("turns", summary.prompt_turn_budget.to_string()),
                ("max_turns", shown(summary.cli_max_turns)),
                ("max_cost", shown(summary.max_cost_usd)),
            ]);
        }
    }
    terms
}

fn fits(trial: &SubmissionRules, pool: &SubmissionRules) -> bool {
    trial.iter().all(|(key, value)| pool.get(key).is_none_or(|held| held == value))
}

fn label<'a>(name: &str, terms: &SubmissionRules, all: impl Iterator<Item = &'a SubmissionRules> + Clone) -> String {
    let differences = terms.iter().filter_map(|(key, value)| {
        let values: BTreeSet<_> = all.clone().filter_map(|other| other.get(key)).collect();
        let length = if matches!(*key, "hash" | "packages") { 8 } else { usize::MAX };
        let value = value.trim_start_matches("sha256:").chars().take(length);
        (values.len() > 1).then(|| format!("{key} {}", value.collect::<String>()))
    });
    let differences: Vec<_> = differences.collect();
    if differences.is_empty() { name.to_owned() } else { format!("{name} ({})", differences.join(", ")) }
}

fn pool(stored: &Stored, name: &str, label: String, hash: String, places: Vec<usize>) -> Pool {
    let members = || places.iter().map(|place| &stored.trials[*place]);
    // The earliest trials decide, so that a later entrant moves nothing.
    let mut completed: Vec<(&Trial, &Summary)> = members().filter_map(|trial| Some((trial, trial.ranked()?))).collect();
    completed.sort_by_cached_key(|(_, summary)| summary.started_at.parse::<jiff::Timestamp>().ok());
    let confirmed = completed.iter().find_map(|(trial, _)| {
        stored.planned_task(&trial.path).filter(|task| task.hash == hash).and_then(|task| task.seed.as_ref())
    });
    let seed_score = match confirmed {
        Some(verdict) => verdict.valid_score(),
        None => completed.iter().find_map(|(_, summary)| summary.baseline_score),
    };
    let any = members().find_map(|trial| trial.summary.as_deref());
    let (pass_fail, reference_score, failure_score) =
        any.map(|summary| (summary.pass_fail, summary.reference_score, summary.failure_score)).unwrap_or_default();
    let zero = seed_score.unwrap_or(failure_score);
    let anchors = if pass_fail { Some([0.0, 1.0]) } else { reference_score.map(|one| [zero, one]) };
    let anchors = anchors.filter(|[zero, one]| zero < one);
    let (name, cells) = (name.to_owned(), Vec::new());
    let task = Task { label, name, hash, pass_fail, seed_score, reference_score, anchors, in_totals: false, cells };
    Pool { task, floor: failure_score.min(zero), trials: places }
}
