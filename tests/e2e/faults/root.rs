//! What only root may do. For any other user it takes `sudo` with no password.

use std::path::PathBuf;
use std::process::Command;

pub fn as_root(program: &str) -> Command {
    if nix::unistd::geteuid().is_root() {
        return Command::new(program);
    }
    let mut command = Command::new("sudo");
    command.args(["--non-interactive", program]);
    command
}

#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// A tmpfs, until it is dropped.
pub struct SmallDisk(PathBuf);

impl SmallDisk {
    /// `options` are those of tmpfs, such as `size=32m`.
    pub fn mount(path: PathBuf, options: &str) -> Self {
        std::fs::create_dir_all(&path).unwrap();
        succeed(as_root("mount").args(["-t", "tmpfs", "-o", options, "tmpfs"]).arg(&path));
        Self(path)
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = as_root("umount").arg("--lazy").arg(&self.0).status();
    }
}
