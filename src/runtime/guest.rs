//! The guest's binary, and the reader of the frames that it sends.

use bytes::{Buf, BytesMut};

use crate::domain::wire::{self, Frame};

pub static BINARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/guest"));

/// Cuts a stream of bytes into frames.
#[derive(Default)]
pub struct Frames {
    buffer: BytesMut,
}

impl Frames {
    pub fn push(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    /// Returns the next whole frame, if it has arrived.
    pub fn pop(&mut self) -> std::io::Result<Option<Frame>> {
        let Some(header) = self.buffer.first_chunk() else { return Ok(None) };
        let (kind, number, length) = wire::decode_header(*header)?;
        let Some(payload) = self.buffer.get(wire::HEADER_BYTES..wire::HEADER_BYTES + length) else { return Ok(None) };
        let frame = Frame { kind, number, payload: payload.to_vec() };
        self.buffer.advance(wire::HEADER_BYTES + length);
        Ok(Some(frame))
    }
}
