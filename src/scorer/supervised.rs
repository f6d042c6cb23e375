//! Runs one program under the guest's supervisor, and gathers what it wrote in bounded memory.

use std::collections::{BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use futures::FutureExt;
use nix::sys::signal::Signal;

use crate::domain::text;
use crate::domain::wire::{self, Frame, Kind};
use crate::runtime::guest::Frames;
use crate::runtime::{Chunk, Container, ExecInput, ExecOutput, User};

/// Of a log, this much of the start and this much of the end are kept.
const LOG_PART_BYTES: usize = 128 << 10;
/// Of the verdict channel, the end is kept.
const VERDICT_BYTES: usize = 1 << 20;
const OPENING_BYTES: usize = 64;
const START_LIMIT: Duration = Duration::from_secs(120);
const CLEAN_UP_LIMIT: Duration = Duration::from_secs(3);
/// A longer gap between two looks at the clock means that the machine, or this process, was asleep.
const LONGEST_TICK: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, PartialEq)]
pub enum Ending {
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

pub struct Run {
    pub ending: Ending,
    pub started: bool,
    pub log: Vec<u8>,
    /// The start of what was written to the verdict channel, which no later flood can push out.
    pub opening: Vec<u8>,
    /// The end of what was written to the verdict channel.
    pub channel: Vec<u8>,
    /// Whether a process other than the program's first wrote there.
    pub has_other_writers: bool,
    pub has_several_writers: bool,
    /// Processes that outlived their parents.
    pub strays: u32,
    /// What the container ran out of meanwhile.
    pub shortage: Option<&'static str>,
    pub seconds: f64,
}

/// A supervisor that has been given its orders.
pub struct Supervised {
    user: User,
    input: ExecInput,
    output: ExecOutput,
    gathered: Gathered,
    /// Set once the supervisor has no more to say.
    ending: Option<Ending>,
}

impl Supervised {
    /// `orders` are the frames that describe the files and start the program.
    pub async fn start(container: &Container, uid: u32, scratch: &str, orders: &[u8]) -> Result<Self, String> {
        let user = User::of(uid);
        let exec = container.exec(user, &["supervise", &container.places().of(scratch)]).await;
        let (input, output) = exec.map_err(|error| error.cause().to_owned())?;
        let mut supervised = Self { user, input, output, gathered: Gathered::default(), ending: None };
        supervised.order(orders).await;
        Ok(supervised)
    }

    pub async fn order(&mut self, orders: &[u8]) {
        if tokio::time::timeout(START_LIMIT, self.input.send(orders)).await.is_err() {
            self.ending = Some(Ending::Lost("the scorer was not started in time".into()));
        }
    }

    /// Gives the program its whole input.
    pub async fn tell(&mut self, input: &str) {
        let mut frame = Vec::new();
        wire::encode(&mut frame, Kind::Input, 0, input.as_bytes());
        let _ = tokio::time::timeout(START_LIMIT, self.input.send(&frame)).await;
    }

    /// Waits for the program's first word on its channel. False if it ended, or took too long, without one.
    pub async fn until_ready(&mut self) -> bool {
        if self.ending.is_none() {
            self.ending = self.gathered.until(&mut self.output, START_LIMIT, |seen| !seen.opening.is_empty()).await;
        }
        self.ending.is_none()
    }

    /// Forgets that word. The time until it still counts, so that a program started ahead gets no more than another.
    pub fn rest(&mut self) {
        (self.gathered.opening, self.gathered.channel) = Default::default();
    }

    /// Whether it has not ended, by what has arrived.
    pub fn is_alive(&mut self) -> bool {
        self.until_end(Duration::MAX).now_or_never().is_none()
    }

    /// May be cancelled.
    pub async fn until_end(&mut self, limit: Duration) {
        if self.ending.is_none() {
            self.ending = self.gathered.until(&mut self.output, limit, |_| false).await;
        }
    }

