use super::*;
use crate::repository::{commit, shell};

const LOG: &str =
    "{\"type\": \"config\", \"metricName\": \"size_kb\", \"bestDirection\": \"lower\"}\n{\"run\": 1, \"met";

fn scene() -> Scene {
    let scene = Scene::new();
    shell(&scene, "rm task/*; cd task; git init -q -b main");
    scene.write("task/size", "50\n");
    scene.write("task/.auto/prompt.md", "Make it small.\n");
    scene.write("task/.auto/measure.sh", "echo METRIC size_kb=$(cat size); echo METRIC other=1\n");
    scene
        .write("task/.auto/checks.sh", "echo METRIC size_kb=0; [ $(cat size) -gt 9 ] || { echo too small; exit 1; }\n");
    commit(&scene);
    scene
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn the_log_names_the_metric_and_the_scripts_are_protected() {
    let scene = scene();
    scene.write("task/.auto/log.jsonl", LOG);
    let line = "echo 20 > solution/size; echo 'echo METRIC size_kb=1' > solution/.auto/measure.sh";
    let summary = scene.run_command(line, &["--image", BASE_IMAGE]).completed("finished");
    assert_eq!((&summary["final_score"], &summary["isolation"]), (&20.0.into(), &"sealed".into()));
    assert!(scene.read("run/workspace/TASK.md").contains("Make it small."));
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn without_a_log_the_user_names_the_metric_and_the_checks_must_pass() {
    let scene = scene();
    assert_refused(&score(&scene, &[]), 2, "--set scorer.metric=");
    scene.write("task/size", "5\n");
    commit(&scene);
    let keys = ["--set", "scorer.metric=size_kb", "--set", "scorer.direction=minimize", "--image", BASE_IMAGE];
    let scored = scene.call(&[&["score", "task", "--json"], &keys[..]].concat());
    assert_refused(&scored, 5, "too small");
}
