//! The attach stream to a container's PID 1, which carries every connection with flow control for each.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use bollard::container::{AttachContainerResults, LogOutput};
use futures::StreamExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::sync::{Semaphore, mpsc, oneshot, watch};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::guest::Frames;
use crate::domain::text;
use crate::domain::wire::{self, Frame, Kind};

const CHUNK: usize = 32 << 10;
/// The guest shares the container's processor with the agent.
const ANSWER_LIMIT: Duration = Duration::from_secs(20);

/// A connection that a process in the container made to one of the guest's ports.
pub struct Connection {
    /// The uid of that process.
    pub uid: u32,
    pub port: u16,
    pub stream: DuplexStream,
}

pub type ConnectionSink = Arc<dyn Fn(Connection) + Send + Sync>;

/// The container's processes, as one uid's census finds them.
#[derive(Debug, Clone, Copy)]
pub struct ProcessStats {
    /// In the whole container, since it started.
    pub oom_kills: u32,
    /// False only if the uid surely has no process.
    pub may_have_process: bool,
    /// Its processes that are neither stopped nor dead.
    pub running: u32,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Phase {
    Starting,
    Ready,
    /// With whatever the guest said on its way out.
    Ended(String),
}

/// Dropping it closes the stream, which ends the container.
pub(super) struct Link {
    phase: watch::Receiver<Phase>,
    questions: mpsc::UnboundedSender<(u32, oneshot::Sender<ProcessStats>)>,
    _task: AbortOnDropHandle<()>,
}

impl Link {
    pub fn new(attached: AttachContainerResults, sink: ConnectionSink) -> Self {
        let (phase_sender, phase) = watch::channel(Phase::Starting);
        let (questions, asked) = mpsc::unbounded_channel();
        let task = tokio::spawn(async move {
            let words = carry(attached, sink, asked, &phase_sender).await;
            phase_sender.send_replace(Phase::Ended(words));
        });
        Self { phase, questions, _task: AbortOnDropHandle::new(task) }
    }

    /// Waits until the guest listens, or gives what it said instead.
    pub async fn ready(&self) -> Result<(), String> {
        let mut phase = self.phase.clone();
        match tokio::time::timeout(ANSWER_LIMIT * 3, phase.wait_for(|phase| *phase != Phase::Starting)).await {
            Ok(Ok(phase)) => match &*phase {
                Phase::Ended(words) => Err(format!("its first process ended. {words}")),
                _ => Ok(()),
            },
            _ => Err("its first process did not answer".into()),
        }
    }

    pub async fn ended(&self) {
        let _ = self.phase.clone().wait_for(|phase| matches!(phase, Phase::Ended(_))).await;
    }

    pub fn has_ended(&self) -> bool {
        matches!(*self.phase.borrow(), Phase::Ended(_))
    }

