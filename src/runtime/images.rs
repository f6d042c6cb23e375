//! Inspects, pulls, builds, tags and removes images.

use std::collections::{HashMap, HashSet, VecDeque};
use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::pin::pin;
use std::time::Duration;

use bollard::models::{BuildInfo, BuildInfoAux, HealthConfig};
use bollard::query_parameters::{
    BuildImageOptions, BuilderVersion, CreateImageOptions, RemoveImageOptions, TagImageOptions,
};
use bytes::Bytes;
use futures::StreamExt;
use futures::stream::BoxStream;
use tracing::instrument;

use super::engine::{reason, status_of};
use super::{Engine, discovery, registry};
use crate::domain::service::Healthcheck;
use crate::domain::{Error, Progress, ProgressSink, Result, text};

/// How long the engine may take to answer a build, which it may do only once it has the whole context.
const UPLOAD_LIMIT: Duration = Duration::from_secs(1800);
/// How long a build may print nothing. A compiler can be silent for much longer than a download.
const BUILD_SILENCE_LIMIT: Duration = Duration::from_secs(3600);
const PULL_SILENCE_LIMIT: Duration = Duration::from_secs(600);
const TAIL_LINES: usize = 25;
const LINE_BYTES: usize = 400;

/// An image's id and configuration.
#[derive(Debug, Clone, Default)]
pub struct ImageInfo {
    pub id: String,
    pub os: String,
    pub architecture: String,
    /// The image's user, which is empty for root.
    pub user: String,
    pub working_dir: String,
    pub entry_point: Vec<String>,
    pub healthcheck: Option<Healthcheck>,
    pub command: Vec<String>,
    pub volumes: Vec<String>,
    pub has_build_triggers: bool,
    pub labels: HashMap<String, String>,
}

pub struct BuildRequest {
    pub tag: String,
    /// The build context, as a tar archive.
    pub context: BoxStream<'static, io::Result<Bytes>>,
    /// The Dockerfile's name in the context.
    pub dockerfile: String,
    pub arguments: HashMap<String, String>,
    pub buildkit: bool,
    pub network: bool,
    /// The images that the builder pulls itself. It gets the stored logins of their registries, and no others.
    pub pulls: Vec<String>,
}

#[derive(Debug)]
pub struct BuildFailure {
    pub reason: String,
    /// The last lines of the build's output, which are safe to print.
    pub tail: Vec<String>,
}

impl Engine {
    /// Looks up an image, and returns `None` if the engine does not have it.
    #[instrument(level = "debug", skip_all, fields(image = name))]
    pub async fn inspect_image(&self, name: &str) -> Result<Option<ImageInfo>> {
        let image = match self.docker.inspect_image(name).await {
            Ok(image) => image,
            Err(error) if status_of(&error) == Some(404) => return Ok(None),
            Err(error) => return Err(self.failed(&format!("look up the image {name}"), &error)),
        };
        let config = image.config.unwrap_or_default();
        Ok(Some(ImageInfo {
            id: image.id.ok_or_else(|| Error::environment(format!("the engine gave no id for the image {name}")))?,
            os: image.os.unwrap_or_default(),
            architecture: image.architecture.unwrap_or_default(),
            user: config.user.unwrap_or_default(),
            working_dir: config.working_dir.unwrap_or_default(),
            entry_point: config.entrypoint.unwrap_or_default(),
            healthcheck: config.healthcheck.map(healthcheck),
            command: config.cmd.unwrap_or_default(),
            volumes: config.volumes.unwrap_or_default(),
            has_build_triggers: config.on_build.is_some_and(|triggers| !triggers.is_empty()),
            labels: config.labels.unwrap_or_default(),
        }))
    }

