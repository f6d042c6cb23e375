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
use tokio::io::copy_bidirectional;

use self::dial::{Dialer, Failure, Target};
use super::reply::{self, Reply};
use super::{MAX_REPORTED_REFUSALS, locked};
use crate::domain::{HostRule, container_layout, text};
use crate::runtime::{Connection, ConnectionSink};

/// They are for the proxy, or describe one connection.
const NOT_PASSED_ON: [&str; 5] = ["connection", "keep-alive", "proxy-authorization", "proxy-connection", "upgrade"];

#[derive(Debug, Clone)]
pub struct Refusal {
    pub request: String,
    pub reason: String,
}

/// Cheap to clone.
#[derive(Clone)]
pub struct Proxy(Arc<Shared>);

struct Shared {
    rules: Vec<HostRule>,
    dialer: Dialer,
    /// How many there have been, and those that nobody has taken.
    refusals: Mutex<(u32, Vec<Refusal>)>,
}

impl Proxy {
    pub fn new(rules: Vec<HostRule>) -> Self {
        Self(Arc::new(Shared { rules, dialer: Dialer::from_env(), refusals: Mutex::default() }))
    }

    /// Where a container must listen for it.
    pub fn ports(&self) -> Vec<u16> {
        self.0.rules.iter().filter_map(HostRule::loopback_port).chain([container_layout::PROXY_PORT]).collect()
    }

    /// What makes pip, npm, curl and git use it.
    pub fn variables() -> impl Iterator<Item = (String, String)> {
        let url = format!("http://127.0.0.1:{}", container_layout::PROXY_PORT);
        let variables =
            [("http_proxy", url.clone()), ("https_proxy", url), ("no_proxy", "127.0.0.1,localhost,::1".into())];
        variables.into_iter().flat_map(|(name, value)| [(name.to_uppercase(), value.clone()), (name.to_owned(), value)])
    }

    pub fn take_refusals(&self) -> Vec<Refusal> {
        std::mem::take(&mut locked(&self.0.refusals).1)
    }

    pub fn sink(&self) -> ConnectionSink {
        let proxy = self.clone();
        Arc::new(move |connection| drop(tokio::spawn(proxy.clone().serve(connection))))
    }

    /// A client that hangs up or speaks no HTTP has harmed only itself, so errors go nowhere.
    async fn serve(self, Connection { port, mut stream, .. }: Connection) {
        if port == container_layout::PROXY_PORT {
            let service = service_fn(|request| async { Ok::<_, Infallible>(self.answer(request).await) });
            let mut server = hyper::server::conn::http1::Builder::new();
            let _ = server.max_buf_size(64 << 10).serve_connection(TokioIo::new(stream), service).with_upgrades().await;
        } else if let Ok(target) = self.target("localhost", port)
            && let Ok(mut server) = self.0.dialer.tunnel(&target).await
        {
            let _ = copy_bidirectional(&mut stream, &mut server).await;
        }
    }

    async fn answer(&self, request: Request<Incoming>) -> Reply {
        let (uri, is_tunnel) = (request.uri(), request.method() == Method::CONNECT);
        let (host, port) = (uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(if is_tunnel { 443 } else { 80 }));
        let line = text::one_line(&format!("{} {host}:{port}", request.method()), 200);
        let answer = match self.target(host, port) {
            _ if !is_tunnel && uri.scheme_str() != Some("http") => {
                Err(Failure::Refused("it is neither a CONNECT nor a request for an http URL".into()))
            }
            Ok(target) if is_tunnel => self.tunnel(&target, request).await,
            Ok(target) => self.forward(&target, request).await,
            Err(failure) => Err(failure),
        };
        let (status, words) = match answer {
            Ok(reply) => return reply,
            Err(Failure::Unreachable(error)) => (StatusCode::BAD_GATEWAY, format!("sandbox: {line} failed: {error}\n")),
            Err(Failure::Refused(reason)) => {
                let words = format!("sandbox refused {line}, because {reason}\n");
                let (count, waiting) = &mut *locked(&self.0.refusals);
                if *count < MAX_REPORTED_REFUSALS {
                    *count += 1;
                    waiting.push(Refusal { request: line, reason });
                }
                (StatusCode::FORBIDDEN, words)
            }
        };
        reply::whole(status, HeaderMap::new(), words)
    }

    fn target(&self, host: &str, port: u16) -> Result<Target, Failure> {
        let rule = self.0.rules.iter().find(|rule| rule.allows(host, port));
        let rule = rule.ok_or_else(|| Failure::Refused("no --allow-host names it".into()))?;
        Ok(Target { host: host.to_owned(), port, is_loopback: rule.loopback_port().is_some() })
    }

    async fn tunnel(&self, target: &Target, request: Request<Incoming>) -> Result<Reply, Failure> {
        let mut server = self.0.dialer.tunnel(target).await?;
        tokio::spawn(async move {
            if let Ok(client) = hyper::upgrade::on(request).await {
                let _ = copy_bidirectional(&mut TokioIo::new(client), &mut server).await;
            }
        });
        Ok(reply::whole(StatusCode::OK, HeaderMap::new(), ""))
    }

    async fn forward(&self, target: &Target, mut request: Request<Incoming>) -> Result<Reply, Failure> {
        let (server, next_proxy) = self.0.dialer.plain(target).await?;
        NOT_PASSED_ON.into_iter().for_each(|name| drop(request.headers_mut().remove(name)));
        // The client's own could name another site on the same server.
        let authority = if target.port == 80 { target.host.clone() } else { target.to_string() };
        request.headers_mut().insert(HOST, HeaderValue::try_from(&authority).map_err(io::Error::other)?);
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        let uri = if next_proxy.is_some() { format!("http://{authority}{path}") } else { path.to_owned() };
        *request.uri_mut() = Uri::try_from(uri).map_err(io::Error::other)?;
        request.headers_mut().extend(next_proxy.unwrap_or_default());

        let handshake = hyper::client::conn::http1::handshake(TokioIo::new(server));
        let (mut sender, connection) = handshake.await.map_err(io::Error::other)?;
        tokio::spawn(connection);
        let answer = sender.send_request(request).await.map_err(io::Error::other)?;
        Ok(answer.map(|body| body.map_err(io::Error::other).boxed_unsync()))
    }
}
