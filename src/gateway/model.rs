//! One model request: checked, passed on unchanged, and its answer metered on the way back.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, Request, StatusCode};
use hyper::body::Incoming;
use secrecy::ExposeSecret;
use sha2::{Digest, Sha256};

use super::GatewayEvent;
use super::gate::{Gate, Ticket};
use super::intake::Intake;
use super::reply::{self, Chunks, Reply};
use super::upstream::{Answer, ModelRequest};
use crate::domain::{Fault, FaultKind, Response, text, units};
use crate::protocol::{Call, Meter, Quota, RequestFacts};

/// Parsing more than this would delay the other connections.
const MAX_INLINE_BYTES: usize = 128 << 10;
const MAX_ERROR_BYTES: usize = 256 << 10;
pub const OFFERS_TOOLS: &str = "it offers a tool to a model that may have none";
const STOPPED: &str = "the trial has stopped";

/// An error is the reason for refusing the request.
pub(super) async fn serve(gate: Arc<Gate>, intake: &Intake, request: Request<Incoming>) -> Result<Reply, String> {
    let Some(request) = gate.dismissed.run_until_cancelled(vet(&gate, intake, request)).await.transpose()? else {
        return Ok(own_error(&gate, STOPPED));
    };
    if request.call == Call::CountTokens && gate.is_open() {
        return Ok(match send(&gate, request, 0).await {
            Ok(answer) => reply::streamed(answer.status, answer.headers, answer.body),
            Err(error) => own_error(&gate, &error.to_string()),
        });
    }
    check_model(&gate, &request.facts);
    let Some(ticket) = gate.enter() else {
        drop(request);
        gate.dismissed.cancelled().await;
        return Ok(own_error(&gate, STOPPED));
    };
    let facts = request.facts.clone();
    Ok(match send(&gate, request, ticket.number).await {
        Ok(answer) if answer.status.is_success() => Exchange::relay(gate, ticket, facts, answer),
        Ok(answer) => pass_error(&gate, answer).await,
        Err(error) => {
            let message = format!("cannot reach the model: {error}");
            if !gate.dismissed.is_cancelled() {
                gate.fail(Fault::new(FaultKind::Transient, &message));
            }
            own_error(&gate, &message)
        }
    })
}

