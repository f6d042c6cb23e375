//! Refuses a timed task whose score the seal would change much, unless the user has chosen the seal.

use super::ScoringService;
use crate::domain::{Error, Result, ScorerProgram, Verdict};

/// The seal may take this share of the seed's timed span.
const LIMIT: f64 = 0.1;
/// A busy machine raises the share, so the lowest of this many scorings decides.
const SCORINGS: usize = 3;

impl ScoringService {
    /// Checks the seal's share of the seed's timings. `of_seed` is the seed's verdict, if there is one already.
    ///
    /// Call it only before a task's first result, so that a decision never changes under a trial.
    pub async fn check_seal_share(&self, of_seed: Option<&Verdict>) -> Result<()> {
        let scorer = &self.task.scorer;
        let is_sealed_by_default =
            matches!(scorer.program, ScorerProgram::Python { .. }) && !scorer.shared && !scorer.is_seal_chosen;
        let Some(seed) = self.task.solution.seed.as_ref().filter(|_| scorer.timed && is_sealed_by_default) else {
            return Ok(());
        };
        let (mut known, mut lowest) = (of_seed.map(|verdict| verdict.seal_share), f64::INFINITY);
        for _ in 0..SCORINGS {
            let share = match known.take() {
                Some(share) => share,
                None => Box::pin(self.score(None, seed)).await?.verdict.seal_share,
            };
            // A later scoring that has no share has failed, and says nothing against an earlier one.
            match share {
                Some(share) if share > LIMIT => lowest = lowest.min(share),
                None if lowest.is_finite() => {}
                _ => return Ok(()),
            }
        }
        let inferred = "; the task counts as timed because its scorer computes a speed-up, unless you \
                        `--set scorer.timed=false`";
        Err(Error::scorer(format!(
            "the seal takes {:.1}% of the time that {} measures for its seed, and the limit is {:.0}%",
            lowest * 100.0,
            self.task.name,
            LIMIT * 100.0
        ))
        .with_mend(format!(
            "time longer calls, or choose: `--isolation sealed` accepts that cost, and `--isolation shared` gives up \
             the seal, so that a solution can forge its score{}",
            if self.task.inferred.is_timed { inferred } else { "" }
        )))
    }
}
