//! Gives a build the host's proxies, through forwarders where it must not have their addresses as they are.
//!
//! A `RUN` step can store whatever it sees in the image, so it never sees a password. It also has a loopback of its
//! own, where the host's proxy is not.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use http::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::task::JoinSet;

use crate::domain::is_loopback;
use crate::runtime::Engine;

/// Each proxy variable, with its key in the docker client's `config.json`. The engine gives these variables to `RUN`
/// steps with no `ARG`, and keeps them out of the image's history.
const VARIABLES: [(&str, &str); 5] = [
    ("http_proxy", "httpProxy"),
    ("https_proxy", "httpsProxy"),
    ("ftp_proxy", "ftpProxy"),
    ("all_proxy", "allProxy"),
    ("no_proxy", "noProxy"),
];
const MAX_HEAD_BYTES: u64 = 64 << 10;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const LOGIN_NEEDED: &[u8] = b"HTTP/1.1 407 Proxy Authentication Required\r\n\
    Proxy-Authenticate: Basic realm=\"sandbox\"\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";

/// The proxies of one build. Their forwarders stop when this is dropped.
#[derive(Default)]
pub(super) struct BuildProxies {
    /// The build's variables, each in lower and upper case: apt reads only the lower, and some tools only the upper.
    pub variables: HashMap<String, String>,
    /// Why the build cannot use one of the proxies, if so.
    pub problem: Option<String>,
    forwarders: JoinSet<()>,
}

/// One of the host's proxies.
struct Upstream {
    /// Its host and port.
    address: String,
    login: Option<Login>,
}

/// The values of `Proxy-Authorization` on each side of a forwarder.
struct Login {
    /// A value that is made up for one build, so that nobody else can use the forwarder.
    of_build: String,
    of_host: Vec<u8>,
}

impl BuildProxies {
    /// Reads the proxies from the host's variables, and else from the docker client's settings.
    pub async fn start(engine: &Engine) -> Self {
        let (mut proxies, configured) = (Self::default(), engine.configured_proxies());
        let read = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        for (lower, key) in VARIABLES {
            let upper = lower.to_uppercase();
            for (name, other) in [(lower, &*upper), (&*upper, lower)] {
                let configured = || configured[key].as_str().filter(|url| !url.is_empty()).map(str::to_owned);
                let Some(value) = read(name).or_else(|| read(other)).or_else(configured) else { continue };
                let value = if lower == "no_proxy" { value } else { proxies.for_build(engine, value.trim()).await };
                proxies.variables.insert(name.into(), value);
            }
        }
        proxies
    }

    /// Returns the URL by which a build uses the proxy at `url`.
    async fn for_build(&mut self, engine: &Engine, url: &str) -> String {
        let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
        let (login, place) = rest.rsplit_once('@').map_or((None, rest), |(login, place)| (Some(login), place));
        let plain = format!("{scheme}://{place}");
        let is_local = |uri: &Uri| is_loopback(&uri.host().unwrap_or_default().to_ascii_lowercase());
        let Some(uri) = plain.parse::<Uri>().ok().filter(|uri| login.is_some() || is_local(uri)) else {
            return plain;
        };
        self.forward(engine, &uri, login).await.unwrap_or_else(|why| {
            self.problem = Some(format!("the build could not use your proxy {plain}: {why}"));
            plain
        })
    }

    /// Starts a forwarder to the proxy at `uri`, and returns its URL.
    async fn forward(&mut self, engine: &Engine, uri: &Uri, login: Option<&str>) -> io::Result<String> {
        let scheme = uri.scheme_str().unwrap_or_default().to_lowercase();
        let token = format!("sandbox:{}", hex::encode(rand::random::<[u8; 16]>()));
        let of_build = format!("Basic {}", BASE64_STANDARD.encode(&token));
        let login = match login.map(|login| authorization(login).filter(|_| scheme == "http")) {
            None => None,
            Some(Some(of_host)) => Some(Login { of_build, of_host }),
            Some(None) => return Err(io::Error::other("only an http:// proxy's password can be kept from a build")),
        };
        let default_port = if scheme.starts_with("socks") { 1080 } else { 80 };
        let address = format!("{}:{}", uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(default_port));
        let listener = listen(engine, &address).await?;
        let user = if login.is_some() { format!("{token}@") } else { String::new() };
        let url = format!("{scheme}://{user}{}", listener.local_addr()?);
        self.forwarders.spawn(serve(listener, Arc::new(Upstream { address, login })));
        Ok(url)
    }
}

