//! Tests in `/eval` that import the solution by name.

use serde_json::{Value, json};

use crate::support::{Scene, assert_fields};

/// Returns a task with the seed `seed`, and a module `checks` that begins with `import` and reads `value()`.
fn scene(seed: &str, import: &str, evaluator: &str) -> Scene {
    let scene = Scene::new();
    scene.task(json!({"solution": seed}));
    scene.write("task/checks.py", &format!("{import}\nfound = value()\nprint(found)\n"));
    scene.write("task/evaluator.py", evaluator);
    scene
}

fn score(scene: &Scene, arguments: &[&str]) -> Value {
    scene.call(&[&["score", "task", "--json"], arguments].concat()).exited(0).json()
}

const IMPORTS: &str = "def evaluate(path):\n    import checks\n    return {'combined_score': checks.found}\n";
const STARTS: &str = "import subprocess, sys\ndef evaluate(path):\n    \
    return {'combined_score': float(subprocess.check_output([sys.executable, 'checks.py'], env={}))}\n";

#[test]
fn tests_get_the_version_however_they_are_started() {
    for (seed, name) in [("solution.py", "solution"), ("start.py", "start"), ("start.py", "solution")] {
        let scene = scene(seed, &format!("from {name} import value"), IMPORTS);
        scene.write(&format!("task/{seed}"), "def value(): return 1\n");
        scene.write("try.py", "def value(): return 7\n");
        assert_fields(&score(&scene, &["try.py"]), json!({"combined_score": 7.0, "isolation": "sealed"}));
        if seed != "solution.py" {
            continue;
        }
        assert_eq!(score(&scene, &["try.py", "--local"])["combined_score"], 7.0);
        scene.write("task/evaluator.py", STARTS);
        assert_fields(&score(&scene, &["try.py"]), json!({"combined_score": 7.0, "isolation": "sealed"}));
        scene.write("task/score.sh", "#!/bin/sh\necho \"{\\\"score\\\": $(python3 -m checks)}\"\n");
        scene.task(json!({"solution": seed, "scorer": {"python": null, "command": "./score.sh"}}));
        assert_eq!(score(&scene, &["try.py"])["combined_score"], 7.0);
    }
}

#[test]
fn the_modules_of_a_folder_are_the_versions() {
    let on_path = "import sys; sys.path.insert(0, '/eval/src')\nfrom main import value";
    for (import, own_import) in [("from src.main import value", "from src import"), (on_path, "import")] {
        for evaluator in [IMPORTS, STARTS] {
            let scene = scene("src", import, evaluator);
            scene.write("task/src/main.py", "def value(): return 1\n");
            scene.write("task/src/old.py", "N = 1\n");
            scene.write("try/main.py", &format!("{own_import} old, new\ndef value(): return old.N + new.N\n"));
            scene.write("try/old.py", "N = 3\n");
            scene.write("try/new.py", "N = 4\n");
            assert_fields(&score(&scene, &["try"]), json!({"combined_score": 7.0, "isolation": "sealed"}));
        }
    }
}

#[test]
fn a_baseline_stays_the_seed_and_the_agent_keeps_its_own_imports() {
    let evaluator = "import runpy, start\ndef evaluate(path):\n    import checks\n    \
        by_path = runpy.run_path('/eval/start.py')['value']()\n    \
        return {'combined_score': 100 * start.value() + 10 * by_path + checks.found}\n";
    let scene = scene("start.py", "from solution import value", evaluator);
    scene.write("task/start.py", "def value(): return 1\n");
    let line = "printf 'import start\\ndef value(): return start.value() + 6\\n' > solution.py; ./run_eval.sh; \
                cd /eval; python3 -c 'import start; print(start.__file__)' > /workspace/seen";
    assert_eq!(scene.run_command(line, &[]).completed("finished")["final_score"], 117.0);
    assert_eq!(scene.read("run/workspace/seen"), "/eval/start.py\n");
}
