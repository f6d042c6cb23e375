//! The host's side of the guest program: its bytes, its commands, and its frames.

use bytes::{Buf, BytesMut};

use crate::domain::wire::{self, Frame, Kind};

pub static BINARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/guest"));

/// A program for the guest to start. It travels on standard input, so the engine never sees it.
#[derive(Clone, Default)]
pub struct Program {
    pub argv: Vec<String>,
    /// A later entry beats an earlier one.
    pub env: Vec<(String, String)>,
    /// The image's variables that begin with one of these are dropped.
    pub unset: Vec<&'static str>,
    pub directory: String,
}

impl Program {
    /// The frames that describe it and start it. `verdict_fd` matters only under the supervisor.
    pub fn encode(&self, out: &mut Vec<u8>, verdict_fd: u32) {
        for word in &self.argv {
            wire::encode(out, Kind::Argument, 0, word.as_bytes());
        }
        for prefix in &self.unset {
            wire::encode(out, Kind::Unset, 0, prefix.as_bytes());
        }
        for (name, value) in &self.env {
            wire::encode(out, Kind::Variable, 0, format!("{name}={value}").as_bytes());
        }
        wire::encode(out, Kind::Directory, 0, self.directory.as_bytes());
        wire::encode(out, Kind::Start, verdict_fd, &[]);
    }

    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.env.push((name.to_owned(), value.to_string()));
    }

    /// A uid with no passwd entry needs all three, or Python's `getpass` raises.
    pub fn set_user(&mut self, name: &str, home: &str) {
        self.set("HOME", home);
        self.set("USER", name);
        self.set("LOGNAME", name);
    }
}

/// Cuts a stream of bytes into frames.
#[derive(Default)]
pub struct Frames {
    buffer: BytesMut,
}

impl Frames {
    pub fn push(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    /// The next whole frame, if it has arrived.
    pub fn pop(&mut self) -> std::io::Result<Option<Frame>> {
        let Some(header) = self.buffer.first_chunk() else { return Ok(None) };
        let (kind, number, length) = wire::decode_header(*header)?;
        let Some(payload) = self.buffer.get(wire::HEADER..wire::HEADER + length) else { return Ok(None) };
        let frame = Frame { kind, number, payload: payload.to_vec() };
        self.buffer.advance(wire::HEADER + length);
        Ok(Some(frame))
    }
}
