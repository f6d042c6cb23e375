//! The guest's end of its stream to the host: standard input and output, unbuffered.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, RawFd};

use crate::wire::{self, Frame, Kind};

pub struct Host {
    input: File,
    output: File,
}

impl Host {
    pub fn new() -> io::Result<Self> {
        let input = io::stdin().as_fd().try_clone_to_owned()?.into();
        let output = io::stdout().as_fd().try_clone_to_owned()?.into();
        Ok(Self { input, output })
    }

    pub fn input_fd(&self) -> RawFd {
        self.input.as_raw_fd()
    }

    /// Reads the next frame, or returns `None` once the host has closed the stream.
    pub fn receive(&mut self) -> io::Result<Option<Frame>> {
        wire::read(&mut self.input)
    }

    pub fn send(&mut self, kind: Kind, number: u32, payload: &[u8]) -> io::Result<()> {
        let mut frame = Vec::with_capacity(wire::HEADER_BYTES + payload.len());
        wire::encode(&mut frame, kind, number, payload);
        self.send_frames(&frame)
    }

    pub fn send_frames(&mut self, frames: &[u8]) -> io::Result<()> {
        self.output.write_all(frames)
    }
}
