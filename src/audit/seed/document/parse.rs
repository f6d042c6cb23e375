//! Finds the numbers and the lists in a text.

use serde_json::Value;

use super::{Segment, number_spans};

/// An object with more keys than this is a list of items, and not a record of fields.
const MAX_FIELDS: usize = 12;
const MAX_DEPTH: usize = 3;
/// A line that states more numbers than this after its label is a list.
const MAX_LABELLED: usize = 2;
/// A run of more digits than this is a string of them, and not a number.
const MAX_DIGITS: usize = 15;

pub(super) fn segments(text: &str) -> Vec<Segment> {
    let mut segments = Segments::default();
    match serde_json::from_str::<Value>(text) {
        Ok(value @ (Value::Array(_) | Value::Object(_))) => {
            segments.json(&value, &[]);
            segments.fixed(&text[text.trim_end().len()..]);
        }
        _ => segments.lines(text),
    }
    segments.0
}

#[derive(Default)]
struct Segments(Vec<Segment>);

impl Segments {
    fn fixed(&mut self, text: &str) {
        self.0.push(Segment::Fixed(text.to_owned()));
    }

    /// Returns a path that no earlier part has. The first part needs no name.
    fn path(&self, label: Option<&str>) -> Vec<String> {
        let paths = self.0.iter().filter_map(|segment| match segment {
            Segment::Number { path, .. } | Segment::List { path, .. } => Some(path),
            _ => None,
        });
        let earlier = paths
            .filter(|path| path.last().map(String::as_str).filter(|last| last.parse::<usize>().is_err()) == label)
            .count();
        (earlier > 0).then(|| earlier.to_string()).into_iter().chain(label.map(Into::into)).collect()
    }

    fn json(&mut self, value: &Value, path: &[String]) {
        let list = |items: Vec<String>| Segment::List { path: path.to_vec(), items, separator: ", ".into() };
        let is_nested = |value: &&Value| value.is_array() || value.is_object();
        let is_mixed =
            |items: &[Value]| items.len() <= 4 && (1..items.len()).contains(&items.iter().filter(is_nested).count());
        let (brackets, fields): (_, Vec<_>) = match value {
            Value::Number(number) => {
                return self.0.push(Segment::Number { path: path.to_vec(), text: number.to_string() });
            }
            Value::Object(fields) => (["{", "}"], fields.iter().map(|(key, value)| (key.clone(), value)).collect()),
            Value::Array(items) => {
                (["[", "]"], items.iter().enumerate().map(|(at, item)| (at.to_string(), item)).collect())
            }
            _ => return self.fixed(&value.to_string()),
        };
        let prefix = |key: &str| if value.is_object() { format!("{}: ", Value::from(key)) } else { String::new() };
        let is_record = match value {
            Value::Array(items) => is_mixed(items),
            _ => fields.len() <= MAX_FIELDS && fields.iter().all(|(key, _)| key.parse::<f64>().is_err()),
        };
        self.fixed(brackets[0]);
        if is_record && path.len() < MAX_DEPTH {
            for (at, (key, field)) in fields.into_iter().enumerate() {
                self.fixed(&format!("{}{}", if at > 0 { ", " } else { "" }, prefix(&key)));
                self.json(field, &[path, &[key]].concat());
            }
        } else {
            self.0.push(list(fields.into_iter().map(|(key, item)| format!("{}{item}", prefix(&key))).collect()));
        }
        self.fixed(brackets[1]);
    }

