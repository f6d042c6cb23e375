//! Tells from metadata whether the records below a folder have changed, which is far quicker than reading them.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use walkdir::WalkDir;

use crate::leaderboard::read_summary;
use crate::record::{is_held, name, review, sweep, tuning};

/// Two hashes of the state of the records.
#[derive(Clone, Copy)]
pub struct Stamp {
    /// It changes when a trial appears, starts or ends, which is when a ranking may change.
    pub results: u64,
    /// It also changes with each event and review.
    pub events: u64,
}

impl Stamp {
    pub fn of(dir: &Path) -> Self {
        let (mut results, mut events) = (DefaultHasher::new(), DefaultHasher::new());
        let walk = WalkDir::new(dir).follow_links(true).sort_by_file_name().into_iter();
        let is_searched = |entry: &walkdir::DirEntry| {
            entry.depth() == 0
                || (entry.file_type().is_dir() && !entry.file_name().as_encoded_bytes().starts_with(b"."))
        };
        let mut folders = walk.filter_entry(is_searched);
        while let Some(entry) = folders.next() {
            let Ok(entry) = entry else { continue };
            let (folder, summary) = (entry.path(), entry.path().join(name::SUMMARY));
            let (log, stored) = (state(&folder.join(name::EVENTS)), state(&summary));
            if log.is_none() && stored.is_none() {
                (folder, [sweep::FILE, tuning::FILE].map(|file| state(&folder.join(file)))).hash(&mut results);
                continue;
            }
            folders.skip_current_dir();
            match log.is_some() && is_held(folder) {
                true => (folder, read_summary(&summary).ok().map(|it| it.status.to_string())).hash(&mut results),
                false => (folder, stored).hash(&mut results),
            }
            (log, (entry.depth() == 0).then(|| state(&folder.join(review::FILE)))).hash(&mut events);
        }
        results.finish().hash(&mut events);
        Self { results: results.finish(), events: events.finish() }
    }
}

fn state(file: &Path) -> Option<(u64, u64, i64, i64)> {
    file.metadata().ok().map(|file| (file.ino(), file.size(), file.ctime(), file.ctime_nsec()))
}
