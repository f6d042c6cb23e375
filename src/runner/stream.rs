//! Turns what the agent's program prints into log lines, steps and turns, with the token blanked out.

use secrecy::{ExposeSecret, SecretString};

use super::launch::Spent;
use super::turn_detector::TurnDetector;
use crate::agent::{Cli, Lines, ReportedEnd, StreamEvent};
use crate::config::ModelAccess;
use crate::domain::{Step, Usage, text};
use crate::runtime::Chunk;

const STDERR_TAIL: usize = 4000;
const ACTION_CHARACTERS: usize = 160;

/// Something that the program's output has shown.
#[derive(Debug, PartialEq)]
pub enum StreamItem {
    /// These lines belong in the agent's log.
    Log(Vec<Vec<u8>>),
    /// The CLI named its conversation.
    Session {
        id: String,
        cli_version: Option<String>,
    },
    /// A response of the model has begun.
    TurnBegan,
    /// This line sums up what the agent did in a turn.
    TurnAction {
        turn: u32,
        action: String,
    },
    Step {
        turn: u32,
        step: Step,
    },
    /// The CLI reported the tokens of this whole start.
    Usage(Usage),
}

#[derive(Default)]
pub struct StreamReader {
    cli: Option<&'static dyn Cli>,
    token: SecretString,
    stdout: Lines,
    stderr: Lines,
    /// The items that the next [`StreamReader::take_items`] returns.
    items: Vec<StreamItem>,
    response_id: Option<String>,
    /// Whether the model's next words begin a turn, unless they name the current response.
    is_between_turns: bool,
    thought: String,
    turn: u32,
    /// Finds the turns of a CLI that does not mark its responses.
    detector: Option<TurnDetector>,
    /// The current turn's action if no tool is called. It is `None` once the action has been reported.
    pending_action: Option<String>,
    /// The number of tool calls that have no result yet.
    pub open_tools: u32,
    pub stderr_tail: String,
    pub outcome: Option<ReportedEnd>,
    /// What the CLI said if it cannot run commands in this image.
    pub no_shell: Option<String>,
}

impl StreamReader {
    pub fn new(model: Option<&ModelAccess>, spent: Spent) -> Self {
        Self {
            cli: model.map(|model| model.cli),
            token: model.map(|model| model.login.token.clone()).unwrap_or_default(),
            is_between_turns: true,
            turn: spent.shown_turns,
            detector: model.filter(|model| !model.cli.marks_responses()).map(|_| TurnDetector::default()),
            ..Self::default()
        }
    }

    pub fn take_items(&mut self) -> Vec<StreamItem> {
        std::mem::take(&mut self.items)
    }

    pub fn push(&mut self, chunk: Chunk) {
        match chunk {
            Chunk::Stdout(bytes) => {
                let lines = self.stdout.push(&bytes);
                self.read_stdout(lines);
            }
            Chunk::Stderr(bytes) => {
                let lines = self.stderr.push(&bytes);
                self.read_stderr(lines);
            }
        }
    }

    /// Catches up with the turns that the gateway has counted. Call it after each of the gateway's events.
    pub fn follow_gateway(&mut self, spent: Spent, now: f64) {
        let due = self.detector.as_mut().map_or(0, |detector| detector.follow(spent.requests, spent.turns, now));
        self.advance_to(due);
    }

    /// Reads what is left once the output has ended.
    pub fn finish(&mut self, spent: Spent) {
        let (stdout, stderr) = (self.stdout.rest(), self.stderr.rest());
        self.read_stdout(Vec::from_iter(stdout));
        self.read_stderr(Vec::from_iter(stderr));
        self.flush_thought();
        if self.detector.is_some() {
            self.advance_to(spent.turns);
        }
        self.flush_action();
    }

    /// Whether a CLI that has taken `turns` would now go past `max_turns`.
    pub fn would_pass(&self, turns: u32, max_turns: u32) -> bool {
        let wants_another = self.is_between_turns && self.open_tools == 0;
        self.outcome.is_none() && turns + u32::from(wants_another) > max_turns
    }

    fn redacted(&self, mut lines: Vec<Vec<u8>>) -> Vec<Vec<u8>> {
        for line in &mut lines {
            if let std::borrow::Cow::Owned(clean) = text::redact(line, self.token.expose_secret()) {
                *line = clean;
            }
        }
        lines
    }

    fn read_stdout(&mut self, lines: Vec<Vec<u8>>) {
        let lines = self.redacted(lines);
        if let Some(cli) = self.cli {
            lines.iter().flat_map(|line| cli.read(line)).for_each(|event| self.handle(event));
        }
        self.items.push(StreamItem::Log(lines));
    }

