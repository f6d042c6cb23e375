//! The scoring image: the task's image with the guest, the harness, and our folders.

use std::collections::HashMap;
use std::path::Path;
use std::sync::LazyLock;

use sha2::{Digest, Sha256};

use super::builder;
use super::dockerfile::native_architecture;
use super::recipe::{self, Recipe};
use super::{Image, probe};
use crate::container::ContainerFactory;
use crate::domain::container_layout::{CANDIDATE_UID, MANAGED_SETTINGS, SCORER_UID};
use crate::domain::{Context, Error, Progress, ProgressSink, Result, container_layout, wire};
use crate::runtime::archive::{self, Content, Entry};
use crate::runtime::guest::BINARY as GUEST;
use crate::runtime::leftovers::{BUILDER_LABEL, IMAGE_LABEL, PARENT_LABEL};
use crate::runtime::{CommitSpec, Engine, ImageInfo, User, once};

static HARNESS: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/harness.rs"));
const BYTECODE_SCRIPT: &str = include_str!("../../images/bytecode.py");

/// The folders that hold our own files. They are cleared first, so that nothing of the task's image stays in them.
const TRUSTED_FOLDERS: [&str; 3] = [container_layout::EVAL, "/opt/sandbox", "/var/lib/sandbox"];
const MOUNT_POINTS: [&str; 2] = [container_layout::WORKSPACE, container_layout::AGENT_HOME];
/// The label that is `true` if the scorer's uid could run Python when the image was made.
const PYTHON_LABEL: &str = "sandbox.python";
/// The label that holds the hash of the installed packages' versions.
const PACKAGES_LABEL: &str = "sandbox.packages";

/// Returns the scoring image on `task_image`, and builds it if the engine lacks it. Its user is the guest's, and it has
/// no entry point or health check.
///
/// Also returns a hash of its packages' versions: two builds of one recipe have different ids, and may or may not
/// differ in what they installed.
pub async fn scoring_image(
    engine: &Engine,
    task_image: &Image,
    needs_python: bool,
    progress: &ProgressSink,
) -> Result<(Image, String)> {
    static OWN_INPUTS: LazyLock<String> = LazyLock::new(|| {
        let layer = layer_entries();
        let layout = layer.iter().map(|entry| format!("{} {} {}", entry.name, entry.mode, entry.owner));
        let text = layout.chain(install_command("", &ImageInfo::default())).collect::<Vec<_>>().join("\n");
        let harness = HARNESS.iter().map(|(_, bytes)| *bytes);
        recipe::digest([text.as_bytes(), GUEST, BYTECODE_SCRIPT.as_bytes()].into_iter().chain(harness))
    });
    let tag = recipe::tag("scoring", [&task_image.id, &*OWN_INPUTS]);
    let mut facts = once::image(engine, &tag, progress, Box::pin(build(engine, &tag, task_image, progress))).await?;
    let image = Image { name: tag, id: facts.id };
    if needs_python
        && facts.labels.get(PYTHON_LABEL).is_none_or(|works| works != "true")
        && let Some(why) = probe::failure(engine, &image, Vec::new(), &["python3", "-c", ""]).await?
    {
        let cause = format!("the scorer is Python, but python3 does not run in {}: {why}", task_image.name);
        return Err(Error::environment(cause).with_mend(
            "use an image whose python3 is on PATH and open to every user, or add python3 to `environment.apt`",
        ));
    }
    let packages = facts.labels.remove(PACKAGES_LABEL).ok_or_else(|| {
        Error::environment(format!("the image {} lacks the labels that sandbox gave it", image.name))
            .with_mend("remove it, and try again")
    })?;
    Ok((image, packages))
}

