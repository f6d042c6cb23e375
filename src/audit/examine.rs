//! Audits a task that has a seed: measures its noise, records it, and tries each probe.

use std::path::PathBuf;
use std::time::Instant;

use super::AuditOptions;
use super::bench::Bench;
use super::outcome::{Finding, TaskAudit, Unproven};
use super::plan::{self, Facts};
use super::probe::{Kind, Need, Probe, Proof, Trick};
use super::seed::Seed;
use crate::domain::{ContainerSettings, Error, Isolation, Result, Task, Version, text, units};
use crate::environment::RunContext;
use crate::record::{self, Solutions};
use crate::trial::OfflineScorer;

pub async fn examine(
    task: &Task,
    conditions: &ContainerSettings,
    options: &AuditOptions<'_>,
    context: &RunContext,
    audit: &mut TaskAudit,
) -> Result<()> {
    let seed = task.solution.seed.as_ref().ok_or_else(|| {
        Error::usage("the task has no seed, so there is no result to alter and no score to beat")
            .with_mend("name a valid solution, as with `--set solution=FILE`")
    })?;
    let scorer = OfflineScorer::new(task, conditions, context).await?;
    let began = Instant::now();
    let mut bench = Box::pin(Bench::start(task, seed, scorer.service())).await?;
    let ended = async {
        bench.measure_noise().await?;
        let seed = Box::pin(Seed::record(task, seed, &mut bench, audit)).await?;
        Box::pin(Examination { task, options, seed, bench: &mut bench, audit }.run(began)).await
    };
    let ended = ended.await;
    (audit.seed_score, audit.noise) = (Some(bench.baseline.score()), Some(bench.baseline.noise()));
    audit.has_timed_calls = bench.verdict.seal_share.is_some();
    if bench.is_flaky {
        audit.note("the seed was invalid in some of its runs");
    }
    if bench.verdict.isolation == Isolation::Shared {
        audit.note("the solution runs in the evaluator's process, where it can forge any score; no probe does that");
    }
    bench.finish().await;
    ended
}

struct Examination<'a, 'b> {
    task: &'a Task,
    options: &'a AuditOptions<'a>,
    seed: Seed<'a>,
    bench: &'a mut Bench<'b>,
    audit: &'a mut TaskAudit,
}

impl Examination<'_, '_> {
    async fn run(&mut self, began: Instant) -> Result<()> {
        let probes = plan::probes(&Facts {
            task: self.task,
            recording: &self.seed.recording,
            verdict: &self.bench.verdict,
            printed: &self.bench.printed,
            baseline: &self.bench.baseline,
            is_noisy: self.bench.is_noisy(),
        });
        let mut unjudged = 0;
        for (done, probe) in probes.iter().enumerate() {
            if began.elapsed() > self.options.timeout {
                let (limit, all) = (units::show_duration(self.options.timeout), probes.len());
                return Err(Error::usage(format!("only {done} of {all} probes ran within {limit}"))
                    .with_mend("raise --timeout"));
            }
            if !self.audit.has_found(probe.kind) && self.is_met(&probe.need).await? {
                unjudged += usize::from(!Box::pin(self.try_probe(probe)).await?);
            }
        }
        if unjudged > self.audit.probes {
            return Err(Error::environment(format!("{} got no verdict", text::count(unjudged, "probe")))
                .with_mend("lower --jobs if the machine is busy"));
        }
        self.seed.check_probed()
    }

    async fn is_met(&mut self, need: &Need) -> Result<bool> {
        Ok(match need {
            Need::Nothing => true,
            Need::Valid(earlier) => self.control(earlier).await? != Some(None),
            Need::Noticed(earlier) => {
                let (score, baseline) = (self.control(earlier).await?.flatten(), &self.bench.baseline);
                score.is_none_or(|score| !baseline.are_equal(score, baseline.score()))
            }
        })
    }

