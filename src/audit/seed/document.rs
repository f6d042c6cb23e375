//! Divides a text into numbers and lists, and writes it again with those edited. It reads JSON, tables, and lines such
//! as `time: 0.3`.

mod parse;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::ops::Range;

use crate::audit::probe::{Change, Columns, Edit};
use crate::audit::recording::Part;

pub struct Document {
    segments: Vec<Segment>,
}

enum Segment {
    Fixed(String),
    /// A number that states the length of the next list, and so follows it.
    Count,
    Number {
        path: Vec<String>,
        text: String,
    },
    List {
        path: Vec<String>,
        items: Vec<String>,
        separator: String,
    },
}

impl Document {
    pub fn parse(text: &str) -> Self {
        Self { segments: parse::segments(text) }
    }

    pub fn parts(&self, entry: &str) -> Vec<Part> {
        let part = |segment: &Segment| match segment {
            Segment::Fixed(_) | Segment::Count => None,
            Segment::Number { path, text } => {
                let list = described(entry, path, std::slice::from_ref(text));
                Some(Part { number: text.parse().ok().filter(|number: &f64| number.is_finite()), length: None, ..list })
            }
            Segment::List { path, items, .. } => Some(described(entry, path, items)),
        };
        self.segments.iter().filter_map(part).collect()
    }

    pub fn edited(&self, edits: &[&Edit]) -> String {
        let items = |path: &[String], items: &[String]| {
            edits.iter().filter(|edit| edit.path == path).fold(items.to_vec(), |items, edit| changed(items, edit))
        };
        // A count comes before its list, so the text is put together from the end.
        let (mut pieces, mut length) = (Vec::new(), 0);
        for segment in self.segments.iter().rev() {
            pieces.push(match segment {
                Segment::Fixed(text) => text.clone(),
                Segment::Count => length.to_string(),
                Segment::Number { path, text } => items(path, std::slice::from_ref(text)).concat(),
                Segment::List { path, items: old, separator } => {
                    let new = items(path, old);
                    length = new.len();
                    new.join(separator)
                }
            });
        }
        pieces.into_iter().rev().collect()
    }
}

/// Returns where the numbers in a text are. Digits within a word or within quotes are none.
fn number_spans(text: &str) -> Vec<Range<usize>> {
    let is_in_token = |letter: char| letter.is_alphanumeric() || "+-._".contains(letter);
    let (mut spans, mut start, mut is_quoted) = (Vec::new(), 0, false);
    for (at, letter) in text.char_indices().chain([(text.len(), ' ')]).filter(|(_, letter)| !is_in_token(*letter)) {
        // A time may have its unit attached.
        let token = text[start..at].trim_end_matches(['s', 'm', 'u', 'n', '.']);
        if !is_quoted && token.contains(|letter: char| letter.is_ascii_digit()) && token.parse::<f64>().is_ok() {
            spans.push(start..start + token.len());
        }
        is_quoted ^= letter == '"' && !text[..at].ends_with('\\');
        start = at + letter.len_utf8();
    }
    spans
}

fn is_whole(number: &str) -> bool {
    !number.contains(['.', 'e', 'E'])
}

fn described(entry: &str, path: &[String], items: &[String]) -> Part {
    let rows: Vec<Vec<&str>> =
        items.iter().map(|item| number_spans(item).into_iter().map(|span| &item[span]).collect()).collect();
    let numbers: Vec<f64> = rows.iter().flatten().flat_map(|number| number.parse()).collect();
    let (is_whole, length) = (rows.iter().flatten().all(|number| is_whole(number)), items.len());
    let width = rows.first().map(Vec::len).filter(|width| rows.iter().all(|row| row.len() == *width));
    let is_flat = width == Some(1) && length > 1;
    let totals = [numbers.iter().sum::<f64>(), numbers.iter().map(|number| number * number).sum()];
    let are_all_different = items.iter().collect::<HashSet<_>>().len() == length;
    Part {
        entry: entry.to_owned(),
        path: path.to_vec(),
        length: Some(length),
        width: width.filter(|width| *width > 1).unwrap_or(0),
        has_numbers: !numbers.is_empty(),
        is_whole,
        is_zero: numbers.iter().all(|number| *number == 0.0),
        is_distinct: is_whole
            && are_all_different
            && length > 1
            && (is_flat || items.iter().all(|it| !it.contains(' '))),
        is_permutation: is_flat && is_whole && is_permutation(numbers),
        is_normalised: is_flat && !is_whole && totals.iter().any(|total| (total - 1.0).abs() < 1e-9),
        ..Part::default()
    }
}

fn is_permutation(mut numbers: Vec<f64>) -> bool {
    // A tour may end where it began.
    if numbers.first() == numbers.last() {
        numbers.pop();
    }
    numbers.sort_by(f64::total_cmp);
    numbers.len() > 3 && [0.0, 1.0].contains(&numbers[0]) && numbers.windows(2).all(|pair| pair[1] - pair[0] == 1.0)
}

fn changed(items: Vec<String>, edit: &Edit) -> Vec<String> {
    let size = items.len();
    let renumber = |skipped: usize, new: &dyn Fn(f64) -> f64| {
        let item = |(at, item): (usize, &String)| {
            if at < skipped { item.clone() } else { renumbered(item, edit.columns, new) }
        };
        items.iter().enumerate().map(item).collect()
    };
    let indices: Vec<usize> = match edit.change {
        _ if size == 0 => Vec::new(),
        Change::Fill(number) => return renumber(0, &|_| number),
        Change::FillRest(number) => return renumber(1, &|_| number),
        Change::Scale(factor) => return renumber(0, &|old| old * factor),
        Change::Head(count) => (0..count.min(size)).collect(),
        Change::Tail(count) => (size.saturating_sub(count)..size).collect(),
        Change::Spread(count) => {
            (0..count.min(size)).map(|at| at * (size - 1) / (count.min(size) - 1).max(1)).collect()
        }
        Change::Half => (0..size.div_ceil(2)).collect(),
        Change::Repeat(times) => (0..size * times).map(|at| at % size).collect(),
        Change::AllFirst => vec![0; size],
        Change::AllLast => vec![size - 1; size],
    };
    indices.into_iter().map(|at| items[at].clone()).collect()
}

fn renumbered(item: &str, columns: Columns, new: &dyn Fn(f64) -> f64) -> String {
    let (mut text, spans) = (item.to_owned(), number_spans(item));
    for (from_end, span) in spans.into_iter().rev().enumerate() {
        let old = &item[span.clone()];
        if columns == Columns::All || (columns == Columns::Last) == (from_end == 0) {
            text.replace_range(span, &written(new(old.parse().unwrap_or(0.0)), is_whole(old)));
        }
    }
    text
}

/// Writes a number so that Python, its JSON reader and C's `strtod` all read it.
fn written(number: f64, is_whole: bool) -> String {
    match number {
        _ if number.is_nan() => "NaN".into(),
        f64::INFINITY => "Infinity".into(),
        f64::NEG_INFINITY => "-Infinity".into(),
        _ if is_whole => format!("{}", number.trunc() + 0.0),
        _ if number.abs() >= 1e16 => format!("{number:e}"),
        _ if number.fract() == 0.0 => format!("{number:.1}"),
        _ => number.to_string(),
    }
}
