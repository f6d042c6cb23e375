//! Turns what the agent's program prints into `agent.log`, steps and turns.

use std::borrow::Cow;

use secrecy::{ExposeSecret, SecretString};

use super::audit::Audit;
use super::plan::ModelAccess;
use super::recorder::Recorder;
use crate::agent::{Cli, Lines, Outcome, Said};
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
    response: Option<String>,
    turn: u32,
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
            response: None,
            turn: recorder.state().tally.shown_turns,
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

    pub fn finish(&mut self, recorder: &mut Recorder) -> Result<()> {
        let (output, errors) = (Vec::from_iter(self.stdout.rest()), Vec::from_iter(self.stderr.rest()));
        let written = self.output(recorder, &output).and(self.errors(&errors));
        self.tell_turn(recorder);
        written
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

    fn hear(&mut self, recorder: &mut Recorder, said: Said) {
        match said {
            Said::Session { id, cli_version } => recorder.emit(EventKind::Session { id, cli_version }),
            Said::Response(id) if self.response.as_ref() == Some(&id) => {}
            Said::Response(id) => {
                self.tell_turn(recorder);
                (self.response, self.turn, self.untold) = (Some(id), self.turn + 1, Some("(thinking)".into()));
            }
            Said::Step(step) => {
                if let (Some(untold), Step::Text { .. } | Step::ToolCall { .. }) = (&mut self.untold, &step) {
                    *untold = step.action(ACTION_CHARACTERS);
                }
                match step {
                    Step::ToolCall { .. } => {
                        self.open_tools += 1;
                        self.tell_turn(recorder);
                    }
                    Step::ToolResult { .. } => self.open_tools = self.open_tools.saturating_sub(1),
                    _ => {}
                }
                self.audit.iter().for_each(|audit| audit.step(recorder, &step));
                recorder.emit(EventKind::Step { turn: self.turn, step: step.bounded() });
            }
            Said::NoShell(complaint) => self.no_shell = Some(complaint),
            Said::Outcome(outcome) => self.outcome = Some(outcome),
        }
    }

    fn tell_turn(&mut self, recorder: &mut Recorder) {
        if let Some(action) = self.untold.take() {
            recorder.emit(EventKind::Turn { turn: self.turn, action });
        }
    }
}
