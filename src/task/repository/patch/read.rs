//! Reads a git patch, which may be a stranger's. Each hunk must fit the seed exactly.

use std::iter::Peekable;

use super::encoding::{apply_delta, read_packed, unquote};
use super::{Fault, too_large};
use crate::domain::{Blob, Changes, FileMode, Repository, text};
use crate::task::repository::git::Objects;

const HEADER: &[u8] = b"diff --git ";
const MALFORMED: &str = "it is not a patch as `git diff --binary` writes one";

pub(super) fn changes(repository: &Repository, patch: &[u8], objects: &mut Objects) -> Result<Changes, Fault> {
    let patch = patch.strip_prefix(b"\xef\xbb\xbf").unwrap_or(patch);
    let mut lines = patch.split_inclusive(|byte| *byte == b'\n').peekable();
    let (mut changes, mut sections) = (Changes::new(), 0);
    let (mut bytes_left, mut files_left) = (Repository::MAX_CHANGED_BYTES, Repository::MAX_CHANGED_FILES);
    // What lies between the files, such as a commit's message, is skipped.
    while let Some(names) = lines.find_map(|line| line.strip_prefix(HEADER)) {
        sections += 1;
        let header = Header::read(bare(names), &mut lines).ok_or(MALFORMED)?;
        let [from, to] = [&header.from, &header.to].map(|name| name.strip_prefix(&repository.prefix));
        let fault = |why: &str| Fault::Invalid(format!("{} {why}", text::one_line(&header.to, 100)));
        let (from, to) = from.zip(to).ok_or_else(|| fault("lies outside the solution's folder"))?;
        let old = match repository.files.get(from) {
            _ if header.is_new => None,
            old => Some(old.ok_or_else(|| fault("is changed, but the seed lacks it"))?),
        };
        if header.is_deleted || header.is_rename {
            changes.entry(from.to_owned()).or_insert(None);
        }
        if header.is_deleted {
            continue;
        }
        files_left = files_left.checked_sub(1).ok_or("it changes too many files")?;
        let before = old.map(|old| objects.read(old)).transpose()?.unwrap_or_default();
        let after = match lines.next_if(|line| bare(line) == b"GIT binary patch") {
            Some(_) => binary(&before, &mut lines, bytes_left),
            None if lines.peek().is_some_and(|line| line.starts_with(b"Binary files ")) => {
                return Err(fault("is binary, and the patch lacks its contents; use `git diff --binary`"));
            }
            None => text_hunks(&before, &mut lines),
        };
        let after = after.ok_or_else(|| fault("has a hunk that does not fit the seed"))?;
        let left = bytes_left.checked_sub(after.len() as u64);
        bytes_left = left.ok_or_else(|| too_large("its changed files are", Repository::MAX_CHANGED_BYTES))?;
        let mode = header.mode.or(old.map(|old| old.mode)).ok_or(MALFORMED)?;
        if changes.insert(to.to_owned(), Some(Blob { mode, bytes: after.into() })).flatten().is_some() {
            return Err(fault("is changed twice"));
        }
    }
    if sections == 0 && !patch.trim_ascii().is_empty() { Err(MALFORMED.into()) } else { Ok(changes) }
}

/// The lines that come before a file's hunks.
#[derive(Default)]
struct Header {
    from: String,
    to: String,
    mode: Option<FileMode>,
    is_new: bool,
    is_deleted: bool,
    is_rename: bool,
}

impl Header {
    fn read<'a>(names: &[u8], lines: &mut Peekable<impl Iterator<Item = &'a [u8]>>) -> Option<Self> {
        // Unless other lines give them, the two names differ only in their first letter.
        let name =
            names.get(..names.len() / 2).and_then(unquote).and_then(|name| Some(name.split_once('/')?.1.to_owned()));
        let mut header =
            Self { from: name.clone().unwrap_or_default(), to: name.unwrap_or_default(), ..Self::default() };
        while let Some(line) = lines.peek().map(|line| bare(line)) {
            let after = |starts: &[&str]| starts.iter().find_map(|start| line.strip_prefix(start.as_bytes()));
            if let Some(mode) = after(&["new file mode ", "new mode "]) {
                header.mode = Some(str::from_utf8(mode).ok()?.parse().ok()?);
            } else if let Some(name) = after(&["rename from ", "copy from "]) {
                header.from = unquote(name)?;
            } else if let Some(name) = after(&["rename to ", "copy to "]) {
                header.to = unquote(name)?;
            } else if after(&[
                "deleted file mode ",
                "old mode ",
                "index ",
                "similarity ",
                "dissimilarity ",
                "--- ",
                "+++ ",
            ])
            .is_none()
            {
                break;
            }
            header.is_new |= line.starts_with(b"new file");
            header.is_deleted |= line.starts_with(b"deleted file");
            header.is_rename |= line.starts_with(b"rename");
            lines.next();
        }
        (!header.from.is_empty() && !header.to.is_empty()).then_some(header)
    }
}

fn binary<'a>(before: &[u8], lines: &mut impl Iterator<Item = &'a [u8]>, limit: u64) -> Option<Vec<u8>> {
    let (kind, size) = str::from_utf8(bare(lines.next()?)).ok()?.split_once(' ')?;
    let size = size.parse().ok().filter(|size| *size <= limit)?;
    let bytes = read_packed(lines.map(bare).take_while(|line| !line.is_empty()), size)?;
    match kind {
        "literal" => Some(bytes),
        "delta" => apply_delta(before, &bytes, limit),
        _ => None,
    }
}

fn text_hunks<'a>(before: &[u8], lines: &mut Peekable<impl Iterator<Item = &'a [u8]>>) -> Option<Vec<u8>> {
    let mut old = before.split_inclusive(|byte| *byte == b'\n');
    let (mut after, mut place) = (Vec::with_capacity(before.len()), 0);
    while let Some(heading) = lines.next_if(|line| line.starts_with(b"@@ -")) {
        let mut ranges = heading.split(|byte| *byte == b' ').skip(1).map(range);
        let ((start, mut old_left), (_, mut new_left)) = (ranges.next()??, ranges.next()??);
        // An empty range is named by the line before it.
        let start = start.checked_sub(usize::from(old_left > 0))?;
        for _ in 0..start.checked_sub(place)? {
            after.extend_from_slice(old.next()?);
        }
        place = start.checked_add(old_left)?;
        while old_left > 0 || new_left > 0 {
            // An editor may have stripped the space that stands for an unchanged empty line.
            let (sign, mut line) = match lines.next()? {
                b"\n" => (b' ', &b"\n"[..]),
                line => line.split_first().map(|(sign, line)| (*sign, line))?,
            };
            if lines.next_if(|line| line.starts_with(b"\\")).is_some() {
                line = line.strip_suffix(b"\n")?;
            }
            if sign != b'+' {
                old_left = old_left.checked_sub(1)?;
                old.next().filter(|old| *old == line && matches!(sign, b' ' | b'-'))?;
            }
            if sign != b'-' {
                new_left = new_left.checked_sub(1)?;
                after.extend_from_slice(line);
            }
        }
    }
    old.for_each(|line| after.extend_from_slice(line));
    Some(after)
}

/// Reads a hunk's range, such as `-12,3`.
fn range(word: &[u8]) -> Option<(usize, usize)> {
    let numbers = str::from_utf8(word.get(1..)?).ok()?;
    let (start, count) = numbers.split_once(',').unwrap_or((numbers, "1"));
    start.parse().ok().zip(count.parse().ok())
}

/// Returns a line without its end.
fn bare(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}
