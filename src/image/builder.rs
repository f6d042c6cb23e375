//! Making an image once, however many ask for it.

use std::fs::{File, TryLockError};
use std::time::Duration;

use sha2::{Digest, Sha256};

use super::recipe::Recipe;
use crate::domain::{Context, Error, Progress, ProgressSink, Result};
use crate::runtime::archive::{self, Entry};
use crate::runtime::leftovers::{BUILDER_LABEL, IMAGE_LABEL, PARENT_LABEL};
use crate::runtime::{BuildFailure, BuildRequest, Engine, ImageFacts, cache_dir, usage};

const DOCKERFILE: &str = ".sandbox.Dockerfile";
const LOCK_POLL: Duration = Duration::from_millis(50);

/// The image `name`, pulled if the engine lacks it.
pub(super) async fn present(engine: &Engine, name: &str, progress: &ProgressSink) -> Result<ImageFacts> {
    // It may be one of ours, given to --image.
    if name.starts_with("sandbox-") {
        usage::hold(name).await;
    }
    if let Some(image) = engine.inspect_image(name).await? {
        return Ok(image);
    }
    let _turn = take_turn(engine, name, progress).await?;
    if let Some(image) = engine.inspect_image(name).await? {
        return Ok(image);
    }
    let _stage = Stage::begin(progress, format!("Pulling {name}"));
    engine.pull_image(name, progress).await.map_err(|error| {
        error.with_mend(
            "check the name, the network and `docker login`; or name a local image with --base-image (to build the \
             task's packages or Dockerfile on it) or --image (to use it as it is)",
        )
    })
}

/// The image `tag`. Only if the engine lacks it, and nobody else is making it, is `make` awaited.
pub(super) async fn once(
    engine: &Engine,
    tag: &str,
    progress: &ProgressSink,
    make: impl Future<Output = Result<()>>,
) -> Result<ImageFacts> {
    usage::hold(tag).await;
    if let Some(image) = engine.inspect_image(tag).await? {
        return Ok(image);
    }
    let _turn = take_turn(engine, tag, progress).await?;
    if let Some(image) = engine.inspect_image(tag).await? {
        return Ok(image);
    }
    // How a container is set up depends on them.
    engine.facts().await?;
    make.await?;
    let made = engine.inspect_image(tag).await?;
    made.ok_or_else(|| Error::environment(format!("the engine ended the build of {tag} without making the image")))
}

/// Like [`once`], for a volume. `fill` gives the bytes that it put there.
pub(super) async fn volume_once(
    engine: &Engine,
    name: &str,
    progress: &ProgressSink,
    fill: impl Future<Output = Result<u64>>,
) -> Result<()> {
    usage::hold(name).await;
    if engine.has_filled_volume(name).await? {
        return Ok(());
    }
    engine.facts().await?;
    let _turn = take_turn(engine, name, progress).await?;
    if engine.has_filled_volume(name).await? { Ok(()) } else { engine.fill_volume(name, fill).await }
}

pub(super) async fn build(
    engine: &Engine,
    tag: &str,
    recipe: Recipe,
    progress: &ProgressSink,
) -> Result<(), BuildFailure> {
    let mut context = recipe.context;
    // One step; passed as the build's options, each label would cost a step of its own.
    let labels = format!(r#"LABEL {IMAGE_LABEL}={tag} {PARENT_LABEL}="{}" {BUILDER_LABEL}="""#, recipe.parent);
    context.push(Entry::text(DOCKERFILE, format!("{}{labels}\n", recipe.dockerfile)));
    // The classic builder hides these two from `COPY .` if they are listed.
    context.push(Entry::text(".dockerignore", format!("{DOCKERFILE}\n.dockerignore\n")));
    let request = BuildRequest {
        tag: tag.into(),
        context: archive::stream(archive::with_folders(context)),
        dockerfile: DOCKERFILE.into(),
        network: recipe.network.is_some(),
        arguments: recipe.network.unwrap_or_default(),
        buildkit: recipe.buildkit,
    };
    let built = engine.build_image(request, progress).await;
    if built.is_err() {
        // The build's own failure matters more, and `sandbox clean` finds whatever stays.
        engine.discard_unfinished(tag).await.ok();
    }
    built
}

pub(super) fn failed(what: &str, failure: &BuildFailure) -> Error {
    let tail: String = failure.tail.iter().map(|line| format!("\n  | {line}")).collect();
    cannot_build(what, &format!("{}{tail}", failure.reason))
}

pub(super) fn cannot_build(what: &str, why: &str) -> Error {
    let error = Error::environment(format!("cannot build {what}: {why}"));
    if error.cause().to_lowercase().contains("no space left on device") {
        return error.with_mend("free some of the engine's disk; `sandbox clean` shows what we hold");
    }
    error
}

/// Reports that slow work has begun and, however it ends, that it is over.
pub(super) struct Stage<'a>(&'a ProgressSink);

impl<'a> Stage<'a> {
    pub fn begin(progress: &'a ProgressSink, title: impl Into<String>) -> Self {
        progress(Progress::Began(title.into()));
        Self(progress)
    }
}

impl Drop for Stage<'_> {
    fn drop(&mut self) {
        (self.0)(Progress::Ended);
    }
}

/// Locks `name` against other tasks and processes until the file is dropped. Polling keeps the wait cancellable.
pub(super) async fn take_turn(engine: &Engine, name: &str, progress: &ProgressSink) -> Result<File> {
    let folder = cache_dir()?.join("image-locks");
    let path = folder.join(hex::encode(&Sha256::digest(format!("{name} on {}", engine.identity()))[..16]));
    let cannot_lock = || format!("cannot lock {}", path.display());
    let file = std::fs::create_dir_all(&folder).and_then(|()| File::create(&path)).or_environment(cannot_lock)?;
    let mut waiting = None;
    loop {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                waiting.get_or_insert_with(|| Stage::begin(progress, format!("Waiting for another run to get {name}")));
                tokio::time::sleep(LOCK_POLL).await;
            }
            locked => return locked.map(|()| file).or_environment(cannot_lock),
        }
    }
}
