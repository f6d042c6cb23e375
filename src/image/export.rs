//! A sweep's `.images/`, by which every node runs the very same images with no registry.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::builder::{self, Stage};
use super::{Image, recipe};
use crate::domain::{Context, Error, ImageChoice, ProgressSink, Result, Task};
use crate::record::shared;
use crate::runtime::{Engine, usage};

const FOLDER: &str = ".images";

/// For each task and choice of image, `<key>.json` holds a [`Set`], which names its archive.
#[derive(Debug, Clone)]
pub struct Exports {
    sweep: PathBuf,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Set {
    pub task: Image,
    pub scoring: Image,
    pub verifier: Option<Image>,
}

impl Exports {
    pub fn of(sweep: &Path) -> Self {
        Self { sweep: sweep.to_owned() }
    }

    pub fn exist(&self) -> bool {
        self.files("json").next().is_some()
    }

    /// Gives the archive's size. Tasks that share their images share it.
    pub async fn save(
        &self,
        engine: &Engine,
        (task, choice): (&Task, &ImageChoice),
        set: &Set,
        progress: &ProgressSink,
    ) -> Result<u64> {
        let (folder, archive) = (self.sweep.join(FOLDER), self.archive(set));
        let cannot = || format!("cannot write to {}", folder.display());
        let draft = || shared::draft_in(&folder);
        if !archive.exists() {
            let (_stage, draft) = (Stage::begin(progress, "Exporting the images"), draft().or_environment(cannot)?);
            engine.save_images(&set.images().map(reference).collect::<Vec<_>>(), draft.path()).await?;
            draft.persist(&archive).or_environment(cannot)?;
        }
        let draft = draft().or_environment(cannot)?;
        serde_json::to_writer_pretty(&draft, set).or_environment(cannot)?;
        draft.persist(self.entry(task, choice)).or_environment(cannot)?;
        archive.metadata().map(|archive| archive.len()).or_environment(cannot)
    }

    /// Removes the archives that a later build has replaced.
    pub fn tidy(&self) {
        let sets: Option<Vec<Set>> = self.files("json").map(|entry| read(&entry).ok()).collect();
        let Some(needed) = sets.map(|sets| sets.iter().map(|set| self.archive(set)).collect::<HashSet<_>>()) else {
            return;
        };
        self.files("tar")
            .filter(|archive| !needed.contains(archive))
            .for_each(|archive| drop(fs::remove_file(archive)));
    }

    /// Refuses a task that was not exported, since each node would build its own.
    pub fn find(&self, task: &Task, choice: &ImageChoice) -> Result<Set> {
        let (entry, sweep) = (self.entry(task, choice), self.sweep.display());
        let missing =
            || Error::usage(format!("{sweep} holds exported images, but not those of {} as it is now", task.name));
        (if entry.exists() { read(&entry) } else { Err(missing()) })
            .map_err(|error| error.with_mend(format!("run `sandbox build FILE --out {sweep}`, with the sweep's flags")))
    }

    /// Loads the archive, unless the engine has those very images.
    pub async fn load(&self, engine: &Engine, set: &Set, progress: &ProgressSink) -> Result<()> {
        for image in set.images().filter(|image| is_ours(image)) {
            usage::hold(&image.name).await;
        }
        if lacking(engine, set).await?.is_none() {
            return Ok(());
        }
        let archive = self.archive(set);
        let _turn = builder::take_turn(engine, &set.scoring.name, progress).await?;
        if lacking(engine, set).await?.is_some() {
            let _stage = Stage::begin(progress, "Loading the exported images");
            engine.load_images(&archive).await?;
        }
        lacking(engine, set).await?.map_or(Ok(()), |image| {
            Err(Error::environment(format!("{} did not give this engine the image {}", archive.display(), image.id))
                .with_mend("export it from an engine with the same kind of image store, or use a registry"))
        })
    }

    fn entry(&self, task: &Task, ImageChoice { image, base_image }: &ImageChoice) -> PathBuf {
        let [image, base_image] = [image, base_image].map(|name| name.as_deref().unwrap_or_default());
        self.path(&recipe::digest([&task.hash, image, base_image]), "json")
    }

    fn archive(&self, set: &Set) -> PathBuf {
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

impl Set {
    fn images(&self) -> impl Iterator<Item = &Image> {
        [&self.task, &self.scoring].into_iter().chain(&self.verifier)
    }
}

fn read(entry: &Path) -> Result<Set> {
    let cannot = || format!("cannot read {}", entry.display());
    serde_json::from_slice(&fs::read(entry).or_usage(cannot)?).or_usage(cannot)
}

fn is_ours(image: &Image) -> bool {
    ["sandbox-task:", "sandbox-scoring:"].iter().any(|kind| image.name.starts_with(kind))
}

/// A load moves the tags that it brings, so the user's names stay out of it.
fn reference(image: &Image) -> &str {
    if is_ours(image) { &image.name } else { &image.id }
}

async fn lacking<'a>(engine: &Engine, set: &'a Set) -> Result<Option<&'a Image>> {
    for image in set.images() {
        if engine.inspect_image(reference(image)).await?.is_none_or(|found| found.id != image.id) {
            return Ok(Some(image));
        }
    }
    Ok(None)
}
