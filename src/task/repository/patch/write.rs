//! Writes changes as a git patch.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{self, Write};
use std::time::{Duration, Instant};

use similar::{Algorithm, ChangeTag, DiffOp, DiffTag, capture_diff_slices_deadline, group_diff_ops};

use super::encoding::{quote, write_delta, write_packed};
use super::{Fault, too_large};
use crate::domain::{Blob, Changes, Error, FileMode, Repository, Tracked, Version};
use crate::task::repository::git::Objects;

const CONTEXT_LINES: usize = 3;
/// How long to search for the shortest diffs of one version. After that they are still right, but may be longer.
const SEARCH_TIME: Duration = Duration::from_secs(2);
/// A larger deleted file, or a longer diff, is written in the binary form if that is much shorter.
const MAX_QUOTED_BYTES: usize = 64 << 10;

pub(super) fn patch(repository: &Repository, changes: &Changes, objects: &mut Objects) -> Result<Vec<u8>, Fault> {
    let mut writer = Writer { repository, objects, out: Vec::new(), deadline: Instant::now() + SEARCH_TIME };
    let renames = renames(repository, changes);
    let moved: BTreeSet<&str> = renames.values().copied().collect();
    for (name, new) in changes.iter().filter(|(name, _)| !moved.contains(name.as_str())) {
        let written = match (repository.files.get(name), new.as_ref(), renames.get(name.as_str())) {
            (_, _, Some(from)) => writer.rename(from, name),
            // Git has no form for a file that becomes a link, or the reverse.
            (Some(old), Some(new), _) if (old.mode == FileMode::Link) != (new.mode == FileMode::Link) => {
                writer.file(name, Some(old), None).and_then(|()| writer.file(name, None, Some(new)))
            }
            (None, None, _) => Ok(()),
            (old, new, _) => writer.file(name, old, new),
        };
        written.map_err(|error| error.downcast().unwrap_or_else(|error| Error::environment(error.to_string())))?;
        if writer.out.len() as u64 > Version::MAX_BYTES {
            return Err(too_large("its patch is", Version::MAX_BYTES));
        }
    }
    Ok(writer.out)
}

/// Pairs each new file with a deleted one of the same mode and contents, if there is one.
fn renames<'a>(repository: &Repository, changes: &'a Changes) -> HashMap<&'a str, &'a str> {
    let mut deleted = BTreeMap::<_, Vec<&str>>::new();
    for (name, _) in changes.iter().rev().filter(|(_, new)| new.is_none()) {
        if let Some(old) = repository.files.get(name) {
            deleted.entry((old.mode, old.id.clone())).or_default().push(name);
        }
    }
    let added = changes.iter().filter(|(name, _)| !repository.files.contains_key(*name));
    let pair = |(name, new): (&'a String, &Option<Blob>)| {
        let new = new.as_ref().filter(|_| !deleted.is_empty())?;
        Some((name.as_str(), deleted.get_mut(&(new.mode, repository.object_id(&new.bytes)))?.pop()?))
    };
    added.filter_map(pair).collect()
}

struct Writer<'a> {
    repository: &'a Repository,
    objects: &'a mut Objects,
    out: Vec<u8>,
    deadline: Instant,
}

