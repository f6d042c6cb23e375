//! Runs on the host, and removes the containers that a killed runner had created but not yet started. A started
//! container needs no help: its PID 1 exits when the runner's stream ends.

use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::thread;
use std::time::Duration;

/// Reads `+NAME` and `-NAME` lines until the runner has gone.
pub fn run(socket: &Path) {
    let mut names = BTreeSet::new();
    for line in io::stdin().lines().map_while(Result::ok) {
        match line.split_at_checked(1) {
            Some(("+", name)) => names.insert(name.to_owned()),
            Some((_, name)) => names.remove(name),
            None => continue,
        };
    }
    // The engine may still be creating a container that the runner asked for.
    for pause in [0, 200, 800, 2000, 7000] {
        if !names.is_empty() {
            thread::sleep(Duration::from_millis(pause));
            names.retain(|name| !remove(socket, name).unwrap_or(false));
        }
    }
}

fn remove(socket: &Path, name: &str) -> io::Result<bool> {
    let mut engine = UnixStream::connect(socket)?;
    engine.set_read_timeout(Some(Duration::from_secs(30)))?;
    engine.write_all(format!("DELETE /containers/{name}?force=1&v=1 HTTP/1.0\r\nHost: engine\r\n\r\n").as_bytes())?;
    let mut status_line = [0; 12];
    engine.read_exact(&mut status_line)?;
    Ok(status_line.ends_with(b"204"))
}
