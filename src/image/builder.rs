//! Pulls and builds images, each only once however many tasks and processes ask for it.

use super::recipe::Recipe;
use crate::domain::{Error, Progress, ProgressSink, Result};
use crate::runtime::archive::{self, Entry};
use crate::runtime::leftovers::{BUILDER_LABEL, IMAGE_LABEL, PARENT_LABEL};
use crate::runtime::{BuildFailure, BuildRequest, Engine, ImageInfo, once, usage};

const DOCKERFILE: &str = ".sandbox.Dockerfile";

/// Returns the image `name`, and pulls it first if the engine lacks it.
pub(super) async fn pull_if_missing(engine: &Engine, name: &str, progress: &ProgressSink) -> Result<ImageInfo> {
    // The user may have given one of our own images to --image, and `sandbox clean` must not remove it meanwhile.
    if name.starts_with("sandbox-") {
        usage::hold(name).await;
    }
    if let Some(image) = engine.inspect_image(name).await? {
        return Ok(image);
    }
    let _lock = once::lock(engine, name, progress).await?;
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

/// Fills the volume `name` once, as [`once::image`] makes an image. `fill` returns the number of bytes that it wrote.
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
    let _lock = once::lock(engine, name, progress).await?;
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
