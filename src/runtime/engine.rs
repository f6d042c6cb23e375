//! A connection to the engine.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bollard::errors::Error as ApiError;
use bollard::models::SystemVersion;
use bollard::{API_DEFAULT_VERSION, Docker};
use tokio::sync::OnceCell;
use tracing::{debug, instrument};

use super::allocation::allocation;
use super::discovery::{self, Endpoint, Transport};
use crate::domain::{Context, Error, Result};

/// The oldest API version that works, which is that of Docker 20.10 and Podman 4.
const OLDEST_API: (u32, u32) = (1, 41);
const CONNECT_LIMIT: Duration = Duration::from_secs(15);
const REQUEST_LIMIT_SECONDS: u64 = 120;

/// A client of a Docker or Podman engine. It is cheap to clone.
#[derive(Debug, Clone)]
pub struct Engine {
    pub(super) docker: Docker,
    shared: Arc<Shared>,
}

#[derive(Debug)]
struct Shared {
    endpoint: Endpoint,
    version: SystemVersion,
    facts: OnceCell<EngineInfo>,
}

/// What the engine reports about itself and its machine.
#[derive(Debug)]
pub struct EngineInfo {
    pub version: String,
    /// The architecture as images spell it, such as `amd64` or `arm64`.
    pub architecture: String,
    pub rootless: bool,
    pub podman: bool,
    /// Whether the engine enforces a memory limit. An engine ignores in silence any limit that it cannot enforce.
    pub limits_memory: bool,
    pub limits_pids: bool,
    pub limits_cpus: bool,
    /// Whether the engine can pin a container to some cores.
    pub pins_cores: bool,
    pub cores: Option<u64>,
    /// The machine's memory in bytes.
    pub memory: Option<u64>,
}

impl Engine {
    /// Finds the engine as the docker client does, at the cost of one request.
    pub async fn connect() -> Result<Self> {
        let mut candidates = discovery::candidates(|name| std::env::var(name).ok())?;
        candidates.retain(|endpoint| match &endpoint.transport {
            Transport::Socket(path) => endpoint.chosen_by.is_some() || path.exists(),
            Transport::Tcp | Transport::Tls(_) => true,
        });
        let mut first_failure = None;
        for endpoint in candidates {
            match Self::connect_to(endpoint).await {
                Ok(engine) => return Ok(engine),
                Err(error) => {
                    debug!("{}", error.cause());
                    first_failure.get_or_insert(error);
                }
            }
        }
        Err(first_failure.unwrap_or_else(|| {
            Error::environment(
                "no container engine is running: neither /var/run/docker.sock nor a rootless socket exists",
            )
            .with_mend("install Docker and start it (`sudo systemctl start docker`), or set DOCKER_HOST")
        }))
    }

    #[instrument(name = "connect", level = "debug", skip_all, fields(endpoint = %endpoint.url))]
    async fn connect_to(endpoint: Endpoint) -> Result<Self> {
        let docker = client(&endpoint).map_err(|error| unreachable(&endpoint, &error))?;
        let version = docker.clone().with_timeout(CONNECT_LIMIT).version().await;
        let version = version.map_err(|error| unreachable(&endpoint, &error))?;
        let api = version.api_version.as_deref().unwrap_or("unknown");
        if !is_recent(api) {
            return Err(Error::environment(format!("the engine at {} is too old: its API is {api}", endpoint.url))
                .with_mend("upgrade to Docker 20.10 or Podman 4, or later"));
        }
        Ok(Self { docker, shared: Arc::new(Shared { endpoint, version, facts: OnceCell::new() }) })
    }

    /// Returns the engine's address, such as `unix:///var/run/docker.sock`.
    pub fn endpoint(&self) -> &str {
        &self.shared.endpoint.url
    }

    /// Returns the engine's Unix socket, unless it is reached over TCP.
    pub fn socket_path(&self) -> Option<&Path> {
        match &self.shared.endpoint.transport {
            Transport::Socket(path) => Some(path),
            Transport::Tcp | Transport::Tls(_) => None,
        }
    }

