//! Caches the work that many records share: preparing a task's images, and scoring equal solutions.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::OnceCell;

use crate::container::Data;
use crate::domain::{ContainerSettings, Improvement, Result, SubmissionRules, Task, Verdict, Version};
use crate::environment::RunContext;
use crate::trial::{OfflineScorer, ScoringKind};

pub struct ScoringCache<'a> {
    pub context: &'a RunContext,
    scorers: Memo<Arc<OfflineScorer>>,
    verdicts: Memo<Fresh>,
}

/// A version, and how it is to be scored.
pub struct Subject<'a> {
    pub task: &'a Task,
    pub container: &'a ContainerSettings,
    pub version: &'a Version,
    pub data: Data,
    pub rules: SubmissionRules,
}

/// A fresh verdict, without its feedback.
#[derive(Clone)]
pub struct Fresh {
    pub verdict: Verdict,
    /// For a timed task, the gain over the seed that was measured with it.
    pub improvement: Option<Improvement>,
}

impl<'a> ScoringCache<'a> {
    pub fn new(context: &'a RunContext) -> Self {
        Self { context, scorers: Memo(Mutex::default()), verdicts: Memo(Mutex::default()) }
    }

    /// Returns the scorer for a task, whose images are prepared on first use.
    pub async fn scorer(&self, task: &Task, container: &ContainerSettings) -> Result<Arc<OfflineScorer>> {
        let make = async { OfflineScorer::new(task, container, self.context).await.map(Arc::new) };
        self.scorers.get(key(task, container), make).await
    }

    /// Scores a version again. Each number of `draw` gets a scoring of its own.
    pub async fn verdict(&self, subject: &Subject<'_>, draw: u32) -> Result<Fresh> {
        let Subject { task, container, version, data, rules } = *subject;
        let kind = ScoringKind::of(data, rules);
        let score = async {
            let scorer = self.scorer(task, container).await?;
            let scoring = match data {
                _ if draw > 0 => scorer.score_anew(kind, version).await?,
                Data::All => scorer.score_on(rules, version).await?,
                Data::Public => scorer.score(version, data).await?,
            };
            let improvement = scoring.timings.and_then(|timings| timings.improvement);
            Ok(Fresh { verdict: Verdict { feedback: String::new(), ..scoring.verdict }, improvement })
        };
        let key = format!("{} {} {kind:?} {draw}", key(task, container), version.sha256());
        self.verdicts.get(key, score).await
    }
}

/// Returns a scorer's cache key. It has the task's path, because the hash leaves out the host folders that it mounts.
fn key(task: &Task, container: &ContainerSettings) -> String {
    format!("{} {:?} {container:?}", task.hash, task.source)
}

type Slot<T> = Arc<OnceCell<Result<T>>>;

/// Computes each key's value once. It keeps failures too, so that a broken build is not tried again for every record.
struct Memo<T>(Mutex<HashMap<String, Slot<T>>>);

impl<T: Clone> Memo<T> {
    async fn get(&self, key: String, make: impl Future<Output = Result<T>>) -> Result<T> {
        let slot = self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_default().clone();
        slot.get_or_init(|| Box::pin(make)).await.clone()
    }
}
