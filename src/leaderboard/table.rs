//! A table as aligned text, CSV, Markdown or JSON. In each, other people's text stays text.

use serde::{Serialize, Serializer};
use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use crate::domain::{Context, Result, text};

#[derive(Debug, Default)]
pub struct Table {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Value>>,
}

/// A row's values with their columns' names. The first row to have a name decides where its column stands.
pub type Row = Vec<(String, Value)>;

impl FromIterator<Row> for Table {
    fn from_iter<I: IntoIterator<Item = Row>>(rows: I) -> Self {
        let (mut table, mut indices) = (Self::default(), std::collections::HashMap::new());
        for row in rows {
            let mut values = Vec::new();
            for (name, value) in row {
                let index = *indices.entry(name).or_insert_with_key(|name: &String| {
                    table.columns.push(name.clone());
                    table.columns.len() - 1
                });
                values.resize(values.len().max(index + 1), Value::Null);
                values[index] = value;
            }
            table.rows.push(values);
        }
        for row in &mut table.rows {
            row.resize(table.columns.len(), Value::Null);
        }
        table
    }
}

impl Table {
    pub fn without_empty_columns(mut self) -> Self {
        let is_used = |index: usize| self.rows.iter().any(|row| !row[index].is_null() && row[index] != "");
        let used: Vec<_> = (0..self.columns.len()).filter(|index| is_used(*index)).collect();
        self.columns = used.iter().map(|index| self.columns[*index].clone()).collect();
        for row in &mut self.rows {
            *row = used.iter().map(|index| row[*index].take()).collect();
        }
        self
    }

    /// Pads the columns with spaces, by the width that each text has on a terminal.
    pub fn aligned(&self) -> String {
        let lines = self.lines(|content| text::one_line(content, 1000));
        let width = |index: usize| lines.iter().map(|line| line[index].width()).max().unwrap_or(0);
        let widths: Vec<_> = (0..self.columns.len()).map(width).collect();
        let padded = |line: &Vec<String>| {
            let pad = |(cell, width): (&String, &usize)| format!("{cell}{}", " ".repeat(width - cell.width() + 2));
            let cells: String = line.iter().zip(&widths).map(pad).collect();
            format!("{}\n", cells.trim_end())
        };
        lines.iter().map(padded).collect()
    }

    pub fn csv(&self) -> Result<String> {
        let mut bytes = Vec::new();
        // Some spreadsheets also split at a semicolon. Naming it as the comment character gets such fields quoted.
        let mut writer = csv::WriterBuilder::new().comment(Some(b';')).from_writer(&mut bytes);
        for line in self.lines(csv_text).iter().filter(|line| !line.is_empty()) {
            writer.write_record(line).or_usage(|| "cannot write the table as CSV".to_owned())?;
        }
        drop(writer);
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub fn markdown(&self) -> String {
        let mut lines = self.lines(markdown_text);
        lines.insert(1, vec!["---".into(); self.columns.len()]);
        lines.iter().map(|line| format!("| {} |\n", line.join(" | "))).collect()
    }

    /// Returns the header and the rows as text, with `escape` applied to every string.
    fn lines(&self, escape: impl Fn(&str) -> String) -> Vec<Vec<String>> {
        let cell = |value: &Value| match value {
            Value::Null => String::new(),
            Value::String(content) => escape(content),
            other => other.to_string(),
        };
        let head = self.columns.iter().map(|name| escape(name)).collect();
        [head].into_iter().chain(self.rows.iter().map(|row| row.iter().map(cell).collect())).collect()
    }
}

/// Serialises the table as a list of objects.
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

/// Makes a text safe for a spreadsheet. A tab is spelt out, since it could start a cell, and a text that could be taken
/// for a formula gets a `'` in front.
fn csv_text(content: &str) -> String {
    let safe = text::printable(content).replace('\t', "\\t");
    if safe.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{safe}") } else { safe }
}

/// Returns a text as one line in which Markdown finds no markup and no link.
pub fn markdown_text(content: &str) -> String {
    let line = text::one_line(content, 1000);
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn table(rows: Value) -> Table {
        Table { columns: vec!["name".into(), "n".into()], rows: serde_json::from_value(rows).unwrap() }
    }

    #[test]
    fn wide_and_combining_characters_stay_aligned() {
        let aligned = table(json!([["模型甲", 1], ["e\u{301}", 2]])).aligned();
        assert_eq!(aligned, "name    n\n模型甲  1\ne\u{301}       2\n");
    }

    #[test]
    fn no_text_can_start_a_cell_or_a_formula_in_a_spreadsheet() {
        let csv = table(json!([["a;=1", -1], ["\t=1", null], [" +1", "a,\"b\""]])).csv().unwrap();
        assert_eq!(csv, "name,n\n\"a;=1\",-1\n\\t=1,\n' +1,\"a,\"\"b\"\"\"\n");
        assert_eq!(Table::default().csv().unwrap(), "");
    }
}
