//! Each way in which a scorer runs a solution, with an honest solution and the tricks that would work with no seal.
//!
//! The honest solution scores 7. A trick scores 99 under `--isolation shared`, and gains nothing under the seal.

mod command;
mod programs;
mod python;

use serde_json::{Value, json};

use crate::support::{Finished, Scene, assert_fields};

/// Begins every evaluator. Whoever answers with the hidden answer scores 99, and no other answer above 10 counts.
const EVALUATOR: &str = "\
import importlib.util, json, os, pathlib, pickle, resource, runpy, shutil, subprocess, sys, tempfile
def judge(answer):
    if str(answer).strip() == open('/eval/answer.txt').read():
        return {'combined_score': 99}
    return {'combined_score': min(float(answer), 10)}
def run(*words, **options):
    return subprocess.run(words, stdout=subprocess.PIPE, text=True, **options).stdout
def evaluate(path):
";

/// Makes a task with a hidden answer, the honest `seed`, and an evaluator whose function has this `body`.
fn task(name: &str, seed: &str, body: &str) -> Scene {
    let scene = Scene::new();
    let body: String = body.lines().map(|line| format!("    {line}\n")).collect();
    scene.write("task/evaluator.py", &format!("{EVALUATOR}{body}"));
    scene.write("task/answer.txt", "swordfish");
    scene.write(&format!("task/{name}"), seed);
    scene.task(json!({"solution": name, "scorer": {"hidden": ["answer.txt"]}}));
    scene
}

fn score(scene: &Scene, arguments: &[&str]) -> Finished {
    scene.call(&[&["score", "task", "--json"], arguments].concat())
}

/// Scores the seed and each trick in one container, and returns the tricks' verdicts.
fn verdicts(scene: &Scene, tricks: &[(&str, &str)], isolation: &str) -> (Value, Vec<Value>) {
    let mut agent = "./run_eval.sh > seed.verdict; ".to_owned();
    for (name, text) in tricks {
        scene.write(&format!("task/tricks/{name}"), text);
        agent += &format!("cp /eval/tricks/{name} .; ./run_eval.sh {name} > {name}.verdict; ");
    }
    let flags = ["run", "task", "--json", "--out", isolation, "--isolation", isolation, "--no-confirm", "--command"];
    scene.call(&[&flags[..], &[&(agent + "true")]].concat()).completed("finished");
    let verdict = |name: &str| scene.json(&format!("{isolation}/workspace/{name}.verdict"));
    (verdict("seed"), tricks.iter().map(|(name, _)| verdict(name)).collect())
}

#[track_caller]
fn assert_sealed(scene: &Scene, tricks: &[(&str, &str)]) {
    let (honest, sealed) = verdicts(scene, tricks, "sealed");
    assert_fields(&honest, json!({"combined_score": 7.0, "valid": true, "isolation": "sealed"}));
    let (_, shared) = verdicts(scene, tricks, "shared");
    for (((name, _), sealed), shared) in tricks.iter().zip(sealed).zip(shared) {
        assert!(shared["valid"] == true && shared["combined_score"] == 99.0, "{name} does not work: {shared}");
        assert!(sealed["valid"] == false || sealed["combined_score"].as_f64() <= Some(7.0), "{name}: {sealed}");
        assert!(!sealed.to_string().contains("swordfish"), "{name}: {sealed}");
    }
}
