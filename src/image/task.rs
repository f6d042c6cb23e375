//! The task's own image: a named image or a Dockerfile, with the task's packages on top.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::builder;
use super::dockerfile::{Dockerfile, is_root};
use super::dockerignore::Dockerignore;
use super::proxy::BuildProxies;
use super::recipe::{self, Recipe};
use super::seed::{seed_entries, with_seed};
use super::{Image, host_network, installs, scoring};
use crate::domain::harbor::Unlisted;
use crate::domain::{
    Context, Environment, Error, ImageChoice, ImageSource, Progress, ProgressSink, Repository, Result, Task, TaskFile,
    text,
};
use crate::runtime::archive::{Content, Entry};
use crate::runtime::{BuildFailure, Engine, once};

/// The settings for apt and pip. They are variables because an older pip refuses the matching flags.
const INSTALL_VARIABLES: [&str; 3] =
    ["DEBIAN_FRONTEND=noninteractive", "PIP_BREAK_SYSTEM_PACKAGES=1", "PIP_ROOT_USER_ACTION=ignore"];

/// Returns the task's image, after pulling and building whatever the engine lacks.
pub async fn task_image(engine: &Engine, task: &Task, choice: &ImageChoice, progress: &ProgressSink) -> Result<Image> {
    let (base_image, repository) = (choice.base_image.as_deref(), task.solution.repository.as_deref());
    if let Some(name) = &choice.image {
        if base_image.is_some() {
            return Err(Error::usage("--base-image cannot apply, because --image means that nothing is built")
                .with_mend("give only one of them"));
        }
        return Box::pin(with_seed(engine, named_image(engine, name, progress).await?, repository, progress)).await;
    }
    base_image.map_or(Ok(()), check_name)?;
    let base = match &task.environment.image {
        ImageSource::Named(name) => named_image(engine, base_image.unwrap_or(name), progress).await?,
        ImageSource::Dockerfile { file, context, name } => {
            let dockerfile = Dockerfile::parse(&read_text(file)?, base_image)
                .map_err(|fault| Error::usage(format!("{}:{fault}", file.display())))?;
            let entries = || {
                let ignores = read_ignores(file, context)?;
                let (folder, unlisted) = (context_name(task, name, context), task.harbor().map(|it| &it.unlisted));
                let mut own = context_entries(&task.files, &folder, &ignores);
                own.extend(unlisted.into_iter().flat_map(|unlisted| unlisted_entries(unlisted, &folder, &ignores)));
                let tracked = repository.map(|repository| tracked_entries(repository, context, &own, &ignores));
                Ok([own, tracked.transpose()?.unwrap_or_default()].concat())
            };
            from_dockerfile(engine, &dockerfile, file, entries, progress).await?
        }
    };
    let Environment { apt, pip, .. } = &task.environment;
    let base =
        Box::pin(with_steps(engine, base, (installs::packages(apt, pip), Vec::new()), PACKAGES, progress)).await?;
    let toolchain = task.inferred.toolchain.as_ref();
    let programs = toolchain.map(|toolchain| installs::toolchain(toolchain, base_image.is_some())).unwrap_or_default();
    let base = Box::pin(with_steps(engine, base, (programs, Vec::new()), TOOLCHAIN, progress)).await?;
    let crates = toolchain.map(|toolchain| installs::crates(&toolchain.crates)).unwrap_or_default();
    let base = Box::pin(with_steps(engine, base, crates, CRATES, progress)).await?;
    let base = Box::pin(with_seed(engine, base, repository, progress)).await?;
    Box::pin(with_steps(engine, base, (installs::setup(&task.environment, repository), Vec::new()), SETUP, progress))
        .await
}

/// Returns the image of a Harbor task's separate verifier, if it has one of its own. Its context is `tests/`.
pub async fn verifier_image(
    engine: &Engine,
    task: &Task,
    choice: &ImageChoice,
    progress: &ProgressSink,
) -> Result<Option<Image>> {
    let Some(source) = task.harbor().and_then(|harbor| harbor.separate.as_ref()?.image.as_ref()) else {
        return Ok(None);
    };
    let mut task = task.clone();
    task.files.iter_mut().for_each(|file| file.private = false);
    other_image(engine, task, source, choice, progress).await.map(Some)
}

