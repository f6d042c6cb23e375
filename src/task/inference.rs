//! Infers from a task's code its toolchain, whether it is timed, and what it needs from outside.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::folder::Folder;
use super::overrides::Overrides;
use super::python::{Sources, package_name};
use super::text::show_path;
use super::{DEFAULT_IMAGE, detect, needs};
use crate::domain::{Error, Format, ImageSource, ScorerProgram, Task, TaskFile, Toolchain, ToolchainSource};

/// Each language's suffixes, its programs, and the Debian packages that have them.
const LANGUAGES: [(&[&str], &[&str], &[&str]); 7] = [
    (&["r"], &["Rscript"], &["r-base-core"]),
    (&["rs"], &["cargo", "rustc"], &["cargo"]),
    (&["c", "cc", "cpp", "cxx"], &["g++", "gcc", "c++", "cc"], &["g++", "make"]),
    (&["go"], &["go"], &["golang-go"]),
    (&["jl"], &["julia"], &[]),
    (&["f90", "f95", "f03", "f08"], &["gfortran"], &["gfortran"]),
    (&["v", "sv"], &["iverilog"], &["iverilog"]),
];
/// Debian has no Julia.
const JULIA: ToolchainSource = ToolchainSource::Image { name: "julia:1", folder: "/usr/local/julia" };
/// The well-known libraries of R that Debian has.
const R_LIBRARIES: [&str; 8] = ["jsonlite", "MASS", "Matrix", "Rcpp", "data.table", "dplyr", "glmnet", "robustbase"];
const CLOCKS: [&str; 5] = ["perf_counter", "time.time", "monotonic", "process_time", "timeit"];
/// The harness supplies these, so a task in a checkout of its tool needs nothing from above.
const STAND_INS: [&str; 4] = ["coral", "openevolve", "shinka", "skydiscover"];
/// How many folders above the task's are searched for a module.
const LEVELS: usize = 3;

/// Fills in `task.inferred`. A Galapagos card and a Harbor task state these things themselves.
pub fn apply(task: &mut Task, overrides: &Overrides) {
    let root = if task.source.is_dir() { &task.source } else { task.source.parent().unwrap_or(&task.source) };
    let folder = Folder::of_files(root, &task.files);
    let file = match &task.scorer.program {
        _ if task.format == Format::Galapagos => return,
        ScorerProgram::Python { file, .. } => Some(file.clone()),
        ScorerProgram::Command { argv } if !task.scorer.is_benchmark => {
            argv.iter().take(2).find_map(|word| Some(folder.file(word).ok()?.0))
        }
        ScorerProgram::Command { .. } => folder.files().keys().find(|name| name.ends_with(detect::EVALUATOR)).cloned(),
        ScorerProgram::Bench(_) | ScorerProgram::Harbor(_) => return,
    };
    let seed = task.solution.seed_name.clone().unwrap_or_default();
    let sources = Sources::read(&folder, file.as_deref(), Some(&seed)).with_seed_folder(&folder, &seed);

    if matches!(&task.environment.image, ImageSource::Named(name) if name == DEFAULT_IMAGE) {
        task.inferred.toolchain = toolchain(task, &seed, &sources);
    }
    // Only these formats have no key for it.
    let is_open = matches!(task.format, Format::OpenEvolve | Format::SkyDiscover | Format::Shinka | Format::Coral);
    if is_open && !overrides.has("scorer.timed") && measures_a_speedup(&sources) {
        (task.scorer.timed, task.inferred.is_timed) = (true, true);
    }
    let named = Sources::read_named_scripts(&folder, file.as_deref(), &sources);
    task.inferred.needs.extend(needs::of(&folder, &[&sources, &named]));
    // A scorer reaches a folder above only by changing its search path.
    if let Some(file) = file.filter(|_| sources.mentions("sys.path")) {
        let installed: Vec<_> = task.environment.pip.iter().map(|it| package_name(it).replace('-', "_")).collect();
        let is_present = |module: &str| {
            folder.file_of_module(module).is_some()
                || STAND_INS.contains(&module)
                || installed.contains(&module.to_lowercase())
        };
        for module in sources.modules().filter(|module| !is_present(module)) {
            let error = outer_module(task, folder.root(), &file, module);
            task.inferred.outer_modules.extend(error.map(|error| (module.to_owned(), error)));
        }
    }
}

