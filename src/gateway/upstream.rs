//! Where model requests go: a server, or a script.

use std::error::Error as _;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use http::header::{ACCEPT_ENCODING, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, StatusCode};
use reqwest::Url;

use super::reply::Chunks;
use crate::domain::{Context, Error, Result, text};
use crate::protocol::{Endpoint, Protocol, RequestFacts, Script};

/// The headers that describe one connection, and so are not passed on.
const HOP_BY_HOP: [&str; 10] = [
    "connection",
    "content-length",
    "host",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// What answers a trial's model requests.
#[derive(Clone)]
pub enum Upstream {
    Server { base: String, client: reqwest::Client },
    Script(Arc<Script>),
}

/// A response whose body is still arriving.
pub(super) struct UpstreamResponse {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Chunks,
}

/// A request that has passed the gateway's checks.
pub(super) struct ModelRequest {
    pub head: Parts,
    pub body: Bytes,
    pub endpoint: Endpoint,
    pub facts: RequestFacts,
}

/// Refuses an `--upstream` that is not a URL, or to which the token would travel unencrypted. Returns whether it is on
/// this machine.
pub fn check_upstream(base: &str) -> Result<bool> {
    let wrong = |why: &str| Error::in_flag("--upstream", format!("`{}` {why}", text::one_line(base, 200)));
    let url = Url::parse(base).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| wrong("is not a URL").with_mend("write it like http://127.0.0.1:8080"))?;
    if !url.username().is_empty() || url.password().is_some() || url.query().is_some() || url.fragment().is_some() {
        return Err(
            Error::usage("--upstream holds a login, a query or a fragment").with_mend("give only its host and path")
        );
    }
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let is_local = host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback());
    if url.scheme() == "http" && !is_local {
        return Err(wrong("would get your token unencrypted").with_mend("use https, or a tunnel on 127.0.0.1"));
    }
    Ok(is_local)
}

impl Upstream {
    pub fn server(base: &str) -> Result<Self> {
        // A redirect would carry the token to a server that nobody chose.
        let mut client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        if check_upstream(base)? {
            client = client.no_proxy();
        }
        if base.starts_with("http:") {
            client = client.tls_certs_only([]);
        }
        let client = client.connect_timeout(Duration::from_secs(30)).build();
        let client = client.or_environment(|| "cannot set up TLS; are this machine's CA certificates installed?")?;
        Ok(Self::Server { base: base.trim_end_matches('/').to_owned(), client })
    }

    /// Sends a request. `number` counts the trial's earlier requests, and selects a script's step.
    pub(super) async fn send(
        &self,
        protocol: &dyn Protocol,
        request: ModelRequest,
        number: u64,
    ) -> io::Result<UpstreamResponse> {
        match self {
            Self::Server { base, client } => forward(base, client, request).await.map_err(root_cause),
            Self::Script(script) => Ok(play(script, protocol, &request, number).await),
        }
    }
}

async fn forward(base: &str, client: &reqwest::Client, request: ModelRequest) -> reqwest::Result<UpstreamResponse> {
    let path = request.head.uri.path_and_query().map_or("/", |path| path.as_str());
    let mut headers = end_to_end(request.head.headers.clone());
    // The answer is metered as it passes, which compression would prevent.
    headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    let answer = client.post(format!("{base}{path}")).headers(headers).body(request.body).send().await?;
    let (status, headers) = (answer.status(), end_to_end(answer.headers().clone()));
    Ok(UpstreamResponse { status, headers, body: answer.bytes_stream().map_err(root_cause).boxed() })
}

async fn play(script: &Script, protocol: &dyn Protocol, request: &ModelRequest, number: u64) -> UpstreamResponse {
    let answer = |status, content_type, mut headers: HeaderMap, body: Bytes| {
        headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(content_type));
        UpstreamResponse { status, headers: end_to_end(headers), body: stream::iter([Ok(body)]).boxed() }
    };
    if request.endpoint == Endpoint::CountTokens {
        let estimate = format!("{{\"input_tokens\": {}}}", request.body.len() / 4);
        return answer(StatusCode::OK, "application/json", HeaderMap::new(), estimate.into());
    }
    let step = script.step(number, &request.body);
    if let Some(delay) = step.delay() {
        tokio::time::sleep(delay).await;
    }
    let content_type = if request.facts.streamed { "text/event-stream" } else { "application/json" };
    match step.reply() {
        Some((status, body)) => answer(status, "application/json", script.headers(step), body.into()),
        None => answer(StatusCode::OK, content_type, script.headers(step), protocol.play(step, &request.facts)),
    }
}

fn end_to_end(mut headers: HeaderMap) -> HeaderMap {
    for name in HOP_BY_HOP {
        headers.remove(name);
    }
    headers
}

/// Returns the deepest cause of an error, since the outer ones only name layers of the HTTP client.
fn root_cause(error: reqwest::Error) -> io::Error {
    let cause = std::iter::successors(error.source(), |error| (*error).source()).last();
    io::Error::other(cause.map_or_else(|| error.to_string(), ToString::to_string))
}
