//! Checks every command and link in the README, CONTRIBUTING.md and `docs/`.
//!
//! An `sh` block runs as written. A `console` block needs an account, so its trials and reviews run on a script. Every
//! command in one, or within a sentence, must name real flags and targets.

mod generated;

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use crate::support::{BASE_IMAGE, BINARY, Finished, Running, Scene, fetch_cli, fetch_codex, repository};

struct Page {
    /// The page's path in the repository.
    name: String,
    /// The fenced blocks, each with its language.
    blocks: Vec<(String, String)>,
    prose: String,
}

fn pages() -> Vec<Page> {
    let docs = glob::glob(&repository("docs/**/*.md").to_string_lossy()).unwrap().flatten();
    let page = |path: std::path::PathBuf| {
        let text = format!("\n{}", fs::read_to_string(&path).unwrap());
        let parts: Vec<_> = text.split("\n```").collect();
        let blocks = parts.iter().skip(1).step_by(2).map(|block| block.split_once('\n').unwrap());
        Page {
            name: path.strip_prefix(repository("")).unwrap().to_string_lossy().into_owned(),
            blocks: blocks.map(|(language, lines)| (language.to_owned(), lines.to_owned())).collect(),
            prose: parts.iter().step_by(2).copied().collect(),
        }
    };
    ["README.md", "CONTRIBUTING.md"].map(repository).into_iter().chain(docs).map(page).collect()
}

/// Makes a checkout whose binary is built, with the tasks that the pages suppose the reader to have.
pub fn checkout() -> Scene {
    let scene = Scene::new();
    let mut copy = Command::new("cp");
    copy.arg("-a").args(["examples", "images", "scripts", "Makefile"].map(repository)).arg(scene.path(""));
    assert!(copy.status().unwrap().success());
    for manifest in glob::glob(&scene.path("examples/**/task.yaml").to_string_lossy()).unwrap().flatten() {
        let text = fs::read_to_string(&manifest).unwrap();
        let default = if text.contains("\nenvironment:") { "" } else { "environment: {image: 'python:3.11-slim'}\n" };
        fs::write(&manifest, (text + default).replace("python:3.11-slim", BASE_IMAGE)).unwrap();
    }
    // One task once, and one round, to be quick.
    let sweep = scene.read("examples/sweep.yaml").replace("repeats: 3", "repeats: 1");
    scene.write("examples/sweep.yaml", &sweep.replace("  - {path: even-points", "  # {path: even-points"));
    scene.write("examples/tune/tune.yaml", &scene.read("examples/tune/tune.yaml").replace("rounds: 2", "rounds: 1"));
    scene.write("bin/cargo", "#!/bin/sh\n[ $1 = build ] || { shift 3; exec sandbox \"$@\"; }\n");
    fs::create_dir_all(scene.path("target/release")).unwrap();
    symlink(BINARY, scene.path("target/release/sandbox")).unwrap();
    // The optimizer's default image may be out of reach, like the examples'.
    let image = format!("case $1 in review|tune) set -- \"$@\" --optimizer-image {BASE_IMAGE};; esac");
    let init = format!(
        "[ $1 != init ] || {{ '{BINARY}' \"$@\" && exec sed -i s/python:3.11-slim/{BASE_IMAGE}/ $2/task.yaml; }} || exit"
    );
    scene.write("bin/sandbox", &format!("#!/bin/sh\n{image}\n{init}\nexec '{BINARY}' \"$@\"\n"));
    scene.write("done.yaml", "steps: [{text: Done.}]\n");

    let evaluator = "import runpy\ndef evaluate(path):\n    return {'combined_score': runpy.run_path(path)['x']}\n";
    let manifest = format!(
        "{{description: x, solution: initial_program.py, scorer: {{python: evaluator.py}}, environment: {{image: '{BASE_IMAGE}'}}}}"
    );
    for task in ["galapagos/tasks/circle_packing", "openevolve/examples/circle_packing", "tasks/packing"] {
        scene.write(&format!("{task}/evaluator.py"), evaluator);
        scene.write(&format!("{task}/initial_program.py"), "x = 1\n");
        let is_loose = task.starts_with("openevolve");
        let (name, text) =
            if is_loose { ("config_phase_2.yaml", "prompt: {system_message: x}") } else { ("task.yaml", &*manifest) };
        scene.write(&format!("{task}/{name}"), text);
    }
    scene.write("submissions/team/packing.py", "x = 2\n");
    scene.write("my-task/task.toml", &format!("[environment]\ndocker_image = '{BASE_IMAGE}'\n"));
    scene.write("my-task/instruction.md", "Do nothing.\n");
    scene.write("my-task/environment/empty", "");
    scene.write("my-task/tests/test.sh", "#!/bin/sh\necho 1 > /logs/verifier/reward.txt\n");
    scene.write("my-task/solution/solve.sh", "true\n");
    scene
}

pub fn shell(scene: &Scene, lines: &str, path: &str) -> Finished {
    let (usual, mut shell) = (scene.sandbox(&[]), Command::new("/bin/bash"));
    for (name, value) in usual.get_envs() {
        match value {
            Some(value) => shell.env(name, value),
            None => shell.env_remove(name),
        };
    }
    shell.args(["-eo", "pipefail", "-c", lines]).current_dir(scene.path(""));
    shell.env("PATH", format!("{}:{path}", scene.path("bin").display())).env_remove("MAKEFLAGS").env_remove("PREFIX");
    Running::start(shell).finish()
}

