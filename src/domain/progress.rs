//! Progress reports from slow preparations, such as image builds. They are shown, never stored.

use std::sync::Arc;

#[derive(Debug, Clone, PartialEq)]
pub enum Progress {
    /// A download, pull or build has begun. The text is its title, such as "Building the task image".
    Began(String),
    /// The work has printed this line.
    Detail(String),
    /// The work has ended, in success or failure.
    Ended,
}

pub type ProgressSink = Arc<dyn Fn(Progress) + Send + Sync>;

impl Progress {
    /// Reports [`Progress::Began`] now, and [`Progress::Ended`] when the guard is dropped.
    pub fn begin(sink: &ProgressSink, title: impl Into<String>) -> ProgressGuard<'_> {
        sink(Self::Began(title.into()));
        ProgressGuard(sink)
    }
}

/// Reports the end of slow work on drop, so that it is also reported when the work fails or is cancelled.
#[must_use]
pub struct ProgressGuard<'a>(&'a ProgressSink);

impl Drop for ProgressGuard<'_> {
    fn drop(&mut self) {
        (self.0)(Progress::Ended);
    }
}
