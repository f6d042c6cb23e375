//! The course of a tuning. Each step is stored before the next begins.

use std::path::Path;

use super::measure::{Measurement, Part, beats};
use super::plan::MAX_ROUNDS;
use super::{TuneConfig, TuneContext, TuneEvent, edits, question};
use crate::domain::{End, Error, FORMAT_VERSION, Result, Skill, Status};
use crate::record::roles::Role;
use crate::record::tuning::{Diagnostics, Ledger, Outcome, Player, Proposal, Tuning};

/// An error is how the tuning ends, short of completing.
type Step<T = ()> = Result<T, End>;

struct Tuner<'a> {
    plan: &'a TuneConfig,
    ledger: Ledger,
    around: TuneContext<'a>,
    decided: Vec<Diagnostics>,
}

/// An error means that the directory cannot be used. Every other ending is a status.
pub async fn run(plan: &TuneConfig, out: &Path, around: TuneContext<'_>) -> Result<Tuning> {
    let mut tuner = Tuner { plan, ledger: Ledger::hold(out)?, around, decided: Vec::new() };
    // Another runner may have come and gone before we had the lock.
    super::check_directory(plan, out)?;
    let mut unfinished = None;
    for number in 0..=MAX_ROUNDS {
        let mut now = Diagnostics::read(out, number)?.unwrap_or_default();
        now.round.round = number;
        if now.round.outcome.is_none() && number > plan.rounds {
            unfinished = Some(now).filter(|now| !now.train.is_empty());
            break;
        }
        if now.round.outcome.is_none() {
            tuner.ledger.write_summary(&tuner.summary(Some(&now), Status::Running, None))?;
            if let Err(End { status, error, .. }) = Box::pin(tuner.play(&mut now)).await {
                now.round.explanation = format!("{status}: {}", error.as_deref().unwrap_or_default());
                tuner.ledger.write_round(&now)?;
                return tuner.end(Some(&now), status, error);
            }
            tuner.ledger.write_round(&now)?;
            (tuner.around.tell)(TuneEvent::Decided(&now.round));
        }
        tuner.decided.push(now);
    }
    tuner.end(unfinished.as_ref(), Status::Completed, None)
}

