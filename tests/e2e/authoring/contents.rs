//! Which files of its folder belong to a task, and which of those the agent can read.

use serde_json::{Value, json};

use crate::support::Scene;

fn hash(scene: &Scene) -> Value {
    scene.call(&["check", "task", "--json"]).exited(0).json()[0]["task_hash"].clone()
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn what_we_write_in_a_tasks_folder_stays_out_of_the_task_and_a_users_namesakes_stay_in() {
    let scene = Scene::new();
    let own = ["events.jsonl", "run_summary.json", "sweep.json", "tune.json"];
    own.iter().for_each(|name| scene.write(&format!("task/data/{name}"), "{\"event\": \"mine\"}\n"));
    scene.write("task/notes/mine", "kept");
    scene.write("try.txt", "5\n");
    let before = hash(&scene);
    for line in [
        "score task try.txt --out task/notes --entrant ada",
        "report task/notes --out task/page",
        "verify task/notes --share task/data",
        "verify task/notes/task --regrade --task task --out task/again",
    ] {
        scene.call(&Vec::from_iter(line.split(' '))).exited(0);
        assert_eq!(hash(&scene), before, "{line}");
    }
    // Exporting an image takes long, so these stand for what `build --out` writes.
    for extension in ["json", "tar"] {
        scene.write(&format!("task/built/.images/{}.{extension}", "0a".repeat(12)), "x");
    }
    scene.run_command("cd /eval; find . -type f | sort > /workspace/seen", &[]).completed("finished");
    let data = own.map(|name| format!("./data/{name}\n")).concat();
    assert_eq!(scene.read("run/workspace/seen"), data + "./evaluator.py\n./notes/mine\n./seed.txt\n");
}

#[test]
fn only_the_scorer_reads_a_tasks_env_files() {
    let scene = Scene::new();
    for name in [".env", ".env.local", "deep/keys.env", "start/.env"] {
        scene.write(&format!("task/{name}"), "4242\n");
    }
    std::os::unix::fs::symlink(".env", scene.path("task/settings")).unwrap();
    scene.write("task/.env.example", "shown\n");
    scene.write("task/start/a", "1");
    scene.write("task/evaluator.py", "def evaluate(path):\n    return {'combined_score': int(open('.env').read())}\n");
    scene.task(json!({"solution": "start"}));
    let line = "grep -rlsE '4242|shown' /eval solution > seen; true";
    assert_eq!(scene.run_command(line, &[]).completed("finished")["final_score"], 4242.0);
    assert_eq!(scene.read("run/workspace/seen"), "/eval/.env.example\n");
}
