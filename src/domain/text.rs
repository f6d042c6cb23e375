//! Helpers for text: decoding it, shortening it, and making untrusted text safe to show.

use std::path::Path;

use super::error::{Error, Result};

/// Decodes a text file as UTF-8, or as the encoding that its byte order mark names. Gives `None` if it is malformed.
pub fn decode(bytes: &[u8]) -> Option<String> {
    let (text, is_malformed) = decode_marked(bytes);
    (!is_malformed).then(|| text.into_owned())
}

/// Decodes as [`decode`] does, but replaces what is malformed.
pub fn decode_lossy(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    decode_marked(bytes).0
}

fn decode_marked(bytes: &[u8]) -> (std::borrow::Cow<'_, str>, bool) {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    (text, is_malformed)
}

/// Decodes `bytes`, the contents of the file at `path`, with [`decode`]. The error names the file and the line.
///
/// A NUL is refused too: it is valid UTF-8, but it means that the file is binary, or UTF-16 with no byte order mark.
pub fn decode_file(path: &Path, bytes: &[u8]) -> Result<String> {
    let refuse = |valid_start: &str, why: &str| {
        let line = 1 + valid_start.matches('\n').count();
        Error::usage(format!("{}:{line}: {why}", printable(&path.to_string_lossy())))
            .with_mend("save the file as UTF-8")
    };
    let text = decode(bytes).ok_or_else(|| {
        let valid_start = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        refuse(valid_start, "this is neither UTF-8, nor UTF-16 with a byte order mark")
    })?;
    match text.split_once('\0') {
        Some((start, _)) => {
            Err(refuse(start, "this has a NUL byte, so it is binary, or UTF-16 with no byte order mark"))
        }
        None => Ok(text),
    }
}

/// Writes a number with its noun, which takes an `s` unless the number is 1: `1 trial`, `2 trials`.
pub fn count(number: impl std::fmt::Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// Lists the first few of `names` on one line, and counts the rest.
pub fn some_names(names: &[String]) -> String {
    const SHOWN: usize = 10;
    let shown = names.iter().take(SHOWN).map(|name| one_line(name, 120));
    let rest = (names.len() > SHOWN).then(|| format!("and {} more", names.len() - SHOWN));
    shown.chain(rest).collect::<Vec<_>>().join(", ")
}

/// Returns the first `limit` characters, with an ellipsis if more followed.
pub fn head(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Returns the last `limit` characters, with an ellipsis if more came before.
pub fn tail(text: &str, limit: usize) -> String {
    match text.char_indices().rev().nth(limit) {
        Some((start, dropped)) => format!("…{}", &text[start + dropped.len_utf8()..]),
        None => text.to_owned(),
    }
}

/// Escapes every character that could control a terminal or reorder text. Newlines and tabs stay.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || (character.is_control() && !matches!(character, '\n' | '\t')) {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

/// Joins `text` into one printable line, and cuts it after `limit` characters.
pub fn one_line(text: &str, limit: usize) -> String {
    let words: Vec<&str> = text.split_whitespace().take(limit + 1).collect();
    printable(&head(&words.join(" "), limit))
}

/// Returns what is left of a name for a reader, who sees neither its spacing, its invisible characters, nor which of
/// several similar characters it has. Names that give the same result read alike.
pub fn as_read(name: &str) -> String {
    // These are Unicode's default ignorable code points, and the blank Braille pattern.
    let is_invisible = |character: char| {
        matches!(u32::from(character), 0xad | 0x34f | 0x61c | 0x115f | 0x1160 | 0x17b4 | 0x17b5 | 0x180b..=0x180f
            | 0x200b..=0x200f | 0x202a..=0x202e | 0x2060..=0x206f | 0x2800 | 0x3164 | 0xfe00..=0xfe0f | 0xfeff | 0xffa0
            | 0xfff0..=0xfffb | 0x1bca0..=0x1bca3 | 0x1d173..=0x1d17a | 0xe0000..=0xe0fff)
    };
    let visible = name.chars().filter(|character| !character.is_whitespace() && !is_invisible(*character));
    let mut read = String::new();
    for character in unicode_normalization::UnicodeNormalization::nfkd(visible) {
        // Unicode's skeleton would also take `m` for `rn`, which readers tell apart.
        match character.is_ascii() {
            true => read.push(character),
            false => read.extend(unicode_security::skeleton(character.encode_utf8(&mut [0; 4]))),
        }
    }
    read
}

/// Turns `name` into one that is safe as a path component, and in a shell. It has at most 241 bytes.
pub fn file_name(name: &str) -> String {
    let safe = |character: char| if character.is_alphanumeric() || "-_.".contains(character) { character } else { '_' };
    // Normalising gives one spelling, however the file that holds the name was saved.
    let name: String = unicode_normalization::UnicodeNormalization::nfc(name).map(safe).take(60).collect();
    if name.is_empty() || name.starts_with(['.', '-']) { format!("_{name}") } else { name }
}

/// Replaces each occurrence of `secret` with `[token]`. A secret so short that it could be ordinary text is left alone.
pub fn redact<'a>(bytes: &'a [u8], secret: &str) -> std::borrow::Cow<'a, [u8]> {
    let mut offsets = memchr::memmem::find_iter(bytes, secret).peekable();
    if secret.len() < 8 || offsets.peek().is_none() {
        return bytes.into();
    }
    let (mut clean, mut done) = (Vec::with_capacity(bytes.len()), 0);
    for offset in offsets {
        clean.extend_from_slice(&bytes[done..offset]);
        clean.extend_from_slice(b"[token]");
        done = offset + secret.len();
    }
    clean.extend_from_slice(&bytes[done..]);
    clean.into()
}

