//! A sweep that is killed twice. `make sweep-soak` runs it at full size.

use serde_json::json;

use super::{command, count_events, summary, write_sweep};
use crate::faults::eventually;
use crate::support::{Running, Scene, containers_of};

fn setting(name: &str, usual: usize) -> usize {
    std::env::var(name).map_or(usual, |value| value.parse().unwrap())
}

/// Returns the peak resident size of a running process, in kB.
fn peak_memory(pid: u32) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse().ok())
}

#[test]
fn a_sweep_that_is_killed_twice_ends_with_every_trial_completed_once() {
    let (scene, trials, jobs) = (Scene::new(), setting("SWEEP_TRIALS", 9), setting("SWEEP_JOBS", 3).to_string());
    write_sweep(&scene, json!({"repeats": trials}));
    let (began, mut peak) = (std::time::Instant::now(), 0);
    for (round, goal) in [trials / 3, trials * 2 / 3, trials].into_iter().enumerate() {
        let mut running = Running::start(command(&scene, &["--jobs", &jobs]));
        let pid = running.pid();
        for repeat in 1..=goal {
            running.until("a trial", || {
                peak = peak.max(peak_memory(pid).unwrap_or(0));
                count_events(&scene, &format!("task/two/{repeat}"), "confirmed") > 0
            });
        }
        if round == 2 {
            assert_eq!(running.finish().exited(0).json()["completed"], trials);
        } else {
            drop(running);
        }
        eventually("its containers to go", || containers_of(pid).is_empty());
    }
    assert_eq!(scene.path("out/task/two").read_dir().unwrap().count(), trials);
    for path in (1..=trials).map(|repeat| format!("task/two/{repeat}")) {
        assert_eq!(summary(&scene, &path)["final_score"], 2.0, "{path}");
        assert_eq!(count_events(&scene, &path, "confirmed"), 1, "{path}");
    }
    println!("{trials} trials at --jobs {jobs} in {:.0?}; the runner's peak was {peak} kB", began.elapsed());
}
