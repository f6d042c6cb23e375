//! Exports images to a sweep's `.images/` and loads them from there, so that every node runs the same images with no
//! registry.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Image, recipe};
use crate::domain::{Context, Error, ImageChoice, Progress, ProgressSink, Result, Task};
use crate::record;
use crate::runtime::{Engine, once, usage};

const FOLDER: &str = ".images";

/// The images that were exported for a sweep. For each task and choice of image, `<key>.json` holds a [`ImageSet`], from
/// which the name of its archive follows.
#[derive(Debug, Clone)]
pub struct Exports {
    sweep: PathBuf,
}

/// The images that one task needs.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ImageSet {
    pub task: Image,
    pub scoring: Image,
    pub verifier: Option<Image>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub services: BTreeMap<String, Image>,
}

impl Exports {
    pub fn of(sweep: &Path) -> Self {
        Self { sweep: sweep.to_owned() }
    }

    /// Whether the sweep has any exported images.
    pub fn exist(&self) -> bool {
        self.files("json").next().is_some()
    }

    /// Exports `set` for a task, and returns the archive's size. Tasks with the same images share one archive.
    pub async fn save(
        &self,
        engine: &Engine,
        (task, choice): (&Task, &ImageChoice),
        set: &ImageSet,
        progress: &ProgressSink,
    ) -> Result<u64> {
        let (folder, archive) = (self.sweep.join(FOLDER), self.archive(set));
        let cannot = || format!("cannot write to {}", folder.display());
        let draft = || record::draft_in(&folder);
        if !archive.exists() {
            tracing::info!(task = task.name, "exporting the images");
            let _step = Progress::begin(progress, "Exporting the images");
            let draft = draft().or_environment(cannot)?;
            engine.save_images(&set.images().map(reference).collect::<Vec<_>>(), draft.path()).await?;
            draft.persist(&archive).or_environment(cannot)?;
        }
        let draft = draft().or_environment(cannot)?;
        serde_json::to_writer_pretty(&draft, set).or_environment(cannot)?;
        draft.persist(self.set_file(task, choice)).or_environment(cannot)?;
        archive.metadata().map(|archive| archive.len()).or_environment(cannot)
    }

    /// Removes the archives that a later build has replaced.
    pub fn remove_unused_archives(&self) {
        let sets: Option<Vec<ImageSet>> = self.files("json").map(|entry| read(&entry).ok()).collect();
        let Some(needed) = sets.map(|sets| sets.iter().map(|set| self.archive(set)).collect::<HashSet<_>>()) else {
            return;
        };
        for archive in self.files("tar").filter(|archive| !needed.contains(archive)) {
            if let Err(error) = fs::remove_file(&archive) {
                tracing::warn!(path = ?archive, %error, "cannot remove an unused image archive");
            }
        }
    }

    /// Returns the images that were exported for a task. A task with none is refused, since each node would build its
    /// own.
    pub fn find(&self, task: &Task, choice: &ImageChoice) -> Result<ImageSet> {
        let (entry, sweep) = (self.set_file(task, choice), self.sweep.display());
        let missing =
            || Error::usage(format!("{sweep} holds exported images, but not those of {} as it is now", task.name));
        (if entry.exists() { read(&entry) } else { Err(missing()) })
            .map_err(|error| error.with_mend(format!("run `sandbox build FILE --out {sweep}`, with the sweep's flags")))
    }

    /// Loads the archive of `set`, unless the engine already has exactly those images.
    pub async fn load(&self, engine: &Engine, set: &ImageSet, progress: &ProgressSink) -> Result<()> {
        for image in set.images().filter(|image| is_ours(image)) {
            usage::hold(&image.name).await;
        }
        if first_missing(engine, set).await?.is_none() {
            return Ok(());
        }
        let archive = self.archive(set);
        let _lock = once::lock(engine, &set.scoring.name, progress).await?;
        if first_missing(engine, set).await?.is_some() {
            tracing::info!(path = ?archive, "loading the exported images");
            let _step = Progress::begin(progress, "Loading the exported images");
            engine.load_images(&archive).await?;
        }
        first_missing(engine, set).await?.map_or(Ok(()), |image| {
            Err(Error::environment(format!("{} did not give this engine the image {}", archive.display(), image.id))
                .with_mend("export it from an engine with the same kind of image store, or use a registry"))
        })
    }

    fn set_file(&self, task: &Task, ImageChoice { image, base_image }: &ImageChoice) -> PathBuf {
        let [image, base_image] = [image, base_image].map(|name| name.as_deref().unwrap_or_default());
        self.path(&recipe::digest([&task.hash, image, base_image]), "json")
    }

    fn archive(&self, set: &ImageSet) -> PathBuf {
        self.path(&recipe::digest(set.images().flat_map(|image| [reference(image), &image.id])), "tar")
    }

    fn path(&self, digest: &str, extension: &str) -> PathBuf {
        self.sweep.join(FOLDER).join(&digest[..24]).with_extension(extension)
    }

    fn files(&self, extension: &str) -> impl Iterator<Item = PathBuf> {
        let entries = self.sweep.join(FOLDER).read_dir().into_iter().flatten().flatten();
        entries.map(|entry| entry.path()).filter(move |path| path.extension().is_some_and(|found| found == extension))
    }
}

impl ImageSet {
    fn images(&self) -> impl Iterator<Item = &Image> {
        [&self.task, &self.scoring].into_iter().chain(&self.verifier).chain(self.services.values())
    }
}

fn read(entry: &Path) -> Result<ImageSet> {
    let cannot = || format!("cannot read {}", entry.display());
    serde_json::from_slice(&fs::read(entry).or_usage(cannot)?).or_usage(cannot)
}

fn is_ours(image: &Image) -> bool {
    ["sandbox-task:", "sandbox-scoring:"].iter().any(|kind| image.name.starts_with(kind))
}

/// Returns the name by which `image` is exported. Loading an archive moves the tags in it, so a user's image goes by
/// its id.
fn reference(image: &Image) -> &str {
    if is_ours(image) { &image.name } else { &image.id }
}

/// Returns the first image of `set` that the engine lacks, or has with another id.
async fn first_missing<'a>(engine: &Engine, set: &'a ImageSet) -> Result<Option<&'a Image>> {
    for image in set.images() {
        if engine.inspect_image(reference(image)).await?.is_none_or(|found| found.id != image.id) {
            return Ok(Some(image));
        }
    }
    Ok(None)
}
