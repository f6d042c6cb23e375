//! The vendors' wire formats: reading a model's requests and answers, and playing a script in its place.

mod anthropic;
mod openai;
mod script;
mod sse;

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use jiff::Timestamp;

pub(crate) use anthropic::Anthropic;
pub(crate) use openai::OpenAi;
pub(crate) use script::{Script, ScriptStep};

use crate::domain::{Fault, FaultKind, Usage};

/// All that the gateway needs to know of one vendor's API.
pub trait Protocol: Send + Sync {
    /// Returns the base URL of the vendor's own server.
    fn upstream(&self) -> &'static str;
    /// Returns the endpoint that a POST to `path` reaches, if it is a model call.
    fn endpoint(&self, path: &str) -> Option<Endpoint>;
    /// Parses a request's body, or returns the reason to refuse the request.
    fn inspect(&self, body: &[u8]) -> Result<RequestFacts, String>;
    /// Whether a request's headers say that it asks for a summary of the conversation, to replace the conversation.
    fn is_compaction(&self, headers: &HeaderMap) -> bool;
    /// Whether `served` is the model that the name or alias `asked` stands for.
    fn is_same_model(&self, asked: &str, served: &str) -> bool;
    /// Returns a meter for one 2xx response.
    fn meter(&self, streamed: bool) -> Box<dyn Meter>;
    /// Classifies a response other than 2xx. `has_worked` says that the agent has taken a turn, after which it can
    /// influence an error's text.
    fn fault(&self, status: StatusCode, headers: &HeaderMap, body: &[u8], has_worked: bool) -> Fault;
    /// Reads the subscription's usage from a response's headers.
    fn quota(&self, headers: &HeaderMap) -> Quota;
    /// Whether [`Reading::cost_usd`] will be known for this name or alias.
    fn has_price(&self, model: &str) -> bool;
    /// Formats an error of the gateway's own as the vendor would.
    fn error_body(&self, message: &str) -> String;
    /// Returns the response body for a scripted turn.
    fn play(&self, step: &ScriptStep, request: &RequestFacts) -> Bytes;

    /// Adds the headers that the CLI sends to its vendor, but leaves out behind a gateway.
    fn complete_headers(&self, _headers: &mut HeaderMap) {}

    /// Returns how the vendor tells where an account's requests must go, if that differs between accounts.
    fn routing(&self) -> Option<RouteLookup> {
        None
    }
}

/// How to ask a vendor for an account's route.
#[derive(Clone, Copy)]
pub struct RouteLookup {
    /// The path to GET.
    pub path: &'static str,
    /// The headers of a model request that the lookup carries too.
    pub headers: &'static [&'static str],
    /// Reads the route from the answer's body, given the headers of the lookup. An error says why it cannot be used.
    pub read: fn(&HeaderMap, &[u8]) -> Result<AccountRoute, String>,
}

/// Where one account's requests must go.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct AccountRoute {
    /// The server that replaces the vendor's usual one.
    pub origin: Option<String>,
    /// The headers to add to each request.
    pub headers: HeaderMap,
}

/// The kinds of request that the gateway passes on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Endpoint {
    /// Asks the model for a response.
    Generate,
    /// Asks for the size of a prompt, which costs nothing.
    CountTokens,
}

/// What the gateway needs to know of a request's body.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RequestFacts {
    pub model: String,
    pub streamed: bool,
    /// Whether the request offers tools. The small requests that a CLI makes on the side offer none.
    pub has_tools: bool,
    /// Whether the model calls its tools from a program that it writes.
    pub has_code_mode: bool,
}

/// Reads a 2xx answer as it passes, in bounded memory.
pub trait Meter: Send + Sync {
    fn feed(&mut self, bytes: &[u8]);
    /// Returns what is known of the response so far.
    fn reading(&self) -> Reading;
}

/// What a [`Meter`] has learnt of a response.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reading {
    /// The model that answered, once the response has named it.
    pub model: Option<String>,
    pub usage: Usage,
    pub cost_usd: Option<f64>,
    pub complete: bool,
    /// A count that grows as the response advances. A keep-alive adds nothing to it.
    pub progress: usize,
    /// The first error that the stream itself reported.
    pub fault: Option<Fault>,
}

/// What a response's headers say of the user's subscription.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Quota {
    /// Whether the subscription is used up, so that this response was paid for on top of it.
    pub in_overage: bool,
    pub resets_at: Option<Timestamp>,
    pub windows: Vec<Window>,
}

/// A period over which the vendor limits usage.
#[derive(Debug, Clone, PartialEq)]
pub struct Window {
    /// The window's name in messages, such as `5-hour`.
    pub name: &'static str,
    /// The share of the limit that is used, from 0 to 1.
    pub used: f64,
    pub resets_at: Option<Timestamp>,
}

/// Returns the fault of a refusal that came from a firewall or a proxy, since it lacks the form of the vendor's errors.
/// The agent can cause other statuses, such as 413, so those are never taken for one.
fn intercepted(status: StatusCode, body: &[u8]) -> Option<Fault> {
    let is_foreign = match status.as_u16() {
        401 => body.trim_ascii_start().starts_with(b"<"),
        402..=406 | 451 => !serde_json::from_slice::<serde_json::Value>(body).is_ok_and(|body| body.is_object()),
        other => other == 407,
    };
    let message = "a firewall or a proxy refused the request; check this machine's network, VPN and proxy";
    is_foreign.then(|| Fault { http_status: Some(status.as_u16()), ..Fault::new(FaultKind::Transient, message) })
}

/// Whether the lower-case message of a 403 is about the login, and not about where the request came from.
fn blames_login(message: &str) -> bool {
    ["token", "auth", "login", "log in", "sign in", "account", "organization", "workspace", "subscription"]
        .iter()
        .any(|word| message.contains(word))
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    Some(headers.get(name)?.to_str().ok()?.trim())
}

fn epoch_header(headers: &HeaderMap, name: &str) -> Option<Timestamp> {
    Timestamp::from_second(header(headers, name)?.parse::<f64>().ok()?.ceil() as i64).ok()
}

fn retry_after(headers: &HeaderMap) -> Option<Timestamp> {
    let pause = crate::domain::units::duration_of(header(headers, "retry-after")?.parse().ok()?)?;
    Timestamp::now().checked_add(pause).ok()
}

/// Returns an id made of `prefix` and sixteen random hex digits.
fn new_id(prefix: &str) -> String {
    format!("{prefix}{}", hex::encode(rand::random::<[u8; 8]>()))
}
