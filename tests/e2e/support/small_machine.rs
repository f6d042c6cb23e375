//! A proxy for the engine, through which the machine seems to have 400 MB of memory.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Command;

use super::{Finished, Running, Scene, engine_endpoint};

const KEY: &[u8] = b"\"MemTotal\":";

/// Runs `command` against the real engine, whose report of its memory is lowered on the way.
pub fn on_a_small_machine(scene: &Scene, mut command: Command) -> Finished {
    let (path, endpoint) = (scene.path("small.sock"), engine_endpoint());
    let listener = UnixListener::bind(&path).unwrap();
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let engine = UnixStream::connect(endpoint.strip_prefix("unix://").unwrap()).unwrap();
            for (from, to) in [(&client, &engine), (&engine, &client)] {
                let (from, to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                std::thread::spawn(move || forward(from, to));
            }
        }
    });
    command.env("DOCKER_HOST", format!("unix://{}", path.display())).env_remove("DOCKER_CONTEXT");
    Running::start(command).finish()
}

fn forward(mut from: UnixStream, mut to: UnixStream) {
    let mut buffer = vec![0; 1 << 16];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        let bytes = &mut buffer[..length];
        if let Some(at) = bytes.windows(KEY.len()).position(|window| window == KEY) {
            let number = &mut bytes[at + KEY.len()..];
            let width = number.iter().take_while(|byte| byte.is_ascii_digit()).count();
            number[..width].copy_from_slice(format!("{:width$}", 400_000_000).as_bytes());
        }
        if to.write_all(bytes).is_err() {
            break;
        }
    }
    // The other side may have closed already.
    to.shutdown(Shutdown::Write).ok();
}
