//! Turns a container of a task's image into the scoring image, and says what it holds.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, lchown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::{tree, wire};

/// `parcel` holds `root/`, which is laid over `/` once `cleared` is gone, and `bytecode.py`. It is removed.
///
/// Prints whether `uid` can run Python, and then the packages that it sees.
pub fn run(parcel: &Path, harness: &str, uid: u32, cleared: &[&str]) -> io::Result<()> {
    for path in cleared {
        tree::remove(Path::new(path)).map_err(|error| io::Error::other(format!("cannot remove {path}: {error}")))?;
    }
    lay(&parcel.join("root"), Path::new("/"))?;
    let has_python = succeeds(Command::new("python3").args(["-c", ""]).uid(uid).gid(uid));
    writeln!(io::stdout(), "{has_python}")?;
    let mut listing = Command::new(wire::GUEST).arg("packages").uid(uid).gid(uid).spawn()?;
    // Bytecode only saves time, so an image in which this fails is as good.
    succeeds(Command::new("python3").arg("-s").arg(parcel.join("bytecode.py")).arg(harness));
    if !listing.wait()?.success() {
        return Err(io::Error::other("cannot list the image's packages"));
    }
    tree::remove(parcel)
}

fn succeeds(command: &mut Command) -> bool {
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status().is_ok_and(|end| end.success())
}

/// As a tar is unpacked: a folder keeps what it holds, and anything else in the way is replaced.
fn lay(from: &Path, to: &Path) -> io::Result<()> {
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (wanted, target) = (entry.metadata()?, to.join(entry.file_name()));
        let place = || {
            if !(wanted.is_dir() && target.symlink_metadata().is_ok_and(|found| found.is_dir())) {
                tree::remove(&target)?;
                // A moved file would keep its time, and some engines would miss that it differs from the image's.
                if wanted.is_dir() { fs::create_dir(&target) } else { fs::copy(entry.path(), &target).map(drop) }?;
            }
            lchown(&target, Some(wanted.uid()), Some(wanted.gid()))?;
            fs::set_permissions(&target, wanted.permissions())
        };
        place().map_err(|error| io::Error::other(format!("cannot make {}: {error}", target.display())))?;
        if wanted.is_dir() {
            lay(&entry.path(), &target)?;
        }
    }
    Ok(())
}
