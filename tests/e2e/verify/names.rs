//! Files, tasks and entrants whose names are like ours, like each other, or long.

use serde_json::{Value, json};

use super::{contents, copy, submit, verify};
use crate::support::{Scene, assert_says, repository};

/// Returns the sorted `task/entrant` of each trial that the leaderboard finds, which must have no problem.
#[track_caller]
fn listed(scene: &Scene, dir: &str) -> Vec<String> {
    assert_eq!(scene.call(&["leaderboard", dir, "--json"]).exited(0).json()["problems"], json!([]));
    let rows = scene.call(&["leaderboard", dir, "--json", "--rows", "trials"]).exited(0).json();
    let name = |row: &Value| format!("{}/{}", row["task"].as_str().unwrap(), row["entrant"].as_str().unwrap());
    let mut names: Vec<_> = rows.as_array().unwrap().iter().map(name).collect();
    names.sort();
    names
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn no_name_and_no_file_of_the_users_hides_a_board() {
    let scene = Scene::new();
    let own_files = ["events.jsonl", "run_summary.json", "tune.json", "task/sweep.json", "notes/1/events.jsonl"];
    for file in own_files {
        scene.write(&format!("board/{file}"), "{\"mine\": true}\n");
    }
    let entries = ["home/.a", "home/home", "home/workspace", "report.html/events.jsonl", "workspace/sweep.json"];
    for (task, entrant) in entries.map(|entry| entry.split_once('/').unwrap()) {
        scene.task(json!({"name": task}));
        submit(&scene, entrant, "2", &[]).exited(0);
    }
    assert_eq!(listed(&scene, "board"), entries);
    assert_eq!(verify(&scene, &["board", "--task", "task"], 0).len(), entries.len());
    for _ in 0..2 {
        scene.call(&["report", "board"]).exited(0);
    }
    assert!(own_files.iter().all(|file| scene.read(&format!("board/{file}")) == "{\"mine\": true}\n"));

    scene.write("board/report.html", "mine");
    assert_says(&scene.call(&["report", "board"]).exited(2).stderr, &["not a page that sandbox wrote"]);
    assert_eq!(scene.read("board/report.html"), "mine");
}

#[test]
fn a_sweep_takes_names_like_ours_and_never_a_users_file() {
    let scene = Scene::new();
    let agents = ["home", "report.html", "workspace"].map(|name| json!({"name": name, "command": "true"}));
    let file = json!({"tasks": [{"path": "task", "name": "sweep.json"}], "agents": agents}).to_string();
    for (name, text) in [("sweep.json", "{}"), ("sweep.json", &file), ("sweep.json", ""), ("debug.log", "mine")] {
        let _ = std::fs::remove_dir_all(scene.path("mine"));
        scene.write("sweep.yaml", &file);
        scene.write(&format!("mine/{name}"), text);
        let before = contents(&scene, "mine");
        assert_says(&scene.call(&["sweep", "sweep.yaml", "--out", "mine"]).exited(2).stderr, &["nor a sweep"]);
        assert_says(
            &scene.call(&["run", "task", "--command", "true", "--out", "mine"]).exited(2).stderr,
            &["not empty"],
        );
        assert_eq!(contents(&scene, "mine"), before);
    }
    scene.call(&["sweep", "sweep.yaml", "--out", "out"]).exited(0);
    assert_eq!(listed(&scene, "out"), ["sweep.json/home", "sweep.json/report.html", "sweep.json/workspace"]);
}

#[test]
fn a_damaged_record_is_still_reported() {
    let scene = Scene::new();
    for (number, damage) in ["", "{}", "garbage", "{\"format_ver", "\0\0\0"].into_iter().enumerate() {
        let dir = format!("copy-{number}");
        copy(&scene, repository("tests/format-1/sweep").to_str().unwrap(), &dir);
        for file in ["sweep.json", "number/quick/1/events.jsonl", "number/quick/1/run_summary.json"] {
            scene.write(&format!("{dir}/{file}"), damage);
        }
        let problems = scene.call(&["leaderboard", &dir, "--json"]).exited(0).json()["problems"].clone();
        let paths: Vec<_> = problems.as_array().unwrap().iter().map(|problem| problem["path"].clone()).collect();
        assert_eq!(paths, [format!("{dir}/sweep.json"), format!("{dir}/number/quick/1")], "{damage:?}");
    }
}

#[test]
fn long_names_work_and_those_that_read_alike_are_refused() {
    let scene = Scene::new();
    let (task, entrant) = ("課".repeat(66), "𠮷".repeat(50));
    scene.task(json!({"name": task}));
    submit(&scene, &entrant, "2", &[]).exited(0);
    submit(&scene, "Zoë Li", "2", &[]).exited(0);
    assert_eq!(listed(&scene, "board"), [format!("{task}/Zoë Li"), format!("{task}/{entrant}")]);

    // The entrant is compared with those of every task.
    scene.task(json!({"name": "other"}));
    let before = contents(&scene, "board");
    for name in [
        "Zoë  Li",
        "Zoë\u{a0}Li",
        "Zoë Li ",
        "Zo\u{200b}ë Li",
        "Zoe\u{308} Li",
        "Ｚoë Li",
        "\u{3164}",
        &"課".repeat(67),
    ] {
        let refused = submit(&scene, name, "3", &[]);
        assert!(refused.exited(2).stderr.starts_with("error:"), "{}", refused.stderr);
    }
    scene.task(json!({"name": format!("{}\u{ad}課", "課".repeat(65))}));
    submit(&scene, "new", "3", &[]).exited(2);
    assert_eq!(contents(&scene, "board"), before);

    let agents = ["a b", "a\u{200d} b"].map(|name| json!({"name": name, "command": "true"}));
    scene.write("sweep.yaml", &json!({"tasks": ["task"], "agents": agents}).to_string());
    assert_says(
        &scene.call(&["sweep", "sweep.yaml", "--dry-run"]).exited(2).stderr,
        &["`a b` and `a\\u{200d} b` read alike"],
    );
}