    /// Pulls an image, with the stored login for its registry if there is one.
    #[instrument(level = "debug", skip_all, fields(image = name))]
    pub async fn pull_image(&self, name: &str, progress: &ProgressSink) -> Result<ImageInfo> {
        let failed = |why: &str| Error::environment(format!("cannot pull the image {name}: {why}"));
        let options = CreateImageOptions { from_image: Some(registry::with_tag(name)), ..Default::default() };
        let mut updates = pin!(self.docker.create_image(Some(options), None, registry::stored_login(name).await));
        while let Some(item) = tokio::time::timeout(PULL_SILENCE_LIMIT, updates.next())
            .await
            .map_err(|_| failed("the download stalled"))?
        {
            let item = item.map_err(|error| failed(&reason(&error)))?;
            let bytes = item.progress_detail.and_then(|bytes| bytes.current.zip(bytes.total));
            let amount = bytes.map(|(done, all)| format!("{} of {} MB", done / 1_000_000, all / 1_000_000));
            let line = [item.id, item.status, amount].into_iter().flatten().collect::<Vec<_>>().join(" ");
            progress(Progress::Detail(text::one_line(&line, LINE_BYTES)));
        }
        self.inspect_image(name).await?.ok_or_else(|| failed("the engine ended the download without the image"))
    }

    /// Builds an image. If the future is dropped, the engine stops the build and removes its container.
    #[instrument(level = "debug", skip_all, fields(image = %request.tag))]
    pub async fn build_image(&self, request: BuildRequest, progress: &ProgressSink) -> Result<(), BuildFailure> {
        let mut options = BuildImageOptions {
            dockerfile: request.dockerfile,
            t: Some(request.tag),
            forcerm: true,
            buildargs: Some(request.arguments),
            cpusetcpus: self.cpuset(),
            networkmode: (!request.network).then(|| "none".into()),
            ..Default::default()
        };
        // Podman's one builder knows BuildKit's syntax but not its protocol.
        if request.buildkit && !self.is_podman() {
            options.version = BuilderVersion::BuilderBuildKit;
            options.session = Some(hex::encode(rand::random::<[u8; 16]>()));
        }
        let logins = registry::stored_logins(&request.pulls).await;
        let docker = self.docker.clone().with_timeout(UPLOAD_LIMIT);
        let mut updates = pin!(docker.build_image(options, logins, Some(bollard::body_try_stream(request.context))));
        let mut log = BuildLog::new(progress);
        loop {
            match tokio::time::timeout(BUILD_SILENCE_LIMIT, updates.next()).await {
                Ok(None) => return Ok(()),
                Ok(Some(Ok(item))) => log.add(item),
                Ok(Some(Err(error))) => return Err(log.into_failure(reason(&error))),
                Err(_) => return Err(log.into_failure("it printed nothing for an hour".into())),
            }
        }
    }

    /// Returns the address at which a build's steps reach the engine's side of their network.
    pub async fn bridge_gateway(&self) -> Option<IpAddr> {
        let ranges = self.docker.inspect_network("bridge", None).await.ok()?.ipam?.config?;
        ranges.into_iter().find_map(|range| {
            // An engine may name no gateway until it has restarted. It is then the subnet's first address.
            let subnet = range.subnet.and_then(|subnet| subnet.split('/').next()?.parse::<Ipv4Addr>().ok());
            let first = subnet.map(|subnet| Ipv4Addr::from_bits(subnet.to_bits() | 1));
            range.gateway.and_then(|gateway| gateway.parse().ok()).or(first).map(IpAddr::V4)
        })
    }

    /// Returns the proxies that the docker client's `config.json` gives for this engine, as a JSON object or null.
    pub fn configured_proxies(&self) -> serde_json::Value {
        let proxies = &discovery::client_settings()["proxies"];
        proxies.get(self.endpoint()).unwrap_or(&proxies["default"]).clone()
    }

    #[instrument(level = "debug", skip_all, fields(image = name))]
    pub async fn tag_image(&self, id: &str, name: &str) -> Result<()> {
        let (repository, tag) = name.rsplit_once(':').unwrap_or((name, "latest"));
        let options = TagImageOptions { repo: Some(repository.into()), tag: Some(tag.into()) };
        self.docker.tag_image(id, Some(options)).await.map_err(|error| self.failed(&format!("tag {name}"), &error))
    }

    /// Removes an image, never by force and never with its parent. Returns false if something still needs it.
    #[instrument(level = "debug", skip_all, fields(image = name))]
    pub(super) async fn remove_image(&self, name: &str) -> Result<bool> {
        let options = RemoveImageOptions { noprune: true, ..Default::default() };
        match self.docker.remove_image(name, Some(options), None).await {
            Ok(_) => Ok(true),
            Err(error) => match status_of(&error) {
                Some(404) => Ok(true),
                Some(409) => Ok(false),
                _ => Err(self.failed(&format!("remove the image {name}"), &error)),
            },
        }
    }
}

