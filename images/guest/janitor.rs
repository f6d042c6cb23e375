//! Runs on the host, and looks after the runner's containers when the runner cannot.
//!
//! While the runner is stopped, as by Ctrl-Z, it pauses them, so that no agent works off the clock. When the runner is
//! killed, it removes those that had not started or are paused, and then their networks and volumes. Any other container
//! ends by itself, with the runner's stream.

use std::collections::BTreeSet;
use std::io::{self, BufRead, Read, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::parent_id;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use crate::procfs;

const POLL: Duration = Duration::from_millis(250);
/// The runner's calls fail while its containers are paused, so its return is looked for more often.
const POLL_WHILE_PAUSED: Duration = Duration::from_millis(20);

pub fn run(socket: &Path) {
    let mut names = follow_runner(socket);
    // The engine may still be creating a container that the runner asked for.
    for pause in [0, 200, 800, 2000, 7000] {
        if !names.is_empty() {
            thread::sleep(Duration::from_millis(pause));
            names.retain(|name| {
                !is_container(name) || !succeeds(socket, &format!("DELETE /containers/{name}?force=1&v=1"))
            });
            names.retain(|name| is_container(name) || !succeeds(socket, &format!("DELETE /{name}")));
        }
    }
}

/// Whether a registered name is a container's. A network or a volume is registered by its path, as `networks/NAME`.
fn is_container(name: &str) -> bool {
    !name.contains('/')
}

/// Pauses and unpauses containers until the runner closes our input, and returns those that it left registered.
fn follow_runner(socket: &Path) -> BTreeSet<String> {
    let (sender, lines) = mpsc::channel();
    thread::spawn(move || io::stdin().lock().lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
    let runner = parent_id();
    let (mut names, mut paused) = (BTreeSet::new(), BTreeSet::new());
    let mut was_stopped = false;
    loop {
        match lines.recv_timeout(if paused.is_empty() { POLL } else { POLL_WHILE_PAUSED }) {
            Ok(line) => register(&mut names, &line),
            Err(RecvTimeoutError::Disconnected) => return names,
            Err(RecvTimeoutError::Timeout) => {}
        }
        let is_stopped = procfs::is_stopped(runner);
        if !is_stopped {
            for name in std::mem::take(&mut paused) {
                succeeds(socket, &format!("POST /containers/{name}/unpause"));
            }
        } else if was_stopped {
            let unpaused: Vec<String> = names.difference(&paused).filter(|name| is_container(name)).cloned().collect();
            for name in unpaused.into_iter().take_while(|_| procfs::is_stopped(runner)) {
                if pause(socket, &name) {
                    paused.insert(name);
                }
            }
            // One that cannot be paused is not asked about many times a second.
            if paused.len() < names.len() {
                thread::sleep(POLL);
            }
        }
        was_stopped = is_stopped;
    }
}

/// Applies a line of the runner's: `+NAME` adds a container, and `-NAME` withdraws it.
fn register(names: &mut BTreeSet<String>, line: &str) {
    match line.split_at_checked(1) {
        Some(("+", name)) => names.insert(name.to_owned()),
        Some((_, name)) => names.remove(name),
        None => false,
    };
}

/// Pauses a container, unless a process is being started in it. Freezing that start can deadlock the engine.
fn pause(socket: &Path, name: &str) -> bool {
    let processes = request(socket, &format!("GET /containers/{name}/top")).unwrap_or_default();
    !processes.contains("runc init") && succeeds(socket, &format!("POST /containers/{name}/pause"))
}

fn succeeds(socket: &Path, line: &str) -> bool {
    request(socket, line).is_ok_and(|response| response.split(' ').nth(1) == Some("204"))
}

/// Sends the engine a request that has no body, and returns its whole response.
fn request(socket: &Path, line: &str) -> io::Result<String> {
    let mut engine = UnixStream::connect(socket)?;
    engine.set_read_timeout(Some(Duration::from_secs(30)))?;
    engine.write_all(format!("{line} HTTP/1.0\r\nHost: engine\r\nContent-Length: 0\r\n\r\n").as_bytes())?;
    let mut response = Vec::new();
    engine.take(1 << 20).read_to_end(&mut response)?;
    Ok(String::from_utf8_lossy(&response).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_containers_that_were_not_withdrawn_stay_registered() {
        let mut names = BTreeSet::new();
        "+a\n+b\n\n-a\n-c\n".lines().for_each(|line| register(&mut names, line));
        assert_eq!(names, BTreeSet::from(["b".to_owned()]));
    }
}
