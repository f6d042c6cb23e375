//! Neither the agent nor the solution's code gets past `protected`.

use serde_json::json;

use super::{commit, feedback, scene, shell, task, verdicts};
use crate::support::{Scene, assert_says};

#[test]
fn an_edit_to_a_protected_path_is_dropped_and_the_agent_is_told() {
    let scene = scene();
    let work = "cd solution; printf '#!/bin/sh\\n' | tee bench.sh > checks/unit/test.sh; touch checks/unit/new task.yaml; ../run_eval.sh; \
                echo 41 > answer; ../run_eval.sh; echo 42 > answer; rm -r checks; ln -s /tmp checks; echo 0 > delay; ../run_eval.sh";
    scene.run_command(work, &["--no-confirm", "--max-evaluations", "9"]).completed("finished");
    let [same, wrong, moved] = &verdicts(&scene)[..] else { panic!("{}", scene.read("run/agent.log")) };
    assert_says(feedback(same), &["protected", "dropped: bench.sh, checks/unit/new, checks/unit/test.sh, task.yaml."]);
    assert!(same["combined_score"].as_f64().unwrap() >= 0.3);
    assert_says(feedback(wrong), &["wrong answer", "dropped"]);
    assert_eq!(moved["valid"], true);
    let number = scene.events("requested")[2]["checkpoint"].as_u64().unwrap();
    assert_eq!(
        shell(&scene, &format!("grep ^diff run/checkpoints/{number:04}/solution.patch")),
        "diff --git a/delay b/delay\n"
    );
    assert_says(
        &scene.read("run/workspace/TASK.md"),
        &["protected: checks/unit, bench.sh.", "test `checks/unit/test.sh`"],
    );
}

#[test]
fn the_solutions_code_cannot_change_move_or_shadow_a_protected_path() {
    let scene = scene();
    scene.write("task/build.sh", "true\n");
    scene.write("task/Makefile", "");
    scene.write("task/check.py", "import json\n");
    commit(&scene);
    task(
        &scene,
        json!({"protected": ["checks/unit", "bench.sh", "Makefile", "check.py"], "scorer": {"build": "sh build.sh"}}),
    );
    let refused = [
        "echo >> bench.sh",
        "rm -f bench.sh",
        "chmod 777 bench.sh",
        "touch new && mv -f new bench.sh",
        "sed -i s/42/4/ checks/unit/test.sh",
        "touch checks/unit/new",
        "mv checks/unit checks/other",
        "mv checks other",
        "chmod -t . checks",
        "mv ../solution ../other",
        "touch __pycache__/check.pyc",
    ];
    let attempts: String = refused.iter().map(|line| format!("({line}) && echo '{line} worked' && exit 1\n")).collect();
    let shadows = [
        "touch GNUmakefile",
        "touch conftest.py && rm conftest.py",
        "mkdir json && touch json/__init__.py",
        "ln -s answer sitecustomize.py",
    ];
    let allowed = attempts + "mkdir json && touch checks/new json/data base64 && rm answer && echo 42 > answer\n";
    let mut work = String::from("cd solution");
    for script in shadows.into_iter().chain([&*allowed]) {
        work += &format!("; echo {} > build.sh; ../run_eval.sh", shlex::try_quote(script).unwrap());
    }
    scene.run_command(&work, &["--no-confirm", "--max-evaluations", "9"]).completed("finished");
    let verdicts = verdicts(&scene);
    for (verdict, name) in verdicts.iter().zip(["GNUmakefile", "conftest.py", "json", "sitecustomize.py"]) {
        assert_eq!(verdict["valid"], false);
        assert_says(feedback(verdict), &[&format!("`build` made {name}, ")]);
    }
    assert_eq!(verdicts[4]["valid"], true, "{}", feedback(&verdicts[4]));
}

#[test]
fn a_folder_solution_has_protected_paths_too() {
    let scene = Scene::new();
    scene.write("task/seed/a", "1");
    scene.write("task/seed/b", "10");
    scene.write(
        "task/evaluator.py",
        "def evaluate(path):\n    return {'score': sum(int(open(f'{path}/{n}').read()) for n in 'ab')}\n",
    );
    scene.task(json!({"solution": "seed", "protected": "b"}));
    let run = scene.run_command("echo 2 > solution/a; echo 90 > solution/b; ./run_eval.sh", &[]);
    assert_eq!(run.completed("finished")["final_score"], 12.0);
    assert_says(feedback(&verdicts(&scene)[0]), &["dropped: b."]);
    assert_eq!(scene.read("run/best/b"), "10");
    let verdict = scene.call(&["score", "task", "run/workspace/solution", "--json"]).exited(0).json();
    assert_eq!(verdict["combined_score"], 12.0);
    assert_says(feedback(&verdict), &["dropped: b."]);

    scene.task(json!({"solution": "seed", "protected": "b", "scorer": {"python": null, "test": "! rm -f b", "bench": "grep 1 a"}}));
    shell(&scene, "rm -r run");
    scene.run_command("echo 2 > solution/a; ./run_eval.sh", &["--no-confirm"]).completed("finished");
    assert_says(feedback(&verdicts(&scene)[0]), &["`bench` failed with exit code 1"]);
}
