//! What a container gets of a task, and who there may read it.

use std::collections::BTreeSet;

use crate::domain::container_layout::SCORER_MOUNTS;
use crate::domain::{MountedFrom, Task, TaskFile, TaskMount, container_layout};
use crate::runtime::archive::{self, Content, Entry};
use crate::runtime::{Mount, MountSource};

/// Which of a task's files a container holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Data {
    Public,
    /// It holds the private files too, as a confirmation needs.
    All,
}

/// Returns the links and the bind mounts that put the task's `mounts` in place.
pub fn task_mounts(task: &Task, data: Data) -> (Vec<Entry>, Vec<Mount>) {
    let mut entries = vec![for_scorer(Entry::new(SCORER_MOUNTS, 0o755, Content::Folder))];
    let mut mounts = Vec::new();
    let present = task.environment.mounts.iter().filter(|mount| !mount.scorer_only || data == Data::All);
    for (index, TaskMount { source, target, scorer_only }) in present.enumerate() {
        let link = |to: String| Entry::new(target, 0o777, Content::Link(to));
        let bind = |path: &_, target| Mount { source: MountSource::Host(Clone::clone(path)), target, read_only: true };
        match source {
            MountedFrom::Task(name) => entries.push(link(format!("{}/{name}", container_layout::EVAL))),
            MountedFrom::Host(path) if *scorer_only => {
                let place = format!("{SCORER_MOUNTS}/{index}");
                entries.push(link(place.clone()));
                mounts.push(bind(path, place));
            }
            MountedFrom::Host(path) => mounts.push(bind(path, target.clone())),
        }
    }
    (entries, mounts)
}

/// Returns the contents of `/eval`.
pub fn task_files(task: &Task, data: Data) -> Vec<Entry> {
    let name = |file: &TaskFile| format!("{}/{}", container_layout::EVAL.trim_start_matches('/'), file.name);
    let present = task.files.iter().filter(|file| !file.private || data == Data::All);
    let entries = present.map(|file| {
        let content = Content::File { path: file.host_path.clone(), sha256: Some(file.sha256.clone()) };
        Entry::new(&name(file), if file.executable { 0o755 } else { 0o644 }, content)
    });
    // A folder that holds no open file is closed too, since names can give answers away.
    let mut open = BTreeSet::from([container_layout::EVAL.trim_start_matches('/').to_owned()]);
    for name in task.files.iter().filter(|file| file.is_open()).map(name) {
        open.extend(name.match_indices('/').map(|(end, _)| name[..end].to_owned()));
        open.insert(name);
    }
    let close = |entry: Entry| if open.contains(&entry.name) { entry } else { for_scorer(entry) };
    archive::with_folders(entries.collect()).into_iter().map(close).collect()
}

/// Makes an entry readable by the scorer alone. Root still owns it, so that the scorer cannot change it.
fn for_scorer(entry: Entry) -> Entry {
    Entry { group: Some(container_layout::SCORER_UID), mode: entry.mode & 0o750, ..entry }
}
