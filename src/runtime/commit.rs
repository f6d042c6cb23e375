//! An image made by one command in one container. A Dockerfile would cost a container and a commit for each line.

use std::collections::HashMap;
use std::pin::pin;
use std::time::Duration;

use bollard::container::LogOutput;
use bollard::models::{ContainerConfig, ContainerCreateBody};
use bollard::query_parameters::{
    AttachContainerOptions, CommitContainerOptions, CreateContainerOptions, UploadToContainerOptions,
};
use futures::StreamExt;

use super::archive::{self, Entry};
use super::engine::reason;
use super::{ContainerSpec, Engine, ImageFacts, OWNER_LABEL, User, docker_container, janitor};
use crate::domain::{Context, Error, Result, text};

const TIME_LIMIT: Duration = Duration::from_secs(1800);
const CAPABILITIES: &[&str] = &["CHOWN", "DAC_OVERRIDE", "FOWNER", "SETGID", "SETUID"];
const MOST_SAID: usize = 2000;

/// The new image has no entry point or health check, and works in `/`. The rest of its settings are the base's.
pub struct CommitSpec {
    pub base: ImageFacts,
    pub files: Vec<Entry>,
    /// Runs as root, with no network.
    pub command: Vec<String>,
    pub tag: String,
    pub user: User,
    /// Of what the command printed. Neither keys nor values may need quotes.
    pub labels: Labeller,
}

type Labeller = Box<dyn Fn(&[u8]) -> HashMap<String, String> + Send + Sync>;

impl Engine {
    pub async fn amend_image(&self, amendment: CommitSpec) -> Result<()> {
        let (engine, name) = (self.clone(), docker_container::new_name());
        // A task of its own removes the container even if the caller stops waiting.
        let work = tokio::spawn(async move {
            janitor::watch(&engine, &name);
            let made = tokio::time::timeout(TIME_LIMIT, async {
                let printed = engine.run_amendment(&name, &amendment).await?;
                engine.commit(&name, &amendment, &printed).await
            });
            let made = made.await;
            docker_container::remove(&engine, &name).await;
            made.map_err(|_| Error::environment("it did not end"))?
        });
        work.await.or_environment(|| "it was cut short")?
    }

    async fn run_amendment(&self, name: &str, amendment: &CommitSpec) -> Result<Vec<u8>> {
        let docker = self.docker.clone().with_timeout(TIME_LIMIT);
        let spec = ContainerSpec { capabilities: CAPABILITIES, ..ContainerSpec::of(&amendment.base.id) };
        // The image would inherit a `cmd` or an `env`.
        let (entrypoint, usual) = (Some(amendment.command.clone()), super::lockdown::configuration(self, &spec)?);
        let mut body = ContainerCreateBody { entrypoint, cmd: None, env: None, ..usual };
        body.host_config.get_or_insert_default().auto_remove = Some(false);
        let options = CreateContainerOptions { name: Some(name.to_owned()), ..Default::default() };
        docker
            .create_container(Some(options), body)
            .await
            .map_err(|error| self.failed("create a container", &error))?;

        let options = UploadToContainerOptions { path: "/".into(), ..Default::default() };
        let files = bollard::body_try_stream(archive::stream(amendment.files.clone()));
        let uploaded = docker.upload_to_container(name, Some(options), files).await;
        uploaded.map_err(|error| self.failed("copy our files into a container", &error))?;

        let options = AttachContainerOptions { stream: true, stdout: true, stderr: true, ..Default::default() };
        let attached = docker.attach_container(name, Some(options)).await;
        let mut attached = attached.map_err(|error| self.failed("attach to a container", &error))?;
        docker.start_container(name, None).await.map_err(|error| self.failed("start a container", &error))?;
        let (mut printed, mut said) = (Vec::new(), Vec::new());
        while let Some(chunk) = attached.output.next().await {
            match chunk.map_err(|error| self.failed("follow a container", &error))? {
                LogOutput::StdOut { message } => printed.extend(message),
                other => said.extend(other.into_bytes().iter().take(MOST_SAID - said.len())),
            }
        }
        match pin!(docker.wait_container(name, None)).next().await {
            Some(Ok(end)) if end.status_code == 0 => Ok(printed),
            Some(Err(error)) if said.is_empty() => Err(Error::environment(reason(&error))),
            _ => Err(Error::environment(text::one_line(&String::from_utf8_lossy(&said), MOST_SAID))),
        }
    }

    async fn commit(&self, name: &str, amendment: &CommitSpec, printed: &[u8]) -> Result<()> {
        let CommitSpec { base, tag, user, .. } = amendment;
        let mut labels = (amendment.labels)(printed);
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
