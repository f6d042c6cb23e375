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

/// Files that many containers get, so that the engine may keep them.
#[derive(Clone)]
pub struct SharedFiles {
    /// The folder that holds them.
    pub(super) top: &'static str,
    pub(super) entries: Vec<Entry>,
}

fn entry(top: &str, file: &TaskFile) -> Entry {
    let content = Content::File { path: file.host_path.clone(), sha256: Some(file.sha256.clone()) };
    Entry::new(&format!("{top}/{}", file.name), if file.executable { 0o755 } else { 0o644 }, content)
}

/// Returns the contents of `/agent`.
pub fn agent_files(files: &[TaskFile]) -> SharedFiles {
    let top = container_layout::AGENT_FILES;
    SharedFiles { top, entries: archive::with_folders(files.iter().map(|file| entry(top, file)).collect()) }
}

/// Returns the contents of `/eval`: the public files, the private ones, and the secret ones, which no image may keep.
pub fn task_files(task: &Task, data: Data) -> ([SharedFiles; 2], Vec<Entry>) {
    let top = container_layout::EVAL;
    // A folder that holds no open file is closed too, since names can give answers away.
    let mut open = BTreeSet::from([top.trim_start_matches('/').to_owned()]);
    for name in task.files.iter().filter(|file| file.is_open()).map(|file| entry(top, file).name) {
        open.extend(name.match_indices('/').map(|(end, _)| name[..end].to_owned()));
        open.insert(name);
    }
    let part = |is_in: fn(&TaskFile) -> bool| {
        let present = task.files.iter().filter(|file| is_in(file) && (!file.private || data == Data::All));
        let close = |entry: Entry| if open.contains(&entry.name) { entry } else { for_scorer(entry) };
        archive::with_folders(present.map(|file| entry(top, file)).collect()).into_iter().map(close).collect()
    };
    let shared = [part(|file| !file.secret && !file.private), part(|file| !file.secret && file.private)];
    (shared.map(|entries| SharedFiles { top, entries }), part(|file| file.secret))
}

/// Makes an entry readable by the scorer alone. Root still owns it, so that the scorer cannot change it.
fn for_scorer(entry: Entry) -> Entry {
    Entry { group: Some(container_layout::SCORER_UID), mode: entry.mode & 0o750, ..entry }
}
