//! The file of `--script`: what a scripted model answers, one step for each request.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::domain::units;

/// A scripted model.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Script {
    steps: Steps,
    /// Alternative steps. The first case that matches a request is played in place of `steps`.
    #[serde(default)]
    cases: Vec<Case>,
    /// The headers that are sent with every step.
    #[serde(default)]
    headers: Headers,
    /// A key that is accepted and ignored, since steps are always played in sequence.
    #[serde(default, rename = "sequential")]
    _sequential: bool,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    when: Phrases,
    steps: Steps,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(untagged, expecting = "a text, or a list of texts")]
enum Phrases {
    One(String),
    All(Vec<String>),
}

impl Phrases {
    fn are_in(&self, request: &Value) -> bool {
        match self {
            Self::One(phrase) => holds(request, phrase),
            Self::All(phrases) => phrases.iter().all(|phrase| holds(request, phrase)),
        }
    }
}

/// Whether any string within `value` contains `phrase`.
fn holds(value: &Value, phrase: &str) -> bool {
    match value {
        Value::String(text) => text.contains(phrase),
        Value::Array(items) => items.iter().any(|item| holds(item, phrase)),
        Value::Object(fields) => fields.values().any(|field| holds(field, phrase)),
        _ => false,
    }
}

/// A turn of the model or, with `status`, a plain reply.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ScriptStep {
    pub(super) thinking: Option<String>,
    pub(super) text: Option<String>,
    pub(super) tools: Vec<ToolUse>,
    /// Token counts that override the defaults.
    pub(super) usage: Map<String, Value>,
    /// The model to answer as, whichever was asked for.
    pub(super) model: Option<String>,
    pub(super) stop_reason: Option<String>,
    /// An error with which to end the stream.
    pub(super) stream_error: Option<Value>,
    /// Whether to end the stream before the response is complete.
    pub(super) truncate: bool,
    status: Option<HttpStatus>,
    body: Option<Value>,
    headers: Headers,
    delay: Option<Delay>,
    /// The number of requests for which this step is played.
    times: Option<NonZeroU32>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ToolUse {
    pub name: String,
    pub input: Value,
}

impl Script {
    /// Returns the step for a request that follows `played` others. The last step repeats.
    pub fn step(&self, played: u64, body: &[u8]) -> &ScriptStep {
        let request = (!self.cases.is_empty()).then(|| serde_json::from_slice(body).ok()).flatten().unwrap_or_default();
        let steps = self.cases.iter().find(|case| case.when.are_in(&request)).map_or(&self.steps, |case| &case.steps);
        let mut end = 0;
        let reaches = |step: &&ScriptStep| {
            end += u64::from(step.times.map_or(1, NonZeroU32::get));
            played < end
        };
        steps.earlier.iter().find(reaches).unwrap_or(&steps.last)
    }

    pub fn headers(&self, step: &ScriptStep) -> HeaderMap {
        let mut headers = self.headers.0.clone();
        headers.extend(step.headers.0.clone());
        headers
    }
}

impl ScriptStep {
    pub fn delay(&self) -> Option<Duration> {
        self.delay.and_then(|delay| delay.0)
    }

    /// Returns the status and body, if this step is a plain reply.
    pub fn reply(&self) -> Option<(StatusCode, String)> {
        Some((self.status?.0, self.body.as_ref().map_or_else(|| "{}".to_owned(), Value::to_string)))
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "Vec<ScriptStep>")]
struct Steps {
    earlier: Vec<ScriptStep>,
    last: ScriptStep,
}

impl TryFrom<Vec<ScriptStep>> for Steps {
    type Error = &'static str;

    fn try_from(mut earlier: Vec<ScriptStep>) -> Result<Self, Self::Error> {
        let last = earlier.pop().ok_or("`steps` is empty; give at least one, such as {\"text\": \"Done.\"}")?;
        Ok(Self { earlier, last })
    }
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "u16")]
struct HttpStatus(StatusCode);

impl TryFrom<u16> for HttpStatus {
    type Error = String;

    fn try_from(number: u16) -> Result<Self, String> {
        let status = StatusCode::from_u16(number).ok().filter(|_| (200..600).contains(&number));
        status.map(Self).ok_or_else(|| format!("{number} is not an HTTP status from 200 to 599"))
    }
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
struct Delay(Option<Duration>);

impl TryFrom<f64> for Delay {
    type Error = &'static str;

    fn try_from(seconds: f64) -> Result<Self, Self::Error> {
        match units::duration_of(seconds) {
            None if !(0.0..1.0).contains(&seconds) => Err("`delay` is a number of seconds, 0 or more"),
            delay => Ok(Self(delay)),
        }
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(try_from = "BTreeMap<String, Value>")]
struct Headers(HeaderMap);

impl TryFrom<BTreeMap<String, Value>> for Headers {
    type Error = String;

    fn try_from(written: BTreeMap<String, Value>) -> Result<Self, String> {
        let mut headers = HeaderMap::new();
        for (name, value) in written {
            let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            let pair = HeaderName::try_from(&name).ok().zip(HeaderValue::try_from(value).ok());
            pair.and_then(|(name, value)| headers.try_insert(name, value).ok())
                .ok_or_else(|| format!("{name:?} with its value cannot be an HTTP header"))?;
        }
        Ok(Self(headers))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_are_played_so_many_times_and_the_last_repeats() {
        let text = r#"{"steps": [{"text": "a"}, {"text": "b", "times": 2}, {"text": "c"}]}"#;
        let script: Script = serde_json::from_str(text).unwrap();
        let played: String = (0..6).filter_map(|played| script.step(played, b"{}").text.clone()).collect();
        assert_eq!(played, "abbccc");
    }

    #[test]
    fn the_first_case_whose_phrases_are_all_in_the_request_is_played() {
        let text = r#"{"steps": [{"text": "none"}], "cases": [
            {"when": ["say \"é\"", "twice"], "steps": [{"text": "both"}]},
            {"when": "twice", "steps": [{"text": "first"}, {"text": "second"}]}]}"#;
        let script: Script = serde_json::from_str(text).unwrap();
        for (played, body, expected) in [
            (0, r#"{"a": [{"b": "now say \"\u00e9\""}, "twice"]}"#, "both"),
            (1, r#"{"a": "twice"}"#, "second"),
            (0, r#"{"twice": "say \"é\""}"#, "none"),
        ] {
            assert_eq!(script.step(played, body.as_bytes()).text.as_deref(), Some(expected));
        }
    }

    #[test]
    fn a_script_that_cannot_be_played_is_refused() {
        for steps in
            ["[]", r#"[{"status": 99}]"#, r#"[{"delay": -1}]"#, r#"[{"headers": {"a b": 1}}]"#, r#"[{"txt": ""}]"#]
        {
            assert!(serde_json::from_str::<Script>(&format!(r#"{{"steps": {steps}}}"#)).is_err(), "{steps}");
        }
    }
}
