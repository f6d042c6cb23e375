//! Which uid is at the other end of a loopback connection.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;

use crate::sys;

const LOOPBACK: [u8; 4] = [127, 0, 0, 1];

/// `u32::MAX`, which is nobody's, if the kernel does not say.
pub fn uid(accepted: &TcpStream) -> u32 {
    let (Ok(peer), Ok(local)) = (accepted.peer_addr(), accepted.local_addr()) else { return u32::MAX };
    // Only the ports are looked up, so another source address could borrow a neighbour's identity.
    if peer.ip() != std::net::IpAddr::from(LOOPBACK) {
        return u32::MAX;
    }
    let (from, to) = (peer.port(), local.port());
    ask_kernel(from, to).or_else(|| search_table(from, to)).unwrap_or(u32::MAX)
}

/// One exact `sock_diag` look-up. The table below is slow on a large machine, because it walks every bucket.
fn ask_kernel(from: u16, to: u16) -> Option<u32> {
    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    const REQUEST: u16 = 1;
    const IPV4_TCP: [u8; 4] = [2, 6, 0, 0];
    let request = [
        &72u32.to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &REQUEST.to_ne_bytes(),
        &[0; 8], // sequence, port id
        &IPV4_TCP,
        &[0xff; 4], // any state
        &from.to_be_bytes(),
        &to.to_be_bytes(),
        &LOOPBACK,
        &[0; 12],
        &LOOPBACK,
        &[0; 12],
        &[0; 4],    // any interface
        &[0xff; 8], // no cookie
    ]
    .concat();
    let mut socket = File::from(sys::socket_diagnostics().ok()?);
    socket.write_all(&request).ok()?;
    let mut reply = [0; 1024];
    let length = socket.read(&mut reply).ok()?;
    // With the connection gone, the kernel answers for a listener on that port, whose other port is 0.
    let found = length >= 88 && reply[4..6] == SOCK_DIAG_BY_FAMILY.to_ne_bytes() && reply[22..24] == to.to_be_bytes();
    found.then(|| u32::from_ne_bytes([reply[80], reply[81], reply[82], reply[83]]))
}

fn search_table(from: u16, to: u16) -> Option<u32> {
    let [from, to] = [from, to].map(|port| format!("0100007F:{port:04X}"));
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(|path| fs::read_to_string(path).unwrap_or_default());
    tables.iter().flat_map(|table| table.lines()).find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..]
    {
        [_, local, remote, _, _, _, _, uid, ..] if local.ends_with(&from) && remote.ends_with(&to) => uid.parse().ok(),
        _ => None,
    })
}
