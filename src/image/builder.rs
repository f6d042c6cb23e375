//! Pulls and builds images, each only once however many tasks and processes ask for it.

use std::fs::{File, TryLockError};
use std::time::Duration;

use sha2::{Digest, Sha256};

use super::recipe::Recipe;
use crate::domain::{Context, Error, Progress, ProgressSink, Result};
use crate::runtime::archive::{self, Entry};
use crate::runtime::leftovers::{BUILDER_LABEL, IMAGE_LABEL, PARENT_LABEL};
use crate::runtime::{BuildFailure, BuildRequest, Engine, ImageInfo, cache_dir, usage};

const DOCKERFILE: &str = ".sandbox.Dockerfile";
const LOCK_POLL: Duration = Duration::from_millis(50);

/// Returns the image `name`, and pulls it first if the engine lacks it.
pub(super) async fn pull_if_missing(engine: &Engine, name: &str, progress: &ProgressSink) -> Result<ImageInfo> {
    // The user may have given one of our own images to --image, and `sandbox clean` must not remove it meanwhile.
    if name.starts_with("sandbox-") {
        usage::hold(name).await;
    }
    if let Some(image) = engine.inspect_image(name).await? {
        return Ok(image);
    }
    let _lock = lock(engine, name, progress).await?;
    if let Some(image) = engine.inspect_image(name).await? {
        return Ok(image);
    }
    pull(engine, name, progress).await
}

#[tracing::instrument(name = "pull_image", skip_all, fields(image = name))]
async fn pull(engine: &Engine, name: &str, progress: &ProgressSink) -> Result<ImageInfo> {
    tracing::info!("pulling the image");
    let _step = Progress::begin(progress, format!("Pulling {name}"));
    engine.pull_image(name, progress).await.map_err(|error| {
        error.with_mend(
            "check the name, the network and `docker login`; or name a local image with --base-image (to build the \
             task's packages or Dockerfile on it) or --image (to use it as it is)",
        )
    })
}

/// Returns the image `tag`. It awaits `make` only if the engine still lacks the image once the lock is held.
pub(super) async fn once(
    engine: &Engine,
    tag: &str,
    progress: &ProgressSink,
    make: impl Future<Output = Result<()>>,
) -> Result<ImageInfo> {
    usage::hold(tag).await;
    if let Some(image) = engine.inspect_image(tag).await? {
        return Ok(image);
    }
    let _lock = lock(engine, tag, progress).await?;
    if let Some(image) = engine.inspect_image(tag).await? {
        return Ok(image);
    }
    // The engine's facts are loaded first, because they decide how `make` sets up a container.
    engine.facts().await?;
    make.await?;
    let made = engine.inspect_image(tag).await?;
    made.ok_or_else(|| Error::environment(format!("the engine ended the build of {tag} without making the image")))
}

/// Fills the volume `name` once, as [`once`] makes an image. `fill` returns the number of bytes that it wrote.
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
    let _lock = lock(engine, name, progress).await?;
    if engine.has_filled_volume(name).await? { Ok(()) } else { engine.fill_volume(name, fill).await }
}

/// Builds `recipe` as the image `tag`, and removes what a failed build leaves.
#[tracing::instrument(name = "build_image", skip_all, fields(image = tag, buildkit = recipe.buildkit))]
pub(super) async fn build(
    engine: &Engine,
    tag: &str,
    recipe: Recipe,
    progress: &ProgressSink,
) -> Result<(), BuildFailure> {
    tracing::info!("building the image");
    let mut context = recipe.context;
    // The labels share one step. As options of the build, each would cost a step of its own.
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
        pulls: recipe.pulls,
    };
    let built = engine.build_image(request, progress).await;
    if built.is_err()
        && let Err(error) = engine.discard_unfinished(tag).await
    {
        // The build's own failure matters more, and `sandbox clean` finds whatever stays.
        tracing::debug!(%error, "cannot remove what the failed build left");
    }
    built
}

/// Returns the error for a failed build of `what`, with the last lines of the build's output.
pub(super) fn failed(what: &str, failure: &BuildFailure) -> Error {
    let tail: String = failure.tail.iter().map(|line| format!("\n  | {line}")).collect();
    cannot_build(what, &format!("{}{tail}", failure.reason))
}

/// Returns the error for a build of `what` that failed with `output`.
pub(super) fn cannot_build(what: &str, output: &str) -> Error {
    let error = Error::environment(format!("cannot build {what}: {output}"));
    // The engine has no error code for a full disk. It only passes on the system's text for ENOSPC.
    if output.to_lowercase().contains("no space left on device") {
        return error.with_mend("free some of the engine's disk; `sandbox clean` lists what sandbox keeps there");
    }
    error
}

/// Locks `name` against other tasks and processes until the file is dropped. Polling keeps the wait cancellable.
pub async fn lock(engine: &Engine, name: &str, progress: &ProgressSink) -> Result<File> {
    let folder = cache_dir()?.join("image-locks");
    let path = folder.join(hex::encode(&Sha256::digest(format!("{name} on {}", engine.identity()))[..16]));
    let cannot_lock = || format!("cannot lock {}", path.display());
    let file = std::fs::create_dir_all(&folder).and_then(|()| File::create(&path)).or_environment(cannot_lock)?;
    let mut waiting = None;
    loop {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                waiting.get_or_insert_with(|| {
                    tracing::info!(image = name, "waiting for another run that makes the same image or volume");
                    Progress::begin(progress, format!("Waiting for another run to get {name}"))
                });
                tokio::time::sleep(LOCK_POLL).await;
            }
            locked => return locked.map(|()| file).or_environment(cannot_lock),
        }
    }
}
