//! Measures a skill on some tasks: runs one sweep, and puts its trials' scores on a common scale.

use std::path::Path;
use std::sync::Arc;

use super::TuneContext;
use super::config::{TuneConfig, sweep_of};
use crate::config::Options;
use crate::domain::{
    self, Anchors, Error, Failure, Flag, Result, Sample, ScoreRules, Selection, Skill, Status, StratifiedMean, Task,
    TaskFacts, text,
};
use crate::environment::RunContext;
use crate::record::roles::Spending;
use crate::record::sweep::SweepRecord;
use crate::record::tuning::{RoundDiagnostics, TaskResult, TrialResult, round_path};
use crate::record::{self, Summary};
use crate::sweep::{self, SweepStatus};

/// One of the two sets of tasks of a tuning.
#[derive(Clone, Copy, PartialEq)]
pub enum Split {
    Train,
    HeldOut,
}

impl Split {
    /// Returns the path of a round's sweep, relative to the tuning's directory.
    fn path(self, round: u32) -> String {
        format!("{}/{}", round_path(round), if self == Self::Train { "train" } else { "held_out" })
    }

    fn tasks(self, config: &TuneConfig) -> &[Arc<Task>] {
        if self == Self::Train { &config.train } else { &config.held_out }
    }
}

pub struct Measurement<'a> {
    pub config: &'a TuneConfig,
    /// The tuning's directory.
    pub dir: &'a Path,
    pub split: Split,
    pub round: u32,
    pub skill: Skill,
    /// The round that made the skill, after which the sweep's agent is named.
    pub skill_round: u32,
    pub earlier: &'a [RoundDiagnostics],
}

impl Measurement<'_> {
    /// Runs the sweep and returns the mean normalised score, if every trial completes. Fills `results` either way.
    pub async fn run(self, results: &mut Vec<TaskResult>, context: &TuneContext<'_>) -> Result<f64, Failure> {
        let Self { config, dir, split, round, .. } = self;
        let sweep_path = split.path(round);
        // An alias must mean one model for the whole tuning, so later rounds use the one that answered in round 0.
        let first = SweepRecord::read(&dir.join(Split::HeldOut.path(0))).ok().flatten().filter(|_| round > 0);
        let pinned = first.and_then(|first| first.agents.into_values().next()?.pinned_model);
        let model = pinned.or(config.target.model.clone());
        let target = Options { skill: Some(self.skill.clone()), model, ..config.target.clone() };
        // These settings were valid when the tuning began, so only the login can fail now.
        let sweep = sweep_of(split.tasks(config), format!("skill-{:04}", self.skill_round), target, config.repeats);
        let sweep = sweep.map_err(|error| Failure::new(Status::AuthFailed, error))?;
        let tasks: Vec<_> = sweep.tasks.iter().map(|task| (task.value.clone(), task.folder.clone())).collect();
        let mut trial_paths = vec![Vec::new(); tasks.len()];
        for cell in sweep.cells() {
            trial_paths[cell.task].push(format!("{sweep_path}/{}", sweep.path(cell)));
        }

        let (out, all) = (dir.join(&sweep_path), Selection::default());
        let survey = sweep::survey(&sweep, &out, &all, &all);
        let survey = survey.map_err(|error| Failure::from(error.with_mend(format!("remove {}", out.display()))))?;
        let on_event = context.on_sweep_event.clone();
        let run = RunContext { resume_hint: "run the same command again", ..context.run.clone() };
        let status = Box::pin(sweep::run(sweep, survey, &out, context.concurrency, &run, on_event)).await;

        let record = SweepRecord::read(&out).ok().flatten().unwrap_or_default();
        results.clear();
        for ((task, folder), paths) in tasks.into_iter().zip(trial_paths) {
            let confirmed = record.tasks.get(&folder).and_then(|task| task.seed.as_ref()?.valid_score());
            let trials: Vec<_> = paths.into_iter().map(|path| trial_result(dir, path)).collect();
            // An unconfirmed score is taken without the private data, so the seed's must be too.
            let seed_score = match trials.iter().find(|trial| trial.flags.contains(&Flag::Unconfirmed)) {
                Some(trial) => record::read_state(&dir.join(&trial.path)).ok().and_then(|state| state.score_of(0)),
                None => confirmed,
            };
            let rules = ScoreRules::of(&TaskFacts::from(&*task), seed_score);
            if status.as_ref().is_ok_and(|status| status.missing() == 0) && !rules.floor().is_finite() {
                let cause = format!("{} minimizes and has no valid seed, so its scores have no scale", task.name);
                return Err(Error::usage(cause).with_mend("give the task a `failure_score`").into());
            }
            results.push(task_result(&task.name, rules, self.earlier_anchors(&task.name), trials));
        }
        let status = status?;
        let scores: Option<Vec<f64>> = results.iter().map(|task| task.score).collect();
        scores.and_then(domain::mean).ok_or_else(|| shortfall(&status, context))
    }

    /// Returns the anchors of the task's first measurement. They stay, because a seed's score may be noisy.
    fn earlier_anchors(&self, task: &str) -> Option<Anchors> {
        let results = self.earlier.iter().flat_map(|round| round.train.iter().chain(&round.held_out));
        results.filter(|result| result.task == task).find_map(|result| result.anchors)
    }
}

