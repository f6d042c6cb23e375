//! What is found out about an engine, and what follows from it.

use std::fs;

use serde_json::json;

use crate::support::{EngineProxy, Scene, assert_says, replace};

const WORK: [&str; 2] = ["--command", "echo 2 > solution.txt"];

/// Returns an engine for which the scene's `run/` and `dat/` are its `nur/` and `tad/`.
fn elsewhere(scene: &Scene) -> EngineProxy {
    let root = scene.path("").display().to_string();
    EngineProxy::local(scene, move |bytes, is_request| {
        for mut names in [["run", "nur"], ["dat", "tad"]] {
            names.rotate_left(usize::from(!is_request));
            replace(bytes, &format!("{root}{}", names[0]), &format!("{root}{}", names[1]));
        }
    })
}

#[test]
fn the_workspace_is_copied_if_the_engine_sees_nothing_or_another_folder_at_its_path() {
    for has_other in [false, true] {
        let scene = Scene::new();
        for folder in ["nur/workspace", "nur/home"].into_iter().filter(|_| has_other) {
            fs::create_dir_all(scene.path(folder)).unwrap();
        }
        let engine = elsewhere(&scene);
        let forced = engine.start(scene.run(&[&WORK[..], &["--workspace", "bind"]].concat())).finish();
        assert_says(forced.ended("environment_failed", 3)["error"].as_str().unwrap(), &["--workspace copy"]);
        let resumed = engine.start(scene.sandbox(&["resume", "run", "--json"])).finish();
        assert_eq!(resumed.completed("finished")["final_score"], 2.0);
        assert!(!scene.path("nur/workspace/solution.txt").exists());
    }
}

#[test]
fn doctor_says_which_workspace_it_would_use_and_why() {
    let scene = Scene::new();
    fs::create_dir(scene.path("run")).unwrap();
    assert_says(&scene.call(&["doctor"]).stdout, &["bind, since a container can write"]);
    let mut doctor = scene.sandbox(&["doctor"]);
    doctor.current_dir(scene.path("run"));
    assert_says(&elsewhere(&scene).start(doctor).finish().stdout, &["copy, since the engine cannot see"]);
}

#[test]
fn a_host_mount_that_the_engine_cannot_see_is_refused_before_any_build() {
    let scene = Scene::new();
    scene.write("dat/file", "");
    let mount = format!("{}:/data", scene.path("dat").display());
    scene.task(json!({"environment": {"mounts": [mount], "setup": ["echo built"]}}));
    let engine = elsewhere(&scene);
    let refused = engine.start(scene.sandbox(&["score", "task", "--grant", "mounts"])).finish();
    assert_says(&refused.exited(3).stderr, &["`environment.mounts`", "/data", "cannot see"]);
    assert!(!engine.take_sent().contains("/build"));
}

#[test]
fn under_selinux_the_workspace_is_labelled_and_the_container_stays_confined() {
    let scene = Scene::new();
    let engine = EngineProxy::local(&scene, |bytes, _| replace(bytes, "name=seccomp", "name=selinux"));
    assert_eq!(engine.start(scene.run(&WORK)).finish().completed("finished")["final_score"], 2.0);
    let sent = engine.take_sent();
    assert_says(&sent, &["run/workspace:/workspace:rw,z", "run/home:/home/agent:rw,z"]);
    assert!(!sent.contains("label=disable"));
}

#[test]
fn a_limit_that_the_engine_would_ignore_is_refused_unless_that_is_accepted() {
    let scene = Scene::new();
    let engine =
        EngineProxy::local(&scene, |bytes, _| replace(bytes, r#""MemoryLimit":true"#, r#""MemoryLimit":null"#));
    let refused = engine.start(scene.run(&[&WORK[..], &["--memory", "1g"]].concat())).finish();
    let error = refused.ended("environment_failed", 3)["error"].to_string();
    assert_says(&error, &["the limit on memory", "--accept-ignored-limits"]);
    let resumed = engine.start(scene.sandbox(&["resume", "run", "--json", "--accept-ignored-limits"])).finish();
    assert_eq!(resumed.completed("finished")["flags"], json!(["limit_ignored"]));
}
