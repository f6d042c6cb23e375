//! Tells our images from the user's, and removes ours without what they were built on.

use std::collections::{HashMap, HashSet};

use bollard::models::ImageSummary;
use bollard::query_parameters::ListImagesOptions;
use tracing::instrument;

use super::leftovers::{BUILDER_LABEL, IMAGE_LABEL, PARENT_LABEL, is_abandoned};
use super::{Engine, owner_id, usage};
use crate::domain::Result;

/// An image that we built, or the remains of a build whose process died.
#[derive(Debug, Clone)]
pub struct OwnImage {
    pub id: String,
    /// Every name of ours that it has, or else its id.
    pub references: Vec<String>,
    /// The id of the image that it was built on.
    pub parent: String,
    /// The ids and bytes of the steps down to that image, its own first. Other images may share some.
    pub steps: Vec<(String, u64)>,
    /// When it was built, in seconds since 1970.
    pub created: i64,
    /// Whether it, or an image built on it, has a container, is held by a process, or has a tag of the user's.
    pub in_use: bool,
}

impl OwnImage {
    /// Returns the names under which processes hold the image. They lack the registry that Podman puts first.
    pub fn names(&self) -> Vec<String> {
        self.references.iter().map(|name| without_registry(name).to_owned()).collect()
    }
}

impl Engine {
    /// Lists our images, each before the image that it was built on.
    pub(super) async fn own_images(&self, used_by_containers: Vec<String>) -> Result<Vec<OwnImage>> {
        let mut images = self.all_images().await?;
        images.sort_by_key(|image| std::cmp::Reverse((image.created, image.size)));
        Ok(select_own(&images, used_by_containers, usage::is_held))
    }

    /// Removes an image and its build steps. Returns false if it was kept because something needs it.
    pub(super) async fn remove_own_image(&self, image: &OwnImage) -> Result<bool> {
        for reference in &image.references {
            if !self.remove_image(reference).await? {
                return Ok(false);
            }
        }
        self.remove_steps(image.steps.get(1..).unwrap_or_default()).await.map(|()| true)
    }

    /// Removes the steps that this process completed in a failed build of `tag`.
    pub async fn discard_unfinished(&self, tag: &str) -> Result<()> {
        let images = self.all_images().await?;
        let graph = ImageGraph::of(&images);
        for image in images.iter().filter(|image| graph.is_dangling(image)) {
            if label(image, IMAGE_LABEL) == tag && label(image, BUILDER_LABEL) == owner_id() {
                self.remove_steps(&graph.steps(image)).await?;
            }
        }
        Ok(())
    }

    /// Removes build steps one by one, since the engine's own pruning would go on to a base image that has no tag.
    async fn remove_steps(&self, steps: &[(String, u64)]) -> Result<()> {
        for (id, _) in steps {
            if !self.remove_image(id).await? {
                break;
            }
        }
        Ok(())
    }

    #[instrument(name = "list_images", level = "debug", skip_all)]
    async fn all_images(&self) -> Result<Vec<ImageSummary>> {
        let options = ListImagesOptions { all: true, ..Default::default() };
        self.docker.list_images(Some(options)).await.map_err(|error| self.failed("list its images", &error))
    }
}

/// The engine's images, indexed so that parents and tags can be followed.
struct ImageGraph<'a> {
    by_id: HashMap<&'a str, &'a ImageSummary>,
    by_tag: HashMap<&'a str, &'a ImageSummary>,
    parents: HashSet<&'a str>,
}

impl<'a> ImageGraph<'a> {
    fn of(images: &'a [ImageSummary]) -> Self {
        Self {
            by_id: images.iter().map(|image| (without_algorithm(&image.id), image)).collect(),
            by_tag: images
                .iter()
                .flat_map(|image| tags(image).map(move |tag| (without_registry(tag), image)))
                .collect(),
            parents: images.iter().map(|image| without_algorithm(&image.parent_id)).collect(),
        }
    }

