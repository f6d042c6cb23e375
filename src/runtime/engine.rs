//! A connection to the engine.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bollard::errors::Error as ApiError;
use bollard::models::SystemVersion;
use bollard::{API_DEFAULT_VERSION, BollardRequest, Docker};
use http_body_util::BodyExt;
use tokio::sync::OnceCell;
use tracing::{debug, instrument};

use super::allocation::allocation;
use super::discovery::{self, Endpoint, Transport};
use super::other_machine::OtherMachine;
use super::remote::{Body, RemoteClient};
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
    pub(super) other_machine: Arc<OtherMachine>,
}

#[derive(Debug)]
struct Shared {
    endpoint: Endpoint,
    remote: Option<Arc<RemoteClient>>,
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
    /// Whether the engine labels containers for SELinux.
    pub selinux: bool,
    /// Whether a container's uids stand for others on the engine's machine, though the engine is root.
    pub remaps_users: bool,
    /// Whether the engine shares our machine and its `/tmp`. It does not if we are in a container.
    pub is_here: bool,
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
    /// Returns whether the engine that [`Engine::connect`] would try is reached over a network.
    pub fn would_be_remote() -> bool {
        let found = discovery::candidates(None, |name| std::env::var(name).ok()).unwrap_or_default();
        found.iter().any(|endpoint| !matches!(endpoint.transport, Transport::Socket(_)))
    }

