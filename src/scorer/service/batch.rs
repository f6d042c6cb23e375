//! Scores many versions, one after another, in one container that has the private files.

use std::time::Duration;

use super::ScoringService;
use crate::container::{Container, ContainerRequest, Data};
use crate::domain::{Error, Result, Task, Verdict, Version};
use crate::runtime::archive::{Content, Entry};
use crate::scorer::failure::ScoringFailure;
use crate::scorer::scoring;

const MAX_OUTBOX_BYTES: u64 = 64 << 20;

/// A container for quick scorings. One version could disturb the next, so no verdict from here may be recorded.
pub struct Batch {
    service: ScoringService,
    task: Task,
    container: Container,
}

impl ScoringService {
    /// Starts a batch. The seed must have been scored, since it may choose the metric.
    pub async fn start_batch(&self) -> Result<Batch> {
        let task = Task::clone(self.task_with_metric.get().unwrap_or(&self.task));
        Ok(Batch { service: self.clone(), task, container: self.start_batch_container().await? })
    }

    async fn start_batch_container(&self) -> Result<Container> {
        let mut request = ContainerRequest::for_task(&self.task, Data::All);
        request.files.push(Entry::new(Batch::OUTBOX, 0o777, Content::Folder));
        self.containers.start(request).await
    }
}

impl Batch {
    /// The folder in which a version can leave files for [`Batch::outbox`].
    pub const OUTBOX: &str = "/var/lib/sandbox/outbox";

    /// Scores a version. The inner error says why it got no verdict, if that may not be the version's fault.
    pub async fn score(&mut self, version: &Version, limit: Duration) -> Result<Result<Verdict, String>> {
        let own_limit = self.service.task.scorer.timeout;
        self.task.scorer.timeout = limit.min(own_limit);
        let scoring = {
            let _permit = self.service.acquire_permit().await;
            scoring::score((&self.container, None), &self.task, version, Data::All, None).await
        };
        let is_lost = scoring.failure.is_some() && self.container.is_lost().await;
        let why = match scoring.failure {
            _ if is_lost && !self.container.ended_for_memory().await => {
                return Err(Error::environment("the container was stopped from outside, or the engine was")
                    .with_mend("check that the engine runs"));
            }
            _ if is_lost => "the container ran out of memory".to_owned(),
            Some(ScoringFailure::Infrastructure(why)) => why,
            Some(ScoringFailure::TimedOut) if limit < own_limit => {
                return Ok(Err("it took much longer than the seed".into()));
            }
            _ => return Ok(Ok(scoring.verdict)),
        };
        self.container.remove().await;
        self.container = self.service.start_batch_container().await?;
        Ok(Err(why))
    }

    /// Returns the files in [`Batch::OUTBOX`], sorted by their paths below it.
    pub async fn outbox(&self) -> Result<Vec<(String, Vec<u8>)>> {
        let entries = self.container.get(Self::OUTBOX, MAX_OUTBOX_BYTES).await?;
        let file = |entry: Entry| match entry.content {
            Content::Bytes(bytes) => Some((entry.name.split_once("outbox/")?.1.to_owned(), bytes.into_owned())),
            _ => None,
        };
        let mut files: Vec<_> = entries.into_iter().filter_map(file).collect();
        files.sort();
        Ok(files)
    }

    pub async fn finish(self) {
        self.container.remove().await;
    }
}
