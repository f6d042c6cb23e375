//! Gets a CLI into containers, through one root-owned, read-only volume that all tasks share.

use super::builder;
use super::{Image, probe, recipe};
use crate::container::{ContainerFactory, ContainerRequest};
use crate::domain::{CliFiles, Context, Error, Progress, ProgressSink, Result, container_layout};
use crate::runtime::archive::{Content, Entry};
use crate::runtime::inventory::CLI_VOLUME_PREFIX;
use crate::runtime::{Engine, Mount, MountSource, once};

/// Returns the scoring image under a tag which says that this CLI works in it, and the mount that holds the CLI.
pub async fn agent_image(
    engine: &Engine,
    scoring_image: &Image,
    cli: &CliFiles,
    progress: &ProgressSink,
) -> Result<(Image, Mount)> {
    let (program, _) = cli.files.first().ok_or_else(|| Error::environment("the agent's CLI has no files"))?;
    let (mut inputs, mut entries, mut bytes) = (vec![cli.sha256.clone()], Vec::new(), 0);
    for (name, path) in &cli.files {
        // The program's hash pins the release; hashing its companions would cost every trial.
        let size = std::fs::metadata(path).or_environment(|| format!("cannot read {}", path.display()))?.len();
        inputs.push(format!("{name} {size}"));
        bytes += size;
        let sha256 = (name == program && !cli.is_scripts).then(|| cli.sha256.clone());
        let (content, mode) =
            (Content::File { path: path.clone(), sha256 }, if cli.is_scripts { 0o755 } else { 0o711 });
        entries.push(Entry::new(&format!("{}/{name}", container_layout::CLI_DIR), mode, content));
    }
    let digest = &recipe::digest(&inputs)[..16];
    let volume = format!("{CLI_VOLUME_PREFIX}{digest}");
    let mount = Mount {
        source: MountSource::Volume(volume.clone()),
        target: container_layout::CLI_DIR.into(),
        read_only: true,
    };
    let fill = async {
        let _step = Progress::begin(progress, format!("Copying {program} to the engine"));
        let mounts = vec![Mount { read_only: false, ..mount.clone() }];
        let request = ContainerRequest { mounts, files: entries, ..ContainerRequest::default() };
        ContainerFactory::new(engine, &scoring_image.id).start(request).await?.remove().await;
        Ok(bytes)
    };
    builder::volume_once(engine, &volume, progress, fill).await?;

    let tag = format!("{}-cli-{digest}", scoring_image.name);
    let check = async {
        if cli.needs_bash
            && let Some(why) = probe::failure(engine, scoring_image, Vec::new(), &["bash", "-c", ":"]).await?
        {
            return Err(Error::environment(format!(
                "{program} needs bash, which does not run in the task's image: {why}"
            ))
            .with_mend("install bash in the image, or choose another with --base-image"));
        }
        let command = [&*format!("{}/{program}", container_layout::CLI_DIR), "--version"];
        match probe::failure(engine, scoring_image, vec![mount.clone()], &command).await? {
            Some(failure) => Err(cannot_run(program, &failure)),
            None => engine.tag_image(&scoring_image.id, &tag).await,
        }
    };
    let id = once::image(engine, &tag, progress, check).await?.id;
    Ok((Image { name: tag, id }, mount))
}

/// Explains a CLI that does not start, from the words of the kernel or the dynamic loader.
fn cannot_run(program: &str, failure: &str) -> Error {
    let mentions = |words: &str| failure.to_lowercase().contains(words);
    let other_image = "use an image with a recent glibc, such as Debian 12 or Ubuntu 22.04; --base-image chooses one";
    let other_program = "give --agent-path the CLI's native Linux binary for this machine";
    let (why, mend) = if mentions("glibc_") {
        ("the image's glibc is too old for it", other_image)
    } else if mentions("exec format") {
        ("it is not a program for this machine's architecture", other_program)
    } else if mentions("permission denied") {
        ("it must be execute-only, which a script cannot be", other_program)
    } else if mentions("no such file") || mentions("not found") || mentions("loader") {
        // The file is there, so what is missing is its loader or a library.
        ("the image lacks the C library that it is linked with (Alpine has musl, not glibc)", other_image)
    } else {
        ("`--version` fails", other_image)
    };
    Error::environment(format!("{program} cannot work in the task's image: {why}\n  | {failure}")).with_mend(mend)
}
