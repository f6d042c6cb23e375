//! Handles Ctrl-C and SIGTERM.

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use tokio::signal::unix::{SignalKind, signal};

use super::terminal::{Terminal, WARN, styled};
use crate::domain::{Result, Status};
use crate::environment::RunContext;

/// Turns signals into cancellation. The first asks for a graceful stop, the second forces it, and the third exits at
/// once.
pub fn forward(terminal: &Terminal, context: &RunContext) {
    let (mut signals, terminal, context) = (listen(), terminal.clone(), context.clone());
    tokio::spawn(async move {
        signals.next().await?;
        context.cancel.cancel();
        terminal.note(styled(WARN, "Stopping gracefully. Press Ctrl-C again to stop sooner."));
        signals.next().await?;
        context.force_cancel.cancel();
        signals.next().await?;
        std::process::exit(Status::Interrupted.exit_code().into()) as Option<()>
    });
}

/// Cancels on the first signal without a message, for a command that only watches and so has nothing to stop.
pub fn forward_quietly(context: &RunContext) {
    let (mut signals, cancel) = (listen(), context.cancel.clone());
    tokio::spawn(async move { signals.next().await.map(|()| cancel.cancel()) });
}

/// Runs a command that has nothing to save, and abandons it on the first signal. Its containers end with this process.
pub async fn or_interrupted(command: impl Future<Output = Result<u8>>) -> Result<u8> {
    let mut signals = listen();
    tokio::select! {
        outcome = command => outcome,
        Some(()) = signals.next() => Ok(Status::Interrupted.exit_code()),
    }
}

fn listen() -> BoxStream<'static, ()> {
    let listeners = [SignalKind::interrupt(), SignalKind::terminate()].into_iter().flat_map(signal);
    stream::select_all(listeners.map(|mut listener| stream::poll_fn(move |context| listener.poll_recv(context))))
        .boxed()
}
