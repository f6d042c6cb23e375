//! Faults of the machine, signals and resumption, each brought about for real.

mod agent;
mod blame;
mod clock;
mod container;
mod disk;
pub mod engine;
mod output;
mod resume;
pub mod root;
mod signals;
mod soak;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::support::{Finished, Running, Scene, docker};

/// Has 5 scored and waits. Started again, or let go by [`release`], it leaves 7 and ends.
const TWO_PARTS: &str = "if [ ! -e waiting ]; then echo first part; echo 5 > solution.txt; ./run_eval.sh; \
    touch waiting; until [ -e go ]; do sleep 0.1; done; fi; echo second part; echo 7 > solution.txt";

/// A trial of [`TWO_PARTS`], between its parts.
fn halfway(scene: &Scene, flags: &[&str]) -> Running {
    let mut running = scene.start_command(TWO_PARTS, flags);
    until_waiting(scene, &mut running);
    running
}

#[track_caller]
fn until_waiting(scene: &Scene, running: &mut Running) {
    running.until("the agent to wait", || scene.path("run/workspace/waiting").exists());
}

fn release(scene: &Scene) {
    scene.write("run/workspace/go", "");
}

pub fn send(running: &Running, signal: Signal) {
    kill(Pid::from_raw(running.pid() as i32), signal).unwrap();
}

fn is_paused(container: &str) -> bool {
    docker(&["inspect", "--format", "{{.State.Paused}}", container]).trim() == "true"
}

fn resume(scene: &Scene, flags: &[&str]) -> Finished {
    scene.call(&[&["resume", "run", "--json"], flags].concat())
}

fn show(scene: &Scene) -> Value {
    scene.call(&["show", "run", "--json"]).exited(0).json()
}

/// The first part of [`TWO_PARTS`] is on record, and the trial can be finished.
#[track_caller]
fn assert_resumes(scene: &Scene) {
    assert_eq!(scene.read("run/checkpoints/0001/solution.txt"), "5\n");
    assert_eq!(scene.json("run/checkpoints/0001/verdict.json")["combined_score"], 5.0);
    assert_eq!(resume(scene, &[]).completed("finished")["final_score"], 7.0);
}

/// Makes the scorer stall, beside the agent only, on the solution 9. It shows as `/tmp/stalled` in the container.
fn stall_on_nine(scene: &Scene) {
    scene.write(
        "task/evaluator.py",
        "import os, time\n\
         def evaluate(path):\n    \
             score = float(open(path).read())\n    \
             if score == 9 and os.path.exists('/tmp/stall'):\n        \
                 open('/tmp/stalled', 'w').close()\n        \
                 time.sleep(600)\n    \
             return {'combined_score': score}\n",
    );
    scene.task(serde_json::json!({"scorer": {"timeout": "20m"}}));
}

/// Goes with [`stall_on_nine`].
const STALLS_THE_SCORER: &str = "[ -e waiting ] && exit; touch /tmp/stall; echo 9 > solution.txt; \
    until [ -e /tmp/stalled ]; do sleep 0.1; done; touch waiting; sleep 600";

/// Waits until `condition` holds, whether or not the runner is still there.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let began = std::time::Instant::now();
    while !condition() {
        assert!(began.elapsed().as_secs() < 600, "waited in vain for {what}");
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
}
