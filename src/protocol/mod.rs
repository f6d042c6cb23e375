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
    /// The vendor's own server.
    fn upstream(&self) -> &'static str;
    /// What a POST to `path` is; `None` if it is no model call.
    fn call(&self, path: &str) -> Option<Call>;
    /// An error is the reason to refuse the request.
    fn inspect(&self, body: &[u8]) -> Result<RequestFacts, String>;
    /// Whether `served` is the model that the name or alias `asked` stands for.
    fn is_same_model(&self, asked: &str, served: &str) -> bool;
    fn meter(&self, streamed: bool) -> Box<dyn Meter>;
    /// What an answer other than 2xx means. Once the agent has worked, it can shape its requests.
    fn fault(&self, status: StatusCode, headers: &HeaderMap, body: &[u8], has_worked: bool) -> Fault;
    fn quota(&self, headers: &HeaderMap) -> Quota;
    /// Whether [`Reading::cost_usd`] will be known for this name or alias.
    fn has_price(&self, model: &str) -> bool;
    /// An error of the gateway's own, in the vendor's form.
    fn error_body(&self, message: &str) -> String;
    /// The body of a scripted turn.
    fn play(&self, step: &ScriptStep, request: &RequestFacts) -> Bytes;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Call {
    /// Asks the model for a response.
    Generate,
    /// Asks for the size of a prompt, which costs nothing.
    CountTokens,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RequestFacts {
    pub model: String,
    pub streamed: bool,
    /// False for the small tool-less requests that a CLI makes on the side.
    pub has_tools: bool,
    /// The model is to call its tools from a program that it writes.
    pub has_code_mode: bool,
}

/// Reads a 2xx answer as it passes, in bounded memory.
pub trait Meter: Send + Sync {
    fn feed(&mut self, bytes: &[u8]);
    /// What is known so far.
    fn reading(&self) -> Reading;
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reading {
    /// `None` until a response has named it.
    pub model: Option<String>,
    pub usage: Usage,
    pub cost_usd: Option<f64>,
    pub complete: bool,
    /// An error inside the stream.
    pub fault: Option<Fault>,
}

/// What an answer's headers say of the user's plan.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Quota {
    /// The plan is spent, and this answer was paid for on top of it.
    pub in_overage: bool,
    pub resets_at: Option<Timestamp>,
    pub windows: Vec<Window>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Window {
    /// Such as `5-hour`.
    pub name: &'static str,
    /// From 0 to 1.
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

/// A prefix and sixteen random digits.
fn new_id(prefix: &str) -> String {
    format!("{prefix}{}", hex::encode(rand::random::<[u8; 8]>()))
}
