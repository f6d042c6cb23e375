//! Says when the solution is worth reading. Polling decides; file events only make it prompt.

use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::path::PathBuf;
use std::time::Duration;

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use tokio::io::unix::AsyncFd;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use crate::record::{Stamp, stamp};

const POLL: Duration = Duration::from_millis(250);
/// Bounds the work that a flood of file events can cause.
const LEAST_GAP: Duration = Duration::from_millis(10);
/// A solution that is rewritten without pause is read this often, once a burst is spent.
const STEADY_GAP: Duration = Duration::from_millis(500);
const BURST: u32 = 30;

pub struct Watcher {
    changes: mpsc::Receiver<()>,
    _task: AbortOnDropHandle<()>,
}

impl Watcher {
    pub fn start(workspace: PathBuf, name: String) -> Self {
        let (sender, changes) = mpsc::channel(1);
        let (events, seen) = (FileEvents::of(&workspace), stamp(&workspace, &name));
        Self { changes, _task: AbortOnDropHandle::new(tokio::spawn(watch(workspace, name, events, seen, sender))) }
    }

    pub async fn changed(&mut self) {
        if self.changes.recv().await.is_none() {
            std::future::pending().await
        }
    }
}

async fn watch(
    workspace: PathBuf,
    name: String,
    events: Option<FileEvents>,
    mut seen: Stamp,
    changes: mpsc::Sender<()>,
) {
    let (mut told, mut paid_until) = (seen, Instant::now());
    loop {
        let closed = async {
            match &events {
                Some(events) => events.written(&name).await,
                None => std::future::pending().await,
            }
        };
        let was_closed = tokio::time::timeout(POLL, closed).await.is_ok();
        let before = std::mem::replace(&mut seen, stamp(&workspace, &name));
        // What changed since the last poll, and has not been closed, may be half written.
        if was_closed || (seen != told && seen == before) {
            told = seen;
            let _ = changes.try_send(());
            paid_until = paid_until.max(Instant::now()) + STEADY_GAP;
            sleep(paid_until.duration_since(Instant::now() + STEADY_GAP * BURST).max(LEAST_GAP)).await;
        }
    }
}

struct FileEvents(AsyncFd<Queue>);

struct Queue(Inotify);

impl AsRawFd for Queue {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_fd().as_raw_fd()
    }
}

impl FileEvents {
    /// `None` where the kernel has no watch to spare.
    fn of(folder: &std::path::Path) -> Option<Self> {
        let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).ok()?;
        inotify.add_watch(folder, AddWatchFlags::IN_CLOSE_WRITE | AddWatchFlags::IN_MOVED_TO).ok()?;
        // SAFETY: `Queue` owns its one descriptor, and closes it only when dropped.
        unsafe { AsyncFd::register(Queue(inotify)) }.ok().map(Self)
    }

    async fn written(&self, name: &str) {
        while let Ok(mut ready) = self.0.readable().await {
            let events = std::iter::from_fn(|| self.0.get_ref().0.read_events().ok()).take(256).flatten();
            let (all, ours) = events
                .fold((0, false), |(all, ours), event| (all + 1, ours || event.name.is_some_and(|file| file == name)));
            match (all, ours) {
                (0, _) => ready.clear_ready(),
                (_, true) => return,
                _ => sleep(LEAST_GAP).await,
            }
        }
        std::future::pending().await
    }
}
