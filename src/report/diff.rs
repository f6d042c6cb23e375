//! What changed between two versions of a solution.

use std::time::Duration;

use maud::{Markup, html};
use similar::{ChangeTag, TextDiff};

use super::words;
use crate::domain::{Version, text, units};

const MAX_FILE_BYTES: usize = 1 << 20;
const MAX_LINE_CHARACTERS: usize = 300;
/// After this the diff is still right, but no longer the shortest.
const PATIENCE: Duration = Duration::from_millis(100);
const MARKUP_BYTES: usize = 16;

enum Line {
    Note(String),
    Change(ChangeTag, String),
}

#[derive(Default)]
pub struct Diff {
    pub added: usize,
    pub removed: usize,
    lines: Vec<Line>,
    left_out: usize,
    room: usize,
}

impl Diff {
    /// Keeps about `room` bytes of it.
    pub fn between(old: Option<&Version>, new: &Version, room: usize) -> Self {
        let mut diff = Self { room, ..Self::default() };
        for (name, [old, new]) in new.changes_since(old) {
            if !name.is_empty() {
                let how = match (old, new) {
                    (None, _) => " (new)",
                    (_, None) => " (removed)",
                    (Some(old), Some(new)) if old.executable != new.executable => " (mode changed)",
                    _ => "",
                };
                diff.push(Line::Note(format!("{}{how}", text::one_line(name, MAX_LINE_CHARACTERS))));
            }
            let [old, new] = [old, new].map(|file| file.map_or(&[][..], |file| &file.bytes));
            diff.add_file(old, new);
        }
        diff
    }

    fn add_file(&mut self, old: &[u8], new: &[u8]) {
        let texts = [old, new].map(|bytes| str::from_utf8(bytes).ok().filter(|_| bytes.len() <= MAX_FILE_BYTES));
        let [Some(old), Some(new)] = texts else {
            let [old, new] = [old, new].map(|bytes| units::show_size(bytes.len() as u64));
            return self.push(Line::Note(format!("Not shown: a binary or large file, from {old} to {new}.")));
        };
        let diff = TextDiff::configure().timeout(PATIENCE).diff_lines(old, new);
        for hunk in diff.unified_diff().context_radius(2).iter_hunks() {
            self.push(Line::Note(hunk.header().to_string()));
            for change in hunk.iter_changes() {
                self.added += usize::from(change.tag() == ChangeTag::Insert);
                self.removed += usize::from(change.tag() == ChangeTag::Delete);
                let line = text::head(change.value().trim_end_matches(['\r', '\n']), MAX_LINE_CHARACTERS);
                self.push(Line::Change(change.tag(), text::printable(&line)));
            }
        }
    }

    fn push(&mut self, line: Line) {
        let (Line::Note(words) | Line::Change(_, words)) = &line;
        match self.room.checked_sub(html! { (words) }.0.len() + MARKUP_BYTES).filter(|_| self.left_out == 0) {
            Some(room) => {
                self.room = room;
                self.lines.push(line);
            }
            None => self.left_out += 1,
        }
    }

    pub fn markup(&self) -> Markup {
        html! {
            @if !self.lines.is_empty() {
                pre.diff {
                    @for line in &self.lines {
                        @match line {
                            Line::Note(words) => b { (words) "\n" },
                            Line::Change(ChangeTag::Insert, words) => ins { "+" (words) "\n" },
                            Line::Change(ChangeTag::Delete, words) => del { "-" (words) "\n" },
                            Line::Change(ChangeTag::Equal, words) => { " " (words) "\n" },
                        }
                    }
                }
            }
            @if self.left_out > 0 { (words::cut(&words::count(self.left_out, "more line"))) }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::VersionFile;

    #[test]
    fn a_cut_diff_counts_all_its_lines_and_says_so() {
        let diff = Diff::between(Some(&Version::of_file("a\n")), &Version::of_file("<\n".repeat(1000)), 500);
        let markup = diff.markup().0;
        assert_eq!((diff.added, diff.removed), (1000, 1));
        assert!(markup.len() < 600 && markup.contains("more lines") && markup.contains("+&lt;"), "{markup}");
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
        let markup = Diff::between(Some(&old), &new, 1000).markup().0;
        assert!(["gone (removed)", "blob (new)", "binary"].iter().all(|words| markup.contains(words)), "{markup}");
        assert!(!markup.contains("same"));
    }
}
