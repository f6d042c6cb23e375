//! Server-sent events, as far as the vendors use them: one line of JSON each.

use serde_json::Value;

/// The longest line that is parsed. A longer one holds content, which no meter reads.
const MAX_LINE: usize = 4 << 20;

/// An event parser that is fed one chunk at a time.
#[derive(Default)]
pub struct Reader {
    line: Vec<u8>,
    overlong: bool,
}

impl Reader {
    /// Calls `each` with the data of every line that `bytes` completes.
    pub fn feed(&mut self, bytes: &[u8], mut each: impl FnMut(&[u8])) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.overlong |= self.line.len() + piece.len() > MAX_LINE;
            if !self.overlong {
                self.line.extend_from_slice(piece);
            }
            if piece.ends_with(b"\n") {
                if let Some(data) = self.line.strip_prefix(b"data:").filter(|_| !self.overlong) {
                    each(data.trim_ascii());
                }
                self.line.clear();
                self.overlong = false;
            }
        }
    }
}

/// Formats events as a stream, naming each after its `type` field.
pub fn write(events: &[Value]) -> String {
    events
        .iter()
        .map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or_default()))
        .collect()
}
