//! Turns what the agent's program prints into `agent.log`, steps and turns.

use std::borrow::Cow;

use secrecy::{ExposeSecret, SecretString};

use super::audit::Audit;
use super::pace::TurnDetector;
use super::recorder::Recorder;
use crate::agent::{Cli, Lines, Outcome, StreamEvent};
use crate::config::ModelAccess;
use crate::domain::{EventKind, Result, Step, text};
use crate::record::AgentLog;
use crate::runtime::Chunk;

const STDERR_TAIL: usize = 4000;
const ACTION_CHARACTERS: usize = 160;

pub struct Transcript {
    cli: Option<&'static dyn Cli>,
    token: SecretString,
    log: AgentLog,
    stdout: Lines,
    stderr: Lines,
    /// Its requests do not pass the gateway, so turns and usage are taken from what it prints.
    is_direct: bool,
    response: Option<String>,
    /// The next words of the model begin a turn, unless they name the current response.
    is_between_turns: bool,
    thought: String,
    turn: u32,
    /// For a CLI that does not mark its responses.
    pace: Option<TurnDetector>,
    /// What the turn's line will say if no tool is called; `None` once the line is out.
    untold: Option<String>,
    pub audit: Option<Audit>,
    pub open_tools: u32,
    pub stderr_tail: String,
    pub outcome: Option<Outcome>,
    pub no_shell: Option<String>,
}

impl Transcript {
    pub fn new(recorder: &Recorder, model: Option<&ModelAccess>) -> Result<Self> {
        Ok(Self {
            cli: model.map(|model| model.cli),
            token: model.map(|model| model.login.token.clone()).unwrap_or_default(),
            log: AgentLog::open(recorder.journal.dir())?,
            stdout: Lines::default(),
            stderr: Lines::default(),
            is_direct: model.is_some_and(|model| model.cli.route().direct().is_some()),
            response: None,
            is_between_turns: true,
            thought: String::new(),
            turn: recorder.state().tally.shown_turns,
            pace: model.filter(|model| !model.cli.marks_responses()).map(|_| TurnDetector::default()),
            untold: None,
            audit: None,
            open_tools: 0,
            stderr_tail: String::new(),
            outcome: None,
            no_shell: None,
        })
    }

    pub fn take(&mut self, recorder: &mut Recorder, chunk: Chunk) -> Result<()> {
        match chunk {
            Chunk::Stdout(bytes) => {
                let lines = self.stdout.push(&bytes);
                self.output(recorder, &lines)
            }
            Chunk::Stderr(bytes) => {
                let lines = self.stderr.push(&bytes);
                self.errors(&lines)
            }
        }
    }

    /// To be called after each report of the gateway's.
    pub fn keep_pace(&mut self, recorder: &mut Recorder) {
        let (now, tally) = (recorder.clock.seconds(), &recorder.state().tally);
        let due = self.pace.as_mut().map_or(0, |pace| pace.follow(tally.requests, tally.turns, now));
        self.reach_turn(recorder, due);
    }

    fn reach_turn(&mut self, recorder: &mut Recorder, turn: u32) {
        (self.turn..turn).for_each(|_| self.begin_turn(recorder));
    }

    pub fn finish(&mut self, recorder: &mut Recorder) -> Result<()> {
        let (output, errors) = (Vec::from_iter(self.stdout.rest()), Vec::from_iter(self.stderr.rest()));
        let written = self.output(recorder, &output).and(self.errors(&errors));
        self.tell_thought(recorder);
        if self.pace.is_some() {
            self.reach_turn(recorder, recorder.state().tally.turns);
        }
        self.tell_turn(recorder);
        written
    }

    /// Whether a CLI that only its stream can cap would now go past `max_turns`.
    pub fn has_spent(&self, turns: u32, max_turns: u32) -> bool {
        let wants_another = self.is_between_turns && self.open_tools == 0;
        self.is_direct && self.outcome.is_none() && turns + u32::from(wants_another) > max_turns
    }

