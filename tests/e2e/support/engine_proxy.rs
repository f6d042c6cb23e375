//! A proxy for the real engine, through which that seems to be another: smaller, farther away, or gone.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener};
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Command;
use std::sync::{Arc, Mutex};

use super::{Finished, Running, Scene, engine_endpoint};

const MEMORY: &[u8] = b"\"MemTotal\":";

/// Changes a piece of a request if the flag is true, and else of a response, without changing its length.
type Rewrite = dyn Fn(&mut [u8], bool) + Send + Sync;

pub struct EngineProxy {
    pub address: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    sent: Vec<u8>,
    /// Each connection's two sockets, with the line of its last POST.
    connections: Vec<([UnixStream; 2], String)>,
    is_down: bool,
}

impl EngineProxy {
    /// Listens on a Unix socket, so that the engine seems to be on this machine.
    pub fn local(scene: &Scene, rewrite: impl Fn(&mut [u8], bool) + Send + Sync + 'static) -> Self {
        let listener = UnixListener::bind(scene.path("engine.sock")).unwrap();
        let address = format!("unix://{}", scene.path("engine.sock").display());
        Self::serve(address, move || listener.accept().unwrap().0, Arc::new(rewrite))
    }

    /// Listens on a TCP port of the loopback.
    pub fn remote() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("tcp://{}", listener.local_addr().unwrap());
        let accept = move || {
            let (client, _) = listener.accept().unwrap();
            client.set_nodelay(true).unwrap();
            OwnedFd::from(client).into()
        };
        Self::serve(address, accept, Arc::new(|_, _| {}))
    }

    fn serve(address: String, accept: impl Fn() -> UnixStream + Send + 'static, rewrite: Arc<Rewrite>) -> Self {
        let (state, endpoint) = (Arc::<Mutex<State>>::default(), engine_endpoint());
        let shared = state.clone();
        std::thread::spawn(move || {
            for client in std::iter::repeat_with(accept).filter(|_| !shared.lock().unwrap().is_down) {
                let ends = [client, UnixStream::connect(endpoint.strip_prefix("unix://").unwrap()).unwrap()];
                let mut state = shared.lock().unwrap();
                for (from, to) in [(0, 1), (1, 0)] {
                    let (pair, rewrite) = ([from, to].map(|end| ends[end].try_clone().unwrap()), rewrite.clone());
                    let log = (from == 0).then(|| (shared.clone(), state.connections.len()));
                    std::thread::spawn(move || forward(pair, &*rewrite, log));
                }
                state.connections.push((ends, String::new()));
            }
        });
        Self { address, state }
    }

    pub fn start(&self, mut command: Command) -> Running {
        command.env("DOCKER_HOST", &self.address).env_remove("DOCKER_CONTEXT");
        Running::start(command)
    }

    /// Takes all that has been sent to the engine since the last call.
    pub fn take_sent(&self) -> String {
        String::from_utf8_lossy(&std::mem::take(&mut self.state.lock().unwrap().sent)).into_owned()
    }

    /// Closes the connections whose last POST has `text` in its line, and with `stays_down` refuses new ones.
    pub fn cut(&self, text: &str, stays_down: bool) {
        let mut state = self.state.lock().unwrap();
        state.is_down = stays_down;
        for (ends, _) in state.connections.iter().filter(|(_, line)| line.contains(text)) {
            ends.iter().for_each(|end| drop(end.shutdown(Shutdown::Both)));
        }
    }
}

fn forward([mut from, mut to]: [UnixStream; 2], rewrite: &Rewrite, log: Option<(Arc<Mutex<State>>, usize)>) {
    let mut buffer = vec![0; 1 << 16];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        let bytes = &mut buffer[..length];
        if let Some((state, index)) = &log {
            let mut state = state.lock().unwrap();
            state.sent.extend(&*bytes);
            if bytes.starts_with(b"POST ") {
                state.connections[*index].1 = String::from_utf8_lossy(bytes).lines().next().unwrap().to_owned();
            }
        }
        rewrite(bytes, log.is_some());
        if to.write_all(bytes).is_err() {
            break;
        }
    }
    // The other side may have closed already.
    to.shutdown(Shutdown::Write).ok();
}

/// Replaces each `old` in `bytes` with `new`, which has the same length.
pub fn replace(bytes: &mut [u8], old: &str, new: &str) {
    for at in memchr::memmem::find_iter(bytes, old).collect::<Vec<_>>() {
        bytes[at..at + old.len()].copy_from_slice(new.as_bytes());
    }
}

/// Runs `command` against the real engine, whose machine seems to have 400 MB of memory.
pub fn on_a_small_machine(scene: &Scene, command: Command) -> Finished {
    let lower = |bytes: &mut [u8], _| {
        if let Some(at) = memchr::memmem::find(bytes, MEMORY) {
            let number = &mut bytes[at + MEMORY.len()..];
            let width = number.iter().take_while(|byte| byte.is_ascii_digit()).count();
            number[..width].copy_from_slice(format!("{:width$}", 400_000_000).as_bytes());
        }
    };
    EngineProxy::local(scene, lower).start(command).finish()
}
