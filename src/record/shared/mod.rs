//! Dividing a directory's work among workers, which may be on several hosts, and may be wrong about who is dead.

mod copy;
mod file_system;
mod lease;
mod leased_run_dir;
mod registration;

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::{fs, io};

use tempfile::NamedTempFile;

pub(crate) use lease::Lease;
pub(crate) use leased_run_dir::LeasedRunDir;
pub(crate) use registration::{DEFAULT_LEASE, WorkerRegistration, is_attended};

/// A file to be renamed once it is whole. Its mode is as the umask says, since a worker may be another user.
pub fn draft_in(folder: &Path) -> io::Result<NamedTempFile> {
    fs::create_dir_all(folder)?;
    tempfile::Builder::new().suffix(".draft").permissions(fs::Permissions::from_mode(0o666)).tempfile_in(folder)
}
