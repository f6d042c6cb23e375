//! Reads the model, the tokens and the ending of a message as it passes.

use serde::Deserialize;

use super::faults::{self, ErrorBody};
use super::models::{self, Price};
use crate::domain::{Fault, Usage};
use crate::protocol::{Meter, Reading, sse};

const MAX_WHOLE_MESSAGE: usize = 8 << 20;

pub struct MessageMeter {
    /// The parser of a streamed message. A message that is not streamed is gathered in `whole`.
    events: Option<sse::Reader>,
    whole: Vec<u8>,
    state: MessageState,
}

#[derive(Default, Clone)]
struct MessageState {
    model: Option<String>,
    usage: Usage,
    hour_cache_writes: u64,
    complete: bool,
    /// The number of events other than pings.
    events: usize,
    fault: Option<Fault>,
}

#[derive(Deserialize)]
struct SseEvent {
    #[serde(rename = "type")]
    kind: String,
    message: Option<Message>,
    usage: Option<Counts>,
    error: Option<ErrorBody>,
}

#[derive(Deserialize)]
struct Message {
    model: String,
    usage: Option<Counts>,
}

/// The token counts of an event. They are running totals, so a later count replaces an earlier one.
#[derive(Deserialize)]
struct Counts {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation: Option<CacheWrites>,
}

#[derive(Deserialize)]
struct CacheWrites {
    ephemeral_1h_input_tokens: Option<u64>,
}

impl MessageMeter {
    pub fn new(streamed: bool) -> Self {
        Self { events: streamed.then(sse::Reader::default), whole: Vec::new(), state: MessageState::default() }
    }
}

impl Meter for MessageMeter {
    fn feed(&mut self, bytes: &[u8]) {
        match &mut self.events {
            Some(events) => events.feed(bytes, |data| self.state.read_event(data)),
            None if self.whole.len() < MAX_WHOLE_MESSAGE => self.whole.extend_from_slice(bytes),
            None => {}
        }
    }

    fn reading(&self) -> Reading {
        let mut state = self.state.clone();
        // This runs after every chunk, so parsing each incomplete prefix would take quadratic time.
        if self.whole.trim_ascii_end().ends_with(b"}")
            && let Ok(message) = serde_json::from_slice(&self.whole)
        {
            state.read_message(message);
            state.complete = true;
        }
        let cost_usd = state.cost();
        let progress = state.events + self.whole.trim_ascii().len();
        Reading {
            progress,
            model: state.model,
            usage: state.usage,
            cost_usd,
            complete: state.complete,
            fault: state.fault,
        }
    }
}

impl MessageState {
    fn read_event(&mut self, data: &[u8]) {
        let Ok(event) = serde_json::from_slice::<SseEvent>(data) else { return };
        self.events += usize::from(event.kind != "ping");
        if let Some(message) = event.message {
            self.read_message(message);
        }
        if let Some(counts) = event.usage {
            self.read_counts(counts);
        }
        self.fault = self.fault.take().or(event.error.map(faults::of_stream));
        self.complete |= event.kind == "message_stop";
    }

    fn read_message(&mut self, message: Message) {
        self.model = Some(message.model);
        if let Some(counts) = message.usage {
            self.read_counts(counts);
        }
    }

    fn read_counts(&mut self, counts: Counts) {
        for (total, count) in [
            (&mut self.usage.input_tokens, counts.input_tokens),
            (&mut self.usage.output_tokens, counts.output_tokens),
            (&mut self.usage.cache_creation_input_tokens, counts.cache_creation_input_tokens),
            (&mut self.usage.cache_read_input_tokens, counts.cache_read_input_tokens),
            (&mut self.hour_cache_writes, counts.cache_creation.and_then(|writes| writes.ephemeral_1h_input_tokens)),
        ] {
            *total = count.unwrap_or(0).max(*total);
        }
    }

    fn cost(&self) -> Option<f64> {
        let price = models::price(self.model.as_deref()?)?;
        let hour_writes = self.hour_cache_writes.min(self.usage.cache_creation_input_tokens);
        let as_input = self.usage.input_tokens as f64
            + self.usage.output_tokens as f64 * Price::OUTPUT
            + (self.usage.cache_creation_input_tokens - hour_writes) as f64 * Price::CACHE_WRITE
            + hour_writes as f64 * Price::HOUR_CACHE_WRITE;
        Some((as_input * price.input + self.usage.cache_read_input_tokens as f64 * price.cache_read) / 1e6)
    }
}
