//! Dividing the trials of each task into pools, within which they ran under equal conditions and may be compared.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::seeds::{self, SeedScore};
use super::trials::{self, Stored};
use super::{BoardTask, BoardTrial};
use crate::domain::{Direction, Flag, ScoreRules};
use crate::record::Summary;

/// The values that must be equal within a pool. One that does not apply to a trial is left out, and so fits any pool.
type Conditions = BTreeMap<&'static str, String>;

/// The rules of a pool in which no trial has a summary. Such a pool has no score that they could apply to.
const NO_RULES: ScoreRules = ScoreRules {
    direction: Direction::Maximize,
    pass_fail: false,
    seed_score: None,
    reference_score: None,
    failure_score: 0.0,
};

pub struct Pool {
    /// The pool as the board shows it. It has no cells until they are filled.
    pub task: BoardTask,
    pub rules: ScoreRules,
    /// Whether a submitted file would get the same score again.
    pub is_deterministic: bool,
    /// Whether the seed was scored on the data that gave the final scores, without which there are no anchors.
    has_seed_score: bool,
    /// The indices of its trials in the list of all trials.
    pub trials: Vec<usize>,
}

impl Pool {
    /// Sets the reference score, in place of the task's own.
    pub fn set_reference(&mut self, score: f64) {
        (self.rules.reference_score, self.task.reference_score) = (Some(score), Some(score));
        self.task.anchors = self.rules.anchors().filter(|_| self.has_seed_score);
    }
}

/// Returns the pools, sorted by label. A completed trial is in every pool that it fits, and any other in the first.
pub fn divide(stored: &Stored) -> Vec<Pool> {
    let mut by_task = BTreeMap::<&str, Vec<usize>>::new();
    for (index, trial) in stored.trials.iter().enumerate() {
        if let Some(name) = &trial.task {
            by_task.entry(name).or_default().push(index);
        }
    }
    let mut pools = Vec::new();
    for (name, indices) in by_task {
        // A submission's limits are the task's own, and matter only where a host has lowered them.
        let is_lowered = |summary: &Summary| summary.is_submission() && summary.has(Flag::LimitLowered);
        let has_lowered = indices.iter().filter_map(|index| stored.trials[*index].ranked()).any(is_lowered);
        let with_conditions = |index: usize| (index, conditions(stored, &stored.trials[index], has_lowered));
        let mut members: Vec<_> = indices.into_iter().map(with_conditions).collect();
        let is_ranked = |index: usize| stored.trials[index].outcome.is_ranked();
        // The trials with the most conditions go first and create the pools, so that the others can join them.
        members.sort_by_key(|(index, conditions)| (!is_ranked(*index), Reverse(conditions.len())));
        let mut groups: Vec<(Conditions, Vec<usize>)> = Vec::new();
        for (index, conditions) in members {
            let most = if is_ranked(index) { usize::MAX } else { 1 };
            let mut has_joined = false;
            for (required, indices) in groups.iter_mut().filter(|(pool, _)| fits(&conditions, pool)).take(most) {
                // A condition that the pool's first trial lacks must still be equal among the others.
                if is_ranked(index) {
                    required.extend(conditions.clone());
                }
                indices.push(index);
                has_joined = true;
            }
            if !has_joined {
                groups.push((conditions, vec![index]));
            }
        }
        pools.extend(groups.iter().map(|(conditions, indices)| {
            let label = label(name, conditions, groups.iter().map(|(conditions, _)| conditions));
            pool(stored, name, label, conditions.get("hash").cloned().unwrap_or_default(), indices.clone())
        }));
    }
    pools.sort_by(|a, b| a.task.label.cmp(&b.task.label));
    pools
}

