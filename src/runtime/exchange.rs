//! A conversation in frames with a running command of the guest's.

use std::time::Duration;

use super::exec::{Chunk, ExecInput, ExecOutput};
use super::guest::Frames;
use crate::domain::wire::{self, Frame, Kind};
use crate::domain::{Error, Result, text};

/// Frames are sent as soon as this many bytes of them wait.
const BUFFER_BYTES: usize = 256 << 10;
const ANSWER_LIMIT: Duration = Duration::from_secs(60);

pub struct Exchange {
    input: ExecInput,
    output: ExecOutput,
    unsent: Vec<u8>,
    received: Frames,
    last_error: String,
}

impl Exchange {
    pub fn new((input, output): (ExecInput, ExecOutput)) -> Self {
        Self { input, output, unsent: Vec::new(), received: Frames::default(), last_error: String::new() }
    }

    /// Adds a frame, which may wait for [`Self::flush`].
    pub async fn add(&mut self, kind: Kind, number: u32, payload: &[u8]) -> Result<()> {
        wire::encode(&mut self.unsent, kind, number, payload);
        if self.unsent.len() >= BUFFER_BYTES { self.flush().await } else { Ok(()) }
    }

    /// Sends a frame that has no payload, after all that wait.
    pub async fn send(&mut self, kind: Kind, number: u32) -> Result<()> {
        self.add(kind, number, &[]).await?;
        self.flush().await
    }

    async fn flush(&mut self) -> Result<()> {
        let sent = tokio::time::timeout(ANSWER_LIMIT, self.input.send(&self.unsent)).await;
        self.unsent.clear();
        sent.map_err(|_| silent())
    }

    /// Returns the command's next frame. Dropping the future loses nothing.
    pub async fn receive(&mut self) -> Result<Frame> {
        loop {
            if let Some(frame) = self.received.pop().map_err(|error| Error::environment(error.to_string()))? {
                return Ok(frame);
            }
            match tokio::time::timeout(ANSWER_LIMIT, self.output.next()).await.map_err(|_| silent())? {
                Some(Chunk::Stdout(bytes)) => self.received.push(&bytes),
                Some(Chunk::Stderr(bytes)) => self.last_error += &text::head(&String::from_utf8_lossy(&bytes), 300),
                None => {
                    let said = text::one_line(&self.last_error, 300);
                    return Err(Error::environment(format!("our program in the container has ended. {said}").trim()));
                }
            }
        }
    }

    /// Ends the command's input, and waits until its output has ended too.
    pub async fn close(mut self) -> ExecOutput {
        self.input.close().await;
        while self.receive().await.is_ok() {}
        self.output
    }
}

fn silent() -> Error {
    Error::environment("our program in the container does not answer")
}
