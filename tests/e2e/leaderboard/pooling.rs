use super::*;

fn model(changes: Value) -> Value {
    let mut keys = json!({"agent": "claude-code", "command": null, "cli_max_turns": 200, "timed": true});
    keys.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    keys
}

#[test]
fn runs_under_other_conditions_are_not_pooled() {
    let differences = json!({
        "task_hash": "f00", "packages_sha256": "f00", "cpu_model": "other", "prompt_turn_budget": 7, "cli_max_turns": 7,
        "timeout_seconds": 7, "max_cost_usd": 7, "max_evaluations": 7, "memory_bytes": 7, "cpus": 7, "gpus": "all",
    });
    for (key, value) in differences.as_object().unwrap() {
        let scene = Scene::new();
        store(&scene, "t/a/1", model(json!({})));
        store(&scene, "t/b/1", model(json!({key: value})));
        let board = board(&scene, &[]);
        assert_eq!(column(&board["tasks"], "/in_totals"), json!([false, false]), "{key}");
        assert_ne!(board["tasks"][0]["label"], board["tasks"][1]["label"]);
        assert_eq!(column(&board["entrants"], "/rank"), json!([null, null]));
    }
}

#[test]
fn a_condition_that_does_not_apply_to_a_run_does_not_split_the_pool() {
    let scene = Scene::new();
    store(&scene, "t/command/1", json!({"cpu_model": "other", "task_image_id": "rebuilt"}));
    store(&scene, "t/model/1", model(json!({"prompt_turn_budget": 7, "timed": false})));
    store(&scene, "t/sent/1", json!({"agent": "submission", "timeout_seconds": 7}));
    assert_eq!(column(&board(&scene, &[])["tasks"], "/in_totals"), json!([true]));
}

#[test]
fn two_models_of_one_name_are_two_entrants() {
    let scene = Scene::new();
    for (repeat, served) in [(1, json!("old")), (2, json!("new")), (3, Value::Null)] {
        store(&scene, &format!("t/a/{repeat}"), model(json!({"served_model": served})));
    }
    let entrants = &board(&scene, &[])["entrants"];
    assert_eq!((column(entrants, "/name"), column(entrants, "/completed")), (json!(["a", "a #2"]), json!([2, 1])));
}

#[test]
fn a_task_that_one_agent_lacks_is_left_out_but_a_submitter_loses_it() {
    let scene = Scene::new();
    for cell in ["s/a", "t/a", "u/a", "s/b", "t/b"] {
        store_scores(&scene, cell, &[6.0]);
    }
    store(&scene, "s/sent/1", json!({"agent": "submission", "final_score": 11}));
    let board = board(&scene, &[]);
    assert_eq!(column(&board["tasks"], "/in_totals"), json!([true, true, false]));
    assert_eq!(board["tasks"][1]["cells"][2]["scores"], json!([null]));
    assert_eq!(column(&board["entrants"], "/mean/value"), json!([0.5, 0.5, 0.45]));
    assert!(printed(&scene, &[]).contains("not every entrant completed them: u."));
}

#[test]
fn runs_with_another_isolation_network_or_confirmation_are_no_repeats() {
    let flags = ["unconfirmed", "open_network", "allowed_hosts", "local", "root"].map(|flag| json!({"flags": [flag]}));
    for changes in flags.into_iter().chain([json!({"isolation": "shared"})]) {
        let scene = Scene::new();
        store(&scene, "t/a/1", json!({}));
        store(&scene, "t/a/2", changes.clone());
        let tasks = &board(&scene, &[])["tasks"];
        assert_eq!(column(tasks, "/cells/0/scores"), json!([[2.0], [2.0]]), "{changes}");
        assert_ne!(tasks[0]["label"], tasks[1]["label"]);
    }
}

#[test]
fn a_submission_with_lowered_limits_is_not_pooled_with_others() {
    let scene = Scene::new();
    store(&scene, "t/a/1", json!({"agent": "submission", "cpus": 4}));
    store(&scene, "t/b/1", json!({"agent": "submission", "cpus": 2, "flags": ["limit_lowered"]}));
    assert_eq!(column(&board(&scene, &[])["tasks"], "/label"), json!(["t (cpus 2)", "t (cpus 4)"]));
}

#[test]
fn entrants_neither_merge_nor_read_alike() {
    let scene = Scene::new();
    let long = |middle: &str| format!("{0}{middle}{0}", "a".repeat(600));
    for (folder, name) in ["x", "x #2", "x ", "x\u{200b}", &long("1"), &long("2")].into_iter().enumerate() {
        store(&scene, &format!("t/{folder}/1"), json!({"entrant": name}));
    }
    store(&scene, "t/other/1", json!({"entrant": "x", "command": "other"}));
    let names = json!([long("1"), long("2") + " #2", "x", "x  #3", "x #2", "x #5", "x\u{200b} #4"]);
    assert_eq!(column(&board(&scene, &[])["entrants"], "/name"), names);
    scene.call(&["report", "out", "--out", "page.html"]).exited(0);
    assert!(scene.read("page.html").contains(&format!("…{} #2", "a".repeat(17))));
}
