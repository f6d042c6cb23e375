//! What is refused before anything starts, and what the user is told.

use serde_json::json;

use super::Install;
use crate::support::{Running, assert_says};

#[test]
fn what_it_cannot_honour_is_refused() {
    let cursor = Install::new(json!([]));
    let refuses = |flags: &str, words: &str| {
        let run = cursor.run(&flags.split_whitespace().collect::<Vec<_>>());
        assert!(run.exited(2).stderr.contains(words) && !cursor.scene.path("run").exists(), "{flags}: {}", run.stderr);
    };
    for (flags, words) in [
        ("--script script.json", "--script cannot apply"),
        ("--upstream http://127.0.0.1:1", "--upstream cannot apply"),
        ("--max-cost 1", "--max-cost cannot apply"),
        ("--max-usage 80%", "--max-usage cannot apply"),
        ("--bridge only", "--bridge only cannot apply"),
        ("--agent-version 1.2.3", "cannot be fetched"),
        ("--agent-path task", "not an executable file"),
        ("--effort hgih", "low, medium, high"),
        ("--model sonnet", "write cursor/sonnet"),
        ("--model=--force", "not a model of Cursor"),
    ] {
        refuses(flags, words);
    }
    cursor.scene.write("home/.config/cursor/auth.json", r#"{"accessToken": "same", "refreshToken": "same"}"#);
    refuses("", "also its refresh token");
    cursor.scene.write("home/.config/cursor/auth.json", "");
    refuses("", "cursor-agent login");
    std::fs::remove_file(cursor.scene.path("home/.local/bin/cursor-agent")).unwrap();
    refuses("", "install cursor-agent");
}

#[test]
fn help_and_doctor_say_that_it_is_untested_and_what_it_can_do() {
    let cursor = Install::new(json!([]));
    let words = |arguments: &[&str]| {
        let printed = Running::start(cursor.sandbox(arguments)).finish().stdout;
        printed.split_whitespace().collect::<Vec<_>>().join(" ")
    };
    assert!(words(&["run", "--help"]).contains("cursor (not tested against the real CLI)"));
    let doctor = words(&["doctor"]);
    for expected in ["composer-2.5; not tested against the real CLI", "turn cap gateway", "stream tools off CLI"] {
        assert!(doctor.contains(expected), "{doctor}");
    }
    assert!(
        words(&["doctor", "--json"]).replace(' ', "").contains(r#""cursor":{"turn_cap":"stream","tools_off":"none""#)
    );
}

#[test]
fn it_starts_nowhere_without_the_grant() {
    let cursor = Install::new(json!([]));
    cursor.scene.write("sweep.yaml", "tasks: [task]\nagents: [{agent: cursor}]\n");
    for line in ["run task --agent cursor --out run", "sweep sweep.yaml --out run"] {
        let refused = Running::start(cursor.sandbox(&line.split(' ').collect::<Vec<_>>())).finish();
        assert_says(&refused.exited(2).stderr, &["can read your token", "--grant token"]);
        assert!(!cursor.scene.path("run").exists());
    }
}
