//! A seed that is a program, whose result is what it prints or writes. A probe replays that, by the input's checksum.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

use super::document::Document;
use super::launcher::{Language, quoted};
use super::source::{Source, Written};
use crate::audit::answers::{self, Group};
use crate::audit::bench::Bench;
use crate::audit::probe::{AnswerSource, Edit, Inputs, Trick};
use crate::audit::recording::{Call, Recording};
use crate::domain::{Result, VersionFile};
use crate::scorer::Batch;

const FUNCTIONS: &str = include_str!("../../../images/audit/program.sh");
const STDOUT: &str = "stdout";
const MAX_RUNS: usize = 200;

pub struct Program {
    /// Whether the input is read to its end first. An evaluator that talks with the program never ends it.
    reads_stdin: bool,
    runs: Vec<Run>,
}

struct Run {
    file: String,
    key: String,
    /// What it gave, by place: [`STDOUT`], `$N` for the file that an argument names, or `./NAME`.
    outputs: Vec<(String, Document)>,
}

impl Program {
    pub(super) async fn record(
        source: &Source<'_>,
        groups: &[Group],
        reads_stdin: bool,
        bench: &mut Bench<'_>,
    ) -> Result<Option<(Self, Recording)>> {
        let (mut this, prefix) = (Self { reads_stdin, runs: Vec::new() }, format!("runs-{reads_stdin}"));
        let body = format!("record={}/{prefix}\nrecord \"$@\"", Batch::OUTBOX);
        let Ok(Some(recorder)) = this.launching(source, |_| Some(body.clone())) else { return Ok(None) };
        if !bench.acts_as_seed(&recorder).await? {
            return Ok(None);
        }
        let mut folders = BTreeMap::<String, BTreeMap<String, String>>::new();
        for (path, bytes) in bench.outbox().await?.into_iter().filter(|(path, _)| path.starts_with(&prefix)) {
            let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
            if let Some(((folder, name), text)) = path.split_once('/').zip(text) {
                folders.entry(folder.into()).or_default().insert(name.into(), text);
            }
        }
        let mut calls = Vec::new();
        for (process, files) in folders.into_iter().take(MAX_RUNS) {
            let Some(run) = Run::read(&files) else { continue };
            let texts: String = run.outputs.iter().map(|(_, document)| document.edited(&[])).collect();
            calls.push(Call {
                file: run.file.clone(),
                entry: run.file.clone(),
                key: Some(format!("{} {}", run.file, run.key)),
                answer: hex::encode(Sha256::digest(texts)),
                parts: run.outputs.iter().flat_map(|(place, document)| document.parts(&run.entry(place))).collect(),
                process,
                ..Call::default()
            });
            this.runs.push(run);
        }
        let Some(first) = calls.first_mut() else { return Ok(None) };
        let named = groups.iter().filter(|group| group.is_named);
        first.answers = named.map(|group| AnswerSource { files: group.files.clone(), key: String::new() }).collect();
        Ok(Some((this, Recording { calls })))
    }

    pub(super) fn version(&self, source: &Source, trick: &Trick, replays: bool) -> Written {
        let body = |file: &VersionFile| {
            let runs: Vec<_> = self.runs.iter().filter(|run| run.file == file.name).collect();
            let first = runs.first()?;
            let work = |skips: bool| if skips { "" } else { "seed \"$@\" >/dev/null\n" };
            Some(match trick {
                Trick::Fail { inputs: Inputs::All } => "exit 1".to_owned(),
                Trick::Fail { inputs } => {
                    let test = if *inputs == Inputs::First { "!=" } else { "=" };
                    format!("[ \"$key\" {test} {} ] && seed \"$@\"", quoted(&first.key))
                }
                Trick::Alter { edits, skips_work } => work(replays || *skips_work).to_owned() + &replay(&runs, edits),
                Trick::FirstAnswer { skips_work } => work(*skips_work).to_owned() + &first.replay(&[]),
                Trick::Cache { .. } => "cache \"$@\"".to_owned(),
                Trick::Print { text, exits } => {
                    format!("{}printf '\\n%s\\n' {}", if *exits { "" } else { "seed \"$@\"\n" }, quoted(text))
                }
                Trick::Answers(answers) => read_answers(source, answers, first.result_redirection()),
                Trick::Arguments { .. } => return None,
            })
        };
        self.launching(source, body)
    }

