//! Ctrl-C and SIGTERM.

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use tokio::signal::unix::{SignalKind, signal};

use super::terminal::{Terminal, WARN, styled};
use crate::domain::{Result, Status};
use crate::environment::RunContext;

/// The first signal asks for an orderly end, the second hurries it, and the third leaves at once.
pub fn forward(terminal: &Terminal, context: &RunContext) {
    let (mut signals, terminal, context) = (listen(), terminal.clone(), context.clone());
    tokio::spawn(async move {
        signals.next().await?;
        context.cancel.cancel();
        terminal.note(styled(WARN, "Stopping in order. Ctrl-C again hurries."));
        signals.next().await?;
        context.force_cancel.cancel();
        signals.next().await?;
        std::process::exit(Status::Interrupted.exit_code().into()) as Option<()>
    });
}

/// For a command that only watches, and so has nothing to stop in order.
pub fn forward_quietly(context: &RunContext) {
    let (mut signals, stop) = (listen(), context.cancel.clone());
    tokio::spawn(async move { signals.next().await.map(|()| stop.cancel()) });
}

/// For a command that has nothing to save. Its containers go when we do.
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
