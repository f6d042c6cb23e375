//! Reports when the solution is worth reading. Polling decides, and file events only make it prompt.

use std::collections::HashSet;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::time::Duration;

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, InotifyEvent, WatchDescriptor};
use tokio::io::unix::AsyncFd;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use crate::domain::wire::IGNORED_NAMES;
use crate::record::{Stamp, WatchedSolution};

const POLL: Duration = Duration::from_millis(250);
/// Stamping a folder costs as much as it has files, so one whose events we get is polled less.
const FOLDER_POLL: Duration = Duration::from_secs(1);
/// Changes to a folder's files that are this close together are one version.
const SETTLE: Duration = Duration::from_millis(60);
/// A user has only so many watches. Further folders are left to polling.
const MAX_WATCHED_FOLDERS: usize = 64;
/// A checkout gets more, since it is polled the less the larger it is.
const MAX_WATCHED_IN_CHECKOUT: usize = 4096;
/// A poll waits at least this many times as long as the last stamp took, which bounds its share of a processor.
const POLL_PER_STAMP: u32 = 50;
/// This pause bounds the work that a flood of file events can cause.
const MIN_GAP: Duration = Duration::from_millis(10);
/// A solution that is rewritten without pause is read this often, once a burst is spent.
const STEADY_GAP: Duration = Duration::from_millis(500);
const BURST: u32 = 30;

pub struct Watcher {
    changes: mpsc::Receiver<()>,
    _task: AbortOnDropHandle<()>,
}

impl Watcher {
    pub fn start(solution: WatchedSolution) -> Self {
        let (sender, changes) = mpsc::channel(1);
        let (events, seen) = (FileEvents::of(&solution), solution.stamp());
        Self { changes, _task: AbortOnDropHandle::new(tokio::spawn(watch(solution, events, seen, sender))) }
    }

    /// Waits until the solution has changed, and looks whole.
    pub async fn changed(&mut self) {
        if self.changes.recv().await.is_none() {
            std::future::pending().await
        }
    }
}

