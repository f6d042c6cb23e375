//! Serves one model request: checks it, passes it on unchanged, and meters its response on the way back.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, Request, StatusCode};
use hyper::body::Incoming;
use secrecy::ExposeSecret;
use sha2::{Digest, Sha256};
use tokio::time::Instant;
use tracing::{Instrument, Span};

use super::GatewayEvent;
use super::body_reader::BodyReader;
use super::gate::{Gate, RequestPermit};
use super::reply::{self, Chunks, Reply};
use super::upstream::{ModelRequest, UpstreamResponse};
use crate::domain::{Fault, FaultKind, Response, text, units};
use crate::protocol::{Endpoint, Meter, Quota, RequestFacts};

/// The largest body that is parsed on the async runtime. A larger one would delay the other connections.
const MAX_INLINE_BYTES: usize = 128 << 10;
const MAX_ERROR_BYTES: usize = 256 << 10;
const STOPPED: &str = "the trial has stopped";

/// Answers a model request, or returns the reason for refusing it.
pub(super) async fn serve(
    gate: Arc<Gate>,
    body_reader: &BodyReader,
    request: Request<Incoming>,
) -> Result<Reply, String> {
    let Some(request) =
        gate.dismissed.run_until_cancelled(check_request(&gate, body_reader, request)).await.transpose()?
    else {
        return Ok(gateway_error(&gate, STOPPED));
    };
    if request.endpoint == Endpoint::CountTokens && gate.is_open() {
        return Ok(match send(&gate, request, 0).await {
            Ok(answer) => reply::streamed(answer.status, answer.headers, answer.body),
            Err(error) => gateway_error(&gate, &error.to_string()),
        });
    }
    check_model(&gate, &request.facts);
    let Some(permit) = gate.enter() else {
        drop(request);
        gate.dismissed.cancelled().await;
        return Ok(gateway_error(&gate, STOPPED));
    };
    let (facts, is_compaction) = (request.facts.clone(), gate.session.protocol.is_compaction(&request.head.headers));
    Ok(match send(&gate, request, permit.number).await {
        Ok(answer) if answer.status.is_success() => ResponseRelay::start(gate, permit, facts, is_compaction, answer),
        Ok(answer) => relay_error(&gate, answer).await,
        Err(error) => {
            tracing::debug!(%error, "cannot reach the model");
            let message = format!("cannot reach the model: {error}");
            if !gate.dismissed.is_cancelled() {
                gate.fail(Fault::new(FaultKind::Transient, &message));
            }
            gateway_error(&gate, &message)
        }
    })
}

/// Reads a request, and refuses it unless it is a model call that this session may make.
async fn check_request(
    gate: &Gate,
    body_reader: &BodyReader,
    request: Request<Incoming>,
) -> Result<ModelRequest, String> {
    let (head, body) = request.into_parts();
    let protocol = gate.session.protocol;
    let endpoint = protocol.endpoint(head.uri.path()).ok_or("it is no model call")?;
    check_credentials(&head.headers, gate.session.token.expose_secret())?;
    let body = body_reader.read(body).await?;
    let facts = if body.len() <= MAX_INLINE_BYTES {
        protocol.inspect(&body)?
    } else {
        let body = body.clone();
        tokio::task::spawn_blocking(move || protocol.inspect(&body)).await.map_err(|error| error.to_string())??
    };
    if facts.has_tools && !gate.session.allows_tools {
        gate.report(GatewayEvent::OfferedTools);
        return Err("it offers a tool to a model that may have none".into());
    }
    Ok(ModelRequest { head, body, endpoint, facts })
}

fn check_credentials(headers: &HeaderMap, token: &str) -> Result<(), &'static str> {
    if headers.keys().any(|name| name.as_str().contains("api-key")) {
        return Err("it carries an API key, and a trial runs on a subscription only");
    }
    // Comparing hashes keeps the time taken from telling how much of a guess was right.
    let expected = Sha256::digest(format!("Bearer {token}"));
    match headers.get_all(AUTHORIZATION).iter().collect::<Vec<_>>()[..] {
        [only] if Sha256::digest(only) == expected => Ok(()),
        _ => Err("it does not carry this trial's token"),
    }
}

/// Reports a request for another model than the user chose, since a CLI may silently replace a retired one. If the
/// conversation would begin with it, the fault is fatal.
fn check_model(gate: &Gate, facts: &RequestFacts) {
    if gate.session.protocol.is_same_model(&gate.session.model, &facts.model) {
        return;
    }
    let other = text::one_line(&facts.model, 100);
    if gate.session.is_conversation(facts) && !gate.has_worked() {
        gate.fail(Fault::new(
            FaultKind::Model,
            format!("the CLI would use {other} in place of {}", gate.session.model),
        ));
    } else {
        gate.report(GatewayEvent::OtherModel(other));
    }
}

async fn send(gate: &Gate, request: ModelRequest, number: u64) -> io::Result<UpstreamResponse> {
    with_idle_timeout(gate, gate.session.upstream.send(gate.session.protocol, request, number)).await?
}

/// Waits for `work`, unless the model is silent for too long or the segment ends.
async fn with_idle_timeout<T>(gate: &Gate, work: impl Future<Output = T>) -> io::Result<T> {
    let idle_timeout = gate.session.idle_timeout;
    let done = gate.dismissed.run_until_cancelled(tokio::time::timeout(idle_timeout, work)).await;
    gate.touch();
    done.ok_or_else(|| io::Error::other(STOPPED))?
        .map_err(|_| io::Error::other(format!("it was silent for {}", units::show_duration(idle_timeout))))
}

