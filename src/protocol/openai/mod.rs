//! OpenAI's Responses API, as a ChatGPT login reaches it.

mod faults;
mod meter;
mod models;
mod play;
mod request;
mod workspace;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, StatusCode};
use serde_json::{Value, json};

use super::{Endpoint, Meter, Protocol, Quota, RequestFacts, RouteLookup, ScriptStep, header};
use crate::domain::{Fault, Usage};

pub struct OpenAi;

impl OpenAi {
    pub const BASE_PATH: &str = "/backend-api/codex";
}

impl Protocol for OpenAi {
    fn upstream(&self) -> &'static str {
        "https://chatgpt.com"
    }

    fn endpoint(&self, path: &str) -> Option<Endpoint> {
        (path.strip_prefix(Self::BASE_PATH)? == "/responses").then_some(Endpoint::Generate)
    }

    fn inspect(&self, body: &[u8]) -> Result<RequestFacts, String> {
        request::inspect(body)
    }

    fn is_compaction(&self, headers: &HeaderMap) -> bool {
        let metadata =
            headers.get("x-codex-turn-metadata").map(|value| serde_json::from_slice::<Value>(value.as_bytes()));
        metadata.is_some_and(|parsed| parsed.is_ok_and(|metadata| metadata["request_kind"] == "compaction"))
    }

    /// Adds `version`, without which the vendor may withhold its newer models. It is read from the user agent, so that
    /// it is right for any copy of Codex.
    fn complete_headers(&self, headers: &mut HeaderMap) {
        let version = header(headers, "user-agent").and_then(|agent| agent.split(['/', ' ']).nth(1));
        if let Some(version) = version.and_then(|version| HeaderValue::from_str(version).ok()) {
            headers.entry("version").or_insert(version);
        }
    }

    fn routing(&self) -> Option<RouteLookup> {
        Some(workspace::LOOKUP)
    }

    fn is_same_model(&self, asked: &str, served: &str) -> bool {
        models::is_same(asked, served)
    }

    /// Returns a meter for a stream, since a request for anything else is refused.
    fn meter(&self, _streamed: bool) -> Box<dyn Meter> {
        Box::<meter::ResponseMeter>::default()
    }

    fn fault(&self, status: StatusCode, headers: &HeaderMap, body: &[u8], has_worked: bool) -> Fault {
        faults::of_reply(status, headers, body, has_worked)
    }

    fn quota(&self, headers: &HeaderMap) -> Quota {
        faults::quota(headers)
    }

    fn has_price(&self, model: &str) -> bool {
        models::cost(model, Usage::default()).is_some()
    }

    fn error_body(&self, message: &str) -> String {
        json!({"error": {"type": "server_error", "message": message}}).to_string()
    }

    fn play(&self, step: &ScriptStep, request: &RequestFacts) -> Bytes {
        play::turn(step, request).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::FaultKind;
    use crate::protocol::Reading;

    fn metered(step: &str, chunk_size: usize) -> Reading {
        let request = OpenAi.inspect(br#"{"model": "gpt-6-sol", "stream": true}"#).unwrap();
        let (played, mut meter) = (OpenAi.play(&serde_json::from_str(step).unwrap(), &request), OpenAi.meter(true));
        played.chunks(chunk_size).for_each(|chunk| meter.feed(chunk));
        meter.reading()
    }

    #[test]
    fn cached_input_is_counted_once_in_either_vendors_spelling() {
        let expected =
            Usage { input_tokens: 100, output_tokens: 20, cache_creation_input_tokens: 0, cache_read_input_tokens: 40 };
        for step in [
            r#"{"usage": {"cache_read_input_tokens": 40}}"#,
            r#"{"usage": {"input_tokens": 140, "input_tokens_details": {"cached_tokens": 40}}}"#,
        ] {
            for reading in [1, 7, 9999].map(|size| metered(step, size)) {
                assert_eq!((reading.complete, reading.usage), (true, expected));
            }
        }
    }

    #[test]
    fn a_cut_stream_is_incomplete_and_an_error_in_it_is_a_fault() {
        for (step, kind) in [
            (r#"{"truncate": true}"#, None),
            (r#"{"stream_error": {"code": "server_is_overloaded"}}"#, Some(FaultKind::Transient)),
            (r#"{"stream_error": {"code": "bio_policy"}}"#, Some(FaultKind::Request)),
            (r#"{"stream_error": {"code": "misalignment_policy_violation"}}"#, Some(FaultKind::Request)),
            (r#"{"stream_error": {"code": "credit_balance_exhausted"}}"#, Some(FaultKind::UsageLimit)),
            (r#"{"stream_error": {"code": "organization_spend_limit_exceeded"}}"#, Some(FaultKind::UsageLimit)),
            (r#"{"stream_error": {"code": "context_length_exceeded"}}"#, Some(FaultKind::Request)),
        ] {
            let reading = metered(step, 50);
            assert_eq!((reading.complete, reading.fault.map(|fault| fault.kind)), (false, kind));
        }
    }
}
