//! What the terminal shows.

use std::process::Command;

use super::evaluating;
use crate::support::{BINARY, Running, Scene, assert_says};

#[test]
fn piped_output_is_plain_lines_with_new_bests_marked() {
    let scene = Scene::new();
    scene.write(
        "task/evaluator.py",
        "def evaluate(path):\n    n = float(open(path).read())\n    \
         return {'combined_score': n, 'valid': n < 9, 'feedback': '\\x1b[2Jtoo\\rlarge'}\n",
    );
    let mut command = scene.sandbox(&["run", "task", "--command", &evaluating(&["3", "2", "9"])]);
    command.env_remove("CLICOLOR_FORCE");
    let run = Running::start(command).finish();
    assert_says(&run.exited(0).stderr, &["checkpoint 1: 3  new best\n", "checkpoint 2: 2\n", "checkpoint 3: invalid"]);
    assert_says(&run.stdout, &["completed (finished)\n", "final score: 3\n", "runs/task-"]);
    assert!(!(run.stdout + &run.stderr).contains(['\x1b', '\r']));
}

#[test]
fn a_terminal_gets_colour_unless_no_color_is_set() {
    let scene = Scene::new();
    let has_colour = |no_color: &str| {
        // `script` gives the binary a terminal.
        let mut command = Command::new("script");
        command.args(["-qec", "\"$SANDBOX\" show nothing", "/dev/null"]).current_dir(scene.path("")).env_clear();
        command.envs([("SANDBOX", BINARY), ("PATH", "/usr/bin:/bin"), ("TERM", "xterm"), ("NO_COLOR", no_color)]);
        Running::start(command).finish().exited(2).stdout.contains('\x1b')
    };
    assert_eq!([has_colour(""), has_colour("1")], [true, false]);
}

#[test]
fn help_puts_each_flag_under_its_heading() {
    let scene = Scene::new();
    for (command, heading, flag) in [
        ("run", "Options:", "--out"),
        ("run", "Options:", "--model"),
        ("run", "Agent:", "--effort"),
        ("run", "Budgets:", "--max-turns"),
        ("run", "Container:", "--no-confirm"),
        ("resume", "Subscription:", "--no-wait"),
        ("score", "Arguments:", "[FILE]"),
        ("build", "Container:", "--base-image"),
        ("clean", "Options:", "--dry-run"),
        ("show", "Output:", "--json"),
        ("doctor", "Output:", "--json"),
    ] {
        let help = scene.call(&[command, "--help"]);
        let section = help.exited(0).stdout.split("\n\n").find(|section| section.starts_with(heading));
        assert_says(section.unwrap(), &[flag]);
    }
}
