//! Writes `trajectory.json` in the Agent Trajectory Interchange Format (ATIF), step by step and in bounded memory.

use std::io::{self, Write};
use std::path::Path;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::log::Events;
use super::{State, files, name};
use crate::domain::{EventKind, Response, Result, Step};

/// One step of the trajectory: a prompt, or all that the agent did in one turn.
#[derive(Serialize)]
struct AtifStep {
    step_id: u32,
    timestamp: Timestamp,
    source: &'static str,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    model_name: Option<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    reasoning_content: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Value>,
    #[serde(skip_serializing_if = "Observation::is_empty")]
    observation: Observation,
    #[serde(skip_serializing_if = "Option::is_none")]
    metrics: Option<Value>,
    /// The agent's turn, or `None` for a prompt.
    #[serde(skip)]
    turn: Option<u32>,
}

#[derive(Default, Serialize)]
struct Observation {
    results: Vec<Value>,
}

impl Observation {
    fn is_empty(&self) -> bool {
        self.results.is_empty()
    }
}

pub fn write(dir: &Path, state: &State) -> Result<()> {
    let (settings, tally) = (&state.start.settings, &state.tally);
    let version = state.cli_version.as_deref().unwrap_or("unknown");
    let agent = json!({"name": settings.agent, "version": version, "model_name": tally.served_model,
        "extra": {"billing": settings.billing()}});
    let (events, responses) = (Events::open(dir)?, Events::open(dir)?);
    // The gateway's responses pair up with the CLI's only if neither saw one that the other did not.
    let turns = responses.map_while(Result::ok).filter_map(|event| match event.kind {
        EventKind::Response(response) if response.is_turn && tally.turns == tally.shown_turns => Some(response),
        _ => None,
    });
    files::replace(&dir.join(name::TRAJECTORY), |file| {
        write!(file, "{{\"schema_version\": \"ATIF-v1.8\",\n\"agent\": {agent},\n")?;
        if let Some(id) = &state.session_id {
            writeln!(file, "\"session_id\": {},", json!(id))?;
        }
        file.write_all(b"\"steps\": [")?;
        let steps = write_steps(file, events, turns, state.started_at)?;
        let known = |count: u64| tally.known_usage().map(|_| count);
        let totals = json!({
            "total_prompt_tokens": known(tally.usage.prompt_tokens()),
            "total_completion_tokens": known(tally.usage.output_tokens),
            "total_cached_tokens": known(tally.usage.cache_read_input_tokens),
            "total_cost_usd": state.cost_usd(),
            "total_steps": steps,
        });
        writeln!(file, "\n],\n\"final_metrics\": {totals}}}")
    })
}

/// Writes the steps, and returns their number.
fn write_steps(
    file: &mut dyn Write,
    events: Events,
    mut responses: impl Iterator<Item = Response>,
    started_at: Timestamp,
) -> io::Result<u32> {
    let mut current: Option<AtifStep> = None;
    for event in events.map_while(Result::ok) {
        let (turn, step) = match event.kind {
            EventKind::SegmentStarted { prompt, .. } => (None, Step::Text { text: prompt }),
            EventKind::Step { step: step @ Step::Hint { .. }, .. } => (None, step),
            EventKind::Step { turn, step } => (Some(turn), step),
            _ => continue,
        };
        let mut entry = match current.take() {
            Some(entry) if turn.is_some() && entry.turn == turn => entry,
            before => {
                if let Some(finished) = &before {
                    finished.write(file)?;
                }
                let mut entry = AtifStep::new(before.map_or(1, |entry| entry.step_id + 1), event.time, turn);
                if let Some(response) = turn.and_then(|_| responses.next()) {
                    entry.set_metrics(response);
                }
                entry
            }
        };
        entry.add(step);
        current = Some(entry);
    }
    // The format requires at least one step.
    let unstarted = || AtifStep {
        source: "system",
        message: "The agent was never started.".into(),
        ..AtifStep::new(1, started_at, None)
    };
    let last = current.unwrap_or_else(unstarted);
    last.write(file).map(|()| last.step_id)
}

impl AtifStep {
    fn new(step_id: u32, timestamp: Timestamp, turn: Option<u32>) -> Self {
        Self {
            step_id,
            timestamp,
            source: if turn.is_some() { "agent" } else { "user" },
            message: String::new(),
            model_name: None,
            reasoning_content: String::new(),
            tool_calls: Vec::new(),
            observation: Observation::default(),
            metrics: None,
            turn,
        }
    }

    fn set_metrics(&mut self, Response { model, usage, cost_usd, .. }: Response) {
        self.model_name = Some(model);
        self.metrics = Some(json!({"prompt_tokens": usage.prompt_tokens(), "completion_tokens": usage.output_tokens,
            "cached_tokens": usage.cache_read_input_tokens, "cost_usd": cost_usd}));
    }

    fn add(&mut self, step: Step) {
        let join = |whole: &mut String, part: String| {
            whole.extend((!whole.is_empty()).then_some('\n'));
            whole.push_str(&part);
        };
        match step {
            Step::Text { text } | Step::Hint { text } => join(&mut self.message, text),
            Step::Thinking { text } => join(&mut self.reasoning_content, text),
            Step::ToolCall { id, name, input } => {
                let arguments = if input.is_object() { input } else { json!({"input": input}) };
                self.tool_calls.push(json!({"tool_call_id": id, "function_name": name, "arguments": arguments}));
            }
            Step::ToolResult { id, text, .. } => {
                let source = self.tool_calls.iter().any(|call| call["tool_call_id"] == id).then_some(id);
                self.observation.results.push(json!({"source_call_id": source, "content": text}));
            }
        }
    }

    fn write(&self, file: &mut dyn Write) -> io::Result<()> {
        file.write_all(if self.step_id == 1 { b"\n" } else { b",\n" })?;
        Ok(serde_json::to_writer(file, self)?)
    }
}
