//! The scoring image: the task's image with the guest, the harness, and our folders.

use std::path::Path;
use std::sync::LazyLock;

use super::builder::{self, Stage};
use super::recipe::{self, Recipe};
use super::{Image, probe};
use crate::domain::inside::MANAGED_SETTINGS;
use crate::domain::{Context, Error, ProgressSink, Result, ScorerProgram, Task, inside};
use crate::runtime::archive::{self, Content, Entry};
use crate::runtime::guest::BINARY as GUEST;
use crate::runtime::{Engine, ImageFacts};

static HARNESS: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/harness.rs"));

/// A copy of the guest that clears the way for the layer, and then removes itself.
const CLEANER: &str = "/.sandbox-guest";
/// Nothing of the task's image may stay in these.
const TRUSTED: [&str; 3] = [inside::EVAL, "/opt/sandbox", "/var/lib/sandbox"];
const MOUNT_POINTS: [&str; 2] = [inside::WORKSPACE, inside::AGENT_HOME];

/// Its user is the guest's; it has no entry point or health check.
pub async fn scoring_image(engine: &Engine, task: &Task, task_image: &Image, progress: &ProgressSink) -> Result<Image> {
    static OWN_INPUTS: LazyLock<String> = LazyLock::new(|| {
        let layer = layer_entries();
        let layout = layer.iter().map(|entry| format!("{} {} {}", entry.name, entry.mode, entry.owner));
        let text = layout.chain(steps(&ImageFacts::default())).collect::<Vec<_>>().join("\n");
        recipe::digest([text.as_bytes(), GUEST].into_iter().chain(HARNESS.iter().map(|(_, bytes)| *bytes)))
    });
    let tag = recipe::tag("scoring", [&task_image.id, &*OWN_INPUTS]);
    let image = builder::once(engine, &tag, progress, build(engine, &tag, task_image, progress));
    if !matches!(task.scorer.program, ScorerProgram::Python { .. }) {
        return image.await;
    }
    // A second tag remembers that Python works, so that scorers of both kinds share the image.
    let checked_tag = format!("{tag}-python");
    let check = async {
        let image = image.await?;
        if let Some(why) = probe::complaint(engine, &image, Vec::new(), &["python3", "-c", ""]).await? {
            let cause = format!("the scorer is Python, but python3 does not run in {}: {why}", task_image.name);
            return Err(Error::environment(cause).with_mend(
                "use an image whose python3 is on PATH and open to every user, or add python3 to `environment.apt`",
            ));
        }
        engine.tag_image(&image.id, &checked_tag).await
    };
    let id = builder::once(engine, &checked_tag, progress, check).await?.id;
    Ok(Image { name: tag, id })
}

async fn build(engine: &Engine, tag: &str, task_image: &Image, progress: &ProgressSink) -> Result<()> {
    let base = usable_base(engine, task_image).await?;
    let _stage = Stage::begin(progress, "Building the scoring image");
    // `ADD` of an archive keeps its owners, which `COPY` would not.
    let mut layer = Vec::new();
    archive::write(&layer_entries(), &mut layer).or_environment(|| "cannot pack the scoring harness")?;
    let context = vec![
        Entry::new("guest", 0o711, Content::Bytes(GUEST.into())),
        Entry::new("layer.tar", 0o644, Content::Bytes(layer.into())),
    ];
    let recipe = Recipe { context, ..Recipe::layer(tag, &task_image.id, &steps(&base)) };
    let built = builder::build(engine, tag, recipe, progress).await;
    built.map_err(|failure| builder::failed(&format!("the scoring image on {}", task_image.name), &failure))
}

