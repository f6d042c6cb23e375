use super::*;

#[test]
fn every_other_trial_is_counted_by_its_cause() {
    let scene = Scene::new();
    let seed = json!({"combined_score": -9, "valid": true, "metrics": {}, "feedback": "", "seconds": 1, "isolation": "sealed"});
    let task = json!({"name": "t", "hash": SUMMARY["task_hash"], "seed": seed});
    let plan = json!({"format_version": 1, "repeats": 7, "tasks": {"t": task}, "agents": {"a": {"name": "a"}, "b": {"name": "b"}}});
    scene.write("out/sweep.json", &plan.to_string());
    store_scores(&scene, "t/a", &[6.0]);
    store(&scene, "t/a/2", json!({"status": "usage_limited", "final_score": null}));
    store(&scene, "t/a/3", json!({"status": "running", "final_score": null}));
    store(&scene, "t/a/4", json!({"status": "running", "final_score": null}));
    let holder = std::fs::File::create(scene.path("out/t/a/4/events.jsonl")).unwrap();
    holder.lock().unwrap();
    scene.write("out/t/a/5/run_summary.json", "{");
    store(&scene, "t/a/6", json!({"isolation": "shared", "final_score": 100}));
    scene.write("out/z-copy/run_summary.json", &scene.read("out/t/a/1/run_summary.json"));

    let board = board(&scene, &["--require-sealed"]);
    let causes = json!([
        {"usage_limited": 1, "interrupted": 1, "running": 1, "unreadable": 1, "not_sealed": 1, "missing": 1, "doubled": 1},
        {"missing": 7},
    ]);
    assert_eq!(column(&board["entrants"], "/not_ranked"), causes);
    assert_eq!(column(&board["entrants"], "/rank"), json!([1, null]));
    assert_eq!(board["entrants"][0]["mean"]["value"], 0.75);
    assert_eq!(column(&board["problems"], "/path"), json!(["out/t/a/5", "out/z-copy"]));
    let rows = super::board(&scene, &["--require-sealed", "--rows", "trials"]);
    let scores = column(&rows, "/final_score").as_array().unwrap().clone();
    assert_eq!((scores.len(), scores.iter().filter(|score| !score.is_null()).count()), (15, 1));
}

#[test]
fn a_run_counts_once_and_nothing_inside_it_or_archived_counts() {
    let scene = Scene::new();
    store_scores(&scene, "t/a", &[6.0]);
    for hidden in [".archive/t/a/1/1", "t/a/1/workspace/planted"] {
        scene.write(&format!("out/{hidden}/run_summary.json"), &SUMMARY.to_string());
    }
    std::os::unix::fs::symlink("..", scene.path("out/t/loop")).unwrap();
    assert_eq!(column(&board(&scene, &["./out/t/a/1", "--rows", "trials"]), "/path"), json!(["out/t/a/1"]));
}

#[test]
fn bad_arguments_are_refused() {
    let scene = Scene::new();
    for (arguments, phrase) in [
        (&["nowhere"][..], "cannot read the directory nowhere"),
        (&["task"], "there is no run in task"),
        (&["task", "--json", "--format", "csv"], "give one of them"),
    ] {
        let refused = scene.call(&[&["leaderboard"], arguments].concat());
        assert!(refused.exited(2).stderr.contains(phrase), "{}", refused.stderr);
    }
}
