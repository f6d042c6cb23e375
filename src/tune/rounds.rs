//! Runs the rounds of a tuning. The result of each phase is stored before the next begins.

use std::path::Path;

use super::config::{MAX_ROUNDS, TuneConfig};
use super::decision::{self, BestSkill, Decision};
use super::measure::{Measurement, Split, held_out_mean};
use super::{TuneContext, TuneEvent, edits, question};
use crate::domain::{Error, FORMAT_VERSION, Failure, Result, Skill, Status};
use crate::record::roles::Role;
use crate::record::tuning::{Proposal, RoleSpending, RoundDiagnostics, Tuning, TuningWriter};

/// A tuning in progress. A method that fails with a `Failure` says how the tuning ends short of completing.
struct Tuner<'a> {
    config: &'a TuneConfig,
    writer: TuningWriter,
    context: TuneContext<'a>,
    decided: Vec<RoundDiagnostics>,
}

/// Runs the rounds that `out` still lacks. An error means that the directory cannot be used; every other ending is the
/// status of the result.
pub async fn run(config: &TuneConfig, out: &Path, context: TuneContext<'_>) -> Result<Tuning> {
    let mut tuner = Tuner { config, writer: TuningWriter::lock(out)?, context, decided: Vec::new() };
    // Another process may have written to the directory before this one got the lock.
    super::check_directory(config, out)?;
    let mut unfinished = None;
    for number in 0..=MAX_ROUNDS {
        let mut current = RoundDiagnostics::read(out, number)?.unwrap_or_default();
        current.round.round = number;
        if current.round.outcome.is_none() && number > config.rounds {
            unfinished = Some(current).filter(|current| !current.train.is_empty());
            break;
        }
        if current.round.outcome.is_none() {
            tuner.writer.write_summary(&tuner.summary(Some(&current), Status::Running, None))?;
            current.round.explanation.clear();
            match Box::pin(tuner.run_round(&mut current)).await {
                Ok(Decision { outcome, explanation }) => {
                    current.round.outcome = Some(outcome);
                    current.round.explanation = explanation;
                }
                Err(Failure { status, error, .. }) => {
                    current.round.explanation = format!("{status}: {error}");
                    tuner.writer.write_round(&current)?;
                    return tuner.finish(Some(&current), status, Some(error.to_string()));
                }
            }
            tuner.writer.write_round(&current)?;
            (tuner.context.on_event)(TuneEvent::Decided(&current.round));
        }
        tuner.decided.push(current);
    }
    tuner.finish(unfinished.as_ref(), Status::Completed, None)
}

