//! Runs a command to its end, within a time limit and a cap on the output that is kept.

use std::time::Duration;

use tokio::time::{Instant, interval_at, sleep, timeout_at};

use crate::domain::text;
use crate::runtime::{Chunk, ExecInput, ExecOutput};

const CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// How long the output is still read after the command has ended, if a child keeps writing to it.
const LONGEST_DRAIN: Duration = Duration::from_secs(3);

#[derive(Debug, Clone, Copy)]
pub struct OutputLimits {
    time: Duration,
    bytes: usize,
    keeps_tail: bool,
}

impl OutputLimits {
    /// Keeps the first `bytes` of each stream.
    pub const fn head(bytes: usize, time: Duration) -> Self {
        Self { time, bytes, keeps_tail: false }
    }

    /// Keeps about the last `bytes` of both streams together, in the order in which they came, as `stdout`.
    pub const fn tail(bytes: usize, time: Duration) -> Self {
        Self { time, bytes, keeps_tail: true }
    }
}

/// How a command ended, and what it printed.
#[derive(Debug, Default)]
pub struct Output {
    /// The exit code, unless the command timed out or the engine lost it.
    pub code: Option<i64>,
    /// Whether the command passed its time limit. It is then still running.
    pub timed_out: bool,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Output {
    pub fn succeeded(&self) -> bool {
        self.code == Some(0)
    }

    /// Returns all that it printed as one line of at most `limit` characters, for a message.
    pub fn summary(&self, limit: usize) -> String {
        text::one_line(&String::from_utf8_lossy(&[&*self.stderr, &*self.stdout].concat()), limit)
    }

    fn add(&mut self, chunk: Chunk, limits: OutputLimits) {
        let (stream, bytes) = match chunk {
            Chunk::Stderr(bytes) if !limits.keeps_tail => (&mut self.stderr, bytes),
            Chunk::Stdout(bytes) | Chunk::Stderr(bytes) => (&mut self.stdout, bytes),
        };
        if !limits.keeps_tail {
            return stream.extend(&bytes[..bytes.len().min(limits.bytes - stream.len())]);
        }
        stream.extend(bytes);
        if stream.len() > 2 * limits.bytes {
            stream.drain(..stream.len() - limits.bytes);
        }
    }
}

/// Sends `stdin` to a command that has been started, and collects what it prints until it ends. `frozen_time` gives the
/// time since then for which it could not run.
pub(super) async fn collect<F: Future<Output = Duration>>(
    (mut input, mut stream): (ExecInput, ExecOutput),
    stdin: &[u8],
    limits: OutputLimits,
    frozen_time: impl Fn() -> F,
) -> Output {
    let mut output = Output::default();
    // The command may print before it has read its input, or never read it.
    let send = async {
        input.send(stdin).await;
        input.close().await;
        std::future::pending().await
    };
    let time_limit = async {
        let (began, mut frozen) = (Instant::now(), Duration::ZERO);
        while let Some(left) =
            limits.time.saturating_add(frozen).checked_sub(began.elapsed()).filter(|left| !left.is_zero())
        {
            sleep(left).await;
            frozen = frozen_time().await;
        }
    };
    let has_ended = async {
        tokio::select! {
            () = read_until_exit(&mut stream, &mut output, limits) => true,
            () = time_limit => false,
            never = send => never,
        }
    };
    if !has_ended.await {
        return Output { timed_out: true, ..output };
    }
    let deadline = Instant::now() + LONGEST_DRAIN;
    while Instant::now() < deadline
        && let Ok(Some(chunk)) = timeout_at(deadline.min(Instant::now() + 2 * CHECK_INTERVAL), stream.next()).await
    {
        output.add(chunk, limits);
    }
    Output { code: stream.exit_code().await, ..output }
}

/// Asks the engine whether the command runs, since a child may hold its output open, and it may outlive its output.
async fn read_until_exit(stream: &mut ExecOutput, output: &mut Output, limits: OutputLimits) {
    let mut checks = interval_at(Instant::now() + CHECK_INTERVAL, CHECK_INTERVAL);
    let mut is_open = true;
    loop {
        tokio::select! {
            chunk = stream.next(), if is_open => match chunk {
                Some(chunk) => {
                    output.add(chunk, limits);
                    continue;
                }
                None => is_open = false,
            },
            _ = checks.tick() => {}
        }
        if stream.is_running().await != Some(true) {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::{StreamExt, stream};
    use tokio::sync::watch;

    use super::*;

    const FROZEN: Duration = Duration::from_secs(5);

    /// Collects from a command that prints `ab`, `C` on stderr and `defg`, and whose output then stays open.
    async fn collected(code: Option<i64>, limits: OutputLimits) -> Output {
        let chunks = [Chunk::Stdout("ab".into()), Chunk::Stderr("C".into()), Chunk::Stdout("defg".into())];
        let (_sender, code) = watch::channel(code);
        let output = ExecOutput::local(stream::iter(chunks).chain(stream::pending()).boxed(), code);
        let (input, _never_read) = tokio::io::duplex(1);
        collect((ExecInput::new(input), output), b"input", limits, || async { FROZEN }).await
    }

    #[tokio::test(start_paused = true)]
    async fn a_command_ends_although_its_output_stays_open_and_its_input_is_unread() {
        let output = collected(Some(3), OutputLimits::head(3, Duration::from_secs(60))).await;
        assert_eq!((output.code, output.timed_out), (Some(3), false));
        assert_eq!((&*output.stdout, &*output.stderr), (&b"abd"[..], &b"C"[..]));
    }

    #[tokio::test(start_paused = true)]
    async fn a_command_that_passes_its_limit_has_no_code_and_keeps_the_end_of_its_output() {
        let began = Instant::now();
        let output = collected(None, OutputLimits::tail(3, Duration::from_secs(60))).await;
        assert_eq!(began.elapsed().as_secs(), 60 + FROZEN.as_secs());
        assert_eq!((output.code, output.timed_out, &*output.stdout), (None, true, &b"efg"[..]));
    }
}
