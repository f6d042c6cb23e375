//! Finds the uid at the other end of a loopback connection.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;

use crate::sys;

const LOOPBACK: [u8; 4] = [127, 0, 0, 1];

/// Returns the uid of the process that connected, or `u32::MAX`, which is nobody's, if the kernel does not say.
pub fn uid(accepted: &TcpStream) -> u32 {
    let (Ok(peer), Ok(local)) = (accepted.peer_addr(), accepted.local_addr()) else { return u32::MAX };
    // Only the ports are looked up, so another source address could borrow a neighbour's identity.
    if peer.ip() != std::net::IpAddr::from(LOOPBACK) {
        return u32::MAX;
    }
    let (from, to) = (peer.port(), local.port());
    ask_kernel(from, to).or_else(|| search_tables(from, to)).unwrap_or(u32::MAX)
}

/// Makes one exact `sock_diag` look-up. The tables in `/proc` are slow on a large machine, as they walk every bucket.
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

fn search_tables(from: u16, to: u16) -> Option<u32> {
    ["/proc/net/tcp", "/proc/net/tcp6"].iter().find_map(|path| find_uid(&fs::read_to_string(path).ok()?, from, to))
}

/// Returns the owner of the socket that connects loopback port `from` to port `to`, in a table of `/proc/net`.
fn find_uid(table: &str, from: u16, to: u16) -> Option<u32> {
    let [from, to] = [from, to].map(|port| format!("0100007F:{port:04X}"));
    table.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, remote, _, _, _, _, uid, ..] if local.ends_with(&from) && remote.ends_with(&to) => uid.parse().ok(),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn the_table_gives_the_owner_of_the_connecting_end() {
        let table = "sl local_address rem_address st tx_queue rx_queue tr tm->when retrnsmt uid timeout inode\n\
                     0: 0100007F:0050 0100007F:9C40 01 00000000:00000000 00:00000000 00000000 60000 0 1\n\
                     1: 0100007F:9C40 0100007F:0050 01 00000000:00000000 00:00000000 00000000 1000 0 2\n";
        assert_eq!(find_uid(table, 40000, 80), Some(1000));
        assert_eq!(find_uid(table, 40001, 80), None);
    }

    #[test]
    fn a_connection_from_this_process_has_its_uid() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let _client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        assert_eq!(uid(&listener.accept().unwrap().0), sys::own_uid());
    }
}
