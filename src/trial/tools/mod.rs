//! The bridge's tools: each call is checked, run beside the trial's loop, recorded and answered.

mod arguments;
mod catalogue;
mod work;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use serde_json::{Value, json};
use tokio::task::{Id, JoinSet};

pub use self::catalogue::catalogue;
use self::work::{Work, Workplace};
use super::recorder::Recorder;
use crate::domain::workflow::ToolSpec;
use crate::domain::{EventKind, text};
use crate::environment::TaskEnvironment;
use crate::gateway::ToolCall;
use crate::record::{State, read_version};
use crate::runtime::{Container, User};

const MAX_RUNNING: usize = 8;
const MAX_RESULT_CHARACTERS: usize = 16_000;
const MAX_RECORDED_CHARACTERS: usize = 2000;
const HISTORY_LENGTH: usize = 50;

/// Either way, words for the model.
type Answer = Result<String, String>;

pub struct Tools {
    specs: Vec<ToolSpec>,
    running: JoinSet<Answer>,
    calls: HashMap<Id, (ToolCall, Instant)>,
}

/// What a call may need of its trial.
pub struct Setting<'a> {
    pub bench: &'a TaskEnvironment,
    pub container: Option<Arc<Container>>,
    pub user: User,
    pub workspace: &'a Path,
    /// Why evaluation and the task's tools are refused for now.
    pub refusal: Option<&'static str>,
}

impl Tools {
    pub fn new(specs: Vec<ToolSpec>) -> Self {
        Self { specs, running: JoinSet::new(), calls: HashMap::new() }
    }

    pub fn dispatch(&mut self, recorder: &mut Recorder, mut call: ToolCall, setting: Setting) {
        let began = Instant::now();
        let work = match self.choose(recorder, &mut call, &setting) {
            Ok(Work::Say(words)) => return conclude(recorder, call, began, Ok(words)),
            Ok(work) => work,
            Err(reason) => return conclude(recorder, call, began, Err(reason)),
        };
        let Some(container) = setting.container else {
            return conclude(recorder, call, began, Err("The container is gone.".into()));
        };
        let (judge, variables) = (setting.bench.judge.clone(), setting.bench.agent_variables.clone());
        let place = Workplace { container, user: setting.user, judge, variables };
        self.calls.insert(self.running.spawn(async move { place.run(work).await }).id(), (call, began));
    }

    fn choose(&self, recorder: &Recorder, call: &mut ToolCall, setting: &Setting) -> Result<Work, String> {
        let spec = self.specs.iter().find(|spec| spec.name == call.name).ok_or("There is no such tool.")?;
        let task = &setting.bench.judge.task;
        let own = task.workflow.tools.iter().find(|tool| tool.spec.name == call.name);
        if let Some(refusal) = setting.refusal.filter(|_| own.is_some() || call.name == "evaluate") {
            return Err(format!("Refused: {refusal}."));
        }
        call.arguments = arguments::settle(&spec.schema, std::mem::take(&mut call.arguments))?;
        if self.running.len() >= MAX_RUNNING {
            return Err(format!("{MAX_RUNNING} calls are running already; wait for one."));
        }
        let (shape, given) = (&task.solution.shape, &call.arguments);
        let word = |name: &str| given.get(name).and_then(Value::as_str).map(str::to_owned);
        let path = word("path").unwrap_or_else(|| shape.name("solution"));
        Ok(match (own, &*call.name) {
            (Some(tool), _) => {
                let (argv, input) = (arguments::fill(&tool.argv, &spec.schema, given)?, arguments::input(given)?);
                match tool.as_agent {
                    true => Work::AsAgent { argv, input, limit: tool.timeout },
                    false => {
                        let solution = read_version(setting.workspace, &shape.name("solution"), shape).ok().flatten();
                        Work::AsScorer { argv, input, limit: tool.timeout, solution }
                    }
                }
            }
            (None, "evaluate") => Work::Evaluate(path),
            (None, "history") => Work::Say(history(recorder.state()).to_string()),
            (None, "restore") => {
                let number = given.get("checkpoint").and_then(Value::as_f64).map_or(u32::MAX, |number| number as u32);
                if !recorder.state().checkpoints.contains_key(&number) {
                    return Err(format!("There is no checkpoint {number}; `history` lists them."));
                }
                Work::Write(path, recorder.journal.load_checkpoint(number).map_err(|error| error.cause().to_owned())?)
            }
            (None, "write_file") => {
                Work::Write(path, crate::domain::Version::of_file(word("content").unwrap_or_default()))
            }
            (None, "read_file") => {
                Work::Read { path, from_line: given.get("from_line").and_then(Value::as_u64).unwrap_or(1) }
            }
            (None, _) => Work::List(word("path").unwrap_or_default()),
        })
    }

    /// Never completes while none runs. Dropping the future loses nothing.
    pub async fn finished(&mut self) -> (Id, Answer) {
        match self.running.join_next_with_id().await {
            Some(Ok(finished)) => finished,
            Some(Err(error)) => (error.id(), Err("The call was cut short.".into())),
            None => std::future::pending().await,
        }
    }

    pub fn record(&mut self, recorder: &mut Recorder, (id, answer): (Id, Answer)) {
        self.calls.remove(&id).into_iter().for_each(|(call, began)| conclude(recorder, call, began, answer.clone()));
    }

    pub fn is_running(&self) -> bool {
        !self.calls.is_empty()
    }

    /// For when the agent has stopped.
    pub fn abandon(&mut self, recorder: &mut Recorder) {
        self.running = JoinSet::new();
        for (_, (call, began)) in self.calls.drain() {
            conclude(recorder, call, began, Err("The agent stopped before the call had ended.".into()));
        }
    }
}

fn conclude(recorder: &mut Recorder, call: ToolCall, began: Instant, answer: Answer) {
    let whole = Value::Object(call.arguments);
    let written = whole.to_string();
    let arguments = if written.len() > MAX_RECORDED_CHARACTERS {
        text::head(&written, MAX_RECORDED_CHARACTERS).into()
    } else {
        whole
    };
    recorder.emit(EventKind::ToolCalled {
        name: text::one_line(&call.name, 100),
        arguments,
        error: answer.as_ref().err().map(|reason| text::head(reason, MAX_RECORDED_CHARACTERS)),
        seconds: (began.elapsed().as_secs_f64() * 1e3).round() / 1e3,
    });
    let bounded = |words: String| match words.chars().count() > MAX_RESULT_CHARACTERS {
        true => format!("{}\n[sandbox cut the rest]", text::head(&words, MAX_RESULT_CHARACTERS)),
        false => words,
    };
    let _ = call.reply.send(answer.map(bounded).map_err(bounded));
}

fn history(state: &State) -> Value {
    let newest = state.checkpoints.iter().rev().take(HISTORY_LENGTH).rev().map(|(number, checkpoint)| {
        let verdict = checkpoint.verdict.as_ref();
        let (score, valid) = (verdict.and_then(|verdict| verdict.combined_score), verdict.map(|verdict| verdict.valid));
        json!({"checkpoint": number, "combined_score": score, "valid": valid})
    });
    json!({"best_checkpoint": state.best, "best_score": state.best_score(), "checkpoints": newest.collect::<Vec<_>>()})
}
