//! `sandbox list`, `sandbox diff` and `last`.

use serde_json::json;

use crate::repository;
use crate::support::{Running, Scene, assert_says};

fn run(scene: &Scene, out: &str, flags: &[&str]) {
    scene.call(&[&["run", "task", "--out", out], flags].concat()).exited(0);
}

fn printed(scene: &Scene, arguments: &[&str]) -> String {
    let stdout = scene.call(arguments).exited(0).stdout.clone();
    stdout.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect()
}

#[test]
fn runs_are_listed_newest_first_and_last_is_the_newest() {
    let scene = Scene::new();
    assert_eq!(scene.call(&["list", "--json"]).exited(0).json(), json!([]));
    assert_says(&scene.call(&["show", "last"]).exited(2).stderr, &["no run below this folder"]);
    run(&scene, "runs/z", &["--command", "echo 4 > solution.txt"]);
    run(&scene, "deep/down/a", &["--command", "echo 6 > solution.txt", "--from", "last"]);
    scene.write("runs/torn/run_summary.json", "{\"format_version\": 1, \"sta");

    let listed = scene.call(&["list", "--json"]).exited(0).json();
    let places: Vec<_> = listed.as_array().unwrap().iter().map(|run| json!([run["run_dir"], run["status"]])).collect();
    assert_eq!(
        json!(places),
        json!([["deep/down/a", "completed"], ["runs/z", "completed"], ["runs/torn", "unreadable"]])
    );
    assert_eq!(listed[0]["start_score"], 4.0);
    assert_says(
        &printed(&scene, &["list", "runs"]),
        &["status score age\nruns/z task command: echo 4 > solution.txt completed 4 "],
    );
    assert_eq!(scene.call(&["show", "last", "--json"]).exited(0).json()["final_score"], 6.0);
    for command in ["resume", "report", "verify", "leaderboard", "diff"] {
        scene.call(&[command, "last"]).exited(0);
    }
    assert!(scene.path("deep/down/a/report.html").exists());
    assert_says(&scene.call(&["hint", "last", "Go on."]).exited(2).stderr, &["deep/down/a"]);

    std::fs::rename(scene.path("runs/z"), scene.path("last")).unwrap();
    assert_eq!(scene.call(&["show", "last", "--json"]).exited(0).json()["final_score"], 4.0);
}

#[test]
fn a_diff_has_the_settings_that_differ_the_scores_and_the_code() {
    let scene = Scene::new();
    run(&scene, "a", &["--command", "echo 4 > solution.txt", "--timeout", "1h"]);
    run(&scene, "b", &["--command", "echo 6 > solution.txt", "--timeout", "1h", "--memory", "1g"]);
    assert_says(
        &printed(&scene, &["diff", "a"]),
        &["seed 1\nfinal score 4\n", "A's seed to A's checkpoint 1", "-1\n+4\n"],
    );
    assert_says(
        &printed(&scene, &["diff", "a", "b"]),
        &["memory_bytes - 1073741824\n", "final score 4 6\n", "-4\n+6\n"],
    );
    let settings = scene.call(&["diff", "a", "b", "--json"]).exited(0).json()["settings"].take();
    assert_eq!(settings.as_object().unwrap().keys().collect::<Vec<_>>(), ["command", "memory_bytes"]);
    assert_says(&printed(&scene, &["diff", "a", "a"]), &["They are the same.", "It is the same."]);

    scene.task(json!({"description": "Another."}));
    scene.call(&["run", "task", "--out", "c", "--command", "exit 1"]).exited(4);
    assert_says(&printed(&scene, &["diff", "a", "c"]), &["final score 4 no result\n", "The tasks differ"]);
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_repositorys_runs_are_compared_by_their_patches() {
    let scene = repository::scene();
    scene.write("task/delay", "2\n");
    repository::commit(&scene);
    for (out, delay) in [("a", 0.01), ("b", 0.02)] {
        run(&scene, out, &["--command", &format!("echo {delay} > solution/delay"), "--no-confirm"]);
    }
    assert_says(&printed(&scene, &["diff", "a"]), &["b/delay", "-2\n+0.01\n"]);
    assert_says(&printed(&scene, &["diff", "a", "b"]), &["The two patches", "-+0.01\n++0.02\n"]);
}

#[test]
fn a_long_command_widens_no_table_and_its_crash_is_explained() {
    let scene = Scene::new();
    for score in [4, 6] {
        let line = format!(
            ": {} {score} {0}; echo {score} > solution.txt; ./run_eval.sh; echo Broken >&2; exit 3",
            "x".repeat(450)
        );
        run(&scene, &format!("runs/{score}"), &["--command", &line]);
    }
    for (arguments, columns) in
        [(&["leaderboard", "runs"][..], None), (&["leaderboard", "runs"], Some(70)), (&["list"], Some(70))]
    {
        let mut command = scene.sandbox(arguments);
        command.env("COLUMNS", columns.map(|columns: usize| columns.to_string()).unwrap_or_default());
        let stdout = Running::start(command).finish().exited(0).stdout.clone();
        let widest = stdout.lines().filter(|line| line.contains("  ")).map(|line| line.chars().count()).max().unwrap();
        assert!(widest <= columns.unwrap_or(140) && stdout.contains("crashed") && !stdout.contains("#2"), "{stdout}");
    }
    let crash = "it exited with code 3: Broken";
    assert_says(&printed(&scene, &["show", "last"]), &[&format!("crash: {crash}")]);
    assert_says(&printed(&scene, &["leaderboard", "runs", "--rows", "trials", "--format", "csv"]), &[",crash,", crash]);
}