impl Tuner<'_> {
    #[tracing::instrument(name = "round", skip_all, fields(number = current.round.round))]
    async fn run_round(&mut self, current: &mut RoundDiagnostics) -> Result<Decision, Failure> {
        if current.round.round == 0 {
            let first = self.config.target.skill.clone().unwrap_or_default();
            return Ok(decision::baseline(self.measure_held_out(current, first).await?));
        }
        let lost = || Failure::from(Error::environment("the earlier rounds' diagnostics.json hold no best skill"));
        let kept = self.decided.iter().rposition(|diagnostics| diagnostics.round.is_kept()).ok_or_else(lost)?;
        Box::pin(self.add_repeats(kept, current)).await?;
        let best = decision::best_skill(&self.decided).ok_or_else(lost)?;
        current.round.score_to_beat = Some(best.held_out_score);
        let candidate = match current.skill.clone() {
            Some(stored) => stored,
            None => self.propose(current, &best).await?,
        };
        if let Some(decision) = decision::without_measuring(current.round.proposal.as_ref(), &candidate, &self.decided)
        {
            return Ok(decision);
        }
        self.measure_held_out(current, candidate).await?;
        let ours = held_out_mean(self.config, &current.held_out).ok_or_else(lost)?;
        let theirs = held_out_mean(self.config, &self.decided[kept].held_out).ok_or_else(lost)?;
        Ok(decision::by_score(&ours, &theirs))
    }

    /// Gives the skill of round `kept` the held-out trials that it lacks, if it was measured with fewer repeats.
    async fn add_repeats(&mut self, kept: usize, current: &RoundDiagnostics) -> Result<(), Failure> {
        let mut grown = self.decided[kept].clone();
        if grown.held_out.iter().all(|task| task.trials.len() >= self.config.repeats as usize) {
            return Ok(());
        }
        self.begin(current, "more repeats of the best skill")?;
        let (round, skill) = (grown.round.round, grown.skill.clone().unwrap_or_default());
        let score =
            self.measurement(Split::HeldOut, round, skill, round).run(&mut grown.held_out, &self.context).await?;
        grown.round.held_out_score = Some(score);
        grown.round.explanation += &format!("; with {} repeats it scores {score:.6}", self.config.repeats);
        self.writer.write_round(&grown)?;
        self.decided[kept] = grown;
        Ok(())
    }

    /// Runs the training tasks with the best skill, asks the optimizer for edits, and returns the edited skill.
    async fn propose(&self, current: &mut RoundDiagnostics, best: &BestSkill) -> Result<Skill, Failure> {
        let (config, number) = (self.config, current.round.round);
        self.begin(current, "the training tasks")?;
        let training = self.measurement(Split::Train, number, best.skill.clone(), best.round);
        current.round.train_score = Some(training.run(&mut current.train, &self.context).await?);

        self.begin(current, "asking the optimizer")?;
        let earlier: Vec<_> = self.decided.iter().map(|diagnostics| &diagnostics.round).collect();
        let failed = |error: Error| Failure::from(error);
        let mut question =
            question::about(config, &self.writer.dir, &best.skill, &earlier, &current.train).map_err(failed)?;
        self.writer.write_prompt(number, &question.prompt).map_err(failed)?;
        let requests = self.decided.iter().flat_map(|round| &round.calls).map(|call| call.requests);
        question.requests_before = requests.fold(0, u64::saturating_add);
        let accept = |proposal: Proposal| edits::apply(&best.skill, &proposal.edits).map(|skill| (proposal, skill));
        let answer = config.optimizer.ask(&question, accept, &mut current.calls, self.context.run).await;
        let (proposal, candidate) =
            answer.map_err(|failure| failure.map_error(|error| error.about("the optimizer")))?;
        current.round.proposal = Some(proposal);
        Ok(candidate)
    }

    /// Makes `skill` the round's skill, and returns its score on the held-out tasks.
    async fn measure_held_out(&self, current: &mut RoundDiagnostics, skill: Skill) -> Result<f64, Failure> {
        current.round.skill_sha256 = Some(skill.sha256());
        current.skill = Some(skill.clone());
        self.begin(current, "the held-out tasks")?;
        let measurement = self.measurement(Split::HeldOut, current.round.round, skill, current.round.round);
        let score = measurement.run(&mut current.held_out, &self.context).await?;
        current.round.held_out_score = Some(score);
        Ok(score)
    }

    fn measurement(&self, split: Split, round: u32, skill: Skill, skill_round: u32) -> Measurement<'_> {
        let (config, dir) = (self.config, &self.writer.dir);
        Measurement { config, dir, split, round, skill, skill_round, earlier: &self.decided }
    }

    /// Stores all that is known, and announces the next phase unless the tuning was cancelled.
    fn begin(&self, current: &RoundDiagnostics, phase: &'static str) -> Result<(), Failure> {
        let summary = self.summary(Some(current), Status::Running, None);
        let stored = self.writer.write_round(current).and_then(|()| self.writer.write_summary(&summary));
        stored?;
        if self.context.run.cancel.is_cancelled() {
            return Err(Failure::interrupted());
        }
        (self.context.on_event)(TuneEvent::Began { round: current.round.round, phase });
        Ok(())
    }

    fn finish(&self, undecided: Option<&RoundDiagnostics>, status: Status, error: Option<String>) -> Result<Tuning> {
        let tuning = self.summary(undecided, status, error);
        self.writer.write_summary(&tuning).map(|()| tuning)
    }

    /// Sums up the rounds. Each trial and each call belongs to one round, so its spending counts once.
    fn summary(&self, undecided: Option<&RoundDiagnostics>, status: Status, error: Option<String>) -> Tuning {
        let all = || self.decided.iter().chain(undecided);
        let best = decision::best_skill(&self.decided);
        let trials = all().flat_map(|round| round.train.iter().chain(&round.held_out)).flat_map(|task| &task.trials);
        let calls = all().flat_map(|round| &round.calls);
        Tuning {
            format_version: FORMAT_VERSION,
            status,
            error,
            baseline_score: self.decided.first().and_then(|first| first.round.held_out_score),
            best_score: best.as_ref().map(|best| best.held_out_score),
            best_round: best.as_ref().map(|best| best.round),
            best_skill: best.map(|best| best.skill),
            target: RoleSpending { role: self.config.target_role(), spent: trials.map(|trial| trial.spent).sum() },
            optimizer: RoleSpending {
                role: Role::of(&self.config.optimizer.settings),
                spent: calls.map(|call| call.spent).sum(),
            },
            fingerprint: self.config.fingerprint.clone(),
            rounds: all().map(|diagnostics| diagnostics.round.clone()).collect(),
        }
    }
}
