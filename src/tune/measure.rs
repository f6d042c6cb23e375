//! A skill's score on some tasks: one sweep, and its trials on a common scale.

use std::path::Path;
use std::sync::Arc;

use super::TuneContext;
use super::plan::{TuneConfig, sweep_of};
use crate::config::Options;
use crate::domain::{End, Error, Flag, Result, Skill, Status, Task};
use crate::record::roles::Spending;
use crate::record::sweep::SweepRecord;
use crate::record::tuning::{Diagnostics, TaskResult, TrialResult, round_path};
use crate::record::{self, Summary};
use crate::sweep::{self, Selection, SweepStatus};

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Train,
    HeldOut,
}

impl Part {
    fn path(self, round: u32) -> String {
        format!("{}/{}", round_path(round), if self == Self::Train { "train" } else { "held_out" })
    }

    fn tasks(self, plan: &TuneConfig) -> &[Arc<Task>] {
        if self == Self::Train { &plan.train } else { &plan.held_out }
    }
}

pub struct Measurement<'a> {
    pub plan: &'a TuneConfig,
    pub dir: &'a Path,
    pub part: Part,
    pub round: u32,
    /// With the round that made it.
    pub skill: (u32, Skill),
    pub earlier: &'a [Diagnostics],
}

impl Measurement<'_> {
    /// Fills `results` however it ends. There is a score only if every trial has completed.
    pub async fn take(self, results: &mut Vec<TaskResult>, around: &TuneContext<'_>) -> Result<f64, End> {
        let Self { plan, dir, part, round, .. } = self;
        let (place, (version, skill)) = (part.path(round), self.skill.clone());
        // An alias means one model for the whole tuning.
        let first = SweepRecord::read(&dir.join(Part::HeldOut.path(0))).ok().flatten().filter(|_| round > 0);
        let pinned = first.and_then(|first| first.agents.into_values().next()?.pinned_model);
        let target = Options { skill: Some(skill), model: pinned.or(plan.target.model.clone()), ..plan.target.clone() };
        // It was sound when the tuning began, so what fails now is the login.
        let sweep = sweep_of(part.tasks(plan), format!("skill-{version:04}"), target, plan.repeats);
        let sweep = sweep.map_err(|error| End::failed(Status::AuthFailed, error))?;
        let mut tasks: Vec<_> =
            sweep.tasks.iter().map(|task| (task.value.clone(), task.folder.clone(), Vec::new())).collect();
        sweep.cells().for_each(|cell| tasks[cell.task].2.push(format!("{place}/{}", sweep.path(cell))));

        let (out, all) = (dir.join(&place), Selection::default());
        let survey = sweep::survey(&sweep, &out, &all, &all);
        let survey = survey.map_err(|error| End::of(&error.with_mend(format!("remove {}", out.display()))))?;
        let standing =
            Box::pin(sweep::run(sweep, survey, &out, around.pace, around.context, around.news.clone())).await;

        let record = SweepRecord::read(&out).ok().flatten().unwrap_or_default();
        let result = |(task, folder, paths): (Arc<Task>, String, Vec<String>)| {
            let seed = record.tasks.get(&folder).and_then(|task| task.seed.as_ref()?.valid_score());
            let anchors = self.known_anchors(&task).unwrap_or_else(|| anchors(&task, seed));
            task_result(&task, anchors, paths.into_iter().map(|path| trial_result(dir, path)).collect())
        };
        *results = tasks.into_iter().map(result).collect();
        let standing = standing.map_err(|error| End::of(&error))?;
        mean(results.iter().map(|task| task.score)).ok_or_else(|| shortfall(&standing, around))
    }

    /// A seed's score may be noisy, so the first that was measured stands.
    fn known_anchors(&self, task: &Task) -> Option<[f64; 2]> {
        let results = self.earlier.iter().flat_map(|round| round.train.iter().chain(&round.held_out));
        results.filter(|result| result.task == task.name).find_map(|result| result.anchors)
    }
}

/// From the seed to the reference, as on a leaderboard. With no reference, the unit is the size of the seed's score.
fn anchors(task: &Task, seed: Option<f64>) -> [f64; 2] {
    if task.harbor().is_some() {
        return [0.0, 1.0];
    }
    let zero = seed.unwrap_or(task.failure_score);
    let unit = seed.map(f64::abs).filter(|size| *size > 0.0).unwrap_or(zero.abs().max(1.0));
    [zero, task.reference_score.filter(|reference| *reference > zero).unwrap_or(zero + unit)]
}

