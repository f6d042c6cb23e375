//! The labels that mark what is ours, and the containers that we left in the engine.

use bollard::models::{ContainerSummary, ContainerSummaryStateEnum};
use bollard::query_parameters::{ListContainersOptions, RemoveContainerOptions};
use tracing::instrument;

use super::Engine;
use super::engine::status_of;
use super::owner::{self, Liveness, OWNER_LABEL};
use crate::domain::Result;

/// The label for the tag that we gave an image. Derived images inherit it but not the tag, which tells them apart.
pub const IMAGE_LABEL: &str = "sandbox.image";
/// The label for the id of the image that one of ours was built on.
pub const PARENT_LABEL: &str = "sandbox.parent";
/// The label for the builder's owner id on the steps of a build. It is empty on a finished image.
pub const BUILDER_LABEL: &str = "sandbox.builder";

/// A container of ours whose owner is surely dead.
#[derive(Debug, Clone)]
pub struct Orphan {
    pub id: String,
    pub name: String,
}

/// Returns our containers whose owner is surely dead.
pub async fn orphans(engine: &Engine) -> Result<Vec<Orphan>> {
    let mut orphans = Vec::new();
    for container in containers(engine).await? {
        let Some(owner) = container.labels.as_ref().and_then(|labels| labels.get(OWNER_LABEL)) else { continue };
        let created = container.created.unwrap_or(i64::MAX);
        let is_running = container.state == Some(ContainerSummaryStateEnum::RUNNING);
        if !is_abandoned(owner, created, is_running) {
            continue;
        }
        // `docker commit` copies the label into an image, and from there it reaches the user's own containers.
        let image = match &container.image_id {
            Some(id) => engine.inspect_image(id).await?,
            None => None,
        };
        if image.is_some_and(|image| image.labels.get(OWNER_LABEL) == Some(owner)) {
            continue;
        }
        let Some(id) = container.id else { continue };
        let name = container.names.iter().flatten().next().unwrap_or(&id).trim_start_matches('/').to_owned();
        orphans.push(Orphan { id, name });
    }
    Ok(orphans)
}

#[instrument(level = "debug", skip_all, fields(container = %orphan.name))]
pub async fn remove_orphan(engine: &Engine, orphan: &Orphan) -> Result<()> {
    let options = RemoveContainerOptions { force: true, v: true, ..Default::default() };
    match engine.docker.remove_container(&orphan.id, Some(options)).await {
        // The engine has removed it, or is doing so.
        Err(error) if matches!(status_of(&error), Some(404 | 409)) => Ok(()),
        removed => removed.map_err(|error| engine.failed(&format!("remove the container {}", orphan.name), &error)),
    }
}

/// Returns whether a container or build step has surely lost its owner. `created` is in seconds since 1970.
pub(super) fn is_abandoned(owner: &str, created: i64, is_running: bool) -> bool {
    match owner::liveness(owner) {
        Liveness::Dead => true,
        Liveness::OtherBoot => !is_running && owner::boot_time().is_some_and(|boot| created < boot),
        Liveness::PerhapsAlive => false,
    }
}

/// Lists all of the engine's containers, whoever made them.
#[instrument(name = "list_containers", level = "debug", skip_all)]
pub(super) async fn containers(engine: &Engine) -> Result<Vec<ContainerSummary>> {
    let options = ListContainersOptions { all: true, ..Default::default() };
    engine.docker.list_containers(Some(options)).await.map_err(|error| engine.failed("list its containers", &error))
}
