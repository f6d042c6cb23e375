//! The only way out of a container. It passes the CLI's model requests on, takes requests for a verdict, and
//! carries what egress the user allowed.

mod bridge;
mod evaluate;
mod gate;
mod intake;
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

pub(crate) use bridge::{PATH as BRIDGE_PATH, ToolCall};
pub(crate) use evaluate::Evaluation;
pub(crate) use gate::{CloseReason, SessionPolicy};
pub(crate) use model::OFFERS_TOOLS;
pub(crate) use proxy::{Proxy, Refusal};
pub(crate) use upstream::{Upstream, check_upstream};

use self::gate::Gate;
use self::intake::Intake;
use self::reply::Reply;
use crate::domain::workflow::ToolSpec;
use crate::domain::{Fault, Response, SolutionKind, text, wire};
use crate::runtime::{Connection, ConnectionSink};

/// Refusals past this many are still refused, but not reported.
const MAX_REPORTED_REFUSALS: u32 = 200;

/// What the gateway tells its trial, in the order in which it happened.
pub enum GatewayEvent {
    /// A request is on its way to the model.
    Request,
    Response(Response),
    Fault(Fault),
    /// A response was paid for on top of the plan.
    Overage,
    /// The last response that the turns allow has also spent the plan, as far as the user allows.
    PlanSpent(Fault),
    /// The CLI asked, on the side, for this model in place of the trial's.
    OtherModel(String),
    /// The CLI wants a response that it may not have. Its request waits unanswered, so that its conversation stays
    /// clean, and the trial should now stop it.
    Held(CloseReason),
    Refused {
        request: String,
        reason: String,
    },
    Evaluate(Evaluation),
    Tool(ToolCall),
}

/// Cheap to clone.
#[derive(Clone)]
pub struct Gateway(Arc<Shared>);

struct Shared {
    agent_uid: u32,
    shape: SolutionKind,
    /// Unbounded, so that a report can be made under a lock or in a destructor. Every kind of report has a bound of
    /// its own.
    reports: mpsc::UnboundedSender<GatewayEvent>,
    /// Present while a segment runs.
    gate: Mutex<Option<Arc<Gate>>>,
    refusals: Mutex<u32>,
    intake: Intake,
    /// One solution in memory at a time.
    upload_turn: Arc<Semaphore>,
    bridge: Option<bridge::Server>,
}

impl Gateway {
    /// With no tools, there is no bridge.
    pub fn new(
        agent_uid: u32,
        shape: SolutionKind,
        tools: &[ToolSpec],
    ) -> (Self, mpsc::UnboundedReceiver<GatewayEvent>) {
        let (reports, receiver) = mpsc::unbounded_channel();
        let upload_turn = Arc::new(Semaphore::new(1));
        let bridge = (!tools.is_empty()).then(|| bridge::Server::new(tools.to_vec(), reports.clone()));
        let shared = Shared {
            agent_uid,
            shape,
            reports,
            gate: Mutex::default(),
            refusals: Mutex::default(),
            intake: Intake::new(),
            upload_turn,
            bridge,
        };
        (Self(Arc::new(shared)), receiver)
    }

    /// Lets one segment's CLI through to the model.
    pub fn admit(&self, pass: SessionPolicy) {
        *locked(&self.0.gate) = Some(Arc::new(Gate::new(pass, self.0.reports.clone())));
    }

    /// Sends nothing more upstream in this segment.
    pub fn close(&self) {
        locked(&self.0.gate).iter().for_each(|gate| gate.close(CloseReason::Stopping));
    }

    /// Ends the segment's exchanges, and returns once each has been reported.
    pub async fn dismiss(&self) {
        let gate = locked(&self.0.gate).take();
        if let Some(gate) = gate {
            gate.dismiss().await;
        }
    }

    /// Whether a model request or a byte of an answer has passed since the last call.
    pub fn take_activity(&self) -> bool {
        locked(&self.0.gate).as_ref().is_some_and(|gate| gate.take_activity())
    }

    /// Serves the connections of a container.
    pub fn sink(&self) -> ConnectionSink {
        let gateway = self.clone();
        Arc::new(move |connection| drop(tokio::spawn(gateway.clone().serve(connection))))
    }

    async fn serve(self, Connection { uid, stream, .. }: Connection) {
        let service = service_fn(|request| async { Ok::<_, Infallible>(self.route(uid, request).await) });
        // A client that hangs up or speaks no HTTP has harmed only itself.
        let _ = http1::Builder::new().max_buf_size(64 << 10).serve_connection(TokioIo::new(stream), service).await;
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
            model::serve(gate, &self.0.intake, request).await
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
            let _ = self.0.reports.send(GatewayEvent::Refused { request: text::one_line(request, 200), reason });
        }
        let body = serde_json::json!({"type": "error", "error": {"type": "permission_error", "message": message}});
        reply::json(StatusCode::FORBIDDEN, body.to_string())
    }
}

/// Nothing here can be left half changed by a panic.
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

    async fn first_report_without_tools(tools: &str) -> GatewayEvent {
        let (gateway, mut reports) = Gateway::new(1, SolutionKind::Folder, &[]);
        gateway.admit(SessionPolicy {
            token: "made-up".into(),
            protocol: &Anthropic,
            upstream: Upstream::Script(serde_json::from_str(r#"{"steps": [{"text": "Done."}]}"#).unwrap()),
            model: "m".into(),
            requests_sent: 0,
            turns_taken: 0,
            max_turns: 1,
            cost_left: None,
            policy: UsagePolicy { wait: false, allow_overage: false, max_usage: None },
            patience: Duration::from_secs(600),
            allows_tools: false,
        });
        let (mut client, stream) = tokio::io::duplex(1 << 16);
        gateway.sink()(Connection { uid: 1, port: 0, stream });
        let body = format!(r#"{{"model": "m", "tools": {tools}}}"#);
        let head = "POST /v1/messages HTTP/1.1\r\nauthorization: Bearer made-up\r\nconnection: close";
        client.write_all(format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes()).await.unwrap();
        client.read_to_end(&mut Vec::new()).await.unwrap();
        reports.try_recv().unwrap()
    }

    #[tokio::test]
    async fn a_model_that_may_have_no_tools_is_never_offered_one() {
        assert!(matches!(first_report_without_tools("[]").await, GatewayEvent::Request));
        let report = first_report_without_tools(r#"[{"name": "Bash"}]"#).await;
        assert!(matches!(report, GatewayEvent::Refused { reason, .. } if reason == OFFERS_TOOLS));
    }
}
