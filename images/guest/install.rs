//! Turns a container of a task's image into the scoring image, and prints what it holds.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, lchown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::{tree, wire};

/// Removes the paths in `cleared`, copies `staging/root/` over `/`, compiles the harness with `staging/bytecode.py`,
/// and removes `staging`.
///
/// Prints whether `uid` can run Python, and then the packages that it sees.
pub fn run(staging: &Path, harness: &str, uid: u32, cleared: &[&str]) -> io::Result<()> {
    for path in cleared {
        tree::remove(Path::new(path)).map_err(|error| io::Error::other(format!("cannot remove {path}: {error}")))?;
    }
    overlay(&staging.join("root"), Path::new("/"))?;
    let has_python = succeeds(Command::new("python3").args(["-c", ""]).uid(uid).gid(uid));
    writeln!(io::stdout(), "{has_python}")?;
    let mut listing = Command::new(wire::GUEST).arg("packages").uid(uid).gid(uid).spawn()?;
    // Bytecode only saves time, so a failure here does no harm.
    succeeds(Command::new("python3").arg("-s").arg(staging.join("bytecode.py")).arg(harness));
    if !listing.wait()?.success() {
        return Err(io::Error::other("cannot list the image's packages"));
    }
    tree::remove(staging)
}

fn succeeds(command: &mut Command) -> bool {
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status().is_ok_and(|end| end.success())
}

/// Copies a tree as a tar is unpacked: a folder keeps what it holds, and anything else in the way is replaced.
fn overlay(from: &Path, to: &Path) -> io::Result<()> {
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (source, target) = (entry.metadata()?, to.join(entry.file_name()));
        let copy = || {
            if !(source.is_dir() && target.symlink_metadata().is_ok_and(|found| found.is_dir())) {
                tree::remove(&target)?;
                // A moved file would keep its time, and some engines would miss that it differs from the image's.
                if source.is_dir() { fs::create_dir(&target) } else { fs::copy(entry.path(), &target).map(drop) }?;
            }
            lchown(&target, Some(source.uid()), Some(source.gid()))?;
            fs::set_permissions(&target, source.permissions())
        };
        copy().map_err(|error| io::Error::other(format!("cannot make {}: {error}", target.display())))?;
        if source.is_dir() {
            overlay(&entry.path(), &target)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn an_overlay_merges_folders_and_replaces_links_without_following_them() {
        let root = tempfile::tempdir().unwrap();
        let at = |name: &str| root.path().join(name);
        for folder in ["from/merged", "from/linked", "to/merged", "outside"] {
            fs::create_dir_all(at(folder)).unwrap();
        }
        for file in ["from/merged/new", "from/linked/new", "to/merged/old"] {
            fs::write(at(file), file).unwrap();
        }
        symlink(at("outside"), at("to/linked")).unwrap();
        overlay(&at("from"), &at("to")).unwrap();
        let found =
            ["to/merged/old", "to/merged/new", "to/linked/new"].map(|file| fs::read_to_string(at(file)).unwrap());
        assert_eq!(found, ["to/merged/old", "from/merged/new", "from/linked/new"]);
        assert!(!at("outside/new").exists());
    }
}
