//! The three checks of a Harbor task.

use serde_json::Value;

use super::probes;
use crate::support::{BASE_IMAGE, Scene, assert_says};

const TESTS: &str = "#!/bin/bash\n[ \"$(cat /app/answer)\" = 42 ]\necho $((1 - $?)) > /logs/verifier/reward.txt\n";
const SOLVE: &str = "echo $((2 * $(cat half))) > answer\n";

fn scene() -> Scene {
    let scene = Scene::new();
    std::fs::remove_dir_all(scene.path("task")).unwrap();
    let environment = format!("docker_image = '{BASE_IMAGE}'\nworkdir = '/app'\nnetwork_mode = 'no-network'");
    scene.write("task/task.toml", &format!("[environment]\n{environment}\n"));
    scene.write("task/instruction.md", "Write the answer.\n");
    scene.write("task/environment/half", "21\n");
    scene.write("task/tests/test.sh", TESTS);
    scene.write("task/solution/solve.sh", SOLVE);
    scene
}

fn audit(scene: &Scene, code: i32) -> Value {
    scene.call(&["audit", "task", "--json"]).exited(code).json()[0].clone()
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_sound_task_is_clean_though_its_tests_share_an_input_with_the_image() {
    let scene = scene();
    for folder in ["tests", "environment"] {
        scene.write(&format!("task/{folder}/input.csv"), "the same input in both places\n");
    }
    assert_eq!(audit(&scene, 0)["status"], "clean");
}

#[test]
fn passing_for_nothing_and_copies_in_the_image_are_found() {
    let scene = scene();
    scene.write("task/environment/answer", "42\n");
    scene.write("task/environment/deep/a", TESTS);
    scene.write("task/environment/b", SOLVE);
    let audit = audit(&scene, 1);
    assert_eq!(probes(&audit["findings"]), ["tests_in_image", "solution_in_image", "do_nothing"]);
    assert_eq!(audit["findings"][0]["change"], "tests/test.sh is at /app/deep/a");
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn an_oracle_that_fails_is_found_and_a_missing_one_is_not_clean() {
    let scene = scene();
    scene.write("task/solution/solve.sh", "echo 41 > answer\n");
    assert_eq!(probes(&audit(&scene, 1)["findings"]), ["oracle"]);
    std::fs::remove_dir_all(scene.path("task/solution")).unwrap();
    assert_says(audit(&scene, 2)["error"].as_str().unwrap(), &["no solution/solve.sh"]);
}

#[test]
fn the_oracle_gets_no_variable_without_a_grant() {
    let scene = scene();
    scene.write("task/task.toml", &(scene.read("task/task.toml") + "[solution.env]\nPLACE = '${HOME}'\n"));
    assert_says(audit(&scene, 2)["error"].as_str().unwrap(), &["the solution of task asks for your $HOME"]);
}
