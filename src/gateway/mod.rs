//! The only way out of a container. It relays the CLI's model requests, takes requests for a verdict, and carries the
//! egress that the user allowed.

mod body_reader;
mod bridge;
mod evaluate;
mod gate;
mod model;
mod proxy;
mod reply;
mod upstream;

use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use http::{Method, Request, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::sync::{Semaphore, mpsc};
use tracing::{Instrument, Span, debug, debug_span, field};

pub(crate) use bridge::{PATH as BRIDGE_PATH, ToolCall};
pub(crate) use evaluate::Evaluation;
pub(crate) use gate::{CloseReason, SessionPolicy};
pub(crate) use proxy::{Proxy, Refusal};
pub(crate) use upstream::{Upstream, check_upstream};

use self::body_reader::BodyReader;
use self::gate::Gate;
use self::reply::Reply;
use crate::domain::workflow::ToolSpec;
use crate::domain::{Fault, Response, SolutionKind, text, wire};
use crate::runtime::{Connection, ConnectionSink};

/// The most refusals that are reported. Later requests are still refused.
const MAX_REPORTED_REFUSALS: u32 = 200;

/// What the gateway tells its trial, in the order in which it happened.
pub enum GatewayEvent {
    /// A request is on its way to the model.
    Request,
    /// The model has answered, in whole or in part.
    Response(Response),
    /// A request to the model has failed.
    Fault(Fault),
    /// A response was paid for on top of the subscription.
    Overage,
    /// The response that used the last turn also reached the user's limit on subscription usage.
    SubscriptionSpent(Fault),
    /// A side request of the CLI named this model in place of the trial's.
    OtherModel(String),
    /// The CLI sent a request after the gate had closed, and the trial should now stop it. The request waits
    /// unanswered, so that no error enters the conversation.
    Held(CloseReason),
    /// The CLI offered a tool although [`SessionPolicy::allows_tools`] is false. The request's refusal follows.
    OfferedTools,
    /// The gateway refused a request.
    Refused {
        request: String,
        reason: String,
    },
    Evaluate(Evaluation),
    /// A verdict has carried hints to the agent, which now has this many.
    HintsDelivered(usize),
    Tool(ToolCall),
}

/// The HTTP server that a container's connections reach. Clones share one state.
#[derive(Clone)]
pub struct Gateway(Arc<GatewayState>);

struct GatewayState {
    agent_uid: u32,
    shape: SolutionKind,
    /// The channel to the trial. It is unbounded, so that an event can be sent under a lock or in a destructor. Each
    /// kind of event has a bound of its own.
    events: mpsc::UnboundedSender<GatewayEvent>,
    /// The gate of the segment that is running, if one is.
    gate: Mutex<Option<Arc<Gate>>>,
    refusals: Mutex<u32>,
    /// The user's hints, and how many of them the agent has.
    hints: Mutex<(Vec<String>, usize)>,
    body_reader: BodyReader,
    /// A single permit, so that only one uploaded solution is in memory at a time.
    upload_permits: Arc<Semaphore>,
    bridge: Option<bridge::Server>,
    /// The span in which the gateway was made. It is the parent of every request's span, whichever task serves that.
    span: Span,
}

impl Gateway {
    /// Makes a gateway and the receiver of its events. It serves the bridge only if there are `tools`.
    pub fn new(
        agent_uid: u32,
        shape: SolutionKind,
        tools: &[ToolSpec],
    ) -> (Self, mpsc::UnboundedReceiver<GatewayEvent>) {
        let (events, receiver) = mpsc::unbounded_channel();
        let upload_permits = Arc::new(Semaphore::new(1));
        let bridge = (!tools.is_empty()).then(|| bridge::Server::new(tools.to_vec(), events.clone()));
        let shared = GatewayState {
            agent_uid,
            shape,
            events,
            gate: Mutex::default(),
            refusals: Mutex::default(),
            hints: Mutex::default(),
            body_reader: BodyReader::new(),
            upload_permits,
            bridge,
            span: Span::current(),
        };
        (Self(Arc::new(shared)), receiver)
    }

    /// Lets one segment's CLI through to the model.
    pub fn begin_segment(&self, session: SessionPolicy) {
        *locked(&self.0.gate) = Some(Arc::new(Gate::new(session, self.0.events.clone())));
    }

    /// Stops sending requests upstream for the rest of this segment.
    pub fn close(&self, reason: CloseReason) {
        if let Some(gate) = &*locked(&self.0.gate) {
            gate.close(reason);
        }
    }

    /// Has the next verdict carry those of `hints` that follow the first `delivered`, unless one has carried them.
    pub fn set_hints(&self, hints: &[String], delivered: usize) {
        let (known, given) = &mut *locked(&self.0.hints);
        known.extend(hints.iter().skip(known.len()).cloned());
        *given = delivered.max(*given);
    }

    /// Cancels the segment's requests in flight, and returns once each has been reported.
    pub async fn end_segment(&self) {
        let gate = locked(&self.0.gate).take();
        if let Some(gate) = gate {
            gate.end_segment().await;
        }
    }

    /// Whether a model request or a byte of an answer has passed since the last call.
    pub fn take_activity(&self) -> bool {
        locked(&self.0.gate).as_ref().is_some_and(|gate| gate.take_activity())
    }

    /// Returns a count that changes when a response advances. It is `None` unless a request is in flight to a model that
    /// has answered before.
    pub fn pending_progress(&self) -> Option<u64> {
        locked(&self.0.gate).as_ref()?.pending_progress()
    }

    /// Returns the callback that serves a container's connections.
    pub fn sink(&self) -> ConnectionSink {
        let gateway = self.clone();
        Arc::new(move |connection| drop(tokio::spawn(gateway.clone().serve(connection))))
    }

    async fn serve(self, Connection { uid, stream, .. }: Connection) {
        let service = service_fn(|request| async { Ok::<_, Infallible>(self.handle(uid, request).await) });
        let served = http1::Builder::new().max_buf_size(64 << 10).serve_connection(TokioIo::new(stream), service).await;
        // A client that hangs up or speaks no HTTP has harmed only itself.
        if let Err(error) = served {
            debug!(parent: &self.0.span, %error, "a connection to the gateway ended early");
        }
    }

    /// Answers a request within a span. The span has the path, but never the query, a header or the body.
    async fn handle(&self, uid: u32, request: Request<Incoming>) -> Reply {
        let (method, path) = (request.method(), request.uri().path());
        let span = debug_span!(parent: &self.0.span, "gateway_request", %method, %path, status = field::Empty);
        let reply = self.route(uid, request).instrument(span.clone()).await;
        span.record("status", reply.status().as_u16());
        reply
    }

    async fn route(&self, uid: u32, request: Request<Incoming>) -> Reply {
        let line = format!("{} {}", request.method(), request.uri().path());
        let is_post = request.method() == Method::POST && request.uri().authority().is_none();
        let gate = locked(&self.0.gate).clone();
        let answer = if uid != self.0.agent_uid {
            Err("only the agent may use the gateway".into())
        } else if is_post && request.uri().path() == wire::EVALUATE_PATH {
            Ok(evaluate::serve(&self.0, request).await)
        } else if let Some(bridge) = self.0.bridge.as_ref().filter(|_| request.uri().path() == BRIDGE_PATH) {
            Ok(bridge.serve(request).await)
        } else if let Some(gate) = gate.filter(|_| is_post) {
            model::serve(gate, &self.0.body_reader, request).await
        } else {
            Err("it is no model call of this trial".into())
        };
        answer.unwrap_or_else(|reason| self.refuse(&line, reason))
    }

    fn refuse(&self, request: &str, reason: String) -> Reply {
        let message = format!("sandbox refused this request, because {reason}");
        let mut refusals = locked(&self.0.refusals);
        if *refusals < MAX_REPORTED_REFUSALS {
            *refusals += 1;
            // The receiver is gone only once the trial has ended.
            let _ = self.0.events.send(GatewayEvent::Refused { request: text::one_line(request, 200), reason });
        }
        let body = serde_json::json!({"type": "error", "error": {"type": "permission_error", "message": message}});
        reply::json(StatusCode::FORBIDDEN, body.to_string())
    }
}

/// Locks a mutex even if it is poisoned, since a panic cannot leave the gateway's state half changed.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;
    use crate::domain::UsagePolicy;
    use crate::protocol::Anthropic;

    async fn first_event_without_tools(tools: &str) -> GatewayEvent {
        let (gateway, mut events) = Gateway::new(1, SolutionKind::Folder, &[]);
        gateway.begin_segment(SessionPolicy {
            token: "made-up".into(),
            protocol: &Anthropic,
            upstream: Upstream::Script(serde_json::from_str(r#"{"steps": [{"text": "Done."}]}"#).unwrap()),
            model: "m".into(),
            requests_sent: 0,
            turns_taken: 0,
            max_turns: 1,
            cost_left: None,
            policy: UsagePolicy { wait: false, allow_overage: false, max_usage: None },
            idle_timeout: Duration::from_secs(600),
            progress_timeout: Duration::from_secs(600),
            allows_tools: false,
        });
        let (mut client, stream) = tokio::io::duplex(1 << 16);
        gateway.sink()(Connection { uid: 1, port: 0, stream });
        let body = format!(r#"{{"model": "m", "tools": {tools}}}"#);
        let head = "POST /v1/messages HTTP/1.1\r\nauthorization: Bearer made-up\r\nconnection: close";
        client.write_all(format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes()).await.unwrap();
        client.read_to_end(&mut Vec::new()).await.unwrap();
        events.try_recv().unwrap()
    }

    #[tokio::test]
    async fn a_model_that_may_have_no_tools_is_never_offered_one() {
        assert!(matches!(first_event_without_tools("[]").await, GatewayEvent::Request));
        let event = first_event_without_tools(r#"[{"name": "Bash"}]"#).await;
        assert!(matches!(event, GatewayEvent::OfferedTools));
    }
}
