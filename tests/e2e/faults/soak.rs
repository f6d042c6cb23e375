//! Trials that are struck at random moments, and then resumed.
//!
//! `SOAK_TRIALS`, `SOAK_SEED` and `SOAK_JOBS` size the run. Trial N has the seed `SOAK_SEED` + N, which fixes its agent
//! and its faults, though not the machine's timing.

use std::fs;
use std::io::Write;
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use super::disk::{fill, shared_disk};
use super::{eventually, send, show};
use crate::support::{Running, Scene, bash, containers_of, done};

/// Raises the solution to 4, from wherever it stands, and notes each verdict that it is given.
const CLIMB: &str = r#"for n in 2 3 4; do grep -qsx $n acknowledged && continue; echo $n > solution.txt;
    until ./run_eval.sh | grep -q '"valid": *true'; do sleep 0.2; done; echo $n >> acknowledged; done"#;

/// How a command ends once it has climbed, and the stop reason that this must give.
const ENDINGS: [(&str, &str); 7] = [
    ("true", "finished"),
    ("sleep 600 & true", "finished"),
    ("exit 3", "crashed"),
    ("kill -9 -1; kill -9 $$", "crashed"),
    ("exec python3 -c 'b\"x\" * 2**30'", "out_of_memory"),
    ("yes > /dev/null & ./run_eval.sh; kill -9 $$", "crashed"),
    ("exec 3> big; rm big; head -c 12M /dev/zero >&3; sleep 600", "disk_limit"),
];

#[derive(Debug, Clone, Copy, PartialEq)]
enum Fault {
    Kill,
    KillAndTear,
    Interrupt,
    InterruptTwice,
    RemoveContainer,
    Suspend,
    PauseContainer,
    FillDisk,
    DeleteCheckpoints,
}

const FAULTS: [Fault; 9] = [
    Fault::Kill,
    Fault::KillAndTear,
    Fault::Interrupt,
    Fault::InterruptTwice,
    Fault::RemoveContainer,
    Fault::Suspend,
    Fault::PauseContainer,
    Fault::FillDisk,
    Fault::DeleteCheckpoints,
];

#[test]
fn struck_trials_lose_nothing_and_claim_nothing() {
    let variable = |name, usual| std::env::var(name).map_or(usual, |value| value.parse::<u64>().expect(name));
    let (trials, first) = (variable("SOAK_TRIALS", 6), variable("SOAK_SEED", 0));
    let (next, unfinished, failed, began) =
        (AtomicU64::new(0), AtomicU64::new(0), Mutex::new(Vec::new()), Instant::now());
    std::thread::scope(|scope| {
        for _ in 0..variable("SOAK_JOBS", 3) {
            scope.spawn(|| {
                let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                for seed in numbers.take_while(|number| *number < trials).map(|number| first + number) {
                    match std::panic::catch_unwind(|| trial(seed)) {
                        Ok(cuts) => drop(unfinished.fetch_add(cuts, Ordering::Relaxed)),
                        Err(_) => failed.lock().unwrap().push(seed),
                    }
                }
            });
        }
    });
    let (failed, unfinished) = (failed.into_inner().unwrap(), unfinished.into_inner());
    println!("{trials} trials, cut short {unfinished} times, {} failed, in {:.0?}", failed.len(), began.elapsed());
    assert!(failed.is_empty(), "repeat one with SOAK_TRIALS=1 and SOAK_SEED from {failed:?}");
    assert!(unfinished > 0 || trials < 6, "no fault struck");
}

