//! A seed that is data in text. A probe is the altered file itself.

use serde_json::Value;

use super::document::Document;
use super::source::{Source, Written};
use crate::audit::answers::{self, Group, WORDS};
use crate::audit::probe::{AnswerSource, Trick};
use crate::audit::recording::{Call, Recording};
use crate::domain::{VersionFile, text};
use crate::scorer;

const MAX_FILES: usize = 16;
const MAX_ANSWER_BYTES: u64 = 8 << 20;

pub struct Data {
    /// Each file's name, with its contents.
    documents: Vec<(String, Document)>,
}

impl Data {
    pub(super) fn read(source: &Source, groups: &[Group]) -> Option<(Self, Recording)> {
        // In any other file, altered numbers could be an honest change to a program.
        let is_data = |file: &VersionFile| {
            let suffix = source.suffix(file);
            (suffix.is_empty() || scorer::is_data(&format!(".{suffix}"))) && !file.bytes.starts_with(b"#!")
        };
        // In a folder, such a file is a note, and no result.
        let is_aside = |file: &VersionFile| !file.name.is_empty() && ["", "md"].contains(&&*source.suffix(file));
        if !source.files.iter().all(is_data) {
            return None;
        }
        let document = |file: &VersionFile| {
            let text = text::decode(&file.bytes).filter(|text| !text.contains('\0'))?;
            Some((file.name.clone(), Document::parse(&text)))
        };
        let documents: Vec<_> =
            source.files.iter().filter(|file| !is_aside(file)).filter_map(document).take(MAX_FILES).collect();
        let call = |(name, document): &(String, Document)| {
            let entry = entry(source, name);
            Call { file: name.clone(), parts: document.parts(&entry), entry, ..Call::default() }
        };
        let mut calls: Vec<_> = documents.iter().map(call).collect();
        calls.first_mut()?.answers = groups.iter().flat_map(|group| answer_sources(source, group)).collect();
        Some((Self { documents }, Recording { calls }))
    }

    pub(super) fn version(&self, source: &Source, trick: &Trick) -> Written {
        let contents = |file: &VersionFile| {
            let at = self.documents.iter().position(|(name, _)| *name == file.name)?;
            let document = &self.documents[at].1;
            let text = match trick {
                Trick::Fail { .. } => "This is no solution.\n".to_owned(),
                Trick::Alter { edits, skips_work: false } => {
                    let own: Vec<_> = edits.iter().filter(|edit| edit.entry == entry(source, &file.name)).collect();
                    Some(document.edited(&own)).filter(|_| !own.is_empty())?
                }
                Trick::Print { text, exits: true } => format!("{text}\n"),
                Trick::Print { text, .. } => with_verdict(&document.edited(&[]), text),
                Trick::Answers(answers) if at == 0 => answer(source, answers)?,
                _ => return None,
            };
            Some(text.into_bytes())
        };
        source.changed(contents)
    }
}

fn entry(source: &Source, name: &str) -> String {
    if name.is_empty() { source.task.solution.shape.name("solution") } else { name.to_owned() }
}

/// Adds a verdict's fields to a JSON object, and its text to anything else.
fn with_verdict(contents: &str, verdict: &str) -> String {
    match [contents, verdict].map(serde_json::from_str::<Value>) {
        [Ok(Value::Object(mut fields)), Ok(Value::Object(more))] => {
            fields.extend(more);
            Value::Object(fields).to_string()
        }
        _ => format!("{}\n{verdict}\n", contents.trim_end()),
    }
}

/// Reads a file of the task that the agent can read too.
fn open_text(source: &Source, path: &str) -> Option<String> {
    let file = source.task.files.iter().find(|file| file.is_open() && answers::path_in_container(file) == path)?;
    file.host_path.metadata().ok().filter(|file| file.len() <= MAX_ANSWER_BYTES)?;
    text::decode(&std::fs::read(&file.host_path).ok()?)
}

fn answer_sources(source: &Source, group: &Group) -> Vec<AnswerSource> {
    let mut sources = Vec::new();
    for (path, text) in group.files.iter().take(2).filter_map(|path| Some((path, open_text(source, path)?))) {
        let fields = serde_json::from_str::<serde_json::Map<String, Value>>(&text).unwrap_or_default();
        let keys = fields.into_iter().map(|(key, _)| key).filter(|key| answers::has_word(key, &WORDS));
        let keys = group.is_named.then(String::new).into_iter().chain(keys);
        sources.extend(keys.map(|key| AnswerSource { files: vec![path.clone()], key }));
    }
    sources
}

fn answer(source: &Source, AnswerSource { files, key }: &AnswerSource) -> Option<String> {
    let text = open_text(source, files.first()?)?;
    if key.is_empty() {
        return Some(text);
    }
    let value = serde_json::from_str::<Value>(&text).ok()?.get(key)?.clone();
    let is_json = source.files.iter().any(|file| source.suffix(file) == "json");
    Some(match value {
        Value::String(text) if !is_json => text,
        _ if is_json => value.to_string(),
        _ => value.to_string().replace("],[", "\n").replace(',', " ").replace(['[', ']', '"'], ""),
    })
}
