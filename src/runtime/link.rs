//! The attach stream to a container's PID 1, which carries every connection with flow control for each.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use bollard::container::{AttachContainerResults, LogOutput};
use futures::StreamExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::sync::{Semaphore, mpsc, oneshot, watch};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, debug};

use super::guest::Frames;
use crate::domain::text;
use crate::domain::wire::{self, Frame, Kind};

const CHUNK: usize = 32 << 10;
/// How long the guest may take to answer. It is generous, because the guest shares its processor with the agent.
const ANSWER_LIMIT: Duration = Duration::from_secs(20);
/// Over a network, the guest is asked this often whether it is there, which also tells it that we are.
const HEARTBEAT: Duration = Duration::from_secs(5);
/// A connection over a network is given up once the guest has not answered for this long.
const REMOTE_ANSWER_LIMIT: Duration = Duration::from_secs(45);

/// A connection that a process in the container made to one of the guest's ports.
pub struct Connection {
    /// The uid of that process.
    pub uid: u32,
    pub port: u16,
    pub stream: DuplexStream,
}

/// Receives each connection that a container opens.
pub type ConnectionSink = Arc<dyn Fn(Connection) + Send + Sync>;

/// What the guest reports about the processes of one uid.
#[derive(Debug, Clone, Copy)]
pub struct ProcessStats {
    /// The number of out-of-memory kills in the whole container, since it started.
    pub oom_kills: u32,
    /// Whether the uid may have a process. It is false only if the uid surely has none.
    pub may_have_process: bool,
    /// The number of the uid's processes that are neither stopped nor dead.
    pub running: u32,
    /// The processor time that the uid's living processes, and the children that they have waited for, have used.
    pub cpu_time: Duration,
    /// The free space on the disk that holds the container.
    pub free_bytes: u64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Phase {
    Starting,
    Ready,
    /// The stream has ended. This holds the guest's last error message, which may be empty.
    Ended(String),
}

/// A uid to report on, and where the report goes.
type StatsRequest = (u32, oneshot::Sender<ProcessStats>);

/// The host's end of the attach stream. Dropping it closes the stream, which ends the container.
pub struct Link {
    phase: watch::Receiver<Phase>,
    stats_requests: mpsc::UnboundedSender<StatsRequest>,
    frozen: watch::Receiver<Duration>,
    /// Ends the stream, and so the container. Only a link over a network has it.
    pub(super) cut: Option<CancellationToken>,
    _task: AbortOnDropHandle<()>,
}

impl Link {
    /// Starts relaying. `sink` is called in the current span, so that its work is logged under the container's owner.
    pub fn new(attached: AttachContainerResults, sink: ConnectionSink, is_remote: bool) -> Self {
        let (phase_sender, phase) = watch::channel(Phase::Starting);
        let (stats_requests, receiver) = mpsc::unbounded_channel();
        let (frozen_sender, frozen) = watch::channel(Duration::ZERO);
        let cut = is_remote.then(CancellationToken::new);
        let (lost, ended) = (until_lost(cut.clone(), stats_requests.clone()), cut.clone());
        let work = async move {
            // Once it is cut, no answer may pass that shows the container as sound.
            let last_error = tokio::select! {
                biased;
                () = lost => "The connection to the engine was lost.".into(),
                last_error = relay(attached, sink, receiver, &phase_sender, &frozen_sender) => last_error,
            };
            ended.iter().for_each(CancellationToken::cancel);
            debug!("the container's attach stream ended");
            phase_sender.send_replace(Phase::Ended(last_error));
        };
        let task = tokio::spawn(work.in_current_span());
        Self { phase, stats_requests, frozen, cut, _task: AbortOnDropHandle::new(task) }
    }

    /// Waits until the guest listens. The error says why it does not.
    pub async fn ready(&self) -> Result<(), String> {
        let mut phase = self.phase.clone();
        match tokio::time::timeout(ANSWER_LIMIT * 3, phase.wait_for(|phase| *phase != Phase::Starting)).await {
            Ok(Ok(phase)) => match &*phase {
                Phase::Ended(last_error) => Err(format!("its first process ended. {last_error}")),
                _ => Ok(()),
            },
            _ => Err("its first process did not answer".into()),
        }
    }

