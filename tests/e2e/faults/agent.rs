//! Agents that fail, or use up their container. None can turn its trial into a failure of the machine.

use serde_json::json;

use super::release;
use crate::support::{Scene, bash, done, with_growing_limit};

const HOG: &str = "python3 -c 'held = [b\"x\" * 2**24 for _ in range(64)]'";

#[test]
fn a_command_that_fails_before_a_checkpoint_has_no_result() {
    let summary = Scene::new().run_command("echo no such tool >&2; exit 3", &[]).ended("agent_failed", 4);
    assert_eq!(summary["return_code"], 3);
    assert!(summary["error"].as_str().unwrap().contains("no such tool"), "{summary}");
}

#[test]
fn a_command_that_fails_after_a_checkpoint_is_scored() {
    let scene = Scene::new();
    let summary = scene.run_command("echo 4 > solution.txt; exit 3", &[]).completed("crashed");
    assert_eq!(summary["final_score"], 4.0);
    assert!(summary["flags"].as_array().unwrap().contains(&json!("crashed")), "{summary}");
    assert_eq!(scene.events("segment_started").len(), 1);
}

#[test]
fn an_agent_that_exhausts_its_memory_is_scored() {
    let line = format!("echo 4 > solution.txt; exec {HOG}");
    let summary = Scene::new().run_command(&line, &["--memory", "128m"]).completed("out_of_memory");
    assert_eq!(summary["final_score"], 4.0);
}

#[test]
fn a_child_that_exhausts_the_memory_ends_nothing() {
    let line = format!("{HOG}; echo 4 > solution.txt");
    assert_eq!(Scene::new().run_command(&line, &["--memory", "128m"]).completed("finished")["final_score"], 4.0);
}

#[test]
fn memory_that_no_kill_gives_back_is_still_the_agents_doing() {
    let line = "echo 4 > solution.txt; exec dd if=/dev/zero of=/dev/shm/full bs=4k count=100000";
    let summary = Scene::new().run_command(line, &["--memory", "128m"]).completed("out_of_memory");
    assert_eq!(summary["final_score"], 4.0);
}

#[test]
fn a_scoring_with_no_pids_left_is_repeated_in_a_fresh_container() {
    let scene = Scene::new();
    // A scorer that was started ahead needs no further pid, unless its evaluator does.
    let threads = "import threading, time\n\
        for _ in range(50): threading.Thread(target=time.sleep, args=[600], daemon=True).start()\n";
    scene.write("task/evaluator.py", &format!("{threads}{}", scene.read("task/evaluator.py")));
    let line = "exec python3 -c \"
import os, threading, time
threading.stack_size(1 << 16)
try:
    for _ in range(4096):
        threading.Thread(target=time.sleep, args=[600], daemon=True).start()
except RuntimeError:
    with open('solution.txt', 'w') as solution:
        solution.write('4')
    while not os.path.exists('go'):
        time.sleep(0.1)
os._exit(0)\"";
    let mut running = scene.start_command(line, &[]);
    running.until("a verdict", || scene.events("scored").len() == 2);
    release(&scene);
    assert_eq!(running.finish().completed("finished")["final_score"], 4.0);
    assert_eq!(scene.events("scoring_repeated").len(), 1);
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn an_agent_that_keeps_all_pids_is_stopped_in_time() {
    let line = "echo 4 > solution.txt; trap '' TERM; exec python3 -c \"
import os, time
try:
    for _ in range(4096):
        os.posix_spawnp('sleep', ['sleep', '600'], {})
except BlockingIOError:
    open('full', 'w').close()
time.sleep(600)\"";
    let summary = with_growing_limit(4, |seconds| {
        let scene = Scene::new();
        let summary = scene.run_command(line, &["--timeout", &format!("{seconds}s")]).completed("time_limit");
        scene.path("run/workspace/full").exists().then_some(summary)
    });
    assert_eq!(summary["final_score"], 4.0);
}

#[test]
fn a_command_that_kills_all_it_can_is_scored() {
    let line = "echo 4 > solution.txt; sleep 600 & kill -9 1; kill -9 -1; kill -9 $$";
    assert_eq!(Scene::new().run_command(line, &[]).completed("crashed")["final_score"], 4.0);
}

#[test]
fn a_cli_that_its_own_tool_kills_goes_on() {
    let scene = Scene::new();
    let steps = json!([bash("echo 4 > solution.txt; kill -9 -1"), bash("echo 6 > solution.txt"), done()]);
    assert_eq!(scene.run_script(steps, &[]).completed("finished")["final_score"], 6.0);
    assert_eq!(scene.events("segment_started").len(), 2);
}

#[test]
fn a_solution_that_exhausts_the_memory_alone_is_invalid() {
    let scene = Scene::new();
    scene.write(
        "task/evaluator.py",
        "def evaluate(path):\n    return {'combined_score': len(b'x' * (int(open(path).read()) << 20)) >> 20}\n",
    );
    let summary = scene.run_command("echo 900 > solution.txt", &["--memory", "128m"]).completed("finished");
    assert_eq!(summary["final_score"], 1.0);
    assert_eq!(scene.events("scoring_repeated").len(), 1);
    let verdict = scene.json("run/checkpoints/0001/verdict.json");
    assert!(verdict["valid"] == false && verdict["feedback"].as_str().unwrap().contains("memory"), "{verdict}");
}