/// Converts an image's health check, in which 0 stands for the default.
fn healthcheck(config: HealthConfig) -> Healthcheck {
    let usual = Healthcheck::of_test(&config.test.unwrap_or_default());
    let positive =
        |number: Option<i64>| number.and_then(|number| u64::try_from(number).ok()).filter(|number| *number > 0);
    let time = |nanoseconds, usual| positive(nanoseconds).map_or(usual, Duration::from_nanos);
    Healthcheck {
        interval: time(config.interval, usual.interval),
        timeout: time(config.timeout, usual.timeout),
        start_period: time(config.start_period, usual.start_period),
        retries: positive(config.retries).and_then(|retries| retries.try_into().ok()).unwrap_or(usual.retries),
        ..usual
    }
}

/// Cuts a build's output into lines, reports each, and keeps the last few.
struct BuildLog<'a> {
    progress: &'a ProgressSink,
    unfinished: Vec<u8>,
    tail: VecDeque<String>,
    announced_steps: HashSet<String>,
}

impl<'a> BuildLog<'a> {
    fn new(progress: &'a ProgressSink) -> Self {
        Self { progress, unfinished: Vec::new(), tail: VecDeque::new(), announced_steps: HashSet::new() }
    }

    fn add(&mut self, item: BuildInfo) {
        self.write(item.stream.unwrap_or_default().as_bytes());
        if let Some(BuildInfoAux::BuildKit(status)) = item.aux {
            for step in status.vertexes {
                if step.started.is_some() && self.announced_steps.insert(step.digest) {
                    self.write(format!("\n{}\n", step.name).as_bytes());
                }
            }
            for log in status.logs {
                self.write(&log.msg);
            }
        }
    }

    fn write(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            if matches!(byte, b'\n' | b'\r') {
                self.end_line();
            } else if self.unfinished.len() < LINE_BYTES {
                self.unfinished.push(byte);
            }
        }
    }

    fn end_line(&mut self) {
        // The classic builder paints whatever a step wrote to stderr red.
        let line = String::from_utf8_lossy(&self.unfinished).replace("\x1b[91m", "").replace("\x1b[0m", "");
        self.unfinished.clear();
        let is_bookkeeping = line.starts_with(" ---> ") || line.starts_with("Removing intermediate container");
        if is_bookkeeping || line.trim().is_empty() {
            return;
        }
        let line = text::printable(&without_passwords(line.trim_end()));
        (self.progress)(Progress::Detail(line.clone()));
        if self.tail.len() == TAIL_LINES {
            self.tail.pop_front();
        }
        self.tail.push_back(line);
    }

    fn into_failure(mut self, reason: String) -> BuildFailure {
        self.end_line();
        BuildFailure { reason: without_passwords(&reason), tail: self.tail.into() }
    }
}

/// Hides the user and password of each URL. Tools print the proxy's address when they cannot reach it, and a build's
/// tail is stored in the run directory.
fn without_passwords(line: &str) -> String {
    let hide = |part: &str| {
        let authority = part.split(['/', ' ']).next().unwrap_or(part);
        authority.rfind('@').map_or_else(|| part.to_owned(), |at| format!("***{}", &part[at..]))
    };
    let mut parts = line.split("://");
    parts.next().map(str::to_owned).into_iter().chain(parts.map(hide)).collect::<Vec<_>>().join("://")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tail_holds_whole_plain_lines_and_no_password() {
        let progress: ProgressSink = std::sync::Arc::new(|_| ());
        let mut log = BuildLog::new(&progress);
        log.write("old\n".repeat(100).as_bytes());
        log.write(b" ---> 0123\n\x1b[91mcannot reach http://me:se");
        log.write(b"cret@proxy:8/a@b\n\x1b[0mbell \x07");
        let tail = log.into_failure(String::new()).tail;
        assert_eq!(tail.len(), TAIL_LINES);
        assert_eq!(tail[TAIL_LINES - 3..], ["old", "cannot reach http://***@proxy:8/a@b", "bell \\u{7}"]);
    }
}