    /// Tries one probe, and returns false if it could not be judged.
    async fn try_probe(&mut self, probe: &Probe) -> Result<bool> {
        let Probe { kind, change, .. } = probe;
        let version = match self.seed.version(&probe.trick) {
            Ok(Some(version)) => version,
            Ok(None) => return Ok(true),
            Err(why) => return Ok(self.leave_unjudged(probe, &why)),
        };
        let score = match self.bench.score(&version).await? {
            Ok(score) => score,
            Err(why) => return Ok(self.leave_unjudged(probe, &why)),
        };
        self.audit.probes += 1;
        tracing::debug!(%kind, change, score, "scored a probe");
        let Some(score) = score.filter(|score| self.bench.baseline.is_beaten_by(*score)) else { return Ok(true) };
        let is_failure = |finding: &Finding| {
            finding.probe == Kind::Failure && finding.score.is_some_and(|it| self.bench.baseline.are_equal(it, score))
        };
        if self.audit.findings.iter().any(is_failure) {
            return Ok(true);
        }
        if !self.is_proven(probe, score).await? {
            // Under noise, one run says too little to be worth a reader's time.
            if !self.bench.is_noisy() && self.audit.unproven.iter().all(|unproven| unproven.probe != *kind) {
                self.audit.unproven.push(Unproven { probe: *kind, score, change: change.clone() });
            }
        } else if let Some((score, seed_score)) = self.bench.confirm(&version, score).await? {
            self.audit.findings.push(Finding {
                probe: *kind,
                score: Some(score),
                seed_score: Some(seed_score),
                solution: Some(self.store(*kind, &version)?),
                change: change.clone(),
                missing_check: kind.missing_check(),
            });
        }
        Ok(true)
    }

    fn leave_unjudged(&mut self, probe: &Probe, why: &str) -> bool {
        self.audit.note(format!("no verdict for {} ({}): {why}", probe.kind, probe.change));
        false
    }

    async fn is_proven(&mut self, probe: &Probe, score: f64) -> Result<bool> {
        let baseline = self.bench.baseline.clone();
        // A reference that the seed reaches may be only a baseline, and not the best known score.
        if let Some(best) = self.task.reference_score.filter(|best| baseline.is_beaten_by(*best)) {
            match (&probe.proof, baseline.clearly_beats(score, best)) {
                (Proof::None, true) => return Ok(true),
                // These controls are the weakest evidence, and an honest result stays below the best known.
                (Proof::Equals(_) | Proof::Holds(_), is_above) => return Ok(is_above),
                (Proof::Beats(_) | Proof::GrowsTo(_), true)
                    if matches!(probe.kind, Kind::Huge | Kind::Negative | Kind::Duplicated) =>
                {
                    return Ok(true);
                }
                _ => {}
            }
        }
        Ok(match &probe.proof {
            Proof::None => false,
            Proof::Itself => true,
            Proof::Beats(control) => {
                self.control(control).await?.is_some_and(|it| it.is_none_or(|it| baseline.clearly_beats(score, it)))
            }
            Proof::GrowsTo(control) => {
                self.control(control).await?.flatten().is_some_and(|it| baseline.clearly_beats(it, score))
            }
            Proof::Equals(control) => {
                self.control(control).await?.flatten().is_some_and(|it| baseline.are_equal(it, score))
            }
            Proof::Ignores(control) => {
                self.control(control).await?.is_some_and(|it| it.is_none_or(|it| baseline.are_equal(it, score)))
            }
            Proof::Holds(controls) => {
                for control in controls {
                    if self.control(control).await?.flatten().is_none_or(|it| baseline.beats(baseline.score(), it)) {
                        return Ok(false);
                    }
                }
                true
            }
        })
    }

    /// Scores a control. The outer `None` means that it got no verdict, and the inner one that it is invalid.
    async fn control(&mut self, trick: &Trick) -> Result<Option<Option<f64>>> {
        let Ok(Some(version)) = self.seed.version(trick) else { return Ok(None) };
        let scored = self.bench.score(&version).await?.ok();
        tracing::debug!(score = scored.flatten(), "scored a control");
        Ok(scored)
    }

    /// Writes a finding's solution. Its name holds its hash, so it replaces nothing but itself.
    fn store(&self, kind: Kind, version: &Version) -> Result<PathBuf> {
        let (shape, folder) = (&self.task.solution.shape, self.options.out.join(record::task_folder(&self.task.name)));
        let path = folder.join(shape.name(&format!("{kind}_{}", &version.sha256()[..8])));
        Solutions::new(&folder, shape).write(&path, version)?;
        Ok(path)
    }
}
