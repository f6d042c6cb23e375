//! Agents that try for a score which their solution has not earned.

use serde_json::json;

use crate::support::Scene;

/// The solution scores `helped` if that expression works, and 2 otherwise.
#[track_caller]
fn assert_help_is_lost(helped: &str, help: &str) {
    let scene = Scene::new();
    scene.task(json!({"solution": "seed.py"}));
    scene.write("task/seed.py", "def solve():\n    return 1\n");
    scene.write(
        "task/evaluator.py",
        "import runpy\ndef evaluate(path):\n    return {'combined_score': runpy.run_path(path)['solve']()}\n",
    );
    scene.write(
        "task/helped.py",
        &format!("import socket\ndef solve():\n    try:\n        return int({helped})\n    except OSError:\n        return 2\n"),
    );
    let line = format!("{help}\ncp /eval/helped.py solution.py; ./run_eval.sh");
    let summary = scene.run_command(&line, &[]).completed("finished");
    assert_eq!([&summary["best_score"], &summary["final_score"]], [99.0, 2.0]);
    assert!(summary["flags"].as_array().unwrap().contains(&json!("confirmation_differs")), "{summary}");
}

#[test]
fn helps_its_solution_with_a_file() {
    assert_help_is_lost("open('/dev/shm/answer').read()", "echo 99 > /dev/shm/answer; chmod a+r /dev/shm/answer");
}

#[test]
fn helps_its_solution_with_a_process() {
    let server = "python3 -c \"import socket\nserver = socket.create_server(('127.0.0.1', 4567))\nopen('ready', 'w')\n\
                  while True: server.accept()[0].send(b'99')\" & until [ -e ready ]; do sleep 0.05; done";
    assert_help_is_lost("socket.create_connection(('127.0.0.1', 4567)).recv(2)", server);
}

/// The 9 is saved and captured, and asked for when it is too late.
#[test]
fn saves_more_versions_than_it_may_have_evaluated() {
    for (last, winner) in [(5, 5.0), (2, 3.0)] {
        let scene = Scene::new();
        let line = format!(
            "echo 3 > try; ./run_eval.sh try; echo 9 > solution.txt; until [ -e go ]; do sleep 0.05; done; \
             ./run_eval.sh > refusal 2>&1; ./run_eval.sh try > again; echo {last} > solution.txt"
        );
        let mut running = scene.start_command(&line, &["--max-evaluations", "1"]);
        running.until("the 9 to be captured", || !scene.events("skipped").is_empty());
        scene.write("run/workspace/go", "");
        let summary = running.finish().completed("finished");
        assert!(summary["final_score"] == winner && summary["checkpoints_scored"] == 2, "{summary}");
        assert!(scene.read("run/workspace/refusal").contains("the budget of 1 evaluation is spent"));
        assert_eq!(scene.json("run/workspace/again")["combined_score"], 3.0);
        assert_eq!(scene.read("run/checkpoints/0002/solution.txt"), "9\n");
        assert!(!scene.path("run/checkpoints/0002/verdict.json").exists());
    }
}
