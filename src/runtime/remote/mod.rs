//! Sends requests to an engine that is reached over a network.
//!
//! Connections are used again, and a few are opened ahead of need, so that each request costs one round trip.

mod ssh;
mod tcp;

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::HOST;
use http::{HeaderValue, Request, Response, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};

use self::ssh::Ssh;
use self::tcp::Tcp;
use super::discovery::Transport;

/// Each process in a container uses a connection up, so this many are kept ready.
const SPARE_CONNECTIONS: usize = 5;
const MAX_IDLE_CONNECTIONS: usize = 16;
/// A network forgets a connection that is idle for long, and tells neither end.
const LONGEST_IDLE: Duration = Duration::from_secs(30);

pub type Body = UnsyncBoxBody<Bytes, Box<dyn std::error::Error + Send + Sync>>;

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

enum Dialer {
    Tcp(Tcp),
    Ssh(Ssh),
}

pub struct RemoteClient {
    dialer: Dialer,
    pool: Mutex<Pool>,
}

#[derive(Default)]
struct Pool {
    idle: VecDeque<(SendRequest<Body>, Instant)>,
    opening: usize,
}

impl std::fmt::Debug for RemoteClient {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("RemoteClient")
    }
}

impl RemoteClient {
    /// Returns the client for `transport`, unless that is a Unix socket.
    pub fn new(transport: &Transport) -> io::Result<Option<Arc<Self>>> {
        let dialer = match transport {
            Transport::Socket(_) => return Ok(None),
            Transport::Tcp { address, certificates } => Dialer::Tcp(Tcp::new(address, certificates.as_deref())?),
            Transport::Ssh(target) => Dialer::Ssh(Ssh::new(target)?),
        };
        Ok(Some(Arc::new(Self { dialer, pool: Mutex::default() })))
    }

    pub async fn send(self: Arc<Self>, mut request: Request<Body>) -> io::Result<Response<Incoming>> {
        if let Some(path) = request.uri().path_and_query() {
            *request.uri_mut() = path.clone().into();
        }
        request.headers_mut().insert(HOST, HeaderValue::from_static("engine"));
        let mut sender = match self.take_idle() {
            Some(sender) => sender,
            None => self.open().await?,
        };
        let response = sender.send_request(request).await.map_err(io::Error::other)?;
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            self.open_spares();
        } else {
            tokio::spawn(async move {
                // It is ready again once the response has been read to its end.
                if sender.ready().await.is_ok() {
                    self.keep(sender);
                }
            });
        }
        Ok(response)
    }

    /// Opens connections in the background until enough are ready.
    pub fn open_spares(self: &Arc<Self>) {
        let mut pool = self.pool();
        while pool.idle.len() + pool.opening < SPARE_CONNECTIONS {
            pool.opening += 1;
            let this = self.clone();
            tokio::spawn(async move {
                let opened = this.open().await;
                this.pool().opening -= 1;
                opened.into_iter().for_each(|sender| this.keep(sender));
            });
        }
    }

    async fn open(&self) -> io::Result<SendRequest<Body>> {
        let stream = match &self.dialer {
            Dialer::Tcp(tcp) => tcp.dial().await?,
            Dialer::Ssh(ssh) => ssh.dial().await?,
        };
        let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
        tokio::spawn(connection.with_upgrades());
        sender.ready().await.map_err(io::Error::other)?;
        Ok(sender)
    }

    fn take_idle(&self) -> Option<SendRequest<Body>> {
        let mut pool = self.pool();
        pool.idle.retain(|(sender, since)| sender.is_ready() && since.elapsed() < LONGEST_IDLE);
        pool.idle.pop_front().map(|(sender, _)| sender)
    }

    fn keep(&self, sender: SendRequest<Body>) {
        let mut pool = self.pool();
        if pool.idle.len() < MAX_IDLE_CONNECTIONS {
            pool.idle.push_back((sender, Instant::now()));
        }
    }

    fn pool(&self) -> MutexGuard<'_, Pool> {
        self.pool.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
