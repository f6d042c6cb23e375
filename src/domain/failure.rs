//! How a trial, a review or a tuning ends when it does not complete.

use jiff::Timestamp;

use super::{End, Error, Status};

/// An ending other than completion. Its error stays typed until it is stored as an [`End`].
#[derive(Debug, Clone, PartialEq)]
pub struct Failure {
    pub status: Status,
    pub error: Error,
    /// The time at which the vendor will take requests again.
    pub resume_at: Option<Timestamp>,
}

impl Failure {
    pub fn new(status: Status, error: Error) -> Self {
        Self { status, error, resume_at: None }
    }

    pub fn interrupted() -> Self {
        Self::new(Status::Interrupted, Error::usage("the runner was told to stop"))
    }

    pub fn map_error(self, change: impl FnOnce(Error) -> Error) -> Self {
        Self { error: change(self.error), ..self }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::new(Status::of(&error), error)
    }
}

impl From<Failure> for End {
    fn from(Failure { status, error, resume_at }: Failure) -> Self {
        Self { status, error: Some(error.to_string()), final_score: None, final_checkpoint: None, resume_at }
    }
}
