//! Server-sent events, as far as the vendors use them: one line of JSON each.

use serde_json::Value;

/// A longer line is content, which no meter reads.
const MAX_LINE: usize = 4 << 20;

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

/// Each event is named for its `type`.
pub fn write(events: &[Value]) -> String {
    events
        .iter()
        .map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or_default()))
        .collect()
}
