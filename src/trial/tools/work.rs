//! Doing what a tool call asks. All of it happens in the container, so no path of the agent's is opened by the host.

use std::sync::Arc;
use std::time::Duration;

use super::Answer;
use crate::domain::wire::{self, Kind};
use crate::domain::{Version, container_layout, units};
use crate::runtime::guest::Program;
use crate::runtime::{Chunk, Container, User};
use crate::scorer::ScoringService;

const FILE_LIMIT: Duration = Duration::from_secs(60);
/// Of each stream. It is more than a result may hold.
const MAX_KEPT_BYTES: usize = 128 << 10;

pub enum Work {
    Say(String),
    Evaluate(String),
    Read { path: String, from_line: u64 },
    List(String),
    Write(String, Version),
    AsAgent { argv: Vec<String>, input: String, limit: Duration },
    AsScorer { argv: Vec<String>, input: String, limit: Duration, solution: Option<Version> },
}

pub struct Workplace {
    pub container: Arc<Container>,
    pub user: User,
    pub judge: ScoringService,
    /// The agent's, besides the task's.
    pub variables: Vec<(String, String)>,
}

impl Workplace {
    pub async fn run(&self, work: Work) -> Answer {
        let places = self.container.places();
        // Absolute, so that no path can pass for an option.
        let whole = |path: &str| {
            if path.starts_with('/') {
                path.to_owned()
            } else {
                format!("{}/{path}", places.of(container_layout::WORKSPACE))
            }
        };
        match work {
            Work::Say(words) => Ok(words),
            Work::Evaluate(path) => {
                self.guest(&["evaluate", &places.gateway_port.to_string(), &whole(&path)], &[]).await
            }
            Work::Read { path, from_line } => {
                self.launch(vec!["tail".into(), "-n".into(), format!("+{from_line}"), whole(&path)], "", FILE_LIMIT)
                    .await
            }
            Work::List(path) => self.launch(vec!["ls".into(), "-lAR".into(), whole(&path)], "", FILE_LIMIT).await,
            Work::Write(path, version) => {
                let mut frames = Vec::new();
                for file in version.files() {
                    wire::encode_file(
                        &mut frames,
                        &file.name,
                        if file.executable { 0o755 } else { 0o644 },
                        &file.bytes,
                    );
                }
                wire::encode(&mut frames, Kind::Finish, 0, &[]);
                self.guest(&["place", &whole(&path)], &frames).await.map(|_| format!("Wrote {path}."))
            }
            Work::AsAgent { mut argv, input, limit } => {
                argv.iter_mut()
                    .take(1)
                    .filter(|program| program.starts_with(container_layout::EVAL))
                    .for_each(|program| *program = places.of(program));
                self.launch(argv, &input, limit).await
            }
            Work::AsScorer { argv, input, limit, solution } => {
                self.judge.run_tool(&self.container, argv, &input, solution.as_ref(), limit).await
            }
        }
    }

    async fn launch(&self, argv: Vec<String>, input: &str, limit: Duration) -> Answer {
        let places = self.container.places();
        let env = self.judge.task.environment.env.clone().into_iter().chain(self.variables.clone()).collect();
        let mut program =
            Program { argv, env, directory: places.of(container_layout::WORKSPACE), ..Program::default() };
        program.set_user("agent", &places.of(container_layout::AGENT_HOME));
        let mut orders = Vec::new();
        program.encode(&mut orders, 0);
        orders.extend(input.bytes());
        let began = std::time::Instant::now();
        let answer = self.guest(&["keep", "--within", &limit.as_millis().to_string(), "launch"], &orders).await;
        answer.map_err(|said| match began.elapsed() >= limit {
            true => format!("It passed its time limit of {}.\n{said}", units::show_duration(limit)),
            false => said,
        })
    }

    async fn guest(&self, words: &[&str], orders: &[u8]) -> Answer {
        if words.iter().any(|word| word.contains('\0') || word.len() > 4096) {
            return Err("That is no path.".into());
        }
        let (mut input, mut output) =
            self.container.exec(self.user, words).await.map_err(|error| error.cause().to_owned())?;
        let send = async {
            input.send(orders).await;
            input.close().await;
            std::future::pending().await
        };
        let gather = async {
            let mut kept = [Vec::new(), Vec::new()];
            while let Some(chunk) = output.next().await {
                let (stream, bytes) = match &chunk {
                    Chunk::Stdout(bytes) => (&mut kept[0], bytes),
                    Chunk::Stderr(bytes) => (&mut kept[1], bytes),
                };
                stream.extend(bytes.iter().take(MAX_KEPT_BYTES - stream.len()));
            }
            kept.map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
        };
        let [printed, complaints] = tokio::select! { kept = gather => kept, never = send => never };
        match output.exit_code().await {
            Some(0) => Ok(printed),
            code => Err(format!("It failed with exit code {}.\n{complaints}{printed}", code.unwrap_or(-1))),
        }
    }
}
