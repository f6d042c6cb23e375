//! Egress: an HTTP proxy to the hosts that the user allowed, and a relay to named ports of the host's loopback.

mod dial;

use std::convert::Infallible;
use std::io;
use std::sync::{Arc, Mutex};

use http::header::HOST;
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode, Uri};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, copy_bidirectional};
use tokio::net::TcpStream;
use tracing::{Instrument, Span, debug, debug_span, field};

use self::dial::{DialError, Dialer, Target};
use super::reply::{self, Reply};
use super::{MAX_REPORTED_REFUSALS, locked};
use crate::domain::{HostRule, container_layout, text};
use crate::runtime::{Connection, ConnectionSink};

/// The headers that are meant for the proxy or describe one connection, and so are not passed on.
const PROXY_HEADERS: [&str; 5] = ["connection", "keep-alive", "proxy-authorization", "proxy-connection", "upgrade"];

/// A request that the proxy refused, and why.
#[derive(Debug, Clone)]
pub struct Refusal {
    pub request: String,
    pub reason: String,
}

/// The proxy that carries a container's allowed egress. Clones share one state.
#[derive(Clone)]
pub struct Proxy(Arc<ProxyState>);

struct ProxyState {
    rules: Vec<HostRule>,
    dialer: Dialer,
    /// The number of refusals reported so far, and those that [`Proxy::take_refusals`] has yet to return.
    refusals: Mutex<(u32, Vec<Refusal>)>,
    /// The span in which the proxy was made. It is the parent of every connection's span, whichever task serves that.
    span: Span,
}

impl Proxy {
    pub fn new(rules: Vec<HostRule>) -> Self {
        Self(Arc::new(ProxyState {
            rules,
            dialer: Dialer::from_env(),
            refusals: Mutex::default(),
            span: Span::current(),
        }))
    }

    /// Returns the ports on which a container must listen for the proxy.
    pub fn ports(&self) -> Vec<u16> {
        self.0.rules.iter().filter_map(HostRule::loopback_port).chain([container_layout::PROXY_PORT]).collect()
    }

    /// Returns the environment variables that make pip, npm, curl and git use the proxy for all but `neighbours`.
    pub fn variables(neighbours: &[&str]) -> impl Iterator<Item = (String, String)> + use<> {
        let direct = [&["127.0.0.1", "localhost", "::1"], neighbours].concat().join(",");
        let url = format!("http://127.0.0.1:{}", container_layout::PROXY_PORT);
        let variables = [("http_proxy", url.clone()), ("https_proxy", url), ("no_proxy", direct)];
        variables.into_iter().flat_map(|(name, value)| [(name.to_uppercase(), value.clone()), (name.to_owned(), value)])
    }

    /// Returns the refusals since the last call.
    pub fn take_refusals(&self) -> Vec<Refusal> {
        std::mem::take(&mut locked(&self.0.refusals).1)
    }

    /// Returns the callback that serves a container's connections.
    pub fn sink(&self) -> ConnectionSink {
        let proxy = self.clone();
        Arc::new(move |connection| drop(tokio::spawn(proxy.clone().serve(connection))))
    }

    async fn serve(self, Connection { port, stream, .. }: Connection) {
        if port != container_layout::PROXY_PORT {
            let span = debug_span!(parent: &self.0.span, "loopback_relay", port);
            return self.relay_to_loopback(port, stream).instrument(span).await;
        }
        let service = service_fn(|request| async { Ok::<_, Infallible>(self.handle(request).await) });
        let mut server = hyper::server::conn::http1::Builder::new();
        let served =
            server.max_buf_size(64 << 10).serve_connection(TokioIo::new(stream), service).with_upgrades().await;
        // A client that hangs up or speaks no HTTP has harmed only itself.
        if let Err(error) = served {
            debug!(parent: &self.0.span, %error, "a connection to the proxy ended early");
        }
    }

    async fn relay_to_loopback(&self, port: u16, client: impl AsyncRead + AsyncWrite + Unpin) {
        let Ok(target) = self.target("localhost", port) else { return };
        match self.0.dialer.tunnel(&target).await {
            Ok(server) => relay(client, server).await,
            Err(DialError::Refused(reason)) => debug!(%reason, "the connection is refused"),
            Err(DialError::Unreachable(error)) => debug!(%error, "cannot connect"),
        }
    }

