//! Gathers the files of a CORAL task, some of which may lie outside its folder.

use std::cell::RefCell;
use std::path::Path;

use crate::domain::{Context, Inferred, Need, Result};
use crate::task::folder::{Folder, name_of};
use crate::task::text::show_path;

pub const SEED: &str = "seed";

pub struct Files {
    pub folder: Folder,
    pub inferred: Inferred,
}

impl Files {
    /// Lists the task's folder. A link that leads nowhere, or out of it, stands for data that the task lacks.
    pub fn list(root: &Path, manifest: &Path) -> Result<Self> {
        let inferred = RefCell::new(Inferred::default());
        let is_skipped = |path: &Path| {
            let is_lost = path.is_symlink() && !path.canonicalize().is_ok_and(|target| target.starts_with(root));
            if is_lost {
                let name = show_path(path.strip_prefix(root).unwrap_or(path));
                inferred.borrow_mut().needs.push((Need::DataSet, format!("a copy in place of the link {name}")));
            }
            // CORAL keeps its runs in `results`.
            is_lost || path.ends_with(".venv") || path == root.join("results")
        };
        let folder = Folder::list_without(root, manifest, &is_skipped)?;
        Ok(Self { folder, inferred: inferred.into_inner() })
    }

    /// Adds the starting tree to the seed, whose own files win. CORAL finds `path` from wherever it is started, and
    /// starts with nothing if there is no such folder.
    pub fn add_start(&mut self, path: &str) -> Result<()> {
        let root = self.folder.root().to_owned();
        let found = root.ancestors().find_map(|above| above.join(path).canonicalize().ok());
        match found.filter(|found| found.is_dir() && !root.starts_with(found) && *found != root.join(SEED)) {
            Some(found) => self.add(&found, SEED),
            None => Ok(()),
        }
    }

    /// Returns the name of the folder at `path`, after adding it if it lies outside the task's.
    pub fn name_of_package(&mut self, path: &str) -> Result<String> {
        let root = self.folder.root().to_owned();
        let found = root.join(path).canonicalize().or_usage(|| format!("cannot read {path}"))?;
        if let Ok(name) = found.strip_prefix(&root) {
            return Ok(name.to_string_lossy().into_owned());
        }
        let name = found.file_name().unwrap_or_default().to_string_lossy().into_owned();
        self.add(&found, &name).map(|()| name)
    }

    pub fn name_of_private(&self, path: &str) -> Result<String> {
        let name = name_of(path)?;
        match self.folder.files().contains_key(&name) || self.folder.below(&name).next().is_some() {
            true => Ok(name),
            false => Err(self.folder.missing(&name)),
        }
    }

    fn add(&mut self, path: &Path, name: &str) -> Result<()> {
        self.inferred.outside.extend((!path.starts_with(self.folder.root())).then(|| path.to_owned()));
        self.folder.add_below(name, Folder::list_without(path, path, &|path| path.ends_with(".venv"))?);
        Ok(())
    }
}
