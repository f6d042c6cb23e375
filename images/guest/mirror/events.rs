//! Tells the mirror when to look, and which files have been closed. Scans decide; events only make them prompt.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, RawFd};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::sys::{self, PollFd, READABLE, inotify};

const MAX_WATCHES: usize = 4096;
/// Changes to a folder's files that are this close together are one version.
const SETTLE: Duration = Duration::from_millis(60);
const LONGEST_SETTLE: Duration = Duration::from_millis(250);

pub struct Events {
    /// The kernel may have no queue to spare.
    queue: Option<File>,
    folders: HashMap<i32, PathBuf>,
    /// The files that have been closed or moved into place since the last scan.
    pub saved: HashSet<PathBuf>,
}

impl Events {
    pub fn new() -> Self {
        Self { queue: inotify::open().ok().map(File::from), folders: HashMap::new(), saved: HashSet::new() }
    }

    pub fn are_reported(&self) -> bool {
        self.queue.is_some()
    }

    pub fn watch(&mut self, folder: &Path) {
        if let Some(queue) = self.queue.as_ref().filter(|_| self.folders.len() < MAX_WATCHES)
            && let Ok(watch) = inotify::watch_changes(queue, folder)
        {
            self.folders.insert(watch, folder.to_owned());
        }
    }

    /// Waits until something has changed, `input` is readable or `limit` has passed. A file that is saved directly in
    /// `top` ends the wait at once, and any other change once it has settled.
    pub fn wait(&mut self, input: RawFd, top: &Path, limit: Duration) -> io::Result<()> {
        let (mut deadline, mut latest) = (Instant::now() + limit, None);
        while let Some(left) = deadline.checked_duration_since(Instant::now()) {
            let queue = self.queue.as_ref().map_or(-1, File::as_raw_fd);
            let mut fds = [PollFd::new(input, READABLE), PollFd::new(queue, READABLE)];
            sys::poll(&mut fds, Some(left))?;
            if fds[0].revents != 0 || fds[1].revents == 0 || self.read(top) {
                break;
            }
            let now = Instant::now();
            deadline = (now + SETTLE).min(*latest.get_or_insert(now + LONGEST_SETTLE));
        }
        Ok(())
    }

    /// Takes the queued events, and returns whether a file was saved directly in `top`.
    pub fn read(&mut self, top: &Path) -> bool {
        let (mut buffer, mut is_on_top) = ([0; 16 << 10], false);
        for _ in 0..64 {
            let Some(Ok(count)) = self.queue.as_ref().map(|mut queue| queue.read(&mut buffer)) else { break };
            for event in inotify::events(&buffer[..count]) {
                if event.is_watch_gone {
                    self.folders.remove(&event.watch);
                } else if let Some(folder) = self.folders.get(&event.watch).filter(|_| event.is_saved) {
                    is_on_top |= folder == top;
                    self.saved.insert(folder.join(event.name));
                }
            }
        }
        is_on_top
    }
}
