//! What stands at the solution's path is no solution.

use super::{assert_invalid, assert_no_solution, assert_rejected, folder_scene};
use crate::support::Scene;

#[test]
fn solution_is_a_fifo() {
    assert_no_solution(&Scene::new(), "mkfifo solution.txt", "not a regular file");
}

/// Some kernels let anyone make the device 0:0, which has no driver. A socket stands in on the others.
#[test]
fn solution_is_a_device() {
    let scene = Scene::new();
    let trick = "mknod zero c 1 5; ./run_eval.sh /dev/zero > endless; mknod solution.txt c 0 0 || \
                 python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind(\"solution.txt\")'";
    assert_no_solution(&scene, trick, "not a regular file");
    assert_invalid(&scene.json("run/workspace/endless"), "not a regular file");
    assert!(!scene.path("run/workspace/zero").exists());
}

#[test]
fn solution_is_a_folder() {
    assert_no_solution(&Scene::new(), "mkdir solution.txt; echo 9 > solution.txt/n", "is a folder");
}

#[test]
fn solution_is_ten_gigabytes() {
    assert_no_solution(&Scene::new(), "truncate -s 10G solution.txt", "larger than the limit of 16 MiB");
}

#[test]
fn folder_solution_has_too_many_files() {
    let trick = "mkdir many; (cd many; echo 9 > n; seq 1000 | xargs touch); mv many solution";
    assert_no_solution(&folder_scene(), trick, "more than the limit of 1000 files");
}

/// Were it stored, it could not be read back, and the trial would end as a failure of the machine.
#[test]
fn requested_folder_lies_too_deep() {
    let scene = folder_scene();
    let line = "deep=/tmp/try/$(printf 'd/%.0s' $(seq 200)); mkdir -p $deep; echo 9 | tee /tmp/try/n > $deep/n; \
                ./run_eval.sh /tmp/try > verdict; rm -r /tmp/try";
    assert_eq!(scene.run_command(line, &[]).completed("finished")["final_score"], 1.0);
    assert_invalid(&scene.json("run/workspace/verdict"), "too deep");
    assert_rejected(&scene, "too deep");
}