    /// Waits until the stream has ended.
    pub async fn ended(&self) {
        // An error means that the task is gone, and the stream with it.
        let _ = self.phase.clone().wait_for(|phase| matches!(phase, Phase::Ended(_))).await;
    }

    /// Returns the total length of the freezes that the guest has reported so far.
    pub fn frozen_time(&self) -> Duration {
        *self.frozen.borrow()
    }

    pub fn has_ended(&self) -> bool {
        matches!(*self.phase.borrow(), Phase::Ended(_))
    }

    /// Asks the guest about the processes of `uid`. Returns `None` if the guest is gone or does not answer.
    pub async fn process_stats(&self, uid: u32) -> Option<ProcessStats> {
        let (reply, answer) = oneshot::channel();
        // If the stream has ended, this drops `reply`, which ends the wait below.
        let _ = self.stats_requests.send((uid, reply));
        // Over a network, the heartbeat ends this wait, so that the caller then finds the stream ended.
        let answer = tokio::time::timeout(if self.cut.is_some() { Duration::MAX } else { ANSWER_LIMIT }, answer).await;
        let stats = answer.inspect_err(|_| debug!(uid, "the guest did not report its processes in time")).ok()?.ok();
        if stats.is_none() {
            // The request is dropped a moment before the phase changes, and the caller will ask `has_ended` next.
            self.ended().await;
        }
        stats
    }
}

/// Waits until a link over a network is `cut`, or its guest has stopped answering. For any other link it never returns.
async fn until_lost(cut: Option<CancellationToken>, requests: mpsc::UnboundedSender<StatsRequest>) {
    let Some(cut) = cut else { return std::future::pending().await };
    while cut.run_until_cancelled(tokio::time::sleep(HEARTBEAT)).await.is_some() {
        let (reply, answer) = oneshot::channel();
        // If the stream has ended, this drops `reply`, which ends the wait below.
        let _ = requests.send((0, reply));
        if !matches!(cut.run_until_cancelled(tokio::time::timeout(REMOTE_ANSWER_LIMIT, answer)).await, Some(Ok(_))) {
            return;
        }
    }
}

/// Queues frames for the guest. Each connection's credit bounds what can queue here.
#[derive(Clone)]
struct FrameSender(mpsc::UnboundedSender<Vec<u8>>);

impl FrameSender {
    fn send(&self, kind: Kind, number: u32, payload: &[u8]) {
        let mut frame = Vec::with_capacity(wire::HEADER_BYTES + payload.len());
        wire::encode(&mut frame, kind, number, payload);
        // The receiver is gone only once the stream has ended.
        let _ = self.0.send(frame);
    }
}

/// The channels to the task that serves one connection.
struct Route {
    /// Takes the client's bytes. It is dropped when the client has finished.
    inbound: Option<mpsc::UnboundedSender<Vec<u8>>>,
    credit: Arc<Semaphore>,
}

/// Routes the guest's frames to their connections.
struct Multiplexer {
    sender: FrameSender,
    sink: ConnectionSink,
    routes: HashMap<u32, Route>,
    transfers: JoinSet<u32>,
    /// Where the guest's next reports go, in the order in which they were requested.
    stats_replies: VecDeque<oneshot::Sender<ProcessStats>>,
}

/// Relays frames until the stream ends, and returns the guest's last error message.
async fn relay(
    AttachContainerResults { mut output, mut input }: AttachContainerResults,
    sink: ConnectionSink,
    mut stats_requests: mpsc::UnboundedReceiver<StatsRequest>,
    phase: &watch::Sender<Phase>,
    frozen: &watch::Sender<Duration>,
) -> String {
    let (sender, mut outgoing) = mpsc::unbounded_channel::<Vec<u8>>();
    let write_frames = async move {
        while let Some(frame) = outgoing.recv().await {
            if let Err(error) = input.write_all(&frame).await.and(input.flush().await) {
                debug!(%error, "cannot write to the container's attach stream");
                break;
            }
        }
    };
    let _writer = AbortOnDropHandle::new(tokio::spawn(write_frames.in_current_span()));
    let mut multiplexer = Multiplexer {
        sender: FrameSender(sender),
        sink,
        routes: HashMap::new(),
        transfers: JoinSet::new(),
        stats_replies: VecDeque::new(),
    };
    let mut frames = Frames::default();
    let mut last_error = String::new();
    loop {
        tokio::select! {
            chunk = output.next() => match chunk {
                Some(Ok(LogOutput::StdOut { message })) => frames.push(&message),
                Some(Ok(other)) => last_error = text::one_line(&String::from_utf8_lossy(other.as_ref()), 500),
                _ => return last_error,
            },
            Some((uid, reply)) = stats_requests.recv() => {
                multiplexer.stats_replies.push_back(reply);
                multiplexer.sender.send(Kind::ProcessStats, uid, &[]);
            }
            Some(Ok(id)) = multiplexer.transfers.join_next() => drop(multiplexer.routes.remove(&id)),
        }
        loop {
            match frames.pop() {
                Ok(Some(Frame { kind: Kind::Ready, .. })) => drop(phase.send_replace(Phase::Ready)),
                Ok(Some(Frame { kind: Kind::Thawed, number, .. })) => {
                    debug!(milliseconds = number, "the container was frozen");
                    frozen.send_modify(|total| *total += Duration::from_millis(number.into()));
                }
                Ok(Some(frame)) => multiplexer.deliver(frame),
                Ok(None) => break,
                Err(error) => return error.to_string(),
            }
        }
    }
}

impl Multiplexer {
    fn deliver(&mut self, frame: Frame) {
        match (frame.kind, self.routes.get_mut(&frame.number)) {
            (Kind::Open, _) => self.open(&frame),
            (Kind::ProcessStats, _) => {
                let [oom_kills, _, may_have_process, running, cpu_ticks, free_mebibytes] = frame.numbers();
                let cpu_time = Duration::from_millis(10) * cpu_ticks;
                if let Some(reply) = self.stats_replies.pop_front() {
                    // The caller may have stopped waiting.
                    let _ = reply.send(ProcessStats {
                        oom_kills,
                        may_have_process: may_have_process != 0,
                        running,
                        cpu_time,
                        free_bytes: u64::from(free_mebibytes) << 20,
                    });
                }
            }
            (Kind::Data, Some(Route { inbound: Some(inbound), .. })) => drop(inbound.send(frame.payload)),
            (Kind::Credit, Some(route)) => route.credit.add_permits(frame.numbers::<1>()[0] as usize),
            (Kind::Finish, Some(route)) => route.inbound = None,
            (Kind::Reset, Some(route)) => {
                route.inbound = None;
                route.credit.close();
            }
            _ => {}
        }
    }

