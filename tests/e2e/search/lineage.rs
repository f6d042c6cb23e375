//! `--from`.

use std::fs;

use serde_json::json;

use super::{CLIS, pools, prompts};
use crate::support::{Scene, assert_fields, assert_says, bash, done};

const DOUBLE: &str = "echo $(($(cat solution.txt) * 2)) > solution.txt";

/// Makes a scene with a run in `first`, which scored 5 and left notes.
fn with_parent() -> Scene {
    let scene = Scene::new();
    let line = "echo 5 > solution.txt; ./run_eval.sh; echo 2 > solution.txt; echo 'doubling helps' > NOTES.md";
    scene.run_command(line, &[]).completed("finished");
    fs::rename(scene.path("run"), scene.path("first")).unwrap();
    scene
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn each_cli_starts_from_the_best_of_a_run_with_its_notes_and_is_ranked_apart() {
    let scene = with_parent();
    for cli in CLIS {
        let run = scene.run_script(json!([bash(DOUBLE), done()]), &["--agent", cli, "--from", "first"]);
        let expected = json!({
            "baseline_score": 1.0, "start_score": 5.0, "final_score": 10.0, "checkpoints_scored": 1,
            "parent": scene.path("first"), "task_hash": scene.json("first/run_summary.json")["task_hash"],
        });
        assert_fields(&run.completed("finished"), expected);
        assert_says(&prompts(&scene, "run")[0], &["an earlier search, and scores 5", "doubling helps"]);
        assert_says(&scene.call(&["show", "run"]).exited(0).stdout, &["start 5", "/first"]);
        scene.call(&["verify", "run"]).exited(0);
        assert_eq!(pools(&scene, &["first", "run"]).len(), 2);
        fs::remove_dir_all(scene.path("run")).unwrap();
    }
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_team_starts_from_a_run_and_a_run_from_a_team() {
    let scene = with_parent();
    let line = format!("cp NOTES.md read; {DOUBLE}; echo \"from $SANDBOX_MEMBER\" > NOTES.md");
    let summary = scene.run_command(&line, &["--from", "first", "--team", "2"]).completed("finished");
    assert_fields(&summary, json!({"start_score": 5.0, "final_score": 10.0, "checkpoints_scored": 1}));
    assert_eq!(scene.read("run/members/2/workspace/read"), "doubling helps\n");
    scene.call(&["verify", "run"]).exited(0);
    fs::rename(scene.path("run"), scene.path("team")).unwrap();
    assert_eq!(scene.run_command(DOUBLE, &["--from", "team"]).completed("finished")["final_score"], 20.0);
    assert_says(&scene.read("run/workspace/NOTES.md"), &["from 1", "from 2"]);
}

#[test]
fn a_file_is_a_start_and_an_agent_that_dies_at_once_does_not_get_its_score() {
    let scene = Scene::new();
    scene.write("mine.txt", "8\n");
    scene.run_command("exit 1", &["--from", "mine.txt"]).ended("agent_failed", 4);
    fs::remove_dir_all(scene.path("run")).unwrap();
    let summary = scene.run_command("true", &["--from", "mine.txt"]).completed("finished");
    assert_fields(&summary, json!({"start_score": 8.0, "final_score": 8.0, "checkpoints_scored": 0}));
}

#[test]
fn a_source_that_is_not_of_this_task_is_refused() {
    let scene = with_parent();
    scene.task(json!({"name": "other"}));
    scene.write("task/seed.txt", "0\n");
    scene.write("code.py", "x = 1\n");
    scene.write("blank.txt", "\n");
    for (source, words) in [
        ("first", "a run of another task"),
        ("first/best.txt", "a run of another task"),
        ("code.py", "a .txt file"),
        ("blank.txt", "it is blank"),
        ("missing", "cannot read"),
    ] {
        assert_says(&scene.run_command("true", &["--from", source]).exited(2).stderr, &["--from", words]);
        assert!(!scene.path("run").exists());
    }
}