impl Writer<'_> {
    /// Spells a name from the top of the repository, as `git apply` wants it in any folder.
    fn path(&self, side: &str, name: &str) -> String {
        quote(&format!("{side}{}{name}", self.repository.prefix))
    }

    fn rename(&mut self, from: &str, to: &str) -> io::Result<()> {
        let [a, b, from, to] =
            [("a/", from), ("b/", to), ("", from), ("", to)].map(|(side, name)| self.path(side, name));
        writeln!(self.out, "diff --git {a} {b}\nsimilarity index 100%\nrename from {from}\nrename to {to}")
    }

    fn file(&mut self, name: &str, old: Option<&Tracked>, new: Option<&Blob>) -> io::Result<()> {
        let absent = "0".repeat(self.repository.base.commit.len());
        let old_id = old.map_or(absent.clone(), |old| old.id.clone());
        let new_id = new.map_or(absent, |new| self.repository.object_id(&new.bytes));
        let (modes, kept_mode) = match (old.map(|old| old.mode), new.map(|new| new.mode)) {
            (None, Some(mode)) => (format!("new file mode {mode}\n"), String::new()),
            (Some(mode), None) => (format!("deleted file mode {mode}\n"), String::new()),
            (Some(old), Some(new)) if old != new => (format!("old mode {old}\nnew mode {new}\n"), String::new()),
            (Some(mode), _) if old_id != new_id => (String::new(), format!(" {mode}")),
            _ => return Ok(()),
        };
        let [a, b] = ["a/", "b/"].map(|side| self.path(side, name));
        write!(self.out, "diff --git {a} {b}\n{modes}")?;
        if old_id == new_id {
            return Ok(());
        }
        writeln!(self.out, "index {old_id}..{new_id}{kept_mode}")?;
        if new.is_none() && old.is_some_and(|old| old.size > MAX_QUOTED_BYTES as u64) {
            return self.binary(&[], &[]);
        }
        let before = old.map(|old| self.objects.read(old)).transpose().map_err(io::Error::other)?.unwrap_or_default();
        let after = new.map_or(&[][..], |new| &new.bytes);
        if [&before[..], after].iter().any(|bytes| memchr::memchr(0, bytes).is_some()) {
            return self.binary(&before, after);
        }
        let hunks = hunks(&before, after, self.deadline)?;
        // A small edit to a very long line quotes all of that line, twice.
        if hunks.len() > MAX_QUOTED_BYTES && old.is_some() && write_delta(&before, after).len() < hunks.len() / 16 {
            return self.binary(&before, after);
        }
        if !hunks.is_empty() {
            writeln!(self.out, "--- {}\n+++ {}", old.map_or("/dev/null", |_| &a), new.map_or("/dev/null", |_| &b))?;
        }
        self.out.write_all(&hunks)
    }

    fn binary(&mut self, before: &[u8], after: &[u8]) -> io::Result<()> {
        writeln!(self.out, "GIT binary patch")?;
        match (!before.is_empty()).then(|| write_delta(before, after)).filter(|delta| delta.len() < after.len()) {
            Some(delta) => write_packed(&mut self.out, "delta", &delta),
            None => write_packed(&mut self.out, "literal", after),
        }
    }
}

fn hunks(before: &[u8], after: &[u8], deadline: Instant) -> io::Result<Vec<u8>> {
    let [old, new] = [before, after].map(|bytes| bytes.split_inclusive(|byte| *byte == b'\n').collect::<Vec<_>>());
    let mut out = Vec::new();
    let edits = capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(deadline));
    // Only the edits' lengths are used, since git needs places that follow each other exactly.
    let (mut old_at, mut new_at, mut counted) = (0, 0, Vec::new());
    for edit in edits {
        let (old_len, new_len) = (edit.old_range().len(), edit.new_range().len());
        counted.push(match edit.tag() {
            DiffTag::Equal => DiffOp::Equal { old_index: old_at, new_index: new_at, len: old_len },
            _ => DiffOp::Replace { old_index: old_at, old_len, new_index: new_at, new_len },
        });
        (old_at, new_at) = (old_at + old_len, new_at + new_len);
    }
    for group in group_diff_ops(counted, CONTEXT_LINES) {
        let (start, new_start) = group.first().map_or((0, 0), |edit| (edit.old_range().start, edit.new_range().start));
        let old_count: usize = group.iter().map(|edit| edit.old_range().len()).sum();
        let new_count: usize = group.iter().map(|edit| edit.new_range().len()).sum();
        // An empty range is named by the line before it.
        let range = |start: usize, count: usize| format!("{},{count}", start + usize::from(count > 0));
        writeln!(out, "@@ -{} +{} @@", range(start, old_count), range(new_start, new_count))?;
        for edit in &group {
            let (removed, added) = (&old[edit.old_range()], &new[edit.new_range()]);
            let sides = match edit.tag() {
                DiffTag::Equal => [(ChangeTag::Equal, removed), (ChangeTag::Insert, &[])],
                _ => [(ChangeTag::Delete, removed), (ChangeTag::Insert, added)],
            };
            for (tag, line) in sides.iter().flat_map(|(tag, lines)| lines.iter().map(move |line| (tag, line))) {
                write!(out, "{tag}")?;
                out.extend_from_slice(line);
                if !line.ends_with(b"\n") {
                    out.extend(b"\n\\ No newline at end of file\n");
                }
            }
        }
    }
    Ok(out)
}
