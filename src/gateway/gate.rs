//! Decides, for one segment, whether another request may go to the model. The decision is made here and not in the
//! trial's loop, so that no request can slip out between a fatal answer and the CLI being stopped.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use secrecy::SecretString;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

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
    /// The trial's requests and turns before this segment.
    pub requests_sent: u64,
    pub turns_taken: u32,
    pub max_turns: u32,
    pub cost_left: Option<f64>,
    pub policy: UsagePolicy,
    /// The longest that the model may be silent within a request.
    pub patience: Duration,
    /// If not, a request that offers one is refused.
    pub allows_tools: bool,
}

impl SessionPolicy {
    /// False for the small requests that an agent's CLI makes on the side.
    pub(super) fn is_conversation(&self, request: &RequestFacts) -> bool {
        request.has_tools || !self.allows_tools
    }
}

/// Why no more requests pass.
#[derive(Debug, Clone, PartialEq)]
pub enum CloseReason {
    TurnsSpent,
    CostSpent,
    /// A fatal error or a usage limit.
    Fault(Fault),
    Stopping,
}

pub(super) struct Gate {
    pub pass: SessionPolicy,
    pub dismissed: CancellationToken,
    reports: mpsc::UnboundedSender<GatewayEvent>,
    tally: Mutex<Tally>,
    active: AtomicBool,
    /// Each exchange under way holds a receiver.
    exchanges: watch::Sender<()>,
}

struct Tally {
    requests: u64,
    turns: u32,
    cost: f64,
    closure: Option<CloseReason>,
    held: bool,
}

/// Leave to send one request.
pub(super) struct Ticket {
    /// How many requests the trial sent before it.
    pub number: u64,
    _under_way: watch::Receiver<()>,
}

impl Gate {
    pub fn new(pass: SessionPolicy, reports: mpsc::UnboundedSender<GatewayEvent>) -> Self {
        let tally =
            Tally { requests: pass.requests_sent, turns: pass.turns_taken, cost: 0.0, closure: None, held: false };
        let (dismissed, active, exchanges) = (CancellationToken::new(), false.into(), watch::Sender::new(()));
        Self { pass, dismissed, reports, tally: tally.into(), active, exchanges }
    }

    /// `None` if the request must be held.
    pub fn enter(&self) -> Option<Ticket> {
        let mut tally = locked(&self.tally);
        if let Some(closure) = tally.closure.clone() {
            if !std::mem::replace(&mut tally.held, true) {
                self.report(GatewayEvent::Held(closure));
            }
            return None;
        }
        self.touch();
        self.report(GatewayEvent::Request);
        tally.requests += 1;
        Some(Ticket { number: tally.requests - 1, _under_way: self.exchanges.subscribe() })
    }

    pub fn is_open(&self) -> bool {
        locked(&self.tally).closure.is_none()
    }

    pub fn has_worked(&self) -> bool {
        locked(&self.tally).turns > 0
    }

    /// The first reason stands.
    pub fn close(&self, closure: CloseReason) {
        locked(&self.tally).closure.get_or_insert(closure);
    }

    pub fn count(&self, response: Response, quota: &Quota) {
        let (turns, cost) = {
            let mut tally = locked(&self.tally);
            tally.turns += u32::from(response.is_turn);
            tally.cost += response.cost_usd.unwrap_or(0.0);
            (tally.turns, tally.cost)
        };
        if turns >= self.pass.max_turns {
            self.close(CloseReason::TurnsSpent);
            usage_limit(quota, self.pass.policy)
                .into_iter()
                .for_each(|limit| self.report(GatewayEvent::PlanSpent(limit)));
        } else if self.pass.cost_left.is_some_and(|left| cost >= left - 1e-12) {
            self.close(CloseReason::CostSpent);
        } else if let Some(limit) = usage_limit(quota, self.pass.policy) {
            self.close(CloseReason::Fault(limit));
        }
        self.report(GatewayEvent::Response(response));
        if quota.in_overage {
            self.report(GatewayEvent::Overage);
        }
    }

    /// The CLI may try again by itself after a passing fault, or a request that it can mend.
    pub fn fail(&self, fault: Fault) {
        if !matches!(fault.kind, FaultKind::Transient | FaultKind::Request) {
            self.close(CloseReason::Fault(fault.clone()));
        }
        self.report(GatewayEvent::Fault(fault));
    }

    pub fn report(&self, report: GatewayEvent) {
        let _ = self.reports.send(report);
    }

    pub fn touch(&self) {
        self.active.store(true, Ordering::Relaxed);
    }

    pub fn take_activity(&self) -> bool {
        self.active.swap(false, Ordering::Relaxed)
    }

    pub async fn dismiss(&self) {
        self.close(CloseReason::Stopping);
        self.dismissed.cancel();
        // An answer that waits for a dead client to read it ends when the guest reports that client gone.
        let _ = tokio::time::timeout(Duration::from_secs(5), self.exchanges.closed()).await;
    }
}

/// The limit that the user's own policy sets, although the vendor would go on.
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
    let most = policy.max_usage?;
    let window = quota.windows.iter().filter(|window| window.used >= most).max_by_key(|window| window.resets_at)?;
    let (used, most) = (window.used * 100.0, most * 100.0);
    let message = format!("the {} window is {used:.0}% used, and --max-usage is {most:.0}%", window.name);
    Some(limit(message, window.resets_at.or(quota.resets_at)))
}
