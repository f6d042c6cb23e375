//! Splits a byte stream into lines of bounded length.

/// The most that is kept of one line. A longer line is cut, and marked.
const MAX_LINE_BYTES: usize = 8 << 20;

/// A line splitter that is fed one chunk at a time.
#[derive(Default)]
pub struct Lines {
    line: Vec<u8>,
    dropped: u64,
}

impl Lines {
    /// Returns the lines that `bytes` completes, without their newlines.
    pub fn push(&mut self, mut bytes: &[u8]) -> Vec<Vec<u8>> {
        let mut lines = Vec::new();
        while let Some(end) = memchr::memchr(b'\n', bytes) {
            self.keep(&bytes[..end]);
            lines.push(self.take());
            bytes = &bytes[end + 1..];
        }
        self.keep(bytes);
        lines
    }

    /// Takes the last line, if the stream ended without a newline.
    pub fn rest(&mut self) -> Option<Vec<u8>> {
        Some(self.take()).filter(|line| !line.is_empty())
    }

    fn keep(&mut self, bytes: &[u8]) {
        let kept = bytes.len().min(MAX_LINE_BYTES - self.line.len());
        self.line.extend_from_slice(&bytes[..kept]);
        self.dropped += (bytes.len() - kept) as u64;
    }

    fn take(&mut self) -> Vec<u8> {
        let mut line = std::mem::take(&mut self.line);
        if let dropped @ 1.. = std::mem::take(&mut self.dropped) {
            line.extend_from_slice(format!("[sandbox cut {dropped} bytes from this line]").as_bytes());
        }
        line
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_joined_across_chunks_and_a_long_one_is_cut() {
        let mut lines = Lines::default();
        assert_eq!(lines.push(b"a\nb"), [b"a"]);
        assert_eq!(lines.push(b"c\n"), [b"bc"]);
        assert!(lines.push(&vec![b'x'; MAX_LINE_BYTES + 5]).is_empty());
        assert!(lines.rest().unwrap().ends_with(b"x[sandbox cut 5 bytes from this line]"));
        assert_eq!(lines.rest(), None);
    }
}
