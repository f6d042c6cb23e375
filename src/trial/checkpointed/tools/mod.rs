//! The bridge's tools: each call is checked, run beside the trial's loop, recorded and answered.

mod arguments;
mod catalogue;
mod executor;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use serde_json::{Value, json};
use tokio::task::{Id, JoinSet};
use tracing::Instrument;

pub use self::catalogue::catalogue;
pub use self::executor::ToolResult;
use self::executor::{Action, ToolExecutor};
use crate::container::Container;
use crate::domain::workflow::ToolSpec;
use crate::domain::{Error, EventKind, Solution, Version, text};
use crate::environment::{TaskEnvironment, Workspace};
use crate::gateway::ToolCall;
use crate::record::State;
use crate::task::repository::patch;
use crate::trial::recorder::Recorder;

const MAX_RUNNING: usize = 8;
const MAX_RESULT_CHARACTERS: usize = 16_000;
const MAX_RECORDED_CHARACTERS: usize = 2000;
const HISTORY_LENGTH: usize = 50;

pub struct Tools {
    specs: Vec<ToolSpec>,
    running: JoinSet<ToolResult>,
    calls: HashMap<Id, (ToolCall, Instant)>,
}

/// The parts of its trial that a call may need.
pub struct ToolContext<'a> {
    pub environment: &'a Arc<TaskEnvironment>,
    pub container: Option<Arc<Container>>,
    pub workspace: &'a Workspace,
    /// The reason why evaluation and the task's tools are refused for now.
    pub refusal: Option<&'static str>,
}

impl Tools {
    pub fn new(specs: Vec<ToolSpec>) -> Self {
        Self { specs, running: JoinSet::new(), calls: HashMap::new() }
    }

    pub fn dispatch(&mut self, recorder: &mut Recorder, mut call: ToolCall, context: ToolContext) {
        let began = Instant::now();
        let action = match self.choose(recorder, &mut call, &context) {
            Ok(Action::Reply(reply)) => return finish_call(recorder, call, began, Ok(reply)),
            Ok(action) => action,
            Err(reason) => return finish_call(recorder, call, began, Err(reason)),
        };
        let Some(container) = context.container else {
            return finish_call(recorder, call, began, Err("The container is gone.".into()));
        };
        let executor =
            ToolExecutor { container, user: context.workspace.user, environment: context.environment.clone() };
        let task = self.running.spawn(async move { executor.run(action).await }.in_current_span());
        self.calls.insert(task.id(), (call, began));
    }

    fn choose(&self, recorder: &Recorder, call: &mut ToolCall, context: &ToolContext) -> Result<Action, String> {
        let spec = self.specs.iter().find(|spec| spec.name == call.name).ok_or("There is no such tool.")?;
        let task = &context.environment.task;
        let own = task.workflow.tools.iter().find(|tool| tool.spec.name == call.name);
        if let Some(refusal) = context.refusal.filter(|_| own.is_some() || call.name == "evaluate") {
            return Err(format!("Refused: {refusal}."));
        }
        call.arguments = arguments::validate(&spec.schema, std::mem::take(&mut call.arguments))?;
        if self.running.len() >= MAX_RUNNING {
            return Err(format!("{MAX_RUNNING} calls are running already; wait for one."));
        }
        let cause = |error: Error| error.cause().to_owned();
        let (shape, given) = (&task.solution.shape, &call.arguments);
        let word = |name: &str| given.get(name).and_then(Value::as_str).map(str::to_owned);
        let path = word("path").unwrap_or_else(|| shape.working_name("solution"));
        Ok(match (own, &*call.name) {
            (Some(tool), _) => {
                let (argv, input) = (arguments::fill(&tool.argv, &spec.schema, given)?, arguments::input(given)?);
                match tool.as_agent {
                    true => Action::AsAgent { argv, input, limit: tool.timeout },
                    false => {
                        let found = context.workspace.read_solution(&task.solution).map_err(cause)?;
                        let solution = found.and_then(Result::ok).map(|admitted| admitted.version);
                        Action::AsScorer { argv, input, limit: tool.timeout, solution }
                    }
                }
            }
            (None, "evaluate") => {
                let is_checkout = task.solution.repository.is_some() && Path::new(&path).ends_with("solution");
                Action::Evaluate((!is_checkout).then_some(path))
            }
            (None, "history") => Action::Reply(history(recorder.state()).to_string()),
            (None, "restore") => {
                let number = given.get("checkpoint").and_then(Value::as_f64).map_or(u32::MAX, |number| number as u32);
                if !recorder.state().checkpoints.contains_key(&number) {
                    return Err(format!("There is no checkpoint {number}; `history` lists them."));
                }
                restoring(recorder.journal.load_checkpoint(number).map_err(cause)?, &task.solution, context.workspace)?
            }
            (None, "write_file") => Action::Write(path, Version::of_file(word("content").unwrap_or_default())),
            (None, "read_file") => {
                Action::Read { path, from_line: given.get("from_line").and_then(Value::as_u64).unwrap_or(1) }
            }
            (None, _) => Action::List(word("path").unwrap_or_default()),
        })
    }