/// Returns the mean of a complete measurement of the held-out tasks, with its noise.
pub fn held_out_mean(config: &TuneConfig, results: &[TaskResult]) -> Option<StratifiedMean> {
    let sample = |task: &Arc<Task>| {
        let result = results.iter().find(|result| result.task == task.name)?;
        let anchors = result.anchors?;
        let rules = ScoreRules::of(&TaskFacts::from(&**task), Some(anchors.zero));
        let normalise = |trial: &TrialResult| anchors.normalise(valid_score(trial).unwrap_or(rules.floor()));
        let scores: Vec<_> = result.trials.iter().map(normalise).collect();
        Some(if rules.pass_fail { Sample::of_rewards(&scores) } else { Sample::of(&scores) })
    };
    StratifiedMean::of(config.held_out.iter().map(sample).collect::<Option<Vec<_>>>()?)
}

fn valid_score(trial: &TrialResult) -> Option<f64> {
    trial.final_score.filter(|_| !trial.flags.contains(&Flag::NothingValid))
}

fn trial_result(dir: &Path, path: String) -> TrialResult {
    let dir = dir.join(&path);
    let Ok(state) = record::read_state(&dir) else { return TrialResult { path, ..TrialResult::default() } };
    let Summary { status, error, final_score, flags, .. } = Summary::of(&dir, &state);
    TrialResult { path, status: Some(status), error, final_score, flags, spent: Spending::from(&state) }
}

/// Averages and normalises a task's trials. The task has a score only if every one of them has completed.
fn task_result(task: &str, rules: ScoreRules, earlier: Option<Anchors>, trials: Vec<TrialResult>) -> TaskResult {
    let anchors = earlier.unwrap_or_else(|| rules.anchors_or_relative());
    let rules = ScoreRules { seed_score: Some(anchors.zero), ..rules };
    let is_complete = trials.iter().all(TrialResult::is_completed);
    let mean = rules.mean(trials.iter().map(valid_score)).filter(|_| is_complete);
    TaskResult {
        task: task.to_owned(),
        anchors: mean.map(|_| anchors),
        mean_final_score: mean,
        score: mean.map(|mean| anchors.normalise(mean)),
        trials,
    }
}

/// Returns how the tuning ends after a sweep that gave no score.
fn shortfall(sweep: &SweepStatus, context: &TuneContext) -> Failure {
    let Some(status) = sweep.failed.keys().next().filter(|_| !context.run.cancel.is_cancelled()) else {
        return match sweep.missing() {
            0 => Failure::from(Error::environment("a completed trial cannot be read")),
            _ => Failure::interrupted(),
        };
    };
    let example = sweep.errors.get(status).cloned();
    let count = format!("{} of {} did not complete", sweep.missing(), text::count(sweep.total, "trial"));
    Failure::new(*status, Error::usage(format!("{count}, such as {}", example.unwrap_or_default())))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::Direction;

    fn rules(seed_score: Option<f64>, reference_score: Option<f64>) -> ScoreRules {
        ScoreRules { direction: Direction::Maximize, pass_fail: false, seed_score, reference_score, failure_score: 0.0 }
    }

    fn completed(score: f64) -> TrialResult {
        TrialResult { status: Some(Status::Completed), final_score: Some(score), ..TrialResult::default() }
    }

    fn score(rules: ScoreRules, trials: &[TrialResult]) -> Option<f64> {
        task_result("task", rules, None, trials.to_vec()).score
    }

    #[test]
    fn tasks_share_a_scale_on_which_the_seed_is_zero() {
        assert_eq!(score(rules(Some(2.0), Some(12.0)), &[completed(12.0), completed(2.0)]), Some(0.5));
        assert_eq!(score(rules(Some(1000.0), None), &[completed(1500.0)]), Some(0.5));
        assert_eq!(score(rules(Some(-4.0), None), &[completed(-2.0)]), Some(0.5));
        assert_eq!(score(rules(Some(0.0), None), &[completed(0.5)]), Some(0.5));
        assert_eq!(score(rules(None, None), &[completed(0.5)]), Some(0.5));
        let nothing_valid = TrialResult { flags: vec![Flag::NothingValid], ..completed(0.0) };
        assert_eq!(score(rules(Some(-4.0), None), &[nothing_valid]), Some(0.0));
    }

    #[test]
    fn a_seed_that_scores_otherwise_later_moves_no_score() {
        let trials = vec![completed(6.0), TrialResult { flags: vec![Flag::NothingValid], ..completed(0.0) }];
        let result = task_result("task", rules(Some(-9.0), Some(6.0)), Some([-4.0, 6.0].into()), trials);
        assert_eq!((result.mean_final_score, result.score), (Some(1.0), Some(0.5)));
    }

    #[test]
    fn a_trial_with_no_result_leaves_no_score() {
        assert_eq!(score(rules(Some(1.0), None), &[completed(9.0), TrialResult::default()]), None);
    }
}
