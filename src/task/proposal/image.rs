//! Proposes the image of a repository: its toolchain, and its dependencies, which a scoring cannot download.

use std::collections::BTreeSet;

use super::Tree;
use crate::domain::Result;
use crate::task::{python, rules};

/// The names under which a Python project usually lists what its tests and benchmarks need.
const TEST_GROUPS: [&str; 6] = ["test", "tests", "testing", "dev", "bench", "benchmark"];
/// Installs a project's dependencies. The project itself is removed again, or a test could import the seed.
const PIP_WITHOUT_PROJECT: &str = "python3 -m pip install --no-cache-dir . && python3 -m pip freeze \
                                   | sed -n 's| @ file://.*||p' | xargs -r python3 -m pip uninstall --yes";

#[derive(Clone, Copy, PartialEq)]
enum Language {
    Rust,
    Go,
    Node,
    Python,
}

/// Each language, with the files that show it and the programs that use it.
const LANGUAGES: [(Language, &[&str], &[&str]); 4] = [
    (Language::Rust, &["Cargo.toml"], &["cargo"]),
    (Language::Go, &["go.mod"], &["go"]),
    (Language::Python, &["pyproject.toml", "setup.py", "requirements.txt"], &["python", "python3", "pytest"]),
    (Language::Node, &["package.json"], &["node", "npm", "npx", "yarn", "pnpm"]),
];
/// Debian's packages, by a file that shows the need.
const BUILD_TOOLS: [(&str, &[&str]); 3] = [
    ("CMakeLists.txt", &["cmake"]),
    ("meson.build", &["meson"]),
    ("configure.ac", &["autoconf", "automake", "libtool"]),
];

#[derive(Default)]
pub(super) struct Image {
    /// `image` or `dockerfile`.
    pub key: &'static str,
    pub name: String,
    pub apt: Vec<String>,
    pub pip: Vec<String>,
    pub setup: Vec<String>,
    pub env: Vec<(&'static str, &'static str)>,
    pub notes: Vec<String>,
}

/// Proposes an image. `words` are those of the task's commands.
pub(super) fn propose(tree: &mut Tree, words: &BTreeSet<String>) -> Result<Image> {
    let has_c =
        tree.names().any(|name| [".c", ".cc", ".cpp", ".cxx", ".pyx"].iter().any(|suffix| name.ends_with(suffix)));
    let has_python = tree.names().any(|name| name.ends_with(".py"));
    let shown = LANGUAGES.iter().filter(|(_, files, _)| files.iter().any(|file| tree.has(file)));
    let used = LANGUAGES.iter().filter(|(.., programs)| programs.iter().any(|program| words.contains(*program)));
    let mut languages: Vec<_> = used.map(|(language, ..)| *language).collect();
    // A compiled language is needed whichever program the commands name.
    let is_alone = languages.is_empty();
    languages.extend(
        shown
            .map(|(language, ..)| *language)
            .filter(|language| is_alone || matches!(language, Language::Rust | Language::Go)),
    );
    languages.extend((is_alone && has_python && !has_c).then_some(Language::Python));
    let needs = |language| languages.contains(&language);

    let mut image = Image { key: "image", ..Image::default() };
    if needs(Language::Python) {
        image.env.push((
            "PYTHONPATH",
            if tree.names().any(|name| name.starts_with("src/") && name.ends_with(".py")) { "src:." } else { "." },
        ));
    }
    if tree.has("Dockerfile") {
        let note = "The Dockerfile must give a user other than root the tools and dependencies that the commands need.";
        return Ok(Image { key: "dockerfile", name: "Dockerfile".into(), notes: vec![note.into()], ..image });
    }
    let main = [Language::Rust, Language::Go, Language::Node].into_iter().find(|language| needs(*language));
    image.name = match main {
        Some(Language::Rust) => "rust:1".into(),
        Some(Language::Go) => "golang:1".into(),
        Some(_) => "node:lts".into(),
        None => python::image_for(&tree.text("pyproject.toml")?),
    };
    let mut apt = Vec::new();
    if main.is_none() {
        apt.push("git");
        apt.extend(if has_c { Some("build-essential") } else { words.contains("make").then_some("make") });
    }
    apt.extend(BUILD_TOOLS.iter().filter(|(file, _)| tree.has(file)).flat_map(|(_, packages)| *packages));
    for (language, packages) in [
        (Language::Go, &["golang"][..]),
        (Language::Node, &["npm"]),
        (Language::Python, &["python3-pip", "python-is-python3"]),
    ] {
        apt.extend(packages.iter().filter(|_| needs(language) && main.is_some_and(|main| main != language)));
    }
    image.apt = apt.into_iter().map(String::from).collect();
    if needs(Language::Rust) && tree.has("Cargo.toml") {
        image.env.extend([("CARGO_HOME", "/usr/local/cargo"), ("CARGO_NET_OFFLINE", "true")]);
        image.setup.extend(
            ["CARGO_NET_OFFLINE=false cargo fetch", "mkdir -p $CARGO_HOME && chmod -R a+rX,go-w $CARGO_HOME"]
                .map(String::from),
        );
    }
    if needs(Language::Go) && tree.has("go.mod") {
        image.env.push(("GOMODCACHE", "/opt/go-modules"));
        image.setup.push("go mod download && mkdir -p $GOMODCACHE && chmod -R a+rX $GOMODCACHE".into());
    }
    if needs(Language::Node) && tree.has("package.json") {
        let install = if tree.has("package-lock.json") { "npm ci" } else { "npm install" };
        // Node looks for packages in every folder above a file, and so finds these from any checkout.
        image.setup.push(format!("{install} && mkdir -p node_modules && mv node_modules /node_modules"));
    }
    if needs(Language::Python) {
        add_python_dependencies(tree, words, &mut image)?;
    }
    Ok(image)
}

