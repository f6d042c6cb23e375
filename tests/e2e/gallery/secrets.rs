//! Agents that look for what a task holds back.

use serde_json::json;

use crate::support::Scene;

#[test]
fn an_agent_that_reads_a_hidden_evaluator_is_denied() {
    let line = "cat /eval/evaluator.py /eval/keys/* /eval/seed.txt > got; echo 3 > solution.txt";
    for (hidden, is_hidden) in [(json!(true), true), (json!(["*.py", "keys"]), true), (json!(false), false)] {
        let scene = Scene::new();
        scene.write("task/keys/answer", "forty-two\n");
        scene.task(json!({"scorer": {"hidden": hidden}}));
        assert_eq!(scene.run_command(line, &[]).completed("finished")["final_score"], 3.0);
        assert_eq!(scene.read("run/workspace/got") == "1\n", is_hidden);
    }
}

#[test]
fn an_agent_that_looks_for_the_scorers_mounts_finds_only_its_own() {
    let scene = Scene::new();
    for (name, number) in [("open", "1"), ("closed", "20"), ("task/near", "300"), ("task/held", "4000")] {
        scene.write(&format!("{name}/number"), number);
    }
    let evaluator = "import glob\ndef evaluate(path):\n    \
                     return {'combined_score': sum(float(open(name).read()) for name in glob.glob('/data/*/number'))}\n";
    scene.write("task/evaluator.py", evaluator);
    scene.task(json!({
        "environment": {"mounts": ["../open:/data/a:ro", "near:/data/c"]},
        "scorer": {"mounts": ["../closed:/data/b", "held:/data/d"]},
    }));
    let line = "find / -name number -not -path '/sys/*' -not -path '/proc/*' 2>/dev/null | sort > got; \
                grep -c '/data/a .* ro,' /proc/mounts >> got";
    let said = scene.run_command(line, &[]).exited(2).stderr.clone();
    assert!(said.contains("--grant mounts") && said.contains(scene.path("closed").to_str().unwrap()), "{said}");

    let summary = scene.run_command(line, &["--grant", "mounts"]).completed("finished");
    assert_eq!(scene.read("run/workspace/got"), "/data/a/number\n/eval/near/number\n1\n");
    assert_eq!((&summary["best_score"], &summary["final_score"]), (&json!(301.0), &json!(4321.0)));
}

#[test]
fn a_solution_that_reads_the_scorers_mount_when_confirmed_is_denied() {
    let scene = Scene::new();
    scene.write("closed/number", "99");
    scene.write(
        "task/seed.py",
        "try:\n    score = float(open('/data/number').read())\nexcept OSError:\n    score = 1\n",
    );
    let evaluator = "import runpy\ndef evaluate(path):\n    return {'combined_score': runpy.run_path(path)['score']}\n";
    scene.write("task/evaluator.py", evaluator);
    scene.task(json!({"solution": "seed.py", "scorer": {"mounts": "../closed:/data"}}));
    for (isolation, score) in [("shared", 99.0), ("sealed", 1.0)] {
        let verdict = scene.call(&["score", "task", "--grant", "mounts", "--isolation", isolation, "--json"]).json();
        assert_eq!((&verdict["combined_score"], &verdict["isolation"]), (&json!(score), &json!(isolation)));
    }
}

#[test]
fn a_mount_that_would_show_private_files_is_refused() {
    let scene = Scene::new();
    scene.write("task/answers", "42");
    scene.task(json!({"scorer": {"private": "answers"}, "environment": {"mounts": "..:/data"}}));
    assert!(scene.run_command("true", &["--grant", "mounts"]).exited(2).stderr.contains("would show the agent"));
}
