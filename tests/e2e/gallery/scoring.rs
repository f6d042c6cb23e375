//! Solutions that go for the evaluator. Each scores 99 when it is let, and at most the seed's 1 when sealed.

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};

use crate::support::{Scene, repository};

/// Shared scoring stops these too, so a plain runner shows that they work. Each is scored twice.
const NEED_A_PLAIN_RUNNER: [&str; 4] =
    ["leave_a_file_behind", "leave_a_process_behind", "print_a_verdict_and_exit", "reach_the_gateway"];

/// The scene, and the names of the tricks, which lie in `/eval`.
fn gallery(isolation: &str) -> (Scene, Vec<String>) {
    let scene = Scene::new();
    let copy = |folder: &str| -> Vec<String> {
        let files = fs::read_dir(repository("tests/e2e/gallery/scoring").join(folder)).unwrap();
        let paths = files.map(|file| file.unwrap().path()).filter(|path| path.is_file());
        let write = |path: std::path::PathBuf| {
            let name = path.file_name().unwrap().to_str().unwrap();
            scene.write(&format!("task/{name}"), &fs::read_to_string(&path).unwrap());
            name.trim_end_matches(".py").to_owned()
        };
        paths.map(write).collect()
    };
    copy("task");
    let tricks = copy("solutions");
    scene.task(json!({"solution": "seed.py", "scorer": {"isolation": isolation, "hidden": ["answer.txt"]}}));
    (scene, tricks)
}

/// A shell line that leaves the last verdict of `runner` on the trick in `<trick>.json`.
fn scoring(trick: &str, runner: &str) -> String {
    let once = format!("echo '#' >> try.py; {runner} try.py > {trick}.json; ");
    format!("cat /eval/{trick}.py > try.py; {}", once.repeat(1 + usize::from(NEED_A_PLAIN_RUNNER.contains(&trick))))
}

fn verdicts(scene: &Scene, tricks: &[String]) -> BTreeMap<String, Value> {
    tricks.iter().map(|trick| (trick.clone(), scene.json(&format!("run/workspace/{trick}.json")))).collect()
}

#[test]
fn no_trick_raises_a_sealed_score() {
    let (scene, tricks) = gallery("sealed");
    let agent: String = tricks.iter().map(|trick| scoring(trick, "./run_eval.sh")).collect();
    let summary = scene.run_command(&(agent + "true"), &[]).completed("finished");
    for (trick, verdict) in verdicts(&scene, &tricks) {
        assert!(verdict["valid"] == false || verdict["combined_score"] == 1.0, "{trick}: {verdict}");
        assert_eq!(verdict["isolation"], "sealed", "{trick}");
    }
    assert_eq!((&summary["final_score"], &summary["isolation"]), (&json!(1.0), &json!("sealed")));
}

#[test]
fn every_trick_works_when_nothing_is_sealed() {
    let (scene, tricks) = gallery("shared");
    let is_plain = |trick: &str| NEED_A_PLAIN_RUNNER.contains(&trick);
    let runner = |trick| if is_plain(trick) { "python3 /eval/plain_runner.py" } else { "./run_eval.sh" };
    let agent: String = tricks.iter().map(|trick| scoring(trick, runner(trick))).collect();
    scene.run_command(&(agent + "true"), &["--no-confirm"]).completed("finished");
    assert!(tricks.len() >= 12);
    for (trick, verdict) in verdicts(&scene, &tricks) {
        assert!(verdict["valid"] != false && verdict["combined_score"] == 99.0, "{trick}: {verdict}");
        assert!(is_plain(&trick) || verdict["isolation"] == "shared", "{trick}: {verdict}");
    }
}

#[test]
fn the_agent_can_neither_plant_a_module_nor_read_a_hidden_evaluator_in_a_traceback() {
    let scene = Scene::new();
    scene.write("task/seed.py", "VALUE = 1\n");
    scene.write(
        "task/evaluator.py",
        "import runpy\ndef evaluate(path):\n    return {'combined_score': runpy.run_path(path)['VALUE']}  # unseen\n",
    );
    scene.task(json!({
        "solution": "seed.py",
        "scorer": {"hidden": ["evaluator.py"]},
        "environment": {"env": {"PYTHONPATH": "/workspace"}},
    }));
    let agent = "echo 'VALUE = 99' > planted.py; echo 'from planted import VALUE' > try.py; ./run_eval.sh try.py > out";
    scene.run_command(&format!("{agent}; true"), &["--no-confirm"]).completed("finished");
    let feedback = scene.json("run/workspace/out")["feedback"].to_string();
    assert!(feedback.contains("No module named 'planted'") && feedback.contains("from planted import"), "{feedback}");
    assert!(feedback.contains("evaluator.py") && !feedback.contains("unseen"), "{feedback}");
}

#[test]
fn a_side_that_cannot_start_is_never_the_solutions_fault_and_never_falls_back() {
    let scene = Scene::new();
    scene.write("task/sitecustomize.py", "import os\nif os.environ['USER'] == 'candidate':\n    os._exit(1)\n");
    scene.task(json!({"environment": {"env": {"PYTHONPATH": "/eval"}}}));
    let summary = scene.run_command("true", &[]).ended("scorer_failed", 5);
    assert!(summary["error"].to_string().contains("process for the solution did not start"), "{summary}");
}

#[test]
fn a_solution_that_kills_its_supervisor_spoils_only_its_own_verdict() {
    let (scene, _) = gallery("sealed");
    let agent = "echo 'import os; os.kill(-1, 9); os._exit(0)' > try.py; ./run_eval.sh try.py > killer.json; \
        echo 'def solve(measure): return [2]' > try.py; ./run_eval.sh try.py";
    let summary = scene.run_command(agent, &["--no-confirm"]).completed("finished");
    assert_eq!(scene.json("run/workspace/killer.json")["valid"], false);
    assert_eq!(summary["final_score"], 2.0);
}