    fn find(&self, id: &str) -> Option<&'a ImageSummary> {
        self.by_id.get(without_algorithm(id)).copied()
    }

    fn is_dangling(&self, image: &ImageSummary) -> bool {
        tags(image).next().is_none() && !self.parents.contains(without_algorithm(&image.id))
    }

    /// Returns the id and bytes of `image` and of each build step between it and its base.
    fn steps(&self, image: &'a ImageSummary) -> Vec<(String, u64)> {
        let base = self.find(label(image, PARENT_LABEL));
        let is_step = |step: &&ImageSummary| {
            let is_pulled = step.repo_digests.iter().any(|digest| !digest.starts_with("<none>"));
            base.is_none_or(|base| base.id != step.id) && tags(step).next().is_none() && !is_pulled
        };
        let steps = std::iter::successors(Some(image), |step| self.find(&step.parent_id).filter(is_step));
        // BuildKit keeps no steps, so there the base is what lies below.
        let below = |step: &ImageSummary| self.find(&step.parent_id).or(base).map_or(0, |below| below.size);
        steps.map(|step| (step.id.clone(), (step.size - below(step)).try_into().unwrap_or(0))).collect()
    }

    /// Returns the names by which `image` is removed, which are none if it is not ours.
    fn references(&self, image: &ImageSummary) -> Vec<String> {
        let tag = label(image, IMAGE_LABEL);
        if !tag.starts_with("sandbox-") {
            return Vec::new();
        }
        if self.is_dangling(image) && is_abandoned(label(image, BUILDER_LABEL), image.created, false) {
            return vec![image.id.clone()];
        }
        // A passed check adds a second tag with a suffix.
        let mut names: Vec<String> =
            tags(image).filter(|name| without_registry(name).starts_with(tag)).cloned().collect();
        names.sort();
        names
    }
}

fn select_own(images: &[ImageSummary], used_by_containers: Vec<String>, is_held: fn(&str) -> bool) -> Vec<OwnImage> {
    let graph = ImageGraph::of(images);
    let is_needed = |image: &&ImageSummary| {
        let ours = graph.references(image);
        tags(image).any(|tag| !ours.contains(tag) || is_held(without_registry(tag)))
    };
    let mut pending: Vec<_> = images.iter().filter(is_needed).collect();
    pending.extend(used_by_containers.iter().filter_map(|id| graph.find(id)));
    let mut used = HashSet::new();
    while let Some(image) = pending.pop() {
        if used.insert(&image.id) {
            pending.extend(graph.find(label(image, PARENT_LABEL)));
            // An image that the user built on one of ours has its label.
            pending.extend(graph.by_tag.get(label(image, IMAGE_LABEL)));
        }
    }
    let describe = |image| {
        let references = Some(graph.references(image)).filter(|references| !references.is_empty())?;
        Some(OwnImage {
            id: image.id.clone(),
            references,
            parent: label(image, PARENT_LABEL).to_owned(),
            steps: graph.steps(image),
            created: image.created,
            in_use: used.contains(&image.id),
        })
    };
    images.iter().filter_map(describe).collect()
}

fn label<'a>(image: &'a ImageSummary, key: &str) -> &'a str {
    image.labels.get(key).map_or("", String::as_str)
}

fn tags(image: &ImageSummary) -> impl Iterator<Item = &String> {
    image.repo_tags.iter().filter(|name| *name != "<none>:<none>")
}

fn without_registry(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}

fn without_algorithm(id: &str) -> &str {
    id.trim_start_matches("sha256:")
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

    fn ours(id: &str, parent: &str) -> ImageSummary {
        let tag = format!("sandbox-task:{id}");
        image(id, &[&tag], &[(IMAGE_LABEL, &tag), (PARENT_LABEL, parent)])
    }

    #[test]
    fn inherited_labels_do_not_make_an_image_ours() {
        let labels = [(IMAGE_LABEL, "sandbox-task:1"), (BUILDER_LABEL, "")];
        let images = [
            image("ours", &["sandbox-task:1", "kept-by-the-user:1"], &labels),
            image("derived", &["theirs:1"], &labels),
            image("derived-and-untagged", &[], &labels),
            image("being-built", &[], &[labels[0], (BUILDER_LABEL, owner_id())]),
            image("only-named-like-ours", &["sandbox-base:local"], &[]),
        ];
        let own = select_own(&images, Vec::new(), |_| false);
        assert_eq!(own.iter().map(|image| &image.references).collect::<Vec<_>>(), [&["sandbox-task:1"]]);
    }

    #[test]
    fn the_images_below_a_container_a_hold_or_an_image_of_the_users_are_in_use() {
        let theirs = image("theirs", &["theirs:1"], &[(IMAGE_LABEL, "sandbox-task:e")]);
        let images =
            [ours("a", "b"), ours("b", ""), ours("c", "d"), ours("d", ""), ours("e", ""), ours("idle", "b"), theirs];
        let own = select_own(&images, vec!["a".into()], |name| name == "sandbox-task:c");
        assert_eq!(own.iter().map(|image| image.in_use).collect::<Vec<_>>(), [true, true, true, true, true, false]);
    }

    #[test]
    fn the_steps_of_an_image_end_above_its_base_even_if_that_has_no_tag() {
        let on = |parent: &str, size, image| ImageSummary { parent_id: parent.into(), size, ..image };
        let images = [
            on("step", 111, ours("a", "base")),
            on("base", 110, image("step", &[], &[])),
            on("", 100, image("base", &[], &[])),
        ];
        assert_eq!(select_own(&images, Vec::new(), |_| false)[0].steps, [("a".into(), 1), ("step".into(), 10)]);
    }
}
