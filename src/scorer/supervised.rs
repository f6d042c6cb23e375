//! Runs one program under the guest's supervisor, and gathers what it wrote in bounded memory.

use std::collections::{BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use crate::domain::wire::{Frame, Kind};
use crate::domain::{inside, text};
use crate::runtime::guest::Frames;
use crate::runtime::{Chunk, Container, ExecOutput, User};

/// Of a log, this much of the start and this much of the end are kept.
const LOG_PART_BYTES: usize = 128 << 10;
/// Of the verdict channel, the end is kept.
const VERDICT_BYTES: usize = 1 << 20;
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

/// `orders` are the frames that describe the files and the program.
pub async fn run(container: &Container, orders: &[u8], limit: Duration) -> Run {
    let user = User::of(inside::SCORER_UID);
    let mut gathered = Gathered::default();
    let (mut input, mut output) = match container.exec(user, &["supervise", inside::SCORER_SCRATCH]).await {
        Ok(exec) => exec,
        Err(error) => return gathered.into_run(Ending::Lost(error.cause().to_owned())),
    };
    let ending = {
        let send = async {
            input.send(orders).await;
            std::future::pending().await
        };
        tokio::select! {
            ending = gathered.until_end(&mut output, limit) => ending,
            never = send => never,
        }
    };
    if matches!(ending, Ending::TimedOut | Ending::Lost(_)) {
        let seconds = gathered.ran;
        input.close().await;
        let _ = tokio::time::timeout(CLEAN_UP_LIMIT, gathered.until_end(&mut output, Duration::MAX)).await;
        container.kill_all(user).await;
        gathered.ran = seconds;
    }
    gathered.into_run(ending)
}

#[derive(Default)]
struct Gathered {
    frames: Frames,
    pid: Option<u32>,
    ran: Duration,
    log_start: Vec<u8>,
    log_end: Tail,
    channel: Tail,
    writers: BTreeSet<u32>,
    complaint: Tail,
    counts: [u32; 3],
}

impl Gathered {
    async fn until_end(&mut self, output: &mut ExecOutput, limit: Duration) -> Ending {
        let mut looked = Instant::now();
        loop {
            let left = if self.pid.is_some() { limit } else { START_LIMIT }.saturating_sub(self.ran);
            if left.is_zero() {
                return self
                    .pid
                    .map_or_else(|| Ending::Lost("the scorer was not started in time".into()), |_| Ending::TimedOut);
            }
            let chunk = tokio::time::timeout(left.min(LONGEST_TICK / 2), output.next()).await;
            self.ran += std::mem::replace(&mut looked, Instant::now()).elapsed().min(LONGEST_TICK);
            match chunk {
                Err(_) => {}
                Ok(Some(Chunk::Stderr(bytes))) => self.complaint.push(&bytes, 2000),
                Ok(Some(Chunk::Stdout(bytes))) => {
                    self.frames.push(&bytes);
                    if let Some(ending) = self.take_frames() {
                        return ending;
                    }
                }
                Ok(None) => {
                    let said = text::one_line(&String::from_utf8_lossy(self.complaint.bytes.make_contiguous()), 300);
                    return Ending::Lost(if said.is_empty() {
                        "the scorer's supervisor was killed".into()
                    } else {
                        said
                    });
                }
            }
        }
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
