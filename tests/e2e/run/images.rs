//! Where a task's image comes from.

use serde_json::json;

use super::{assert_fields, assert_says};
use crate::support::{BASE_IMAGE, Scene, done};

fn with_dockerfile(text: &str) -> Scene {
    let scene = Scene::new();
    scene.task(json!({"environment": {"image": null, "dockerfile": "Dockerfile"}}));
    scene.write("task/Dockerfile", text);
    scene
}

#[test]
fn a_dockerfile_is_built_on_the_given_base_without_what_it_ignores() {
    let scene = with_dockerfile("FROM a-base-that-is-replaced\nCOPY data /data\n");
    scene.write("task/.dockerignore", "**/*.log\n!data/kept.log\n");
    ["table", "ignored.log", "kept.log"].into_iter().for_each(|name| scene.write(&format!("task/data/{name}"), name));
    let built = scene.call(&["build", "task", "--agent", "command", "--base-image", BASE_IMAGE, "--json"]);
    let built = &built.exited(0).json()[0];

    let run = scene.run_command("ls /data > listing", &["--base-image", BASE_IMAGE]);
    assert_fields(&run.completed("finished"), json!({"task_image_id": built["task_image_id"]}));
    assert_eq!(scene.read("run/workspace/listing"), "kept.log\ntable\n");
    assert!(!run.stderr.contains("Building"), "{}", run.stderr);
}

#[test]
fn a_failed_build_shows_its_output_and_a_given_image_is_not_built() {
    let scene = with_dockerfile(&format!("FROM {BASE_IMAGE}\nRUN echo the answer is $((6 * 7)); exit 9\n"));
    let run = scene.run_command("true", &[]);
    assert_says(run.ended("environment_failed", 3)["error"].as_str().unwrap(), &["the answer is 42"]);
    assert_says(&run.stderr, &["Building"]);
    scene.call(&["score", "task", "--image", BASE_IMAGE]).exited(0);
}

#[test]
fn an_image_without_bash_is_refused_for_the_cli() {
    let scene = with_dockerfile(&format!("FROM {BASE_IMAGE}\nRUN rm -f /bin/bash /usr/bin/bash\n"));
    let summary = scene.run_script(json!([done()]), &[]).ended("environment_failed", 3);
    assert_says(summary["error"].as_str().unwrap(), &["needs bash", "install bash"]);
}
