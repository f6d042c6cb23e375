//! What `init` proposes, and which repositories and keys are refused. None of this needs an engine.

use serde_json::{Value, json};

use super::{commit, scene, shell, task};
use crate::support::{Finished, Scene, assert_says};

fn repository_of(files: &[(&str, &str)]) -> Scene {
    let scene = Scene::new();
    shell(&scene, "rm task/* && git init -q task");
    files.iter().for_each(|(name, text)| scene.write(&format!("task/{name}"), text));
    commit(&scene);
    scene
}

fn init(scene: &Scene, flags: &[&str]) -> Finished {
    scene.call(&[&["init", "task", "--json"], flags].concat())
}

fn proposed(files: &[(&str, &str)], flags: &[&str]) -> Value {
    let scene = repository_of(files);
    init(&scene, flags).exited(0);
    assert_eq!(shell(&scene, "git -C task status --porcelain --ignored"), "?? task.yaml\n");
    serde_saphyr::from_str(&scene.read("task/task.yaml")).unwrap()
}

#[test]
fn what_the_commands_run_is_protected_and_the_code_is_not() {
    let files = [
        ("Makefile", "wc: wc.c\ntest: wc\n\tsh scripts/check.sh\n"),
        ("wc.c", ""),
        ("bench.c", ""),
        ("checksum.c", ""),
        ("scripts/check.sh", "./wc < expected.txt\n"),
        ("expected.txt", ""),
        ("bench.sh", "#!/bin/sh\ncc checksum.c; ./wc \"$1\"\n"),
        ("my input.txt", ""),
        ("docs/a", ""),
    ];
    let flags = [
        "--build",
        "cc -o wc wc.c && cc bench.c",
        "--test",
        "make test",
        "--bench",
        "./bench.sh 'my input.txt'",
        "--protect",
        "docs",
    ];
    let task = proposed(&files, &flags);
    let mut protected: Vec<_> = task["protected"].as_array().unwrap().iter().flat_map(Value::as_str).collect();
    protected.sort_unstable();
    assert_eq!(
        protected,
        ["Makefile", "bench.c", "bench.sh", "docs", "expected.txt", "my input.txt", "scripts/check.sh"]
    );
    assert_eq!(task["environment"]["apt"], json!(["git", "build-essential"]));

    let alone = proposed(&[("main.py", ""), ("test_main.py", "")], &["--test", "pytest", "--bench", "python3 main.py"]);
    assert_eq!((&alone["protected"], &alone["environment"]["pip"]), (&json!(["**/test_*.py"]), &json!(["pytest"])));
}

#[test]
fn the_image_follows_from_the_repositorys_own_files() {
    let pyproject = "[project]\nname = 'a'\nrequires-python = '>=3.12'\ndependencies = ['numpy>=1']\n\
                     [project.optional-dependencies]\ntest = ['a[x]', 'pytest']\ndocs = ['sphinx']\n";
    let environment =
        |name, text| proposed(&[(name, text), ("src/a.py", "")], &["--bench", "true"])["environment"].clone();
    let python = json!({"image": "python:3.12-slim", "apt": ["git"], "pip": ["numpy>=1", "pytest"], "env": {"PYTHONPATH": "src:."}});
    assert_eq!(environment("pyproject.toml", pyproject), python);
    assert_eq!(environment("Dockerfile", "FROM a\n")["dockerfile"], "Dockerfile");
    for (file, image, fetch) in [
        ("Cargo.toml", "rust:1", "cargo fetch"),
        ("go.mod", "golang:1", "go mod download"),
        ("package.json", "node:lts", "npm install"),
    ] {
        let environment = environment(file, "");
        assert_eq!(environment["image"], image);
        assert_says(environment["setup"][0].as_str().unwrap(), &[fetch]);
    }
}