    /// Returns what the engine reports about itself. Only the first call asks it.
    pub async fn facts(&self) -> Result<&EngineInfo> {
        self.shared.facts.get_or_try_init(|| self.fetch_facts()).await
    }

    /// Returns whether the engine is rootless. It is false until [`Engine::facts`] has been called.
    pub fn is_rootless(&self) -> bool {
        self.shared.facts.get().is_some_and(|facts| facts.rootless)
    }

    /// Returns the allocation's cores, if the engine has reported that it can pin containers to them.
    pub(super) fn cpuset(&self) -> Option<String> {
        allocation().ok()?.cpuset().filter(|_| self.shared.facts.get().is_some_and(|facts| facts.pins_cores))
    }

    /// Returns a name that tells apart the engines of hosts that share a home folder, and so our cache.
    pub fn identity(&self) -> String {
        format!("{} at {}", self.endpoint(), nix::unistd::gethostname().unwrap_or_default().display())
    }

    #[instrument(name = "engine_info", level = "debug", skip_all)]
    async fn fetch_facts(&self) -> Result<EngineInfo> {
        let info = self.docker.info().await.map_err(|error| self.failed("describe itself", &error))?;
        let version = &self.shared.version;
        // Podman 4.3 says so only in a field of its own.
        let rootless = info.security_options.iter().flatten().any(|option| option.contains("name=rootless"))
            || (self.is_podman() && self.get_json("/info", CONNECT_LIMIT).await?["Rootless"] == true);
        // Rootless engines on cgroup v1 may claim limits that they have no right to set.
        let has_cgroups = !rootless || info.cgroup_version.is_some_and(|cgroups| cgroups.as_ref() == "2");
        let honours = |claim: Option<bool>| has_cgroups && claim.unwrap_or(false);
        Ok(EngineInfo {
            version: version.version.clone().unwrap_or_default(),
            architecture: version.arch.clone().unwrap_or_default(),
            rootless,
            podman: self.is_podman(),
            limits_memory: honours(info.memory_limit),
            limits_pids: honours(info.pids_limit),
            limits_cpus: honours(info.cpu_cfs_quota),
            pins_cores: honours(info.cpu_set),
            cores: info.ncpu.and_then(|cores| cores.try_into().ok()),
            memory: info.mem_total.and_then(|bytes| bytes.try_into().ok()),
        })
    }

    /// Requests `path` directly, for the fields that bollard drops. Over TLS it returns null.
    #[instrument(name = "engine_get", level = "debug", skip_all, fields(path = path))]
    pub(super) async fn get_json(&self, path: &str, limit: Duration) -> Result<serde_json::Value> {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(limit);
        let (client, base) = match &self.shared.endpoint.transport {
            Transport::Socket(path) => (client.unix_socket(path.as_path()), "http://localhost".to_owned()),
            Transport::Tcp => (client, self.endpoint().replacen("tcp", "http", 1)),
            Transport::Tls(_) => return Ok(serde_json::Value::Null),
        };
        let ask =
            async { client.build()?.get(format!("{base}{path}")).send().await?.error_for_status()?.bytes().await };
        let info =
            ask.await.or_environment(|| format!("the engine at {} could not describe itself", self.endpoint()))?;
        Ok(serde_json::from_slice(&info).unwrap_or_default())
    }

    pub(super) fn is_podman(&self) -> bool {
        self.shared.version.components.iter().flatten().any(|component| component.name.contains("Podman"))
    }

    /// Returns the error for a request that failed. `action` completes "the engine could not".
    pub(super) fn failed(&self, action: &str, error: &ApiError) -> Error {
        Error::environment(format!("the engine at {} could not {action}: {}", self.endpoint(), reason(error)))
    }
}