/// Gives how often it was cut short.
fn trial(seed: u64) -> u64 {
    let (scene, mut random) = (Scene::new(), StdRng::seed_from_u64(seed));
    let is_cli = seed.is_multiple_of(10);
    let (ending, stop_reason) = if is_cli { ENDINGS[0] } else { *ENDINGS.choose(&mut random).unwrap() };
    let line = format!("{CLIMB}; {ending}");
    let mut faults: Vec<Fault> =
        (0..random.random_range(1..=2)).map(|_| *FAULTS.choose(&mut random).unwrap()).collect();
    scene.task(json!({"environment": {"disk": "8m"}}));
    let _disk = faults.contains(&Fault::FillDisk).then(|| shared_disk(&scene));
    let stall = json!({"text": "Late.", "delay": 1000});
    let firewall = json!({"status": 403, "headers": {"cf-mitigated": "challenge"}, "body": "<html></html>"});
    let vendor_fault = if seed.is_multiple_of(20) { firewall } else { stall };
    // Each fault may cost the script one step.
    let steps = json!({"steps": [vendor_fault, bash(CLIMB), bash(CLIMB), bash(CLIMB), done()]});
    scene.write("script.json", &steps.to_string());
    let flags = if is_cli {
        vec!["--script", "script.json", "--silence-timeout", "30s"]
    } else {
        vec!["--command", &line, "--memory", "128m"]
    };

    let (mut story, mut pids, mut cuts) = (format!("seed {seed}"), Vec::new(), 0);
    let summary = loop {
        let before = whole_lines(&scene);
        if before.is_empty() {
            // Killed before its first event, so there is no trial.
            let _ = fs::remove_dir_all(scene.path("run/."));
        }
        let command = if before.is_empty() { scene.run(&flags) } else { scene.sandbox(&["resume", "run", "--json"]) };
        let mut running = Running::start(command);
        pids.push(running.pid());
        let fault = faults.pop();
        if let Some(fault) = fault {
            let events = before.lines().count() + random.random_range(0..if is_cli { 30 } else { 18 });
            running.until("the moment", || {
                let log = whole_lines(&scene);
                log.lines().count() >= events
                    || log.get(before.len()..).is_some_and(|new| new.contains(r#""event":"ended""#))
            });
            std::thread::sleep(Duration::from_millis(random.random_range(0..150)));
            story += &format!(", {fault:?} after {events} events");
            strike(fault, &scene, &running);
        }
        let finished = running.finish();
        let _ = fs::remove_file(scene.path("disk/other"));
        if fault == Some(Fault::DeleteCheckpoints) && scene.path("deleted").exists() {
            let summary = show(&scene);
            // Only a trial that had ended before the deletion may have a result.
            assert!(summary["status"] == "environment_failed" || scene.read("deleted") == "late", "{story}: {summary}");
            assert_eq!(summary["final_score"].is_number(), summary["status"] == "completed", "{story}");
            eventually("the containers to go", || pids.iter().all(|pid| containers_of(*pid).is_empty()));
            println!("{story}: {}", summary["status"]);
            return cuts + 1;
        }
        let log = whole_lines(&scene);
        let context = format!("{story}\n{}\n{log}", finished.stderr);
        assert!(log.starts_with(&before), "events were lost: {context}");
        if log == before && fault.is_some() {
            // Struck before it had taken the trial up.
            continue;
        }
        let summary = show(&scene);
        check(&scene, &summary, &context);
        if summary["status"] == "completed" {
            assert!(summary["final_score"] == 4.0 && summary["stop_reason"] == stop_reason, "{context}");
            break summary;
        }
        let expected: &[&str] = match fault {
            Some(Fault::Kill | Fault::KillAndTear | Fault::Interrupt | Fault::InterruptTwice) => &["interrupted"],
            Some(Fault::RemoveContainer) => &["environment_failed"],
            // A disk that stays full may have no room even for the trial's end.
            Some(Fault::FillDisk) => &["environment_failed", "interrupted"],
            Some(Fault::Suspend | Fault::PauseContainer | Fault::DeleteCheckpoints) | None => &[],
        };
        assert!(expected.iter().any(|status| summary["status"] == *status), "{context}");
        cuts += 1;
        if let Some(Fault::KillAndTear) = fault {
            let mut log = fs::File::options().append(true).open(scene.path("run/events.jsonl")).unwrap();
            log.write_all(br#"{"time":"20"#).unwrap();
        }
    };
    assert_eq!(scene.read("run/best.txt"), "4\n", "{story}");
    eventually(&format!("the containers to go: {story}"), || pids.iter().all(|pid| containers_of(*pid).is_empty()));
    println!("{story}: {}", summary["stop_reason"]);
    cuts
}

fn strike(fault: Fault, scene: &Scene, running: &Running) {
    // `until` reaps a runner that has ended, and its pid may then be another's.
    let status = fs::read_to_string(format!("/proc/{}/status", running.pid())).unwrap_or_default();
    if !status.contains(&format!("PPid:\t{}\n", std::process::id())) {
        return;
    }
    // A container may be going by itself, which the client calls an error.
    let client = |arguments: &[&str]| Command::new("docker").args(arguments).output().unwrap();
    match fault {
        Fault::Kill | Fault::KillAndTear => send(running, Signal::SIGKILL),
        Fault::Interrupt => send(running, Signal::SIGTERM),
        Fault::InterruptTwice => [Signal::SIGINT, Signal::SIGTERM].into_iter().for_each(|signal| send(running, signal)),
        Fault::Suspend => {
            send(running, Signal::SIGSTOP);
            std::thread::sleep(Duration::from_secs(4));
            send(running, Signal::SIGCONT);
        }
        // The runner is stopped meanwhile, because a pause that meets a starting process can deadlock the engine.
        Fault::PauseContainer => {
            send(running, Signal::SIGSTOP);
            std::thread::sleep(Duration::from_millis(1500));
            let containers = containers_of(running.pid());
            let is_paused = |container: &String| {
                client(&["inspect", "-f", "{{.State.Paused}}", container]).stdout.starts_with(b"true")
            };
            // The janitor has paused them, and unpauses them when the runner continues. Stopping it leaves that to us.
            let paused: Vec<_> = containers.into_iter().filter(is_paused).collect();
            let janitors = children_of(running.pid());
            // A janitor ends once its containers have gone.
            let signal_janitors = |signal| {
                janitors.iter().for_each(|pid| assert!(matches!(kill(*pid, signal), Ok(()) | Err(nix::Error::ESRCH))))
            };
            signal_janitors(Signal::SIGSTOP);
            send(running, Signal::SIGCONT);
            std::thread::sleep(Duration::from_secs(2));
            paused.iter().for_each(|container| drop(client(&["unpause", container])));
            signal_janitors(Signal::SIGCONT);
        }
        Fault::FillDisk => fill(scene, "disk/other"),
        Fault::DeleteCheckpoints if !scene.events("scored").is_empty() => {
            fs::rename(scene.path("run/checkpoints"), scene.path("run/.gone")).unwrap();
            scene.write("deleted", if scene.events("confirmed").is_empty() { "in time" } else { "late" });
        }
        Fault::DeleteCheckpoints => {}
        Fault::RemoveContainer => {
            for container in containers_of(running.pid()) {
                client(&["rm", "--force", &container]);
            }
        }
    }
}

fn children_of(pid: u32) -> Vec<Pid> {
    let statuses = glob::glob("/proc/[0-9]*/status").unwrap().flatten().flat_map(fs::read_to_string);
    let children = statuses.filter(|status| status.contains(&format!("PPid:\t{pid}\n")));
    let pids = children.filter_map(|status| status.lines().find_map(|line| line.strip_prefix("Pid:\t")?.parse().ok()));
    pids.map(Pid::from_raw).collect()
}

/// What must hold whenever no runner is at work.
fn check(scene: &Scene, summary: &Value, context: &str) {
    let stored = fs::read(scene.path("run/run_summary.json")).ok().map(|bytes| serde_json::from_slice(&bytes).unwrap());
    for summary in stored.iter().chain([summary]) {
        assert_eq!(summary["final_score"].is_number(), summary["status"] == "completed", "{context}");
    }
    let scored = scene.events("scored");
    assert!(scored.iter().all(|event| event["verdict"]["valid"] == true), "a solution was blamed: {context}");
    for number in fs::read_to_string(scene.path("run/workspace/acknowledged")).unwrap_or_default().lines() {
        let score: f64 = number.parse().unwrap();
        let event = scored.iter().find(|event| event["verdict"]["combined_score"] == score);
        let checkpoint =
            event.unwrap_or_else(|| panic!("{number} was lost: {context}"))["checkpoint"].as_u64().unwrap();
        assert_eq!(scene.read(&format!("run/checkpoints/{checkpoint:04}/solution.txt")).trim(), number, "{context}");
        assert_eq!(scene.json(&format!("run/checkpoints/{checkpoint:04}/verdict.json"))["combined_score"], score);
    }
}

fn whole_lines(scene: &Scene) -> String {
    let bytes = fs::read(scene.path("run/events.jsonl")).unwrap_or_default();
    let end = bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
    String::from_utf8_lossy(&bytes[..end]).into_owned()
}