    fn read_stderr(&mut self, lines: Vec<Vec<u8>>) {
        let lines = self.redacted(lines);
        for line in &lines {
            self.stderr_tail.push_str(&String::from_utf8_lossy(&line[line.len().saturating_sub(STDERR_TAIL)..]));
            self.stderr_tail.push('\n');
        }
        self.stderr_tail = text::tail(&self.stderr_tail, STDERR_TAIL);
        // A CLI's log holds its stdout alone, so that a program can parse it.
        if self.cli.is_none() {
            self.items.push(StreamItem::Log(lines));
        }
    }

    fn handle(&mut self, event: StreamEvent) {
        match event {
            StreamEvent::Session { id, cli_version } => self.items.push(StreamItem::Session { id, cli_version }),
            StreamEvent::Response(id) if self.response_id.as_ref() == Some(&id) => self.is_between_turns = false,
            StreamEvent::Response(id) => {
                if self.response_id.is_some() || self.is_between_turns {
                    self.begin_turn();
                }
                self.response_id = Some(id);
            }
            StreamEvent::UnnamedResponse if self.is_between_turns && self.open_tools == 0 => self.begin_turn(),
            StreamEvent::Thought(piece) if self.thought.len() < 4 * Step::MAX_TEXT => self.thought.push_str(&piece),
            StreamEvent::UnnamedResponse | StreamEvent::Thought(_) => {}
            StreamEvent::Usage(usage) => self.items.push(StreamItem::Usage(usage)),
            StreamEvent::Step(step) => self.add_step(step),
            StreamEvent::NoShell(message) => self.no_shell = Some(message),
            StreamEvent::ReportedEnd(outcome) => self.outcome = Some(outcome),
        }
    }

    fn add_step(&mut self, step: Step) {
        self.flush_thought();
        if self.detector.as_mut().is_some_and(|detector| detector.begins_turn(&step, self.turn)) {
            self.begin_turn();
        }
        if let (Some(action), Step::Text { .. } | Step::ToolCall { .. }) = (&mut self.pending_action, &step) {
            *action = step.action(ACTION_CHARACTERS);
        }
        match step {
            Step::ToolCall { .. } => {
                self.open_tools += 1;
                self.flush_action();
            }
            Step::ToolResult { .. } => {
                self.open_tools = self.open_tools.saturating_sub(1);
                self.is_between_turns = true;
            }
            _ => {}
        }
        self.items.push(StreamItem::Step { turn: self.turn, step });
    }

    fn advance_to(&mut self, turn: u32) {
        while self.turn < turn {
            self.begin_turn();
        }
    }

    fn begin_turn(&mut self) {
        self.flush_thought();
        self.flush_action();
        self.response_id = None;
        self.is_between_turns = false;
        self.turn += 1;
        self.pending_action = Some("(thinking)".into());
        self.items.push(StreamItem::TurnBegan);
    }

    fn flush_thought(&mut self) {
        if !self.thought.is_empty() {
            let step = Step::Thinking { text: std::mem::take(&mut self.thought) };
            self.items.push(StreamItem::Step { turn: self.turn, step });
        }
    }

    fn flush_action(&mut self) {
        if let Some(action) = self.pending_action.take() {
            self.items.push(StreamItem::TurnAction { turn: self.turn, action });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_that_is_split_between_chunks_reaches_neither_the_log_nor_the_stderr_tail() {
        let mut reader = StreamReader { token: "made-up-token".into(), ..StreamReader::default() };
        for piece in ["a made-", "up-token\nb made-up", "-token"] {
            reader.push(Chunk::Stderr(piece.into()));
        }
        reader.finish(Spent::default());
        let lines = reader.take_items().into_iter().flat_map(|item| match item {
            StreamItem::Log(lines) => lines,
            other => panic!("{other:?}"),
        });
        assert_eq!(lines.collect::<Vec<_>>(), [b"a [token]", b"b [token]"]);
        assert_eq!(reader.stderr_tail, "a [token]\nb [token]\n");
    }

    #[test]
    fn a_turn_is_summed_up_by_its_first_tool_call_and_numbered_after_earlier_segments() {
        let mut reader = StreamReader::new(None, Spent { shown_turns: 4, ..Spent::default() });
        let call = |path: &str| {
            let input = serde_json::json!({"path": path});
            StreamEvent::Step(Step::ToolCall { id: path.into(), name: "Read".into(), input })
        };
        let text = |text: &str| StreamEvent::Step(Step::Text { text: text.into() });
        let response = |id: &str| StreamEvent::Response(id.into());
        for event in [response("1"), text("Look."), call("a"), response("1"), call("b"), response("2"), text("Done.")] {
            reader.handle(event);
        }
        reader.finish(Spent::default());
        let actions = reader.take_items().into_iter().filter_map(|item| match item {
            StreamItem::TurnAction { turn, action } => Some(format!("{turn} {action}")),
            _ => None,
        });
        assert_eq!(actions.collect::<Vec<_>>(), ["5 Read: a", "6 Done."]);
    }
}
