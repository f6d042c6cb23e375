//! The agent gets its time, no more and no less, while its container is paused or its runner is suspended.

use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::json;

use super::{eventually, halfway, is_paused, release, resume, send, until_waiting};
use crate::support::{Running, Scene, assert_says, containers_of, docker, with_growing_limit};

/// Makes the solution 8 at a time that the test chooses.
const WAITS_TO_IMPROVE: &str =
    "touch waiting; until [ -e go ]; do sleep 0.05; done; echo 8 > solution.txt; touch saved";

/// Waits until no process is being started in the trial's container, since a pause can then deadlock the engine.
fn quiet_container(running: &Running) -> String {
    let container = containers_of(running.pid()).remove(0);
    eventually("the next scoring to be prewarmed", || docker(&["top", &container]).matches("python3").count() == 2);
    container
}

#[test]
fn a_container_that_is_paused_for_all_the_agents_time_spends_none_of_it() {
    with_growing_limit(4, |seconds| {
        let scene = Scene::new();
        let mut running = scene.start_command(WAITS_TO_IMPROVE, &["--timeout", &seconds.to_string()]);
        let has_ended = || !scene.events("segment_ended").is_empty();
        running.until("the agent to wait", || scene.path("run/workspace/waiting").exists() || has_ended());
        let container = quiet_container(&running);
        docker(&["pause", &container]);
        let began = scene.events("segment_started")[0]["time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
        let was_in_time = jiff::Timestamp::now().duration_since(began).as_secs_f64() < f64::from(seconds) / 2.0;
        std::thread::sleep(Duration::from_secs(u64::from(seconds) + 1));
        release(&scene);
        docker(&["unpause", &container]);
        let finished = running.finish();
        was_in_time.then(|| assert_eq!(finished.completed("finished")["final_score"], 8.0))
    });
}

#[test]
fn a_suspended_runner_has_its_agent_paused_until_it_continues() {
    let scene = Scene::new();
    let mut running = scene.start_command(WAITS_TO_IMPROVE, &[]);
    until_waiting(&scene, &mut running);
    let container = containers_of(running.pid()).remove(0);
    send(&running, Signal::SIGSTOP);
    eventually("the container to be paused", || is_paused(&container));
    release(&scene);
    std::thread::sleep(Duration::from_secs(1));
    assert_eq!(scene.read("run/workspace/solution.txt"), "1\n");
    send(&running, Signal::SIGCONT);
    assert_eq!(running.finish().completed("finished")["final_score"], 8.0);
}

#[test]
fn a_runner_that_is_killed_while_suspended_leaves_no_paused_container() {
    let scene = Scene::new();
    let running = halfway(&scene, &[]);
    let container = containers_of(running.pid()).remove(0);
    send(&running, Signal::SIGSTOP);
    eventually("the container to be paused", || is_paused(&container));
    send(&running, Signal::SIGKILL);
    let pid = running.finish().pid;
    eventually("the container to go", || containers_of(pid).is_empty());
}

/// Local processes cannot be paused, so they show what happens wherever pausing fails.
#[test]
fn work_that_was_done_past_the_time_limit_while_the_runner_was_suspended_never_counts() {
    with_growing_limit(4, |seconds| {
        let scene = Scene::new();
        scene.task(json!({"environment": null}));
        let mut running = scene.start_command(WAITS_TO_IMPROVE, &["--local", "--timeout", &seconds.to_string()]);
        let has_ended = || !scene.events("segment_ended").is_empty();
        running.until("the agent to wait", || scene.path("run/workspace/waiting").exists() || has_ended());
        if has_ended() {
            return None;
        }
        send(&running, Signal::SIGSTOP);
        std::thread::sleep(Duration::from_secs(u64::from(seconds) + 1));
        release(&scene);
        eventually("the agent to save", || scene.path("run/workspace/saved").exists());
        send(&running, Signal::SIGCONT);
        let summary = running.finish().ended("environment_failed", 3);
        assert_says(summary["error"].as_str().unwrap(), &["the runner was suspended", "start a new run"]);
        assert_says(&resume(&scene, &["--grant", "local"]).exited(2).stderr, &["cannot be resumed"]);
        Some(())
    });
}
