//! A table as aligned text, CSV, Markdown, LaTeX or JSON. In each, other people's text stays text.

use std::collections::HashMap;

use serde::{Serialize, Serializer};
use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use super::names::shorten;
use super::{aligned, latex};
use crate::domain::{Context, Result, text};

const MAX_CELL_CHARACTERS: usize = 1000;

/// A table that makes each row when it is needed. Trials may each have metrics of their own, so a table can have far
/// more cells than fit in memory.
pub struct Table<'a> {
    columns: Vec<String>,
    length: usize,
    /// The number of the first columns that say what a row is about.
    keys: usize,
    row: Box<dyn Fn(usize) -> Vec<Value> + 'a>,
}

/// A row's values with their columns' names. The first row to have a name decides where its column stands.
pub type Row = Vec<(String, Value)>;

/// The names of the columns, in the order in which they were first seen.
#[derive(Default)]
struct Columns {
    names: Vec<String>,
    indices: HashMap<String, usize>,
}

impl Columns {
    /// Replaces each name in a row with the index of its column, which is added if it is new.
    fn place(&mut self, row: Row) -> Vec<(usize, Value)> {
        let mut placed = Vec::with_capacity(row.len());
        for (name, value) in row {
            let index = self.indices.entry(name).or_insert_with_key(|name: &String| {
                self.names.push(name.clone());
                self.names.len() - 1
            });
            placed.push((*index, value));
        }
        placed
    }
}

/// Puts values in their columns, and nulls in the others.
fn spread(width: usize, placed: impl Iterator<Item = (usize, Value)>) -> Vec<Value> {
    let mut values = vec![Value::Null; width];
    for (index, value) in placed {
        values[index] = value;
    }
    values
}

impl FromIterator<Row> for Table<'static> {
    fn from_iter<I: IntoIterator<Item = Row>>(rows: I) -> Self {
        let mut columns = Columns::default();
        let rows: Vec<_> = rows.into_iter().map(|row| columns.place(row)).collect();
        let (width, length) = (columns.names.len(), rows.len());
        let row = move |at: usize| spread(width, rows[at].iter().cloned());
        Self { columns: columns.names, length, keys: 1, row: Box::new(row) }
    }
}

impl<'a> Table<'a> {
    pub fn new(columns: Vec<String>, rows: Vec<Vec<Value>>) -> Self {
        Self { columns, length: rows.len(), keys: 1, row: Box::new(move |at: usize| rows[at].clone()) }
    }

    /// Makes a table that stores no row. `make` must give the same row whenever it gets the same index.
    pub fn computed(length: usize, make: impl Fn(usize) -> Row + 'a) -> Self {
        let mut columns = Columns::default();
        for at in 0..length {
            columns.place(make(at));
        }
        let Columns { names, indices } = columns;
        let row = move |at: usize| {
            let placed = make(at).into_iter().filter_map(|(name, value)| Some((*indices.get(&name)?, value)));
            spread(indices.len(), placed)
        };
        Self { columns: names, length, keys: 1, row: Box::new(row) }
    }

