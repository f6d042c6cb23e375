//! Reads the model, the tokens and the ending of a response as it passes.

use serde::Deserialize;

use super::faults::{self, ErrorBody};
use super::models;
use crate::domain::{Fault, FaultKind, Usage, text};
use crate::protocol::{Meter, Reading, sse};

#[derive(Default)]
pub struct ResponseMeter {
    events: sse::Reader,
    reading: Reading,
}

#[derive(Deserialize)]
struct SseEvent {
    #[serde(rename = "type")]
    kind: String,
    response: Option<Response>,
    error: Option<ErrorBody>,
}

#[derive(Default, Deserialize)]
struct Response {
    model: Option<String>,
    usage: Option<Counts>,
    error: Option<ErrorBody>,
    incomplete_details: Option<Incomplete>,
}

#[derive(Deserialize)]
struct Incomplete {
    reason: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Counts {
    /// The input tokens, including the cached ones.
    input_tokens: u64,
    input_tokens_details: Option<Cached>,
    output_tokens: u64,
}

#[derive(Default, Deserialize)]
struct Cached {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
}

impl Meter for ResponseMeter {
    fn feed(&mut self, bytes: &[u8]) {
        self.events.feed(bytes, |data| read_event(&mut self.reading, data));
    }

    fn reading(&self) -> Reading {
        let cost_usd = self.reading.model.as_ref().and_then(|model| models::cost(model, self.reading.usage));
        Reading { cost_usd, ..self.reading.clone() }
    }
}

fn read_event(reading: &mut Reading, data: &[u8]) {
    let Ok(event) = serde_json::from_slice::<SseEvent>(data) else { return };
    reading.progress += usize::from(!matches!(event.kind.as_str(), "keepalive" | "ping"));
    let response = event.response.unwrap_or_default();
    reading.model = response.model.or(reading.model.take());
    reading.usage = response.usage.map_or(reading.usage, usage);
    reading.complete |= event.kind == "response.completed";
    let fault = match event.kind.as_str() {
        "response.failed" | "error" => {
            let error = response.error.or(event.error).or_else(|| serde_json::from_slice(data).ok());
            Some(faults::of_stream(error.unwrap_or_default()))
        }
        "response.incomplete" => {
            let reason = response.incomplete_details.and_then(|details| details.reason).unwrap_or_default();
            Some(Fault::new(
                FaultKind::Request,
                format!("the response is incomplete: {}", text::one_line(&reason, 100)),
            ))
        }
        _ => None,
    };
    reading.fault = reading.fault.take().or(fault);
}

fn usage(counts: Counts) -> Usage {
    let cached = counts.input_tokens_details.unwrap_or_default();
    let (read, written) = (cached.cached_tokens.unwrap_or(0), cached.cache_write_tokens.unwrap_or(0));
    Usage {
        input_tokens: counts.input_tokens.saturating_sub(read).saturating_sub(written),
        output_tokens: counts.output_tokens,
        cache_creation_input_tokens: written,
        cache_read_input_tokens: read,
    }
}
