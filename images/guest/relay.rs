//! PID 1: carries loopback connections to the host over the attach stream, and ends the container when that ends.
//!
//! It has one thread, so it keeps working when the agent has used up the container's pids.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::os::fd::AsRawFd;

use crate::frames::Host;
use crate::sys::{self, READABLE, WRITABLE, Watch};
use crate::wire::{self, Frame, Kind};
use crate::{census, peer};

/// Bounds the host's memory. Connections past it are closed at once.
const MAX_CONNECTIONS_PER_UID: usize = 64;
/// A connection that has sent this much with no answer is an upload.
const UPLOAD_BYTES: usize = 1 << 20;
/// All that an upload may have in flight, since every other request queues behind that in the one stream.
const UPLOAD_WINDOW: usize = 32 << 10;

struct Connection {
    socket: TcpStream,
    uid: u32,
    /// The bytes that the host will still take.
    credit: usize,
    /// The bytes sent since the host last sent any.
    unanswered: usize,
    /// From the host, not yet taken by the socket.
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

pub fn run(ports: &[u16]) -> io::Result<()> {
    sys::reap_automatically();
    let listeners = ports.iter().map(|port| listen(*port)).collect::<io::Result<Vec<_>>>()?;
    let mut relay = Relay { host: Host::new()?, connections: BTreeMap::new(), last_id: 0, buffer: vec![0; 64 << 10] };
    relay.host.send(Kind::Ready, 0, &[])?;
    loop {
        let ids: Vec<u32> = relay.connections.keys().copied().collect();
        let mut watches = vec![Watch::new(relay.host.input_fd(), READABLE)];
        watches.extend(listeners.iter().map(|listener| Watch::new(listener.as_raw_fd(), READABLE)));
        watches.extend(relay.connections.values().map(Connection::watch));
        sys::poll(&mut watches)?;

        let mut woken = watches.iter().map(|watch| watch.happened != 0);
        if woken.next() == Some(true) {
            let Some(frame) = relay.host.receive()? else { return Ok(()) };
            relay.obey(frame)?;
        }
        for (listener, _) in listeners.iter().zip(&mut woken).filter(|(_, woken)| *woken) {
            relay.accept(listener)?;
        }
        for (id, _) in ids.into_iter().zip(woken).filter(|(_, woken)| *woken) {
            relay.pump(id)?;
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
        let credit = wire::WINDOW as usize;
        let (unanswered, pending, client_finished, host_finished) = Default::default();
        let connection = Connection { socket, uid, credit, unanswered, pending, client_finished, host_finished };
        self.connections.insert(self.last_id, connection);
        self.host.send(Kind::Open, self.last_id, &wire::pack(&[listener.local_addr()?.port().into(), uid]))
    }

    fn obey(&mut self, frame: Frame) -> io::Result<()> {
        let id = frame.number;
        if frame.kind == Kind::Census {
            let [kills, refusals] = census::strikes();
            let (may_exist, running) = census::processes(id);
            let answer = wire::pack(&[kills, refusals, may_exist.into(), running]);
            return self.host.send(Kind::Census, id, &answer);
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
        self.pump(id)
    }

    /// Moves what can be moved on one connection, each way.
    fn pump(&mut self, id: u32) -> io::Result<()> {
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
    fn room(&self) -> usize {
        let withheld = if self.unanswered > UPLOAD_BYTES { wire::WINDOW as usize - UPLOAD_WINDOW } else { 0 };
        self.credit.saturating_sub(withheld)
    }

    fn may_read(&self) -> bool {
        !self.client_finished && self.room() > 0
    }

    fn watch(&self) -> Watch {
        let read = if self.may_read() { READABLE } else { 0 };
        let write = if self.pending.is_empty() { 0 } else { WRITABLE };
        Watch::new(self.socket.as_raw_fd(), read | write)
    }

    fn write(&mut self) -> io::Result<usize> {
        let written = if self.pending.is_empty() { None } else { unless_blocked(self.socket.write(&self.pending))? };
        self.pending.drain(..written.unwrap_or(0));
        if self.host_finished && self.pending.is_empty() {
            let _ = self.socket.shutdown(Shutdown::Write);
        }
        Ok(written.unwrap_or(0))
    }

    /// `Some(0)`, once, when the client has finished.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<Option<usize>> {
        if !self.may_read() {
            return Ok(None);
        }
        let room = self.room().min(buffer.len());
        let read = unless_blocked(self.socket.read(&mut buffer[..room]))?;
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
