//! Wrong flags and task files: exit 2, the cause and the mend, and nothing started.

use crate::support::{BASE_IMAGE, Running, Scene, assert_says};

/// There is no engine, so a refusal that came after anything had started would have another exit code.
#[track_caller]
fn assert_refused(scene: &Scene, flags: &[&str], phrases: &[&str]) {
    let mut command = scene.sandbox(&[&["run", "task", "--json"], flags].concat());
    command.env("DOCKER_HOST", format!("unix://{}", scene.path("none.sock").display()));
    let run = Running::start(command).finish();
    assert_says(&run.exited(2).stderr, phrases);
    assert!(run.stdout.is_empty() && !scene.path("runs").exists(), "{flags:?}");
}

#[test]
fn wrong_flags_are_refused() {
    let scene = Scene::new();
    for (flags, phrases) in [
        ("--trns 3", &["--turns"][..]),
        ("--turns 0", &["invalid value '0' for '--turns"]),
        ("--turns -1", &["invalid value '-1' for '--turns"]),
        ("--cpus -1", &["invalid value '-1' for '--cpus"]),
        ("--turns 5 --max-turns 4", &["--max-turns"]),
        ("--timeout soon", &["--timeout", "90s"]),
        ("--memory 4", &["--memory", "4g"]),
        ("--agent claude", &["did you mean claude-code?"]),
        ("--effort hgih", &["--effort", "low, medium, high"]),
        ("--model gpt-5", &["not a model of Claude Code"]),
        ("--agent-version newest", &["not an exact version"]),
        ("--agent-path missing", &["--agent-path", "missing"]),
        ("--script missing.json", &["missing.json"]),
        ("--command true --model sonnet", &["--model cannot apply"]),
        ("--agent command", &["--command"]),
        ("--image a --base-image b", &["cannot be used with"]),
    ] {
        assert_refused(&scene, &flags.split(' ').collect::<Vec<_>>(), phrases);
    }
}

#[test]
fn a_wrong_task_file_is_refused_with_its_line() {
    let scene = Scene::new();
    let start = format!("description: Any.\nsolution: seed.txt\nenvironment: {{image: '{BASE_IMAGE}'}}\nscorer:\n");
    for (rest, phrases) in [
        ("  python: evaluator.py\n  timout: 3s\n", ["task/task.yaml:6:", "did you mean `timeout`?"]),
        ("  python: evaluater.py\n", ["task/task.yaml:5:", "did you mean `evaluator.py`?"]),
        ("  python: evaluator.py\n  timeout: soon\n", ["task/task.yaml:6:", "90s"]),
        ("  python: ../elsewhere.py\n", ["task/task.yaml:5:", "outside the task's folder"]),
        ("  python: evaluator.py\nsolution: seed.txt\n", ["task/task.yaml:6:", "duplicate"]),
    ] {
        scene.write("task/task.yaml", &format!("{start}{rest}"));
        assert_refused(&scene, &["--command", "true"], &phrases);
    }
}

#[test]
fn with_no_login_the_refusal_says_what_to_type() {
    assert_refused(&Scene::new(), &[], &["claude auth login", "claude setup-token", "CLAUDE_CODE_OAUTH_TOKEN"]);
}

#[test]
fn out_is_never_overwritten() {
    let scene = Scene::new();
    scene.run_command("true", &[]).completed("finished");
    let records = || [scene.read("run/events.jsonl"), scene.read("run/run_summary.json"), scene.read("task/seed.txt")];
    let before = records();
    for (out, phrase) in [("run", "already holds a run"), ("task", "--out"), ("task/seed.txt", "--out")] {
        assert_refused(&scene, &["--command", "true", "--out", out], &[phrase]);
    }
    assert_eq!(records(), before);
}

#[test]
fn out_is_taken_if_its_runner_died_before_the_first_event() {
    for torn in ["", r#"{"time":"2026-01-01T00:00:00Z","agent_sec"#] {
        let scene = Scene::new();
        let is_refused = |why| assert!(scene.run_command("true", &[]).exited(2).stderr.contains(why));
        scene.write("run/events.jsonl", "notes of my own");
        is_refused("is not empty");
        scene.write("run/events.jsonl", torn);
        let holder = std::fs::File::open(scene.path("run/events.jsonl")).unwrap();
        holder.lock().unwrap();
        is_refused("already holds a run");
        holder.unlock().unwrap();
        assert!(scene.call(&["resume", "run"]).exited(2).stderr.contains("repeat the `sandbox run`"));
        scene.run_command("true", &[]).completed("finished");
        scene.call(&["show", "run"]).exited(0);
    }
}
