//! A solution that is a git repository: the files that one commit tracks, and a version's changes to them.
//!
//! A version of a repository is a patch against that commit, so the seed is the empty patch.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::Version;

/// The most folders that a file may lie below.
const MAX_DEPTH: usize = 100;

/// The seed of a repository task. It lists the files, and leaves their contents with git.
#[derive(Serialize)]
pub struct Repository {
    #[serde(skip)]
    pub base: BaseCommit,
    /// The path from the top of the git repository to the solution's folder. It is empty, or ends with `/`.
    pub prefix: String,
    /// The hash of the files' names, modes and object ids, and of `outer_ignores`.
    pub sha256: String,
    /// The files by their path from the solution's folder.
    #[serde(skip)]
    pub files: BTreeMap<String, Tracked>,
    /// The `.gitignore` files above the solution's folder, outermost first, each with the prefix of its folder.
    #[serde(skip)]
    pub outer_ignores: Vec<(String, String)>,
    /// The tracked files that hold keys, such as `.env`. They are not among `files`.
    #[serde(skip)]
    pub secrets: Vec<String>,
    /// Whether it, or the history that its `.git` leads to, lies outside the task's folder.
    #[serde(skip)]
    pub is_outside: bool,
}

/// Where a repository task's patches apply.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BaseCommit {
    /// The solution's folder on the host.
    pub folder: PathBuf,
    pub commit: String,
}

/// One file of the seed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tracked {
    pub mode: FileMode,
    /// The id of its git object.
    pub id: String,
    pub size: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumString)]
pub enum FileMode {
    #[strum(serialize = "100644")]
    Regular,
    #[strum(serialize = "100755")]
    Executable,
    #[strum(serialize = "120000")]
    Link,
}

impl FileMode {
    pub fn permissions(self) -> u32 {
        if self == Self::Regular { 0o644 } else { 0o755 }
    }
}

/// A file with its contents. A link's contents are its target.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Blob {
    pub mode: FileMode,
    pub bytes: Bytes,
}

/// The files that differ from the seed, by name. A deleted file is `None`.
pub type Changes = BTreeMap<String, Option<Blob>>;

impl Repository {
    /// The most files that the seed may have.
    pub const MAX_FILES: usize = 100_000;
    pub const MAX_BYTES: u64 = 2 << 30;
    /// The most bytes of one file, which passes through memory whole.
    pub const MAX_FILE_BYTES: u64 = 128 << 20;
    /// The most files that a version may add or change. Deleted files do not count.
    pub const MAX_CHANGED_FILES: usize = 10_000;
    /// The most bytes that those files may have together.
    pub const MAX_CHANGED_BYTES: u64 = 128 << 20;

    /// Returns the id that git gives a file with these contents.
    pub fn object_id(&self, bytes: &[u8]) -> String {
        let header = format!("blob {}\0", bytes.len());
        match self.base.commit.len() {
            40 => hex::encode(Sha1::new().chain_update(header).chain_update(bytes).finalize()),
            _ => hex::encode(Sha256::new().chain_update(header).chain_update(bytes).finalize()),
        }
    }

    /// Whether the seed has a file below the folder `name`.
    pub fn has_folder(&self, name: &str) -> bool {
        let prefix = format!("{name}/");
        self.files.range(prefix.clone()..).next().is_some_and(|(first, _)| first.starts_with(&prefix))
    }

    /// Returns the folder that holds the seed in the task's image.
    pub fn place_in_image(&self) -> String {
        format!("{}/{:.16}", super::container_layout::SEEDS, self.sha256)
    }

    /// Whether `name` is a path that git accepts and that a file system can hold.
    pub fn is_valid_name(name: &str) -> bool {
        let is_valid = |part: &str| !matches!(part, "" | "." | "..") && !is_git_folder(part) && part.len() <= 255;
        let fits = name.len() <= Version::MAX_NAME_BYTES && name.matches('/').count() <= MAX_DEPTH;
        fits && !name.contains('\0') && name.split('/').all(is_valid)
    }
}

/// Whether some file system reads `name` as `.git`, so that git refuses it in a path.
pub fn is_git_folder(name: &str) -> bool {
    let is_git = |part: &str| {
        let part = part.split(':').next().unwrap_or_default().trim_end_matches([' ', '.']);
        part.eq_ignore_ascii_case(".git") || part.eq_ignore_ascii_case("git~1")
    };
    name.split('\\').any(is_git)
}

/// Returns the folders that `name` lies in, outermost first.
pub fn parents(name: &str) -> impl Iterator<Item = &str> {
    name.match_indices('/').map(|(slash, _)| &name[..slash])
}

impl fmt::Debug for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Repository").field("base", &self.base).field("files", &self.files.len()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_leaves_the_folder_or_reaches_git() {
        for name in ["a", "a b/ü", ".gitignore", ".github/x", "a\nb"] {
            assert!(Repository::is_valid_name(name), "{name}");
        }
        for name in ["", "/a", "a/", "../a", "a/./b", ".git/config", "a/.GIT/x", ".git./x", "GIT~1/x", "a\\.git", "a\0"]
        {
            assert!(!Repository::is_valid_name(name), "{name}");
        }
    }
}
