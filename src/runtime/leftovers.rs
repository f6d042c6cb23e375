//! Finding and removing what we left in the engine, and nothing else.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use bollard::models::{ContainerSummary, ContainerSummaryStateEnum, ImageSummary};
use bollard::query_parameters::{ListContainersOptions, ListImagesOptions, RemoveContainerOptions};

use super::Engine;
use super::engine::status_of;
use super::owner::{self, Fate, OWNER_LABEL};
use crate::domain::Result;

/// Holds the tag that we gave an image. Derived images inherit the label but not the tag, which tells them apart.
pub const IMAGE_LABEL: &str = "sandbox.image";
/// Holds the id of the image that one of ours was built on.
pub const PARENT_LABEL: &str = "sandbox.parent";
/// Holds the builder's owner id on the steps of a build, and is empty on a finished image.
pub const BUILDER_LABEL: &str = "sandbox.builder";

/// A container of ours whose owner is surely dead.
#[derive(Debug, Clone)]
pub struct Orphan {
    pub id: String,
    pub name: String,
    pub age: Duration,
}

/// An image that we built, or the remains of a build whose process died.
#[derive(Debug, Clone)]
pub struct OwnImage {
    /// Its tag, or the id of an unfinished build.
    pub name: String,
    /// Bytes, without those of the image that it was built on.
    pub size: u64,
    pub age: Duration,
    /// A container uses it, or uses an image that we built on it.
    pub in_use: bool,
    /// Every name of ours that it has.
    references: Vec<String>,
}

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
        orphans.push(Orphan { id, name, age: age(created) });
    }
    Ok(orphans)
}

pub async fn remove_orphan(engine: &Engine, orphan: &Orphan) -> Result<()> {
    let options = RemoveContainerOptions { force: true, v: true, ..Default::default() };
    match engine.docker.remove_container(&orphan.id, Some(options)).await {
        // The engine has removed it, or is doing so.
        Err(error) if matches!(status_of(&error), Some(404 | 409)) => Ok(()),
        removed => removed.map_err(|error| engine.failed(&format!("remove the container {}", orphan.name), &error)),
    }
}

/// Newest first, which is the order to remove them in. Remove orphans first, or their images count as in use.
pub async fn own_images(engine: &Engine) -> Result<Vec<OwnImage>> {
    let mut images = list_images(engine, HashMap::new()).await?;
    images.sort_by_key(|image| std::cmp::Reverse((image.created, image.size)));
    let used = containers(engine).await?.into_iter().filter_map(|container| container.image_id).collect();
    Ok(select_own(&images, used))
}

