//! Scoring with no agent: one solution, a submission, or the checkpoints of an earlier run.

mod regrade;
mod score;
mod source;
mod submission;

pub use regrade::regrade;
pub use score::{HarborTests, OfflineScorer, score};
pub use source::{read_entry, read_solution};
pub use submission::{Submission, submit};