#[tracing::instrument(name = "build_scoring_image", skip_all, fields(image = tag, base = task_image.name))]
async fn build(engine: &Engine, tag: &str, task_image: &Image, progress: &ProgressSink) -> Result<()> {
    tracing::info!("building the scoring image");
    let base = usable_base(engine, task_image).await?;
    let _step = Progress::begin(progress, "Building the scoring image");
    let what = format!("the scoring image on {}", task_image.name);
    let base = with_volumes_prepared(engine, base, &what, progress).await?;
    // The staging folder's name is random, so that the image cannot have put anything under it.
    let staging = format!(".sandbox-{}", hex::encode(rand::random::<[u8; 8]>()));
    let packed = |entry: Entry| Entry { name: format!("{staging}/root/{}", entry.name), ..entry };
    let script = Entry::text(&format!("{staging}/bytecode.py"), BYTECODE_SCRIPT);
    let (own_tag, parent) = (tag.to_owned(), base.id.clone());
    let labels = move |printed: &[u8]| {
        let printed = String::from_utf8_lossy(printed);
        let (has_python, packages) = printed.split_once('\n').unwrap_or_default();
        let labels = [
            (IMAGE_LABEL, own_tag.clone()),
            (PARENT_LABEL, parent.clone()),
            (BUILDER_LABEL, String::new()),
            (PYTHON_LABEL, (has_python == "true").to_string()),
            (PACKAGES_LABEL, hex::encode(Sha256::digest(packages))),
        ];
        HashMap::from(labels.map(|(key, value)| (key.to_owned(), value)))
    };
    let spec = CommitSpec {
        files: archive::with_folders(layer_entries().into_iter().map(packed).chain([script]).collect()),
        command: install_command(&staging, &base),
        base,
        tag: tag.into(),
        user: User::of(container_layout::GUEST_UID),
        labels: Box::new(labels),
    };
    ContainerFactory::new(engine, &task_image.id)
        .commit(spec)
        .await
        .map_err(|error| builder::cannot_build(&what, error.cause()))
}

/// Returns the guest's command that clears our folders and moves our files there from `staging`.
fn install_command(staging: &str, base: &ImageInfo) -> Vec<String> {
    let (guest, staging) = (format!("/{staging}/root{}", container_layout::GUEST), format!("/{staging}"));
    // A folder that overlaps one of the image's volumes is mounted while the command runs, and so cannot be removed.
    let mount_points = MOUNT_POINTS.into_iter().filter(|path| !base.volumes.iter().any(|volume| overlap(volume, path)));
    let cleared = TRUSTED_FOLDERS.into_iter().chain(MANAGED_SETTINGS).chain(mount_points).map(str::to_owned);
    let start = [guest, "install".into(), staging, container_layout::HARNESS.into(), SCORER_UID.to_string()];
    start.into_iter().chain(cleared).collect()
}

/// Returns `base` with those of our folders that overlap its volumes. They take a build step of their own, because a
/// commit does not save what a container wrote to a volume.
async fn with_volumes_prepared(
    engine: &Engine,
    base: ImageInfo,
    what: &str,
    progress: &ProgressSink,
) -> Result<ImageInfo> {
    let mut folders = layer_entries();
    folders.retain(|entry| base.volumes.iter().any(|volume| overlap(volume, &format!("/{}", entry.name))));
    if folders.is_empty() {
        return Ok(base);
    }
    // `ADD` of an archive keeps its owners and modes.
    let mut archive = Vec::new();
    archive::write(&folders, &mut archive).or_environment(|| "cannot pack sandbox's folders")?;
    let tag = recipe::tag("folders", [base.id.as_bytes(), &archive]);
    let context = vec![Entry::new("folders.tar", 0o644, Content::Bytes(archive.into()))];
    let recipe = Recipe { context, ..Recipe::layer(&tag, &base.id, &["ADD folders.tar /".into()]) };
    let make =
        async { builder::build(engine, &tag, recipe, progress).await.map_err(|why| builder::failed(what, &why)) };
    once::image(engine, &tag, progress, make).await
}