    fn clean<'a>(&self, lines: &'a [Vec<u8>]) -> Vec<Cow<'a, [u8]>> {
        lines.iter().map(|line| text::redact(line, self.token.expose_secret())).collect()
    }

    fn output(&mut self, recorder: &mut Recorder, lines: &[Vec<u8>]) -> Result<()> {
        let lines = self.clean(lines);
        if let Some(cli) = self.cli {
            lines.iter().flat_map(|line| cli.read(line)).for_each(|said| self.hear(recorder, said));
        }
        self.log.add(lines.iter().map(AsRef::as_ref))
    }

    fn errors(&mut self, lines: &[Vec<u8>]) -> Result<()> {
        let lines = self.clean(lines);
        for line in &lines {
            self.stderr_tail.push_str(&String::from_utf8_lossy(&line[line.len().saturating_sub(STDERR_TAIL)..]));
            self.stderr_tail.push('\n');
        }
        self.stderr_tail = text::tail(&self.stderr_tail, STDERR_TAIL);
        // A CLI's log stays one stream that a program can parse.
        if self.cli.is_some() { Ok(()) } else { self.log.add(lines.iter().map(AsRef::as_ref)) }
    }

    fn hear(&mut self, recorder: &mut Recorder, said: StreamEvent) {
        match said {
            StreamEvent::Session { id, cli_version } => recorder.emit(EventKind::Session { id, cli_version }),
            StreamEvent::Response(id) if self.response.as_ref() == Some(&id) => self.is_between_turns = false,
            StreamEvent::Response(id) => {
                if self.response.is_some() || self.is_between_turns {
                    self.begin_turn(recorder);
                }
                self.response = Some(id);
            }
            StreamEvent::UnnamedResponse if self.is_between_turns && self.open_tools == 0 => self.begin_turn(recorder),
            StreamEvent::UnnamedResponse => {}
            StreamEvent::Thought(piece) if self.thought.len() < 4 * Step::MAX_TEXT => self.thought.push_str(&piece),
            StreamEvent::Thought(_) => {}
            StreamEvent::Usage(usage) => recorder.emit(EventKind::UsageSeen(usage)),
            StreamEvent::Step(step) => {
                self.tell_thought(recorder);
                if self.pace.as_mut().is_some_and(|pace| pace.begins_turn(&step, self.turn)) {
                    self.reach_turn(recorder, self.turn + 1);
                }
                if let (Some(untold), Step::Text { .. } | Step::ToolCall { .. }) = (&mut self.untold, &step) {
                    *untold = step.action(ACTION_CHARACTERS);
                }
                match step {
                    Step::ToolCall { .. } => {
                        self.open_tools += 1;
                        self.tell_turn(recorder);
                    }
                    Step::ToolResult { .. } => {
                        (self.open_tools, self.is_between_turns) = (self.open_tools.saturating_sub(1), true)
                    }
                    _ => {}
                }
                self.audit.iter().for_each(|audit| audit.step(recorder, &step));
                recorder.emit(EventKind::Step { turn: self.turn, step: step.bounded() });
            }
            StreamEvent::NoShell(complaint) => self.no_shell = Some(complaint),
            StreamEvent::Outcome(outcome) => self.outcome = Some(outcome),
        }
    }

    fn begin_turn(&mut self, recorder: &mut Recorder) {
        self.tell_thought(recorder);
        self.tell_turn(recorder);
        (self.response, self.is_between_turns) = (None, false);
        (self.turn, self.untold) = (self.turn + 1, Some("(thinking)".into()));
        if self.is_direct {
            recorder.emit(EventKind::TurnSeen);
        }
    }

    fn tell_thought(&mut self, recorder: &mut Recorder) {
        if !self.thought.is_empty() {
            let step = Step::Thinking { text: std::mem::take(&mut self.thought) };
            recorder.emit(EventKind::Step { turn: self.turn, step: step.bounded() });
        }
    }

    fn tell_turn(&mut self, recorder: &mut Recorder) {
        if let Some(action) = self.untold.take() {
            recorder.emit(EventKind::Turn { turn: self.turn, action });
        }
    }
}
