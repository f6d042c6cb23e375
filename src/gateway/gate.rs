//! Decides, for one segment, whether another request may go to the model. The decision is made here and not in the
//! trial's loop, so that no request can slip out between a fatal answer and the CLI being stopped.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use secrecy::SecretString;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;
use tracing::debug;

use super::{GatewayEvent, Upstream, locked};
use crate::domain::{Fault, FaultKind, Response, UsagePolicy};
use crate::protocol::{Protocol, Quota, RequestFacts};

/// What one segment's CLI may do.
pub struct SessionPolicy {
    pub token: SecretString,
    pub protocol: &'static dyn Protocol,
    pub upstream: Upstream,
    /// The name or alias that the user asked for.
    pub model: String,
    /// The number of requests that the trial sent before this segment.
    pub requests_sent: u64,
    /// The number of turns that the trial took before this segment.
    pub turns_taken: u32,
    pub max_turns: u32,
    /// The dollars that are left of `--max-cost`.
    pub cost_left: Option<f64>,
    pub policy: UsagePolicy,
    /// The longest that the model may be silent within a request.
    pub idle_timeout: Duration,
    /// The longest that a response may consist of keep-alives alone.
    pub progress_timeout: Duration,
    /// Whether the model may be offered tools. If not, a request that offers one is refused.
    pub allows_tools: bool,
}

impl SessionPolicy {
    /// Whether a request belongs to the conversation, unlike the small ones that an agent's CLI makes on the side.
    pub(super) fn is_conversation(&self, request: &RequestFacts) -> bool {
        request.has_tools || !self.allows_tools
    }
}

/// Why no more requests pass.
#[derive(Debug, Clone, PartialEq)]
pub enum CloseReason {
    TurnsSpent,
    CostSpent,
    /// A fatal error occurred, or a usage limit was reached.
    Fault(Fault),
    Stopping,
}

/// Counts one segment's requests, turns and cost, and closes when a budget is spent or a fault is fatal.
pub(super) struct Gate {
    pub session: SessionPolicy,
    /// Fires when the segment ends.
    pub dismissed: CancellationToken,
    events: mpsc::UnboundedSender<GatewayEvent>,
    state: Mutex<GateState>,
    active: AtomicBool,
    /// Tracks the requests in flight, each of which holds a receiver.
    in_flight: watch::Sender<()>,
}

struct GateState {
    requests: u64,
    turns: u32,
    cost: f64,
    close_reason: Option<CloseReason>,
    has_reported_hold: bool,
    /// How often a response has advanced in this segment.
    progress: u64,
    /// Whether the conversation has been compacted since its last turn.
    is_compacted: bool,
}

/// Permission to send one request upstream. The request counts as in flight until this is dropped.
pub(super) struct RequestPermit {
    /// The number of requests that the trial sent before this one.
    pub number: u64,
    _in_flight: watch::Receiver<()>,
}

impl Gate {
    pub fn new(session: SessionPolicy, events: mpsc::UnboundedSender<GatewayEvent>) -> Self {
        let state = GateState {
            requests: session.requests_sent,
            turns: session.turns_taken,
            cost: 0.0,
            close_reason: None,
            has_reported_hold: false,
            progress: 0,
            is_compacted: false,
        };
        Self {
            session,
            dismissed: CancellationToken::new(),
            events,
            state: state.into(),
            active: false.into(),
            in_flight: watch::Sender::new(()),
        }
    }

    /// Admits one request, or returns `None` if the gate has closed and the request must be held.
    pub fn enter(&self) -> Option<RequestPermit> {
        let mut state = locked(&self.state);
        if let Some(close_reason) = state.close_reason.clone() {
            if !std::mem::replace(&mut state.has_reported_hold, true) {
                debug!("the request is held, because the gate has closed");
                self.report(GatewayEvent::Held(close_reason));
            }
            return None;
        }
        self.touch();
        self.report(GatewayEvent::Request);
        state.requests += 1;
        Some(RequestPermit { number: state.requests - 1, _in_flight: self.in_flight.subscribe() })
    }

    pub fn is_open(&self) -> bool {
        locked(&self.state).close_reason.is_none()
    }

    /// Whether the agent has taken a turn in this trial.
    pub fn has_worked(&self) -> bool {
        locked(&self.state).turns > 0
    }

