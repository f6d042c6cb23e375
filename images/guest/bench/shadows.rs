//! Notices a file that a step makes at a reserved path, such as a `GNUmakefile` beside a protected `Makefile`.
//!
//! The folder must stay open to the build, so the kernel cannot refuse one name there. It reports each new one instead,
//! also if the file is gone again when the step ends.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::Read;
use std::os::fd::{AsRawFd, RawFd};
use std::path::Path;

use super::plan::Plan;
use crate::sys::inotify;
use crate::wire;

pub struct Watch<'a> {
    plan: &'a Plan,
    /// The queue of events, unless the kernel has none to spare.
    queue: Option<File>,
    /// The prefix of each watched folder.
    folders: HashMap<i32, &'a str>,
    /// The new entries that have a reserved name, each with whether it was a folder.
    made: BTreeSet<(String, bool)>,
    has_lost_events: bool,
}

impl<'a> Watch<'a> {
    pub fn start(plan: &'a Plan) -> Self {
        let queue = inotify::open().ok().map(File::from);
        let watch =
            |folder| Some((inotify::watch_new_entries(queue.as_ref()?, &plan.checkout().join(folder)).ok()?, folder));
        let folders = folders(plan).into_iter().filter_map(watch).collect();
        Self { plan, queue, folders, made: BTreeSet::new(), has_lost_events: false }
    }

    pub fn fd(&self) -> RawFd {
        self.queue.as_ref().map_or(-1, AsRawFd::as_raw_fd)
    }

    pub fn read_events(&mut self) {
        let mut buffer = [0; 16 << 10];
        while let Some(Ok(count @ 1..)) = self.queue.as_ref().map(|mut queue| queue.read(&mut buffer)) {
            for event in inotify::events(&buffer[..count]) {
                self.has_lost_events |= event.is_overflow;
                let name = self.folders.get(&event.watch).map(|folder| format!("{folder}{}", event.name));
                self.made.extend(name.filter(|name| may_shadow(self.plan, name)).map(|name| (name, event.is_folder)));
            }
        }
    }

    /// Returns a reserved path that has held a file since the watch began.
    pub fn first_shadow(&mut self) -> Option<String> {
        self.read_events();
        // A folder or link that is gone cannot be looked into any more.
        let was_shadow = |(name, is_folder): &&(String, bool)| {
            let is_gone = self.plan.checkout().join(name).symlink_metadata().is_err();
            is_shadow(self.plan, name) || (is_gone && *is_folder)
        };
        let made = self.made.iter().find(was_shadow).map(|(name, _)| name.clone());
        let lost = self.has_lost_events.then(|| "more files than could be checked".to_owned());
        made.or_else(|| present(self.plan).pop()).or(lost)
    }
}

/// Lists the reserved paths that hold a file now.
pub fn present(plan: &Plan) -> Vec<String> {
    let list = |folder: &str| {
        let entries = fs::read_dir(plan.checkout().join(folder)).into_iter().flatten().flatten();
        entries.map(|entry| format!("{folder}{}", entry.file_name().to_string_lossy())).collect::<Vec<_>>()
    };
    folders(plan).into_iter().flat_map(list).filter(|name| may_shadow(plan, name) && is_shadow(plan, name)).collect()
}

/// Returns the prefixes of the folders that have reserved paths.
fn folders(plan: &Plan) -> BTreeSet<&str> {
    plan.reserved.iter().map(|path| &path[..path.rfind('/').map_or(0, |slash| slash + 1)]).collect()
}

/// Whether `name` is reserved as a file, a module or a package, and is not the protected one itself.
fn may_shadow(plan: &Plan, name: &str) -> bool {
    let module = format!("{}.py", wire::python_module(name).unwrap_or(name));
    (plan.reserved.contains(name) || plan.reserved.contains(&module)) && !plan.protected.iter().any(|path| path == name)
}

/// Whether an entry that may shadow does so. One that has only a module's name must also be a package.
fn is_shadow(plan: &Plan, name: &str) -> bool {
    plan.reserved.contains(name) || wire::python_module(name).is_some() || is_package(&plan.checkout().join(name))
}

fn is_package(path: &Path) -> bool {
    let mut entries = fs::read_dir(path).into_iter().flatten().flatten();
    entries.any(|entry| wire::python_module(&entry.file_name().to_string_lossy()) == Some("__init__"))
}
