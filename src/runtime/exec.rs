//! Runs one guest command in a container, under a chosen uid.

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
use tokio_util::sync::CancellationToken;
use tracing::{debug, instrument};

use super::Engine;
use super::engine::status_of;
use crate::domain::{Error, Result, container_layout, wire};

/// The uid and gid that a process in a container runs under.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
}

impl User {
    /// Returns the user whose gid equals its uid.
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

/// The standard input of a running command.
pub struct ExecInput(Pin<Box<dyn AsyncWrite + Send>>);

/// The output and the exit code of a running command.
pub struct ExecOutput {
    stream: BoxStream<'static, Chunk>,
    process: Process,
    exit_code: Option<i64>,
}

enum Process {
    Exec {
        engine: Engine,
        id: String,
        /// Ends the container if the network fails, since half of a process's output must not pass for all of it.
        cut: Option<CancellationToken>,
    },
    /// A process on the host. The channel holds its exit code, once it has one.
    Local(watch::Receiver<Option<i64>>),
}

/// Starts the guest with the arguments `words`. Only the first is logged, since the others may be the agent's text.
#[instrument(name = "exec", level = "debug", skip_all, fields(%container, %user, command = words.first().copied()))]
pub(super) async fn start(
    engine: &Engine,
    container: &str,
    user: User,
    words: &[&str],
    tty: bool,
    cut: Option<CancellationToken>,
) -> Result<(ExecInput, ExecOutput)> {
    let failed = |error| engine.failed("start a process in the container", &error);
    let config = ExecConfig {
        attach_stdin: Some(true),
        attach_stdout: Some(true),
        attach_stderr: Some(true),
        tty: Some(tty),
        cmd: Some(
            [container_layout::GUEST, wire::IN_CONTAINER].iter().chain(words).map(|word| (*word).to_owned()).collect(),
        ),
        user: Some(user.to_string()),
        working_dir: Some("/".into()),
        ..Default::default()
    };
    let id = engine.docker.create_exec(container, config).await.map_err(failed)?.id;
    match engine.docker.start_exec(&id, Some(StartExecOptions { tty, ..Default::default() })).await.map_err(failed)? {
        StartExecResults::Attached { output, input } => {
            let process = Process::Exec { engine: engine.clone(), id, cut: cut.clone() };
            // A lost network would leave the output open for ever.
            let output = output.take_until(cut.clone().unwrap_or_default().cancelled_owned());
            let stream = output.scan((), move |(), output| {
                cut.iter().filter(|_| output.is_err()).for_each(CancellationToken::cancel);
                ready(output.ok().map(|output| match output {
                    LogOutput::StdOut { message } | LogOutput::Console { message } => Chunk::Stdout(message),
                    other => Chunk::Stderr(other.into_bytes()),
                }))
            });
            Ok((ExecInput(input), ExecOutput { stream: stream.fuse().boxed(), process, exit_code: None }))
        }
        StartExecResults::Detached => Err(Error::environment("the engine did not attach to a process that it started")),
    }
}

impl ExecInput {
    pub fn new(input: impl AsyncWrite + Send + 'static) -> Self {
        Self(Box::pin(input))
    }

    /// Writes to the process. A failure is only logged, since the process's output and exit code say why it has gone.
    pub async fn send(&mut self, bytes: &[u8]) {
        if let Err(error) = self.0.write_all(bytes).await.and(self.0.flush().await) {
            debug!(%error, "cannot write to a process's input");
        }
    }

    /// Ends the process's input.
    pub async fn close(&mut self) {
        // An exec's input ends only when it is shut down, and a pipe only when it is dropped.
        if let Err(error) = self.0.shutdown().await {
            debug!(%error, "cannot close a process's input");
        }
        self.0 = Box::pin(tokio::io::sink());
    }
}

impl ExecOutput {
    /// Wraps the output of a process on the host.
    pub fn local(stream: BoxStream<'static, Chunk>, exit_code: watch::Receiver<Option<i64>>) -> Self {
        Self { stream, process: Process::Local(exit_code), exit_code: None }
    }

    /// Returns the next chunk, or `None` once the output has ended or the connection has failed.
    pub async fn next(&mut self) -> Option<Chunk> {
        self.stream.next().await
    }

    /// Resizes the process's terminal.
    pub async fn resize(&mut self, TerminalSize { columns, rows }: TerminalSize) {
        if let Process::Exec { engine, id, .. } = &self.process
            && let Err(error) = engine.docker.resize_exec(id, ResizeExecOptions { height: rows, width: columns }).await
        {
            debug!(%error, "cannot resize a process's terminal");
        }
    }

    /// Returns the exit code of a process whose output has ended, or `None` if the engine never reports one.
    ///
    /// The engine may lag behind the end of the output, so this asks several times.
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

    /// Returns the engine's id of the process, unless it runs on the host.
    pub(super) fn id(&self) -> Option<&str> {
        if let Process::Exec { id, .. } = &self.process { Some(id) } else { None }
    }

    /// Returns whether the process still runs, or `None` if the engine cannot say.
    pub async fn is_running(&mut self) -> Option<bool> {
        let (is_running, code) = match &self.process {
            Process::Exec { engine, id, cut } => {
                let inspect = engine.docker.inspect_exec(id);
                let inspected =
                    if let Some(cut) = cut { cut.run_until_cancelled(inspect).await? } else { inspect.await };
                let is_lost = inspected.as_ref().is_err_and(|error| status_of(error).is_none());
                cut.iter().filter(|_| is_lost).for_each(CancellationToken::cancel);
                let facts = inspected.inspect_err(|error| debug!(%error, "cannot inspect a process")).ok()?;
                (facts.running == Some(true), facts.exit_code)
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
