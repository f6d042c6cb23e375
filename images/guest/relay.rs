//! Runs as PID 1, carries loopback connections to the host over the attach stream, and exits when that stream ends.
//!
//! It has one thread, so it keeps working when the agent has used up the container's pids.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use crate::freeze::{self, FreezeMeter};
use crate::host::Host;
use crate::sys::{self, PollFd, READABLE, WRITABLE};
use crate::wire::{self, Frame, Kind};
use crate::{peer, procfs};

/// The most connections that one uid may have open, which bounds the host's memory. Further ones are closed at once.
const MAX_CONNECTIONS_PER_UID: usize = 64;
/// The bytes that a connection may send with no answer before it counts as an upload.
const UPLOAD_BYTES: usize = 1 << 20;
/// The bytes that an upload may have in flight. It is small, because every other request queues behind them.
const UPLOAD_WINDOW: usize = 32 << 10;

struct Connection {
    socket: TcpStream,
    uid: u32,
    /// The bytes that the host will still take.
    credit: usize,
    /// The bytes sent since the host last sent any.
    unanswered: usize,
    /// The bytes from the host that the socket has not yet taken.
    pending: Vec<u8>,
    client_finished: bool,
    host_finished: bool,
}

struct Relay {
    host: Host,
    connections: BTreeMap<u32, Connection>,
    last_id: u32,
    buffer: Vec<u8>,
}

/// With `silence`, it also ends once the host has sent nothing for so long, since a lost network closes no stream.
pub fn run(ports: &[u16], silence: Option<Duration>) -> io::Result<()> {
    sys::reap_automatically();
    let listeners = ports.iter().map(|port| listen(*port)).collect::<io::Result<Vec<_>>>()?;
    let mut relay = Relay { host: Host::new()?, connections: BTreeMap::new(), last_id: 0, buffer: vec![0; 64 << 10] };
    relay.host.send(Kind::Ready, 0, &[])?;
    let (mut meter, mut heard_at) = (FreezeMeter::new(), Instant::now());
    loop {
        let ids: Vec<u32> = relay.connections.keys().copied().collect();
        let mut fds = vec![PollFd::new(relay.host.input_fd(), READABLE)];
        fds.extend(listeners.iter().map(|listener| PollFd::new(listener.as_raw_fd(), READABLE)));
        fds.extend(relay.connections.values().map(Connection::poll_fd));
        let began = Instant::now();
        sys::poll(&mut fds, Some(freeze::LONGEST_WAIT))?;
        if let Some(frozen) = meter.after_wait(began.elapsed()) {
            relay.host.send(Kind::Thawed, frozen.as_millis().try_into().unwrap_or(u32::MAX), &[])?;
        }

        let mut ready = fds.iter().map(|fd| fd.revents != 0);
        if ready.next() == Some(true) {
            // The stream may be cut within a frame, and that is no failure of anything in the container.
            let Ok(Some(frame)) = relay.host.receive() else { return Ok(()) };
            heard_at = Instant::now();
            relay.handle(frame)?;
        } else if silence.is_some_and(|limit| heard_at.elapsed() > limit) {
            return Ok(());
        }
        for (listener, _) in listeners.iter().zip(&mut ready).filter(|(_, ready)| *ready) {
            relay.accept(listener)?;
        }
        for (id, _) in ids.into_iter().zip(ready).filter(|(_, ready)| *ready) {
            relay.transfer(id)?;
        }
    }
}

fn listen(port: u16) -> io::Result<TcpListener> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .map_err(|error| io::Error::other(format!("cannot listen on port {port}: {error}")))?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

impl Relay {
    fn accept(&mut self, listener: &TcpListener) -> io::Result<()> {
        let Ok((socket, _)) = listener.accept() else { return Ok(()) };
        let uid = peer::uid(&socket);
        let open = self.connections.values().filter(|connection| connection.uid == uid).count();
        if open >= MAX_CONNECTIONS_PER_UID || socket.set_nonblocking(true).and(socket.set_nodelay(true)).is_err() {
            return Ok(());
        }
        self.last_id = self.last_id.wrapping_add(1);
        self.connections.insert(self.last_id, Connection::new(socket, uid));
        self.host.send(Kind::Open, self.last_id, &wire::pack(&[listener.local_addr()?.port().into(), uid]))
    }

    fn handle(&mut self, frame: Frame) -> io::Result<()> {
        let id = frame.number;
        if frame.kind == Kind::ProcessStats {
            let [kills, refusals] = procfs::limit_events();
            let (may_exist, running, cpu_ticks) = procfs::count_processes(id);
            let free = sys::free_bytes().ok().and_then(|bytes| (bytes >> 20).try_into().ok()).unwrap_or(u32::MAX);
            let answer = wire::pack(&[kills, refusals, may_exist.into(), running, cpu_ticks, free]);
            return self.host.send(Kind::ProcessStats, id, &answer);
        }
        let Some(connection) = self.connections.get_mut(&id) else { return Ok(()) };
        match frame.kind {
            Kind::Data => {
                connection.pending.extend(frame.payload);
                connection.unanswered = 0;
            }
            Kind::Credit => connection.credit += frame.numbers::<1>()[0] as usize,
            Kind::Finish => connection.host_finished = true,
            _ => {}
        }
        self.transfer(id)
    }