    pub fn with_keys(self, keys: usize) -> Self {
        Self { keys, ..self }
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    fn rows(&self) -> impl Iterator<Item = Vec<Value>> {
        (0..self.length).map(move |at| (self.row)(at))
    }

    pub fn without_empty_columns(self) -> Self {
        let rows: Vec<_> = self.rows().collect();
        let is_used = |index: usize| rows.iter().any(|row| !row[index].is_null() && row[index] != "");
        let used: Vec<_> = (0..self.columns.len()).filter(|index| is_used(*index)).collect();
        let kept = rows.iter().map(|row| used.iter().map(|index| row[*index].clone()).collect());
        Self::new(used.iter().map(|index| self.columns[*index].clone()).collect(), kept.collect()).with_keys(self.keys)
    }

    /// Returns lines in which the columns are padded with spaces, by the width that each text has on a terminal.
    /// Columns that do not fit into `room` go on in another block below.
    pub fn aligned(&self, room: usize) -> impl Iterator<Item = String> {
        let escape: fn(&str) -> String = |content| shorten(content, MAX_CELL_CHARACTERS);
        let mut widths = vec![0_usize; self.columns.len()];
        for line in self.lines(escape) {
            for (width, cell) in widths.iter_mut().zip(line) {
                *width = (*width).max(cell.width());
            }
        }
        aligned::blocks(&widths, self.keys, room).into_iter().enumerate().flat_map(move |(at, block)| {
            let gap = (at > 0).then(|| "\n".to_owned());
            gap.into_iter().chain(self.lines(escape).map(move |cells| aligned::line(&cells, &block)))
        })
    }

    pub fn objects(&self) -> impl Iterator<Item = impl Serialize> {
        self.rows().map(|row| Object(&self.columns, row))
    }

    pub fn csv(&self) -> impl Iterator<Item = Result<String>> {
        self.lines(csv_text).filter(|line| !line.is_empty()).map(|line| csv_line(&line))
    }

    pub fn markdown(&self) -> impl Iterator<Item = String> {
        let mut lines = self.lines(markdown_text);
        let head = [lines.next().unwrap_or_default(), vec!["---".to_owned(); self.columns.len()]];
        head.into_iter().chain(lines).map(|line| format!("| {} |\n", line.join(" | ")))
    }

    /// Returns a `tabular` with the rules of the package booktabs.
    pub fn latex(&self) -> impl Iterator<Item = String> {
        let mut rows = self.lines(latex_text).map(|line| format!("{} \\\\\n", line.join(" & ")));
        let (columns, head) = ("l".repeat(self.columns.len().max(1)), rows.next().unwrap_or_default());
        let start = format!("\\begin{{tabular}}{{{columns}}}\n\\toprule\n{head}\\midrule\n");
        [start].into_iter().chain(rows).chain(["\\bottomrule\n\\end{tabular}\n".to_owned()])
    }

    /// Returns the header and the rows as text, with `escape` applied to every string.
    fn lines(&self, escape: fn(&str) -> String) -> impl Iterator<Item = Vec<String>> {
        let cell = move |value: &Value| match value {
            Value::Null => String::new(),
            Value::String(content) => escape(content),
            other => other.to_string(),
        };
        let head: Vec<String> = self.columns.iter().map(|name| escape(name)).collect();
        [head].into_iter().chain(self.rows().map(move |row| row.iter().map(cell).collect::<Vec<_>>()))
    }
}

/// A row that serialises as an object, with its columns' names as keys.
struct Object<'a>(&'a [String], Vec<Value>);

impl Serialize for Object<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().zip(&self.1))
    }
}

fn csv_line(cells: &[String]) -> Result<String> {
    let mut bytes = Vec::new();
    // Some spreadsheets also split at a semicolon. Naming it as the comment character gets such fields quoted.
    let mut writer = csv::WriterBuilder::new().comment(Some(b';')).from_writer(&mut bytes);
    writer.write_record(cells).or_usage(|| "cannot write the table as CSV".to_owned())?;
    drop(writer);
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Makes a text safe for a spreadsheet. A tab is spelt out, since it could start a cell, and a text that could be taken
/// for a formula gets a `'` in front.
fn csv_text(content: &str) -> String {
    let safe = text::printable(content).replace('\t', "\\t");
    if safe.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{safe}") } else { safe }
}

fn latex_text(content: &str) -> String {
    latex::escape(&shorten(content, MAX_CELL_CHARACTERS))
}

/// Returns a text as one line in which Markdown finds no markup and no link.
pub fn markdown_text(content: &str) -> String {
    let line = shorten(content, MAX_CELL_CHARACTERS);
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

    fn table(rows: Value) -> Table<'static> {
        Table::new(vec!["name".into(), "n".into()], serde_json::from_value(rows).unwrap())
    }

    fn csv(table: &Table) -> String {
        table.csv().map(Result::unwrap).collect()
    }

    #[test]
    fn a_row_has_a_null_in_each_column_that_it_lacks() {
        let row = |at: usize| vec![("n".to_owned(), json!(at)), (format!("m{at}"), json!(true))];
        for table in [Table::computed(2, row), (0..2).map(row).collect::<Table<'static>>()] {
            assert_eq!(csv(&table), "n,m0,m1\n0,true,\n1,,true\n");
        }
    }

    #[test]
    fn wide_and_combining_characters_stay_aligned() {
        let aligned: String = table(json!([["模型甲", 1], ["e\u{301}", 2]])).aligned(80).collect();
        assert_eq!(aligned, "name    n\n模型甲  1\ne\u{301}       2\n");
    }

    #[test]
    fn no_text_can_start_a_cell_or_a_formula_in_a_spreadsheet() {
        let written = csv(&table(json!([["a;=1", -1], ["\t=1", null], [" +1", "a,\"b\""]])));
        assert_eq!(written, "name,n\n\"a;=1\",-1\n\\t=1,\n' +1,\"a,\"\"b\"\"\"\n");
        assert_eq!(csv(&Table::new(Vec::new(), Vec::new())), "");
    }
}