    /// Answers a request within a span. The span has the host and port, but not the URL, which may hold a password.
    async fn handle(&self, request: Request<Incoming>) -> Reply {
        let (method, host, port) = (request.method(), request.uri().host(), request.uri().port_u16());
        let span = debug_span!(parent: &self.0.span, "proxy_request", %method, host, port, status = field::Empty);
        let reply = self.answer(request).instrument(span.clone()).await;
        span.record("status", reply.status().as_u16());
        reply
    }

    async fn answer(&self, request: Request<Incoming>) -> Reply {
        let (uri, is_tunnel) = (request.uri(), request.method() == Method::CONNECT);
        let (host, port) = (uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(if is_tunnel { 443 } else { 80 }));
        let line = text::one_line(&format!("{} {host}:{port}", request.method()), 200);
        let answer = match self.target(host, port) {
            _ if !is_tunnel && uri.scheme_str() != Some("http") => {
                Err(DialError::Refused("it is neither a CONNECT nor a request for an http URL".into()))
            }
            Ok(target) if is_tunnel => self.tunnel(&target, request).await,
            Ok(target) => self.forward(&target, request).await,
            Err(failure) => Err(failure),
        };
        let (status, message) = match answer {
            Ok(reply) => return reply,
            Err(DialError::Unreachable(error)) => {
                (StatusCode::BAD_GATEWAY, format!("sandbox: {line} failed: {error}\n"))
            }
            Err(DialError::Refused(reason)) => {
                let message = format!("sandbox refused {line}, because {reason}\n");
                let (count, pending) = &mut *locked(&self.0.refusals);
                if *count < MAX_REPORTED_REFUSALS {
                    *count += 1;
                    pending.push(Refusal { request: line, reason });
                }
                (StatusCode::FORBIDDEN, message)
            }
        };
        debug!("{message}");
        reply::whole(status, HeaderMap::new(), message)
    }

    fn target(&self, host: &str, port: u16) -> Result<Target, DialError> {
        let rule = self.0.rules.iter().find(|rule| rule.allows(host, port));
        let rule = rule.ok_or_else(|| DialError::Refused("no --allow-host names it".into()))?;
        Ok(Target { host: host.to_owned(), port, is_loopback: rule.loopback_port().is_some() })
    }

    async fn tunnel(&self, target: &Target, request: Request<Incoming>) -> Result<Reply, DialError> {
        let server = self.0.dialer.tunnel(target).await?;
        let tunnel = async move {
            match hyper::upgrade::on(request).await {
                Ok(client) => relay(TokioIo::new(client), server).await,
                Err(error) => debug!(%error, "the client left before the tunnel opened"),
            }
        };
        tokio::spawn(tunnel.in_current_span());
        Ok(reply::whole(StatusCode::OK, HeaderMap::new(), ""))
    }

    async fn forward(&self, target: &Target, mut request: Request<Incoming>) -> Result<Reply, DialError> {
        let (server, next_proxy) = self.0.dialer.plain(target).await?;
        for name in PROXY_HEADERS {
            request.headers_mut().remove(name);
        }
        // The `Host` header is replaced, because the client's own could name another site on the same server.
        let authority = if target.port == 80 { target.host.clone() } else { target.to_string() };
        request.headers_mut().insert(HOST, HeaderValue::try_from(&authority).map_err(io::Error::other)?);
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        let uri = if next_proxy.is_some() { format!("http://{authority}{path}") } else { path.to_owned() };
        *request.uri_mut() = Uri::try_from(uri).map_err(io::Error::other)?;
        request.headers_mut().extend(next_proxy.unwrap_or_default());

        let handshake = hyper::client::conn::http1::handshake(TokioIo::new(server));
        let (mut sender, connection) = handshake.await.map_err(io::Error::other)?;
        tokio::spawn(connection.in_current_span());
        let answer = sender.send_request(request).await.map_err(io::Error::other)?;
        Ok(answer.map(|body| body.map_err(io::Error::other).boxed_unsync()))
    }
}

/// Copies bytes both ways until both sides have closed.
async fn relay(mut client: impl AsyncRead + AsyncWrite + Unpin, mut server: TcpStream) {
    match copy_bidirectional(&mut client, &mut server).await {
        Ok((sent_bytes, received_bytes)) => debug!(sent_bytes, received_bytes, "the connection closed"),
        Err(error) => debug!(%error, "the connection broke off"),
    }
}
