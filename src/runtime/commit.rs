//! Makes an image by one command in one container. A Dockerfile would cost a container and a commit for each line.

use std::collections::HashMap;
use std::pin::pin;
use std::time::Duration;

use bollard::container::LogOutput;
use bollard::models::{ContainerConfig, ContainerCreateBody};
use bollard::query_parameters::CommitContainerOptions;
use futures::StreamExt;

use super::archive::Entry;
use super::engine::reason;
use super::{ContainerSpec, Engine, ImageInfo, OWNER_LABEL, User, copy, docker_container, janitor};
use crate::domain::{Context, Error, Result, container_layout, text};

const TIME_LIMIT: Duration = Duration::from_secs(4 * 3600);
const CAPABILITIES: &[&str] = &["CHOWN", "DAC_OVERRIDE", "FOWNER", "SETGID", "SETUID"];
const MAX_STDERR_BYTES: usize = 2000;

/// Describes an image to make. It has no entry point or health check, works in `/`, and has the rest of its settings
/// from the base.
pub struct CommitSpec {
    pub base: ImageInfo,
    pub files: Vec<Entry>,
    /// The command that changes the base. It runs as root, with no network. With none, only the files are added.
    pub command: Vec<String>,
    pub tag: String,
    pub user: User,
    /// Makes the image's labels from what the command printed. Neither keys nor values may need quotes.
    pub labels: Labeller,
}

type Labeller = Box<dyn Fn(&[u8]) -> HashMap<String, String> + Send + Sync>;

impl Engine {
    pub async fn commit_image(&self, commit: CommitSpec) -> Result<()> {
        let (engine, name) = (self.clone(), docker_container::new_name());
        // A task of its own removes the container even if the caller stops waiting.
        let work = tokio::spawn(tracing::Instrument::in_current_span(async move {
            janitor::watch(&engine, &name);
            let made = tokio::time::timeout(TIME_LIMIT, async {
                let stdout = engine.run_for_commit(&name, &commit).await?;
                engine.commit(&name, &commit, &stdout).await
            });
            let made = made.await;
            docker_container::remove(&engine, &name).await;
            made.map_err(|_| Error::environment("it did not end"))?
        }));
        work.await.or_environment(|| "it was cut short")?
    }

    async fn run_for_commit(&self, name: &str, commit: &CommitSpec) -> Result<Vec<u8>> {
        let docker = self.docker.clone().with_timeout(TIME_LIMIT);
        let spec = ContainerSpec {
            capabilities: CAPABILITIES,
            files: commit.files.clone(),
            ..ContainerSpec::of(&commit.base.id)
        };
        // The image would inherit a `cmd` or an `env`.
        let (entrypoint, usual) = (Some(commit.command.clone()), super::lockdown::configuration(self, &spec)?);
        let mut body = ContainerCreateBody { entrypoint, cmd: None, env: None, ..usual };
        body.host_config.get_or_insert_default().auto_remove = Some(false);
        if commit.command.is_empty() {
            body.entrypoint = Some(vec![container_layout::GUEST.into()]);
            docker_container::create(self, name, body).await?;
            return copy::put(self, name, spec.files).await.map(|()| Vec::new());
        }
        let mut attached = docker_container::launch(self, name, body, spec).await?;
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        while let Some(chunk) = attached.output.next().await {
            match chunk.map_err(|error| self.failed("follow a container", &error))? {
                LogOutput::StdOut { message } => stdout.extend(message),
                other => stderr.extend(other.into_bytes().iter().take(MAX_STDERR_BYTES - stderr.len())),
            }
        }
        match pin!(docker.wait_container(name, None)).next().await {
            Some(Ok(end)) if end.status_code == 0 => Ok(stdout),
            Some(Err(error)) if stderr.is_empty() => Err(Error::environment(reason(&error))),
            _ => Err(Error::environment(text::one_line(&String::from_utf8_lossy(&stderr), MAX_STDERR_BYTES))),
        }
    }

    async fn commit(&self, name: &str, commit: &CommitSpec, stdout: &[u8]) -> Result<()> {
        let CommitSpec { base, tag, user, .. } = commit;
        let mut labels = (commit.labels)(stdout);
        // The container's own would make the image's containers look like this process's.
        labels.insert(OWNER_LABEL.into(), String::new());
        // Podman ignores the settings in the request's body.
        let changes = self.is_podman().then(|| {
            let command = serde_json::Value::from(base.command.clone());
            let settings = [format!("USER {user}"), "ENTRYPOINT []".into(), format!("CMD {command}")];
            let labels = labels.iter().map(|(key, value)| format!("LABEL {key}={value}"));
            settings.into_iter().chain(labels).collect::<Vec<_>>().join("\n")
        });
        let (repository, version) = tag.rsplit_once(':').unwrap_or((tag, "latest"));
        let options = CommitContainerOptions {
            container: Some(name.into()),
            repo: Some(repository.into()),
            tag: Some(version.into()),
            pause: false,
            changes,
            ..Default::default()
        };
        let config = ContainerConfig {
            user: Some(user.to_string()),
            entrypoint: Some(Vec::new()),
            cmd: Some(base.command.clone()),
            labels: Some(labels),
            ..Default::default()
        };
        let committed = self.docker.clone().with_timeout(TIME_LIMIT).commit_container(options, config).await;
        committed.map(drop).map_err(|error| self.failed("save the image", &error))
    }
}
