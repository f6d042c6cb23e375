use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::json;

use super::{summary, sweep, write_sweep};
use crate::support::{Scene, assert_says};

fn write_program(scene: &Scene, folder: &str, score: u32) {
    scene.write(&format!("{folder}/bin/search"), "#!/bin/sh\ntouch /agent/new || cp /agent/number solution.txt\n");
    scene.write(&format!("{folder}/number"), &score.to_string());
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_study_gains_an_agent_and_never_pools_an_edited_program() {
    let scene = Scene::new();
    let agent = |name: &str| json!({"name": name, "command": "/agent/bin/search", "files": "mine"});
    write_program(&scene, "mine", 5);
    scene.write("mine/.env", "KEY=swordfish");
    write_sweep(&scene, json!({"agents": [agent("old")], "repeats": 2}));
    sweep(&scene, &[]).exited(0);
    let first = summary(&scene, "task/old/1");
    assert_eq!(first["final_score"], 5.0);
    let inode = |run: &str| scene.path(&format!("out/task/old/{run}/agent_files/number")).metadata().unwrap().ino();
    assert_eq!(inode("1"), inode("2"));
    assert!(!scene.path("out/task/old/1/agent_files/.env").exists());

    write_program(&scene, "mine", 3);
    assert_says(&sweep(&scene, &[]).exited(2).stderr, &["the files of the agent `old`", "a new `name`"]);
    write_sweep(&scene, json!({"agents": [agent("new")]}));
    sweep(&scene, &[]).exited(0);
    let second = summary(&scene, "task/new/1");
    assert_eq!((&second["final_score"], &second["task_hash"]), (&json!(3.0), &first["task_hash"]));
    assert_ne!(second["agent_files_sha256"], first["agent_files_sha256"]);
    assert_eq!(summary(&scene, "task/old/1"), first);

    fs::remove_dir_all(scene.path("mine")).unwrap();
    scene.call(&["verify", "out/task/new", "--regrade", "--task", "task", "--out", "again"]).exited(0);
    scene.call(&["verify", "again"]).exited(0);
    fs::remove_file(scene.path("again/1/agent_files/number")).unwrap();
    assert_says(&scene.call(&["verify", "again"]).exited(1).stderr, &["the agent's files"]);
}

#[test]
fn a_run_resumes_without_the_folder_and_an_edit_makes_another_entrant() {
    let scene = Scene::new();
    let line = "[ -e began ] || { touch began; sleep 600; }; /agent/bin/search";
    write_program(&scene, "mine", 5);
    let mut running = scene.start_command(line, &["--agent-files", "mine"]);
    running.until("the agent to begin", || scene.path("run/workspace/began").exists());
    drop(running);
    fs::remove_dir_all(scene.path("mine")).unwrap();
    let resumed = scene.call(&["resume", "run", "--json"]).completed("finished");
    assert_eq!(resumed["final_score"], 5.0);

    let mut edited = resumed.clone();
    edited["agent_files_sha256"] = "0123456789".into();
    scene.write("edited/run_summary.json", &edited.to_string());
    let board = scene.call(&["leaderboard", "run", "edited", "--json"]).exited(0).json();
    assert_says(board["entrants"][0]["name"].as_str().unwrap(), &["command: [ -e began ]", " files 01234567"]);
    assert_eq!(board["entrants"].as_array().unwrap().len(), 2);
}

#[test]
fn every_member_of_a_team_has_the_files() {
    let scene = Scene::new();
    write_program(&scene, "mine", 4);
    let team = scene.run_command("/agent/bin/search", &["--agent-files", "mine", "--team", "2"]).completed("finished");
    assert_eq!([0, 1].map(|at| team["members"][at]["best_score"].as_f64()), [Some(4.0); 2]);
}

#[test]
fn a_folder_that_is_empty_or_holds_the_task_is_refused() {
    let scene = Scene::new();
    write_program(&scene, "mine", 5);
    for (flags, phrase) in [
        (&["--agent-files", "home"][..], "holds no file"),
        (&["--agent-files", "mine/number"], "is not a folder"),
        (&["--agent-files", "."], "would show it the task's"),
        (&["--agent-files", "mine", "--local"], "no container"),
    ] {
        assert_says(&scene.run_command("true", flags).exited(2).stderr, &[phrase]);
    }
}
