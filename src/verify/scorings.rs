//! Doing once what many records share: getting a task's images, and scoring equal solutions.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::OnceCell;

use crate::domain::{ContainerSettings, Result, SubmissionRules, Task, Verdict, Version};
use crate::environment::RunContext;
use crate::scorer::Data;
use crate::trial::OfflineScorer;

pub struct Scorings<'a> {
    pub context: &'a RunContext,
    examiners: Memo<Arc<OfflineScorer>>,
    verdicts: Memo<Verdict>,
}

impl<'a> Scorings<'a> {
    pub fn new(context: &'a RunContext) -> Self {
        Self { context, examiners: Memo(Mutex::default()), verdicts: Memo(Mutex::default()) }
    }

    pub async fn examiner(&self, task: &Task, conditions: &ContainerSettings) -> Result<Arc<OfflineScorer>> {
        let make = async { OfflineScorer::new(task, conditions, self.context).await.map(Arc::new) };
        self.examiners.get(key(task, conditions), make).await
    }

    pub async fn verdict(
        &self,
        (task, conditions): (&Task, &ContainerSettings),
        version: &Version,
        data: Data,
        terms: SubmissionRules,
    ) -> Result<Verdict> {
        let score = async {
            let examiner = self.examiner(task, conditions).await?;
            let scoring = match data {
                Data::All => examiner.score_on(terms, version).await?,
                Data::Public => examiner.score(version, data).await?,
            };
            Ok(Verdict { feedback: String::new(), ..scoring.verdict })
        };
        let key = format!("{} {} {data:?} {}", key(task, conditions), version.sha256(), terms.require_sealed);
        self.verdicts.get(key, score).await
    }
}

/// The hash leaves out the host's folders that a task mounts, so its place counts too.
fn key(task: &Task, conditions: &ContainerSettings) -> String {
    format!("{} {:?} {conditions:?}", task.hash, task.source)
}

type Slot<T> = Arc<OnceCell<Result<T>>>;

/// A failure is remembered too, so that a broken build is not tried for each of 500 records.
struct Memo<T>(Mutex<HashMap<String, Slot<T>>>);

impl<T: Clone> Memo<T> {
    async fn get(&self, key: String, make: impl Future<Output = Result<T>>) -> Result<T> {
        let slot = self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_default().clone();
        slot.get_or_init(|| Box::pin(make)).await.clone()
    }
}
