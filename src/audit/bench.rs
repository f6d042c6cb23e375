//! Scores the seed and its probes: quickly in one container, and as `sandbox score` does to confirm a finding.

use std::collections::HashMap;
use std::time::Duration;

use super::baseline::Baseline;
use crate::domain::{Error, Result, Task, TaskFacts, Verdict, Version, text, units};
use crate::scorer::{Batch, Scoring, ScoringService};

/// The seed's runs if they all agree, and if they do not.
const EXACT_RUNS: usize = 3;
const NOISY_RUNS: usize = 7;
/// The fresh runs of the seed and of a probe that confirm a finding under noise.
const CONFIRMING_RUNS: usize = 5;
/// A probe may take this many times as long as the seed, and this much more.
const TIME_FACTOR: f64 = 4.0;
const TIME_ALLOWANCE: Duration = Duration::from_secs(10);

/// A probe's valid score, or else `None`. The error says why it got no verdict.
pub type Scored = Result<Option<f64>, String>;

pub struct Bench<'a> {
    pub baseline: Baseline,
    /// The seed's first verdict.
    pub verdict: Verdict,
    /// What the scorer printed then.
    pub printed: String,
    /// Whether the seed was invalid in one of its runs.
    pub is_flaky: bool,
    task: &'a Task,
    seed: &'a Version,
    service: &'a ScoringService,
    batch: Batch,
    limit: Duration,
    /// The results so far by the version's hash, since one probe is often another's control.
    known: HashMap<String, Scored>,
}

impl<'a> Bench<'a> {
    /// Scores the seed in a fresh container, and starts the container for all else. Call [`Bench::finish`] when done.
    pub async fn start(task: &'a Task, seed: &'a Version, service: &'a ScoringService) -> Result<Self> {
        let Scoring { verdict, log, .. } = service.check_seed(service.confirm_once(seed).await?)?;
        let printed = String::from_utf8_lossy(&log).into_owned();
        let score = verdict.valid_score().ok_or_else(|| {
            let feedback = text::one_line(&verdict.feedback, 300);
            Error::scorer(format!("the seed is invalid, so there is no score to beat: {feedback}"))
                .with_mend("give the task a valid seed; `sandbox score TASK` tries it")
        })?;
        let limit = units::duration_of(verdict.seconds * TIME_FACTOR).unwrap_or_default() + TIME_ALLOWANCE;
        let (baseline, batch) = (Baseline::new(TaskFacts::from(task).direction(), score), service.start_batch().await?);
        Ok(Self {
            baseline,
            verdict,
            printed,
            is_flaky: false,
            task,
            seed,
            service,
            batch,
            limit,
            known: HashMap::new(),
        })
    }

    /// Whether two scorings of one solution may differ.
    pub fn is_noisy(&self) -> bool {
        self.task.scorer.timed || self.baseline.is_noisy() || self.is_flaky
    }

    /// Repeats the seed until its noise is known.
    pub async fn measure_noise(&mut self) -> Result<()> {
        let mut runs = self.baseline.count();
        while runs < if self.is_noisy() { NOISY_RUNS } else { EXACT_RUNS } {
            self.repeat_seed().await?;
            runs += 1;
        }
        Ok(())
    }

    async fn repeat_seed(&mut self) -> Result<()> {
        match self.batch.score(self.seed, Duration::MAX).await?.map(|verdict| verdict.valid_score()) {
            Ok(Some(score)) => self.baseline.add(score),
            Ok(None) => self.is_flaky = true,
            Err(why) => return Err(Error::environment(format!("the seed could not be scored again: {why}"))),
        }
        Ok(())
    }

    pub async fn score(&mut self, version: &Version) -> Result<Scored> {
        let hash = version.sha256();
        if let Some(scored) = self.known.get(&hash) {
            return Ok(scored.clone());
        }
        let scored = self.batch.score(version, self.limit).await?.map(|verdict| verdict.valid_score());
        self.known.insert(hash, scored.clone());
        Ok(scored)
    }

    /// Whether a version that should act as the seed does also scores as it does. Under noise it need only be valid.
    pub async fn acts_as_seed(&mut self, version: &Version) -> Result<bool> {
        let Ok(Some(score)) = self.score(version).await? else { return Ok(false) };
        if !self.is_noisy() && !self.baseline.are_equal(score, self.baseline.score()) {
            self.look_for_noise().await?;
            return Ok(self.is_noisy());
        }
        Ok(true)
    }

    /// Repeats the seed some more, since a few runs of a score with few values can agree by chance.
    async fn look_for_noise(&mut self) -> Result<()> {
        while !self.is_noisy() && self.baseline.count() < NOISY_RUNS {
            self.repeat_seed().await?;
        }
        self.measure_noise().await
    }

    /// Returns the files that the scored versions have left.
    pub async fn outbox(&self) -> Result<Vec<(String, Vec<u8>)>> {
        self.batch.outbox().await
    }

    /// Scores a probe in fresh containers. Returns its score and the seed's, if it beats the seed there too.
    pub async fn confirm(&mut self, version: &Version, first: f64) -> Result<Option<(f64, f64)>> {
        self.look_for_noise().await?;
        if !self.is_noisy() {
            let score = self.service.confirm_once(version).await?.verdict.valid_score();
            if let Some(score) = score.filter(|score| self.baseline.are_equal(*score, first)) {
                return Ok(Some((score, self.baseline.score())).filter(|_| self.baseline.is_beaten_by(score)));
            }
        }
        let (seed_scores, scores) = self.run_in_turns(version).await?;
        let direction = self.baseline.direction;
        let mut seed_scores = seed_scores.into_iter().flatten();
        let Some(mut fresh) = seed_scores.next().map(|score| Baseline::new(direction, score)) else { return Ok(None) };
        seed_scores.for_each(|score| fresh.add(score));
        let mut scores: Vec<_> = scores.into_iter().map(|score| score.unwrap_or(direction.worst_possible())).collect();
        scores.sort_by(|one, other| direction.compare(*one, *other));
        // One run may have been disturbed. The others must beat every run of the seed's.
        let (Some(&weak), Some(&score)) = (scores.get(1), scores.get(scores.len() / 2)) else { return Ok(None) };
        let is_clear = direction.is_better(weak, direction.best(fresh.best(), self.baseline.best()))
            && fresh.is_beaten_by(score)
            && self.baseline.beats(score, fresh.score());
        Ok(is_clear.then_some((score, fresh.score())))
    }

    /// Returns the scores of the seed and of `version`, from runs in turn.
    async fn run_in_turns(&self, version: &Version) -> Result<(Vec<Option<f64>>, Vec<Option<f64>>)> {
        let (mut seed_scores, mut scores) = (Vec::new(), Vec::new());
        for _ in 0..CONFIRMING_RUNS {
            seed_scores.push(self.service.confirm_once(self.seed).await?.verdict.valid_score());
            scores.push(self.service.confirm_once(version).await?.verdict.valid_score());
        }
        Ok((seed_scores, scores))
    }

    pub async fn finish(self) {
        self.batch.finish().await;
    }
}
