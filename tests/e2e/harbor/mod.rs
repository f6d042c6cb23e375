//! Harbor tasks. All use the base image as it is.

mod agent_files;
mod compose;
mod course;
mod features;
mod refusals;
mod resume;
mod rewards;
mod root;
mod servers;
mod steps;

use std::fs;

use crate::support::{BASE_IMAGE, Finished, Scene};

const TESTS: &str = "#!/bin/bash\n[ \"$(cat /app/answer)\" = 42 ]\necho $((1 - $?)) > /logs/verifier/reward.txt\n";

/// A task that wants 42 in `/app/answer`. `more` follows the keys of `[environment]`, and `top` precedes it.
fn scene(top: &str, more: &str) -> Scene {
    let scene = Scene::new();
    fs::remove_dir_all(scene.path("task")).unwrap();
    let environment = format!("docker_image = '{BASE_IMAGE}'\nworkdir = '/app'\nnetwork_mode = 'no-network'");
    scene.write("task/task.toml", &format!("{top}\n[environment]\n{environment}\n{more}"));
    scene.write("task/instruction.md", "<!-- canary -->\nWrite the answer.\n");
    scene.write("task/environment/half", "21\n");
    scene.write("task/tests/test.sh", TESTS);
    scene.write("task/solution/solve.sh", "echo $((2 * $(cat half))) > answer\n");
    scene
}

/// The usual task, for an image that is built from the base image with `steps`. Its user is not root.
fn built(steps: &str) -> Scene {
    let scene = scene("", "");
    scene.write("task/task.toml", "[environment]\nnetwork_mode = 'no-network'\n");
    let dockerfile = format!("FROM {BASE_IMAGE}\nCOPY --chown=1234 . /app\nWORKDIR /app\nUSER 1234\n{steps}\n");
    scene.write("task/environment/Dockerfile", &dockerfile);
    scene
}

/// Returns tests that pass if the shell line does.
fn tests_of(line: &str) -> String {
    format!("#!/bin/bash\n{line}\necho $(($? == 0)) > /logs/verifier/reward.txt\n")
}

fn oracle(scene: &Scene, flags: &[&str]) -> Finished {
    scene.call(&[&["run", "task", "--out", "run", "--json", "--agent", "oracle"], flags].concat())
}