async fn watch(solution: WatchedSolution, mut events: Option<FileEvents>, mut seen: Stamp, changes: mpsc::Sender<()>) {
    let (mut reported, mut rate_limit, mut stamp_time) = (seen, Instant::now(), Duration::ZERO);
    loop {
        let mut change = match &events {
            Some(events) => {
                let poll = if events.folders.is_empty() || seen != reported { POLL } else { FOLDER_POLL };
                let poll = if seen == reported { poll.max(stamp_time * POLL_PER_STAMP) } else { poll };
                tokio::time::timeout(poll, events.next(&solution.name)).await.ok()
            }
            None => {
                sleep(POLL.max(stamp_time * POLL_PER_STAMP)).await;
                None
            }
        };
        let (is_checkout, mut has_settled) = (solution.repository.is_some(), false);
        match (change.as_mut().filter(|change| **change < Change::Whole), &events) {
            // Each look at a large checkout is slow, so there the events say when the changes have ended.
            (Some(change), Some(events)) if is_checkout => has_settled = events.settle(&solution.name, change).await,
            (Some(_), _) => {
                seen = solution.stamp();
                sleep(SETTLE).await;
            }
            (None, _) => {}
        }
        let may_have_new_folders = change.map_or(seen != reported, |change| !is_checkout || change > Change::Part);
        if let Some(events) = events.as_mut().filter(|_| may_have_new_folders) {
            events.watch_folders(&solution);
        }
        let began = Instant::now();
        let before = std::mem::replace(&mut seen, solution.stamp());
        stamp_time = began.elapsed();
        // What changed since the last look, and has not been closed, may be half written.
        let is_ready = change == Some(Change::Whole) || (seen != reported && (seen == before || has_settled));
        if is_ready {
            reported = seen;
            // A full channel already holds a change that has not been read.
            let _ = changes.try_send(());
        }
        if is_ready || (change.is_some() && seen != reported) {
            rate_limit = rate_limit.max(Instant::now()) + STEADY_GAP;
            sleep(rate_limit.duration_since(Instant::now() + STEADY_GAP * BURST).max(MIN_GAP)).await;
        } else if change.is_some() {
            // A build's ignored output causes events too.
            sleep(stamp_time * 4).await;
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Change {
    /// One file of a folder has changed, and more may follow.
    Part,
    /// The same for a folder within it.
    Folder,
    /// The solution was closed, or moved into place.
    Whole,
}

struct FileEvents {
    queue: AsyncFd<Queue>,
    workspace: WatchDescriptor,
    /// The watches on the folders of a folder solution.
    folders: HashSet<WatchDescriptor>,
}

struct Queue(Inotify);

impl AsRawFd for Queue {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_fd().as_raw_fd()
    }
}

const SAVED: AddWatchFlags = AddWatchFlags::IN_CLOSE_WRITE.union(AddWatchFlags::IN_MOVED_TO);
const REMOVED: AddWatchFlags = AddWatchFlags::IN_DELETE.union(AddWatchFlags::IN_MOVED_FROM);

impl FileEvents {
    /// Starts watching, unless the kernel has no watch to spare.
    fn of(solution: &WatchedSolution) -> Option<Self> {
        let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).ok()?;
        let workspace = inotify.add_watch(&solution.workspace, SAVED | AddWatchFlags::IN_CREATE).ok()?;
        // SAFETY: `Queue` owns its one descriptor, and closes it only when dropped.
        let queue = unsafe { AsyncFd::register(Queue(inotify)) }.ok()?;
        let mut events = Self { queue, workspace, folders: HashSet::new() };
        events.watch_folders(solution);
        Some(events)
    }

    fn watch_folders(&mut self, solution: &WatchedSolution) {
        let (inotify, mut folders) = (&self.queue.get_ref().0, HashSet::new());
        let most = if solution.repository.is_some() { MAX_WATCHED_IN_CHECKOUT } else { MAX_WATCHED_FOLDERS };
        solution.visit_folders(most, |folder| {
            // The folder is named by its descriptor, since the agent could put a link on its path.
            let path = format!("/proc/self/fd/{}", folder.as_raw_fd());
            folders.extend(inotify.add_watch(&*path, SAVED | REMOVED | AddWatchFlags::IN_CREATE));
        });
        for gone in self.folders.difference(&folders) {
            // The kernel has already dropped the watch of a folder that was deleted.
            let _ = inotify.rm_watch(*gone);
        }
        self.folders = folders;
    }

    async fn next(&self, name: &str) -> Change {
        while let Ok(mut ready) = self.queue.readable().await {
            let events = std::iter::from_fn(|| self.queue.get_ref().0.read_events().ok()).take(256).flatten();
            match events.map(|event| self.classify(&event, name)).max() {
                None => ready.clear_ready(),
                Some(Some(change)) => return change,
                Some(None) => sleep(MIN_GAP).await,
            }
        }
        std::future::pending().await
    }

    /// Waits a short while for a pause in the events, adds them to `change`, and returns whether there was one.
    async fn settle(&self, name: &str, change: &mut Change) -> bool {
        let began = Instant::now();
        while began.elapsed() < POLL {
            match tokio::time::timeout(SETTLE, self.next(name)).await {
                Ok(next) => *change = next.max(*change),
                Err(_) => return true,
            }
        }
        false
    }

    fn classify(&self, event: &InotifyEvent, name: &str) -> Option<Change> {
        let file = event.name.as_ref()?;
        let part = if event.mask.contains(AddWatchFlags::IN_ISDIR) { Change::Folder } else { Change::Part };
        // A new file is still to be written, but a new folder needs a watch.
        if !event.mask.intersects(SAVED | REMOVED | AddWatchFlags::IN_ISDIR) {
            None
        } else if event.wd == self.workspace {
            (file == name).then(|| if event.mask.intersects(SAVED) { Change::Whole } else { part })
        } else {
            (!IGNORED_NAMES.iter().any(|other| file == other)).then_some(part)
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[tokio::test]
    async fn the_folders_of_a_solution_are_watched_but_not_where_a_link_leads() {
        let workspace = tempfile::tempdir().unwrap();
        let at = |path: &str| workspace.path().join(path);
        for folder in ["solution/deep", "solution/__pycache__", "elsewhere"] {
            fs::create_dir_all(at(folder)).unwrap();
        }
        std::os::unix::fs::symlink(at("elsewhere"), at("solution/link")).unwrap();
        let solution =
            WatchedSolution { workspace: workspace.path().into(), name: "solution".into(), repository: None };
        let mut events = FileEvents::of(&solution).unwrap();
        assert_eq!(events.folders.len(), 2);

        fs::write(at("solution/deep/a"), "1").unwrap();
        let change = tokio::time::timeout(Duration::from_secs(10), events.next("solution")).await;
        assert!(change == Ok(Change::Part));

        fs::rename(at("solution/deep"), at("moved")).unwrap();
        events.watch_folders(&solution);
        assert_eq!(events.folders.len(), 1);
        events.next("solution").await;
        fs::write(at("moved/a"), "2").unwrap();
        let queued = events.queue.get_ref().0.read_events().unwrap_or_default();
        assert!(queued.iter().all(|event| events.classify(event, "solution").is_none()));
    }
}
