//! Divides a directory's work among workers, which may be on several hosts and may wrongly take each other for dead.

mod copy;
mod file_system;
mod lease;
mod leased_run_dir;
mod registration;

pub(crate) use lease::Lease;
pub(crate) use leased_run_dir::LeasedRunDir;
pub(crate) use registration::{DEFAULT_LEASE, WorkerRegistration, has_live_worker};
