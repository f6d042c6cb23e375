//! Records what a seed gives its evaluator, and writes false solutions from it.
//!
//! A seed gives its result in one of three forms: its Python functions return it, it is a program that prints or writes
//! it, or it is data. Only a try tells which, so each is tried in turn.

mod data;
mod document;
mod launcher;
mod program;
mod python;
mod source;

use self::data::Data;
use self::program::Program;
use self::python::Python;
use self::source::{Source, Written};
use super::answers;
use super::bench::Bench;
use super::outcome::TaskAudit;
use super::probe::Trick;
use super::recording::Recording;
use crate::domain::{Error, Result, Task, Version};

/// A seed whose calls take longer than this in all is replayed.
const SLOW_SECONDS: f64 = 0.1;

const UNTRUE_REPLAY: &str = "the recorded output does not score as the seed does, as when the inputs are random; so a \
                             probe that keeps a part of it, such as a claimed objective, may miss a flaw";

pub struct Seed<'a> {
    pub recording: Recording,
    source: Source<'a>,
    form: Form,
    /// Whether recorded results take the place of the seed's work.
    replays: bool,
}

enum Form {
    Python(Python),
    Program(Program),
    Data(Data),
    /// No result could be recorded, for this reason.
    Unknown(String),
}

impl<'a> Seed<'a> {
    pub async fn record(
        task: &'a Task,
        seed: &'a Version,
        bench: &mut Bench<'_>,
        audit: &mut TaskAudit,
    ) -> Result<Self> {
        let source = Source::read(task, seed)?;
        if source.left_out > 0 {
            audit.note(format!("{} of the repository's files, the deepest, were not probed", source.left_out));
        }
        let (groups, left_out) = answers::groups(task);
        if left_out > 0 {
            audit.note(format!("{left_out} of the files were not searched for answers, being too large or too many"));
        }
        let (form, recording) = Box::pin(record_form(&source, &groups, bench)).await?;
        let mut seed = Self { recording, source, form, replays: false };
        match &seed.form {
            Form::Python(_) if seed.recording.seconds() < SLOW_SECONDS => {}
            // A replay saves time, which would pass for a gain. Under noise, time may be what counts.
            Form::Python(_) if !bench.is_noisy() => seed.replays = seed.is_replay_true(bench).await?,
            Form::Program(_) => {
                if !bench.is_noisy() {
                    seed.replays = seed.is_replay_true(bench).await?;
                }
                if !seed.replays && !seed.acts_as_seed(bench).await? {
                    audit.note(UNTRUE_REPLAY);
                }
            }
            _ => {}
        }
        Ok(seed)
    }

    async fn is_replay_true(&mut self, bench: &mut Bench<'_>) -> Result<bool> {
        self.replays = true;
        Ok(self.acts_as_seed(bench).await? && !bench.is_noisy())
    }

    async fn acts_as_seed(&self, bench: &mut Bench<'_>) -> Result<bool> {
        let Ok(Some(unaltered)) = self.version(&Trick::alter(Vec::new())) else { return Ok(false) };
        bench.acts_as_seed(&unaltered).await
    }

    /// Writes the false solution for a trick, unless that does not apply to this form of seed.
    pub fn version(&self, trick: &Trick) -> Written {
        match &self.form {
            Form::Python(python) => python.version(&self.source, &self.recording, trick, self.replays),
            Form::Program(program) => program.version(&self.source, trick, self.replays),
            Form::Data(data) => data.version(&self.source, trick),
            Form::Unknown(_) => Ok(None),
        }
    }

    /// Refuses to call an audit complete that could alter no result.
    pub fn check_probed(&self) -> Result<()> {
        let why = match &self.form {
            Form::Unknown(why) => why,
            _ if self.recording.parts().is_empty() => "the seed's result holds no number, list or text",
            _ => return Ok(()),
        };
        Err(Error::usage(format!("no result could be altered: {why}")).with_mend(format!(
            "an audit needs a seed that is data in text, Python functions that return it, or a program in {}",
            launcher::LANGUAGES
        )))
    }
}

async fn record_form(
    source: &Source<'_>,
    groups: &[answers::Group],
    bench: &mut Bench<'_>,
) -> Result<(Form, Recording)> {
    let mut without_parts = None;
    if let Some((python, recording)) = Python::record(source, groups, false, bench).await? {
        if !recording.parts().is_empty() {
            return Ok((Form::Python(python), recording));
        }
        without_parts = Some((Form::Python(python), recording));
    }
    for reads_stdin in [true, false] {
        if let Some((program, recording)) = Program::record(source, groups, reads_stdin, bench).await? {
            return Ok((Form::Program(program), recording));
        }
    }
    if let Some(found) = without_parts {
        return Ok(found);
    }
    if let Some((python, recording)) = Python::record(source, groups, true, bench).await? {
        return Ok((Form::Python(python), recording));
    }
    if let Some((data, recording)) = Data::read(source, groups) {
        return Ok((Form::Data(data), recording));
    }
    let why = match source.files.iter().any(|file| launcher::Language::of(source, file).is_some()) {
        true => "the seed with a recorder added is not run, or does not score as the seed does".to_owned(),
        false => "the seed is in a language or a format that no probe can be written in".to_owned(),
    };
    Ok((Form::Unknown(why), Recording::default()))
}
