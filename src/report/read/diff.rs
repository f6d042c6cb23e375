//! Finds what changed between two versions of a solution.

use std::time::Duration;

use similar::{ChangeTag, TextDiff};

use crate::domain::{Version, text, units};
use crate::report::model::{Diff, DiffLine, Shown};

const MAX_FILE_BYTES: usize = 1 << 20;
const MAX_LINE_CHARACTERS: usize = 300;
/// How long to search for the shortest diff of a file. After that the diff is still right, but may be longer.
const SEARCH_TIME: Duration = Duration::from_millis(100);

/// Returns the changes from `old` to `new`, cut at `max_lines` or at `max_characters`, whichever comes first.
pub fn between(old: Option<&Version>, new: &Version, max_lines: usize, max_characters: usize) -> Diff {
    let mut builder = Builder::new(max_lines, max_characters);
    for (name, [old, new]) in new.changes_since(old) {
        if !name.is_empty() {
            let change = match (old, new) {
                (None, _) => " (new)",
                (_, None) => " (removed)",
                (Some(old), Some(new)) if old.executable != new.executable => " (mode changed)",
                _ => "",
            };
            builder.push(DiffLine::Heading, format!("{}{change}", text::one_line(name, MAX_LINE_CHARACTERS)));
        }
        let [old, new] = [old, new].map(|file| file.map_or(&[][..], |file| &file.bytes));
        builder.add_file(old, new);
    }
    builder.diff
}

/// Returns the changes that a repository's version makes to the seed, cut in the same way.
pub fn of_patch(version: &Version, max_lines: usize, max_characters: usize) -> Diff {
    let (mut builder, mut is_in_hunk) = (Builder::new(max_lines, max_characters), false);
    for line in version.readable_patch().lines() {
        is_in_hunk = line.starts_with("@@") || (is_in_hunk && !line.starts_with("diff "));
        let (kind, line) = match line.split_at_checked(1).filter(|_| is_in_hunk) {
            Some(("+", rest)) => (DiffLine::Added, rest),
            Some(("-", rest)) => (DiffLine::Removed, rest),
            Some((" ", rest)) => (DiffLine::Unchanged, rest),
            None if ["index ", "--- ", "+++ "].iter().any(|start| line.starts_with(start)) => continue,
            _ => (DiffLine::Heading, line),
        };
        builder.push(kind, text::printable(&text::head(line, MAX_LINE_CHARACTERS)));
    }
    builder.diff
}

struct Builder {
    diff: Diff,
    max_lines: usize,
    characters_left: usize,
}

impl Builder {
    fn new(max_lines: usize, max_characters: usize) -> Self {
        let diff = Diff { added: 0, removed: 0, lines: Shown { items: Vec::new(), omitted: 0 } };
        Self { diff, max_lines, characters_left: max_characters }
    }

    fn add_file(&mut self, old: &[u8], new: &[u8]) {
        let texts = [old, new].map(|bytes| str::from_utf8(bytes).ok().filter(|_| bytes.len() <= MAX_FILE_BYTES));
        let [Some(old), Some(new)] = texts else {
            let [old, new] = [old, new].map(|bytes| units::show_size(bytes.len() as u64));
            self.push(DiffLine::Heading, format!("Not shown: a binary or large file, from {old} to {new}."));
            return;
        };
        let diff = TextDiff::configure().timeout(SEARCH_TIME).diff_lines(old, new);
        for hunk in diff.unified_diff().context_radius(2).iter_hunks() {
            self.push(DiffLine::Heading, hunk.header().to_string());
            for change in hunk.iter_changes() {
                let kind = match change.tag() {
                    ChangeTag::Insert => DiffLine::Added,
                    ChangeTag::Delete => DiffLine::Removed,
                    ChangeTag::Equal => DiffLine::Unchanged,
                };
                let line = text::head(change.value().trim_end_matches(['\r', '\n']), MAX_LINE_CHARACTERS);
                self.push(kind, text::printable(&line));
            }
        }
    }

    /// Counts a line, and keeps it if it and all lines before it are within the limits.
    fn push(&mut self, kind: DiffLine, line: String) {
        self.diff.added += usize::from(kind == DiffLine::Added);
        self.diff.removed += usize::from(kind == DiffLine::Removed);
        let (lines, characters) = (&mut self.diff.lines, line.chars().count());
        if lines.omitted == 0 && lines.items.len() < self.max_lines && characters <= self.characters_left {
            self.characters_left -= characters;
            lines.items.push((kind, line));
        } else {
            lines.omitted += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::VersionFile;

    #[test]
    fn a_cut_diff_still_counts_all_its_lines() {
        let (old, new) = (Version::of_file("a\n"), Version::of_file("0123456789\n".repeat(1000)));
        let diff = between(Some(&old), &new, 10, usize::MAX);
        assert_eq!((diff.added, diff.removed, diff.lines.items.len(), diff.lines.omitted), (1000, 1, 10, 992));
        // The header `@@ -1 +1,1000 @@` and the removed line take 17 characters.
        let diff = between(Some(&old), &new, usize::MAX, 50);
        assert_eq!((diff.added, diff.removed, diff.lines.items.len(), diff.lines.omitted), (1000, 1, 5, 997));
    }

    #[test]
    fn a_folder_names_the_files_that_changed() {
        let file = |name: &str, bytes: &'static [u8]| VersionFile {
            name: name.into(),
            executable: false,
            bytes: bytes.into(),
        };
        let old = Version::of_folder(vec![file("same", b"1"), file("gone", b"2")]);
        let new = Version::of_folder(vec![file("same", b"1"), file("blob", b"\xff")]);
        let lines: String =
            between(Some(&old), &new, 100, 1000).lines.items.into_iter().map(|(_, line)| line).collect();
        assert!(["gone (removed)", "blob (new)", "binary"].iter().all(|part| lines.contains(part)), "{lines}");
        assert!(!lines.contains("same"));
    }
}
