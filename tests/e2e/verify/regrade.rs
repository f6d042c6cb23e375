use serde_json::json;

use super::{assert_found, contents, copy, edit, submit, verify};
use crate::support::{Running, Scene, assert_says};

#[test]
fn a_corrected_evaluator_chooses_again_and_the_originals_stay() {
    let scene = Scene::new();
    let line = "for n in 5 50; do echo $n > solution.txt; ./run_eval.sh; done";
    scene.write("sweep.yaml", &json!({"tasks": ["task"], "agents": [{"name": "a", "command": line}]}).to_string());
    scene.call(&["sweep", "sweep.yaml", "--out", "board"]).exited(0);
    submit(&scene, "b", "70", &[]).completed("finished");
    copy(&scene, "task", "fixed");
    let evaluator = "def evaluate(path):\n    n = float(open(path).read())\n    assert n < 10\n    return {'combined_score': 2 * n}\n";
    scene.write("fixed/evaluator.py", evaluator);

    let before = contents(&scene, "board");
    scene.call(&["verify", "board", "--regrade", "--task", "fixed", "--out", "board/new"]).exited(2);
    verify(&scene, &["board", "--regrade", "--task", "fixed", "--out", "new"], 0);
    assert_eq!(contents(&scene, "board"), before);
    let [old, trial, entry] =
        ["board/task/a", "new/task/a", "new/task/b"].map(|dir| scene.json(&format!("{dir}/1/run_summary.json")));
    let fields = ["baseline_score", "final_score", "final_checkpoint", "flags"].map(|key| &trial[key]);
    assert_eq!(json!(fields), json!([2.0, 10.0, 1, ["regraded"]]));
    assert_eq!((&trial["started_at"], &trial["agent_seconds"]), (&old["started_at"], &old["agent_seconds"]));
    assert_eq!(entry["flags"], json!(["nothing_valid", "regraded"]));
    assert_eq!(scene.json("new/sweep.json")["tasks"]["task"]["hash"], trial["task_hash"]);

    verify(&scene, &["new"], 0);
    edit(&scene, "new/sweep.json", "2.0", "0.5");
    assert_found(&verify(&scene, &["new"], 1)[0], "fails", "sweep.json");
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_changed_task_is_refused_until_a_regrade_which_a_kill_never_leaves_looking_whole() {
    let scene = Scene::new();
    submit(&scene, "a", "2", &[]).exited(0);
    submit(&scene, "b", "3", &[]).exited(0);
    scene.task(json!({"description": "Write a larger number."}));
    assert_says(&submit(&scene, "c", "4", &[]).exited(2).stderr, &["a change to the task task", "--regrade"]);

    copy(&scene, "task", "fixed");
    edit(&scene, "fixed/task.yaml", r#""image""#, r#""mounts": "../data:/data", "image""#);
    let wait = "import os, time\ndef evaluate(path):\n    while open(path).read() == '3' and os.path.exists('/data/slow'):\n        time.sleep(0.1)\n";
    edit(&scene, "fixed/evaluator.py", "def evaluate(path):\n", wait);
    scene.write("data/slow", "");
    let regrade = ["board", "--regrade", "--task", "fixed", "--out", "new", "--grant", "mounts", "--jobs", "1"];
    let mut running = Running::start(scene.sandbox(&[&["verify"], &regrade[..]].concat()));
    running.until("the second run", || scene.path("new/.regrade/1/events.jsonl").exists());
    drop(running);

    scene.write("entry.txt", "4");
    let enter = ["score", "fixed", "entry.txt", "--out", "new", "--entrant", "c", "--grant", "mounts"];
    for command in
        [&["leaderboard", "new"][..], &["leaderboard", "new/task"], &["report", "new"], &["verify", "new"], &enter]
    {
        assert_says(&scene.call(command).exited(2).stderr, &["1 of 2 runs missing", "new/task/b/1", "--regrade"]);
    }
    let other = scene.call(&["verify", "board", "--regrade", "--task", "task", "--out", "new"]);
    assert_says(&other.exited(2).stderr, &["other runs, tasks or flags"]);

    let first = scene.read("new/task/a/1/events.jsonl");
    std::fs::remove_file(scene.path("data/slow")).unwrap();
    let scores: Vec<_> = verify(&scene, &regrade, 0).iter().map(|record| record["new_score"].clone()).collect();
    assert_eq!(scores, [2.0, 3.0]);
    assert_eq!(scene.read("new/task/a/1/events.jsonl"), first);
    assert!(!scene.path("new/.regrade").exists());

    scene.call(&enter).exited(0);
    let board = scene.call(&["leaderboard", "new", "--json"]).exited(0).json();
    let [task] = &board["tasks"].as_array().unwrap()[..] else { panic!("{board}") };
    let means: Vec<_> = task["cells"].as_array().unwrap().iter().map(|cell| cell["mean"].clone()).collect();
    assert_eq!(means, [4.0, 3.0, 2.0]);
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_version_from_before_the_plan_stays_disqualified() {
    let scene = Scene::new();
    scene.task(json!({"plan_first": true}));
    let line = "echo 9 > solution.txt; sleep 0.1; echo Plan. > PLAN.md; ./run_eval.sh; echo 3 > solution.txt";
    assert_eq!(scene.run_command(line, &[]).completed("finished")["final_score"], 3.0);
    assert_eq!(verify(&scene, &["run"], 0)[0]["outcome"], "holds");

    edit(&scene, "task/evaluator.py", "float(", "2 * float(");
    for (from, to) in [("run", "new"), ("new", "newer")] {
        verify(&scene, &[from, "--regrade", "--task", "task", "--out", to], 0);
        let summary = scene.json(&format!("{to}/run_summary.json"));
        assert_eq!((&summary["final_score"], &summary["flags"]), (&json!(6.0), &json!(["before_plan", "regraded"])));
        assert_eq!(scene.read(&format!("{to}/checkpoints/0001/solution.txt")), "9\n");
        assert_eq!(scene.json(&format!("{to}/checkpoints/0001/verdict.json"))["valid"], false);
        assert_eq!(verify(&scene, &[to], 0)[0]["outcome"], "holds");
    }
}