    fn lines(&mut self, text: &str) {
        let ending = if text.contains("\r\n") { "\r\n" } else { "\n" };
        let lines: Vec<&str> = text.trim_end().lines().collect();
        if number_spans(text).is_empty() && lines.len() > 1 {
            self.list(None, &lines, ending);
        } else {
            let widths: Vec<_> = lines.iter().map(|line| number_spans(line).len()).collect();
            let is_row = |at: usize| widths[at] > 0 && label(lines[at]).is_none();
            // One number above or below wider rows says something about them.
            let is_apart = |at: usize| {
                let neighbour = if at == 0 { 1 } else { at - 1 };
                let is_count = at == 0 && lines[0].trim().parse() == Ok(lines.len() - 1) && lines.len() > 2;
                let is_at_end = at == 0 || at + 1 == lines.len();
                is_at_end && widths[at] == 1 && (is_count || widths.get(neighbour).is_some_and(|width| *width > 1))
            };
            let mut at = 0;
            while at < lines.len() {
                let rows = (at..lines.len()).take_while(|at| is_row(*at) && !is_apart(*at)).count();
                let name = label(lines[at]).filter(|_| widths[at] > 0);
                let alike = lines[at..].iter().take_while(|line| name.is_some() && label(line) == name).count();
                let count = rows.max(alike).max(1);
                self.fixed(if at > 0 { ending } else { "" });
                match () {
                    // A text with very many sections is left as it is past these.
                    () if self.0.len() > 1000 => self.fixed(&lines[at..at + count].join(ending)),
                    () if count > 1 => self.list(name, &lines[at..at + count], ending),
                    () => self.line(lines[at], lines.len() == 1),
                }
                at += count;
            }
            self.mark_count();
        }
        self.fixed(&text[text.trim_end().len()..]);
    }

    fn line(&mut self, line: &str, is_only: bool) {
        let (spans, name) = (number_spans(line), label(line));
        let is_string = |word: &str| !word.contains([' ', '\t', ',']) && !word.contains('.') && word.len() > MAX_DIGITS;
        if line.starts_with('{')
            && let Ok(value) = serde_json::from_str::<Value>(line)
        {
            let path = self.path(Some("json"));
            self.json(&value, &path);
        } else if is_only && (spans.is_empty() || is_string(line)) {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                [word] => self.list(None, &word.split_inclusive(|_| true).collect::<Vec<_>>(), ""),
                ref words => self.list(None, words, " "),
            }
        } else if let [first, second, ..] = &spans[..]
            && let Some(last) = spans.last()
            && let separator = &line[first.end..second.start]
            && !separator.contains(char::is_alphabetic)
            && (name.is_none() || spans.len() > MAX_LABELLED)
        {
            self.fixed(&line[..first.start]);
            self.list(name, &spans.iter().map(|span| &line[span.clone()]).collect::<Vec<_>>(), separator);
            self.fixed(&line[last.end..]);
        } else {
            let mut end = 0;
            for span in spans {
                let before = &line[end..span.start];
                let word = before
                    .split(|letter: char| !letter.is_alphabetic() && letter != '_')
                    .rfind(|word| !word.is_empty());
                self.fixed(before);
                self.0.push(Segment::Number { path: self.path(word), text: line[span.clone()].to_owned() });
                end = span.end;
            }
            self.fixed(&line[end..]);
        }
    }

    fn list(&mut self, label: Option<&str>, items: &[&str], separator: &str) {
        let items = items.iter().map(|item| (*item).to_owned()).collect();
        self.0.push(Segment::List { path: self.path(label), items, separator: separator.to_owned() });
    }

    /// Turns a first number that is the length of the list after it into a count.
    fn mark_count(&mut self) {
        let mut parts = self.0.iter_mut().filter(|segment| !matches!(segment, Segment::Fixed(_)));
        if let (Some(first), Some(Segment::List { items, .. })) = (parts.next(), parts.next())
            && matches!(first, Segment::Number { path, text } if path.is_empty() && text.parse() == Ok(items.len()))
        {
            *first = Segment::Count;
        }
    }
}

/// Returns the name with which a line such as `time: 0.3`, `time=0.3` or `time 0.3` begins.
fn label(line: &str) -> Option<&str> {
    let line = line.trim_start_matches([' ', '\t', '#', '{', '"']);
    let end =
        line.find([':', '=']).or_else(|| line.find(' ').filter(|end| line[..*end].chars().all(char::is_alphabetic)))?;
    line.starts_with(char::is_alphabetic).then(|| line[..end].trim_end_matches([' ', '"']))
}