fn client(endpoint: &Endpoint) -> Result<Docker, ApiError> {
    let (url, limit, api) = (&endpoint.url, REQUEST_LIMIT_SECONDS, API_DEFAULT_VERSION);
    match &endpoint.transport {
        Transport::Socket(_) => Docker::connect_with_unix(url, limit, api),
        Transport::Tcp => Docker::connect_with_http(url, limit, api),
        Transport::Tls(folder) => {
            let [key, certificate, authority] = ["key.pem", "cert.pem", "ca.pem"].map(|name| folder.join(name));
            Docker::connect_with_ssl(url, &key, &certificate, &authority, limit, api)
        }
    }
}

fn is_recent(api_version: &str) -> bool {
    let numbers = api_version.split_once('.').and_then(|(major, minor)| major.parse().ok().zip(minor.parse().ok()));
    numbers.is_some_and(|numbers| numbers >= OLDEST_API)
}

fn causes(error: &ApiError) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error as &(dyn std::error::Error + 'static)), |error| error.source())
}

/// Returns the engine's own message, or else the deepest cause, since the outer ones only name the client's layers.
pub(super) fn reason(error: &ApiError) -> String {
    let message = match error {
        ApiError::DockerResponseServerError { message, .. } => message.clone(),
        ApiError::DockerStreamError { error } => error.clone(),
        ApiError::RequestTimeoutError => "it did not answer in time".into(),
        _ => causes(error).last().map(ToString::to_string).unwrap_or_default(),
    };
    crate::domain::text::printable(message.trim())
}

/// Returns the HTTP status of a request that the engine refused.
pub(super) fn status_of(error: &ApiError) -> Option<u16> {
    match error {
        ApiError::DockerResponseServerError { status_code, .. } => Some(*status_code),
        _ => None,
    }
}

fn unreachable(endpoint: &Endpoint, error: &ApiError) -> Error {
    let kind = causes(error).find_map(|cause| cause.downcast_ref::<io::Error>()).map(io::Error::kind);
    let (why, mend) = match (error, kind) {
        (_, Some(io::ErrorKind::PermissionDenied)) => (
            "permission denied".into(),
            "join the socket's group (`sudo usermod -aG docker $USER`, then log in again), or use rootless Docker",
        ),
        (ApiError::SocketNotFoundError(_), _) | (_, Some(io::ErrorKind::ConnectionRefused)) => {
            ("it is not running".into(), "start it (`sudo systemctl start docker`, or open Docker Desktop)")
        }
        (ApiError::RequestTimeoutError, _) => (reason(error), "restart the engine"),
        _ => (reason(error), "see that `docker version` works"),
    };
    let other_way = endpoint.chosen_by.as_ref().map(|setting| format!(", or correct {setting}")).unwrap_or_default();
    Error::environment(format!("cannot reach the container engine at {}: {why}", endpoint.url))
        .with_mend(format!("{mend}{other_way}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn api_versions_compare_as_numbers() {
        assert!(is_recent("1.41") && is_recent("1.100") && is_recent("2.0"));
        assert!(!is_recent("1.40") && !is_recent("1.9") && !is_recent("unknown"));
    }

    #[tokio::test]
    async fn a_missing_or_dead_socket_is_named_with_the_setting_that_chose_it() {
        let folder = tempfile::tempdir().unwrap();
        drop(std::os::unix::net::UnixListener::bind(folder.path().join("dead")).unwrap());
        for name in ["missing", "dead"] {
            let path = folder.path().join(name);
            let url = format!("unix://{}", path.display());
            let chosen_by = Some("DOCKER_HOST".into());
            let endpoint = Endpoint { url: url.clone(), transport: Transport::Socket(path), chosen_by };
            let error = Engine::connect_to(endpoint).await.unwrap_err();
            assert_eq!(error.cause(), format!("cannot reach the container engine at {url}: it is not running"));
            assert!(error.mend().unwrap().contains("DOCKER_HOST"));
        }
    }
}