    /// `None` if the guest is gone or does not answer.
    pub async fn census(&self, uid: u32) -> Option<ProcessStats> {
        let (reply, answer) = oneshot::channel();
        let _ = self.questions.send((uid, reply));
        let census = tokio::time::timeout(ANSWER_LIMIT, answer).await.ok()?.ok();
        if census.is_none() {
            // The question is dropped a moment before the end is told, and the caller will ask which it was.
            self.ended().await;
        }
        census
    }
}

/// Frames on their way to the guest. Credit bounds what can queue here.
#[derive(Clone)]
struct Outbox(mpsc::UnboundedSender<Vec<u8>>);

impl Outbox {
    fn send(&self, kind: Kind, number: u32, payload: &[u8]) {
        let mut frame = Vec::with_capacity(wire::HEADER + payload.len());
        wire::encode(&mut frame, kind, number, payload);
        let _ = self.0.send(frame);
    }
}

/// The link's hold on one connection.
struct Route {
    /// Dropped when the client has finished.
    inbound: Option<mpsc::UnboundedSender<Vec<u8>>>,
    credit: Arc<Semaphore>,
}

struct Switchboard {
    outbox: Outbox,
    sink: ConnectionSink,
    routes: HashMap<u32, Route>,
    pumps: JoinSet<u32>,
    askers: VecDeque<oneshot::Sender<ProcessStats>>,
}

/// Runs until the stream ends, and gives the guest's last words.
async fn carry(
    AttachContainerResults { mut output, mut input }: AttachContainerResults,
    sink: ConnectionSink,
    mut asked: mpsc::UnboundedReceiver<(u32, oneshot::Sender<ProcessStats>)>,
    phase: &watch::Sender<Phase>,
) -> String {
    let (outbox, mut outgoing) = mpsc::unbounded_channel::<Vec<u8>>();
    let _writer = AbortOnDropHandle::new(tokio::spawn(async move {
        while let Some(frame) = outgoing.recv().await {
            if input.write_all(&frame).await.and(input.flush().await).is_err() {
                break;
            }
        }
    }));
    let (routes, pumps, askers) = Default::default();
    let mut board = Switchboard { outbox: Outbox(outbox), sink, routes, pumps, askers };
    let (mut frames, mut words) = (Frames::default(), String::new());
    loop {
        tokio::select! {
            chunk = output.next() => match chunk {
                Some(Ok(LogOutput::StdOut { message })) => frames.push(&message),
                Some(Ok(other)) => words = text::one_line(&String::from_utf8_lossy(other.as_ref()), 500),
                _ => return words,
            },
            Some((uid, reply)) = asked.recv() => {
                board.askers.push_back(reply);
                board.outbox.send(Kind::Census, uid, &[]);
            }
            Some(Ok(id)) = board.pumps.join_next() => drop(board.routes.remove(&id)),
        }
        loop {
            match frames.pop() {
                Ok(Some(Frame { kind: Kind::Ready, .. })) => drop(phase.send_replace(Phase::Ready)),
                Ok(Some(frame)) => board.deliver(frame),
                Ok(None) => break,
                Err(error) => return error.to_string(),
            }
        }
    }
}

impl Switchboard {
    fn deliver(&mut self, frame: Frame) {
        match (frame.kind, self.routes.get_mut(&frame.number)) {
            (Kind::Open, _) => self.open(&frame),
            (Kind::Census, _) => {
                let [oom_kills, _, may_have_process, running] = frame.numbers();
                let census = ProcessStats { oom_kills, may_have_process: may_have_process != 0, running };
                self.askers.pop_front().map(|asker| asker.send(census));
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
        self.pumps.spawn(pump(frame.number, ours, arriving, credit.clone(), self.outbox.clone()));
        self.routes.insert(frame.number, Route { inbound: Some(inbound), credit });
        (self.sink)(Connection { uid, port: port as u16, stream });
    }
}

/// Moves one connection's bytes both ways. Gives its id when both sides have finished.
async fn pump(
    id: u32,
    stream: DuplexStream,
    mut arriving: mpsc::UnboundedReceiver<Vec<u8>>,
    credit: Arc<Semaphore>,
    outbox: Outbox,
) -> u32 {
    let (mut reader, mut writer) = tokio::io::split(stream);
    let to_host = async {
        while let Some(bytes) = arriving.recv().await {
            // Once the host's side has hung up, the rest is dropped, so that the client gets to read its answer.
            let _ = writer.write_all(&bytes).await;
            outbox.send(Kind::Credit, id, &wire::pack(&[bytes.len() as u32]));
        }
        let _ = writer.shutdown().await;
    };
    let to_guest = async {
        let mut buffer = vec![0; CHUNK];
        while let Ok(count @ 1..) = reader.read(&mut buffer).await {
            let Ok(permits) = credit.acquire_many(count as u32).await else { return };
            permits.forget();
            outbox.send(Kind::Data, id, &buffer[..count]);
        }
        outbox.send(Kind::Finish, id, &[]);
    };
    tokio::join!(to_host, to_guest);
    id
}
