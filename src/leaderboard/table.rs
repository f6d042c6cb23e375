//! A table as aligned text, CSV, Markdown or JSON. In each, other people's text stays text.

use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::domain::text;

#[derive(Debug, Default)]
pub struct Table {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Value>>,
}

/// Named values. The first row to have a name decides where its column stands.
pub type Row = Vec<(String, Value)>;

impl FromIterator<Row> for Table {
    fn from_iter<I: IntoIterator<Item = Row>>(rows: I) -> Self {
        let (mut table, mut places) = (Self::default(), std::collections::HashMap::new());
        for row in rows {
            let mut values = Vec::new();
            for (name, value) in row {
                let place = *places.entry(name).or_insert_with_key(|name: &String| {
                    table.columns.push(name.clone());
                    table.columns.len() - 1
                });
                values.resize(values.len().max(place + 1), Value::Null);
                values[place] = value;
            }
            table.rows.push(values);
        }
        table.rows.iter_mut().for_each(|row| row.resize(table.columns.len(), Value::Null));
        table
    }
}

impl Table {
    pub fn without_empty_columns(mut self) -> Self {
        let is_used = |place: usize| self.rows.iter().any(|row| !row[place].is_null() && row[place] != "");
        let used: Vec<_> = (0..self.columns.len()).filter(|place| is_used(*place)).collect();
        self.columns = used.iter().map(|place| self.columns[*place].clone()).collect();
        self.rows.iter_mut().for_each(|row| *row = used.iter().map(|place| row[*place].take()).collect());
        self
    }

    pub fn aligned(&self) -> String {
        let lines = self.lines(|words| text::one_line(words, 1000));
        let width = |place: usize| lines.iter().map(|line| line[place].chars().count()).max().unwrap_or(0);
        let widths: Vec<_> = (0..self.columns.len()).map(width).collect();
        let padded = |line: &Vec<String>| {
            let cells: String = line.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
            format!("{}\n", cells.trim_end())
        };
        lines.iter().map(padded).collect()
    }

    pub fn csv(&self) -> String {
        self.lines(csv_text).iter().map(|line| line.join(",") + "\n").collect()
    }

    pub fn markdown(&self) -> String {
        let mut lines = self.lines(markdown_text);
        lines.insert(1, vec!["---".into(); self.columns.len()]);
        lines.iter().map(|line| format!("| {} |\n", line.join(" | "))).collect()
    }

    fn lines(&self, escape: impl Fn(&str) -> String) -> Vec<Vec<String>> {
        let cell = |value: &Value| match value {
            Value::Null => String::new(),
            Value::String(words) => escape(words),
            other => other.to_string(),
        };
        let head = self.columns.iter().map(|name| escape(name)).collect();
        [head].into_iter().chain(self.rows.iter().map(|row| row.iter().map(cell).collect())).collect()
    }
}

/// A list of objects.
impl Serialize for Table {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        struct Object<'a>(&'a [String], &'a [Value]);
        impl Serialize for Object<'_> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_map(self.0.iter().zip(self.1))
            }
        }
        serializer.collect_seq(self.rows.iter().map(|row| Object(&self.columns, row)))
    }
}

fn csv_text(words: &str) -> String {
    let mut safe = text::printable(words);
    // A spreadsheet would take it for a formula.
    if safe.starts_with('\t') || safe.trim_start().starts_with(['=', '+', '-', '@']) {
        safe.insert(0, '\'');
    }
    if safe.contains([',', ';', '"', '\n', '\t']) { format!("\"{}\"", safe.replace('"', "\"\"")) } else { safe }
}

pub fn markdown_text(words: &str) -> String {
    let line = text::one_line(words, 1000);
    let mut safe = String::new();
    for (at, character) in line.char_indices() {
        let (before, after) = (&line[..at], &line[at + character.len_utf8()..]);
        let is_markup = match character {
            '_' => !(before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric)),
            // These two would make a link of an address.
            ':' => !after.starts_with(' '),
            '.' => before.ends_with("www"),
            other => "\\`*[]|~#$@".contains(other),
        };
        match character {
            '<' => safe.push_str("&lt;"),
            '>' => safe.push_str("&gt;"),
            '&' => safe.push_str("&amp;"),
            _ => safe.extend(is_markup.then_some('\\').into_iter().chain([character])),
        }
    }
    safe
}
