use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::time::Duration;

use super::*;
use crate::domain::{ErrorKind, ImageSource, ScorerProgram, SolutionKind, Version};

/// The smallest valid manifest. It has four lines, and ends within `scorer`.
const MINIMAL: &str = "description: Pack circles\nsolution: seed.py\nscorer:\n  python: evaluator.py\n";

struct Fixture {
    outer: tempfile::TempDir,
    root: PathBuf,
}

impl Fixture {
    fn new(manifest: &str) -> Self {
        let outer = tempfile::tempdir().unwrap();
        let fixture = Self { root: outer.path().join("a task, v:1"), outer };
        fixture.write("task.yaml", manifest).write("seed.py", "x = 1\n").write("evaluator.py", "# scores\n");
        fixture
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> &Self {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
        self
    }

    fn link(&self, name: &str, target: &str) -> &Self {
        symlink(target, self.root.join(name)).unwrap();
        self
    }

    fn task(&self) -> Task {
        load(&self.root).unwrap()
    }

    fn refusal(&self) -> String {
        let error = load(&self.root).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Usage);
        error.to_string()
    }
}

#[test]
fn a_minimal_manifest_gets_the_defaults() {
    let fixture = Fixture::new(MINIMAL);
    let task = fixture.task();
    assert_eq!((&*task.name, &*task.scorer.metric, task.failure_score), ("a task, v:1", "combined_score", 0.0));
    assert_eq!(task.scorer.timeout, Duration::from_secs(300));
    assert_eq!(task.solution.shape, SolutionKind::File { suffix: ".py".into() });
    assert_eq!(task.solution.seed, Some(Version::of_file("x = 1\n")));
    assert!(matches!(task.environment.image, ImageSource::Named(name) if name == "python:3.11-slim"));
    assert!(
        matches!(task.scorer.program, ScorerProgram::Python { cascade: Some(c), .. } if c.thresholds == [0.3, 0.6])
    );
    assert_eq!(task.files.iter().map(|file| &file.name).collect::<Vec<_>>(), ["evaluator.py", "seed.py"]);
    assert_eq!(load(&task.source).unwrap().hash, task.hash);
}

#[test]
fn values_are_read_as_people_write_them() {
    let fixture = Fixture::new(
        "name: 2048\ndescription_file: ./about.md\nsolution: start/\n\
         scorer: {command: sh 'my score.sh' $HOME, timeout: 90, timed: true}\n\
         environment:\n  dockerfile: env/Dockerfile\n  pip: numpy>=2\n  memory: 1g\n  cpus: 2\n\
         \x20 env: {A: 1.10, B: true, C: no, D: 007}\nagent: {turns: 5, timeout: 1h}\n",
    );
    fixture.write("about.md", "\u{feff}One\r\nTwo\r\n").write("start/src/a.c", "a").write("env/Dockerfile", "FROM x");
    let task = fixture.task();
    assert_eq!((&*task.name, &*task.description), ("2048", "One\nTwo"));
    assert_eq!(task.solution.shape, SolutionKind::Folder);
    assert_eq!(task.solution.seed.unwrap().files()[0].name, "src/a.c");
    assert!(matches!(task.scorer.program, ScorerProgram::Command { argv } if argv == ["sh", "my score.sh", "$HOME"]));
    assert_eq!((task.scorer.timeout.as_secs(), task.scorer.timed), (90, true));
    assert!(matches!(task.environment.image, ImageSource::Dockerfile { context, .. } if context.ends_with("env")));
    assert_eq!(task.environment.env.values().collect::<Vec<_>>(), ["1.10", "true", "no", "007"]);
    assert_eq!(task.environment.pip, ["numpy>=2"]);
    assert_eq!((task.environment.memory, task.environment.cpus), (Some(1 << 30), Some(2.0)));
    assert_eq!((task.budgets.turns, task.budgets.timeout), (Some(5), Some(Duration::from_secs(3600))));
}

#[test]
fn without_a_seed_the_suffix_names_the_shape() {
    let task = Fixture::new(&MINIMAL.replace("solution: seed.py", "solution_suffix: cpp")).task();
    assert_eq!((task.solution.shape.name("solution"), task.solution.seed), ("solution.cpp".into(), None));
}