/// Returns the `Proxy-Authorization` for the user and password of a URL.
fn authorization(login: &str) -> Option<Vec<u8>> {
    // People leave these characters unescaped, and the parser decodes them again.
    let escape = |byte: u8| match byte.is_ascii_alphanumeric() || b"%:".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    let login: String = login.bytes().map(escape).collect();
    let matcher = Matcher::builder().all(format!("http://{login}@proxy")).build();
    Some(matcher.intercept(&Uri::from_static("http://host"))?.basic_auth()?.as_bytes().to_vec())
}

/// Listens where a build can connect: on the engine's bridge or, since a rootless engine's is not on the host, on the
/// address from which the host reaches `proxy`.
async fn listen(engine: &Engine, proxy: &str) -> io::Result<TcpListener> {
    if let Some(gateway) = engine.bridge_gateway().await.filter(|_| !engine.is_rootless())
        && let Ok(listener) = TcpListener::bind(SocketAddr::new(gateway, 0)).await
    {
        return Ok(listener);
    }
    // Connecting a UDP socket sends nothing, and only chooses a route.
    let route = UdpSocket::bind("0.0.0.0:0").await?;
    route.connect(proxy).await?;
    match route.local_addr()?.ip() {
        own if own.is_loopback() => Err(io::Error::other("this engine's builds cannot reach the host's loopback")),
        own => TcpListener::bind(SocketAddr::new(own, 0)).await,
    }
}

async fn serve(listener: TcpListener, upstream: Arc<Upstream>) {
    let mut connections = JoinSet::new();
    loop {
        match listener.accept().await {
            Ok((client, _)) => drop(connections.spawn(relay(client, upstream.clone()))),
            Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
        }
        while let Some(ended) = connections.try_join_next() {
            if let Ok(Err(error)) = ended {
                tracing::debug!(%error, "a build's connection to the proxy failed");
            }
        }
    }
}

async fn relay(client: TcpStream, upstream: Arc<Upstream>) -> io::Result<()> {
    let (mut client, mut head) = (BufReader::new(client), Vec::new());
    if let Some(login) = &upstream.login {
        let mut limited = (&mut client).take(MAX_HEAD_BYTES);
        while !head.ends_with(b"\r\n\r\n") && limited.read_until(b'\n', &mut head).await? > 0 {}
        match with_hosts_login(&String::from_utf8_lossy(&head), login) {
            Some(changed) => head = changed,
            None => return client.write_all(LOGIN_NEEDED).await,
        }
    }
    let mut proxy = TcpStream::connect(&upstream.address).await?;
    proxy.write_all(&head).await?;
    copy_bidirectional(&mut client, &mut proxy).await.map(drop)
}

/// Returns a request's head with the host's login in place of the build's, or `None` if it is not to be passed on.
fn with_hosts_login(head: &str, login: &Login) -> Option<Vec<u8>> {
    let mut lines = head.strip_suffix("\r\n\r\n")?.split("\r\n");
    // The answer to TRACE would quote the login.
    let request = lines.next().filter(|line| !line.to_uppercase().starts_with("TRACE"))?;
    let (mut kept, mut is_ours) = (format!("{request}\r\n"), false);
    for line in lines {
        let (name, value) = line.split_once(':')?;
        match &*name.to_lowercase() {
            "proxy-authorization" => is_ours = value.trim() == login.of_build,
            "connection" | "proxy-connection" => {}
            _ => kept.extend([line, "\r\n"]),
        }
    }
    // A later request on this connection would not get the login, so there must be none.
    if !request.starts_with("CONNECT ") {
        kept.push_str("Connection: close\r\nProxy-Connection: close\r\n");
    }
    is_ours.then(|| [kept.as_bytes(), b"Proxy-Authorization: ", &login.of_host, b"\r\n\r\n"].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_builds_own_requests_get_the_hosts_login() {
        let login = Login { of_build: "Basic made-up".into(), of_host: authorization("me:p@s/s%21").unwrap() };
        let pass = |method, value| {
            let head = format!("{method} a:1 HTTP/1.1\r\nproxy-authorization: {value}\r\nHost: a\r\n\r\n");
            with_hosts_login(&head, &login).map(|head| String::from_utf8(head).unwrap())
        };
        let real = BASE64_STANDARD.encode("me:p@s/s!");
        let expected = format!("CONNECT a:1 HTTP/1.1\r\nHost: a\r\nProxy-Authorization: Basic {real}\r\n\r\n");
        assert_eq!(pass("CONNECT", "Basic made-up"), Some(expected));
        assert_eq!([pass("CONNECT", "Basic other"), pass("TRACE", "Basic made-up")], [None, None]);
    }
}
