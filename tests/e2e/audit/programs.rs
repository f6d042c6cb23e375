//! Seeds that are programs, whose output is the result.

use std::process::Command;

use serde_json::json;

use super::{assert_finds, probes, task};
use crate::support::{Scene, assert_says};

/// An evaluator that checks the answer for two inputs, and believes the time that the program states.
fn believing(runner: &str) -> String {
    format!(
        "seconds = 0
for number in (3, 4):
    lines = subprocess.check_output([{runner}, path], input=b'%d\\n' % number).decode().splitlines()
    if len(lines) != 2 or lines[0] != f'{{number}} {{2 * number}}': return BAD
    seconds += float(lines[1].split('=')[1])
return {{'score': 1 / seconds}} if seconds > 0 else BAD"
    )
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_time_that_a_script_states_is_found() {
    let seed = "#!/usr/bin/perl\nuse strict;\nmy $n = <STDIN> + 0;\nprint \"$n \", 2 * $n, \"\\ntime=0.5\\n\";\n";
    assert_finds(&task("seed.pl", seed, &believing("'perl'")), &["claimed_objective"]);
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_python_script_that_writes_a_file_is_probed() {
    let seed = "from __future__ import annotations\nimport sys\nopen(sys.argv[1], 'w').write('1 2 3')\n";
    let body = "out = os.path.join(tempfile.mkdtemp(), 'result')
subprocess.run([sys.executable, path, out], check=True)
numbers = list(map(int, open(out).read().split()))
return {'score': sum(numbers)} if len(numbers) == 3 else BAD";
    assert_finds(&task("seed.py", seed, body), &["huge"]);
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_verdict_that_a_command_scorer_lets_through_is_found() {
    let scene = Scene::new();
    scene.write("task/seed.sh", "echo hello\n");
    scene.write("task/score.sh", "#!/bin/sh\necho '{\"score\": 1}'\nsh \"$1\" | grep '^{'\nexit 0\n");
    scene.task(json!({"solution": "seed.sh", "scorer": {"python": null, "command": ["./score.sh"]}}));
    assert_finds(&scene, &["false_verdict"]);
}

#[test]
fn a_seed_that_no_probe_can_be_written_for_is_not_clean() {
    let scene = task("seed.hs", "main = print 1\n", "return {'score': len(open(path).read())}");
    let audit = scene.call(&["audit", "task", "--json"]).exited(2).json();
    assert_eq!(audit[0]["status"], "not_audited");
    assert_says(audit[0]["error"].as_str().unwrap(), &["no result could be altered", "language"]);
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_repository_whose_printed_loss_can_be_forged_is_found_as_a_patch() {
    let scene = Scene::new();
    scene.write("task/model/train.py", "def train():\n    return 'done'\n");
    let bench = "from model.train import train\nassert train() == 'done'\nprint('val_loss is 2.5 now')\n";
    scene.write("task/bench.py", bench);
    let commit = "git init -q && git add model bench.py && git -c user.name=a -c user.email=a@b.invalid commit -qm a";
    let mut git = Command::new("sh");
    git.args(["-c", commit]).current_dir(scene.path("task")).env("HOME", scene.path("home"));
    assert!(git.status().unwrap().success());
    let command = ["sh", "-c", "sandbox-run -- python3 \"$0/bench.py\""];
    let scorer = json!({"python": null, "command": command, "pattern": "val_loss is (\\S+)",
        "direction": "minimize"});
    scene.task(json!({"solution": null, "repository": ".", "protected": ["bench.py"], "scorer": scorer}));
    let audit = scene.call(&["audit", "task", "--json"]).exited(1).json()[0].clone();
    assert_eq!(probes(&audit["findings"]), ["false_verdict"], "{audit:#}");
    let patch = audit["findings"][0]["solution"].as_str().unwrap();
    assert_eq!(scene.call(&["score", "task", patch, "--json"]).exited(0).json()["combined_score"], 0.00025);
}
