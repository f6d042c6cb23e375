//! The loader for CORAL's `task.yaml`, whose solution is a folder and whose scorer is a class.

mod files;
mod setup;

use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use self::files::{Files, SEED};
use self::setup::Setup;
use super::folder::{self, Folder};
use super::manifest::{CascadeKey, EnvironmentKeys, HiddenKey, Manifest, OneOrMany, ScorerKeys};
use super::native::{self, Draft};
use super::overrides::Overrides;
use super::python::Sources;
use super::yaml::Document;
use crate::domain::{Adapter, CoralGrader, Direction, Error, Format, Result, SolutionKind, Task};

/// Keys of `task.yaml`, each with CORAL's name for it, which an error uses.
const ALIASES: [(&str, &str); 5] = [
    ("name", "task.name"),
    ("description", "task.description"),
    ("scorer.timeout", "grader.timeout"),
    ("scorer.python", "grader"),
    ("environment", "grader.setup"),
];
const GRADER_FILE: &str = "eval/grader.py";
/// The time limit of a grader that has none.
const LONGEST: &str = "24h";

#[derive(Deserialize)]
struct Config {
    task: About,
    grader: Option<Grader>,
    workspace: Option<Workspace>,
}

#[derive(Deserialize)]
struct About {
    name: Option<String>,
    description: String,
    tips: Option<String>,
}

#[derive(Default, Deserialize)]
struct Grader {
    entrypoint: Option<String>,
    setup: Option<OneOrMany>,
    timeout: Option<u64>,
    direction: Option<Direction>,
    args: Option<Map<String, Value>>,
    private: Option<OneOrMany>,
}

#[derive(Default, Deserialize)]
struct Workspace {
    repo_path: Option<String>,
    setup: Option<OneOrMany>,
}

pub fn load(path: &Path, overrides: &Overrides) -> Result<Task> {
    let root = folder::root_of(path)?;
    let source = root.join(path.file_name().unwrap_or_default());
    let document = Document::read(path)?.lenient();
    let Config { task: about, grader, workspace } = document.parse()?;
    let (grader, workspace) = (grader.unwrap_or_default(), workspace.unwrap_or_default());
    let at = |key: &'static str| {
        let document = &document;
        move |error| document.blame(key, error)
    };
    let entries = |list: &Option<OneOrMany>| list.iter().flat_map(OneOrMany::as_slice).cloned().collect::<Vec<_>>();

    let mut files = Files::list(&root, &source)?;
    workspace.repo_path.as_deref().map_or(Ok(()), |path| files.add_start(path)).map_err(at("workspace.repo_path"))?;
    let mut setup = Setup::default();
    setup.read(&entries(&grader.setup), "", &mut files).map_err(at("grader.setup"))?;
    setup.read(&entries(&workspace.setup), SEED, &mut files).map_err(at("workspace.setup"))?;
    let image = setup.add_project(SEED, &files.folder)?;
    let private: Result<Vec<_>> = entries(&grader.private).iter().map(|entry| files.name_of_private(entry)).collect();
    let private = private.map_err(at("grader.private"))?;

    let entrypoint = grader.entrypoint.as_deref().filter(|text| !text.is_empty());
    let (file, module, class) =
        find_class(entrypoint, &setup.packages, &files.folder).map_err(at("grader.entrypoint"))?;
    let seed = overrides.selection.program.clone().or_else(|| files.folder.below(SEED).next().map(|_| SEED.into()));
    let sources = Sources::read(&files.folder, Some(&file), None).with_seed_folder(&files.folder, SEED);
    let (seconds, direction) = (grader.timeout.unwrap_or(300), grader.direction.unwrap_or_default());
    let tips = about.tips.filter(|tips| !tips.trim().is_empty()).map(|tips| format!("\n\n## Tips\n\n{tips}"));
    let manifest = Manifest {
        name: about.name,
        description: Some(about.description.trim().to_owned() + &tips.unwrap_or_default()),
        solution: seed,
        scorer: Some(ScorerKeys {
            python: Some(file),
            cascade: Some(CascadeKey::Switch(false)),
            timeout: Some(if seconds == 0 { LONGEST.into() } else { seconds.to_string() }),
            direction: Some(direction),
            // CORAL's agents get the seed and nothing else.
            hidden: Some(HiddenKey::Switch(true)),
            ..ScorerKeys::default()
        }),
        environment: Some(EnvironmentKeys {
            image,
            pip: Some(OneOrMany::Many(sources.with_imported_packages(setup.pip))),
            setup: Some(OneOrMany::Many(setup.lines)),
            ..EnvironmentKeys::default()
        }),
        ..Manifest::default()
    };
    let Files { folder, inferred } = files;
    let mut task = native::build(Draft { manifest, folder, source, document, aliases: &ALIASES }, overrides)?;
    let seconds = if overrides.has("scorer.timeout") { task.scorer.timeout.as_secs().max(1) } else { seconds };
    let config = json!({"timeout": seconds, "direction": direction, "args": grader.args.unwrap_or_default(), "private": private});
    let grader = CoralGrader { module, class, packages: setup.packages, private, config };
    native::adapt(&mut task, Adapter::Coral(Box::new(grader)), overrides);
    if task.solution.seed.is_none() {
        task.solution.shape = SolutionKind::Folder;
    }
    Ok(Task { format: Format::Coral, inferred, ..task })
}

/// Returns the grader's file, the module that it is imported as if it lies in one of `packages`, and its class.
fn find_class(
    entrypoint: Option<&str>,
    packages: &[String],
    folder: &Folder,
) -> Result<(String, Option<String>, String)> {
    let Some(entrypoint) = entrypoint else {
        if !folder.files().contains_key(GRADER_FILE) {
            return Err(Error::usage(format!("there is none, and no {GRADER_FILE}")).with_mend("add one of them"));
        }
        return Ok((GRADER_FILE.into(), None, "Grader".into()));
    };
    let (module, class) = entrypoint
        .split_once(':')
        .ok_or_else(|| Error::usage(format!("`{entrypoint}` names no class")).with_mend("write it as module:Class"))?;
    let stem = module.replace('.', "/");
    let names = packages.iter().flat_map(|at| [".py", "/__init__.py"].map(|end| format!("./{at}/{stem}{end}")));
    let (file, _) = names.flat_map(|name| folder.file(&name)).next().ok_or_else(|| {
        Error::usage(format!("no folder that `grader.setup` installs has the module `{module}`"))
            .with_mend("keep the grader in the task's folder, and install it with `uv pip install -e ./grader`")
    })?;
    Ok((file, Some(module.into()), class.into()))
}