    /// Moves the bytes of one connection that can be moved without blocking, each way.
    fn transfer(&mut self, id: u32) -> io::Result<()> {
        let Some(connection) = self.connections.get_mut(&id) else { return Ok(()) };
        let moved = connection.write().and_then(|written| Ok((written, connection.read(&mut self.buffer)?)));
        let Ok((written, read)) = moved else {
            self.connections.remove(&id);
            return self.host.send(Kind::Reset, id, &[]);
        };
        if written > 0 {
            self.host.send(Kind::Credit, id, &wire::pack(&[written as u32]))?;
        }
        match read {
            Some(0) => self.host.send(Kind::Finish, id, &[])?,
            Some(count) => self.host.send(Kind::Data, id, &self.buffer[..count])?,
            None => {}
        }
        if connection.client_finished && connection.host_finished && connection.pending.is_empty() {
            self.connections.remove(&id);
        }
        Ok(())
    }
}

impl Connection {
    fn new(socket: TcpStream, uid: u32) -> Self {
        Self {
            socket,
            uid,
            credit: wire::WINDOW as usize,
            unanswered: 0,
            pending: Vec::new(),
            client_finished: false,
            host_finished: false,
        }
    }

    /// Returns how many bytes may be sent to the host now.
    fn sendable_bytes(&self) -> usize {
        let withheld = if self.unanswered > UPLOAD_BYTES { wire::WINDOW as usize - UPLOAD_WINDOW } else { 0 };
        self.credit.saturating_sub(withheld)
    }

    fn may_read(&self) -> bool {
        !self.client_finished && self.sendable_bytes() > 0
    }

    fn poll_fd(&self) -> PollFd {
        let read = if self.may_read() { READABLE } else { 0 };
        let write = if self.pending.is_empty() { 0 } else { WRITABLE };
        PollFd::new(self.socket.as_raw_fd(), read | write)
    }

    /// Writes pending bytes to the client, and returns how many it took.
    fn write(&mut self) -> io::Result<usize> {
        let written = if self.pending.is_empty() { None } else { unless_blocked(self.socket.write(&self.pending))? };
        self.pending.drain(..written.unwrap_or(0));
        if self.host_finished && self.pending.is_empty() {
            // This fails only if the client has gone, which the next read reports.
            let _ = self.socket.shutdown(Shutdown::Write);
        }
        Ok(written.unwrap_or(0))
    }

    /// Reads from the client as far as credit allows. Returns `Some(0)`, once, when the client has finished.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<Option<usize>> {
        if !self.may_read() {
            return Ok(None);
        }
        let limit = self.sendable_bytes().min(buffer.len());
        let read = unless_blocked(self.socket.read(&mut buffer[..limit]))?;
        self.credit -= read.unwrap_or(0);
        self.unanswered += read.unwrap_or(0);
        self.client_finished = read == Some(0);
        Ok(read)
    }
}

fn unless_blocked(result: io::Result<usize>) -> io::Result<Option<usize>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(None),
        other => other.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns a client, and the relay's end of its connection. Both block.
    fn connect() -> (TcpStream, Connection) {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        (client, Connection::new(listener.accept().unwrap().0, 0))
    }

    #[test]
    fn reading_stops_when_credit_runs_out_and_reports_the_end_once() {
        let (mut client, mut connection) = connect();
        client.write_all(b"abc").unwrap();
        drop(client);
        let mut buffer = [0; 16];
        connection.credit = 2;
        assert_eq!([(); 2].map(|()| connection.read(&mut buffer).unwrap()), [Some(2), None]);
        connection.credit = 100;
        assert_eq!([(); 3].map(|()| connection.read(&mut buffer).unwrap()), [Some(1), Some(0), None]);
    }

    #[test]
    fn an_upload_gets_a_smaller_window() {
        let (_client, mut connection) = connect();
        assert_eq!(connection.sendable_bytes(), wire::WINDOW as usize);
        connection.unanswered = UPLOAD_BYTES + 1;
        assert_eq!(connection.sendable_bytes(), UPLOAD_WINDOW);
    }

    #[test]
    fn the_client_gets_every_pending_byte_before_the_end() {
        let (mut client, mut connection) = connect();
        connection.pending = b"answer".into();
        connection.host_finished = true;
        assert_eq!(connection.write().unwrap(), 6);
        assert_eq!(io::read_to_string(&mut client).unwrap(), "answer");
    }
}
