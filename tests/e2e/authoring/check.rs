//! `sandbox check`.

use serde_json::json;

use crate::support::{Finished, Running, Scene};

fn check(scene: &Scene, arguments: &[&str]) -> Finished {
    let mut command = scene.sandbox(&[&["check"], arguments].concat());
    command.env("DOCKER_HOST", format!("unix://{}", scene.path("no-engine").display()));
    Running::start(command).finish()
}

#[test]
fn every_faulty_task_is_reported_at_once_with_no_engine() {
    let scene = Scene::new();
    scene.write("many/a/task.yaml", "descripton: x\n");
    scene.write("many/deep/b/task.yaml", "description: x\nscorer: {python: gone.py}\n");
    scene.call(&["init", "many/c"]).exited(0);
    let output = check(&scene, &["many", "task", "absent", "home"]).exited(1).stdout.clone();
    for phrase in ["many/a/task.yaml:1:", "did you mean `description`?", "gone.py", "absent", "2 ok, 4 faulty"] {
        assert!(output.contains(phrase), "no `{phrase}` in:\n{output}");
    }
    let listed = check(&scene, &["many", "--json"]).exited(1).json();
    let outcomes: Vec<_> = listed.as_array().unwrap().iter().map(|task| json!([task["path"], task["ok"]])).collect();
    assert_eq!(json!(outcomes), json!([["many/a", false], ["many/c", true], ["many/deep/b", false]]));
}

#[test]
fn what_a_task_needs_is_named_with_the_grants_that_a_run_asks_for() {
    let scene = Scene::new();
    assert_eq!(check(&scene, &["task", "--json"]).exited(0).json()[0]["needs"], json!({}));
    scene.task(json!({"environment": {
        "gpus": 2, "allow_hosts": ["localhost:8081"], "docker_access": true, "cache": "words", "env": ["JUDGE_KEY"],
    }}));
    let checked = &check(&scene, &["task", "--json"]).exited(0).json()[0];
    let needs = json!({"gpu": "2", "judge": "localhost:8081", "socket": "for sibling containers",
        "data_set": "cache words", "variables": "JUDGE_KEY"});
    assert_eq!((&checked["needs"], &checked["grants"]), (&needs, &json!(["network", "docker", "env"])));
    assert!(check(&scene, &["task"]).stdout.contains("--grant network,docker,env"));
}

#[test]
fn the_faults_of_one_task_are_reported_together() {
    let scene = Scene::new();
    scene.task(
        serde_json::json!({"solution": "sed.txt", "scorer": {"timeout": "soon"}, "environment": {"memory": "1"}}),
    );
    let output = scene.call(&["check", "task"]).exited(1).stdout.clone();
    assert!(
        ["`seed.txt`", "scorer.timeout", "environment.memory"].iter().all(|words| output.contains(words)),
        "{output}"
    );
}
