//! Trials that stop before their tests.

use nix::sys::signal::Signal;
use serde_json::json;

use super::compose::with_services;
use super::{scene, tests_of};
use crate::endings::limits::{FAR_RESET, spent};
use crate::faults::send;
use crate::support::{Scene, bash, containers_of, docker, done};

fn saved_image(scene: &Scene) -> String {
    scene.events("containers_saved")[0]["snapshots"]["main"]["image"].as_str().unwrap().to_owned()
}

#[test]
fn an_interrupt_keeps_the_containers_and_resume_goes_on_in_them() {
    let scene = with_services();
    scene.write("task/tests/test.sh", &tests_of("grep 42 answer"));
    let line = "[ -e /tmp/began ] && exec curl -so answer store/answer; touch /tmp/began; sleep 600";
    let mut running = scene.start_command(line, &[]);
    let pid = running.pid();
    running.until("the agent has begun", || {
        !scene.events("segment_started").is_empty()
            && containers_of(pid).iter().any(|id| docker(&["top", id]).lines().any(|line| line.ends_with(" sleep 600")))
    });
    send(&running, Signal::SIGINT);
    assert!(running.finish().ended("interrupted", 130)["final_score"].is_null() && containers_of(pid).is_empty());
    let image = saved_image(&scene);

    assert_eq!(scene.call(&["resume", "run", "--json"]).completed("finished")["final_score"], 1.0);
    assert!(!docker(&["images", "--no-trunc", "--format", "{{.ID}} {{.Repository}}:{{.Tag}}"]).contains(&image));
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_usage_limit_keeps_the_work_and_the_conversation() {
    let scene = scene("", "");
    let steps = json!([bash("echo 42 > /tmp/found"), spent(FAR_RESET), bash("cp /tmp/found answer"), done()]);
    scene.run_script(steps, &["--no-wait"]).ended("usage_limited", 75);
    let summary = scene.call(&["resume", "run", "--json"]).completed("finished");
    assert_eq!(summary["final_score"], 1.0);
}

#[test]
fn a_run_whose_container_is_gone_has_no_score_and_is_not_resumed() {
    let scene = scene("", "");
    let mut running = scene.start_command("sleep 600", &[]);
    running.until("the agent has started", || !scene.events("segment_started").is_empty());
    docker(&["kill", &containers_of(running.pid())[0]]);
    assert!(running.finish().ended("environment_failed", 3)["final_score"].is_null());
    assert!(scene.call(&["resume", "run"]).exited(2).stderr.contains("cannot be resumed"));
}
