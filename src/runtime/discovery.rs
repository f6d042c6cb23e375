//! Finds where the engine listens.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use reqwest::Url;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::domain::{Context, Error, Result, is_loopback};

const SYSTEM_SOCKET: &str = "/var/run/docker.sock";
const PODMAN_SOCKET: &str = "/run/podman/podman.sock";
const USER_SOCKETS: [&str; 2] = ["docker.sock", "podman/podman.sock"];

/// An address at which an engine may listen.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Endpoint {
    pub url: String,
    pub transport: Transport,
    /// The setting that chose it, if one did.
    pub chosen_by: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Transport {
    Socket(PathBuf),
    /// `certificates` is the folder that holds `ca.pem`, `cert.pem` and `key.pem`, if the engine speaks TLS.
    Tcp {
        address: String,
        certificates: Option<PathBuf>,
    },
    Ssh(SshTarget),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct SshTarget {
    pub user: Option<String>,
    pub host: String,
    pub port: Option<u16>,
    /// The engine's socket there, unless the docker client there is to find it.
    pub socket: Option<String>,
}

/// Returns the endpoints to try, in order. The first of these that is set decides:
///
/// 0. `chosen`, which is an address or the name of a context;
/// 1. `DOCKER_HOST`, with `DOCKER_TLS_VERIFY`, `DOCKER_TLS` and `DOCKER_CERT_PATH`;
/// 2. the context that `DOCKER_CONTEXT` names;
/// 3. `currentContext` in `config.json`, under `DOCKER_CONFIG` or `~/.docker`;
/// 4. otherwise the system socket, then those of rootless Docker, rootless Podman and Podman.
pub(super) fn candidates(chosen: Option<&str>, variable: impl Fn(&str) -> Option<String>) -> Result<Vec<Endpoint>> {
    let variable = |name: &str| variable(name).filter(|value| !value.is_empty());
    let config = config_folder(variable);

    let (url, context, setting) = match chosen {
        Some(url) if url.contains("://") => (Some(url.to_owned()), None, "--engine"),
        Some(name) => (None, Some(name.to_owned()), "--engine"),
        None => (variable("DOCKER_HOST"), variable("DOCKER_CONTEXT"), "DOCKER_HOST"),
    };
    if let Some(url) = url {
        let wants_tls = variable("DOCKER_TLS_VERIFY").or_else(|| variable("DOCKER_TLS")).is_some();
        let certificates = wants_tls.then(|| variable("DOCKER_CERT_PATH").map_or(config, PathBuf::from));
        return Ok(vec![parse(&url, certificates, setting.into())?]);
    }
    let context = context.or_else(|| current_context(&config));
    if let Some(name) = context.filter(|name| !matches!(name.as_str(), "" | "default")) {
        return Ok(vec![from_context(&config, &name)?]);
    }

    let runtime = variable("XDG_RUNTIME_DIR").unwrap_or_else(|| format!("/run/user/{}", nix::unistd::getuid()));
    let [rootless_docker, rootless_podman] = USER_SOCKETS.map(|name| Path::new(&runtime).join(name));
    let sockets = [SYSTEM_SOCKET.into(), rootless_docker, rootless_podman, PODMAN_SOCKET.into()];
    let endpoint = |path: PathBuf| Endpoint {
        url: format!("unix://{}", path.display()),
        transport: Transport::Socket(path),
        chosen_by: None,
    };
    Ok(sockets.map(endpoint).into())
}

fn config_folder(variable: impl Fn(&str) -> Option<String>) -> PathBuf {
    let home = || PathBuf::from(variable("HOME").unwrap_or_else(|| "/".into()));
    variable("DOCKER_CONFIG").map_or_else(|| home().join(".docker"), PathBuf::from)
}

/// Returns the contents of the docker client's `config.json`.
pub(super) fn client_settings() -> Value {
    settings_in(&config_folder(|name| std::env::var(name).ok().filter(|value| !value.is_empty())))
}

/// Reads `config.json`. Like the docker client, it ignores a file that it cannot read.
fn settings_in(config: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(config.join("config.json")).unwrap_or_default()).unwrap_or_default()
}

fn current_context(config: &Path) -> Option<String> {
    settings_in(config)["currentContext"].as_str().map(str::to_owned)
}

fn from_context(config: &Path, name: &str) -> Result<Endpoint> {
    let mend = "choose one that `docker context ls` shows, or set DOCKER_HOST";
    let folder = hex::encode(Sha256::digest(name));
    let file = config.join("contexts/meta").join(&folder).join("meta.json");
    let unreadable = || format!("cannot read the Docker context {name:?} in {}", file.display());
    let bytes = match std::fs::read(&file) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            return Err(Error::environment(format!("there is no Docker context {name:?}")).with_mend(mend));
        }
        read => read.or_environment(unreadable)?,
    };
    let meta: Value = serde_json::from_slice(&bytes).or_environment(unreadable)?;
    let url = meta["Endpoints"]["docker"]["Host"]
        .as_str()
        .ok_or_else(|| Error::environment(format!("the Docker context {name:?} names no engine")).with_mend(mend))?;
    let certificates = config.join("contexts/tls").join(folder).join("docker");
    parse(url, certificates.is_dir().then_some(certificates), format!("the Docker context {name:?}"))
}

