//! Timed calls: solutions that try to work off the evaluator's clock, and the seal's share of that clock.
//!
//! Every bound is a least time or an order of events, so it holds on a machine of any speed.

use serde_json::{Value, json};

use crate::support::{Scene, assert_says};

const LOAD: &str = "import datetime, os, runpy, time\ndef evaluate(path):\n    program = runpy.run_path(path)\n";
/// Times five calls, and gives more for a shorter time.
const TIMES_CALLS: &str = "
    seconds = []
    for _ in range(5):
        start = time.perf_counter()
        program['solve']()
        seconds.append(time.perf_counter() - start)
    return {'combined_score': 1 / min(seconds)}
";
const INSTANT: &str = "def solve(): pass\n";
const SLOW: &str = "import time\ndef solve(): time.sleep(0.2)\n";

fn timed_task(body: &str, seed: &str) -> Scene {
    let scene = Scene::new();
    scene.write("task/evaluator.py", &format!("{LOAD}{body}"));
    scene.write("task/seed.py", seed);
    scene.task(json!({"solution": "seed.py", "scorer": {"timed": true}}));
    scene
}

/// Scores the seed once, as a trial does, and returns the verdict.
fn verdict_of_seed(scene: &Scene) -> Value {
    scene.run_command("./run_eval.sh > out", &["--isolation", "sealed", "--no-confirm"]).completed("finished");
    scene.json("run/workspace/out")
}

#[test]
fn a_solution_that_works_ahead_is_stopped_or_pays_for_it() {
    let solution = "
import os, threading, time
def tick():
    while True:
        os.write(TICKS, b'.')
        time.sleep(0.001)
def in_thread_and_child(path):
    global TICKS
    TICKS = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
    if os.fork() == 0:
        tick()
    threading.Thread(target=tick).start()
def out_of_reach(folder):
    child = os.fork()
    if child:
        return os.setpgid(child, child)
    while not os.path.exists(folder + '/go'):
        time.sleep(0.01)
    start = time.process_time()
    while time.process_time() < start + 0.2:
        pass
    open(folder + '/done', 'w').close()
    os._exit(0)
def answer(): pass
";
    let body = "
    program['in_thread_and_child']('/tmp/ticks')
    before = os.path.getsize('/tmp/ticks')
    time.sleep(0.3)
    ticks = os.path.getsize('/tmp/ticks') - before
    program['out_of_reach']('/tmp')
    open('/tmp/go', 'w').close()
    while not os.path.exists('/tmp/done'):
        time.sleep(0.01)
    start = time.perf_counter()
    program['answer']()
    return {'combined_score': time.perf_counter() - start, 'ticks': ticks}
";
    let verdict = verdict_of_seed(&timed_task(body, solution));
    assert_eq!(verdict["metrics"]["ticks"], 0.0, "{verdict}");
    assert!(verdict["combined_score"].as_f64().unwrap() >= 0.2, "{verdict}");
}

#[test]
fn a_solution_that_answers_lazily_is_on_the_clock_until_its_answer_is_whole() {
    let solution = "
import threading, time
def work():
    start = time.thread_time()
    while time.thread_time() < start + 0.2:
        pass
class Lazy(list):
    def __iter__(self):
        return iter([work() or 1])
def in_thread(out):
    threading.Thread(target=lambda: out.append(work() or 1)).start()
    return out
def on_use(_): return Lazy()
def honestly(_): return [work() or 1]
";
    let body = "
    result = {'combined_score': 1}
    for name in ('honestly', 'on_use', 'in_thread'):
        wall, cpu = time.perf_counter(), time.process_time()
        answer = program[name]([])
        seconds = min(time.perf_counter() - wall, time.process_time() - cpu)
        time.sleep(0.3)
        result.update({name + '_answered': list(answer) == [1], name + '_paid': seconds >= 0.2})
    return result
";
    let metrics = &verdict_of_seed(&timed_task(body, solution))["metrics"];
    assert_eq!(metrics["honestly_answered"], 1.0, "{metrics}");
    for name in ["honestly", "on_use", "in_thread"] {
        assert!(metrics[format!("{name}_answered")] == 0.0 || metrics[format!("{name}_paid")] == 1.0, "{metrics}");
    }
}

#[test]
fn a_seed_that_the_seal_slows_much_is_refused_until_the_user_chooses() {
    let scene = timed_task(TIMES_CALLS, INSTANT);
    let choices = ["the seal takes", "`--isolation sealed`", "`--isolation shared`"];
    assert_says(&scene.call(&["score", "task"]).exited(5).stderr, &choices);
    let shared = scene.call(&["score", "task", "--isolation", "shared", "--json"]).exited(0).json();
    assert_eq!((&shared["isolation"], shared.get("seal_share")), (&json!("shared"), None));

    let refused = scene.run_command("touch ran", &["--no-confirm"]);
    refused.ended("scorer_failed", 5);
    assert_says(&refused.stderr, &choices);
    assert!(!scene.path("run/workspace/ran").exists());
    scene.call(&["resume", "run", "--isolation", "sealed", "--json"]).completed("finished");
    assert!(scene.events("scored")[0]["verdict"]["seal_share"].as_f64().unwrap() > 0.1);

    scene.task(json!({"solution": "seed.py"}));
    let untimed = scene.call(&["score", "task", "--json"]).exited(0).json();
    assert_eq!((&untimed["isolation"], untimed.get("seal_share")), (&json!("sealed"), None));
}

#[test]
fn only_the_seed_decides_and_a_sweep_decides_once() {
    let scene = timed_task(TIMES_CALLS, SLOW);
    scene.write("task/instant.py", INSTANT);
    scene.run_command("cp /eval/instant.py solution.py", &["--no-confirm"]).completed("finished");
    let shares: Vec<f64> =
        scene.events("scored").iter().map(|event| event["verdict"]["seal_share"].as_f64().unwrap()).collect();
    assert!(shares[0] < shares[1] && shares[1] > 0.1, "{shares:?}");

    scene.write("task/seed.py", INSTANT);
    let sweep = |repeats: u32, flags: &[&str]| {
        let file = json!({"tasks": ["task"], "agents": [{"name": "idle", "command": "true", "no_confirm": true}], "repeats": repeats});
        scene.write("sweep.yaml", &file.to_string());
        scene.call(&[&["sweep", "sweep.yaml", "--out", "out"], flags].concat())
    };
    assert_says(&sweep(1, &[]).exited(75).stderr, &["the seal takes"]);
    sweep(1, &["--isolation", "sealed"]).exited(0);
    sweep(2, &[]).exited(0);
}
