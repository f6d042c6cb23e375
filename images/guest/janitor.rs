//! Runs on the host, and removes the containers that a killed runner had created but not yet started. A started
//! container needs no help: its PID 1 exits when the runner's stream ends.

use std::collections::BTreeSet;
use std::io::{self, BufRead, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::thread;
use std::time::Duration;

/// Waits for the runner to close our input, and then removes the containers that it left registered.
pub fn run(socket: &Path) {
    let mut names = registered_names(io::stdin().lock());
    // The engine may still be creating a container that the runner asked for.
    for pause in [0, 200, 800, 2000, 7000] {
        if !names.is_empty() {
            thread::sleep(Duration::from_millis(pause));
            names.retain(|name| !remove(socket, name).unwrap_or(false));
        }
    }
}

/// Reads `+NAME` and `-NAME` lines to their end, and returns the names that were added and not removed.
fn registered_names(input: impl BufRead) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for line in input.lines().map_while(Result::ok) {
        match line.split_at_checked(1) {
            Some(("+", name)) => names.insert(name.to_owned()),
            Some((_, name)) => names.remove(name),
            None => continue,
        };
    }
    names
}

/// Asks the engine to remove a container, and returns whether it did.
fn remove(socket: &Path, name: &str) -> io::Result<bool> {
    let mut engine = UnixStream::connect(socket)?;
    engine.set_read_timeout(Some(Duration::from_secs(30)))?;
    engine.write_all(format!("DELETE /containers/{name}?force=1&v=1 HTTP/1.0\r\nHost: engine\r\n\r\n").as_bytes())?;
    let mut status_line = [0; 12];
    engine.read_exact(&mut status_line)?;
    Ok(status_line.ends_with(b"204"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_containers_that_were_not_withdrawn_stay_registered() {
        assert_eq!(registered_names(&b"+a\n+b\n\n-a\n-c\n"[..]), BTreeSet::from(["b".to_owned()]));
    }
}
