//! Connects to a host that a rule allows, through this machine's own proxy if it has one.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;
use std::{fmt, io};

use http::header::PROXY_AUTHORIZATION;
use http::{HeaderMap, Uri};
use hyper_util::client::proxy::matcher::Matcher;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, lookup_host};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_HEAD_BYTES: usize = 16 << 10;

/// A host and port that a rule allows.
pub struct Target {
    pub host: String,
    pub port: u16,
    /// Whether the rule names a port on this machine's loopback interface.
    pub is_loopback: bool,
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

pub enum DialError {
    Refused(String),
    Unreachable(io::Error),
}

impl From<io::Error> for DialError {
    fn from(error: io::Error) -> Self {
        Self::Unreachable(error)
    }
}

/// Opens connections as this machine's proxy variables direct.
pub struct Dialer(Matcher);

impl Dialer {
    pub fn from_env() -> Self {
        Self(Matcher::from_env())
    }

    /// Opens a connection whose bytes reach `target` unchanged.
    pub async fn tunnel(&self, target: &Target) -> Result<TcpStream, DialError> {
        with_timeout(async {
            let (mut stream, proxy_headers) = self.connect("https", target).await?;
            if let Some(headers) = proxy_headers {
                ask_for_tunnel(&mut stream, target, &headers).await?;
            }
            Ok(stream)
        })
        .await
    }

    /// Opens a connection for one plain HTTP request. If it leads to this machine's proxy, also returns the headers for
    /// that proxy.
    pub async fn plain(&self, target: &Target) -> Result<(TcpStream, Option<HeaderMap>), DialError> {
        with_timeout(self.connect("http", target)).await
    }

    async fn connect(&self, scheme: &str, target: &Target) -> Result<(TcpStream, Option<HeaderMap>), DialError> {
        let uri = Uri::try_from(format!("{scheme}://{target}")).map_err(io::Error::other)?;
        let (addresses, headers) = match self.0.intercept(&uri) {
            _ if target.is_loopback => {
                (vec![(Ipv4Addr::LOCALHOST, target.port).into(), (Ipv6Addr::LOCALHOST, target.port).into()], None)
            }
            Some(proxy) if proxy.uri().scheme_str() != Some("http") => {
                return Err(io::Error::other("the host's proxy is not an http:// one").into());
            }
            Some(proxy) => {
                let address =
                    format!("{}:{}", proxy.uri().host().unwrap_or_default(), proxy.uri().port_u16().unwrap_or(80));
                let login = proxy.basic_auth().map(|login| (PROXY_AUTHORIZATION, login.clone()));
                (lookup_host(address).await?.collect(), Some(login.into_iter().collect()))
            }
            None => (external_addresses(lookup_host(target.to_string()).await?)?, None),
        };
        let stream = TcpStream::connect(&addresses[..]).await?;
        stream.set_nodelay(true)?;
        Ok((stream, headers))
    }
}

async fn with_timeout<T>(work: impl Future<Output = Result<T, DialError>>) -> Result<T, DialError> {
    tokio::time::timeout(CONNECT_TIMEOUT, work).await.map_err(io::Error::from)?
}

/// Drops the addresses that lead back to this machine, since whoever owns an allowed name decides where it points.
fn external_addresses(found: impl Iterator<Item = SocketAddr>) -> Result<Vec<SocketAddr>, DialError> {
    let external: Vec<_> = found.filter(|address| !is_loopback_or_link_local(address.ip())).collect();
    if external.is_empty() {
        return Err(DialError::Refused("its address is a loopback or link-local one".into()));
    }
    Ok(external)
}

/// Whether an address is loopback, unspecified or link-local. A cloud serves the machine's credentials at a link-local
/// address.
fn is_loopback_or_link_local(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => address.is_loopback() || address.is_link_local() || address.octets()[0] == 0,
        IpAddr::V6(address) => address.is_loopback() || address.is_unicast_link_local() || address.is_unspecified(),
    }
}

async fn ask_for_tunnel(stream: &mut TcpStream, target: &Target, headers: &HeaderMap) -> io::Result<()> {
    let mut head = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n").into_bytes();
    for (name, value) in headers {
        head.extend([name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"].concat());
    }
    stream.write_all(&[&head[..], b"\r\n"].concat()).await?;
    // The head is read byte by byte, since what follows it belongs to the client.
    let mut answer = Vec::new();
    while !answer.ends_with(b"\r\n\r\n") && answer.len() < MAX_HEAD_BYTES {
        answer.push(stream.read_u8().await?);
    }
    match String::from_utf8_lossy(&answer).split(' ').nth(1) {
        Some("200") => Ok(()),
        status => Err(io::Error::other(format!("the host's proxy answered {:.3}", status.unwrap_or("?")))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loopback_and_link_local_addresses_are_recognised_in_every_form() {
        for address in ["127.0.0.2", "0.0.0.0", "169.254.0.1", "::1", "::", "::ffff:127.0.0.1", "fe80::1"] {
            assert!(is_loopback_or_link_local(address.parse().unwrap()), "{address}");
        }
        for address in ["192.0.2.1", "10.0.0.1", "2001:db8::1"] {
            assert!(!is_loopback_or_link_local(address.parse().unwrap()), "{address}");
        }
    }
}
