//! The container, or the whole engine, is taken from a running trial.

use super::engine::PrivateEngine;
use super::{STALLS_THE_SCORER, TWO_PARTS, assert_resumes, eventually, halfway, stall_on_nine, until_waiting};
use crate::support::{Running, Scene, containers_of, docker};

fn remove_container(running: &Running) {
    docker(&["rm", "--force", &containers_of(running.pid())[0]]);
}

#[test]
fn a_removed_container_is_the_machines_failure() {
    let scene = Scene::new();
    let running = halfway(&scene, &[]);
    remove_container(&running);
    let summary = running.finish().ended("environment_failed", 3);
    assert_eq!(summary["best_score"], 5.0);
    assert!(summary["error"].as_str().unwrap().contains("sandbox resume"), "{summary}");
    assert_resumes(&scene);
}

#[test]
fn a_scoring_that_went_with_its_container_is_repeated() {
    let scene = Scene::new();
    stall_on_nine(&scene);
    let mut running = scene.start_command(STALLS_THE_SCORER, &[]);
    until_waiting(&scene, &mut running);
    remove_container(&running);
    assert_eq!(running.finish().ended("environment_failed", 3)["best_score"], 9.0);
    assert_eq!(scene.events("scoring_repeated").len(), 1);
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_trial_outlives_a_restart_of_the_engine() {
    let scene = Scene::new();
    let mut engine = PrivateEngine::with_base_image();
    let mut running = Running::start(engine.serve(scene.run(&["--command", TWO_PARTS])));
    until_waiting(&scene, &mut running);
    engine.stop();
    assert_eq!(running.finish().ended("environment_failed", 3)["best_score"], 5.0);

    let resume =
        |engine: &PrivateEngine| Running::start(engine.serve(scene.sandbox(&["resume", "run", "--json"]))).finish();
    assert_eq!(resume(&engine).ended("environment_failed", 3)["best_score"], 5.0);
    engine.start();
    assert_eq!(resume(&engine).completed("finished")["final_score"], 7.0);
    eventually("the containers to go", || engine.docker(&["ps", "--all", "--quiet"]).is_empty());
}