fn conditions(stored: &Stored, trial: &BoardTrial, has_lowered_submission: bool) -> Conditions {
    fn shown(value: Option<impl ToString>) -> String {
        value.map_or("none".into(), |value| value.to_string())
    }
    let Some(summary) = &trial.summary else {
        return stored.planned_task(&trial.path).map(|task| ("hash", task.hash.clone())).into_iter().collect();
    };
    let mut conditions = Conditions::from([("hash", summary.task_hash.clone())]);
    let parent = summary.parent.as_ref().map(|_| trials::start(trial).and_then(|start| start.settings.search.parent));
    conditions.insert("from", parent.map_or("seed".into(), |parent| shown(parent.map(|parent| parent.sha256))));
    // A trial that failed may have ended before its images were built.
    if trial.outcome.is_ranked() || summary.task_image_id.is_some() {
        conditions.insert("packages", shown(summary.packages_sha256.as_ref()));
        conditions.extend(summary.timed.then(|| ("cpu_model", shown(summary.cpu_model.as_ref()))));
    }
    if trial.outcome.is_ranked() {
        let when = |flag: Flag| if summary.has(flag) { "yes".to_owned() } else { "no".to_owned() };
        conditions.extend([
            ("unconfirmed", when(Flag::Unconfirmed)),
            ("public", when(Flag::Public)),
            ("local", when(Flag::Local)),
            ("root", when(Flag::Root)),
            ("hinted", when(Flag::Hinted)),
        ]);
        conditions.extend(summary.valid_score().map(|_| ("isolation", shown(summary.isolation))));
        conditions.insert("network", network(trial, summary));
    }
    if !summary.is_submission() || has_lowered_submission {
        conditions.extend([("memory", shown(summary.memory_bytes)), ("cpus", shown(summary.cpus))]);
    }
    if !summary.is_submission() {
        conditions.extend([
            ("timeout", format!("{}s", summary.timeout_seconds)),
            ("max_evaluations", shown(summary.max_evaluations)),
            ("target", shown(summary.target)),
            ("gpus", shown(summary.gpus.as_ref())),
        ]);
        if summary.command.is_none() {
            conditions.extend([
                ("turns", summary.prompt_turn_budget.to_string()),
                ("max_turns", shown(summary.cli_max_turns)),
                ("max_cost", shown(summary.max_cost_usd)),
            ]);
        }
    }
    conditions
}

/// Describes what the trial's container could reach.
fn network(trial: &BoardTrial, summary: &Summary) -> String {
    if !summary.has(Flag::AllowedHosts) {
        return if summary.has(Flag::OpenNetwork) { "open" } else { "none" }.to_owned();
    }
    let hosts = trials::start(trial).into_iter().flat_map(|start| start.settings.conditions.egress.hosts);
    let hosts: BTreeSet<_> = hosts.map(|host| host.to_string()).collect();
    ["hosts".to_owned()].into_iter().chain(hosts).collect::<Vec<_>>().join(" ")
}

fn fits(trial: &Conditions, pool: &Conditions) -> bool {
    trial.iter().all(|(key, value)| pool.get(key).is_none_or(|required| required == value))
}

/// Returns the task's name, followed by each condition in which its pools differ.
fn label<'a>(name: &str, conditions: &Conditions, all: impl Iterator<Item = &'a Conditions> + Clone) -> String {
    let differences = conditions.iter().filter_map(|(key, value)| {
        let values: BTreeSet<_> = all.clone().filter_map(|other| other.get(key)).collect();
        let length = if matches!(*key, "hash" | "packages" | "from") { 8 } else { usize::MAX };
        let value = value.trim_start_matches("sha256:").chars().take(length);
        (values.len() > 1).then(|| format!("{key} {}", value.collect::<String>()))
    });
    let differences: Vec<_> = differences.collect();
    if differences.is_empty() { name.to_owned() } else { format!("{name} ({})", differences.join(", ")) }
}

fn pool(stored: &Stored, name: &str, label: String, hash: String, trials: Vec<usize>) -> Pool {
    let members = || trials.iter().map(|index| &stored.trials[*index]);
    // The earliest trials decide the seed's score, so that a later entrant changes nobody's normalised score.
    let mut completed: Vec<_> = members().filter_map(|trial| Some((trial, trial.ranked()?))).collect();
    completed.sort_by_cached_key(|(_, summary)| summary.started_at.parse::<jiff::Timestamp>().ok());
    let (seed_score, has_seed_score) = match seeds::score(stored, &hash, &completed) {
        SeedScore::Known(score) => (score, true),
        SeedScore::OnlyPublic => (None, false),
    };
    let is_deterministic = seeds::is_deterministic(&completed);
    let rules = members().find_map(|trial| trial.summary.as_deref()).map_or(NO_RULES, Summary::score_rules);
    let rules = ScoreRules { seed_score, ..rules };
    let task = BoardTask {
        label,
        name: name.to_owned(),
        hash,
        direction: rules.direction,
        pass_fail: rules.pass_fail,
        seed_score,
        reference_score: rules.reference_score,
        anchors: rules.anchors().filter(|_| has_seed_score),
        in_totals: false,
        cells: Vec::new(),
    };
    Pool { task, rules, is_deterministic, has_seed_score, trials }
}
