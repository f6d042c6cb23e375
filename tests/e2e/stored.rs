//! What format 1 stored opens whole in every later release. Never write `tests/format-1` again: add the next format
//! beside it.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{BASE_IMAGE, Scene, assert_says, fetch_cli, repository};

/// `run/` is Claude Code on a script, less the CLI's own files in `home/`.
/// In `sweep/`, three trials completed and `number/slow/2` was interrupted.
fn scene() -> Scene {
    let scene = Scene::new();
    assert!(
        Command::new("cp")
            .arg("-a")
            .arg(repository("tests/format-1/."))
            .arg(scene.path(""))
            .status()
            .unwrap()
            .success()
    );
    scene
}

fn ask(scene: &Scene, arguments: &[&str]) -> Value {
    scene.call(&[arguments, &["--json"]].concat()).exited(0).json()
}

#[test]
fn every_reading_command_opens_a_run_of_format_1() {
    let scene = scene();
    let (stored, shown) = (scene.json("run/run_summary.json"), ask(&scene, &["show", "run"]));
    for (key, value) in stored.as_object().unwrap().iter().filter(|(key, _)| *key != "run_dir") {
        assert_eq!(&shown[key], value, "{key}");
    }
    assert_eq!(sandbox::read_summary(scene.path("run")).unwrap().final_score, Some(7.0));
    assert_says(&scene.call(&["show", "run"]).exited(0).stdout, &["echo 7", "model-labelled"]);
    assert_eq!(ask(&scene, &["leaderboard", "run"])["tasks"][0]["cells"][0]["scores"], json!([7.0]));
    assert_eq!(ask(&scene, &["leaderboard", "run", "--rows", "checkpoints"]).as_array().unwrap().len(), 3);
    ask(&scene, &["report", "run"]);
    assert_says(&scene.read("run/report.html"), &["Final score", "echo 7"]);
    assert_eq!(ask(&scene, &["verify", "run", "--task", "number"])["counts"], json!({"holds": 1}));
    assert_eq!(ask(&scene, &["resume", "run"])["final_score"], 7.0);
    fetch_cli();
    let review = ["review", "run", "--redo", "--script", "optimizer.json", "--image", BASE_IMAGE];
    assert_eq!(ask(&scene, &review)[0]["review"]["status"], "completed");
}

#[test]
fn a_sweep_of_format_1_is_read_and_finished() {
    let scene = scene();
    assert_eq!(ask(&scene, &["show", "sweep"])["statuses"], json!({"completed": 3, "interrupted": 1}));
    let board = ask(&scene, &["leaderboard", "sweep"]);
    assert_eq!((&board["entrants"][0]["name"], &board["entrants"][0]["mean"]["value"]), (&json!("slow"), &json!(0.4)));
    assert_eq!(board["entrants"][0]["not_ranked"], json!({"interrupted": 1}));
    assert_eq!(ask(&scene, &["leaderboard", "sweep", "--rows", "trials"]).as_array().unwrap().len(), 4);
    ask(&scene, &["report", "sweep"]);
    assert_says(&scene.read("sweep/report.html"), &["Ranking", "interrupted"]);
    assert_eq!(ask(&scene, &["verify", "sweep", "--task", "number"])["counts"], json!({"holds": 3, "unfinished": 1}));

    // Git keeps no empty folder.
    let _ = std::fs::remove_dir(scene.path("sweep/number/slow/2/home"));
    // A stranger's directory must not choose what is mounted.
    std::os::unix::fs::symlink(scene.path("number"), scene.path("sweep/number/slow/2/home")).unwrap();
    assert_says(
        &scene.call(&["resume", "sweep/number/slow/2", "--task", "number"]).exited(3).stderr,
        &["it is a link"],
    );
    std::fs::remove_file(scene.path("sweep/number/slow/2/home")).unwrap();

    let log = scene.read("sweep/number/slow/1/events.jsonl");
    assert_eq!(ask(&scene, &["sweep", "sweep.yaml", "--out", "sweep"])["completed"], 4);
    assert_eq!(scene.read("sweep/number/slow/1/events.jsonl"), log);
    assert_says(&scene.read("sweep/number/slow/2/events.jsonl"), &["\"resumed\""]);
}
