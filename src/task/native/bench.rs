//! Loads the keys `scorer.build`, `scorer.test` and `scorer.bench`.

use super::Loader;
use crate::domain::{BenchSteps, Direction, Result, ScorerProgram, Solution};
use crate::task::manifest::{CascadeKey, HiddenKey, ScorerKeys};
use crate::task::rules;

impl Loader<'_> {
    pub(super) fn bench(&self, keys: &ScorerKeys) -> Result<ScorerProgram> {
        let Some(bench) = self.optional("scorer.bench", keys.bench.as_deref(), rules::shell_line)? else {
            let help = "add `bench`, or have your scorer run this line through `sandbox-run`";
            let key = if keys.build.is_some() { "scorer.build" } else { "scorer.test" };
            return Err(self.fault(key, "it needs `bench`, which gives the score", help));
        };
        let unreadable = "`bench` runs as the solution's user, who cannot read what is held back";
        let conflicts = [
            ("python", keys.python.is_some(), "`bench` is given too"),
            ("command", keys.command.is_some(), "`bench` is given too"),
            (
                "cascade",
                !matches!(keys.cascade, None | Some(CascadeKey::Switch(false))),
                "only a `python` scorer has stages",
            ),
            ("metric", keys.metric.is_some(), "`bench` gives one number"),
            ("timed", keys.timed == Some(false), "`bench` is always timed"),
            (
                "direction",
                keys.direction == Some(Direction::Maximize) && keys.pattern.is_none(),
                "the score is a time, of which less is better",
            ),
            ("private", keys.private.is_some(), unreadable),
            ("hidden", !matches!(keys.hidden, None | Some(HiddenKey::Switch(false))), unreadable),
            ("mounts", keys.mounts.is_some(), unreadable),
        ];
        if let Some((key, _, cause)) = conflicts.into_iter().find(|(_, is_given, _)| *is_given) {
            return Err(self.fault(&format!("scorer.{key}"), cause, "remove this key, or `bench`"));
        }
        Ok(ScorerProgram::Bench(BenchSteps {
            build: self.optional("scorer.build", keys.build.as_deref(), rules::shell_line)?,
            test: self.optional("scorer.test", keys.test.as_deref(), rules::shell_line)?,
            bench,
        }))
    }

    /// Refuses a `bench` that has nothing to compare a version with.
    pub(super) fn check_bench(&self, keys: &ScorerKeys, solution: &Solution) -> Result<()> {
        match (&keys.bench, &solution.seed) {
            (Some(_), None) => {
                Err(self.fault("scorer.bench", "the task has no seed", "add `repository` or `solution`"))
            }
            _ => Ok(()),
        }
    }
}
