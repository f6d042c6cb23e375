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

use crate::domain::{Fault, Usage};

/// All that the gateway needs to know of one vendor's API.
pub trait Protocol: Send + Sync {
    /// Returns the base URL of the vendor's own server.
    fn upstream(&self) -> &'static str;
    /// Returns the endpoint that a POST to `path` reaches, if it is a model call.
    fn endpoint(&self, path: &str) -> Option<Endpoint>;
    /// Parses a request's body, or returns the reason to refuse the request.
    fn inspect(&self, body: &[u8]) -> Result<RequestFacts, String>;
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