fn steps(base: &ImageFacts) -> Vec<String> {
    // A step can cost a second, so only what the image sets is reset.
    let resets = [
        (!base.user.is_empty(), "USER 0:0"),
        (!base.working_dir.is_empty(), "WORKDIR /"),
        (base.has_entry_point, "ENTRYPOINT []"),
        (base.has_health_check, "HEALTHCHECK NONE"),
    ];
    // A volume is mounted during the step, and so cannot be removed.
    let mount_points = MOUNT_POINTS.into_iter().filter(|path| !base.volumes.iter().any(|volume| overlap(volume, path)));
    let own = [
        format!("COPY guest {CLEANER}"),
        recipe::run(
            [CLEANER, "remove", CLEANER].into_iter().chain(TRUSTED).chain(MANAGED_SETTINGS).chain(mount_points),
        ),
        "ADD layer.tar /".into(),
        recipe::probe(&["--optional", "python3", "-I", "-m", "compileall", "-q", inside::HARNESS]),
        format!("USER {0}:{0}", inside::GUEST_UID),
    ];
    resets.into_iter().filter(|(is_set, _)| *is_set).map(|(_, step)| step.to_owned()).chain(own).collect()
}

/// The folders above ours become root's too: whoever could write there could swap ours for another.
pub fn layer_entries() -> Vec<Entry> {
    let folder = |path, mode, owner| Entry { owner, ..Entry::new(path, mode, Content::Folder) };
    let mut entries = vec![
        folder("/tmp", 0o1777, 0),
        folder(inside::EVAL, 0o755, 0),
        folder(inside::CLI_DIR, 0o755, 0),
        folder(inside::WORKSPACE, 0o755, 0),
        folder(inside::AGENT_HOME, 0o755, 0),
        folder(inside::SCORER_SCRATCH, 0o711, inside::SCORER_UID),
        folder(inside::CANDIDATE_SCRATCH, 0o711, inside::CANDIDATE_UID),
        Entry::new(inside::GUEST, 0o711, Content::Bytes(GUEST.into())),
    ];
    for (name, bytes) in HARNESS {
        entries.push(Entry::new(&format!("{}/{name}", inside::HARNESS), 0o644, Content::Bytes((*bytes).into())));
    }
    archive::with_folders(entries)
}

/// Refuses an image that our layers cannot be built on.
pub async fn usable_base(engine: &Engine, image: &Image) -> Result<ImageFacts> {
    let facts = engine.inspect_image(&image.id).await?.ok_or_else(|| {
        Error::environment(format!("the image {} was removed while in use", image.name)).with_mend("try again")
    })?;
    match objection(&facts) {
        None => Ok(facts),
        Some((why, mend)) => Err(Error::environment(format!("the image {} {why}", image.name)).with_mend(mend)),
    }
}

fn objection(image: &ImageFacts) -> Option<(String, String)> {
    let ours = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "powerpc64" => "ppc64le",
        other => other,
    };
    if image.os != "linux" || image.architecture != ours {
        let why = format!("is for {}/{}, but this sandbox is for linux/{ours}", image.os, image.architecture);
        return Some((why, format!("pull or build it with `--platform linux/{ours}`, or choose another with --image")));
    }
    if image.has_build_triggers {
        let why = "has ONBUILD steps, which would run in our layers".into();
        return Some((why, "name it in the FROM of a Dockerfile of the task's own".into()));
    }
    let volume = image
        .volumes
        .iter()
        .find(|volume| TRUSTED.iter().chain(&MANAGED_SETTINGS).any(|path| overlap(volume, path)))?;
    Some((format!("has a volume at {volume:?}, which would cover files of ours"), "remove that VOLUME".into()))
}

fn overlap(one: &str, other: &str) -> bool {
    let (one, other) = (Path::new("/").join(one), Path::new(other));
    one.starts_with(other) || other.starts_with(one)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn our_files_lie_in_folders_that_are_cleared_first() {
        for path in [inside::GUEST, inside::HARNESS, inside::CLI_DIR, inside::SCORER_SCRATCH, inside::CANDIDATE_SCRATCH]
        {
            assert!(TRUSTED.iter().any(|folder| Path::new(path).starts_with(folder)), "{path}");
        }
    }

    #[test]
    fn a_foreign_image_is_refused_with_its_platform() {
        let image = ImageFacts { os: "linux".into(), architecture: "mips".into(), ..ImageFacts::default() };
        assert!(objection(&image).unwrap().0.starts_with("is for linux/mips"));
    }

    #[test]
    fn a_volume_overlaps_the_folders_above_and_below_it() {
        assert!(overlap("/eval/", "/eval") && overlap("eval/data", "/eval") && overlap("/opt", "/opt/sandbox"));
        assert!(!overlap("/evaluation", "/eval"));
    }
}
