//! Scoring with no agent: one solution, a submission, or the checkpoints of an earlier run.

mod regrade;
mod score;
mod submission;

pub use regrade::regrade;
pub use score::{OfflineScorer, read_solution, score};
pub use submission::{Submission, submit};