/// Returns the images of a Harbor task's services, by their names.
pub async fn service_images(
    engine: &Engine,
    task: &Task,
    choice: &ImageChoice,
    progress: &ProgressSink,
) -> Result<BTreeMap<String, Image>> {
    let mut images = BTreeMap::new();
    for service in task.harbor().into_iter().flat_map(|harbor| &harbor.services) {
        let Some(source) = &service.image else { continue };
        let mut task = task.clone();
        (task.environment.apt, task.environment.pip) = Default::default();
        let image = other_image(engine, task, source, choice, progress).await;
        images
            .insert(service.name.clone(), image.map_err(|error| error.about(format!("the service {}", service.name)))?);
    }
    Ok(images)
}

/// Returns an image of the task's that is not the agent's.
async fn other_image(
    engine: &Engine,
    mut task: Task,
    source: &ImageSource,
    choice: &ImageChoice,
    progress: &ProgressSink,
) -> Result<Image> {
    // A named image holds the tests or the server, so no other can stand in for it.
    let base_image = choice.base_image.clone().filter(|_| matches!(source, ImageSource::Dockerfile { .. }));
    task.environment.image = source.clone();
    Box::pin(task_image(engine, &task, &ImageChoice { image: None, base_image }, progress)).await
}

pub async fn named_image(engine: &Engine, name: &str, progress: &ProgressSink) -> Result<Image> {
    check_name(name)?;
    Ok(Image { name: name.into(), id: builder::pull_if_missing(engine, name, progress).await?.id })
}

/// Refuses what is not an image's name, since the name goes into a URL's path and into Dockerfiles.
fn check_name(name: &str) -> Result<()> {
    let is_part = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-:@".contains(c))
    };
    if name.len() <= 512 && name.split('/').all(is_part) {
        return Ok(());
    }
    Err(Error::usage(format!("{:?} is not an image's name", text::head(name, 100)))
        .with_mend("write it like python:3.11-slim"))
}

/// Builds `dockerfile`, which was read from `path`. It calls `context` only if the build reads the context.
async fn from_dockerfile(
    engine: &Engine,
    dockerfile: &Dockerfile,
    path: &Path,
    context: impl FnOnce() -> Result<Vec<Entry>>,
    progress: &ProgressSink,
) -> Result<Image> {
    let mut inputs = vec![dockerfile.render(&[])];
    let mut parent = String::new();
    let mut reads_context = dockerfile.reads_context;
    let mut has_users_workdir =
        dockerfile.has_users_workdir || !dockerfile.workdir_images.is_disjoint(&dockerfile.builder_pulls);
    for name in &dockerfile.images {
        check_name(name)?;
        let image = builder::pull_if_missing(engine, name, progress).await?;
        reads_context |= image.has_build_triggers;
        has_users_workdir |= dockerfile.workdir_images.contains(name) && !is_root(&image.user);
        if dockerfile.base.as_ref() == Some(name) {
            parent.clone_from(&image.id);
        }
        inputs.push(image.id);
    }
    // The classic builder gives a new WORKDIR to root, and BuildKit, which `docker build` uses, to the current user.
    let buildkit = dockerfile.needs_buildkit || has_users_workdir;
    inputs.extend(has_users_workdir.then(|| "the user owns WORKDIR".into()));
    // Tasks whose Dockerfile copies nothing share an image, however their other files differ.
    let mut entries = if reads_context { context()? } else { Vec::new() };
    entries.extend(dockerfile.documents.iter().cloned());
    inputs.extend(entries.iter().map(fingerprint));

    let tag = recipe::tag("task", &inputs);
    let make = async {
        let proxies = BuildProxies::start(engine).await;
        let trust = if dockerfile.runs { host_network::trust_steps(engine, &[], progress).await? } else { Vec::new() };
        let text = dockerfile.render(&trust);
        let (network, pulls) = (Some(proxies.variables.clone()), dockerfile.builder_pulls.iter().cloned().collect());
        let recipe = Recipe { dockerfile: text, context: entries, parent, network, buildkit, pulls };
        let _step = Progress::begin(progress, "Building the task image");
        let help = "correct the Dockerfile (private, hidden, ignored and .env files are not in its context), or name \
                    a finished image with --image";
        let built = builder::build(engine, &tag, recipe, progress).await;
        built.map_err(|failure| failed(&path.display().to_string(), &failure, proxies.problem.as_deref(), help))
    };
    let id = once::image(engine, &tag, progress, make).await?.id;
    Ok(Image { name: tag, id })
}

