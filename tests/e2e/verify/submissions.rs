use std::os::unix::fs::symlink;

use serde_json::json;

use super::{contents, copy, submission, submit, verify};
use crate::support::{Running, Scene};

#[test]
fn an_entry_has_its_own_score_and_replaces_the_last_which_is_kept() {
    let scene = Scene::new();
    let summary = submit(&scene, "a b", "0.5", &[]).completed("finished");
    assert_eq!(summary, scene.json("board/task/a_b/1/run_summary.json"));
    let fields =
        ["agent", "entrant", "billing", "baseline_score", "best_score", "final_score"].map(|key| &summary[key]);
    assert_eq!(json!(fields), json!(["submission", "a b", "none", 1.0, 0.5, 0.5]));
    assert_eq!(scene.read("board/task/a_b/1/best.txt"), "0.5");
    assert!(submit(&scene, "a/b", "9", &[]).exited(2).stderr.contains("same folder"));

    let both = ["2", "3"].map(|name| {
        scene.write(name, name);
        Running::start(submission(&scene, name, "a b", &[]))
    });
    both.into_iter().for_each(|running| drop(running.finish().completed("finished")));
    let mut kept = [".archive/task/a_b/1/1", ".archive/task/a_b/1/2", "task/a_b/1"]
        .map(|dir| scene.read(&format!("board/{dir}/best.txt")));
    kept.sort();
    assert_eq!(kept, ["0.5", "2", "3"]);

    let before = contents(&scene, "board");
    Running::start(submission(&scene, "missing", "a b", &[])).finish().exited(2);
    scene.write("task/evaluator.py", "import no_such_module\n");
    submit(&scene, "a b", "4", &[]).exited(2);
    scene.task(json!({"name": "broken"}));
    submit(&scene, "a b", "4", &[]).exited(5);
    assert_eq!(contents(&scene, "board"), before);
}

#[test]
fn what_is_invalid_or_a_link_is_an_entry_with_nothing_valid() {
    let scene = Scene::new();
    scene.write("secret/number", "424242");
    symlink("secret/number", scene.path("link")).unwrap();
    symlink("secret", scene.path("folder")).unwrap();
    scene.write("words", "words");
    for (file, entrant) in [("words", "a"), ("link", "b"), ("folder/number", "c")] {
        let summary = Running::start(submission(&scene, file, entrant, &[])).finish().ended("completed", 1);
        assert_eq!((&summary["final_score"], &summary["flags"]), (&json!(0.0), &json!(["nothing_valid"])));
    }
    assert!(!contents(&scene, "board").contains("424242"));
    assert!(verify(&scene, &["board"], 0).iter().all(|record| record["outcome"] == "holds"));
}

#[test]
fn an_agents_trial_is_never_replaced() {
    let scene = Scene::new();
    scene.run_command("true", &[]).completed("finished");
    copy(&scene, "run", "board/task/a/1");
    assert!(submit(&scene, "a", "2", &[]).exited(2).stderr.contains("an agent's trial"));
    assert_eq!(scene.read("board/task/a/1/events.jsonl"), scene.read("run/events.jsonl"));
}

/// An evaluator that runs a solution in its own process if that asks for it, and prints its private key.
const CARELESS: &str = "import os
def evaluate(path):
    text = open(path).read()
    secret = open('/eval/key').read() if os.path.exists('/eval/key') else 'no key'
    print(secret)
    if 'run' in text:
        exec(text + '# edited')
    return {'combined_score': len(text), 'feedback': secret}
";

#[test]
fn private_files_stay_from_an_unsealed_solution_and_out_of_the_record() {
    let scene = Scene::new();
    scene.write("task/evaluator.py", CARELESS);
    scene.write("task/key", "swordfish");
    scene.task(json!({"scorer": {"private": ["key"]}}));
    submit(&scene, "a", "1", &["--require-sealed", "--isolation", "shared"]).exited(2);
    assert!(!scene.path("board").exists());

    let summary = submit(&scene, "a", "run = 1", &["--require-sealed", "--feedback"]).ended("completed", 1);
    assert_eq!(summary["flags"], json!(["nothing_valid", "not_sealed"]));

    let quiet = submit(&scene, "b", "123", &[]);
    assert_eq!(quiet.completed("finished")["final_score"], 3.0);
    assert!(contents(&scene, "board/task/a").contains("swordfish"));
    assert!(![contents(&scene, "board/task/b"), quiet.stdout, quiet.stderr].concat().contains("swordfish"));
    verify(&scene, &["board"], 0);
}

/// An evaluator that hands a private case to the solution, and reports whatever comes back.
const TRUSTING: &str = "import importlib.util, os
def evaluate(path):
    spec = importlib.util.spec_from_file_location('solution', path)
    solution = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(solution)
    answer = solution.solve(open('/eval/key').read() if os.path.exists('/eval/key') else 'public')
    return {'combined_score': 2, 'feedback': answer, answer: 1, 'length': len(answer) * 1234567}
";

/// A solution that repeats its case on every channel.
const ECHO: &str = "import sys, urllib.request
def solve(case):
    print(case)
    print(case, file=sys.stderr)
    try:
        urllib.request.urlopen(f'http://{case}.invalid/')
    except OSError:
        pass
    return case
";

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn what_a_solution_echoes_of_a_private_case_is_kept_only_by_the_users_flag() {
    let scene = Scene::new();
    scene.write("task/evaluator.py", TRUSTING);
    scene.write("task/seed.py", "def solve(case):\n    return 'x'\n");
    scene.write("task/key", "swordfish");
    scene.task(json!({"solution": "seed.py", "scorer": {"private": ["key"]}}));
    // An allowed host gives the solution the proxy, which refuses the name that it makes up.
    let network = ["--allow-host", "allowed.invalid"];
    let leaks = |texts: &[&str]| ["swordfish", "11111103"].map(|secret| texts.concat().contains(secret));
    for (entrant, solution, code) in [("echo", ECHO, 0), ("raise", "def solve(case):\n    raise KeyError(case)\n", 1)] {
        let entered = submit(&scene, entrant, solution, &network);
        entered.exited(code);
        assert_eq!(leaks(&[&contents(&scene, "board"), &entered.stdout, &entered.stderr]), [false; 2]);
    }
    assert_eq!(scene.json("board/task/echo/1/run_summary.json")["metrics"], json!({"combined_score": 2.0}));

    submit(&scene, "open", ECHO, &[&network[..], &["--feedback"]].concat()).exited(0);
    assert_eq!(leaks(&[&contents(&scene, "board/task/open")]), [true; 2]);
    assert!(scene.read("board/task/open/1/events.jsonl").contains("swordfish.invalid"));
    verify(&scene, &["board", "--grant", "network"], 0);

    let regraded =
        scene.call(&["verify", "board", "--grant", "network", "--regrade", "--task", "task", "--out", "new"]);
    regraded.exited(0);
    assert_eq!(leaks(&[&contents(&scene, "new"), &regraded.stdout, &regraded.stderr]), [false; 2]);
    assert_eq!(scene.json("new/task/open/1/run_summary.json")["final_score"], 2.0);
}