async fn vet(gate: &Gate, intake: &Intake, request: Request<Incoming>) -> Result<ModelRequest, String> {
    let (head, body) = request.into_parts();
    let protocol = gate.pass.protocol;
    let call = protocol.call(head.uri.path()).ok_or("it is no model call")?;
    check_credentials(&head.headers, gate.pass.token.expose_secret())?;
    let body = intake.read(body).await?;
    let facts = if body.len() <= MAX_INLINE_BYTES {
        protocol.inspect(&body)?
    } else {
        let body = body.clone();
        tokio::task::spawn_blocking(move || protocol.inspect(&body)).await.map_err(|error| error.to_string())??
    };
    if facts.has_tools && !gate.pass.allows_tools {
        return Err(OFFERS_TOOLS.into());
    }
    Ok(ModelRequest { head, body, call, facts })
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

/// A CLI may swap a retired name for another model without a word.
fn check_model(gate: &Gate, facts: &RequestFacts) {
    if gate.pass.protocol.is_same_model(&gate.pass.model, &facts.model) {
        return;
    }
    let other = text::one_line(&facts.model, 100);
    if gate.pass.is_conversation(facts) && !gate.has_worked() {
        gate.fail(Fault::new(FaultKind::Model, format!("the CLI would use {other} in place of {}", gate.pass.model)));
    } else {
        gate.report(GatewayEvent::OtherModel(other));
    }
}

async fn send(gate: &Gate, request: ModelRequest, number: u64) -> io::Result<Answer> {
    patiently(gate, gate.pass.upstream.send(gate.pass.protocol, request, number)).await?
}

/// Waits for the model until our patience or the segment ends.
async fn patiently<T>(gate: &Gate, work: impl Future<Output = T>) -> io::Result<T> {
    let patience = gate.pass.patience;
    let done = gate.dismissed.run_until_cancelled(tokio::time::timeout(patience, work)).await;
    gate.touch();
    done.ok_or_else(|| io::Error::other(STOPPED))?
        .map_err(|_| io::Error::other(format!("it was silent for {}", units::show_duration(patience))))
}

fn own_error(gate: &Gate, message: &str) -> Reply {
    reply::json(StatusCode::BAD_GATEWAY, gate.pass.protocol.error_body(message))
}

async fn pass_error(gate: &Gate, mut answer: Answer) -> Reply {
    let mut body = Vec::new();
    while let (..MAX_ERROR_BYTES, Ok(Some(Ok(chunk)))) = (body.len(), patiently(gate, answer.body.next()).await) {
        body.extend_from_slice(&chunk);
    }
    // The CLI writes errors into its session file, which is part of the run.
    let body = text::redact(&body, gate.pass.token.expose_secret()).into_owned();
    gate.fail(gate.pass.protocol.fault(answer.status, &answer.headers, &body, gate.has_worked()));
    reply::whole(answer.status, answer.headers, body)
}

/// A 2xx answer on its way to the CLI. It is reported exactly once, however it ends.
struct Exchange {
    gate: Arc<Gate>,
    facts: RequestFacts,
    quota: Quota,
    meter: Box<dyn Meter>,
    body: Chunks,
    /// Given up with the report.
    ticket: Option<Ticket>,
}

impl Exchange {
    fn relay(gate: Arc<Gate>, ticket: Ticket, facts: RequestFacts, Answer { status, headers, body }: Answer) -> Reply {
        let is_stream =
            headers.get(CONTENT_TYPE).map_or(facts.streamed, |kind| kind.as_bytes().starts_with(b"text/event"));
        let (quota, meter) = (gate.pass.protocol.quota(&headers), gate.pass.protocol.meter(is_stream));
        let exchange = Self { gate, facts, quota, meter, body, ticket: Some(ticket) };
        let chunks = stream::unfold(exchange, |mut exchange| async { Some((exchange.next().await?, exchange)) });
        reply::streamed(status, headers, chunks)
    }

    async fn next(&mut self) -> Option<io::Result<Bytes>> {
        let chunk = patiently(&self.gate, self.body.next()).await.unwrap_or_else(|error| Some(Err(error)));
        match &chunk {
            Some(Ok(bytes)) if self.ticket.is_some() => {
                self.meter.feed(bytes);
                let reading = self.meter.reading();
                let is_other = reading.model.is_some_and(|served| !self.is_asked_model(&served));
                // Reported before the CLI sees the end, so that its next request meets the gate as this one left it.
                if reading.complete || reading.fault.is_some() || is_other {
                    self.settle(None);
                }
                if is_other {
                    return Some(Err(io::Error::other("another model answered")));
                }
            }
            Some(Ok(_)) => {}
            Some(Err(error)) => self.settle(Some(format!("the model's answer broke off: {error}"))),
            None => self.settle(Some("the model's answer ended before it was whole".into())),
        }
        chunk
    }

    fn is_asked_model(&self, served: &str) -> bool {
        self.gate.pass.protocol.is_same_model(&self.facts.model, served)
    }

    /// `broken` is what the upstream did wrong, if the answer is not whole; a client that hangs up is no fault.
    fn settle(&mut self, broken: Option<String>) {
        let Some(_ticket) = self.ticket.take() else { return };
        let reading = self.meter.reading();
        let broken = broken.filter(|_| !self.gate.dismissed.is_cancelled());
        let mut fault = reading.fault.or(broken.map(|message| Fault::new(FaultKind::Transient, message)));
        // A whole response counts even if it names no model.
        let model = reading.model.or_else(|| reading.complete.then(|| self.facts.model.clone()));
        if let Some(model) = model.map(|model| text::one_line(&model, 100)) {
            if !self.is_asked_model(&model) {
                fault =
                    Some(Fault::new(FaultKind::Model, format!("{model} answered in place of {}", self.facts.model)));
            }
            let is_turn = reading.complete && fault.is_none() && self.gate.pass.is_conversation(&self.facts);
            self.gate.count(Response { model, usage: reading.usage, cost_usd: reading.cost_usd, is_turn }, &self.quota);
        }
        fault.into_iter().for_each(|fault| self.gate.fail(fault));
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.settle(None);
    }
}
