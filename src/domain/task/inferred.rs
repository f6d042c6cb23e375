//! What a task's code shows that it needs, though no key says so. None of it is hashed, so a release may infer more.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::domain::{Error, Need, TaskFile};

#[derive(Debug, Clone, Default)]
pub struct Inferred {
    pub toolchain: Option<Toolchain>,
    /// Whether `scorer.timed` was set from the scorer's code.
    pub is_timed: bool,
    /// What the task needs from outside, each with a description.
    pub needs: Vec<(Need, String)>,
    /// The folders outside the task's own from which it takes files.
    pub outside: Vec<PathBuf>,
    /// The modules that the scorer imports from a folder above the task's, each with the error that names the fix.
    pub outer_modules: BTreeMap<String, Error>,
}

/// The compiler or interpreter of the seed's language.
#[derive(Debug, Clone)]
pub struct Toolchain {
    /// The programs that the scorer names, of which it needs at least one.
    pub programs: Vec<&'static str>,
    pub source: ToolchainSource,
    /// The `Cargo.toml` and `Cargo.lock` whose crates a scoring cannot download, if there are such.
    pub crates: Vec<TaskFile>,
}

#[derive(Debug, Clone)]
pub enum ToolchainSource {
    /// Debian's packages.
    Apt(Vec<String>),
    /// A folder of an image, with the programs in its `bin`.
    Image { name: &'static str, folder: &'static str },
}
