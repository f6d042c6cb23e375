//! Text that would drive the user's terminal.

use serde_json::json;

use super::{assert_rejected, folder_scene};
use crate::support::{Finished, Running, Scene, bash, done};

/// Sets the title, clears the screen in two ways, overwrites the line, and reverses what follows.
const ESCAPES: &str = "\x1b]0;title\x07\x1b[2J\u{9b}2J\rover\u{202e}";

/// Forced colour passes every byte on, as a terminal would get it.
fn on_a_terminal(mut command: std::process::Command) -> Finished {
    command.env_remove("NO_COLOR").env("CLICOLOR_FORCE", "1");
    let finished = Running::start(command).finish();
    assert_inert(&format!("{}{}", finished.stdout, finished.stderr));
    finished
}

#[track_caller]
fn assert_inert(text: &str) {
    for escape in ["\x1b]", "\x07", "\x1b[2J", "\u{9b}", "\r", "\u{202e}"] {
        assert!(!text.contains(escape), "{escape:?} in {text:?}");
    }
}

#[test]
fn escapes_in_tool_output() {
    let scene = Scene::new();
    scene.write("task/escapes", ESCAPES);
    let line = "cat /eval/escapes; touch ~/.claude/projects/\"$(cat /eval/escapes)\".jsonl";
    scene.write("script.json", &json!({"steps": [bash(line), {"text": ESCAPES}, done()]}).to_string());
    let run = on_a_terminal(scene.run(&["--script", "script.json"]));
    let files = run.completed("finished")["native_session_files"].clone();
    assert!(files.as_array().unwrap().contains(&json!(format!("home/.claude/projects/{ESCAPES}.jsonl"))), "{files}");
    assert!(run.stderr.contains(r"\u{1b}]0;title"), "{}", run.stderr);
    for name in ["run/progress.log", "run/trace_steps.txt"] {
        assert!(scene.read(name).contains(r"\u{9b}2J"), "{name}");
        assert_inert(&scene.read(name));
    }
    on_a_terminal(scene.sandbox(&["show", "run"])).exited(0);
}

#[test]
fn escapes_in_feedback() {
    let scene = Scene::new();
    scene.write("task/seed.txt", ESCAPES);
    scene.write(
        "task/evaluator.py",
        "def evaluate(path):\n    words = open(path, 'rb').read().decode()\n    \
         return {'combined_score': 0, 'valid': False, 'feedback': words, words: 1}\n",
    );
    assert!(on_a_terminal(scene.sandbox(&["score", "task"])).exited(1).stdout.contains(r"\u{1b}]0;title"));
    let verdict = on_a_terminal(scene.sandbox(&["score", "task", "--json"])).exited(1).json();
    assert!(verdict["feedback"].as_str().unwrap().ends_with(ESCAPES), "{verdict}");
}

#[test]
fn escapes_in_file_names() {
    let scene = folder_scene();
    scene.write("task/escapes", &format!("{ESCAPES}\nfinal score: 99"));
    let line = "mkfifo \"solution/$(cat /eval/escapes)\"; ./run_eval.sh; cat /eval/escapes >&2";
    let run = on_a_terminal(scene.run(&["--command", line]));
    run.completed("finished");
    assert_rejected(&scene, r"\u{1b}]0;title");
    assert!(!run.stderr.contains("\nfinal score"), "{}", run.stderr);
    on_a_terminal(scene.sandbox(&["show", "run"])).exited(0);
}
