//! Refuses a request that would have the vendor reach the web. Codex sends none of its own, but it resumes a
//! conversation from a file that the agent can edit.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::domain::text;
use crate::protocol::RequestFacts;

#[derive(Deserialize)]
struct Request<'a> {
    model: String,
    #[serde(default)]
    stream: bool,
    tools: Option<Vec<Tool>>,
    #[serde(default, borrow)]
    input: Vec<Item<'a>>,
    /// A prompt that the vendor stores, which may bring tools with it.
    prompt: Option<IgnoredAny>,
}

/// An item of the conversation. In code mode, an item declares the tools.
#[derive(Deserialize)]
struct Item<'a> {
    tools: Option<Vec<Tool>>,
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    #[serde(borrow)]
    output: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Tool {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    name: String,
    execution: Option<String>,
    /// The tools within this one, if it is a namespace.
    #[serde(default)]
    tools: Vec<Tool>,
}

#[derive(Deserialize)]
struct Part<'a> {
    #[serde(borrow)]
    image_url: Option<Cow<'a, str>>,
    #[serde(borrow)]
    audio_url: Option<Cow<'a, str>>,
    #[serde(borrow)]
    file_url: Option<Cow<'a, str>>,
}

pub fn inspect(body: &[u8]) -> Result<RequestFacts, String> {
    let request: Request = serde_json::from_slice(body).map_err(malformed)?;
    if !request.stream || request.prompt.is_some() {
        return Err("it asks for a stored prompt, or for no stream".into());
    }
    let declared = request.input.iter().flat_map(|item| &item.tools).chain(&request.tools);
    let mut tools: Vec<&Tool> = declared.flatten().collect();
    let (has_tools, mut has_code_mode) = (!tools.is_empty(), false);
    while let Some(tool) = tools.pop() {
        match (tool.kind.as_str(), tool.execution.as_deref()) {
            ("function" | "custom" | "namespace", _) | ("tool_search", Some("client")) => tools.extend(&tool.tools),
            (hosted, _) => return Err(format!("it asks for the hosted tool {}", text::one_line(hosted, 60))),
        }
        has_code_mode |= tool.kind == "custom" && tool.name == "exec";
    }
    for content in request.input.iter().flat_map(|item| [item.content, item.output]).flatten() {
        let parts = parts(content.get()).map_err(malformed)?.into_iter();
        let mut sources = parts.flat_map(|part| [part.image_url, part.audio_url, part.file_url]).flatten();
        if sources.any(|source| !source.starts_with("data:")) {
            return Err("it asks the vendor to fetch a URL".into());
        }
    }
    Ok(RequestFacts { model: request.model, streamed: true, has_tools, has_code_mode })
}

fn parts(content: &str) -> serde_json::Result<Vec<Part<'_>>> {
    match content.bytes().next() {
        Some(b'[') => serde_json::from_str(content),
        Some(b'{') => serde_json::from_str(content).map(|part| vec![part]),
        _ => Ok(Vec::new()),
    }
}

fn malformed(error: serde_json::Error) -> String {
    format!("it is no model request: {}", text::one_line(&error.to_string(), 200))
}

#[cfg(test)]
mod tests {
    fn passes(fields: &str) -> bool {
        super::inspect(format!(r#"{{"model": "m", "stream": true, {fields}}}"#).as_bytes()).is_ok()
    }

    #[test]
    fn hosted_tools_and_sources_at_a_url_are_refused_wherever_they_are() {
        for fields in [
            r#""tools": [{"type": "web_search"}]"#,
            r#""tools": [{"type": "mcp"}], "tools": []"#,
            r#""input": [{"tools": [{"type": "namespace", "tools": [{"type": "image_generation"}]}]}]"#,
            r#""input": [{"content": [{"type": "input_image", "image_url": "https://example.invalid"}]}]"#,
            r#""input": [{"output": [{"type": "input_file", "file_url": "x"}]}]"#,
            r#""prompt": {"id": "x"}"#,
        ] {
            assert!(!passes(fields), "{fields}");
        }
        for fields in [
            r#""tools": [{"type": "function"}, {"type": "tool_search", "execution": "client"}]"#,
            r#""input": [{"content": [{"image_url": "data:image/png;base64,"}]}, {"content": null}]"#,
            r#""input": [{"output": "[{\"file_url\": \"x\"}]"}]"#,
        ] {
            assert!(passes(fields), "{fields}");
        }
    }
}
