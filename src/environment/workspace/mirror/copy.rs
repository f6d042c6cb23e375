//! Tracks how the run directory's copy differs from the workspace, and decides what is fetched when.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use super::session::{Listing, Session};
use crate::domain::container_layout::{AGENT_HOME, WORKSPACE};
use crate::domain::listing::{AS_LISTED, CHANGED, Listed, MAX_ENTRIES};
use crate::domain::workflow::PLAN_FILE;
use crate::domain::{NOTES_FILE, Result};
use crate::record::{Replica, WatchedSolution};

/// The most that is fetched at once of what no version holds. A version waits for no more than this.
const BATCH_BYTES: u64 = 16 << 20;
const BATCH_FILES: usize = 2000;
/// A larger file that no version or conversation holds comes back only when the agent stops.
const MAX_EARLY_BYTES: u64 = 64 << 20;
/// Even an empty file costs a disk this much.
const ENTRY_BYTES: u64 = 256;
/// Two writes that are this far apart give their files different times.
const CLOCK_TICK: Duration = Duration::from_millis(20);

pub struct Copy {
    pub replica: Replica,
    solution: WatchedSolution,
    pub is_session_file: fn(&str) -> bool,
    /// What the container holds, by the latest listing.
    listed: BTreeMap<PathBuf, Listed>,
    /// The paths at which the copy differs from that.
    pending: BTreeSet<PathBuf>,
    /// The most bytes that the copy may hold.
    limit: u64,
    is_partial: bool,
    /// Whether all was fetched after the agent's last process had ended.
    pub is_whole: bool,
    /// The bytes in the container that the copy lacks. They count against the agent's limit too.
    unfetched: Arc<AtomicU64>,
}

impl Copy {
    pub fn new(replica: Replica, solution: WatchedSolution, limit: u64, unfetched: Arc<AtomicU64>) -> Self {
        let (listed, pending, is_session_file) = (BTreeMap::new(), BTreeSet::new(), |_: &str| false);
        Self {
            replica,
            solution,
            is_session_file,
            listed,
            pending,
            limit,
            is_partial: false,
            is_whole: false,
            unfetched,
        }
    }

    /// Takes the first listing after the container got the copy, so that nothing in it is new.
    pub fn adopt(&mut self, listing: Listing) {
        self.listed = listing.changes.into_iter().filter_map(|(path, listed)| Some((path, listed?))).collect();
    }

    pub fn forget(&mut self) {
        self.pending.clear();
        self.unfetched.store(0, Ordering::Relaxed);
    }

    /// Takes a listing. New folders are made at once, since they decide which files a version may hold.
    pub fn apply(&mut self, Listing { mut changes, is_first, is_partial, .. }: Listing) -> Result<()> {
        if is_first {
            let gone: Vec<_> = self.listed.keys().filter(|path| !changes.contains_key(*path)).cloned().collect();
            changes.extend(gone.into_iter().map(|path| (path, None)));
        }
        self.is_partial = is_partial;
        for (path, now) in changes {
            if self.listed.get(&path) == now.as_ref() || self.replica.locate(&path).is_none() {
                continue;
            }
            match now.filter(|now| now.is_file() || now.is_folder() || now.is_link()) {
                Some(_) if self.listed.len() >= MAX_ENTRIES => self.is_partial = true,
                Some(now) if now.is_folder() => {
                    self.replica.put(&path, Some(&now), 0)?;
                    self.pending.remove(&path);
                    self.listed.insert(path, now);
                }
                now => {
                    self.listed.remove(&path);
                    self.listed.extend(now.map(|now| (path.clone(), now)));
                    self.pending.insert(path);
                }
            }
        }
        self.measure();
        Ok(())
    }

    fn size(&self, path: &Path) -> u64 {
        self.listed.get(path).map_or(0, |listed| listed.size.max(ENTRY_BYTES))
    }

    fn measure(&self) {
        let bytes = self.pending.iter().fold(0, |sum: u64, path| sum.saturating_add(self.size(path)));
        // An older form of a file is still in the copy, so the two must not both count.
        let old =
            |path: &PathBuf| self.replica.locate(path).and_then(|(folder, it)| folder.join(it).symlink_metadata().ok());
        let large = self.pending.iter().filter(|path| self.size(path) > 1 << 20);
        let bytes = large.filter_map(old).fold(bytes, |sum, old| sum.saturating_sub(old.len()));
        self.unfetched.store(if self.is_partial { u64::MAX } else { bytes }, Ordering::Relaxed);
    }

    /// Returns how many more bytes the copy may take.
    fn room(&self) -> u64 {
        let held = self.listed.keys().filter(|path| !self.pending.contains(*path));
        held.fold(self.limit, |left, path| left.saturating_sub(self.size(path)))
    }

