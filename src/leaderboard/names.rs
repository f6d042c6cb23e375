//! Shortening a name, and telling whether a reader could take it for another.

use std::collections::HashSet;

use crate::domain::text;

/// The length of a name in the narrowest place that shows it.
const SHORT_CHARACTERS: usize = 80;
/// The length of the end that is kept, which holds a number such as `#2`.
const END_CHARACTERS: usize = 20;

/// Joins a text into one printable line, and cuts out its middle if it has more than `limit` characters.
pub fn shorten(whole: &str, limit: usize) -> String {
    let line = whole.split_whitespace().collect::<Vec<_>>().join(" ");
    let length = line.chars().count();
    if length <= limit.max(END_CHARACTERS) {
        return text::printable(&line);
    }
    let end: String = line.chars().skip(length - END_CHARACTERS).collect();
    text::printable(&(text::head(&line, limit.saturating_sub(END_CHARACTERS)) + &end))
}

/// Shortens the name of a task, an entrant or a folder to one printable line.
pub fn short_name(name: &str) -> String {
    shorten(name, SHORT_CHARACTERS)
}

/// The names that are in use, as a reader sees them.
#[derive(Default)]
pub struct Names(HashSet<String>);

impl Names {
    /// Takes a name, unless it reads like one that is in use.
    pub fn take(&mut self, name: &str) -> bool {
        let readings = [visible(&short_name(name)), short_name(&visible(name))];
        let is_free = readings.iter().all(|reading| !self.0.contains(reading));
        if is_free {
            self.0.extend(readings);
        }
        is_free
    }
}

/// Drops the differences that a reader cannot see, and those that escaping for CSV would undo.
fn visible(name: &str) -> String {
    text::as_read(name.replace("\\t", " ").trim_start_matches('\''))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_reads_like_another_is_not_free() {
        let long = |middle: &str| format!("{0}{middle}{0}", "a".repeat(100));
        let (first, second) = (long("1"), long("2"));
        for (taken, alike) in [
            ("a b", " a\u{a0} b\n"),
            ("ab", "a\u{200b}b\u{3164}"),
            ("\u{e9}", "e\u{301}"),
            ("alpha", "\u{430}lph\u{430}"),
            ("=a", "'=a"),
            ("a\tb", "a\\tb"),
            (first.as_str(), second.as_str()),
        ] {
            let mut names = Names::default();
            assert_eq!([taken, alike, &format!("{alike} #2")].map(|name| names.take(name)), [true, false, true]);
        }
    }
}
