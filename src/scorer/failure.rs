//! The ways in which a scoring can fail without the solution being at fault.

/// Why an invalid verdict may not be the solution's fault.
#[derive(Debug, Clone, PartialEq)]
pub enum ScoringFailure {
    /// The scorer is broken, or says that it lacks something.
    ScorerFault,
    /// The scorer crashed, or gave no score.
    NoVerdict,
    /// The scoring passed its time limit.
    TimedOut,
    /// The machine or the engine disturbed the scoring, for this reason.
    Infrastructure(String),
}
