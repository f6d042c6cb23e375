//! Runs one CLI in a container, and retries it after the vendor's faults. It knows nothing of tasks or records.

mod clock;
mod exit;
mod launch;
mod retry;
mod segment;
mod stream;
mod timekeeper;
mod turn_detector;

pub(crate) use clock::{Clock, TICK};
pub(crate) use exit::{LoopEvent, SessionExit, StopCause};
pub(crate) use launch::{LaunchSpec, MAX_ARGUMENT_BYTES, Spent};
pub(crate) use retry::{Attempt, Retryable, WAIT_FOR_UNKNOWN_RESET, run_with_retries};
pub(crate) use segment::{Segment, SegmentHost, SegmentResult};
pub(crate) use stream::StreamItem;