#[test]
fn a_task_that_could_not_run_is_not_written() {
    let scene = repository_of(&[("plain.sh", "true\n"), ("tests/a", "")]);
    scene.write("task/new.sh", "#!/bin/sh\n");
    for (flags, reason) in [
        (&["--bench", "./new.sh"][..], "`new.sh` is not committed"),
        (&["--bench", "./plain.sh"], "not executable"),
        (&["--bench", "true", "--protect", "tsets"], "did you mean `tests`?"),
        (&["--bench", "true", "--pattern", "("], "regular expression"),
        (&["--bench", " "], "the command is empty"),
        (&["--test", "true"], "--bench"),
    ] {
        assert_says(&init(&scene, flags).exited(2).stderr, &[reason]);
        assert!(!scene.path("task/task.yaml").exists());
    }
    assert_says(&scene.call(&["init", "home", "--bench", "true"]).exited(2).stderr, &["not in a git repository"]);
    shell(&scene, "echo changed > task/tests/a");
    assert_says(&init(&scene, &["--bench", "true"]).exited(0).stderr, &["uncommitted changes to: tests/a, new.sh."]);
    assert_says(&init(&scene, &["--bench", "false"]).exited(2).stderr, &["already holds task.yaml"]);
}

#[test]
fn submodules_and_lfs_are_refused_by_name() {
    let pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n";
    let scene = repository_of(&[(".gitattributes", "*.bin filter=lfs\n"), ("data/big.bin", pointer)]);
    assert_says(&init(&scene, &["--bench", "true"]).exited(2).stderr, &["Git LFS", "data/big.bin"]);
    shell(
        &scene,
        "cd task && git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),vendor/lib && git commit -qm module",
    );
    assert_says(&init(&scene, &["--bench", "true"]).exited(2).stderr, &["submodules", "vendor/lib"]);
}

#[test]
fn keys_that_cannot_hold_are_refused() {
    let scene = scene();
    let command = json!({"bench": null, "test": null, "command": ["./bench.sh"], "private": "answer"});
    for (changes, reason) in [
        (json!({"revision": "nowhere"}), "has no commit `nowhere`"),
        (json!({"solution": "answer"}), "`repository` is given too"),
        (json!({"repository": null, "solution": "."}), "`repository: .`"),
        (json!({"repository": null, "solution": "answer"}), "only a folder or a repository"),
        (json!({"scorer": {"bench": null}}), "it needs `bench`"),
        (json!({"scorer": {"command": ["true"]}}), "`bench` is given too"),
        (json!({"scorer": {"direction": "maximize"}}), "less is better"),
        (json!({"scorer": command}), "git tracks `answer`"),
    ] {
        task(&scene, changes);
        assert_says(&scene.call(&["check", "task"]).exited(1).stdout, &[reason]);
    }
}

#[test]
fn only_what_is_committed_counts_and_a_repository_elsewhere_needs_a_grant() {
    let scene = scene();
    let checked = |path: &str| scene.call(&["check", path, "--json"]).exited(0).json()[0].clone();
    let hash = checked("task")["task_hash"].clone();
    shell(
        &scene,
        "cd task && ln -s /nowhere link && mkfifo pipe && echo 1 > delay && git commit -q --allow-empty -m same",
    );
    assert_eq!(checked("task")["task_hash"], hash);
    shell(&scene, "git -C task commit -qam other");
    assert_ne!(checked("task")["task_hash"], hash);
    task(&scene, json!({"revision": "HEAD~1"}));
    assert_eq!(checked("task")["task_hash"], hash);

    task(&scene, json!({"repository": "../task"}));
    shell(&scene, "mkdir beside && mv task/task.yaml beside");
    assert_eq!(checked("beside")["grants"], json!(["mounts"]));

    // A worktree is the user's own doing, but a stranger's folder may point to any repository.
    shell(
        &scene,
        "git -C task worktree add -q ../linked && mkdir stranger && echo 'gitdir: ../task/.git' > stranger/.git",
    );
    task(&scene, json!({}));
    shell(&scene, "cp task/task.yaml linked && cp task/task.yaml stranger");
    assert_eq!([&checked("linked")["grants"], &checked("stranger")["grants"]], [&json!([]), &json!(["mounts"])]);
}
