//! Remembers hashes by their files' size, times and inode, as git does, so that an unchanged file is not read again.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};

/// Each name's stamp, and its hash at that stamp.
type Hashes = BTreeMap<String, (String, String)>;

/// The hashes of one folder's files, or of one program.
#[derive(Default)]
pub struct HashCache {
    file: Option<PathBuf>,
    stored: Hashes,
    used: Hashes,
}

impl HashCache {
    /// Reads what the folder `cache` has on `subject`. With no folder, nothing is remembered.
    pub fn open(cache: Option<&Path>, subject: &Path) -> Self {
        let name = hex::encode(Sha256::digest(subject.as_os_str().as_encoded_bytes()));
        let file = cache.map(|cache| cache.join("hashes").join(name));
        let stored = file.as_ref().and_then(|file| serde_json::from_slice(&std::fs::read(file).ok()?).ok());
        Self { file, stored: stored.unwrap_or_default(), used: Hashes::new() }
    }

    /// Returns the result of `hash`, which is called only if one of `files` has changed since it was last called for `name`.
    pub fn get<'a>(
        &mut self,
        name: &str,
        files: impl IntoIterator<Item = &'a Path>,
        hash: impl FnOnce() -> io::Result<String>,
    ) -> io::Result<String> {
        // The stamp is taken before hashing, so that a change made meanwhile is noticed next time.
        let (mut stamp, mut is_settled) = (Sha256::new(), true);
        for path in files {
            let found = path.metadata()?;
            let times = [found.mtime(), found.mtime_nsec(), found.ctime(), found.ctime_nsec()];
            stamp.update(format!("{path:?} {} {} {times:?}", found.ino(), found.len()));
            is_settled &= is_older_than_a_tick(found.ctime(), found.ctime_nsec());
        }
        let stamp = hex::encode(&stamp.finalize()[..16]);
        let known = self.stored.get(name).filter(|(stored, _)| *stored == stamp);
        let sha256 = known.map_or_else(hash, |(_, sha256)| Ok(sha256.clone()))?;
        self.used.extend(is_settled.then(|| (name.to_owned(), (stamp, sha256.clone()))));
        Ok(sha256)
    }

    /// Stores the hashes that were asked for, and forgets the others.
    pub fn save(self) {
        let Some(path) = self.file.filter(|_| self.used != self.stored) else { return };
        let replace = || {
            let folder = path.with_file_name("");
            std::fs::create_dir_all(&folder)?;
            let mut draft = tempfile::NamedTempFile::new_in(folder)?;
            draft.write_all(&serde_json::to_vec(&self.used)?)?;
            io::Result::Ok(draft.persist(&path).map(drop)?)
        };
        if let Err(error) = replace() {
            tracing::debug!(%error, "cannot store hashes, so the next run computes them again");
        }
    }
}

/// Whether a later write would give the file another time. Some file systems keep only whole seconds.
fn is_older_than_a_tick(seconds: i64, nanoseconds: i64) -> bool {
    let tick = if nanoseconds == 0 { Duration::from_secs(2) } else { Duration::from_millis(20) };
    let changed = SystemTime::UNIX_EPOCH + Duration::new(seconds.unsigned_abs(), nanoseconds as u32);
    changed.elapsed().is_ok_and(|age| age > tick)
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};

    use super::*;

    #[test]
    fn a_file_is_read_again_only_after_an_edit_even_one_that_keeps_its_size_and_time() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("data");
        let save = |text: &str| {
            fs::write(&path, text).unwrap();
            File::open(&path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
            let found = path.metadata().unwrap();
            while !is_older_than_a_tick(found.ctime(), found.ctime_nsec()) {
                std::thread::sleep(Duration::from_millis(10));
            }
        };
        let hash = |fresh: &str| {
            let mut cache = HashCache::open(Some(folder.path()), &path);
            let hash = cache.get("data", [&*path], || Ok(fresh.into())).unwrap();
            cache.save();
            hash
        };
        save("one");
        assert_eq!([hash("first"), hash("second")], ["first", "first"]);
        save("two");
        assert_eq!(hash("third"), "third");
    }
}