/// Returns the known word of which `word` is most likely a misspelling.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    known
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&word, candidate), candidate))
        .filter(|(similarity, _)| *similarity > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// Whether the file at the path `name` is the Python module `module`, or lies in the package of that name.
pub fn is_python_module(name: &str, module: &str) -> bool {
    name.strip_suffix(".py").is_some_and(|stem| stem.split('/').any(|part| part == module))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuts_fall_between_characters_and_are_marked() {
        assert_eq!(head("äöü", 2), "äö…");
        assert_eq!(head("äöü", 3), "äöü");
        assert_eq!(tail("äöü", 2), "…öü");
        assert_eq!(tail("äöü", 3), "äöü");
    }

    #[test]
    fn a_file_is_decoded_by_its_byte_order_mark_or_refused_with_its_line() {
        let decoded = |bytes: &[u8]| decode_file(Path::new("f"), bytes).map_err(|error| error.cause().to_owned());
        for bytes in [&b"a\xc3\xa9"[..], b"\xef\xbb\xbfa\xc3\xa9", b"\xff\xfea\0\xe9\0", b"\xfe\xff\0a\0\xe9"] {
            assert_eq!(decoded(bytes).as_deref(), Ok("aé"));
        }
        assert!(decoded(b"a\ncaf\xe9\n").unwrap_err().starts_with("f:2: this is neither UTF-8"));
        for bytes in [b"a\0b\0", b"\0a\0b"] {
            assert!(decoded(bytes).unwrap_err().ends_with("UTF-16 with no byte order mark"));
        }
    }

    #[test]
    fn terminal_escapes_become_text() {
        assert_eq!(printable("a\x1b[2J\r\u{202e}\n"), "a\\u{1b}[2J\\r\\u{202e}\n");
        assert_eq!(one_line(" a\n\n b\x07 c", 4), "a b\\u{7}…");
    }

    #[test]
    fn a_file_name_has_one_spelling() {
        assert_eq!(file_name("gro\u{308}b/er"), "gr\u{f6}b_er");
    }

    #[test]
    fn a_misspelling_finds_the_nearest_word() {
        assert_eq!(nearest("timout", ["metric", "timeout"]), Some("timeout"));
        assert_eq!(nearest("zzz", ["metric", "timeout"]), None);
    }
}
