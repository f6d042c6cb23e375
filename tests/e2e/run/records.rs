//! The run directory.

use serde_json::json;

use crate::support::{BASE_IMAGE, Running, Scene, assert_fields, assert_says, bash, done};

#[test]
fn five_versions_give_five_checkpoints_and_the_best_wins() {
    let scene = Scene::new();
    // The agent never asks for a scoring, so only the host's polling finds these.
    let agent = "for n in 2 3 9 4 0.5; do echo $n > solution.txt; until [ -e seen-$n ]; do sleep 0.05; done; done";
    let mut run = scene.start_command(agent, &[]);
    for (index, version) in ["2", "3", "9", "4", "0.5"].into_iter().enumerate() {
        run.until("a checkpoint", || scene.path(&format!("run/checkpoints/{:04}/verdict.json", index + 1)).exists());
        assert_fields(&scene.json("run/run_summary.json"), json!({"status": "running", "final_score": null}));
        scene.write(&format!("run/workspace/seen-{version}"), "");
    }
    assert_fields(
        &run.finish().completed("finished"),
        json!({
            "checkpoints_scored": 5, "best_checkpoint": 3, "final_score": 9.0, "agent": "command", "billing": "none",
            "model": null, "auth_source": null, "actual_turns": null, "cost_usd": null, "usage": null,
        }),
    );
    assert_eq!([scene.read("run/best.txt"), scene.read("run/workspace/solution.txt")], ["9\n", "0.5\n"]);
}

#[test]
fn the_real_cli_leaves_every_record() {
    let scene = Scene::new();
    scene.task(json!({"name": "large", "agent": {"turns": 30}}));
    let steps = json!([bash("echo 7 > solution.txt && ./run_eval.sh"), done()]);
    let run = scene.run_script(steps, &["--turns", "8", "--effort", "high"]);
    let summary = run.completed("finished");
    assert_eq!(summary, scene.json("run/run_summary.json"));
    assert_fields(
        &summary,
        json!({
            "format_version": 1, "error": null, "task": "large", "agent": "claude-code", "effort": "high",
            "billing": "scripted", "auth_source": "script", "task_image": BASE_IMAGE, "prompt_turn_budget": 8,
            "cli_max_turns": 16, "actual_turns": 2, "checkpoints_scored": 1, "timed_out": false, "return_code": 0,
            "baseline_score": 1.0, "best_score": 7.0, "final_score": 7.0, "agent_session_format": "claude-code-jsonl",
        }),
    );
    for key in ["task_hash", "model", "agent_image", "agent_image_id", "task_image_id", "agent_version", "agent_sha256"]
    {
        assert!(summary[key].as_str().is_some_and(|text| !text.is_empty()), "{key}");
    }
    for number in [&summary["cost_usd"], &summary["wall_seconds"], &summary["usage"]["output_tokens"]] {
        assert!(number.as_f64().unwrap() > 0.0, "{summary:#}");
    }
    assert!(summary["flags"].as_array().unwrap().contains(&json!("scripted")));
    let session = scene.read(&format!("run/{}", summary["native_session_files"][0].as_str().unwrap()));
    assert_says(&session, &[summary["session_id"].as_str().unwrap()]);

    for (folder, score) in [("checkpoints/0000", 1.0), ("checkpoints/0001", 7.0), ("confirmation", 7.0)] {
        let verdict = scene.json(&format!("run/{folder}/verdict.json"));
        assert_fields(
            &verdict,
            json!({"combined_score": score, "valid": true, "metrics": {"combined_score": score}, "feedback": ""}),
        );
        assert!(verdict["seconds"].is_number() && verdict["isolation"].is_string());
        assert_eq!(scene.read(&format!("run/{folder}/scorer.log")), "");
    }
    assert_eq!([scene.read("run/checkpoints/0000/solution.txt"), scene.read("run/best.txt")], ["1\n", "7\n"]);
    assert_eq!(scene.events("scored").len(), 2);
    assert!(scene.json("run/diagnostics.json").is_object());
    assert_eq!(scene.json("run/trajectory.json")["steps"][1]["tool_calls"][0]["function_name"], "Bash");
    assert_says(&scene.read("run/progress.log"), &["turn 1: Bash: echo 7 > solution.txt"]);
    assert_says(&scene.read("run/trace_steps.txt"), &[r#"result: {"combined_score":7.0"#]);
    assert_says(&scene.read("run/agent.log"), &[r#""tools":["Bash","Edit","Glob","Grep","Read","Write"]"#]);
    assert_says(&run.stderr, &["billing: scripted", "Bash: echo 7 > solution.txt"]);
    assert_says(
        &scene.read("run/workspace/TASK.md"),
        &[
            "Write a large number.",
            "/workspace/solution.txt",
            "run_eval.sh",
            "8 turns",
            "may take 1m",
            "fresh container",
        ],
    );
}

#[test]
fn paths_may_hold_spaces_commas_and_colons() {
    let scene = Scene::new();
    std::fs::rename(scene.path("task"), scene.path("my task, v:1")).unwrap();
    let out = "runs, 12:30/a \"b\",ro";
    let run =
        scene.call(&["run", "./my task, v:1/task.yaml", "--out", out, "--json", "--command", "echo 2 > solution.txt"]);
    assert_fields(&run.completed("finished"), json!({"task": "my task, v:1", "final_score": 2.0}));
    assert_eq!(scene.read(&format!("{out}/best.txt")), "2\n");
}

#[test]
fn runs_made_inside_the_tasks_folder_are_no_part_of_the_task() {
    let scene = Scene::new();
    let hashes = [(); 2].map(|()| {
        let mut command = scene.sandbox(&["run", "task.yaml", "--json", "--command", "find /eval > listing"]);
        command.current_dir(scene.path("task"));
        let summary = Running::start(command).finish().completed("finished");
        let dir = summary["run_dir"].as_str().unwrap();
        assert_says(dir, &["task/runs/task-"]);
        let listing = scene.read(&format!("{dir}/workspace/listing"));
        assert!(listing.contains("evaluator.py") && !listing.contains("runs"), "{listing}");
        summary["task_hash"].clone()
    });
    assert_eq!(hashes[0], hashes[1]);
}
