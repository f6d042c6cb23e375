//! The layer of a task's image that holds a repository's seed.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use super::recipe::{self, Recipe};
use super::{Image, builder, scoring};
use crate::domain::{FileMode, Progress, ProgressSink, Repository, Result};
use crate::runtime::archive::{self, Content, Entry, Reader};
use crate::runtime::{Engine, once};
use crate::task::repository::Objects;

/// Returns the seed's files as entries, by the names that `rename` gives. Each is read from git when it is packed.
pub fn seed_entries(repository: &Repository, rename: impl Fn(&str) -> Option<String>) -> Result<Vec<Entry>> {
    let objects = Arc::new(Mutex::new(Objects::of(&repository.base.folder)));
    let mut entries = Vec::new();
    for (name, file) in repository.files.iter().filter_map(|(name, file)| Some((rename(name)?, file))) {
        let (objects, tracked) = (objects.clone(), file.clone());
        let read = move || objects.lock().unwrap_or_else(PoisonError::into_inner).read(&tracked);
        let content = match file.mode {
            FileMode::Link => Content::Link(String::from_utf8_lossy(&read()?).into_owned()),
            _ => Content::Deferred {
                id: file.id.clone(),
                read: Reader(Arc::new(move || read().map_err(io::Error::other))),
            },
        };
        entries.push(Entry::new(&name, file.mode.permissions(), content));
    }
    Ok(entries)
}

/// Returns `base` with the seed in it, so that a scoring has to be sent only what a version changes.
pub(super) async fn with_seed(
    engine: &Engine,
    base: Image,
    repository: Option<&Repository>,
    progress: &ProgressSink,
) -> Result<Image> {
    let Some(repository) = repository else { return Ok(base) };
    let place = repository.place_in_image();
    let tag = recipe::tag("task", [&base.id, &place]);
    let make = async {
        scoring::usable_base(engine, &base).await?;
        let context = archive::with_folders(seed_entries(repository, |name| Some(format!("seed/{name}")))?);
        let recipe = Recipe { context, ..Recipe::layer(&tag, &base.id, &[format!("COPY seed {place}")]) };
        let _step = Progress::begin(progress, "Adding the repository to the image");
        let built = builder::build(engine, &tag, recipe, progress).await;
        built.map_err(|failure| builder::failed(&format!("the repository on {}", base.name), &failure))
    };
    let id = once::image(engine, &tag, progress, make).await?.id;
    Ok(Image { name: tag, id })
}
