//! `sandbox resume`.

use std::fs;

use nix::sys::signal::Signal;
use serde_json::json;

use super::{assert_resumes, halfway, release, resume, send, show, until_waiting};
use crate::support::{Scene, bash, with_growing_limit};

fn interrupted() -> Scene {
    let scene = Scene::new();
    let running = halfway(&scene, &[]);
    send(&running, Signal::SIGINT);
    running.finish().ended("interrupted", 130);
    scene
}

#[test]
fn the_cli_goes_on_in_its_conversation_with_the_turns_that_are_left() {
    let scene = Scene::new();
    let steps = json!([
        bash("echo 5 > solution.txt # alpha"),
        bash("touch waiting; sleep 600"),
        bash("echo 7 > solution.txt # omega"),
        bash("echo 9 > solution.txt"),
    ]);
    let mut running = scene.start_script(steps, &["--turns", "3", "--max-turns", "3"]);
    until_waiting(&scene, &mut running);
    send(&running, Signal::SIGINT);
    let before = running.finish().ended("interrupted", 130);
    assert_eq!(before["actual_turns"], 2);

    let after = resume(&scene, &[]).completed("turn_limit");
    assert!(after["actual_turns"] == 3 && after["final_score"] == 7.0, "{after}");
    assert!(before["session_id"].is_string() && after["session_id"] == before["session_id"]);
    let session = after["native_session_files"][0].as_str().unwrap();
    for file in ["agent.log", "progress.log", "trace_steps.txt", "trajectory.json", session] {
        let text = scene.read(&format!("run/{file}"));
        assert!(text.contains("alpha") && text.contains("omega"), "{file}: {text}");
    }
}

#[test]
fn time_that_a_silent_agent_spent_before_a_kill_stays_spent() {
    let scene = with_growing_limit(8, |seconds| {
        let scene = Scene::new();
        let mut running = scene.start_command("sleep 600", &["--timeout", &format!("{seconds}s")]);
        running.until("time to be on record", || scene.events("clock").len() >= 2);
        // Dropping the runner kills it.
        drop(running);
        let has_time_left = show(&scene)["agent_seconds"].as_f64().unwrap() < f64::from(seconds);
        has_time_left.then_some(scene)
    });
    let spent = show(&scene)["agent_seconds"].as_f64().unwrap();
    assert!(spent >= 2.0, "{spent}");
    resume(&scene, &[]).completed("time_limit");
    assert!(scene.events("segment_started")[1]["agent_seconds"].as_f64().unwrap() >= spent);
}

#[test]
fn a_changed_task_is_refused_and_a_moved_one_is_taken() {
    let scene = interrupted();
    let log = scene.read("run/events.jsonl");
    scene.write("task/seed.txt", "2\n");
    let refusal = resume(&scene, &[]);
    assert!(refusal.exited(2).stderr.contains("changed"), "{}", refusal.stderr);
    scene.write("task/seed.txt", "1\n");
    fs::create_dir(scene.path("elsewhere")).unwrap();
    fs::rename(scene.path("task"), scene.path("elsewhere/task")).unwrap();
    let refusal = resume(&scene, &[]);
    assert!(refusal.exited(2).stderr.contains("--task"), "{}", refusal.stderr);
    assert_eq!(scene.read("run/events.jsonl"), log);
    assert_eq!(resume(&scene, &["--task", "elsewhere/task"]).completed("finished")["final_score"], 7.0);
}

#[test]
fn a_held_directory_is_refused_and_a_completed_one_is_left_as_it_is() {
    let scene = Scene::new();
    let running = halfway(&scene, &[]);
    assert!(resume(&scene, &[]).exited(2).stderr.contains("another process holds"));
    release(&scene);
    let summary = running.finish().completed("finished");
    let log = scene.read("run/events.jsonl");
    assert_eq!(resume(&scene, &[]).completed("finished"), summary);
    assert_eq!(scene.read("run/events.jsonl"), log);
}

#[test]
fn a_torn_last_line_is_dropped_and_the_log_covers_both_segments() {
    let scene = interrupted();
    let log = scene.read("run/events.jsonl");
    scene.write("run/events.jsonl", &log[..log.len() - 20]);
    assert_eq!(show(&scene)["status"], "interrupted");
    assert_resumes(&scene);
    for line in scene.read("run/events.jsonl").lines() {
        serde_json::from_str::<serde_json::Value>(line).unwrap();
    }
    let printed = scene.read("run/agent.log");
    assert!(printed.contains("first part") && printed.contains("second part"), "{printed}");
}
