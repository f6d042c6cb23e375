//! Does what a tool call asks. All of it happens in the container, so the host opens no path of the agent's.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::container::{Container, GuestCommand, OutputLimits, Program, encode_changes};
use crate::domain::wire::{self, Kind};
use crate::domain::{Changes, Version, container_layout, units};
use crate::environment::TaskEnvironment;
use crate::runtime::User;

const FILE_LIMIT: Duration = Duration::from_secs(60);
/// This much of each stream is kept, which is more than a result may hold.
const MAX_KEPT_BYTES: usize = 128 << 10;
/// The guest enforces a program's time limit. The host waits this much longer, in case the agent has stopped the guest.
const HOST_MARGIN: Duration = Duration::from_secs(30);
const MAX_PATH_BYTES: usize = 4096;

/// The text that the model gets, as the call's result or as its error.
pub type ToolResult = Result<String, String>;

pub enum Action {
    Reply(String),
    /// Scores the version at a path, or else the checkout.
    Evaluate(Option<String>),
    Read {
        path: String,
        from_line: u64,
    },
    List(String),
    Write(String, Version),
    Change(String, Changes),
    AsAgent {
        argv: Vec<String>,
        input: String,
        limit: Duration,
    },
    AsScorer {
        argv: Vec<String>,
        input: String,
        limit: Duration,
        solution: Option<Version>,
    },
}

pub struct ToolExecutor {
    pub container: Arc<Container>,
    pub user: User,
    pub environment: Arc<TaskEnvironment>,
}

impl ToolExecutor {
    pub async fn run(&self, action: Action) -> ToolResult {
        let paths = self.container.paths();
        // Paths are made absolute, so that none can pass for an option.
        let absolute = |path: &str| match path {
            _ if path.contains('\0') || path.len() > MAX_PATH_BYTES => Err("That is no path.".to_owned()),
            _ if path.starts_with('/') => Ok(path.to_owned()),
            _ => Ok(format!("{}/{path}", paths.of(container_layout::WORKSPACE))),
        };
        match action {
            Action::Reply(reply) => Ok(reply),
            // An evaluation takes as long as the queue of scorings does, and each of those has its own limit.
            Action::Evaluate(path) => {
                let path = path.as_deref().map(absolute).transpose()?;
                let command = GuestCommand::Evaluate { port: paths.gateway_port, path: path.as_deref() };
                self.run_guest(command, &[], Duration::MAX).await
            }
            Action::Read { path, from_line } => {
                let argv = vec!["tail".into(), "-n".into(), format!("+{from_line}"), absolute(&path)?];
                self.launch(argv, "", FILE_LIMIT).await
            }
            Action::List(path) => self.launch(vec!["ls".into(), "-lAR".into(), absolute(&path)?], "", FILE_LIMIT).await,
            Action::Write(path, version) => {
                let mut frames = Vec::new();
                for file in version.files() {
                    let mode = if file.executable { 0o755 } else { 0o644 };
                    wire::encode_file(&mut frames, &file.name, mode, &file.bytes);
                }
                wire::encode(&mut frames, Kind::Finish, 0, &[]);
                self.run_guest(GuestCommand::Write(&absolute(&path)?), &frames, FILE_LIMIT).await?;
                Ok(format!("Wrote {path}."))
            }
            Action::Change(path, changes) => {
                let mut request = Vec::new();
                encode_changes(&mut request, &absolute(&path)?, &changes, 0o777);
                Program { argv: vec!["true".into()], directory: "/".into(), ..Program::default() }
                    .encode(&mut request, 0);
                self.run_guest(GuestCommand::Launch, &request, FILE_LIMIT).await?;
                Ok(format!("Wrote {path}."))
            }
            Action::AsAgent { mut argv, input, limit } => {
                if let Some(program) = argv.first_mut().filter(|program| program.starts_with(container_layout::EVAL)) {
                    *program = paths.of(program);
                }
                self.launch(argv, &input, limit).await
            }
            Action::AsScorer { argv, input, limit, solution } => {
                self.environment.scorer.run_tool(&self.container, argv, &input, solution.as_ref(), limit).await
            }
        }
    }

    /// Runs a command line as the agent, in its workspace.
    async fn launch(&self, argv: Vec<String>, input: &str, limit: Duration) -> ToolResult {
        let program = Program { argv, ..self.environment.agent_program("agent", &self.container.paths()) };
        let (began, host_limit) = (Instant::now(), limit.saturating_add(HOST_MARGIN));
        let result =
            self.run_guest(GuestCommand::LaunchWithin(limit), &program.launch_request(input), host_limit).await;
        result.map_err(|failure| match began.elapsed() >= limit {
            true => format!("It passed its time limit of {}.\n{failure}", units::show_duration(limit)),
            false => failure,
        })
    }

    async fn run_guest(&self, command: GuestCommand<'_>, stdin: &[u8], limit: Duration) -> ToolResult {
        let output = self.container.run(self.user, command, stdin, OutputLimits::head(MAX_KEPT_BYTES, limit)).await;
        let output = output.map_err(|error| error.cause().to_owned())?;
        let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        match output.code {
            Some(0) => Ok(stdout.into_owned()),
            code => Err(format!("It failed with exit code {}.\n{stderr}{stdout}", code.unwrap_or(-1))),
        }
    }
}
