//! What a task may ask of the host, and which hosts a container may reach.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::container_layout;

/// The user's consent to one kind of thing that a task or an agent asks of the host.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
    clap::ValueEnum,
    strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Grant {
    Network,
    Docker,
    Root,
    Mounts,
    Env,
    Local,
    Token,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Network {
    None,
    Bridge,
}

/// Whether a URL's host, which may be an address in brackets, leads to this machine's loopback.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == LOCALHOST || address.is_ok_and(|address| address.is_loopback() || address.is_unspecified())
}

/// Whether a variable of this name could change who pays for the model.
pub fn is_billing_variable(name: &str) -> bool {
    let upper = name.to_ascii_uppercase();
    ["ANTHROPIC_", "CLAUDE_", "CODEX_", "CURSOR_", "OPENAI_API_KEY"].iter().any(|prefix| upper.starts_with(prefix))
}

/// What a container can reach. By default, nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Egress {
    /// Whether the container has a network of its own, and so reaches all that the engine's bridge does.
    pub open: bool,
    /// The hosts that it may reach through the proxy.
    pub hosts: Vec<HostRule>,
}

impl Egress {
    /// Lists what the container can reach, or returns `None` if it reaches nothing.
    pub fn describe(&self) -> Option<String> {
        let hosts = self.hosts.iter().map(ToString::to_string);
        let parts: Vec<_> = self.open.then(|| "an open network".to_owned()).into_iter().chain(hosts).collect();
        (!parts.is_empty()).then(|| parts.join(", "))
    }
}

/// A host that may be reached: `example.org`, `*.example.org`, `example.org:8443` or `localhost:8081`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HostRule {
    /// The host as [`canonical_host`] writes it, perhaps after `*.`.
    host: String,
    /// The allowed port. `None` allows 80 and 443.
    port: Option<u16>,
}

impl HostRule {
    pub fn allows(&self, host: &str, port: u16) -> bool {
        let Some(host) = canonical_host(host) else { return false };
        let is_named = match self.host.strip_prefix('*') {
            Some(suffix) => host.ends_with(suffix),
            None => host == self.host,
        };
        is_named && self.port.map_or(matches!(port, 80 | 443), |allowed| allowed == port)
    }

    /// Returns the port, if this rule names one on the host's own loopback.
    pub fn loopback_port(&self) -> Option<u16> {
        self.port.filter(|_| self.host == LOCALHOST)
    }
}

const LOCALHOST: &str = "localhost";

/// Returns the one spelling that is used for `host`, or `None` if it is neither a name nor an address.
fn canonical_host(host: &str) -> Option<String> {
    let bare = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(host);
    match bare.parse::<IpAddr>().map(|address| address.to_canonical()) {
        Ok(IpAddr::V4(std::net::Ipv4Addr::LOCALHOST) | IpAddr::V6(std::net::Ipv6Addr::LOCALHOST)) => {
            Some(LOCALHOST.into())
        }
        Ok(IpAddr::V4(address)) => Some(address.to_string()),
        Ok(IpAddr::V6(address)) => Some(format!("[{address}]")),
        Err(_) => {
            let name = host.strip_suffix('.').unwrap_or(host).to_ascii_lowercase();
            let is_label = |label: &str| {
                !label.is_empty() && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
            };
            // A resolver would read `0x7f.1` as an address.
            let ends_in_word = name.rsplit('.').next().is_some_and(|last| last.starts_with(char::is_alphabetic));
            (name.len() <= 253 && name.split('.').all(is_label) && ends_in_word).then_some(name)
        }
    }
}

impl FromStr for HostRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = |why: &str| format!("`{}` {why}", super::text::one_line(text, 100));
        let malformed =
            || wrong("is not a host; write it like example.org, *.example.org or localhost:8081, with no scheme");
        let (host, port) = match text.trim().rsplit_once(':').filter(|(_, port)| !port.ends_with(']')) {
            Some((host, port)) => (host, Some(port.parse().ok().filter(|port| *port > 0).ok_or_else(malformed)?)),
            None => (text.trim(), None),
        };
        if host.contains(':') && !host.starts_with('[') {
            return Err(malformed());
        }
        let host = match host.strip_prefix("*.") {
            Some(suffix) if !suffix.trim_end_matches('.').contains('.') => {
                return Err(wrong("is too wide; name a domain, or open everything with --network bridge"));
            }
            Some(suffix) if suffix.parse::<IpAddr>().is_ok() => None,
            Some(suffix) => canonical_host(suffix).map(|suffix| format!("*.{suffix}")),
            None => canonical_host(host),
        };
        match (host.ok_or_else(malformed)?, port) {
            (host, None) if host == LOCALHOST => Err(wrong("is this machine; name one port, like localhost:8081")),
            (host, Some(container_layout::GATEWAY_PORT | container_layout::PROXY_PORT)) if host == LOCALHOST => {
                Err(wrong("names a port that the container keeps for itself; move the server to another"))
            }
            (host, port) => Ok(Self { host, port }),
        }
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.host)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl TryFrom<String> for HostRule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<HostRule> for String {
    fn from(rule: HostRule) -> Self {
        rule.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_allows_its_host_and_port_alone() {
        for (rule, host, port, is_allowed) in [
            ("a.test", "A.test.", 443, true),
            ("a.test", "a.test", 22, false),
            ("a.test", "b.a.test", 443, false),
            ("a.test:22", "a.test", 22, true),
            ("a.test:22", "a.test", 443, false),
            ("*.a.test", "c.b.a.test", 80, true),
            ("*.a.test", "a.test", 80, false),
            ("*.a.test", "ba.test", 80, false),
            ("*.a.test", "b.test/.a.test", 80, false),
            ("127.0.0.1:81", "localhost", 81, true),
            ("localhost:81", "[::1]", 81, true),
            ("localhost:81", "localhost", 82, false),
            ("[2001:db8::1]", "[2001:db8:0::1]", 443, true),
        ] {
            assert_eq!(rule.parse::<HostRule>().unwrap().allows(host, port), is_allowed, "{rule} {host} {port}");
        }
    }

    #[test]
    fn what_is_no_rule_or_opens_too_much_is_refused() {
        let texts = ["", "*", "*.org", "a.*.test", "https://a.test", "a.test/x", "a.test:0", "localhost", "127.0.0.1"];
        for text in texts.into_iter().chain(["::1", "[::1]", "0x7f.1:80", "2130706433:80", "localhost:29170", "a b"]) {
            assert!(text.parse::<HostRule>().is_err(), "{text}");
        }
    }
}
