//! Runs one program under the guest's supervisor, and collects what it writes in bounded memory.

use std::collections::{BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use futures::FutureExt;
use nix::sys::signal::Signal;

use crate::container::{Container, GuestCommand};
use crate::domain::text;
use crate::domain::wire::{self, Frame, Kind};
use crate::runtime::guest::Frames;
use crate::runtime::{Chunk, ExecInput, ExecOutput, User};

/// A log keeps this many bytes of its start, and as many of its end.
const LOG_PART_BYTES: usize = 128 << 10;
/// The verdict channel keeps this many bytes of its end.
const VERDICT_BYTES: usize = 1 << 20;
const MAX_NOTES: usize = 64;
const START_LIMIT: Duration = Duration::from_secs(120);
const CLEAN_UP_LIMIT: Duration = Duration::from_secs(3);
/// A longer gap between two readings of the clock means that the machine, or this process, was suspended.
const LONGEST_TICK: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, PartialEq)]
pub enum ProcessExit {
    Exited {
        code: u32,
    },
    Killed {
        signal: u32,
    },
    TimedOut,
    /// The program could not be started.
    Unstarted {
        errno: i32,
        why: String,
    },
    /// The supervisor or its container died.
    Lost(String),
}

/// All that is known of a supervised program once it has ended.
pub struct SupervisedRun {
    pub exit: ProcessExit,
    pub started: bool,
    pub log: Vec<u8>,
    /// What the processes of this uid said of the scoring, through the supervisor's `notes` socket.
    pub notes: BTreeSet<String>,
    /// The end of what was written to the verdict channel.
    pub channel: Vec<u8>,
    /// Whether a process other than the program's first wrote there.
    pub has_other_writers: bool,
    pub has_several_writers: bool,
    /// The number of processes that outlived their parents.
    pub orphans: u32,
    /// The resource that the container ran out of meanwhile.
    pub shortage: Option<&'static str>,
    pub seconds: f64,
    /// For how long the agent was paused meanwhile.
    pub pause: Duration,
}

/// A supervisor that has been sent its launch request.
pub struct Supervised {
    user: User,
    input: ExecInput,
    output: ExecOutput,
    collector: Collector,
    /// How the program ended, once the supervisor has no more to send.
    exit: Option<ProcessExit>,
}

impl Supervised {
    /// Starts a supervisor, and sends it the frames that describe the files and start the program.
    pub async fn start(container: &Container, uid: u32, scratch: &str, launch_request: &[u8]) -> Result<Self, String> {
        let user = User::of(uid);
        let exec = container.spawn(user, GuestCommand::Supervise { scratch: &container.paths().of(scratch) }).await;
        let (input, output) = exec.map_err(|error| error.cause().to_owned())?;
        let mut supervised = Self { user, input, output, collector: Collector::default(), exit: None };
        supervised.send_frames(launch_request).await;
        Ok(supervised)
    }

    pub async fn send_frames(&mut self, frames: &[u8]) {
        if tokio::time::timeout(START_LIMIT, self.input.send(frames)).await.is_err() {
            self.exit = Some(ProcessExit::Lost("the scorer was not started in time".into()));
        }
    }

    /// Gives the program its whole input.
    pub async fn send_input(&mut self, input: &str) {
        let mut frame = Vec::new();
        wire::encode(&mut frame, Kind::Input, 0, input.as_bytes());
        if tokio::time::timeout(START_LIMIT, self.input.send(&frame)).await.is_err() {
            tracing::debug!("the supervisor did not take its program's input");
        }
    }

    /// Waits for the program's first bytes on its channel. Returns false if it ended, or took too long, without any.
    pub async fn until_ready(&mut self) -> bool {
        self.until_started(|seen| !seen.channel.bytes.is_empty()).await
    }

    /// Waits until the supervisor serves `sandbox-run`. Returns false if it ended first.
    pub async fn until_serving(&mut self) -> bool {
        self.until_started(|seen| seen.server.is_some()).await
    }

    async fn until_started(&mut self, is_enough: fn(&Collector) -> bool) -> bool {
        if self.exit.is_none() {
            self.exit = self.collector.until(&mut self.output, START_LIMIT, is_enough).await;
        }
        self.exit.is_none()
    }

    /// Returns the supervisor's pid, once it serves `sandbox-run`.
    pub fn server(&self) -> Option<u32> {
        self.collector.server
    }

    /// Forgets the bytes on the channel. The time until them still counts, so that a prewarmed program gets no more than another.
    pub fn clear_channel(&mut self) {
        self.collector.channel = Tail::default();
    }

    /// Whether it is still running, judged by the frames that have arrived.
    pub fn is_alive(&mut self) -> bool {
        self.until_end(Duration::MAX).now_or_never().is_none()
    }

    /// Waits until the program ends or has run for `limit`. The future may be dropped.
    pub async fn until_end(&mut self, limit: Duration) {
        if self.exit.is_none() {
            self.exit = self.collector.until(&mut self.output, limit, |_| false).await;
        }
    }

    /// Waits until a bench is about to be timed. Returns false if it ends first, or has run for `limit`.
    pub async fn until_timing(&mut self, limit: Duration) -> bool {
        if self.exit.is_none() {
            self.exit =
                self.collector.until(&mut self.output, limit, |seen| seen.notes.contains(wire::NOTE_TIMING)).await;
        }
        self.exit.is_none()
    }

