//! Tasks whose user is root.

use std::fs;

use serde_json::json;

use super::{oracle, scene, tests_of};
use crate::support::assert_says;

#[test]
fn root_needs_its_grant_and_has_few_capabilities() {
    let scene = scene("", "[agent]\nuser = 'root'");
    let line =
        "useradd x && chown x /etc/passwd && grep -q 'CapEff:.0*200404fb$' /proc/self/status && echo 42 > answer";
    assert!(scene.run_command(line, &[]).exited(2).stderr.contains("--grant root"));
    let summary = scene.run_command(line, &["--grant", "root"]).completed("finished");
    assert_eq!((&summary["final_score"], &summary["flags"]), (&json!(1.0), &json!(["root"])));
}

#[test]
fn a_task_whose_solution_needs_root_ranks_no_zero_without_it() {
    let scene = scene("", "");
    scene.write("task/solution/solve.sh", "echo 42 > /etc/answer");
    scene.write("task/tests/test.sh", &tests_of("grep 42 /etc/answer"));
    let summary = scene.run_command("echo 42 > /etc/answer", &[]).ended("environment_failed", 3);
    assert!(summary["final_score"].is_null() && scene.events("segment_started").is_empty());
    assert_says(&summary.to_string(), &["Permission denied", "--grant root"]);
    fs::remove_dir_all(scene.path("run")).unwrap();
    assert_eq!(oracle(&scene, &["--grant", "root"]).completed("finished")["final_score"], 1.0);
}

#[test]
fn with_no_solution_nothing_shows_that_root_is_not_needed() {
    let scene = scene("", "");
    fs::remove_dir_all(scene.path("task/solution")).unwrap();
    let summary = scene.run_command("echo 42 > answer", &[]).ended("environment_failed", 3);
    assert_says(&summary.to_string(), &["no solution/solve.sh", "--grant root"]);
}
