//! The whole way from `init` to a branch, and what `apply` refuses.

use super::scene;
use crate::support::{Scene, assert_says};

#[test]
fn a_run_with_nothing_to_commit_is_refused() {
    let scene = scene();
    scene.run_command("true", &["--no-confirm"]).completed("finished");
    assert_eq!(scene.read("run/best.patch"), "");
    assert_says(&scene.call(&["apply", "run", "--force"]).exited(2).stderr, &["nothing to commit"]);

    let plain = Scene::new();
    plain.run_command("echo 2 > solution.txt", &[]).completed("finished");
    assert_says(&plain.call(&["apply", "run"]).exited(2).stderr, &["not a run on a repository", "best.txt"]);
}