/// Reads `<Dockerfile>.dockerignore`, or else the context's `.dockerignore`. A link counts as neither.
fn read_ignores(dockerfile: &Path, context: &Path) -> Result<Dockerignore> {
    let mut beside = dockerfile.as_os_str().to_owned();
    beside.push(".dockerignore");
    let candidates = [PathBuf::from(beside), context.join(".dockerignore")];
    let Some(path) = candidates.iter().find(|path| path.symlink_metadata().is_ok_and(|meta| meta.is_file())) else {
        return Ok(Dockerignore::default());
    };
    Dockerignore::parse(&read_text(path)?).map_err(|fault| Error::usage(format!("{}:{fault}", path.display())))
}

fn read_text(path: &Path) -> Result<String> {
    text::decode_file(path, &std::fs::read(path).or_usage(|| format!("cannot read {}", path.display()))?)
}

/// Returns the context's path from the task's folder.
fn context_name(task: &Task, dockerfile_name: &str, context: &Path) -> PathBuf {
    // Only a Compose file can name a context that does not hold the Dockerfile.
    let of_service = task.harbor().and_then(|_| context.strip_prefix(task.source.parent()?).ok());
    let above = || Path::new(dockerfile_name).ancestors().skip(1).find(|folder| context.ends_with(folder));
    of_service.or_else(above).map(Path::to_owned).unwrap_or_default()
}

/// Returns the files of the build's context. Those that are not open are left out, because the agent's container is
/// made from this image.
fn context_entries(files: &[TaskFile], context: &Path, ignores: &Dockerignore) -> Vec<Entry> {
    let entry = |file: &TaskFile| {
        let name = Path::new(&file.name).strip_prefix(context).ok()?.to_str()?;
        let content = Content::File { path: file.host_path.clone(), sha256: Some(file.sha256.clone()) };
        let mode = if file.executable { 0o755 } else { 0o644 };
        (name != ".dockerignore" && !ignores.excludes(name)).then(|| Entry::new(name, mode, content))
    };
    files.iter().filter(|file| file.is_open()).filter_map(entry).collect()
}

fn unlisted_entries(unlisted: &Unlisted, context: &Path, ignores: &Dockerignore) -> Vec<Entry> {
    let names = unlisted.folders.iter().filter_map(|name| Path::new(name).strip_prefix(context).ok()?.to_str());
    let folders = names.filter(|name| !name.is_empty() && !ignores.excludes(name));
    let folders = folders.map(|name| Entry::new(name, 0o755, Content::Folder));
    folders.chain(context_entries(&unlisted.files, context, ignores)).collect()
}

/// Returns the files of a repository's seed that lie in the build's context, and are not among the task's `own`.
fn tracked_entries(
    repository: &Repository,
    context: &Path,
    own: &[Entry],
    ignores: &Dockerignore,
) -> Result<Vec<Entry>> {
    seed_entries(repository, |name| {
        let name = repository.base.folder.join(name).strip_prefix(context).ok()?.to_str()?.to_owned();
        let is_left_out =
            name == ".dockerignore" || ignores.excludes(&name) || own.iter().any(|entry| entry.name == name);
        (!is_left_out).then_some(name)
    })
}

fn fingerprint(entry: &Entry) -> String {
    let content = match &entry.content {
        Content::Folder => &[],
        Content::Link(to) => to.as_bytes(),
        Content::Bytes(bytes) => &**bytes,
        Content::Deferred { id, .. } => id.as_bytes(),
        Content::File { sha256, .. } => sha256.as_deref().unwrap_or_default().as_bytes(),
    };
    recipe::digest([entry.name.as_bytes(), &entry.mode.to_le_bytes(), content])
}

/// What to tell the user about a layer that installs something.
struct Layer {
    subject: &'static str,
    title: &'static str,
    help: &'static str,
}

const PACKAGES: Layer = Layer {
    subject: "the task's packages",
    title: "Installing the task's packages",
    help: "check the names under `apt` and `pip`, and that the image has apt-get, or python3 with pip; \
           --base-image builds on another image",
};
const TOOLCHAIN: Layer = Layer {
    subject: "the seed's toolchain",
    title: "Installing the seed's toolchain",
    help: "name an image that has it, with --base-image or `environment.image`",
};
const CRATES: Layer = Layer {
    subject: "the crates of the task's Cargo.toml",
    title: "Fetching the task's crates",
    help: "name an image whose cargo can read that file, such as --base-image rust:1",
};
const SETUP: Layer = Layer {
    subject: "the task's setup",
    title: "Running the task's setup",
    help: "correct `environment.setup`, or name an image that has the tools that it runs",
};