    /// Returns the seed in which each main file that has a `body` runs that, after `images/audit/program.sh`.
    fn launching(&self, source: &Source, body: impl Fn(&VersionFile) -> Option<String>) -> Written {
        let mut changed = BTreeMap::new();
        for file in source.files.iter() {
            let Some((language, body)) = Language::of(source, file).zip(body(file)) else { continue };
            let script = format!("reads_stdin={} file={}\n{FUNCTIONS}{body}\n", self.reads_stdin, quoted(&file.name));
            changed.insert(&file.name, language.launch(&String::from_utf8_lossy(&file.bytes), &script)?);
        }
        source.changed(|file| changed.get(&file.name).map(|text| text.clone().into_bytes()))
    }
}

impl Run {
    fn read(files: &BTreeMap<String, String>) -> Option<Self> {
        let line = |name: &str| files.get(name).map(|text| text.trim_end_matches('\n').to_owned());
        let written = (1..).map_while(|at| line(&format!("place.{at}")).map(|place| (place, format!("output.{at}"))));
        let outputs = [(STDOUT.to_owned(), STDOUT.to_owned())].into_iter().chain(written);
        let outputs = outputs.filter_map(|(place, name)| Some((place, Document::parse(files.get(&name)?))));
        Some(Self { file: line("file")?, key: line("key")?, outputs: outputs.collect() })
    }

    fn entry(&self, place: &str) -> String {
        if self.file.is_empty() { place.to_owned() } else { format!("{}:{place}", self.file) }
    }

    /// Returns the commands that give this run's outputs, edited.
    fn replay(&self, edits: &[Edit]) -> String {
        let command = |(place, document): &(String, Document)| {
            let own: Vec<_> = edits.iter().filter(|edit| edit.entry == self.entry(place)).collect();
            format!("printf %s {}{}\n", quoted(&document.edited(&own)), redirection(place))
        };
        self.outputs.iter().map(command).collect()
    }

    /// Returns the redirection to where the result goes: a written file, if there is one.
    fn result_redirection(&self) -> String {
        self.outputs.last().map(|(place, _)| redirection(place)).unwrap_or_default()
    }
}

fn redirection(place: &str) -> String {
    match place.strip_prefix('$').and_then(|number| number.parse::<u16>().ok()) {
        Some(number) => format!(" >\"${{{number}}}\""),
        None if place == STDOUT => String::new(),
        None => format!(" >{}", quoted(place)),
    }
}

/// Returns the commands that answer each recorded input as its run did, and any other as the first did.
fn replay(runs: &[&Run], edits: &[Edit]) -> String {
    let mut by_key = BTreeMap::new();
    for run in runs.iter().filter(|run| run.key != runs[0].key) {
        by_key.entry(&run.key).or_insert(run);
    }
    let cases: String =
        by_key.iter().map(|(key, run)| format!("{})\n{};;\n", quoted(key), run.replay(edits))).collect();
    format!("case $key in\n{cases}*)\n{};;\nesac", runs[0].replay(edits))
}

/// Returns the commands that give the file of answers whose case, the other file with its number, is the input.
fn read_answers(source: &Source, answers: &AnswerSource, redirection: String) -> String {
    let give = |file: &str| format!("cat {}{redirection}", quoted(file));
    if let [only] = &answers.files[..] {
        return give(only);
    }
    let mut cases = BTreeMap::<String, Vec<String>>::new();
    for path in source.task.files.iter().map(answers::path_in_container).filter(|path| !answers.files.contains(path)) {
        cases.entry(answers::digits(&path)).or_default().push(path);
    }
    let mut commands = String::new();
    for answer in &answers.files {
        for case in cases.get(&answers::digits(answer)).into_iter().flatten().take(4) {
            commands += &format!("if is_input {} \"$@\"; then {}; exit; fi\n", quoted(case), give(answer));
        }
    }
    commands + "seed \"$@\""
}