    /// Ends the program if it still runs, and leaves no process of its uid.
    pub async fn finish(mut self, container: &Container) -> SupervisedRun {
        if matches!(self.exit, None | Some(ProcessExit::TimedOut | ProcessExit::Lost(_))) {
            let seconds = self.collector.ran;
            self.input.close().await;
            let rest = self.collector.until(&mut self.output, Duration::MAX, |_| false);
            let last = tokio::time::timeout(CLEAN_UP_LIMIT, rest).await;
            // The supervisor reports an exit only after it has killed and reaped everything.
            if !matches!(last, Ok(Some(ProcessExit::Exited { .. } | ProcessExit::Killed { .. }))) {
                container.kill_all(self.user).await;
            }
            self.collector.ran = seconds;
        }
        self.collector.into_run(self.exit.unwrap_or(ProcessExit::Killed { signal: Signal::SIGKILL as u32 }))
    }
}

impl SupervisedRun {
    pub fn lost(why: String) -> Self {
        Collector::default().into_run(ProcessExit::Lost(why))
    }
}

/// Collects the frames that a supervisor sends.
#[derive(Default)]
struct Collector {
    frames: Frames,
    pid: Option<u32>,
    ran: Duration,
    log_start: Vec<u8>,
    log_end: Tail,
    server: Option<u32>,
    notes: BTreeSet<String>,
    channel: Tail,
    writers: BTreeSet<u32>,
    stderr: Tail,
    counts: [u32; 3],
}

impl Collector {
    /// Reads frames until the program ends. Returns `None` if `is_enough` holds first.
    async fn until(
        &mut self,
        output: &mut ExecOutput,
        limit: Duration,
        is_enough: fn(&Self) -> bool,
    ) -> Option<ProcessExit> {
        let mut checked_at = Instant::now();
        while !is_enough(self) {
            let left = if self.pid.or(self.server).is_some() { limit } else { START_LIMIT }.saturating_sub(self.ran);
            if left.is_zero() {
                let unstarted = || ProcessExit::Lost("the scorer was not started in time".into());
                return Some(self.pid.map_or_else(unstarted, |_| ProcessExit::TimedOut));
            }
            let chunk = tokio::time::timeout(left.min(LONGEST_TICK / 2), output.next()).await;
            self.ran += std::mem::replace(&mut checked_at, Instant::now()).elapsed().min(LONGEST_TICK);
            match chunk {
                Err(_) => {}
                Ok(Some(Chunk::Stderr(bytes))) => self.stderr.push(&bytes, 2000),
                Ok(Some(Chunk::Stdout(bytes))) => {
                    self.frames.push(&bytes);
                    if let Some(exit) = self.take_frames() {
                        return Some(exit);
                    }
                }
                Ok(None) => {
                    let stderr = text::one_line(&String::from_utf8_lossy(self.stderr.bytes.make_contiguous()), 300);
                    return Some(ProcessExit::Lost(if stderr.is_empty() {
                        "the scorer's supervisor was killed".into()
                    } else {
                        stderr
                    }));
                }
            }
        }
        None
    }

    fn take_frames(&mut self) -> Option<ProcessExit> {
        loop {
            let exit = match self.frames.pop() {
                Ok(frame) => self.take(frame?),
                // The engine reports a failed start as plain text.
                Err(_) => Some(ProcessExit::Lost("the engine could not start the scorer".into())),
            };
            if exit.is_some() {
                return exit;
            }
        }
    }

    fn take(&mut self, frame: Frame) -> Option<ProcessExit> {
        match frame.kind {
            Kind::Started => (self.pid, self.ran) = (Some(frame.number), Duration::ZERO),
            Kind::Ready => self.server = Some(frame.number),
            Kind::Note if self.notes.len() < MAX_NOTES => drop(self.notes.insert(frame.text())),
            Kind::Log => self.log(&frame.payload),
            Kind::Verdict => {
                self.channel.push(&frame.payload, VERDICT_BYTES);
                if self.writers.len() < 2 {
                    self.writers.insert(frame.number);
                }
            }
            Kind::Problem => return Some(ProcessExit::Unstarted { errno: frame.number as i32, why: frame.text() }),
            Kind::Exit => {
                self.counts = frame.numbers();
                return Some(match frame.number & 0x7f {
                    0 => ProcessExit::Exited { code: (frame.number >> 8) & 0xff },
                    signal => ProcessExit::Killed { signal },
                });
            }
            _ => {}
        }
        None
    }

    fn log(&mut self, bytes: &[u8]) {
        let (start, rest) = bytes.split_at(bytes.len().min(LOG_PART_BYTES - self.log_start.len()));
        self.log_start.extend_from_slice(start);
        self.log_end.push(rest, LOG_PART_BYTES);
    }

    fn into_run(self, exit: ProcessExit) -> SupervisedRun {
        let mut log = self.log_start;
        if self.log_end.dropped > 0 {
            log.extend_from_slice(format!("\n[sandbox cut {} bytes]\n", self.log_end.dropped).as_bytes());
        }
        log.extend(self.log_end.bytes);
        let [orphans, memory_kills, refused_forks] = self.counts;
        SupervisedRun {
            exit,
            started: self.pid.is_some(),
            log,
            notes: self.notes,
            channel: self.channel.bytes.into(),
            has_other_writers: self.writers.iter().any(|writer| Some(*writer) != self.pid),
            has_several_writers: self.writers.len() > 1,
            orphans,
            shortage: (memory_kills > 0).then_some("memory").or((refused_forks > 0).then_some("processes")),
            seconds: (self.ran.as_secs_f64() * 1e6).round() / 1e6,
            pause: Duration::ZERO,
        }
    }
}

/// The end of a stream, with the number of bytes that came before it.
#[derive(Default)]
struct Tail {
    bytes: VecDeque<u8>,
    dropped: usize,
}

impl Tail {
    fn push(&mut self, bytes: &[u8], most: usize) {
        self.bytes.extend(bytes);
        let excess = self.bytes.len().saturating_sub(most);
        self.bytes.drain(..excess);
        self.dropped += excess;
    }
}