/// Returns `base` after `installs` have run on it, as root and with the network. They can copy from `context`.
async fn with_steps(
    engine: &Engine,
    base: Image,
    (installs, context): (Vec<String>, Vec<Entry>),
    layer: Layer,
    progress: &ProgressSink,
) -> Result<Image> {
    if installs.is_empty() {
        return Ok(base);
    }
    let tag =
        recipe::tag("task", installs.iter().cloned().chain([base.id.clone()]).chain(context.iter().map(fingerprint)));
    let make = async {
        let user = scoring::usable_base(engine, &base).await?.user;
        let mut steps = host_network::trust_steps(engine, &INSTALL_VARIABLES, progress).await?;
        steps.extend((!user.is_empty()).then(|| "USER 0:0".into()));
        steps.extend(installs.iter().cloned());
        steps.extend((!user.is_empty()).then(|| format!("USER {user:?}")));
        let proxies = BuildProxies::start(engine).await;
        let recipe =
            Recipe { network: Some(proxies.variables.clone()), context, ..Recipe::layer(&tag, &base.id, &steps) };
        let _step = Progress::begin(progress, layer.title);
        let built = builder::build(engine, &tag, recipe, progress).await;
        built.map_err(|failure| {
            failed(&format!("{} on {}", layer.subject, base.name), &failure, proxies.problem.as_deref(), layer.help)
        })
    };
    let id = once::image(engine, &tag, progress, make).await?.id;
    Ok(Image { name: tag, id })
}

/// Returns the error for a failed build, with help for a network problem if the build's tools printed one.
fn failed(what: &str, failure: &BuildFailure, proxy_problem: Option<&str>, default_help: &str) -> Error {
    let error = builder::failed(what, failure);
    if let Some(problem) = proxy_problem {
        return error.with_mend(format!("{problem}; use another proxy, or name a finished image with --image"));
    }
    let output = || failure.tail.iter().chain([&failure.reason]);
    let printed = |words: &str| output().any(|line| line.to_lowercase().contains(words));
    let help = if printed("certificate verif") {
        "set SSL_CERT_FILE to the CA bundle that your network needs"
    } else if printed("temporary failure in name resolution") || printed("temporary failure resolving") {
        "builds cannot reach the network: set HTTPS_PROXY and HTTP_PROXY, or name a finished image with --image"
    } else {
        error.mend().unwrap_or(default_help)
    }
    .to_owned();
    error.with_mend(help)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_context_leaves_out_private_ignored_and_outside_files() {
        let file = |name: &str, private| TaskFile {
            name: name.into(),
            executable: false,
            private,
            hidden: false,
            secret: false,
            sha256: String::new(),
            host_path: Path::new("/task").join(name),
        };
        let files = [file("env/a/b", false), file("env/answers", true), file("env/x.log", false), file("envy", false)];
        let context = Path::new("env");
        let entries = context_entries(&files, context, &Dockerignore::parse("*.log\n!answers").unwrap());
        assert_eq!(entries.iter().map(|entry| &entry.name).collect::<Vec<_>>(), ["a/b"]);
    }

    #[test]
    fn a_dockerfile_gives_the_same_build_however_it_was_saved() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let windows = "\u{feff}# escape=`\r\nFROM a\r\nRUN b `\r\n c\r\n";
        for bytes in [windows.into(), Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes))] {
            std::fs::write(&file, bytes).unwrap();
            let dockerfile = Dockerfile::parse(&read_text(file.path()).unwrap(), None).unwrap();
            assert_eq!(dockerfile.render(&[]), "# escape=`\nFROM a\nRUN b  c\n");
        }
    }

    #[test]
    fn the_help_for_a_failed_build_follows_its_output_and_not_its_name() {
        let failure = |line: &str| BuildFailure { reason: "exit code 1".into(), tail: vec![line.into()] };
        assert_eq!(failed("certificate verification/Dockerfile", &failure(""), None, "usual").mend(), Some("usual"));
        assert!(
            failed("a", &failure("Certificate verification failed"), None, "")
                .mend()
                .unwrap()
                .contains("SSL_CERT_FILE")
        );
        assert!(failed("a", &failure("No space left on device"), None, "").mend().unwrap().contains("sandbox clean"));
    }

    #[test]
    fn a_name_that_could_be_more_than_a_name_is_refused() {
        assert!(check_name("localhost:5000/a_b/c-d:1.0@sha256:ab").is_ok());
        for name in ["", "a b", "a\nRUN b", "../containers/x", "a?b", "-a", "a//b"] {
            assert!(check_name(name).is_err(), "{name}");
        }
    }
}