    /// Returns those of `paths` that fit within `bytes` together, and within the limit.
    fn fitting<'a>(&self, paths: impl Iterator<Item = &'a PathBuf>, bytes: u64) -> Vec<PathBuf> {
        let (mut room, mut taken) = (self.room(), 0);
        let fits = |path: &&PathBuf| {
            let fits = taken < bytes && self.size(path) <= room;
            (room, taken) = if fits { (room - self.size(path), taken + self.size(path)) } else { (room, taken) };
            fits
        };
        paths.filter(fits).cloned().collect()
    }

    /// Fetches all that a version may hold, with the plan and the notes. With `must_be_whole`, nothing is kept if a file
    /// has changed since it was listed, and the result is then false.
    pub async fn fetch_version(&mut self, session: &mut Session, must_be_whole: bool) -> Result<bool> {
        let (top, plan) = (Path::new(WORKSPACE), Path::new(WORKSPACE).join(PLAN_FILE));
        let own = [top.join(&self.solution.name), top.join(NOTES_FILE), plan.clone()];
        // What is fetched may change the rules for what is ignored, so this goes on until nothing is left.
        loop {
            let is_inside = self.pending.iter().any(|path| path.starts_with(&own[0]));
            let folders = if is_inside { self.solution.folders() } else { BTreeSet::new() };
            let is_wanted = |path: &&PathBuf| {
                let folder = path.parent().and_then(|folder| folder.strip_prefix(&own[0]).ok());
                own.contains(path) || folder.is_some_and(|folder| folders.contains(folder))
            };
            let mut paths = self.fitting(self.pending.iter().filter(is_wanted), u64::MAX);
            // The copy's times must show what was written before the plan.
            let changed = |path: &PathBuf| self.listed.get(path).map_or(0, |listed| listed.changed);
            let predates_plan = |path: &PathBuf| changed(path) < changed(&plan);
            let must_wait = paths.contains(&plan) && paths.iter().any(predates_plan);
            paths.retain(|path| !must_wait || predates_plan(path));
            if paths.is_empty() || !self.fetch(session, &paths, must_be_whole).await? {
                return Ok(paths.is_empty());
            } else if must_wait {
                tokio::time::sleep(CLOCK_TICK).await;
            }
        }
    }

    /// Fetches one batch of the other files, the conversation first. Returns false if there was none to fetch.
    pub async fn fetch_batch(&mut self, session: &mut Session, takes_large: bool) -> Result<bool> {
        if self.pending.is_empty() {
            return Ok(false);
        }
        let is_conversation = |path: &&PathBuf| {
            path.strip_prefix(AGENT_HOME).ok().and_then(Path::to_str).is_some_and(self.is_session_file)
        };
        let is_other = |path: &&PathBuf| !is_conversation(path) && (takes_large || self.size(path) <= MAX_EARLY_BYTES);
        let wanted = self.pending.iter().filter(is_conversation).chain(self.pending.iter().filter(is_other));
        let mut paths = self.fitting(wanted, BATCH_BYTES);
        paths.truncate(BATCH_FILES);
        Ok(!paths.is_empty() && self.fetch(session, &paths, false).await?)
    }

    /// Fetches all that is left, once the agent has stopped.
    pub async fn fetch_rest(&mut self, session: &mut Session) -> Result<()> {
        self.fetch_version(session, false).await?;
        while self.fetch_batch(session, true).await? {}
        Ok(())
    }

    /// Stages the files among `paths`, and then changes all of `paths` together.
    async fn fetch(&mut self, session: &mut Session, paths: &[PathBuf], must_be_whole: bool) -> Result<bool> {
        let listed = paths.iter().map(|path| (path.clone(), self.listed.get(path).cloned()));
        let (files, others): (Vec<_>, Vec<_>) = listed.partition(|(_, it)| it.as_ref().is_some_and(Listed::is_file));
        let files: Vec<_> = files.into_iter().filter_map(|(path, listed)| Some((path, listed?))).collect();
        self.replica.begin()?;
        let outcomes = if files.is_empty() { Vec::new() } else { session.fetch(&files, &self.replica).await? };
        let is_kept = !must_be_whole || !outcomes.contains(&CHANGED);
        if is_kept {
            others.iter().try_for_each(|(path, listed)| self.replica.put(path, listed.as_ref(), 0))?;
            for (number, ((path, listed), outcome)) in files.iter().zip(outcomes).enumerate() {
                self.replica.put(path, [AS_LISTED, CHANGED].contains(&outcome).then_some(listed), number)?;
            }
            paths.iter().for_each(|path| drop(self.pending.take(path)));
            self.measure();
        }
        self.replica.end();
        Ok(is_kept)
    }
}