/// Returns a 502 response in the vendor's error format.
fn gateway_error(gate: &Gate, message: &str) -> Reply {
    reply::json(StatusCode::BAD_GATEWAY, gate.session.protocol.error_body(message))
}

/// Reports an error response as a fault, and passes it on with the token redacted.
async fn relay_error(gate: &Gate, mut answer: UpstreamResponse) -> Reply {
    let mut body = Vec::new();
    while let (..MAX_ERROR_BYTES, Ok(Some(Ok(chunk)))) = (body.len(), with_idle_timeout(gate, answer.body.next()).await)
    {
        body.extend_from_slice(&chunk);
    }
    // The CLI writes errors into its session file, which is part of the run.
    let body = text::redact(&body, gate.session.token.expose_secret()).into_owned();
    gate.fail(gate.session.protocol.fault(answer.status, &answer.headers, &body, gate.has_worked()));
    reply::whole(answer.status, answer.headers, body)
}

/// A 2xx response on its way to the CLI. It is reported exactly once, however it ends.
struct ResponseRelay {
    gate: Arc<Gate>,
    facts: RequestFacts,
    is_compaction: bool,
    quota: Quota,
    /// The meter's count of progress, and how long the vendor has been waited for since it was reached. Time in which
    /// the CLI did not read is left out, since the agent can cause that.
    progress: (usize, Duration),
    meter: Box<dyn Meter>,
    body: Chunks,
    /// The request's permit, which is released when the response is reported.
    permit: Option<RequestPermit>,
    /// The request's span, which lasts until the body has been relayed.
    span: Span,
}

impl ResponseRelay {
    fn start(
        gate: Arc<Gate>,
        permit: RequestPermit,
        facts: RequestFacts,
        is_compaction: bool,
        UpstreamResponse { status, headers, body }: UpstreamResponse,
    ) -> Reply {
        let is_stream =
            headers.get(CONTENT_TYPE).map_or(facts.streamed, |kind| kind.as_bytes().starts_with(b"text/event"));
        let (quota, meter) = (gate.session.protocol.quota(&headers), gate.session.protocol.meter(is_stream));
        let (progress, permit, span) = ((0, Duration::ZERO), Some(permit), Span::current());
        let relay = Self { gate, facts, is_compaction, quota, progress, meter, body, permit, span };
        let chunks = stream::unfold(relay, |mut relay| async {
            let span = relay.span.clone();
            Some((relay.next().instrument(span).await?, relay))
        });
        reply::streamed(status, headers, chunks)
    }

    async fn next(&mut self) -> Option<io::Result<Bytes>> {
        let began = Instant::now();
        let chunk = with_idle_timeout(&self.gate, self.body.next()).await.unwrap_or_else(|error| Some(Err(error)));
        self.progress.1 += began.elapsed();
        match &chunk {
            Some(Ok(bytes)) if self.permit.is_some() => {
                self.meter.feed(bytes);
                let reading = self.meter.reading();
                if reading.progress > self.progress.0 {
                    self.progress = (reading.progress, Duration::ZERO);
                    self.gate.note_progress();
                } else if self.progress.1 >= self.gate.session.progress_timeout {
                    let waited = units::show_duration(self.gate.session.progress_timeout);
                    let message = format!("the model was silent for {waited}, apart from keep-alives");
                    self.finish(Some(message.clone()));
                    return Some(Err(io::Error::other(message)));
                }
                let is_other = reading.model.is_some_and(|served| !self.is_asked_model(&served));
                // The response is reported before the CLI sees its end, so that the gate has counted it by the next
                // request.
                if reading.complete || reading.fault.is_some() || is_other {
                    self.finish(None);
                }
                if is_other {
                    return Some(Err(io::Error::other("another model answered")));
                }
            }
            Some(Ok(_)) => {}
            Some(Err(error)) => self.finish(Some(format!("the model's answer broke off: {error}"))),
            None => self.finish(Some("the model's answer ended before it was whole".into())),
        }
        chunk
    }

    fn is_asked_model(&self, served: &str) -> bool {
        self.gate.session.protocol.is_same_model(&self.facts.model, served)
    }

    /// Reports the response, unless that has been done. `upstream_error` says how the upstream broke it off; a client
    /// that hangs up is no fault, since the agent can make it do so.
    fn finish(&mut self, upstream_error: Option<String>) {
        let Some(_permit) = self.permit.take() else { return };
        let reading = self.meter.reading();
        let upstream_error = upstream_error.filter(|_| !self.gate.dismissed.is_cancelled());
        let mut fault = reading.fault.or(upstream_error.map(|message| Fault::new(FaultKind::Transient, message)));
        // A whole response counts even if it names no model.
        let model = reading.model.or_else(|| reading.complete.then(|| self.facts.model.clone()));
        if let Some(model) = model.map(|model| text::one_line(&model, 100)) {
            if !self.is_asked_model(&model) {
                fault =
                    Some(Fault::new(FaultKind::Model, format!("{model} answered in place of {}", self.facts.model)));
            }
            let is_turn = reading.complete
                && fault.is_none()
                && self.gate.session.is_conversation(&self.facts)
                && !(self.is_compaction && self.gate.take_free_compaction());
            self.gate.count(Response { model, usage: reading.usage, cost_usd: reading.cost_usd, is_turn }, &self.quota);
        }
        if let Some(fault) = fault {
            self.gate.fail(fault);
        }
    }
}

impl Drop for ResponseRelay {
    fn drop(&mut self) {
        self.span.clone().in_scope(|| self.finish(None));
    }
}