fn parse(url: &str, certificates: Option<PathBuf>, chosen_by: String) -> Result<Endpoint> {
    let (scheme, address) = url.split_once("://").unwrap_or(("tcp", url));
    let parsed = Url::parse(&format!("{scheme}://{address}")).ok().filter(|_| !address.starts_with('/'));
    let (url, transport) = match (scheme, parsed.as_ref().and_then(|url| Some((url, url.host_str()?)))) {
        ("unix", _) if !address.is_empty() => (url.to_owned(), Transport::Socket(address.into())),
        ("tcp", Some((_, host))) if certificates.is_none() && !is_loopback(host) => {
            let cause =
                format!("{chosen_by} names {url} with no TLS, so your token would cross the network in the clear");
            return Err(
                Error::environment(cause).with_mend("use ssh://, or set DOCKER_TLS_VERIFY and DOCKER_CERT_PATH")
            );
        }
        ("tcp", Some((parsed, host))) => {
            let address =
                format!("{host}:{}", parsed.port().unwrap_or(if certificates.is_some() { 2376 } else { 2375 }));
            (format!("tcp://{address}"), Transport::Tcp { address, certificates })
        }
        ("ssh", Some((parsed, _))) if parsed.password().is_some() => {
            return Err(Error::environment(format!("{chosen_by} holds a password, which ssh does not take"))
                .with_mend("remove it, and log in with a key"));
        }
        ("ssh", Some((parsed, host))) => {
            let user = Some(parsed.username().replace("%40", "@")).filter(|user| !user.is_empty());
            let socket = Some(parsed.path().to_owned()).filter(|path| path.len() > 1);
            let host = host.trim_matches(['[', ']']).to_owned();
            (url.to_owned(), Transport::Ssh(SshTarget { user, host, port: parsed.port(), socket }))
        }
        _ => {
            return Err(Error::environment(format!("{chosen_by} names {url:?}, which is not an engine's address"))
                .with_mend("write it as unix:///path/to/socket, ssh://USER@HOST or tcp://HOST:PORT"));
        }
    };
    Ok(Endpoint { url, transport, chosen_by: Some(chosen_by) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(variables: &[(&str, &str)]) -> Result<Vec<Endpoint>> {
        candidates(None, |name| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string()))
    }

    fn config_with_contexts() -> tempfile::TempDir {
        let config = tempfile::tempdir().unwrap();
        std::fs::write(config.path().join("config.json"), r#"{"currentContext": "current"}"#).unwrap();
        for name in ["current", "other"] {
            let folder = config.path().join("contexts/meta").join(hex::encode(Sha256::digest(name)));
            std::fs::create_dir_all(&folder).unwrap();
            let meta = serde_json::json!({"Endpoints": {"docker": {"Host": format!("unix:///{name}.sock")}}});
            std::fs::write(folder.join("meta.json"), meta.to_string()).unwrap();
        }
        config
    }

    #[test]
    fn the_host_variable_beats_the_context_variable_which_beats_the_file() {
        let config = config_with_contexts();
        let config = ("DOCKER_CONFIG", config.path().to_str().unwrap());
        let first = |variables: &[(&str, &str)]| find(variables).unwrap().remove(0).url;
        assert_eq!(first(&[config, ("DOCKER_HOST", "")]), "unix:///current.sock");
        assert_eq!(first(&[config, ("DOCKER_CONTEXT", "other")]), "unix:///other.sock");
        assert_eq!(first(&[config, ("DOCKER_CONTEXT", "default")]), "unix:///var/run/docker.sock");
        assert_eq!(first(&[config, ("DOCKER_CONTEXT", "other"), ("DOCKER_HOST", "unix:///a b")]), "unix:///a b");
        assert!(find(&[config, ("DOCKER_CONTEXT", "gone")]).unwrap_err().cause().contains("no Docker context"));
    }

    #[test]
    fn with_no_setting_the_rootless_sockets_follow_the_system_socket() {
        let found = find(&[("HOME", "/nonexistent"), ("XDG_RUNTIME_DIR", "/xdg")]).unwrap();
        let urls: Vec<&str> = found.iter().map(|endpoint| endpoint.url.as_str()).collect();
        assert_eq!(
            urls[..3],
            ["unix:///var/run/docker.sock", "unix:///xdg/docker.sock", "unix:///xdg/podman/podman.sock"]
        );
    }

    #[test]
    fn tls_variables_choose_the_certificates_and_the_default_port() {
        let tls = [("DOCKER_HOST", "tcp://localhost"), ("DOCKER_TLS_VERIFY", "1"), ("DOCKER_CERT_PATH", "/certs")];
        let found = find(&tls).unwrap().remove(0);
        let over = |address: &str, certificates| Transport::Tcp { address: address.into(), certificates };
        assert_eq!(found.transport, over("localhost:2376", Some("/certs".into())));
        assert_eq!(find(&[("DOCKER_HOST", "[::1]:99")]).unwrap()[0].transport, over("[::1]:99", None));
    }

    #[test]
    fn an_ssh_address_has_a_user_a_port_and_a_socket_and_a_chosen_engine_beats_the_variable() {
        let chosen = candidates(Some("ssh://me@[::1]:22/run/a.sock"), |_| Some("unix:///other".into())).unwrap();
        let target = SshTarget {
            user: Some("me".into()),
            host: "::1".into(),
            port: Some(22),
            socket: Some("/run/a.sock".into()),
        };
        assert_eq!(chosen[0].transport, Transport::Ssh(target));
    }

    #[test]
    fn an_open_network_a_password_and_nonsense_are_refused_with_the_reason() {
        let cause = |url| find(&[("DOCKER_HOST", url)]).unwrap_err().cause().to_owned();
        assert!(cause("ssh://me:secret@far.invalid").ends_with("which ssh does not take"));
        assert!(cause("tcp://far.invalid:2375").contains("no TLS"));
        assert!(cause("/var/run/docker.sock").contains("not an engine's address"));
    }
}
