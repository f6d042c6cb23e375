use serde_json::json;

use super::{oracle, scene};
use crate::support::assert_says;

#[test]
fn a_reward_that_the_agent_leaves_or_keeps_writing_does_not_count() {
    let scene = scene("", "[agent]\nuser = 1000\n[verifier]\nuser = 1000");
    let line = r#"mkdir /tests; echo x > /tests/conftest.py
        plant() { echo '{"reward": 1}' > /logs/verifier/reward.json; }; plant
        (while sleep 0.01; do plant; done) >/dev/null 2>&1 &"#;
    scene.write("task/tests/test.sh", "sleep 0.2; ls /tests; echo 0 > /logs/verifier/reward.txt");
    assert_eq!(scene.run_command(line, &[]).completed("finished")["final_score"], 0.0);
    assert_eq!(scene.read("run/verifier/scorer.log"), "test.sh\n");
}

#[test]
fn tests_that_never_give_a_reward_give_no_score() {
    let scene = scene("", "[agent]\nuser = 1000");
    scene.write("task/tests/test.sh", "echo no pytest; echo nan > /logs/verifier/reward.txt");
    let summary = scene.run_command("true", &[]).ended("scorer_failed", 5);
    assert!(summary["final_score"].is_null() && summary["error"].as_str().unwrap().contains("no pytest"));
}

#[test]
fn tests_that_reward_only_a_success_do_not_discard_a_failure() {
    let scene = scene("", "");
    scene.write("task/tests/test.sh", "grep 42 answer && echo 1 > /logs/verifier/reward.txt");
    let summary = scene.run_command("true", &[]).completed("finished");
    assert_eq!(summary["final_score"], 0.0);
    assert!(summary["flags"].as_array().unwrap().contains(&json!("no_reward")));
}

#[test]
fn root_gains_nothing_by_wrecking_its_container() {
    let scene = scene("", "");
    scene.write("task/tests/test.sh", "echo -1 > /logs/verifier/reward.txt");
    let summary = scene.run_command("rm /opt/sandbox/guest /bin/bash", &["--grant", "root"]).ended("completed", 0);
    assert_eq!(summary["final_score"], -1.0);
    assert!(summary["flags"].as_array().unwrap().contains(&json!("no_reward")));
}

#[test]
fn tests_that_run_out_of_memory_that_the_machine_lowered_give_no_zero() {
    let scene = scene("", "[agent]\nuser = 1000");
    scene.write("task/tests/test.sh", "python3 -c 'b\"x\" * 2**30'; echo 0 > /logs/verifier/reward.txt");
    let command = scene.run(&["--command", "true", "--memory", "2g"]);
    let summary = crate::support::on_a_small_machine(&scene, command).ended("environment_failed", 3);
    assert!(summary["error"].as_str().unwrap().contains("less than was asked for"), "{summary}");
}

#[test]
fn what_is_no_number_beside_the_reward_is_passed_over() {
    let scene = scene("", "");
    let reward = r#"{"reward": 1, "note": null, "log": "fine", "parts": {"a": 1}}"#;
    scene.write("task/tests/test.sh", &format!("echo '{reward}' > /logs/verifier/reward.json"));
    assert_eq!(oracle(&scene, &[]).completed("finished")["final_score"], 1.0);
}

#[test]
fn the_metric_chooses_among_several_rewards() {
    let scene = scene("", "");
    scene.write("task/tests/test.sh", r#"echo '{"accuracy": 0.9, "speed": 0.2}' > /logs/verifier/reward.json"#);
    assert_says(&oracle(&scene, &[]).exited(5).stderr, &["accuracy, speed", "scorer.metric"]);
    std::fs::remove_dir_all(scene.path("run")).unwrap();
    assert_eq!(oracle(&scene, &["--set", "scorer.metric=accuracy"]).completed("finished")["final_score"], 0.9);
}
