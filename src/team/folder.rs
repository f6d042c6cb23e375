//! Keeps the folder that every member sees, read-only, as `/team`. Only the host writes there.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use nix::fcntl::{AT_FDCWD, RenameFlags, renameat2};
use walkdir::WalkDir;

use super::board::Board;
use crate::domain::{Context, Result};
use crate::record::{Journal, name, notes};

const BOARD: &str = "board.md";

pub struct TeamFolder {
    path: PathBuf,
    /// Where each file is written before it is moved into the folder, so that no member sees half of one.
    draft: PathBuf,
    board: Board,
    /// The checkpoint that each published version is, by its name in the folder.
    versions: BTreeMap<String, u32>,
    notes: BTreeMap<u32, String>,
}

impl TeamFolder {
    /// Makes the folder anew, since a run directory may be a stranger's.
    pub fn create(journal: &Journal) -> Result<Self> {
        let (path, draft) = (journal.dir().join(name::TEAM), journal.dir().join(".team-draft"));
        let create = || {
            remove(&path)?;
            ["notes", "recent"].iter().try_for_each(|folder| fs::create_dir_all(path.join(folder)))?;
            open_to_all(&path)
        };
        create().or_environment(|| format!("cannot make {}", path.display()))?;
        let folder = Self { path, draft, board: Board::default(), versions: BTreeMap::new(), notes: BTreeMap::new() };
        folder.put_text(BOARD, &folder.board.text(journal.state()))?;
        Ok(folder)
    }

    /// Publishes whatever has changed. The versions go first, so that the board names none that is not there.
    pub fn refresh(&mut self, journal: &Journal) -> Result<()> {
        let state = journal.state();
        let has_new_rows = self.board.catch_up(state);
        let recent = self.board.distinct(state).into_iter().map(|(member, it)| (format!("recent/{member}"), it));
        let wanted = recent.chain(state.best.map(|best| ("best".into(), best)));
        let wanted: BTreeMap<_, _> = wanted.map(|(stem, it)| (state.start.task.shape.name(&stem), it)).collect();
        for (name, checkpoint) in wanted.iter().filter(|(name, it)| self.versions.get(*name) != Some(it)) {
            self.put(name, |draft| journal.solutions().copy_to(*checkpoint, draft))?;
        }
        if has_new_rows || wanted != self.versions {
            self.put_text(BOARD, &self.board.text(state))?;
        }
        for name in std::mem::replace(&mut self.versions, wanted).keys().filter(|it| !self.versions.contains_key(*it)) {
            remove(&self.path.join(name)).or_environment(|| format!("cannot remove {name} from the team's folder"))?;
        }
        for member in 1..=state.start.settings.search.members.len() as u32 {
            let text = notes::of_agent(&notes::member_dir(journal.dir(), member));
            if let Some(text) = text.filter(|text| self.notes.get(&member) != Some(text)) {
                self.put_text(&format!("notes/{member}.md"), &text)?;
                self.notes.insert(member, text);
            }
        }
        Ok(())
    }

    fn put_text(&self, name: &str, text: &str) -> Result<()> {
        self.put(name, |draft| fs::write(draft, text).or_environment(|| format!("cannot write {}", draft.display())))
    }

    /// Has `write` make a file or a folder, and puts that in place of `name` in one step.
    fn put(&self, name: &str, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let (draft, target) = (&self.draft, self.path.join(name));
        let cannot = || format!("cannot write {}", target.display());
        remove(draft).or_environment(cannot)?;
        write(draft)?;
        let replace = || {
            open_to_all(draft)?;
            if !target.is_dir() {
                return fs::rename(draft, &target);
            }
            // A file system that cannot exchange two folders leaves the name missing for a moment.
            match renameat2(AT_FDCWD, draft, AT_FDCWD, &target, RenameFlags::RENAME_EXCHANGE) {
                Ok(()) => remove(draft),
                Err(_) => remove(&target).and_then(|()| fs::rename(draft, &target)),
            }
        };
        replace().or_environment(cannot)
    }
}

/// Lets the agent's user read all below `path`, whatever our umask is.
fn open_to_all(path: &Path) -> io::Result<()> {
    WalkDir::new(path).into_iter().try_for_each(|entry| {
        let entry = entry?;
        let is_executable = entry.metadata()?.permissions().mode() & 0o100 != 0;
        fs::set_permissions(entry.path(), Permissions::from_mode(if is_executable { 0o755 } else { 0o644 }))
    })
}

fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}