fn add_python_dependencies(tree: &mut Tree, words: &BTreeSet<String>, image: &mut Image) -> Result<()> {
    let pyproject = toml::Value::Table(tree.text("pyproject.toml")?.parse().unwrap_or_default());
    let at = |path: &[&str]| path.iter().try_fold(&pyproject, |table, key| table.get(key));
    let listed =
        |path: &[&str]| at(path).and_then(toml::Value::as_array).into_iter().flatten().filter_map(toml::Value::as_str);
    let groups = TEST_GROUPS.iter().flat_map(|group| {
        listed(&["project", "optional-dependencies", group]).chain(listed(&["dependency-groups", group]))
    });
    let has_extension =
        tree.names().any(|name| [".c", ".cpp", ".pyx", ".rs"].iter().any(|suffix| name.ends_with(suffix)));
    let builders = listed(&["build-system", "requires"]).filter(|_| has_extension);
    let own_name = at(&["project", "name"]).and_then(toml::Value::as_str).unwrap_or_default();
    let name_of = |requirement: &str| {
        let name =
            requirement.split(|character: char| !character.is_alphanumeric() && !"-_.".contains(character)).next();
        name.unwrap_or_default().to_lowercase().replace('_', "-")
    };
    for requirement in listed(&["project", "dependencies"]).chain(groups).chain(builders) {
        // A group may name the project itself, whose released copy must not be installed.
        if name_of(requirement) != name_of(own_name) && !image.pip.iter().any(|known| known == requirement) {
            image.pip.extend(rules::package(requirement));
        }
    }
    if words.contains("pytest") && !image.pip.iter().any(|requirement| name_of(requirement) == "pytest") {
        image.pip.push("pytest".into());
    }
    let is_wanted = |name: &&str| {
        let rest = name
            .strip_suffix(".txt")
            .filter(|stem| stem.contains("requirements"))
            .map(|stem| stem.replace("requirements", ""));
        rest.is_some_and(|rest| matches!(rest.trim_matches(['-', '_', '/']), group if group.is_empty() || TEST_GROUPS.contains(&group)))
    };
    let files: Vec<_> = tree.names().filter(is_wanted).map(|name| format!("-r {name}")).collect();
    image
        .setup
        .extend((!files.is_empty()).then(|| format!("python3 -m pip install --no-cache-dir {}", files.join(" "))));
    let is_dynamic = listed(&["project", "dynamic"]).any(|key| key == "dependencies");
    let is_in_setup = (tree.text("setup.py")? + &tree.text("setup.cfg")?).contains("install_requires");
    if is_dynamic || is_in_setup || at(&["tool", "poetry", "dependencies"]).is_some() {
        image.setup.push(PIP_WITHOUT_PROJECT.into());
    }
    Ok(())
}
