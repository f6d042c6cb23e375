//! Generates the reference pages from the code, and checks that the committed ones are current.

use std::fs;

use serde_json::Value;

use crate::support::{Scene, repository};

fn assert_is_current(name: &str, page: &str) {
    let path = repository(&format!("docs/reference/{name}"));
    let page = format!("<!-- `make reference` writes this page from the code. -->\n\n{}\n", page.trim_end());
    if std::env::var_os("WRITE_REFERENCE").is_some() {
        fs::write(&path, &page).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == page, "{name} is out of date; run: make reference");
}

fn table(headings: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let line = |cells: &[String]| {
        let cells: Vec<_> = cells.iter().map(|cell| cell.replace('\n', " ").replace('|', "\\|")).collect();
        format!("| {} |\n", cells.join(" | "))
    };
    let head = format!("| {} |\n|{}\n", headings.join(" | "), "---|".repeat(headings.len()));
    head + &rows.map(|row| line(&row)).collect::<String>()
}

#[test]
fn the_page_of_commands_is_current() {
    let scene = Scene::new();
    let help = |arguments: &[&str]| {
        let mut command = scene.sandbox(arguments);
        let printed = command.env("COLUMNS", "120").output().unwrap().stdout;
        String::from_utf8(printed).unwrap().lines().map(|line| line.trim_end().to_owned() + "\n").collect::<String>()
    };
    let overview = help(&["-h"]);
    let mut page = format!(
        "# Commands\n\nEach section is what `sandbox COMMAND -h` prints. With `--json`, a command prints its result as one JSON \
         value\non stdout. Progress always goes to stderr, and `NO_COLOR` is honoured.\n\n```help\n{overview}```\n"
    );
    let names = overview.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    for name in names.filter(|name| name.starts_with(char::is_alphabetic)) {
        // Every command has the last section, which the overview shows.
        let own = help(&[name, "-h"]);
        page += &format!("\n## {name}\n\n```help\n{}```\n", own.split("\nOutput:\n").next().unwrap());
    }
    assert_is_current("commands.md", &page);
}

/// Returns a row for each key of an object's schema, and for the keys below those.
fn keys(root: &Value, object: &Value, prefix: &str) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    for (name, key) in object["properties"].as_object().unwrap() {
        let meaning = key["description"].as_str().unwrap_or_else(|| panic!("{prefix}{name} has no description"));
        rows.push(vec![format!("`{prefix}{name}`"), meaning.to_owned()]);
        for (reference, mark) in [(&key["anyOf"][0]["$ref"], "."), (&key["items"]["$ref"], "[].")] {
            let inner = reference.as_str().and_then(|pointer| root.pointer(&pointer[1..]));
            if let Some(inner) = inner.filter(|inner| inner["properties"].is_object()) {
                rows.extend(keys(root, inner, &format!("{prefix}{name}{mark}")));
            }
        }
    }
    rows
}

#[test]
fn the_page_of_keys_is_current() {
    let scene = Scene::new();
    let [task, sweep, mut tune] = ["task", "sweep", "tune"].map(|file| {
        let schema = scene.call(&["schema", file]).exited(0).json();
        keys(&schema, &schema, "")
    });
    tune.retain(|row| !sweep.contains(row));
    let [task, sweep, tune] = [task, sweep, tune].map(|rows| table(&["key", "meaning"], rows.into_iter()));
    let page = format!(
        "# Keys\n\n## task.yaml\n\n[A task's files](task-files.md) has the rules of the file, and [Scorers](scorers.md) those \
         of `scorer`.\n\n{task}\n## sweep.yaml\n\nMost keys are flags of `sandbox run`, and may stand at the top or in one \
         agent's entry. See [Sweeps](sweeps.md).\n\n{sweep}\n## tune.yaml\n\nThe file takes these keys, and the flags of \
         `sandbox run` as a sweep does. See [Tune a skill](../guides/tune.md).\n\n{tune}"
    );
    assert_is_current("keys.md", &page);
}

/// Returns the stored name and the comment of each variant of an enum.
fn variants(file: &str, name: &str) -> impl Iterator<Item = (String, String)> + use<> {
    let items = syn::parse_file(&fs::read_to_string(repository(file)).unwrap()).unwrap().items;
    let mut enums = items.into_iter().filter_map(|item| if let syn::Item::Enum(it) = item { Some(it) } else { None });
    enums.find(|it| it.ident == name).unwrap().variants.into_iter().map(|variant| {
        let lines =
            variant.attrs.iter().filter_map(|attribute| match &attribute.meta.require_name_value().ok()?.value {
                syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Str(line), .. }) => Some(line.value()),
                _ => None,
            });
        let letter = |it: char| if it.is_uppercase() { format!("_{}", it.to_lowercase()) } else { it.to_string() };
        let stored: String = variant.ident.to_string().chars().map(letter).collect();
        (stored[1..].to_owned(), lines.collect::<String>().trim().to_owned())
    })
}

#[test]
fn the_page_of_statuses_is_current() {
    let statuses = variants("src/domain/status.rs", "Status").map(|(name, meaning)| {
        let status: sandbox::Status = serde_json::from_value(name.as_str().into()).unwrap();
        let code = if status == sandbox::Status::Running { String::new() } else { status.exit_code().to_string() };
        vec![format!("`{name}`"), meaning, code]
    });
    let statuses = table(&["`status`", "meaning", "exit code"], statuses);
    let [reasons, flags] =
        [("status", "StopReason", "`stop_reason`"), ("flag", "Flag", "flag")].map(|(file, name, heading)| {
            let rows = variants(&format!("src/domain/{file}.rs"), name)
                .map(|(name, meaning)| vec![format!("`{name}`"), meaning]);
            table(&[heading, "meaning"], rows)
        });
    let page = format!(
        "# Statuses and flags\n\nOnly a `completed` trial has a `final_score`. Any other keeps its checkpoints and its \
         `best_score`, and never ranks.\n[When a run fails](../guides/failures.md) says what to do about each.\n\n{statuses}\n\
         The exit code 2 means that no trial started: a flag or the task is wrong, or a login or a grant is missing.\n\n\
         ## Stop reasons\n\nA completed trial says why its agent stopped.\n\n{reasons}\n\
         ## Flags\n\nA flag informs, and never changes a score. `diagnostics.json` has a line of detail for each.\n\n{flags}"
    );
    assert_is_current("statuses.md", &page);
}
