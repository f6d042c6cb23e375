//! The ways in which a scoring can fail without the solution being at fault.

use crate::domain::InvalidCause;

/// Why an invalid verdict may not be the solution's fault.
#[derive(Debug, Clone, PartialEq)]
pub enum ScoringFailure {
    /// The scorer is broken, or says that it lacks something.
    ScorerFault,
    /// The scorer needs a program that the image lacks.
    MissingProgram,
    /// The scorer runs the solution in a way that cannot be sealed.
    Unsealable,
    /// The scorer crashed, or gave no score.
    NoVerdict,
    /// The scoring passed its time limit.
    TimedOut,
    /// The machine or the engine disturbed the scoring, for this reason.
    Infrastructure(String),
}

impl ScoringFailure {
    pub fn cause(&self) -> InvalidCause {
        match self {
            Self::TimedOut => InvalidCause::Timeout,
            Self::Unsealable => InvalidCause::Invalid,
            Self::ScorerFault | Self::MissingProgram | Self::NoVerdict | Self::Infrastructure(_) => InvalidCause::Crash,
        }
    }

    /// Whether the trial cannot go on, if the seed fails in this way too.
    pub fn blames_scorer(&self) -> bool {
        matches!(self, Self::ScorerFault | Self::MissingProgram | Self::Unsealable)
    }
}
