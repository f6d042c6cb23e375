//! `sandbox-run`, by which a scorer runs a program as the solution's user.
//!
//! No process of a container may change its uid. So the client, which runs as the scorer, sends its streams and command
//! line to the solution's supervisor, and that has a handler start the program. The guest's binary cannot be read, so
//! the solution can trace neither of the two.

pub mod client;
mod folders;
pub mod handler;
mod links;
pub mod server;
mod settings;

use std::io::{self, Write};
use std::os::unix::net::UnixStream;

use crate::wire::{self, Kind};

fn send(mut socket: &UnixStream, kind: Kind, number: u32, payload: &[u8]) -> io::Result<()> {
    let mut frame = Vec::new();
    wire::encode(&mut frame, kind, number, payload);
    socket.write_all(&frame)
}
