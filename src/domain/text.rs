//! Making other people's text short and safe to show.

/// Decodes a text file as UTF-8, or as the encoding that its byte order mark names. Gives `None` if it is malformed.
pub fn decode(bytes: &[u8]) -> Option<String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    (!is_malformed).then(|| text.into_owned())
}

/// Writes a number with its noun, which takes an `s` unless the number is 1: `1 trial`, `2 trials`.
pub fn count(number: impl std::fmt::Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// The first `limit` characters, with a mark if more followed.
pub fn head(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// The last `limit` characters, with a mark if more came before.
pub fn tail(text: &str, limit: usize) -> String {
    match text.char_indices().rev().nth(limit) {
        Some((start, dropped)) => format!("…{}", &text[start + dropped.len_utf8()..]),
        None => text.to_owned(),
    }
}

/// Spells out every character that could drive a terminal or reorder text. Newlines and tabs stay.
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

/// One printable line, cut after `limit` characters.
pub fn one_line(text: &str, limit: usize) -> String {
    let words: Vec<&str> = text.split_whitespace().take(limit + 1).collect();
    printable(&head(&words.join(" "), limit))
}

/// A name that is safe as one part of a path, and in a shell.
pub fn file_name(name: &str) -> String {
    let safe = |character: char| if character.is_alphanumeric() || "-_.".contains(character) { character } else { '_' };
    // One spelling, however the file that holds the name was saved.
    let name: String = unicode_normalization::UnicodeNormalization::nfc(name).map(safe).take(60).collect();
    if name.is_empty() || name.starts_with(['.', '-']) { format!("_{name}") } else { name }
}

/// Blanks out a secret. One so short that it could be ordinary text is left alone.
pub fn redact<'a>(bytes: &'a [u8], secret: &str) -> std::borrow::Cow<'a, [u8]> {
    let mut places = memchr::memmem::find_iter(bytes, secret).peekable();
    if secret.len() < 8 || places.peek().is_none() {
        return bytes.into();
    }
    let (mut clean, mut done) = (Vec::with_capacity(bytes.len()), 0);
    for place in places {
        clean.extend_from_slice(&bytes[done..place]);
        clean.extend_from_slice(b"[token]");
        done = place + secret.len();
    }
    clean.extend_from_slice(&bytes[done..]);
    clean.into()
}

/// The known word that `word` is most likely a slip for.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    known
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&word, candidate), candidate))
        .filter(|(likeness, _)| *likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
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
    fn terminal_escapes_become_text() {
        assert_eq!(printable("a\x1b[2J\r\u{202e}\n"), "a\\u{1b}[2J\\r\\u{202e}\n");
        assert_eq!(one_line(" a\n\n b\x07 c", 4), "a b\\u{7}…");
    }

    #[test]
    fn a_file_name_has_one_spelling() {
        assert_eq!(file_name("gro\u{308}b/er"), "gr\u{f6}b_er");
    }

    #[test]
    fn a_slip_finds_its_neighbour() {
        assert_eq!(nearest("timout", ["metric", "timeout"]), Some("timeout"));
        assert_eq!(nearest("zzz", ["metric", "timeout"]), None);
    }
}