#[test]
fn a_wrong_manifest_gets_its_line_and_help() {
    let after = |more: &str| format!("{MINIMAL}{more}\n");
    let command = |command: &str| MINIMAL.replace("python: evaluator.py", &format!("command: {command}"));
    let cases = [
        (after("  timout: 2m"), 5, "did you mean `timeout`?"),
        (after("pip: [numpy]"), 5, "belongs under `environment:`"),
        (after("timeout: 2m"), 5, "under `agent:` or under `scorer:`"),
        (after("  reference_score: 1"), 5, "at the top level"),
        (after("scorer.timed: true"), 5, "nest it"),
        (after("  command: [true]"), 5, "`python` is given too"),
        (after("  timeout: soon"), 5, "like 90s"),
        (after("  timed: yes"), 5, "scorer.timed: this must be true or false"),
        (after("  cascade: [0.1, .nan]"), 5, "not a finite number"),
        (after("  cascade: maybe"), 5, "thresholds like"),
        (after("failure_score: -.inf"), 5, "not a finite number"),
        (after("reference_score: high"), 5, "must be a number"),
        (after("  private:\n    - evaluator.py"), 6, "covers the evaluator"),
        (after("  private: 's*.py'"), 5, "covers the seed"),
        (after("  private: [hidden]"), 5, "has no `hidden`"),
        (after("solution: other.py"), 5, "keep one"),
        (after("solution_suffix: .c"), 5, "decides the suffix"),
        (after("\tmetric: x"), 5, "spaces, not tabs"),
        (after("name: a: b"), 5, "in quotes"),
        (after("environment: python"), 5, "a map of"),
        (after("environment:\n  image: a\n  dockerfile: b"), 7, "`image` is given too"),
        (after("environment:\n  image: \"a\\nRUN b\""), 6, "not an image's name"),
        (after("environment:\n  pip:\n    - numpy\n    - -e ."), 8, "environment.pip: `-e .` is an option"),
        (after("environment:\n  apt: \"a\\eb\""), 6, "control character"),
        (after("environment:\n  memory: 512"), 6, "6 MiB"),
        (after("environment:\n  cpus: 0"), 6, "out of range"),
        (after("environment:\n  env:\n    A: b\n    ANTHROPIC_BASE_URL: c"), 8, "who is billed"),
        (after("environment:\n  env:\n    a.b: c"), 7, "not a variable's name"),
        (after("environment:\n  env: [A=b]"), 6, "NAME: value"),
        (after("agent:\n  turns: 9\n  max_turns: 8"), 7, "below `turns`"),
        (after("agent:\n  turns: -1"), 6, "whole number"),
        (MINIMAL.replace("evaluator.py", "evalutor.py"), 4, "did you mean `evaluator.py`?"),
        (MINIMAL.replace("python: evaluator.py", "timed: true"), 3, "neither `python` nor `command`"),
        (MINIMAL.replace("seed.py", "../seed.py"), 2, "outside the task's folder"),
        (MINIMAL.replace("seed.py", "/seed.py"), 2, "absolute path"),
        (command("./evaluator.py"), 4, "chmod +x"),
        (command("evaluator.py"), 4, "write ./evaluator.py"),
        (command("make && ./score"), 4, "needs a shell"),
        (command("[]"), 4, "empty"),
        ("# nothing\n".to_owned(), 1, "empty"),
    ];
    let wrong: Vec<String> = cases
        .iter()
        .map(|(manifest, line, words)| (Fixture::new(manifest).refusal(), line, words))
        .filter(|(message, line, words)| {
            !message.contains(&format!("task.yaml:{line}: ")) || !message.contains(**words) || message.contains('\x1b')
        })
        .map(|(message, line, words)| format!("wanted line {line} and {words:?}, got {message}"))
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn encodings_and_line_ends_do_not_change_the_task() {
    let fixture = Fixture::new(MINIMAL);
    let hash = fixture.task().hash;
    let windows = format!("\u{feff}{}", MINIMAL.replace('\n', "\r\n"));
    let utf16 = |bytes: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(bytes).collect::<Vec<u8>>();
    for bytes in [windows.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        assert_eq!(fixture.write("task.yaml", bytes).task().hash, hash);
    }
    let unmarked = &utf16(u16::to_le_bytes)[2..];
    assert!(fixture.write("task.yaml", unmarked).refusal().contains("UTF-16 with no byte order mark"));
    assert!(fixture.write("task.yaml", b"name: a\ndescription: caf\xe9\n").refusal().contains("task.yaml:2: "));
}

#[test]
fn the_hash_is_pinned() {
    assert_eq!(Fixture::new(MINIMAL).task().hash, "c168cb07c3e816e2bed7ab48d4b2a3fb0b05f78fe14bcad20f6883075ed60335");
}

#[test]
fn the_hash_ignores_location_caches_runs_and_spelt_out_defaults() {
    let fixture = Fixture::new(MINIMAL);
    let hash = fixture.task().hash;
    for name in [".git/HEAD", "__pycache__/a", "a.pyc", ".DS_Store", "runs/1/best.py"] {
        fixture.write(name, "x");
    }
    fixture.write("runs/1/events.jsonl", include_str!("../../tests/format-1/run/events.jsonl"));
    let tuning = r#"{"format_version": 1, "status": "running", "baseline_score": null, "best_round": null}"#;
    fixture.write("tuned/tune.json", tuning).write("tuned/best_skill.md", "x");
    fixture.write("new/.regrade/lock", "").write("new/.regrade/plan.json", "x").write(".tmpAb3dE6.draft", "x");
    fixture
        .write("all/sweep.json", include_str!("../../tests/format-1/sweep/sweep.json"))
        .link("latest", "runs/1")
        .link("runs/1/outside", "../../..");
    fixture.write("task.yaml", format!("{MINIMAL}  timeout: 300s # as before\n  private: []\nagent:\n"));
    let moved = fixture.outer.path().join("moved");
    fs::rename(&fixture.root, &moved).unwrap();
    assert_eq!(load(&moved).unwrap().hash, hash);
}

#[test]
fn the_hash_follows_contents_modes_and_keys() {
    let fixture = Fixture::new(MINIMAL);
    let mut hashes = std::collections::BTreeSet::from([fixture.task().hash]);
    assert!(hashes.insert(fixture.write("data", "1").task().hash));
    assert!(hashes.insert(fixture.write("data", "2").task().hash));
    fs::set_permissions(fixture.root.join("data"), fs::Permissions::from_mode(0o755)).unwrap();
    assert!(hashes.insert(fixture.task().hash));
    for key in ["  private: data", "  cascade: false", "  timed: true", "environment: {env: {A: ''}}"] {
        assert!(hashes.insert(fixture.write("task.yaml", format!("{MINIMAL}{key}\n")).task().hash), "{key}");
    }
}

#[test]
fn a_link_within_the_folder_is_followed_and_stays_private() {
    let fixture = Fixture::new(&format!("{MINIMAL}  private: held/\n"));
    fixture.write("held/answers", "42").write("held.txt", "open").link("alias", "held");
    let task = fixture.task();
    let private: Vec<_> = task.files.iter().filter(|file| file.private).map(|file| &file.name).collect();
    assert_eq!(private, ["alias/answers", "held/answers"]);
}

#[test]
fn links_that_leave_or_loop_and_fifos_are_refused() {
    for (target, words) in
        [("../beside", "outside"), (".", "leads back"), ("gone", "cannot be followed"), (".git/config", "into .git")]
    {
        let fixture = Fixture::new(MINIMAL);
        let message = fixture.write("../beside", "x").write(".git/config", "x").link("link", target).refusal();
        assert!(message.contains(words), "{message}");
    }
    let fixture = Fixture::new(MINIMAL);
    nix::unistd::mkfifo(&fixture.root.join("pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    assert!(fixture.refusal().contains("FIFO"));
    assert!(load(&fixture.root.join("pipe")).unwrap_err().cause().contains("not a regular file"));
    fixture.write("../other.yaml", MINIMAL).link("linked.yaml", "../other.yaml");
    assert!(load(&fixture.root.join("linked.yaml")).unwrap_err().cause().contains("outside"));
}

#[test]
fn what_is_past_a_limit_is_refused() {
    for (name, limit, words) in [
        ("data", folder::MAX_BYTES, "64 GiB"),
        ("seed.py", Version::MAX_BYTES, "16 MiB"),
        ("task.yaml", text::MAX_BYTES, "4 MiB"),
    ] {
        let fixture = Fixture::new(MINIMAL);
        fs::File::create(fixture.root.join(name)).unwrap().set_len(limit + 1).unwrap();
        assert!(fixture.refusal().contains(words), "{name}");
    }
    // Each level doubles what the links show.
    let fixture = Fixture::new(MINIMAL);
    fixture.write("level20/file", "");
    for level in 0..20 {
        let next = format!("../level{}", level + 1);
        fixture.write(&format!("level{level}/file"), "");
        fixture.link(&format!("level{level}/a"), &next).link(&format!("level{level}/b"), &next);
    }
    assert!(fixture.refusal().contains("20000 files"));
}

#[test]
fn json_is_read_too() {
    let fixture = Fixture::new(MINIMAL);
    let path = fixture.write("script.json", "{\n\t\"say\": \"\\ud83d\\ude00\"\n}").root.join("script.json");
    assert_eq!(read_yaml::<BTreeMap<String, String>>(&path).unwrap()["say"], "😀");
    fixture.write("script.json", "{\n \"a\": 1,\n \"b\": \"x\"\n}");
    let message = read_yaml::<BTreeMap<String, u32>>(&path).unwrap_err().to_string();
    assert!(message.contains("script.json:3: b: this must be a whole number"), "{message}");
}

#[test]
fn json_has_the_values_that_a_json_parser_gives() {
    let value = serde_json::json!({
        "texts": ["", "~", "null", "yes", "1.10", " a\tb ", "a: b # c", "\0\x1b\u{85}\u{a0}\u{2028}\u{feff}😀"],
        "numbers": [0, -1, u64::MAX, i64::MIN, 0.1, 1.0, 1e300, -2.5e-9, 2.6358627564136983],
        "<<": {"a": null, "": [[], {}], "1": true},
        "k".repeat(1000): "v".repeat(100_000),
    });
    let fixture = Fixture::new(MINIMAL);
    for text in [value.to_string(), format!("{value:#}"), format!("{value:#}").replace("  ", "\t")] {
        let path = fixture.write("a.json", text).root.join("a.json");
        assert!(read_yaml::<serde_json::Value>(&path).unwrap() == value);
    }
}

#[test]
fn an_override_may_hold_characters_that_yaml_allows_only_as_escapes() {
    let description = "a\x7f\u{80}\u{9f}\u{fffe}\u{ffff}b";
    let keys = serde_json::json!({"description": description});
    assert_eq!(load_with(&Fixture::new(MINIMAL).root, keys.as_object().unwrap()).unwrap().description, description);
}

#[test]
fn a_repeated_key_is_refused_in_json_too() {
    let manifest = r#"{"description": "a", "scorer": {"python": "evaluator.py"},
        "environment": {"env": {"A": "1", "A": "2"}}}"#;
    let message = Fixture::new(manifest).refusal();
    assert!(message.contains("task.yaml:2: ") && message.contains("keep one of the two"), "{message}");
}

#[test]
fn a_script_that_linux_cannot_run_is_refused_with_the_cause() {
    let fixture = Fixture::new(&MINIMAL.replace("python: evaluator.py", "command: ./score"));
    for (bytes, cause) in [
        (&b"#!/bin/sh\r\n"[..], "has Windows line ends"),
        (b"\xef\xbb\xbf#!/bin/sh\n", "starts with a UTF-8 byte order mark"),
        (b"\xff\xfe#\0!\0", "starts with a UTF-16LE byte order mark"),
    ] {
        assert!(fixture.write("score", bytes).refusal().contains(cause), "{cause}");
    }
    fs::set_permissions(fixture.root.join("score"), fs::Permissions::from_mode(0o755)).unwrap();
    assert!(load(&fixture.write("score", b"\x7fELF\x02\x01\x01\0\r\n").root).is_ok());
}

#[test]
fn overrides_apply_to_a_task_and_change_its_hash() {
    let fixture = Fixture::new(MINIMAL);
    let keys = serde_json::json!({"scorer": {"timed": true, "timeout": 90}});
    let task = load_with(&fixture.root, keys.as_object().unwrap()).unwrap();
    assert!(task.scorer.timed && task.scorer.timeout == Duration::from_secs(90) && task.hash != fixture.task().hash);
    assert_eq!(load_with(&task.source, &task.keys).unwrap().hash, task.hash);
}

#[test]
fn a_card_gets_what_it_needs_and_no_more() {
    let fixture = Fixture::new(MINIMAL);
    fixture.write(
        "c/card.yml",
        "library: [mlir, h5py]\nconstraint: {gpu: CUDA, est_runtime_s: 10}\nsummary: a\nsummary: b",
    );
    fixture.write("c/initial_program.py", "import numpy as np, unknown\ndef plot():\n    import matplotlib\n");
    fixture.write("c/evaluator.py", "try:\n    import requests\nfinally: 'FRONTIERCS_JUDGE_URL'\n");
    let Task { description, environment, scorer, .. } = load(&fixture.root.join("c")).unwrap();
    assert_eq!(environment.pip, ["h5py", "numpy", "requests"]);
    assert_eq!(environment.egress.describe().as_deref(), Some("localhost:8081"));
    assert_eq!((&*description, environment.gpus.is_some(), scorer.timeout.as_secs()), ("b", true, 70));
}

#[test]
fn what_was_pasted_in_with_a_manifest_is_named() {
    assert!(Fixture::new(&format!("```yaml\n{MINIMAL}```\n")).refusal().contains(":1: this is a Markdown fence"));
    assert!(Fixture::new(&MINIMAL.replace(": ", ":\u{a0}")).refusal().contains(":1: this line has a no-break space"));
}

#[test]
fn tasks_are_found_but_not_within_each_other() {
    let fixture = Fixture::new(MINIMAL);
    for (name, text) in [("inner/card.yaml", ""), ("../b/c/card.yaml", ""), ("../method/card.yaml", "controller: x")] {
        fixture.write(name, text);
    }
    assert_eq!(find(fixture.outer.path()).unwrap(), [fixture.root.clone(), fixture.outer.path().join("b/c")]);
    assert!(is_task(&fixture.root.join("task.yaml")) && !is_task(&fixture.root.join("seed.py")));
}
