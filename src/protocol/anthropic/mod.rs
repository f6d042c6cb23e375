//! Anthropic's Messages API.

mod faults;
mod meter;
mod models;
mod play;
mod sources;

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use self::sources::HasUrlSource;
use super::{Endpoint, Meter, Protocol, Quota, RequestFacts, ScriptStep};
use crate::domain::{Fault, text};

pub struct Anthropic;

#[derive(Deserialize)]
struct Request {
    model: String,
    #[serde(default)]
    stream: bool,
    #[serde(default)]
    tools: Vec<Tool>,
    #[serde(default)]
    mcp_servers: Vec<IgnoredAny>,
    #[serde(default)]
    messages: HasUrlSource,
    #[serde(default)]
    system: HasUrlSource,
}

#[derive(Deserialize)]
struct Tool {
    #[serde(rename = "type")]
    kind: Option<String>,
}

impl Protocol for Anthropic {
    fn upstream(&self) -> &'static str {
        "https://api.anthropic.com"
    }

    fn endpoint(&self, path: &str) -> Option<Endpoint> {
        match path {
            "/v1/messages" => Some(Endpoint::Generate),
            "/v1/messages/count_tokens" => Some(Endpoint::CountTokens),
            _ => None,
        }
    }

    fn inspect(&self, body: &[u8]) -> Result<RequestFacts, String> {
        let request: Request = serde_json::from_slice(body)
            .map_err(|error| format!("it is no model request: {}", text::one_line(&error.to_string(), 200)))?;
        // A tool with a type of its own is one that the vendor runs, with its own way to the web.
        if let Some(hosted) =
            request.tools.iter().filter_map(|tool| tool.kind.as_deref()).find(|kind| *kind != "custom")
        {
            return Err(format!("it asks for the hosted tool {}", text::one_line(hosted, 60)));
        }
        if !request.mcp_servers.is_empty() {
            return Err("it asks the vendor to call an MCP server".into());
        }
        if request.messages.0 || request.system.0 {
            return Err("it asks the vendor to fetch a URL".into());
        }
        Ok(RequestFacts {
            model: request.model,
            streamed: request.stream,
            has_tools: !request.tools.is_empty(),
            has_code_mode: false,
        })
    }

    fn is_compaction(&self, headers: &HeaderMap) -> bool {
        headers.contains_key("x-claude-code-compaction")
    }

    fn is_same_model(&self, asked: &str, served: &str) -> bool {
        models::is_same(asked, served)
    }

    fn meter(&self, streamed: bool) -> Box<dyn Meter> {
        Box::new(meter::MessageMeter::new(streamed))
    }

    fn fault(&self, status: StatusCode, headers: &HeaderMap, body: &[u8], has_worked: bool) -> Fault {
        faults::of_reply(status, headers, body, has_worked)
    }

    fn quota(&self, headers: &HeaderMap) -> Quota {
        faults::quota(headers)
    }

    fn has_price(&self, model: &str) -> bool {
        models::is_alias(model) || models::price(model).is_some()
    }

    fn error_body(&self, message: &str) -> String {
        json!({"type": "error", "error": {"type": "api_error", "message": message}}).to_string()
    }

    fn play(&self, step: &ScriptStep, request: &RequestFacts) -> Bytes {
        play::turn(step, request).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosted_tools_are_refused_however_they_are_spelt() {
        for extra in [
            r#""tools": [{"name": "Bash"}, {"type": "web_search_20250305"}]"#,
            r#""\u0074ools": [{"type": "web_fetch_20250910"}]"#,
            r#""tools": [{"type": "code_execution"}], "tools": []"#,
            r#""mcp_servers": [{"url": "x"}]"#,
        ] {
            assert!(Anthropic.inspect(format!(r#"{{"model": "m", {extra}}}"#).as_bytes()).is_err(), "{extra}");
        }
        let facts = Anthropic.inspect(br#"{"model": "m", "stream": true, "tools": [{"name": "Bash"}]}"#);
        assert_eq!(
            facts,
            Ok(RequestFacts { model: "m".into(), streamed: true, has_tools: true, has_code_mode: false })
        );
    }

    #[test]
    fn a_source_at_a_url_is_refused_but_a_mention_of_one_is_not() {
        let block = json!({"type": "document", "source": {"type": "url", "url": "x"}});
        for (content, is_refused) in [
            (json!([block]), true),
            (json!([{"type": "tool_result", "content": [{"type": "text"}, block, {"type": "text"}]}]), true),
            (json!([{"type": "document", "source": {"type": "content", "content": [block]}}]), true),
            (json!([{"type": "tool_use", "input": block}]), false),
            (json!([{"type": "image", "source": {"type": "base64", "data": "url"}}, {"content": null}]), false),
            (json!([{"type": "search_result", "source": "url", "content": [1, -1, 0.5, true]}]), false),
            (json!(block.to_string()), false),
        ] {
            let body = json!({"model": "m", "messages": [{"role": "user", "content": content}]}).to_string();
            assert_eq!(Anthropic.inspect(body.as_bytes()).is_err(), is_refused, "{content}");
        }
    }

    #[test]
    fn a_scripted_turn_is_metered_the_same_however_it_is_cut() {
        let step: ScriptStep =
            serde_json::from_str(r#"{"text": "hi", "usage": {"cache_read_input_tokens": 1000}}"#).unwrap();
        for (streamed, size) in [(true, 1), (true, 7), (true, 9999), (false, 5)] {
            let request =
                RequestFacts { model: "claude-sonnet-5-6".into(), streamed, has_tools: true, has_code_mode: false };
            let mut meter = Anthropic.meter(streamed);
            Anthropic.play(&step, &request).chunks(size).for_each(|chunk| meter.feed(chunk));
            let reading = meter.reading();
            assert!(reading.complete);
            assert_eq!((reading.usage.prompt_tokens(), reading.usage.output_tokens), (1100, 20));
            assert!((reading.cost_usd.unwrap() - 0.0005).abs() < 1e-12);
        }
    }

    #[test]
    fn a_cut_stream_is_incomplete_and_an_error_in_it_is_a_fault() {
        let request = RequestFacts { model: "m".into(), streamed: true, has_tools: true, has_code_mode: false };
        for (step, is_fault) in
            [(r#"{"truncate": true}"#, false), (r#"{"stream_error": {"type": "overloaded_error"}}"#, true)]
        {
            let mut meter = Anthropic.meter(true);
            meter.feed(&Anthropic.play(&serde_json::from_str(step).unwrap(), &request));
            let reading = meter.reading();
            assert_eq!((reading.complete, reading.fault.is_some(), reading.usage.input_tokens), (false, is_fault, 100));
        }
    }

    #[test]
    fn a_ping_is_no_progress() {
        let mut meter = Anthropic.meter(true);
        let progress = ["message_start", "ping", "content_block_delta"].map(|kind| {
            meter.feed(format!(": comment\ndata: {}\n\n", json!({"type": kind})).as_bytes());
            meter.reading().progress
        });
        assert_eq!(progress, [1, 1, 2]);
    }
}