/// Whether the scorer reads a clock and computes a speed-up. A clock alone shows nothing, since many scorers only report
/// how long they took.
fn measures_a_speedup(sources: &Sources) -> bool {
    static QUOTIENT: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"(?im)^[ \t]*\w*speed_?up\w*[ \t]*=[^#\n]*/").ok());
    CLOCKS.iter().any(|clock| sources.mentions(clock)) && QUOTIENT.iter().any(|line| line.is_match(sources.scorer()))
}

/// Returns the toolchain of the seed's language, if the scorer names one of its programs.
fn toolchain(task: &Task, seed: &str, sources: &Sources) -> Option<Toolchain> {
    let files = task.solution.seed.as_ref()?.files();
    let names = files.iter().map(|file| file.name.as_str()).chain([seed]);
    let suffixes: Vec<_> = names.filter_map(|name| Some(name.rsplit_once('.')?.1.to_lowercase())).collect();
    LANGUAGES.iter().find_map(|(known, programs, packages)| {
        suffixes.iter().find(|suffix| known.contains(&suffix.as_str()))?;
        let programs: Vec<_> = programs.iter().copied().filter(|program| sources.has_word(program)).collect();
        let is_loaded = |library: &&&str| {
            let is_in =
                |text: &str| [format!("({library})"), format!("{library}::")].iter().any(|form| text.contains(form));
            is_in(sources.scorer()) || files.iter().any(|file| is_in(&String::from_utf8_lossy(&file.bytes)))
        };
        let libraries = R_LIBRARIES.iter().filter(|_| known.contains(&"r")).filter(is_loaded);
        let libraries = libraries.map(|library| format!("r-cran-{}", library.to_lowercase()));
        let apt: Vec<_> = packages.iter().map(|package| (*package).to_owned()).chain(libraries).collect();
        let source = if apt.is_empty() { JULIA } else { ToolchainSource::Apt(apt) };
        let crates = if programs.contains(&"cargo") { cargo_files(task) } else { Vec::new() };
        (!programs.is_empty()).then_some(Toolchain { programs, source, crates })
    })
}

/// Returns the topmost `Cargo.toml` that needs crates from the registry alone, and its `Cargo.lock`. A task that has the
/// network fetches its own.
fn cargo_files(task: &Task) -> Vec<TaskFile> {
    let needs_crates = |file: &&TaskFile| {
        let manifest =
            super::text::read(&file.host_path).unwrap_or_default().parse::<toml::Table>().unwrap_or_default();
        let mut crates = manifest.get("dependencies").and_then(toml::Value::as_table).into_iter().flatten().peekable();
        let is_local = |keys: &toml::Value| keys.get("path").is_some() || keys.get("workspace").is_some();
        !manifest.contains_key("workspace") && crates.peek().is_some() && crates.all(|(_, keys)| !is_local(keys))
    };
    let files = || task.files.iter().filter(|file| !file.private && task.environment.egress.describe().is_none());
    let manifests = files().filter(|file| Path::new(&file.name).ends_with("Cargo.toml")).filter(needs_crates);
    let Some(manifest) = manifests.min_by_key(|file| file.name.matches('/').count()) else { return Vec::new() };
    let lock = Path::new(&manifest.name).with_extension("lock");
    [manifest].into_iter().chain(files().filter(|file| Path::new(&file.name) == lock)).cloned().collect()
}

/// Returns the error for a module that lies above the task's folder, which is all that a container gets.
fn outer_module(task: &Task, root: &Path, evaluator: &str, module: &str) -> Option<Error> {
    let (above, path) = root.ancestors().skip(1).take(LEVELS).find_map(|above| {
        let paths = [above.join(format!("{module}.py")), above.join(module).join("__init__.py")];
        Some((above, paths.into_iter().find(|path| path.is_file())?))
    })?;
    let mut help = format!("copy `{module}` beside {evaluator}");
    if let (Format::OpenEvolve | Format::SkyDiscover, Some(seed)) = (task.format, &task.solution.seed_name) {
        let inner = root.strip_prefix(above).ok()?;
        let config = detect::DEFAULT_CONFIGS.into_iter().find(|name| root.join(name).exists());
        let flags = [("program", Some(&**seed)), ("evaluator", Some(evaluator)), ("config", config)].into_iter();
        let flags =
            flags.filter_map(|(flag, name)| Some([format!("--{flag}"), show_path(&inner.join(name?))])).flatten();
        let words: Vec<_> = [show_path(above)].into_iter().chain(flags).collect();
        help += &format!(", or give the task as: {}", shlex::try_join(words.iter().map(String::as_str)).ok()?);
    }
    let cause = format!("the scorer imports {}, which lies outside the task's folder", show_path(&path));
    Some(Error::usage(cause).with_mend(help))
}