    /// Waits for a call to end, or for ever if none runs. Dropping the future loses nothing.
    pub async fn finished(&mut self) -> (Id, ToolResult) {
        match self.running.join_next_with_id().await {
            Some(Ok(finished)) => finished,
            Some(Err(error)) => (error.id(), Err("The call was cut short.".into())),
            None => std::future::pending().await,
        }
    }

    pub fn record(&mut self, recorder: &mut Recorder, id: Id, result: ToolResult) {
        if let Some((call, began)) = self.calls.remove(&id) {
            finish_call(recorder, call, began, result);
        }
    }

    pub fn is_running(&self) -> bool {
        !self.calls.is_empty()
    }

    /// Ends the calls that are still running, once the agent has stopped.
    pub fn abandon(&mut self, recorder: &mut Recorder) {
        self.running = JoinSet::new();
        for (_, (call, began)) in self.calls.drain() {
            finish_call(recorder, call, began, Err("The agent stopped before the call had ended.".into()));
        }
    }
}

/// Puts `version` in place of the solution, as the tool `restore` does.
pub async fn restore(
    version: Version,
    environment: &Arc<TaskEnvironment>,
    container: &Arc<Container>,
    workspace: &mut Workspace,
) -> ToolResult {
    let action = restoring(version, &environment.task.solution, workspace)?;
    let executor =
        ToolExecutor { container: container.clone(), user: workspace.user, environment: environment.clone() };
    executor.run(action).await
}

fn restoring(version: Version, solution: &Solution, workspace: &Workspace) -> Result<Action, String> {
    let path = solution.shape.working_name("solution");
    let Some(repository) = &solution.repository else { return Ok(Action::Write(path, version)) };
    let now = workspace.read_changes(repository).ok_or("The solution is missing.")??;
    let changes = patch::to_reach(repository, &now, &version).map_err(|error| error.cause().to_owned())??;
    Ok(Action::Change(path, changes))
}

fn finish_call(recorder: &mut Recorder, call: ToolCall, began: Instant, result: ToolResult) {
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
        error: result.as_ref().err().map(|reason| text::head(reason, MAX_RECORDED_CHARACTERS)),
        seconds: (began.elapsed().as_secs_f64() * 1e3).round() / 1e3,
    });
    let bounded = |full: String| match full.chars().count() > MAX_RESULT_CHARACTERS {
        true => format!("{}\n[sandbox cut the rest]", text::head(&full, MAX_RESULT_CHARACTERS)),
        false => full,
    };
    // An agent that has stopped waiting needs no answer.
    let _ = call.reply.send(result.map(bounded).map_err(bounded));
}

fn history(state: &State) -> Value {
    let newest = state.checkpoints.iter().rev().take(HISTORY_LENGTH).rev().map(|(number, checkpoint)| {
        let verdict = checkpoint.verdict.as_ref();
        let (score, valid) = (verdict.and_then(|verdict| verdict.combined_score), verdict.map(|verdict| verdict.valid));
        json!({"checkpoint": number, "combined_score": score, "valid": valid})
    });
    json!({"best_checkpoint": state.best, "best_score": state.best_score(), "checkpoints": newest.collect::<Vec<_>>()})
}
