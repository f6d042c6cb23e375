//! One version of a solution, in memory.

use std::collections::BTreeSet;

use bytes::Bytes;
use serde::{Serialize, Serializer};
use sha2::{Digest, Sha256};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct VersionFile {
    /// The path below a folder solution, with `/` between the parts. It is empty for a solution that is one file.
    pub name: String,
    pub executable: bool,
    pub bytes: Bytes,
}

/// The bytes of a file solution, or the files of a folder solution sorted by name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Version {
    files: Vec<VersionFile>,
}

impl Version {
    /// The most bytes that a solution may have.
    pub const MAX_BYTES: u64 = super::wire::MAX_SOLUTION_BYTES;
    /// The most files and folders that a folder solution may have.
    pub const MAX_FILES: usize = super::wire::MAX_SOLUTION_FILES;
    /// The longest path within a folder solution.
    pub const MAX_NAME_BYTES: usize = 1024;

    pub fn of_file(bytes: impl Into<Bytes>) -> Self {
        Self { files: vec![VersionFile { name: String::new(), executable: false, bytes: bytes.into() }] }
    }

    pub fn of_folder(mut files: Vec<VersionFile>) -> Self {
        files.sort_by(|a, b| a.name.cmp(&b.name));
        Self { files }
    }

    pub fn files(&self) -> &[VersionFile] {
        &self.files
    }

    /// Returns the name of each file that differs from `old`, with the file as it was and as it is.
    pub fn changes_since<'a>(&'a self, old: Option<&'a Self>) -> Vec<(&'a str, [Option<&'a VersionFile>; 2])> {
        let files = old.into_iter().chain([self]).flat_map(Self::files);
        let names: BTreeSet<_> = files.map(|file| file.name.as_str()).collect();
        let pair = |name| [old, Some(self)].map(|version| version?.files.iter().find(|file| file.name == name));
        names.into_iter().map(|name| (name, pair(name))).filter(|(_, [old, new])| old != new).collect()
    }

    /// Returns a repository's version as text, without the contents of its binary files.
    pub fn readable_patch(&self) -> String {
        let patch = self.files.first().map(|file| String::from_utf8_lossy(&file.bytes)).unwrap_or_default();
        let mut is_binary = false;
        let is_shown = |line: &&str| {
            let was_binary = is_binary && !line.starts_with("diff ");
            is_binary = was_binary || *line == "GIT binary patch\n";
            !was_binary
        };
        patch.split_inclusive('\n').filter(is_shown).collect()
    }

    pub fn size(&self) -> u64 {
        self.files.iter().map(|file| file.bytes.len() as u64).sum()
    }

    /// Whether every file is empty or white space. Such a state is no version, since editors truncate a file before
    /// they write it.
    pub fn is_blank(&self) -> bool {
        self.files.iter().all(|file| file.bytes.trim_ascii().is_empty())
    }

    /// Returns the version's hash. For one file, it is what `sha256sum` prints; for a folder, it hashes a listing of
    /// the files' hashes.
    pub fn sha256(&self) -> String {
        if let [only] = self.files.as_slice()
            && only.name.is_empty()
        {
            return hex::encode(Sha256::digest(&only.bytes));
        }
        let mut listing = Sha256::new();
        for file in &self.files {
            let mode = if file.executable { 'x' } else { '-' };
            listing.update(format!("{} {mode} {}\0", hex::encode(Sha256::digest(&file.bytes)), file.name));
        }
        hex::encode(listing.finalize())
    }
}

impl Serialize for Version {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.sha256())
    }
}