    /// Ends the program if it still runs, and leaves no process of its uid.
    pub async fn finish(mut self, container: &Container) -> Run {
        if matches!(self.ending, None | Some(Ending::TimedOut | Ending::Lost(_))) {
            let seconds = self.gathered.ran;
            self.input.close().await;
            let rest = self.gathered.until(&mut self.output, Duration::MAX, |_| false);
            let last = tokio::time::timeout(CLEAN_UP_LIMIT, rest).await;
            // The supervisor reports an exit only after it has killed and reaped everything.
            if !matches!(last, Ok(Some(Ending::Exited { .. } | Ending::Killed { .. }))) {
                container.kill_all(self.user).await;
            }
            self.gathered.ran = seconds;
        }
        self.gathered.into_run(self.ending.unwrap_or(Ending::Killed { signal: Signal::SIGKILL as u32 }))
    }
}

impl Run {
    pub fn lost(why: String) -> Self {
        Gathered::default().into_run(Ending::Lost(why))
    }
}

#[derive(Default)]
struct Gathered {
    frames: Frames,
    pid: Option<u32>,
    ran: Duration,
    log_start: Vec<u8>,
    log_end: Tail,
    opening: Vec<u8>,
    channel: Tail,
    writers: BTreeSet<u32>,
    complaint: Tail,
    counts: [u32; 3],
}

impl Gathered {
    /// `None` once `is_enough` holds.
    async fn until(
        &mut self,
        output: &mut ExecOutput,
        limit: Duration,
        is_enough: fn(&Self) -> bool,
    ) -> Option<Ending> {
        let mut looked = Instant::now();
        while !is_enough(self) {
            let left = if self.pid.is_some() { limit } else { START_LIMIT }.saturating_sub(self.ran);
            if left.is_zero() {
                let unstarted = || Ending::Lost("the scorer was not started in time".into());
                return Some(self.pid.map_or_else(unstarted, |_| Ending::TimedOut));
            }
            let chunk = tokio::time::timeout(left.min(LONGEST_TICK / 2), output.next()).await;
            self.ran += std::mem::replace(&mut looked, Instant::now()).elapsed().min(LONGEST_TICK);
            match chunk {
                Err(_) => {}
                Ok(Some(Chunk::Stderr(bytes))) => self.complaint.push(&bytes, 2000),
                Ok(Some(Chunk::Stdout(bytes))) => {
                    self.frames.push(&bytes);
                    if let Some(ending) = self.take_frames() {
                        return Some(ending);
                    }
                }
                Ok(None) => {
                    let said = text::one_line(&String::from_utf8_lossy(self.complaint.bytes.make_contiguous()), 300);
                    return Some(Ending::Lost(if said.is_empty() {
                        "the scorer's supervisor was killed".into()
                    } else {
                        said
                    }));
                }
            }
        }
        None
    }

    fn take_frames(&mut self) -> Option<Ending> {
        loop {
            let ending = match self.frames.pop() {
                Ok(frame) => self.take(frame?),
                // The engine reports a failed start as plain text.
                Err(_) => Some(Ending::Lost("the engine could not start the scorer".into())),
            };
            if ending.is_some() {
                return ending;
            }
        }
    }

    fn take(&mut self, frame: Frame) -> Option<Ending> {
        match frame.kind {
            Kind::Started => (self.pid, self.ran) = (Some(frame.number), Duration::ZERO),
            Kind::Log => self.log(&frame.payload),
            Kind::Verdict => {
                self.opening.extend(frame.payload.iter().take(OPENING_BYTES - self.opening.len()));
                self.channel.push(&frame.payload, VERDICT_BYTES);
                if self.writers.len() < 2 {
                    self.writers.insert(frame.number);
                }
            }
            Kind::Problem => return Some(Ending::Unstarted { errno: frame.number as i32, why: frame.text() }),
            Kind::Exit => {
                self.counts = frame.numbers();
                return Some(match frame.number & 0x7f {
                    0 => Ending::Exited { code: (frame.number >> 8) & 0xff },
                    signal => Ending::Killed { signal },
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

    fn into_run(self, ending: Ending) -> Run {
        let mut log = self.log_start;
        if self.log_end.dropped > 0 {
            log.extend_from_slice(format!("\n[sandbox cut {} bytes]\n", self.log_end.dropped).as_bytes());
        }
        log.extend(self.log_end.bytes);
        let [strays, memory_kills, refused_forks] = self.counts;
        Run {
            ending,
            started: self.pid.is_some(),
            log,
            opening: self.opening,
            channel: self.channel.bytes.into(),
            has_other_writers: self.writers.iter().any(|writer| Some(*writer) != self.pid),
            has_several_writers: self.writers.len() > 1,
            strays,
            shortage: (memory_kills > 0).then_some("memory").or((refused_forks > 0).then_some("processes")),
            seconds: (self.ran.as_secs_f64() * 1e6).round() / 1e6,
        }
    }
}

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
