//! `sandbox shell`.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use nix::sys::termios::{self, SetArg, Termios};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::io::ReaderStream;

use super::signals;
use super::terminal::{DIM, Terminal, styled};
use crate::config::ContainerOptions;
use crate::domain::{Error, Result};
use crate::environment::RunContext;
use crate::runtime::{Chunk, TerminalSize};
use crate::task;
use crate::trial::{self, Console, Role};

#[derive(clap::Args)]
pub struct Arguments {
    /// A task's manifest, or the folder that holds one
    task: PathBuf,
    /// Whose user, files and variables the shell gets
    #[arg(long = "as", value_name = "WHO", default_value = "agent")]
    role: Role,
    #[command(flatten)]
    reading: task::TaskOptions,
    #[command(flatten)]
    container: ContainerOptions,
}

pub async fn execute(arguments: Arguments, terminal: &Terminal, context: &RunContext) -> Result<u8> {
    if terminal.is_json() {
        return Err(Error::usage("--json cannot apply, because a shell has no result").with_mend("remove it"));
    }
    let task = arguments.reading.load(&arguments.task)?;
    let greeting = match arguments.role {
        Role::Agent => "You are the agent: ./run_eval.sh scores the solution. Nothing is kept when you exit.",
        Role::Scorer => "You are the scorer: $SOLUTION is the seed. Nothing is kept when you exit.",
    };
    signals::forward(terminal, context);
    // Closing the window must not leave the workspace behind.
    if let Ok(mut hang_ups) = signal(SignalKind::hangup()) {
        let cancel = context.cancel.clone();
        tokio::spawn(async move { hang_ups.recv().await.map(|()| cancel.cancel()) });
    }
    let console = || {
        let is_interactive = io::stdin().is_terminal() && io::stdout().is_terminal();
        if is_interactive {
            terminal.note(styled(DIM, greeting));
        }
        console(is_interactive.then(RawMode::enter).flatten(), terminal.clone())
    };
    Box::pin(trial::shell(task, arguments.container, arguments.role, context, console)).await
}

fn console(raw_mode: Option<RawMode>, terminal: Terminal) -> Console {
    let input = ReaderStream::new(tokio::io::stdin()).scan((), |(), bytes| std::future::ready(bytes.ok())).boxed();
    let sizes = raw_mode.is_some().then(sizes);
    let show = move |chunk| {
        // The closure owns the guard, so the terminal is restored when the console is dropped.
        let _keep_raw_mode = &raw_mode;
        match chunk {
            Chunk::Stdout(bytes) => {
                terminal.check_write("stdout", io::stdout().write_all(&bytes).and_then(|()| io::stdout().flush()))
            }
            Chunk::Stderr(bytes) => terminal.check_write("stderr", io::stderr().write_all(&bytes)),
        }
    };
    Console { input, show: Box::new(show), sizes }
}

/// Yields the terminal's size now, and again after each change.
fn sizes() -> BoxStream<'static, TerminalSize> {
    let mut listener = signal(SignalKind::window_change()).ok();
    let changes = stream::poll_fn(move |context| listener.as_mut().map_or(None.into(), |l| l.poll_recv(context)));
    let measure = |()| {
        let (columns, rows) = terminal_size::terminal_size().map_or((80, 24), |(width, height)| (width.0, height.0));
        TerminalSize { columns, rows }
    };
    stream::iter([()]).chain(changes).map(measure).boxed()
}

/// Keeps the terminal in raw mode until dropped, so that every key reaches the shell, Ctrl-C included.
struct RawMode(Termios);

impl RawMode {
    fn enter() -> Option<Self> {
        let before = termios::tcgetattr(io::stdin()).ok()?;
        let mut raw = before.clone();
        termios::cfmakeraw(&mut raw);
        termios::tcsetattr(io::stdin(), SetArg::TCSADRAIN, &raw).ok().map(|()| Self(before))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        if let Err(error) = termios::tcsetattr(io::stdin(), SetArg::TCSADRAIN, &self.0) {
            tracing::warn!(%error, "cannot restore the terminal's settings");
        }
    }
}