#[track_caller]
fn assert_is_target(line: &str) {
    let words = shlex::split(line).unwrap();
    let planned = Command::new("make").arg("--dry-run").args(&words[1..]).current_dir(repository("")).output().unwrap();
    assert!(planned.status.success(), "{line}: {}", String::from_utf8_lossy(&planned.stderr));
}

fn console_lines(blocks: &[(String, String)]) -> impl Iterator<Item = &str> {
    let console = blocks.iter().filter(|(language, _)| language == "console");
    console.flat_map(|(_, lines)| lines.lines()).filter_map(|line| line.strip_prefix("$ "))
}

/// Returns a line with a script in its model's place, unless it needs more than a login.
fn on_a_script(line: &str) -> Option<String> {
    match line.split(' ').collect::<Vec<_>>()[..] {
        ["sandbox", "run", task, ..] if task != "." && !line.contains("cursor") => {
            Some(format!("{line} --script done.yaml"))
        }
        ["sandbox", "review", ..] => Some(format!("{line} --script examples/tune/optimizer.yaml")),
        _ => None,
    }
}

/// Runs the blocks of the pages that `is_chosen` accepts, in one checkout, and returns that.
fn run_blocks(is_chosen: impl Fn(&str) -> bool) -> Scene {
    let (scene, mut count, path) = (checkout(), 0, std::env::var("PATH").unwrap());
    fetch_cli();
    fetch_codex();
    for Page { name, blocks, .. } in pages().into_iter().filter(|page| is_chosen(&page.name)) {
        let as_written = blocks.iter().filter(|(language, _)| language == "sh").map(|(_, lines)| lines.clone());
        for lines in as_written.chain(console_lines(&blocks).filter_map(on_a_script)) {
            let finished = shell(&scene, &lines, &path);
            assert_eq!(finished.code, Some(0), "{name}:\n{lines}\n{}\n{}", finished.stderr, finished.stdout);
            assert!(!finished.stdout.contains("crash"), "{name}:\n{lines}\n{}", finished.stdout);
            count += 1;
        }
    }
    assert!(count > 5, "only {count} blocks were found");
    scene
}

#[test]
fn the_commands_of_the_guides_run() {
    run_blocks(|page| page.starts_with("docs/guides/"));
}

#[test]
fn the_commands_of_the_other_pages_run() {
    let scene = run_blocks(|page| !page.starts_with("docs/guides/"));
    let installed = ["bin/sandbox", "share/man/man1/sandbox-sweep.1", "share/bash-completion/completions/sandbox"];
    assert_eq!(installed.map(|name| scene.path("home/.local").join(name).is_file()), [true; 3]);
    let completions = "source home/.local/share/bash-completion/completions/sandbox; COMP_WORDS=(sandbox sweep --sl); \
        COMP_CWORD=2; _sandbox sandbox --sl sweep; echo ${COMPREPLY[0]}";
    assert_eq!(shell(&scene, completions, "").exited(0).stdout, "--slurm\n");
}

#[test]
fn the_commands_in_sentences_exist_and_the_links_lead_somewhere() {
    let scene = Scene::new();
    let help = |command: &str| scene.call(&[command, "--help"]).exited(0).stdout.clone();
    for Page { name, prose, blocks } in pages() {
        let is_command = |line: &str| ["sandbox ", "make "].iter().any(|start| line.trim_start().starts_with(start));
        let unchecked = blocks.iter().filter(|(language, _)| !["sh", "console", "help"].contains(&language.as_str()));
        let lines =
            prose.lines().filter(|line| line.starts_with("    ")).chain(unchecked.flat_map(|(_, lines)| lines.lines()));
        assert_eq!(
            lines.filter(|line| is_command(line)).collect::<Vec<_>>(),
            [""; 0],
            "{name}: give these an sh fence"
        );

        for span in prose.split('`').skip(1).step_by(2).chain(console_lines(&blocks)) {
            let words = span.split_whitespace().skip_while(|word| word.contains('='));
            match words.take_while(|word| !["--", "#"].contains(word)).collect::<Vec<_>>()[..] {
                ["make", _, ..] => assert_is_target(&span[span.find("make ").unwrap()..]),
                ["sandbox", command, ref rest @ ..] if command != "COMMAND" => {
                    let (help, flags) = (help(command), rest.iter().map(|word| word.trim_matches(['[', ']', '.'])));
                    for flag in flags.filter(|word| word.len() > 2 && word.starts_with("--")) {
                        assert!(
                            help.split([' ', '\n', '[']).any(|word| word == flag),
                            "{name}: `{span}` has no {flag}"
                        );
                    }
                }
                _ => {}
            }
        }
        for link in prose.split("](").skip(1).map(|rest| rest.split(')').next().unwrap()) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { repository(&name) } else { repository(&name).with_file_name(file) };
            let has_heading = || {
                let slug = |title: &str| title.to_lowercase().replace(['`', ',', '\'', '.', ':'], "").replace(' ', "-");
                let text = fs::read_to_string(&target).unwrap();
                text.lines()
                    .filter(|line| line.starts_with('#'))
                    .any(|line| slug(line.trim_start_matches(['#', ' '])) == anchor)
            };
            assert!(
                link.starts_with("https:") || (target.exists() && (anchor.is_empty() || has_heading())),
                "{name}: {link}"
            );
        }
    }
}
