//! What a task needs and no key of its says.

use serde_json::json;

use super::*;
use crate::support::assert_says;

/// It scores 0 for whatever goes wrong.
fn running(command: &str) -> String {
    format!(
        "import subprocess\ndef evaluate(path):\n    try:\n        value = float(subprocess.check_output({command}))\n    \
         except Exception:\n        value = 0.0\n    return {{'combined_score': value}}\n"
    )
}

fn scene_with_seed(suffix: &str, seed: &str, evaluator: &str) -> Scene {
    let scene = scene_of(&[("evaluator.py", evaluator), (&format!("initial_program.{suffix}"), seed)]);
    fs::remove_file(scene.path("task/initial_program.txt")).unwrap();
    scene
}

#[test]
fn a_missing_program_is_the_scorers_fault_and_no_zero() {
    for (suffix, command, program) in [
        ("r", "['Rscript', path]", "Rscript"),
        ("rs", "f'cargo run {path}', shell=True", "cargo"),
        ("lisp", "['sbcl', path]", "sbcl"),
    ] {
        let scene = scene_with_seed(suffix, "1", &running(command));
        assert_refused(&scene.call(&["score", "task", "--image", BASE_IMAGE]), 5, &format!("`{program}`"));
    }
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_seed_gets_its_toolchain_and_the_files_beside_it() {
    let evaluator = running("f'gcc -o /tmp/a {path} && /tmp/a', shell=True");
    let scene = scene_with_seed("c", "#include \"lib/value.h\"\nint main() { return puts(VALUE) < 0; }\n", &evaluator);
    scene.write("task/lib/value.h", "#include <stdio.h>\n#define VALUE \"0.5\"\n");
    assert_eq!(printed(&score(&scene, &[]), 0)["combined_score"], 0.5);
}

#[test]
fn a_module_in_the_parent_folder_is_named_with_a_fix_that_works() {
    let evaluator =
        "import os, sys\nsys.path.insert(0, os.path.dirname(os.path.dirname(__file__)))\nfrom common import evaluate\n";
    let scene = scene_of(&[("evaluator.py", evaluator), ("config.yaml", "prompt: {system_message: Count.}\n")]);
    scene.write("common.py", "def evaluate(path): return {'combined_score': 4}\n");
    assert_says(&scene.call(&["check", "task"]).exited(1).stdout, &["common.py"]);
    let failed = score(&scene, &[]);
    assert!(!failed.exited(5).stderr.contains("environment.pip"));
    let words: Vec<_> = failed.stderr.split("give the task as: ").nth(1).unwrap().split_whitespace().collect();
    let fixed = scene.call(&[&["score", "--json", "--image", BASE_IMAGE], &words[..]].concat());
    assert_eq!(printed(&fixed, 0)["combined_score"], 4.0);
}

#[test]
fn a_task_in_a_checkout_of_its_tool_is_one_task_and_needs_nothing_from_above() {
    let scene = scene_of(&[
        ("evaluator.py", "import sys\nsys.path.append('..')\nimport openevolve\n"),
        ("evaluator/Dockerfile", "FROM scratch\n"),
        ("evaluator/evaluate.sh", "true\n"),
    ]);
    scene.write("openevolve/__init__.py", "");
    assert_eq!(scene.call(&["check", "task", "--json"]).exited(0).json().as_array().unwrap().len(), 1);
}

#[test]
fn no_package_is_advised_for_a_file_of_the_tasks() {
    let scene = scene_of(&[("evaluator.py", "import helpers\n"), ("lib/helpers.py", "")]);
    let failed = score(&scene, &[]);
    assert!(failed.exited(5).stderr.contains("lib/helpers.py") && !failed.stderr.contains("environment.pip"));
}

#[test]
fn check_finds_a_task_within_another_and_lists_a_gpu_and_a_data_set() {
    let scene = scene_of(&[
        ("large/evaluator.py", "from datasets import load_dataset\n"),
        ("large/initial_program.py", "import triton\n"),
    ]);
    let checked = scene.call(&["check", "task", "--json"]).exited(0).json();
    assert_eq!(checked[1]["needs"], json!({"gpu": "for Triton", "data_set": "from Hugging Face"}), "{checked}");
}

#[test]
fn a_format_that_does_not_run_is_named() {
    let scene = scene_of(&[("task.yaml", "instruction: Count.\n"), ("run-tests.sh", "")]);
    assert_says(&scene.call(&["check", "."]).exited(1).stdout, &["Terminal-Bench 1", "harbor task migrate"]);
}

#[test]
fn check_lists_what_a_scorer_or_a_script_that_it_starts_needs() {
    let script = "import requests, torch\nrequests.post(URL)\ntorch.ones(1, device='cuda')\n";
    for (evaluator, needs) in [
        ("run(['python', 'submit.py'])", json!({"gpu": "for CUDA", "network": "a web service"})),
        ("run(['docker', 'run'])", json!({"socket": "for `docker`"})),
        ("DATA_PATH = os.path.join(HERE, 'loads.json')\r\n", json!({"data_set": "loads.json, which is absent"})),
        ("data_dir = HERE / 'cases'\nDEVICE = 'cuda' if torch.cuda.is_available() else 'cpu'", json!({})),
    ] {
        let scene = scene_of(&[("evaluator.py", evaluator), ("submit.py", script), ("cases/1.txt", "")]);
        assert_eq!(scene.call(&["check", "task", "--json"]).exited(0).json()[0]["needs"], needs, "{evaluator}");
    }
}

#[test]
fn a_zero_after_an_error_that_the_evaluator_only_printed_is_invalid() {
    let evaluator = "import traceback\ndef evaluate(path):\n    try:\n        raise OSError('the answer is 42')\n    \
                     except OSError:\n        traceback.print_exc()\n    return {'combined_score': 0}\n";
    let scene = scene_of(&[("evaluator.py", evaluator)]);
    let feedback = |flags: &[&str]| printed(&score(&scene, flags), 1)["feedback"].to_string();
    assert_says(&feedback(&[]), &["OSError: the answer is 42"]);
    let hidden = feedback(&["--set", "scorer.hidden=true"]);
    assert!(hidden.contains("caught an error") && !hidden.contains("42"), "{hidden}");
}

#[test]
fn a_scorer_that_computes_a_speedup_is_timed_and_keeps_its_hash() {
    let evaluator = "import runpy, time\ndef evaluate(path):\n    solve = runpy.run_path(path)['solve']\n    \
                     start = time.perf_counter()\n    solve()\n    speedup = 1e-6 / (time.perf_counter() - start)\n    \
                     return {'combined_score': speedup}\n";
    let scene = scene_with_seed("py", "def solve(): pass\n", evaluator);
    assert_refused(&score(&scene, &[]), 5, "scorer.timed=false");
    let untimed = ["--set", "scorer.timed=false"];
    assert_eq!(printed(&score(&scene, &untimed), 0).get("seal_share"), None);
    let hash =
        |flags: &[&str]| scene.call(&[&["check", "task", "--json"], flags].concat()).json()[0]["task_hash"].clone();
    assert!(hash(&[]).is_string() && hash(&[]) == hash(&untimed));
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_rust_seed_gets_the_crates_of_the_tasks_manifest() {
    let build = "cd $(mktemp -d) && cp /eval/project/* . && mkdir src && cp {path} src/main.rs && cargo run --quiet";
    let seed = "fn main() { print!(\"{}\", itoa::Buffer::new().format(7)) }\n";
    let scene = scene_with_seed("rs", seed, &running(&format!("f'{build}', shell=True")));
    scene.write("task/project/Cargo.toml", "[package]\nname = 'a'\nversion = '0.1.0'\n[dependencies]\nitoa = '1'\n");
    // The `cargo` of Debian 12 needs the registry's git index.
    assert_eq!(printed(&score(&scene, &["--set", "environment.apt=[cargo-web]"]), 0)["combined_score"], 7.0);
}
