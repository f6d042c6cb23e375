//! What an agent does, in one form for every CLI.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::text;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Step {
    Text {
        text: String,
    },
    Thinking {
        text: String,
    },
    ToolCall {
        id: String,
        name: String,
        input: Value,
    },
    ToolResult {
        id: String,
        text: String,
        is_error: bool,
    },
    /// A message from the user. Only the host records one, and no CLI's output becomes one.
    Hint {
        text: String,
    },
}

impl Step {
    /// The most characters that a step keeps of one text. `agent.log` has the rest.
    pub const MAX_TEXT: usize = 16_000;

    /// Returns the step with every text cut to [`Step::MAX_TEXT`].
    pub fn bounded(mut self) -> Self {
        match &mut self {
            Self::Text { text } | Self::Thinking { text } | Self::Hint { text } | Self::ToolResult { text, .. } => {
                cut(text)
            }
            Self::ToolCall { input, .. } => {
                for field in input.as_object_mut().into_iter().flat_map(|fields| fields.values_mut()) {
                    if let Value::String(text) = field {
                        cut(text);
                    }
                }
                let whole = input.to_string();
                if whole.len() > 16 * Self::MAX_TEXT {
                    *input = text::head(&whole, Self::MAX_TEXT).into();
                }
            }
        }
        self
    }

    /// Returns the one-word label under which the step is shown.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Text { .. } => "text",
            Self::Thinking { .. } => "thinking",
            Self::Hint { .. } => "hint",
            Self::ToolCall { .. } => "call",
            Self::ToolResult { is_error: false, .. } => "result",
            Self::ToolResult { is_error: true, .. } => "error",
        }
    }

    /// Returns the whole step as text. A call's string arguments are not quoted, since code is unreadable as JSON.
    pub fn words(&self) -> String {
        let (name, input) = match self {
            Self::Text { text } | Self::Thinking { text } | Self::Hint { text } | Self::ToolResult { text, .. } => {
                return text.clone();
            }
            Self::ToolCall { name, input, .. } => (name, input),
        };
        let Some(fields) = input.as_object() else { return format!("{name} {input}") };
        let field = |(key, value): (&String, &Value)| {
            format!("\n{key}: {}", value.as_str().map_or_else(|| value.to_string(), str::to_owned))
        };
        let mut fields: Vec<_> = fields.iter().map(field).collect();
        fields.sort_by_key(String::len);
        format!("{name}{}", fields.concat())
    }

    /// Returns one line that says what the step does: `Bash: python bench.py`.
    pub fn action(&self, limit: usize) -> String {
        match self {
            Self::Text { text } | Self::Thinking { text } | Self::Hint { text } | Self::ToolResult { text, .. } => {
                text::one_line(text, limit)
            }
            Self::ToolCall { name, input, .. } => {
                let subject =
                    ["command", "cmd", "pattern", "file_path", "path"].iter().find_map(|key| input[key].as_str());
                let subject = subject.map_or_else(|| input.to_string(), str::to_owned);
                format!("{}: {}", text::one_line(name, 60), text::one_line(&subject, limit))
            }
        }
    }
}

fn cut(text: &mut String) {
    if text.len() > Step::MAX_TEXT {
        *text = text::head(text, Step::MAX_TEXT);
    }
}