fn trial_result(dir: &Path, path: String) -> TrialResult {
    let dir = dir.join(&path);
    let Ok(state) = record::read_state(&dir) else {
        let (status, error, final_score, flags, spent) = Default::default();
        return TrialResult { path, status, error, final_score, flags, spent };
    };
    let Summary { status, error, final_score, flags, .. } = Summary::of(&dir, &state);
    TrialResult { path, status: Some(status), error, final_score, flags, spent: Spending::from(&state) }
}

fn task_result(task: &Task, [zero, one]: [f64; 2], trials: Vec<TrialResult>) -> TaskResult {
    // Handing in nothing valid must never beat the seed.
    let counted = |trial: &TrialResult| match trial.flags.contains(&Flag::NothingValid.to_string()) {
        true => trial.final_score.map(|score| score.min(zero)),
        false => trial.final_score,
    };
    let mean_final_score = mean(trials.iter().map(counted));
    let score = mean_final_score.map(|mean| ((mean - zero) / (one - zero)).clamp(-1e300, 1e300));
    TaskResult { task: task.name.clone(), anchors: score.map(|_| [zero, one]), mean_final_score, score, trials }
}

/// Unknown if any value is.
fn mean(values: impl Iterator<Item = Option<f64>>) -> Option<f64> {
    let values: Vec<f64> = values.collect::<Option<_>>()?;
    (!values.is_empty()).then(|| values.iter().map(|value| value / values.len() as f64).sum())
}

/// By more than the order of a sum could explain.
pub fn beats(score: f64, best: f64) -> bool {
    score - best > 1e-12 * best.abs().max(1.0)
}

fn shortfall(standing: &SweepStatus, around: &TuneContext) -> End {
    let Some(status) = standing.failed.keys().next().filter(|_| !around.context.cancel.is_cancelled()) else {
        return match standing.missing() {
            0 => End::of(&Error::environment("a completed trial cannot be read")),
            _ => End::interrupted(),
        };
    };
    let example = standing.errors.get(status).map(|error| error.replace("`sandbox resume`", "the same command"));
    let count = format!("{} of {} trial(s) did not complete", standing.missing(), standing.total);
    End::failed(*status, format!("{count}, such as {}", example.unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::task;

    fn scored(task: &Task, seed: Option<f64>, finals: &[Option<f64>], flags: &[&str]) -> Option<f64> {
        let trial = |final_score: &Option<f64>| TrialResult {
            final_score: *final_score,
            flags: flags.iter().map(ToString::to_string).collect(),
            ..trial_result(Path::new("/nowhere"), String::new())
        };
        task_result(task, anchors(task, seed), finals.iter().map(trial).collect()).score
    }

    #[test]
    fn tasks_share_a_scale_on_which_the_seed_is_zero() {
        let plain = task::bare("");
        let anchored = Task { reference_score: Some(12.0), ..plain.clone() };
        assert_eq!(scored(&anchored, Some(2.0), &[Some(12.0), Some(2.0)], &[]), Some(0.5));
        assert_eq!(scored(&plain, Some(1000.0), &[Some(1500.0)], &[]), Some(0.5));
        assert_eq!(scored(&plain, Some(-4.0), &[Some(-2.0)], &[]), Some(0.5));
        assert_eq!(scored(&plain, Some(0.0), &[Some(0.5)], &[]), Some(0.5));
        assert_eq!(scored(&plain, None, &[Some(0.5)], &[]), Some(0.5));
        assert_eq!(scored(&plain, Some(-4.0), &[Some(0.0)], &["nothing_valid"]), Some(0.0));
    }

    #[test]
    fn a_trial_with_no_result_leaves_no_score() {
        assert_eq!(scored(&task::bare(""), Some(1.0), &[Some(9.0), None], &[]), None);
    }

    #[test]
    fn a_tie_is_no_gain_in_whatever_order_it_is_summed() {
        assert!(!beats(0.1 + 0.2 + 0.3, 0.3 + 0.2 + 0.1) && !beats(0.0, 0.0) && !beats(-2.0, -1.0));
        assert!(beats(1e-9, 0.0) && beats(-1.0, -2.0));
    }
}
