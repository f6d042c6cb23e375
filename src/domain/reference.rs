//! Reference scores that are given when ranking, and are in no hash.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Error, Result, ScoreRules, show_score, text};

/// The references by their tasks' names.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct References(pub BTreeMap<String, Reference>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reference {
    pub score: f64,
    /// The file and the line that gave it, for messages.
    pub origin: String,
}

impl References {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Refuses each reference for a task that is not among `tasks`.
    pub fn check_tasks(&self, tasks: &[&str]) -> Result<()> {
        let unknown = self.0.iter().filter(|(name, _)| !tasks.contains(&name.as_str())).map(|(name, reference)| {
            let known = || text::some_names(&tasks.iter().map(ToString::to_string).collect::<Vec<_>>());
            let mend = text::nearest(name, tasks.iter().copied()).map_or_else(
                || format!("remove the line; the tasks are {}", known()),
                |near| format!("did you mean `{near}`?"),
            );
            reference.fault(name, "there is no such task").with_mend(mend)
        });
        unknown.reduce(Error::and).map_or(Ok(()), Err)
    }
}

impl Reference {
    /// Refuses a reference that could be no anchor under the `rules` of its task.
    pub fn check(&self, task: &str, rules: &ScoreRules) -> Result<()> {
        if rules.pass_fail {
            return Err(self
                .fault(task, "a pass/fail task is always normalised from 0 to 1")
                .with_mend("remove the line"));
        }
        let Some(seed) = rules.seed_score else { return Ok(()) };
        // A seed's score that was copied from a table has been rounded.
        let relation = match () {
            () if show_score(self.score) == show_score(seed) => "equal to",
            () if rules.direction.is_better(seed, self.score) => "worse than",
            () => return Ok(()),
        };
        let cause = format!("the reference {} is {relation} the seed's score, {}", self.score, show_score(seed));
        let better = rules.direction.comparative();
        Err(self
            .fault(task, &cause)
            .with_mend(format!("give a {better} score, such as the best known, or remove the line")))
    }

    fn fault(&self, task: &str, cause: &str) -> Error {
        Error::usage(format!("{}: {}: {cause}", self.origin, text::one_line(task, 200)))
    }
}
