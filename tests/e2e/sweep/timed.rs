//! Timed tasks are confirmed alone.

use std::io::Write;

use serde_json::json;

use crate::support::{Running, Scene};

/// An evaluator that, when confirming, adds noise that it asks the test for.
const EVALUATOR: &str = r#"
import os, socket
def evaluate(path):
    noise = 0
    if os.environ["SANDBOX_CONFIRMING"] == "1":
        with socket.create_connection(("localhost", PORT)) as test:
            noise = float(test.makefile().read())
    return {"combined_score": float(open(path).read()) + noise, "valid": noise >= 0}
"#;

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_timed_task_gets_the_median_of_five_runs_while_another_runners_agent_is_paused() {
    let (timed, other) = (Scene::new(), Scene::new());
    let line = "until [ -e go ]; do echo >> beats; sleep 0.05; done; echo 2 > solution.txt";
    let mut command = other.run(&["--command", line]);
    command.env("SANDBOX_LOCK_DIR", timed.path("home"));
    let mut neighbour = Running::start(command);
    neighbour.until("its agent", || other.path("run/workspace/beats").exists());

    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let port = server.local_addr().unwrap().port().to_string();
    timed.write("task/evaluator.py", &EVALUATOR.replace("PORT", &port));
    timed.task(json!({"scorer": {"timed": true}}));
    let mut run = timed.start_command("echo 100 > solution.txt", &["--allow-host", &format!("localhost:{port}")]);
    let mut beats = Vec::new();
    // The runs alternate between the seed and the solution. Negative noise makes a run invalid.
    for noise in [0, 9, 0, -1, 1, 4, 0, 2, 0, 3] {
        run.until("a run", || {
            server.accept().is_ok_and(|(mut client, _)| {
                beats.push(other.read("run/workspace/beats").len());
                write!(client, "{noise}").is_ok()
            })
        });
    }
    let summary = run.finish().completed("finished");
    assert_eq!((&summary["final_score"], &summary["flags"]), (&json!(103.0), &json!(["allowed_hosts"])));
    let timings = &timed.events("timed")[0];
    assert_eq!(timings["scores"], json!([109.0, null, 104.0, 102.0, 103.0]));
    assert_eq!(timings["seed_scores"], json!([1.0, 1.0, 2.0, 1.0, 1.0]));
    assert_eq!(beats, [beats[0]; 10]);

    other.write("run/workspace/go", "");
    assert_eq!(neighbour.finish().completed("finished")["final_score"], 2.0);
    assert_eq!(other.events("paused")[0]["agent_seconds"], other.events("unpaused")[0]["agent_seconds"]);
}