impl Tuner<'_> {
    /// Its round, the skill and its held-out score.
    fn best(&self) -> Option<(u32, Skill, f64)> {
        let kept = self.decided.iter().rfind(|round| round.round.is_kept())?;
        Some((kept.round.round, kept.skill.clone()?, kept.round.held_out_score?))
    }

    async fn play(&self, now: &mut Diagnostics) -> Step {
        let number = now.round.round;
        now.round.explanation.clear();
        let (outcome, explanation) = if number == 0 {
            let score = self.hold_out(now, self.plan.target.skill.clone().unwrap_or_default()).await?;
            (Outcome::Baseline, format!("the first skill scores {score:.6} on the held-out tasks"))
        } else {
            let lost = || End::of(&Error::environment("the earlier rounds' diagnostics.json hold no best skill"));
            let (version, best, to_beat) = self.best().ok_or_else(lost)?;
            now.round.score_to_beat = Some(to_beat);
            let candidate = match now.skill.clone() {
                Some(candidate) => candidate,
                None => self.propose(now, version, best).await?,
            };
            self.judge(now, candidate, to_beat).await?
        };
        (now.round.outcome, now.round.explanation) = (Some(outcome), explanation);
        Ok(())
    }

    async fn propose(&self, now: &mut Diagnostics, version: u32, best: Skill) -> Step<Skill> {
        let (plan, number) = (self.plan, now.round.round);
        self.begin(now, "the training tasks")?;
        let training = self.measurement(Part::Train, number, (version, best.clone()));
        now.round.train_score = Some(training.take(&mut now.train, &self.around).await?);

        self.begin(now, "asking the optimizer")?;
        let earlier: Vec<_> = self.decided.iter().map(|round| &round.round).collect();
        let failed = |error: Error| End::of(&error);
        let mut question = question::about(plan, &self.ledger.dir, &best, &earlier, &now.train).map_err(failed)?;
        self.ledger.write_prompt(number, &question.prompt).map_err(failed)?;
        let requests = self.decided.iter().flat_map(|round| &round.calls).map(|call| call.requests);
        question.requests_before = requests.fold(0, u64::saturating_add);
        let accept = |proposal: Proposal| edits::apply(&best, &proposal.edits).map(|skill| (proposal, skill));
        let answer = plan.optimizer.ask(&question, accept, &mut now.calls, self.around.context).await;
        let (proposal, candidate) =
            answer.map_err(|end| End { error: end.error.map(|error| format!("the optimizer: {error}")), ..end })?;
        now.round.proposal = Some(proposal);
        Ok(candidate)
    }

    async fn judge(&self, now: &mut Diagnostics, candidate: Skill, to_beat: f64) -> Step<(Outcome, String)> {
        if now.round.proposal.as_ref().is_none_or(|proposal| proposal.edits.is_empty()) {
            return Ok((Outcome::NoEdits, "the optimizer answered that it would change nothing".into()));
        }
        // A second measurement would only give noise a second chance.
        let is_same = |skill: &Skill| skill.section() == candidate.section();
        if let Some(twin) = self.decided.iter().find(|round| round.skill.as_ref().is_some_and(is_same)) {
            return Ok((Outcome::AlreadyTried, format!("the edits give the skill of round {}", twin.round.round)));
        }
        let score = self.hold_out(now, candidate).await?;
        let (outcome, verb) =
            if beats(score, to_beat) { (Outcome::Accepted, "is above") } else { (Outcome::Rejected, "is not above") };
        let digits = if score != to_beat && (score - to_beat).abs() < 1e-5 { 13 } else { 6 };
        Ok((outcome, format!("the held-out score {score:.digits$} {verb} {to_beat:.digits$}")))
    }

    async fn hold_out(&self, now: &mut Diagnostics, skill: Skill) -> Step<f64> {
        (now.round.skill_sha256, now.skill) = (Some(skill.sha256()), Some(skill.clone()));
        self.begin(now, "the held-out tasks")?;
        let measurement = self.measurement(Part::HeldOut, now.round.round, (now.round.round, skill));
        Ok(*now.round.held_out_score.insert(measurement.take(&mut now.held_out, &self.around).await?))
    }

    fn measurement(&self, part: Part, round: u32, skill: (u32, Skill)) -> Measurement<'_> {
        Measurement { plan: self.plan, dir: &self.ledger.dir, part, round, skill, earlier: &self.decided }
    }

    /// Stores all that is known, and names the next step.
    fn begin(&self, now: &Diagnostics, what: &'static str) -> Step {
        let summary = self.summary(Some(now), Status::Running, None);
        self.ledger
            .write_round(now)
            .and_then(|()| self.ledger.write_summary(&summary))
            .map_err(|error| End::of(&error))?;
        if self.around.context.cancel.is_cancelled() {
            return Err(End::interrupted());
        }
        (self.around.tell)(TuneEvent::Began(now.round.round, what));
        Ok(())
    }

    fn end(&self, now: Option<&Diagnostics>, status: Status, error: Option<String>) -> Result<Tuning> {
        let tuning = self.summary(now, status, error);
        self.ledger.write_summary(&tuning).map(|()| tuning)
    }

    /// Each trial and each call belongs to one round, and so counts once.
    fn summary(&self, now: Option<&Diagnostics>, status: Status, error: Option<String>) -> Tuning {
        let (all, best) = (|| self.decided.iter().chain(now), self.best());
        let trials = all().flat_map(|round| round.train.iter().chain(&round.held_out)).flat_map(|task| &task.trials);
        let calls = all().flat_map(|round| &round.calls);
        Tuning {
            format_version: FORMAT_VERSION,
            status,
            error,
            baseline_score: self.decided.first().and_then(|first| first.round.held_out_score),
            best_score: best.as_ref().map(|(.., score)| *score),
            best_round: best.as_ref().map(|(round, ..)| *round),
            best_skill: best.map(|(_, skill, _)| skill),
            target: Player { role: self.plan.target_role(), spent: trials.map(|trial| trial.spent).sum() },
            optimizer: Player {
                role: Role::of(&self.plan.optimizer.settings),
                spent: calls.map(|call| call.spent).sum(),
            },
            fingerprint: self.plan.fingerprint.clone(),
            rounds: all().map(|round| round.round.clone()).collect(),
        }
    }
}
