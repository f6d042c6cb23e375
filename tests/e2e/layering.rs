//! The rules for what may import what. They apply to all code but tests.

mod graph;

use std::fs;
use std::sync::LazyLock;

use crate::support::{Scene, repository};
use graph::Crate;

/// The top-level modules, from the highest layer to the lowest. A module may import only from lower layers.
const LAYERS: [&[&str]; 13] = [
    &["cli", "api"],
    &["view"],
    &["tune", "review", "report"],
    &["sweep"],
    &["team", "audit", "leaderboard", "verify", "advisor"],
    &["trial"],
    &["runner"],
    &["environment"],
    &["config"],
    &["agent", "gateway", "scorer", "image"],
    &["container"],
    &["task", "record", "runtime", "protocol"],
    &["domain"],
];

/// Imports that point down the layers and are forbidden all the same.
const FORBIDDEN_IMPORTS: [(&str, &str); 4] =
    [("advisor", "trial"), ("advisor", "scorer"), ("runner", "task"), ("runner", "record")];

const KNOW_OF_HARBOR: &[&str] = &["domain", "task", "image", "config", "trial::kind", "trial::harbor"];
const START_CONTAINERS: &[&str] = &["runtime", "container"];

/// Names, each with the only modules that may use it. A leading dot marks a method call.
const CONFINED_NAMES: [(&str, &[&str]); 8] = [
    ("bollard", &["runtime"]),
    ("tracing_subscriber", &["cli"]),
    (".harbor", KNOW_OF_HARBOR),
    ("Task::harbor", KNOW_OF_HARBOR),
    ("DockerContainer", START_CONTAINERS),
    ("ChownGuard::begin", START_CONTAINERS),
    ("commit_image", START_CONTAINERS),
    (".commit_image", START_CONTAINERS),
];

static LIBRARY: LazyLock<Crate> = LazyLock::new(|| Crate::read(&repository("src/lib.rs")));

#[track_caller]
fn assert_none(what: &str, found: &[String]) {
    assert!(found.is_empty(), "{what}:\n{}", found.join("\n"));
}

fn imports_against_the_layers(code: &Crate) -> Vec<String> {
    let layer = |module: &str| {
        let layer = LAYERS.iter().position(|layer| layer.contains(&module));
        layer.unwrap_or_else(|| panic!("add {module} to LAYERS"))
    };
    code.top_level_imports()
        .into_iter()
        .filter(|(_, from, to)| layer(to) <= layer(from) || FORBIDDEN_IMPORTS.contains(&(from, to)))
        .map(|(file, _, to)| format!("{file} imports {to}"))
        .collect()
}

fn names_out_of_place(code: &Crate) -> Vec<String> {
    let misuses = |(name, modules): (&'static str, &[&str])| {
        code.files_that_use(name, modules).into_iter().map(move |file| format!("{file} uses {name}"))
    };
    CONFINED_NAMES.into_iter().flat_map(misuses).collect()
}

#[test]
fn imports_point_down_the_layers() {
    assert_none("these imports break the layers", &imports_against_the_layers(&LIBRARY));
}

#[test]
fn the_librarys_files_form_no_import_circle() {
    assert_none("these files import each other", &LIBRARY.circles());
}

#[test]
fn the_guests_files_form_no_import_circle() {
    assert_none("these files import each other", &Crate::read(&repository("images/guest/main.rs")).circles());
}

#[test]
fn confined_names_stay_in_their_modules() {
    assert_none("these names belong to other modules", &names_out_of_place(&LIBRARY));
}

#[test]
fn the_architecture_page_names_every_module() {
    let page = fs::read_to_string(repository("docs/design/architecture.md")).unwrap();
    let mut modules = LIBRARY.top_level_modules();
    assert!(modules.len() > 10, "only {modules:?} were found");
    modules.retain(|module| !page.contains(&format!("{module}/")) && !page.contains(&format!("{module}.rs")));
    assert_none("docs/design/architecture.md does not name these modules", &modules);
}

fn made_up_crate(files: &[(&str, &str)]) -> Crate {
    let scene = Scene::new();
    for (name, text) in files {
        scene.write(name, text);
    }
    Crate::read(&scene.path("lib.rs"))
}

#[test]
fn the_checker_follows_a_circle_through_reexports_globs_aliases_and_macros() {
    let circles_with = |last: &str| {
        made_up_crate(&[
            ("lib.rs", "mod a; mod b;"),
            ("a/mod.rs", "mod one; mod two; pub use one::One; pub use self::two::*; pub struct Parent(One);"),
            ("a/one.rs", "use super::{Parent, Two as Second}; pub struct One;"),
            ("a/two.rs", "use crate::b; pub struct Two; fn f() { println!(\"{}\", (b::three())); }"),
            ("b.rs", "#[path = \"elsewhere.rs\"] mod inner; pub use inner::three;"),
            ("elsewhere.rs", &format!("pub fn three() {{}} {last}")),
        ])
        .circles()
    };
    let circle = ["a/one.rs -(Two)-> a/two.rs -(three)-> elsewhere.rs -(One)-> a/one.rs"];
    assert_eq!(circles_with("fn f(_: crate::a::One) {}"), circle);
    assert_eq!(circles_with("mod inline { fn f() { use super::super::super::a::One; } }"), circle);
    assert_eq!(circles_with("#[cfg(test)] mod tests { use crate::a::One; }"), [""; 0]);
    assert_eq!(circles_with("impl X { #[cfg(test)] fn f(_: crate::a::One) {} } // crate::a::One"), [""; 0]);
}

#[test]
fn the_checker_finds_forbidden_imports_and_names() {
    let code = made_up_crate(&[
        ("lib.rs", "mod advisor; mod domain; mod record; mod task; mod trial;"),
        ("advisor.rs", "use crate::{domain::Task, trial::run};"),
        ("domain.rs", "pub struct Task; fn f() { super::trial::run() }"),
        ("record.rs", "pub use crate::domain::Task; use bollard::Docker;"),
        ("task.rs", "use crate::record::Task;"),
        ("trial.rs", "mod kind; pub fn run() { assert!(task.harbor()); ChownGuard::begin(); }"),
        ("trial/kind.rs", "fn f() { task.harbor(); }"),
    ]);
    assert_eq!(
        imports_against_the_layers(&code),
        ["advisor.rs imports trial", "domain.rs imports trial", "task.rs imports record"]
    );
    assert_eq!(
        names_out_of_place(&code),
        ["record.rs uses bollard", "trial.rs uses .harbor", "trial.rs uses ChownGuard::begin"]
    );
}
