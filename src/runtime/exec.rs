//! One command of the guest, run in a container under a uid of our choice.

use std::future::ready;
use std::pin::Pin;
use std::time::Duration;

use bollard::container::LogOutput;
use bollard::exec::{ResizeExecOptions, StartExecOptions, StartExecResults};
use bollard::models::ExecConfig;
use bytes::Bytes;
use futures::StreamExt;
use futures::stream::BoxStream;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::watch;

use super::Engine;
use crate::domain::{Error, Result, container_layout};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
}

impl User {
    /// The user whose group has the same number.
    pub const fn of(uid: u32) -> Self {
        Self { uid, gid: uid }
    }
}

impl std::fmt::Display for User {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.uid, self.gid)
    }
}

/// A piece of output. It may end in the middle of a line or a character.
pub enum Chunk {
    Stdout(Bytes),
    Stderr(Bytes),
}

#[derive(Debug, Clone, Copy)]
pub struct TerminalSize {
    pub columns: u16,
    pub rows: u16,
}

pub struct ExecInput(Pin<Box<dyn AsyncWrite + Send>>);

pub struct ExecOutput {
    stream: BoxStream<'static, Chunk>,
    process: Process,
    exit_code: Option<i64>,
}

enum Process {
    Exec {
        engine: Engine,
        id: String,
    },
    /// Holds its exit code, once it has one.
    Local(watch::Receiver<Option<i64>>),
}

pub(super) async fn start(
    engine: &Engine,
    container: &str,
    user: User,
    words: &[&str],
    tty: bool,
) -> Result<(ExecInput, ExecOutput)> {
    let failed = |error| engine.failed("start a process in the container", &error);
    let config = ExecConfig {
        attach_stdin: Some(true),
        attach_stdout: Some(true),
        attach_stderr: Some(true),
        tty: Some(tty),
        cmd: Some([container_layout::GUEST].iter().chain(words).map(|word| (*word).to_owned()).collect()),
        user: Some(user.to_string()),
        working_dir: Some("/".into()),
        ..Default::default()
    };
    let id = engine.docker.create_exec(container, config).await.map_err(failed)?.id;
    match engine.docker.start_exec(&id, Some(StartExecOptions { tty, ..Default::default() })).await.map_err(failed)? {
        StartExecResults::Attached { output, input } => {
            let stream = output.scan((), |(), output| {
                ready(output.ok().map(|output| match output {
                    LogOutput::StdOut { message } | LogOutput::Console { message } => Chunk::Stdout(message),
                    other => Chunk::Stderr(other.into_bytes()),
                }))
            });
            let process = Process::Exec { engine: engine.clone(), id };
            Ok((ExecInput(input), ExecOutput { stream: stream.fuse().boxed(), process, exit_code: None }))
        }
        StartExecResults::Detached => Err(Error::environment("the engine did not attach to a process that it started")),
    }
}

impl ExecInput {
    pub(super) fn new(input: impl AsyncWrite + Send + 'static) -> Self {
        Self(Box::pin(input))
    }

    /// A process that has gone cannot be written to; its output and exit code say why, so no error is given here.
    pub async fn send(&mut self, bytes: &[u8]) {
        let _ = self.0.write_all(bytes).await;
        let _ = self.0.flush().await;
    }

    pub async fn close(&mut self) {
        // An exec's input ends only when it is shut down, and a pipe only when it is dropped.
        let _ = self.0.shutdown().await;
        self.0 = Box::pin(tokio::io::sink());
    }
}

impl ExecOutput {
    pub(super) fn local(stream: BoxStream<'static, Chunk>, exit_code: watch::Receiver<Option<i64>>) -> Self {
        Self { stream, process: Process::Local(exit_code), exit_code: None }
    }

    /// `None` at the end, however that came.
    pub async fn next(&mut self) -> Option<Chunk> {
        self.stream.next().await
    }

    /// For a process that has a terminal.
    pub async fn resize(&mut self, TerminalSize { columns, rows }: TerminalSize) {
        if let Process::Exec { engine, id } = &self.process {
            let _ = engine.docker.resize_exec(id, ResizeExecOptions { height: rows, width: columns }).await;
        }
    }

    /// Ask after the output has ended. The engine may lag behind that; `None` if it never tells.
    pub async fn exit_code(&mut self) -> Option<i64> {
        for pause in [0, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 3000] {
            if self.exit_code.is_some() {
                break;
            }
            tokio::time::sleep(Duration::from_millis(pause)).await;
            self.is_running().await?;
        }
        self.exit_code
    }

    /// Whether the process still runs; `None` if the engine cannot say.
    pub async fn is_running(&mut self) -> Option<bool> {
        let (is_running, code) = match &self.process {
            Process::Exec { engine, id } => {
                engine.docker.inspect_exec(id).await.ok().map(|facts| (facts.running == Some(true), facts.exit_code))?
            }
            Process::Local(code) => {
                let code = *code.borrow();
                (code.is_none(), code)
            }
        };
        self.exit_code = code.filter(|_| !is_running);
        Some(is_running)
    }
}
