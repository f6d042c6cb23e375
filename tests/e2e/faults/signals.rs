//! Signals to the runner.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use super::{
    STALLS_THE_SCORER, assert_resumes, eventually, halfway, release, resume, send, show, stall_on_nine, until_waiting,
};
use crate::support::{Scene, containers_of};

#[test]
fn the_first_signal_stops_the_agent_gently_and_scores_its_last_version() {
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let scene = Scene::new();
        let line = "trap 'echo 8 > solution.txt; exit' TERM; touch waiting; sleep 600 & wait";
        let mut running = scene.start_command(line, &[]);
        until_waiting(&scene, &mut running);
        send(&running, signal);
        assert_eq!(running.finish().ended("interrupted", 130)["best_score"], 8.0);
        assert_eq!(scene.read("run/best.txt"), "8\n");
    }
}

#[test]
fn the_second_signal_leaves_a_slow_scoring_to_the_resumption() {
    let scene = Scene::new();
    stall_on_nine(&scene);
    let mut running = scene.start_command(STALLS_THE_SCORER, &[]);
    until_waiting(&scene, &mut running);
    send(&running, Signal::SIGINT);
    running.until("the agent to be stopped", || !scene.events("segment_ended").is_empty());
    send(&running, Signal::SIGTERM);
    assert_eq!(running.finish().ended("interrupted", 130)["best_score"], 1.0);
    assert_eq!(resume(&scene, &[]).completed("finished")["final_score"], 9.0);
}

#[test]
fn a_suspended_runner_stops_the_clock() {
    let scene = Scene::new();
    let running = halfway(&scene, &[]);
    send(&running, Signal::SIGSTOP);
    eventually("every thread to stop", || {
        let statuses = glob::glob(&format!("/proc/{}/task/*/status", running.pid())).unwrap().flatten();
        statuses.flat_map(std::fs::read_to_string).all(|status| status.contains("State:\tT"))
    });
    let container = containers_of(running.pid()).remove(0);
    eventually("the container to be paused", || super::is_paused(&container));
    let stopped = Instant::now();
    std::thread::sleep(Duration::from_secs(4));
    let suspended = stopped.elapsed();
    send(&running, Signal::SIGCONT);
    release(&scene);
    let summary = running.finish().completed("finished");
    let time = |kind| scene.events(kind)[0]["time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    let segment = time("segment_ended").duration_since(time("segment_started")).as_secs_f64();
    // The guest finds the start of a freeze to within a quarter of a second.
    let uncounted = segment - summary["agent_seconds"].as_f64().unwrap();
    assert!(uncounted > suspended.as_secs_f64() - 0.25, "{uncounted} s of {suspended:?}");
}

#[test]
fn a_killed_runner_leaves_no_container_and_reads_as_interrupted() {
    let scene = Scene::new();
    let running = halfway(&scene, &[]);
    assert_eq!(show(&scene)["status"], "running");
    assert_eq!(containers_of(running.pid()).len(), 1);
    send(&running, Signal::SIGKILL);
    let pid = running.finish().pid;
    eventually("the container to go", || containers_of(pid).is_empty());
    let summary = show(&scene);
    assert!(summary["status"] == "interrupted" && summary["final_score"].is_null(), "{summary}");
    assert_eq!(summary["best_score"], 5.0);
    assert_resumes(&scene);
}
