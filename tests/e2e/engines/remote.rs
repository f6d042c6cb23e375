//! An engine behind a network, which may fail.

use std::fs::{self, File, TryLockError};

use serde_json::json;

use super::COPY;
use crate::support::{BASE_IMAGE, EngineProxy, Running, Scene, assert_says, containers_of, docker};

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_dropped_connection_is_no_result_and_the_trial_goes_on_with_another_engine() {
    for (request, stays_down) in [("", true), ("/attach", false)] {
        let (scene, engine) = (Scene::new(), EngineProxy::remote());
        let line =
            "if [ -e begun ]; then echo 2 > solution.txt; else touch begun; echo 3 > solution.txt; sleep 600; fi";
        let mut running = engine.start(scene.run(&[&COPY[..], &["--command", line]].concat()));
        running
            .until("all is back", || scene.events("scored").len() == 2 && scene.path("run/workspace/begun").exists());
        engine.cut(request, stays_down);
        assert!(running.finish_cut_off().ended("environment_failed", 3)["final_score"].is_null());
        assert_eq!(scene.call(&["resume", "run", "--json"]).completed("finished")["final_score"], 3.0);
    }
}

#[test]
fn a_dropped_connection_is_not_blamed_on_a_root_agent() {
    let (scene, engine) = (Scene::new(), EngineProxy::remote());
    fs::remove_dir_all(scene.path("task")).unwrap();
    scene
        .write("task/task.toml", &format!("[environment]\ndocker_image = '{BASE_IMAGE}'\nnetwork_mode = 'no-network'"));
    scene.write("task/instruction.md", "Wait.");
    scene.write("task/tests/test.sh", "echo 0 > /logs/verifier/reward.txt");
    let mut running = engine.start(scene.run(&["--grant", "root", "--command", "echo begun; sleep 600"]));
    running.until("the agent works", || fs::read_to_string(scene.path("run/agent.log")).is_ok_and(|it| !it.is_empty()));
    engine.cut("", false);
    assert!(running.finish().ended("environment_failed", 3)["final_score"].is_null());
}

#[test]
fn a_sweep_moves_the_trials_of_a_lost_engine_and_counts_each_once() {
    let (scene, engines) = (Scene::new(), [EngineProxy::remote(), EngineProxy::remote()]);
    let line = "echo 2 > solution.txt; [ -e begun ] && exit; touch begun; until [ -e /tmp/go ]; do sleep 0.05; done";
    scene.write(
        "sweep.yaml",
        &json!({"tasks": ["task"], "agents": [{"name": "a", "command": line}], "repeats": 2}).to_string(),
    );
    let named = engines.each_ref().map(|engine| format!("--engine={}=1", engine.address));
    let flags = ["sweep", "sweep.yaml", "--out", "out", "--retries", "0", "--workspace", "copy", &named[0], &named[1]];
    let mut running = Running::start(scene.sandbox(&flags));
    let begun = || glob::glob(&scene.path("out/**/workspace/begun").to_string_lossy()).unwrap().count();
    running.until("both trials work", || begun() == 2);
    let pid = running.pid();
    engines[0].cut("", true);
    running.until("its containers are gone", || containers_of(pid).len() == 2);
    for container in containers_of(pid) {
        if !docker(&["inspect", "-f", "{{range .Mounts}}{{.Destination}}{{end}}", &container]).contains("busy") {
            docker(&["exec", &container, "touch", "/tmp/go"]);
        }
    }
    assert_says(&running.finish().exited(0).stderr, &[&engines[0].address, "its trials go to the others"]);
    for repeat in [1, 2].map(|repeat| format!("out/task/a/{repeat}")) {
        assert_eq!(scene.json(&format!("{repeat}/run_summary.json"))["final_score"], 2.0);
        assert_eq!(scene.events_in(&repeat, "confirmed").len(), 1);
    }
    assert_eq!(containers_of(pid), [""; 0]);
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn the_timing_lock_is_that_of_the_engines_machine() {
    let (scene, engine) = (Scene::new(), EngineProxy::remote());
    let mut running = engine.start(scene.run(&[&COPY[..], &["--command", "sleep 600"]].concat()));
    running.until("the agent works", || !scene.events("segment_started").is_empty());
    let [wanted, busy] =
        ["wanted", "busy"].map(|it| File::open(scene.path(&format!("home/sandbox-{it}.lock"))).unwrap());
    assert!(matches!(busy.try_lock(), Err(TryLockError::WouldBlock)));
    wanted.lock().unwrap();
    running.until("the machine is free", || busy.try_lock().is_ok());
    assert_eq!((scene.events("paused").len(), scene.events("unpaused").len()), (1, 0));
    drop((wanted, busy));
    running.until("the agent goes on", || !scene.events("unpaused").is_empty());

    scene.write("timed/seed.txt", "1");
    scene.write("timed/evaluator.py", &scene.read("task/evaluator.py"));
    let timed =
        json!({"description": "-", "solution": "seed.txt", "scorer": {"python": "evaluator.py", "timed": true}});
    scene.write("timed/task.yaml", &timed.to_string());
    engine.start(scene.sandbox(&["score", "timed", "--image", BASE_IMAGE])).finish().exited(0);
    assert!(scene.events("paused").len() >= 2);
}
