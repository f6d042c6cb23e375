//! Output that cannot be written, and that no result depends on.

use std::process::Stdio;

use super::{halfway, release};
use crate::support::Scene;

#[test]
fn closed_stdout_and_stderr_stop_nothing() {
    let scene = Scene::new();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = scene.run(&["--command", "echo 4 > solution.txt; ./run_eval.sh"]);
    let status = command.stdin(Stdio::null()).stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap();
    assert_eq!(status.code(), Some(0));
    assert_eq!(scene.json("run/run_summary.json")["final_score"], 4.0);
}

#[test]
fn diagnostics_that_cannot_be_written_fail_nothing() {
    let scene = Scene::new();
    let running = halfway(&scene, &[]);
    scene.write("run/diagnostics.json/in the way", "");
    release(&scene);
    assert_eq!(running.finish().completed("finished")["final_score"], 7.0);
    assert!(scene.path("run/diagnostics.json").is_dir() && scene.path("run/trajectory.json").is_file());
}