/// Returns the files and folders of our layer. Their parent folders become root's too, because whoever could write
/// there could swap ours for others.
pub fn layer_entries() -> Vec<Entry> {
    let folder = |path, mode| Entry::new(path, mode, Content::Folder);
    let mut entries = vec![
        folder("/tmp", 0o1777),
        folder(container_layout::EVAL, 0o755),
        folder(container_layout::CLI_DIR, 0o755),
        folder(container_layout::WORKSPACE, 0o755),
        folder(container_layout::AGENT_HOME, 0o755),
        folder(container_layout::SCORER_SCRATCH, wire::SCRATCH_MODE).owned_by(SCORER_UID, CANDIDATE_UID),
        folder(container_layout::CANDIDATE_SCRATCH, wire::SCRATCH_MODE).owned_by(CANDIDATE_UID, SCORER_UID),
        folder(container_layout::BUILD, 0o750).owned_by(SCORER_UID, CANDIDATE_UID),
        Entry::new(container_layout::GUEST, 0o711, Content::Bytes(GUEST.into())),
    ];
    for (name, bytes) in HARNESS {
        entries.push(Entry::new(
            &format!("{}/{name}", container_layout::HARNESS),
            0o644,
            Content::Bytes((*bytes).into()),
        ));
    }
    archive::with_folders(entries)
}

/// Inspects `image`, and refuses it if our layers cannot be built on it.
pub async fn usable_base(engine: &Engine, image: &Image) -> Result<ImageInfo> {
    let facts = engine.inspect_image(&image.id).await?.ok_or_else(|| {
        Error::environment(format!("the image {} was removed while in use", image.name)).with_mend("try again")
    })?;
    match why_unusable(&facts) {
        None => Ok(facts),
        Some((why, help)) => Err(Error::environment(format!("the image {} {why}", image.name)).with_mend(help)),
    }
}

/// Returns the reason that our layers cannot be built on `image`, and the fix.
fn why_unusable(image: &ImageInfo) -> Option<(String, String)> {
    let ours = native_architecture();
    if image.os != "linux" || image.architecture != ours {
        let why = format!("is for {}/{}, but this sandbox is for linux/{ours}", image.os, image.architecture);
        return Some((why, format!("pull or build it with `--platform linux/{ours}`, or choose another with --image")));
    }
    if image.has_build_triggers {
        let why = "has ONBUILD steps, which would run in sandbox's layers".into();
        return Some((why, "name it in the FROM of a Dockerfile of the task's own".into()));
    }
    let volume = image
        .volumes
        .iter()
        .find(|volume| TRUSTED_FOLDERS.iter().chain(&MANAGED_SETTINGS).any(|path| overlap(volume, path)))?;
    Some((format!("has a volume at {volume:?}, which would cover sandbox's own files"), "remove that VOLUME".into()))
}

/// Whether one path lies within the other.
fn overlap(one: &str, other: &str) -> bool {
    let (one, other) = (Path::new("/").join(one), Path::new(other));
    one.starts_with(other) || other.starts_with(one)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn our_files_lie_in_folders_that_are_cleared_first() {
        for path in [
            container_layout::GUEST,
            container_layout::HARNESS,
            container_layout::CLI_DIR,
            container_layout::SCORER_SCRATCH,
            container_layout::CANDIDATE_SCRATCH,
        ] {
            assert!(TRUSTED_FOLDERS.iter().any(|folder| Path::new(path).starts_with(folder)), "{path}");
        }
    }

    #[test]
    fn a_foreign_image_is_refused_with_its_platform() {
        let image = ImageInfo { os: "linux".into(), architecture: "mips".into(), ..ImageInfo::default() };
        assert!(why_unusable(&image).unwrap().0.starts_with("is for linux/mips"));
    }

    #[test]
    fn a_volume_overlaps_the_folders_above_and_below_it() {
        assert!(overlap("/eval/", "/eval") && overlap("eval/data", "/eval") && overlap("/opt", "/opt/sandbox"));
        assert!(!overlap("/evaluation", "/eval"));
    }
}