    fn open(&mut self, frame: &Frame) {
        let [port, uid] = frame.numbers();
        let (ours, stream) = tokio::io::duplex(CHUNK);
        let (inbound, arriving) = mpsc::unbounded_channel();
        let credit = Arc::new(Semaphore::new(wire::WINDOW as usize));
        self.transfers
            .spawn(transfer(frame.number, ours, arriving, credit.clone(), self.sender.clone()).in_current_span());
        self.routes.insert(frame.number, Route { inbound: Some(inbound), credit });
        (self.sink)(Connection { uid, port: port as u16, stream });
    }
}

/// Moves one connection's bytes both ways, and returns its id when both sides have finished.
async fn transfer(
    id: u32,
    stream: DuplexStream,
    mut arriving: mpsc::UnboundedReceiver<Vec<u8>>,
    credit: Arc<Semaphore>,
    sender: FrameSender,
) -> u32 {
    let (mut reader, mut writer) = tokio::io::split(stream);
    let to_host = async {
        while let Some(bytes) = arriving.recv().await {
            // Once the host's side has hung up, the rest is dropped, so that the client gets to read its answer.
            let _ = writer.write_all(&bytes).await;
            sender.send(Kind::Credit, id, &wire::pack(&[bytes.len() as u32]));
        }
        // Shutting down an in-memory stream cannot fail.
        let _ = writer.shutdown().await;
    };
    let to_guest = async {
        let mut buffer = vec![0; CHUNK];
        while let Ok(count @ 1..) = reader.read(&mut buffer).await {
            let Ok(permits) = credit.acquire_many(count as u32).await else { return };
            permits.forget();
            sender.send(Kind::Data, id, &buffer[..count]);
        }
        sender.send(Kind::Finish, id, &[]);
    };
    tokio::join!(to_host, to_guest);
    id
}
