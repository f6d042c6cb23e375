//! Scoring with no agent: one solution, submissions, or the checkpoints of an earlier run.

mod board;
mod entries;
mod regrade;
mod score;
mod source;
mod submission;

pub use board::SubmissionBoard;
pub use entries::{EntryOutcome, EntryResult, scoring_jobs, submit_all};
pub use regrade::regrade;
pub use score::{HarborTests, OfflineScorer, ScoringKind, score};
pub use source::{read_entry, read_solution};
pub use submission::{Offered, SubmissionWriter};
