//! Records as the other commands write them.

use super::*;
use crate::support::{bash, docker, done};

#[test]
fn a_sweep_a_scripted_run_and_a_submission_are_ranked_together() {
    let scene = Scene::new();
    scene.task(json!({"reference_score": 11}));
    let agents = json!([{"name": "two", "command": "echo 2 > solution.txt"}, {"name": "idle", "command": "true"}]);
    scene.write("sweep.yaml", &json!({"tasks": ["task"], "agents": agents, "turns": 5}).to_string());
    scene.call(&["sweep", "sweep.yaml", "--out", "out"]).exited(0);
    let steps = json!([bash("echo 6 > solution.txt; ./run_eval.sh"), done()]);
    let summary = scene.run_script(steps, &["--turns", "5"]).completed("finished");
    assert_eq!(summary["packages_sha256"].as_str().unwrap().len(), 64);
    assert!(summary["cpu_model"].is_string());

    let entrants = &board(&scene, &["run"])["entrants"];
    assert_eq!(column(entrants, "/mean/value"), json!([0.5, 0.1, 0.0]));
    assert_eq!(column(entrants, "/turns"), json!([2.0, null, null]));
    let table = printed(&scene, &["run"]);
    println!("{table}");
    assert_eq!(table.lines().filter(|line| line.contains("1 scripted")).count(), 1, "{table}");

    scene.write("sent.txt", "11\n");
    scene.call(&["score", "task", "sent.txt", "--out", "sent", "--entrant", "ada"]).exited(0);
    assert_eq!(column(&board(&scene, &["run", "sent"])["entrants"], "/mean/value"), json!([1.0, 0.5, 0.1, 0.0]));

    let rows = board(&scene, &["run", "--rows", "checkpoints"]);
    assert_eq!(column(&rows, "/score"), json!([1.0, 1.0, 2.0, 1.0, 6.0]));
    assert!(rows[4]["turns"] == 1 && rows[4]["tokens"].as_u64() > Some(0), "{rows}");
    let rows = board(&scene, &["run", "--rows", "trials"]);
    assert_eq!(column(&rows, "/metric.combined_score"), json!([1.0, 2.0, 6.0]));
}

#[test]
fn the_guest_lists_packages_with_their_versions() {
    let scene = Scene::new();
    let image = scene.run_command("true", &[]).completed("finished")["agent_image_id"].as_str().unwrap().to_owned();
    let line = "mkdir /tmp/numpy-1.2.dist-info; dpkg-query -W -f '${Version}\\n' bash; /opt/sandbox/guest packages";
    let listing = docker(&["run", "--rm", "--network", "none", &image, "sh", "-c", line]);
    let lines: Vec<_> = listing.lines().collect();
    assert!(lines.contains(&&*format!("bash {}", lines[0])) && lines.contains(&"numpy-1.2.dist-info"), "{listing}");
}

#[test]
fn a_private_score_is_normalised_only_by_a_private_seed() {
    let scene = Scene::new();
    scene.write("task/bonus", "4");
    let evaluator = "import os\n\ndef evaluate(path):\n    \
        bonus = 4 * int(os.environ['SANDBOX_CONFIRMING'])\n    \
        return {'combined_score': float(open(path).read()) + bonus}\n";
    scene.write("task/evaluator.py", evaluator);
    scene.task(json!({"reference_score": 15, "scorer": {"private": "bonus"}}));
    scene.call(&["run", "task", "--command", "echo 6 > solution.txt", "--out", "out/run"]).exited(0);
    let alone = board(&scene, &[]);
    assert_eq!(alone["tasks"][0]["cells"][0]["scores"], json!([10.0]));
    assert!(alone["tasks"][0]["anchors"].is_null() && alone["entrants"][0]["mean"].is_null(), "{alone}");

    scene.write("sent.txt", "1\n");
    scene.call(&["score", "task", "sent.txt", "--out", "sent", "--entrant", "idle"]).exited(0);
    let joined = board(&scene, &["sent"]);
    assert_eq!(joined["tasks"][0]["anchors"], json!([5.0, 15.0]));
    assert_eq!(column(&joined["entrants"], "/mean/value"), json!([0.5, 0.0]));
}
