//! Saves a container's files, and puts them into a new container. The host never unpacks them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::time::Duration;

use bollard::models::ContainerConfig;
use bollard::query_parameters::{CommitContainerOptions, DownloadFromContainerOptions, UploadToContainerOptions};
use futures::StreamExt;
use tokio::fs::{self, File};
use tokio::io::AsyncWriteExt;
use tokio_util::io::ReaderStream;

use super::leftovers::{BUILDER_LABEL, IMAGE_LABEL, PARENT_LABEL};
use super::{Engine, OWNER_LABEL};
use crate::domain::harbor::Snapshot;
use crate::domain::{Context, Result};

/// The repository of the images that hold saved containers.
pub const REPOSITORY: &str = "sandbox-snapshot";
const TIME_LIMIT: Duration = Duration::from_secs(3600);

/// Whether `name` is that of a saved container. A run directory may come from someone else, and name any image.
pub fn is_snapshot(name: &str) -> bool {
    name.split_once(':').is_some_and(|(repository, tag)| repository == REPOSITORY && hex::decode(tag).is_ok())
}

/// Saves a container as an image, and each volume that it can write as an archive in `folder`.
#[tracing::instrument(name = "save_container", level = "debug", skip_all)]
pub(super) async fn save(engine: &Engine, container: &str, folder: &Path) -> Result<Snapshot> {
    let (docker, failed) =
        (engine.docker.clone().with_timeout(TIME_LIMIT), |error| engine.failed("save a container", &error));
    let facts = docker.inspect_container(container, None).await.map_err(failed)?;
    let writable = facts.mounts.into_iter().flatten().filter(|mount| mount.name.is_some() && mount.rw == Some(true));
    let volumes: Vec<String> = writable.filter_map(|mount| mount.destination).collect();
    for (path, archive) in volumes.iter().zip(archives(folder)) {
        let cannot = || format!("cannot write {}", archive.display());
        fs::create_dir_all(folder).await.or_environment(cannot)?;
        let mut file = File::create(&archive).await.or_environment(cannot)?;
        let options = DownloadFromContainerOptions { path: path.clone() };
        let mut chunks = pin!(docker.download_from_container(container, Some(options)));
        while let Some(chunk) = chunks.next().await {
            file.write_all(&chunk.map_err(failed)?).await.or_environment(cannot)?;
        }
        file.flush().await.or_environment(cannot)?;
    }
    let tag = hex::encode(rand::random::<[u8; 12]>());
    let image = format!("{REPOSITORY}:{tag}");
    let labels = [
        (IMAGE_LABEL, &*image),
        (PARENT_LABEL, facts.image.as_deref().unwrap_or("")),
        (BUILDER_LABEL, ""),
        (OWNER_LABEL, ""),
    ];
    let labels = HashMap::from(labels.map(|(key, value)| (key.to_owned(), value.to_owned())));
    let options = CommitContainerOptions {
        container: Some(container.into()),
        repo: Some(REPOSITORY.into()),
        tag: Some(tag),
        pause: false,
        ..Default::default()
    };
    let config = ContainerConfig { labels: Some(labels), ..Default::default() };
    docker.commit_container(options, config).await.map_err(failed)?;
    Ok(Snapshot { image, volumes })
}

/// Fills the volumes of a container that has not started from the archives in `folder`.
pub(super) async fn restore_volumes(engine: &Engine, container: &str, volumes: &[String], folder: &Path) -> Result<()> {
    let docker = engine.docker.clone().with_timeout(TIME_LIMIT);
    for (path, archive) in volumes.iter().zip(archives(folder)) {
        let file = File::open(&archive).await.or_environment(|| format!("cannot read {}", archive.display()))?;
        let parent = Path::new(path).parent().and_then(Path::to_str).unwrap_or("/");
        let options = UploadToContainerOptions { path: parent.into(), ..Default::default() };
        let put =
            docker.upload_to_container(container, Some(options), bollard::body_try_stream(ReaderStream::new(file)));
        put.await.map_err(|error| engine.failed("restore a volume", &error))?;
    }
    Ok(())
}

fn archives(folder: &Path) -> impl Iterator<Item = PathBuf> {
    (0..).map(|number| folder.join(format!("{number}.tar")))
}

impl Engine {
    /// Removes a saved container. One that cannot be removed is left to `sandbox clean`.
    pub async fn remove_snapshot(&self, image: &str) {
        if is_snapshot(image)
            && let Err(error) = self.remove_image(image).await
        {
            tracing::debug!(cause = error.cause(), "cannot remove a saved container");
        }
    }
}