    /// Notes a compaction, and returns whether it costs no turn. Of those between two turns only the first is free, so
    /// that the turns bound their number.
    pub fn take_free_compaction(&self) -> bool {
        !std::mem::replace(&mut locked(&self.state).is_compacted, true)
    }

    pub fn note_progress(&self) {
        locked(&self.state).progress += 1;
    }

    pub fn pending_progress(&self) -> Option<u64> {
        let state = locked(&self.state);
        let has_answered = state.turns > 0 || state.progress > 0;
        (has_answered && self.in_flight.receiver_count() > 0).then_some(state.progress)
    }

    /// Closes the gate. If it is already closed, the first reason stands.
    pub fn close(&self, close_reason: CloseReason) {
        locked(&self.state).close_reason.get_or_insert(close_reason);
    }

    /// Counts and reports a response, and closes the gate if that spends a budget.
    pub fn count(&self, response: Response, quota: &Quota) {
        let (input_tokens, output_tokens) = (response.usage.prompt_tokens(), response.usage.output_tokens);
        debug!(is_turn = response.is_turn, input_tokens, output_tokens, "the model answered");
        let (turns, cost) = {
            let mut state = locked(&self.state);
            state.turns += u32::from(response.is_turn);
            state.is_compacted &= !response.is_turn;
            state.cost += response.cost_usd.unwrap_or(0.0);
            (state.turns, state.cost)
        };
        if turns >= self.session.max_turns {
            self.close(CloseReason::TurnsSpent);
            if let Some(limit) = usage_limit(quota, self.session.policy) {
                self.report(GatewayEvent::SubscriptionSpent(limit));
            }
        } else if self.session.cost_left.is_some_and(|left| cost >= left - 1e-12) {
            self.close(CloseReason::CostSpent);
        } else if let Some(limit) = usage_limit(quota, self.session.policy) {
            self.close(CloseReason::Fault(limit));
        }
        self.report(GatewayEvent::Response(response));
        if quota.in_overage {
            self.report(GatewayEvent::Overage);
        }
    }

    /// Reports a fault, and closes the gate unless the CLI may retry: after a transient fault, or a bad request that it
    /// can correct.
    pub fn fail(&self, fault: Fault) {
        // The message is not logged, because it comes from the response's body.
        debug!(kind = ?fault.kind, "the model request failed");
        if !matches!(fault.kind, FaultKind::Transient | FaultKind::Request) {
            self.close(CloseReason::Fault(fault.clone()));
        }
        self.report(GatewayEvent::Fault(fault));
    }

    pub fn report(&self, event: GatewayEvent) {
        // The receiver is gone only once the trial has ended.
        let _ = self.events.send(event);
    }

    /// Notes model traffic, for [`Gate::take_activity`].
    pub fn touch(&self) {
        self.active.store(true, Ordering::Relaxed);
    }

    pub fn take_activity(&self) -> bool {
        self.active.swap(false, Ordering::Relaxed)
    }

    /// Closes the gate, cancels the requests in flight, and waits for them to end.
    pub async fn end_segment(&self) {
        self.close(CloseReason::Stopping);
        self.dismissed.cancel();
        // An answer that waits for a dead client to read it ends when the guest reports that client gone.
        if tokio::time::timeout(Duration::from_secs(5), self.in_flight.closed()).await.is_err() {
            debug!(requests = self.in_flight.receiver_count(), "gave up waiting for model requests to end");
        }
    }
}

/// Returns the usage limit that the user's own policy imposes, where the vendor would go on.
fn usage_limit(quota: &Quota, policy: UsagePolicy) -> Option<Fault> {
    let limit = |message: String, reset: Option<Timestamp>| Fault {
        retry_at: reset.filter(|reset| *reset > Timestamp::now()),
        ..Fault::new(FaultKind::UsageLimit, message)
    };
    if quota.in_overage && !policy.allow_overage {
        return Some(limit(
            "the plan is spent, and more would be paid overage (see --allow-overage)".into(),
            quota.resets_at,
        ));
    }
    let max_usage = policy.max_usage?;
    let window =
        quota.windows.iter().filter(|window| window.used >= max_usage).max_by_key(|window| window.resets_at)?;
    let (used, max_usage) = (window.used * 100.0, max_usage * 100.0);
    let message = format!("the {} window is {used:.0}% used, and --max-usage is {max_usage:.0}%", window.name);
    Some(limit(message, window.resets_at.or(quota.resets_at)))
}