    /// Connects to the `chosen` address or context, or else finds the engine as the docker client does.
    pub async fn connect(chosen: Option<&str>) -> Result<Self> {
        let mut candidates = discovery::candidates(chosen, |name| std::env::var(name).ok())?;
        candidates.retain(|endpoint| match &endpoint.transport {
            Transport::Socket(path) => endpoint.chosen_by.is_some() || path.exists(),
            _ => true,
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
        let (docker, remote) = client(&endpoint).map_err(|error| unreachable(&endpoint, &error))?;
        let version = docker.clone().with_timeout(CONNECT_LIMIT).version().await;
        let version = version.map_err(|error| unreachable(&endpoint, &error))?;
        let api = version.api_version.as_deref().unwrap_or("unknown");
        if !is_recent(api) {
            return Err(Error::environment(format!("the engine at {} is too old: its API is {api}", endpoint.url))
                .with_mend("upgrade to Docker 20.10 or Podman 4, or later"));
        }
        remote.iter().for_each(RemoteClient::open_spares);
        let shared = Arc::new(Shared { endpoint, remote, version, facts: OnceCell::new() });
        Ok(Self { docker, shared, other_machine: Arc::default() })
    }

    pub(super) fn without_helper(&self) -> Self {
        Self { other_machine: Arc::default(), ..self.clone() }
    }

    /// Whether a network lies between, which may fail without closing any stream.
    pub fn is_remote(&self) -> bool {
        self.shared.remote.is_some()
    }

    pub(super) fn has_selinux(&self) -> bool {
        self.shared.facts.get().is_some_and(|facts| facts.selinux)
    }

    /// Whether the uids in a container are not the host's. It is false until [`Engine::facts`] has been called.
    pub fn maps_users(&self) -> bool {
        self.shared.facts.get().is_some_and(|facts| facts.rootless || facts.remaps_users)
    }

    /// Returns the engine's address, such as `unix:///var/run/docker.sock`.
    pub fn endpoint(&self) -> &str {
        &self.shared.endpoint.url
    }

    /// Returns the engine's Unix socket, unless it is remote.
    pub fn socket_path(&self) -> Option<&Path> {
        match &self.shared.endpoint.transport {
            Transport::Socket(path) => Some(path),
            _ => None,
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
        let pins_cores = self.shared.facts.get().is_some_and(|facts| facts.pins_cores);
        allocation().ok()?.cpuset().filter(|_| pins_cores && !self.is_remote())
    }

    /// Returns a name that tells apart the engines of hosts that share a home folder, and so our cache.
    pub fn identity(&self) -> String {
        format!("{} at {}", self.endpoint(), nix::unistd::gethostname().unwrap_or_default().display())
    }

    #[instrument(name = "engine_info", level = "debug", skip_all)]
    async fn fetch_facts(&self) -> Result<EngineInfo> {
        let info = self.docker.info().await.map_err(|error| self.failed("describe itself", &error))?;
        let version = &self.shared.version;
        let has = |name: &str| info.security_options.iter().flatten().any(|option| option.contains(name));
        // Podman 4.3 says so only in a field of its own.
        let rootless = has("name=rootless")
            || (self.is_podman() && self.get_json("/info", CONNECT_LIMIT).await?["Rootless"] == true);
        // Rootless engines on cgroup v1 may claim limits that they have no right to set.
        let has_cgroups = !rootless || info.cgroup_version.is_some_and(|cgroups| cgroups.as_ref() == "2");
        let honours = |claim: Option<bool>| has_cgroups && claim.unwrap_or(false);
        Ok(EngineInfo {
            version: version.version.clone().unwrap_or_default(),
            architecture: version.arch.clone().unwrap_or_default(),
            rootless,
            podman: self.is_podman(),
            selinux: has("name=selinux"),
            remaps_users: has("name=userns"),
            is_here: !self.is_remote()
                && info.name.is_none_or(|name| nix::unistd::gethostname().is_ok_and(|own| own == *name)),
            limits_memory: honours(info.memory_limit),
            limits_pids: honours(info.pids_limit),
            limits_cpus: honours(info.cpu_cfs_quota),
            pins_cores: honours(info.cpu_set),
            cores: info.ncpu.and_then(|cores| cores.try_into().ok()),
            memory: info.mem_total.and_then(|bytes| bytes.try_into().ok()),
        })
    }

    /// Requests `path` directly, for the fields that bollard drops.
    #[instrument(name = "engine_get", level = "debug", skip_all, fields(path = path))]
    pub(super) async fn get_json(&self, path: &str, limit: Duration) -> Result<serde_json::Value> {
        let cannot = || format!("the engine at {} could not describe itself", self.endpoint());
        let ask = async {
            let Some(remote) = self.shared.remote.clone() else {
                let client = reqwest::Client::builder().no_proxy().tls_certs_only([]);
                let client = client.unix_socket(self.socket_path().unwrap_or(Path::new(""))).build()?;
                return Ok(client.get(format!("http://localhost{path}")).send().await?.bytes().await?);
            };
            let response = remote.send(http::Request::get(path).body(Body::default())?).await?;
            Ok::<_, Box<dyn std::error::Error + Send + Sync>>(response.into_body().collect().await?.to_bytes())
        };
        let answer = tokio::time::timeout(limit, ask).await.or_environment(cannot)?.or_environment(cannot)?;
        Ok(serde_json::from_slice(&answer).unwrap_or_default())
    }

    pub(super) fn is_podman(&self) -> bool {
        self.shared.version.components.iter().flatten().any(|component| component.name.contains("Podman"))
    }

    /// Returns the error for a request that failed. `action` completes "the engine could not".
    pub(super) fn failed(&self, action: &str, error: &ApiError) -> Error {
        Error::environment(format!("the engine at {} could not {action}: {}", self.endpoint(), reason(error)))
    }
}

fn client(endpoint: &Endpoint) -> Result<(Docker, Option<Arc<RemoteClient>>), ApiError> {
    let (limit, api) = (REQUEST_LIMIT_SECONDS, API_DEFAULT_VERSION);
    let Some(remote) = RemoteClient::new(&endpoint.transport)? else {
        return Ok((Docker::connect_with_unix(&endpoint.url, limit, api)?, None));
    };
    let client = remote.clone();
    let send = move |request: BollardRequest| {
        let sent = client.clone().send(request.map(BodyExt::boxed_unsync));
        async move { Ok(sent.await?) }
    };
    Ok((Docker::connect_with_custom_transport(send, Some("http://engine"), limit, api)?, Some(remote)))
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
        _ if !matches!(endpoint.transport, Transport::Socket(_)) => (reason(error), "see that `docker version` works"),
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
