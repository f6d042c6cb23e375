//! Dividing a directory's work among workers, which may be on several hosts, and may be wrong about who is dead.

mod copy;
mod file_system;
mod lease;
mod presence;
mod workplace;

pub(crate) use lease::Lease;
pub(crate) use presence::{DEFAULT_LEASE, Presence, is_attended};
pub(crate) use workplace::Workplace;