/// False if it was kept because it is in use.
pub async fn remove_own_image(engine: &Engine, image: &OwnImage) -> Result<bool> {
    if image.in_use {
        return Ok(false);
    }
    for reference in &image.references {
        if !engine.remove_image(reference).await? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Removes the steps that this process completed in a failed build of `tag`.
pub async fn discard_unfinished(engine: &Engine, tag: &str) -> Result<()> {
    let labels = vec![format!("{IMAGE_LABEL}={tag}"), format!("{BUILDER_LABEL}={}", owner::owner_id())];
    let filters = HashMap::from([("label".into(), labels), ("dangling".into(), vec!["true".into()])]);
    for image in list_images(engine, filters).await? {
        engine.remove_image(&image.id).await?;
    }
    Ok(())
}

fn select_own(images: &[ImageSummary], used_by_containers: Vec<String>) -> Vec<OwnImage> {
    let by_id: HashMap<&str, &ImageSummary> = images.iter().map(|image| (image.id.as_str(), image)).collect();
    let parent = |id: &str| by_id.get(id).and_then(|image| image.labels.get(PARENT_LABEL));
    let mut used = HashSet::new();
    let mut pending = used_by_containers;
    while let Some(id) = pending.pop() {
        if used.insert(id.clone()) {
            pending.extend(parent(&id).cloned());
        }
    }
    let describe = |image: &ImageSummary| {
        let references = own_references(image);
        let inherited = parent(&image.id).and_then(|id| by_id.get(id.as_str())).map_or(0, |parent| parent.size);
        Some(OwnImage {
            name: references.first()?.clone(),
            size: image.size.saturating_sub(inherited).try_into().unwrap_or(0),
            age: age(image.created),
            in_use: used.contains(&image.id),
            references,
        })
    };
    images.iter().filter_map(describe).collect()
}

fn own_references(image: &ImageSummary) -> Vec<String> {
    let Some(tag) = image.labels.get(IMAGE_LABEL).filter(|tag| tag.starts_with("sandbox-")) else { return Vec::new() };
    let is_untagged = image.repo_tags.iter().all(|name| name == "<none>:<none>");
    let builder = image.labels.get(BUILDER_LABEL);
    if is_untagged && builder.is_some_and(|builder| is_abandoned(builder, image.created, false)) {
        return vec![image.id.clone()];
    }
    // Podman puts a registry before the name, and a passed check adds a second tag with a suffix.
    let is_ours = |name: &&String| name.rsplit('/').next().is_some_and(|name| name.starts_with(tag));
    let mut names: Vec<String> = image.repo_tags.iter().filter(is_ours).cloned().collect();
    names.sort();
    names
}

fn is_abandoned(owner: &str, created: i64, is_running: bool) -> bool {
    match owner::fate(owner) {
        Fate::Dead => true,
        Fate::OtherBoot => !is_running && owner::boot_time().is_some_and(|boot| created < boot),
        Fate::PerhapsAlive => false,
    }
}

pub(super) fn age(created: i64) -> Duration {
    Duration::from_secs(jiff::Timestamp::now().as_second().saturating_sub(created).try_into().unwrap_or(0))
}

async fn containers(engine: &Engine) -> Result<Vec<ContainerSummary>> {
    let options = ListContainersOptions { all: true, ..Default::default() };
    engine.docker.list_containers(Some(options)).await.map_err(|error| engine.failed("list its containers", &error))
}

async fn list_images(engine: &Engine, filters: HashMap<String, Vec<String>>) -> Result<Vec<ImageSummary>> {
    let options = ListImagesOptions { filters: Some(filters), ..Default::default() };
    engine.docker.list_images(Some(options)).await.map_err(|error| engine.failed("list its images", &error))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn image(id: &str, tags: &[&str], labels: &[(&str, &str)]) -> ImageSummary {
        ImageSummary {
            id: id.into(),
            repo_tags: tags.iter().map(ToString::to_string).collect(),
            labels: labels.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect(),
            ..Default::default()
        }
    }

    #[test]
    fn inherited_labels_do_not_make_an_image_ours() {
        let labels = [(IMAGE_LABEL, "sandbox-task:1"), (BUILDER_LABEL, "")];
        let images = [
            image("ours", &["sandbox-task:1", "kept-by-the-user:1"], &labels),
            image("derived", &["theirs:1"], &labels),
            image("derived-and-untagged", &[], &labels),
            image("being-built", &[], &[labels[0], (BUILDER_LABEL, owner::owner_id())]),
            image("only-named-like-ours", &["sandbox-base:local"], &[]),
        ];
        let own = select_own(&images, Vec::new());
        assert_eq!(own.iter().map(|image| &image.references).collect::<Vec<_>>(), [&["sandbox-task:1"]]);
    }

    #[test]
    fn the_images_below_one_in_use_are_in_use() {
        let images = [
            image("a", &["sandbox-agent:1"], &[(IMAGE_LABEL, "sandbox-agent:1"), (PARENT_LABEL, "s")]),
            image("s", &["sandbox-scoring:1"], &[(IMAGE_LABEL, "sandbox-scoring:1"), (PARENT_LABEL, "base")]),
            image("idle", &["sandbox-agent:2"], &[(IMAGE_LABEL, "sandbox-agent:2"), (PARENT_LABEL, "s")]),
        ];
        let own = select_own(&images, vec!["a".into()]);
        assert_eq!(own.iter().map(|image| image.in_use).collect::<Vec<_>>(), [true, true, false]);
    }
}
