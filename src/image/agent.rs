//! The agent image: the scoring image with an agent's CLI.

use super::Image;
use super::builder::{self, Stage};
use super::recipe::{self, Recipe};
use crate::domain::{CliFiles, Context, Error, ProgressSink, Result, inside};
use crate::runtime::Engine;
use crate::runtime::archive::{Content, Entry};

/// A CLI obeys the settings here above all others, so they could change who is billed.
const MANAGED_SETTINGS: [&str; 2] = ["/etc/claude-code", "/etc/codex"];

/// Refuses an image in which the CLI cannot work.
pub async fn agent_image(
    engine: &Engine,
    scoring_image: &Image,
    cli: &CliFiles,
    progress: &ProgressSink,
) -> Result<Image> {
    let (program, _) = cli.files.first().ok_or_else(|| Error::environment("the agent's CLI has no files"))?;
    let steps = [
        "USER 0:0".into(),
        recipe::run([inside::GUEST, "remove"].into_iter().chain(MANAGED_SETTINGS)),
        format!("COPY cli {}", inside::CLI_DIR),
        format!("USER {0}:{0}", inside::GUEST_UID),
        recipe::probe(&[&format!("{}/{program}", inside::CLI_DIR), "--version"]),
    ];
    let mut inputs = vec![scoring_image.id.clone(), steps.join("\n"), cli.sha256.clone(), cli.needs_bash.to_string()];
    let mut context = Vec::new();
    for (name, path) in &cli.files {
        // The program's hash pins the release; hashing its companions would cost every trial.
        let size = std::fs::metadata(path).or_environment(|| format!("cannot read {}", path.display()))?.len();
        inputs.push(format!("{name} {size}"));
        let content = Content::File { path: path.clone(), sha256: (name == program).then(|| cli.sha256.clone()) };
        context.push(Entry::new(&format!("cli/{name}"), 0o711, content));
    }

    let tag = recipe::tag("agent", &inputs);
    let make = async {
        let _stage = Stage::begin(progress, "Building the agent image");
        if cli.needs_bash
            && let Some(why) = builder::probe(engine, scoring_image, &["bash", "-c", ":"]).await?
        {
            return Err(Error::environment(format!(
                "{program} needs bash, which does not run in the task's image: {why}"
            ))
            .with_mend("install bash in the image, or choose another with --base-image"));
        }
        let recipe = Recipe { context, ..Recipe::layer(&tag, &scoring_image.id, &steps) };
        builder::build(engine, &tag, recipe, progress).await.map_err(|failure| {
            match builder::probe_complaint(&failure) {
                Some(complaint) => cannot_run(program, &complaint),
                None => builder::failed("the agent image", &failure),
            }
        })
    };
    builder::once(engine, &tag, progress, make).await
}

fn cannot_run(program: &str, complaint: &str) -> Error {
    let says = |words: &str| complaint.to_lowercase().contains(words);
    let other_image = "use an image with a recent glibc, such as Debian 12 or Ubuntu 22.04; --base-image chooses one";
    let other_program = "give --agent-path the CLI's native Linux binary for this machine";
    let (why, mend) = if says("glibc_") {
        ("the image's glibc is too old for it", other_image)
    } else if says("exec format") {
        ("it is not a program for this machine's architecture", other_program)
    } else if says("permission denied") {
        ("it must be execute-only, which a script cannot be", other_program)
    } else if says("no such file") || says("not found") || says("loader") {
        // The file is there, so what is missing is its loader or a library.
        ("the image lacks the C library that it is linked with (Alpine has musl, not glibc)", other_image)
    } else {
        ("`--version` fails", other_image)
    };
    Error::environment(format!("{program} cannot work in the task's image: {why}\n  | {complaint}")).with_mend(mend)
}
