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
use reqwest::{Certificate, Client, Url};
use tokio::sync::OnceCell;

use super::reply::Chunks;
use crate::domain::{Context, Error, Result, text};
use crate::protocol::{AccountRoute, Endpoint, Protocol, RequestFacts, RouteLookup, Script};
use crate::runtime::trust;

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

/// The variable in which Codex's users name their company's CA bundle.
const CODEX_BUNDLE_VARIABLE: &str = "CODEX_CA_CERTIFICATE";

/// What answers a trial's model requests.
#[derive(Clone)]
pub enum Upstream {
    Server(Server),
    Script(Arc<Script>),
}

#[derive(Clone)]
pub struct Server {
    base: String,
    client: Client,
    lookup: Option<RouteLookup>,
    /// The account's route, once the vendor has told it.
    route: Arc<OnceCell<AccountRoute>>,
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
    /// Returns the vendor's own server, unless the user has `chosen` another, which then does its own routing.
    pub fn server(protocol: &dyn Protocol, chosen: Option<&str>) -> Result<Self> {
        let lookup = protocol.routing().filter(|_| chosen.is_none());
        Server::new(chosen.unwrap_or(protocol.upstream()), lookup).map(Self::Server)
    }

    /// Sends a request. `number` counts the trial's earlier requests, and selects a script's step.
    pub(super) async fn send(
        &self,
        protocol: &dyn Protocol,
        request: ModelRequest,
        number: u64,
    ) -> io::Result<UpstreamResponse> {
        match self {
            Self::Server(server) => server.forward(protocol, request).await,
            Self::Script(script) => Ok(play(script, protocol, &request, number).await),
        }
    }
}

impl Server {
    fn new(base: &str, lookup: Option<RouteLookup>) -> Result<Self> {
        let is_local = check_upstream(base)?;
        let builder = || {
            // A redirect would carry the token to a server that nobody chose.
            let builder = Client::builder().redirect(reqwest::redirect::Policy::none());
            if is_local { builder.no_proxy() } else { builder }.connect_timeout(Duration::from_secs(30))
        };
        let client = if base.starts_with("http:") {
            builder().tls_certs_only([]).build()
        } else {
            let roots = trusted_roots()?;
            // One certificate that cannot be parsed fails the whole set, so each is then tried alone.
            let is_usable = |root: &Certificate| builder().tls_certs_only([root.clone()]).build().is_ok();
            let whole = builder().tls_certs_merge(roots.clone()).build();
            whole.or_else(|_| builder().tls_certs_merge(roots.into_iter().filter(is_usable)).build())
        };
        let client = client.or_environment(|| "cannot set up TLS; are this machine's CA certificates installed?")?;
        Ok(Self { base: base.trim_end_matches('/').to_owned(), client, lookup, route: Arc::default() })
    }

    async fn forward(&self, protocol: &dyn Protocol, request: ModelRequest) -> io::Result<UpstreamResponse> {
        let mut headers = end_to_end(request.head.headers.clone());
        protocol.complete_headers(&mut headers);
        // The answer is metered as it passes, which compression would prevent.
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        let mut base = &self.base;
        if let Some(lookup) = &self.lookup {
            let route = match self.route.get_or_try_init(|| self.look_up_route(lookup, &headers)).await {
                Ok(route) => route,
                Err(failed) => return failed,
            };
            headers.extend(route.headers.clone());
            base = route.origin.as_ref().unwrap_or(base);
        }
        let path = request.head.uri.path_and_query().map_or("/", |path| path.as_str());
        let answer = self.client.post(format!("{base}{path}")).headers(headers).body(request.body).send().await;
        answer.map(UpstreamResponse::from).map_err(root_cause)
    }

    /// Asks the vendor for the account's route. If that fails, the error is what the model request gets as its result,
    /// so that no conversation goes where it may not.
    async fn look_up_route(
        &self,
        lookup: &RouteLookup,
        headers: &HeaderMap,
    ) -> Result<AccountRoute, io::Result<UpstreamResponse>> {
        let carried = headers.iter().filter(|(name, _)| lookup.headers.contains(&name.as_str()));
        let carried: HeaderMap = carried.map(|(name, value)| (name.clone(), value.clone())).collect();
        let answer = self.client.get(format!("{}{}", self.base, lookup.path)).headers(carried).send().await;
        let answer = answer.map_err(|error| Err(root_cause(error)))?;
        if !answer.status().is_success() {
            return Err(Ok(answer.into()));
        }
        let body = answer.bytes().await.map_err(|error| Err(root_cause(error)))?;
        (lookup.read)(headers, &body).map_err(|why| Err(io::Error::other(why)))
    }
}

impl From<reqwest::Response> for UpstreamResponse {
    fn from(answer: reqwest::Response) -> Self {
        let (status, headers) = (answer.status(), end_to_end(answer.headers().clone()));
        Self { status, headers, body: answer.bytes_stream().map_err(root_cause).boxed() }
    }
}

/// Returns the system's certificates, and all that the variables of the CLIs and of other tools name.
fn trusted_roots() -> Result<Vec<Certificate>> {
    let mut all = trust::named_certificates(&[&trust::BUNDLE_VARIABLES[..], &[CODEX_BUNDLE_VARIABLE]].concat())?;
    all.extend(trust::system_certificates());
    Ok(all.iter().flat_map(|pem| Certificate::from_pem_bundle(pem.as_bytes())).flatten().collect())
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
    let mut message = cause.map_or_else(|| error.to_string(), ToString::to_string);
    if message.contains("UnknownIssuer") {
        message.push_str("; if a proxy inspects your traffic, name its CA's file in NODE_EXTRA_CA_CERTS");
    }
    io::Error::other(message)
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use http::{Method, Request};
    use hyper::body::Incoming;
    use hyper::server::conn::http1;
    use hyper::service::service_fn;
    use hyper_util::rt::TokioIo;

    use super::*;
    use crate::gateway::reply;
    use crate::protocol::OpenAi;

    /// Answers as a vendor that knows one token, whose workspace is served from one region. The answer to a model
    /// request has that request's headers.
    fn vendor(request: &Request<Incoming>) -> reply::Reply {
        let accounts = r#"{"accounts": [{"id": "mine", "account_routing_override": "us"}]}"#;
        match *request.method() {
            Method::POST => reply::whole(StatusCode::OK, end_to_end(request.headers().clone()), ""),
            _ if request.headers()["authorization"] == "known" => reply::json(StatusCode::OK, accounts.into()),
            _ => reply::json(StatusCode::UNAUTHORIZED, "{}".into()),
        }
    }

    #[tokio::test]
    async fn a_request_follows_its_workspaces_route_and_is_not_sent_while_that_is_unknown() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Server::new(&format!("http://{}", listener.local_addr().unwrap()), OpenAi.routing()).unwrap();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let service = service_fn(|request| async move { Ok::<_, Infallible>(vendor(&request)) });
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        let send = |token: &str| {
            let request = Request::post("/").header("authorization", token).header("chatgpt-account-id", "mine");
            let head = request.body(()).unwrap().into_parts().0;
            let facts = OpenAi.inspect(br#"{"model": "m", "stream": true}"#).unwrap();
            server.forward(&OpenAi, ModelRequest { head, body: Bytes::new(), endpoint: Endpoint::Generate, facts })
        };
        assert_eq!(send("expired").await.unwrap().status, StatusCode::UNAUTHORIZED);
        assert_eq!(send("known").await.unwrap().headers["x-openai-account-routing-override"], "us");
    }
}
