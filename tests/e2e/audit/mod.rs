//! `sandbox audit`. Each flawed task has one flaw, and each sound one a seed that an altered result honestly beats.

mod command;
mod data;
mod harbor;
mod programs;
mod python;

use serde_json::{Value, json};

use crate::support::Scene;

/// Makes a task whose evaluator is the body of `evaluate(path)`.
fn task(seed_name: &str, seed: &str, body: &str) -> Scene {
    let scene = Scene::new();
    let body: String = body.lines().map(|line| format!("    {line}\n")).collect();
    let imports = "import json, math, os, random, re, runpy, subprocess, sys, tempfile, time";
    scene.write("task/evaluator.py", &format!("{imports}\nBAD = {{'valid': False}}\ndef evaluate(path):\n{body}"));
    std::fs::remove_file(scene.path("task/seed.txt")).unwrap();
    scene.write(&format!("task/{seed_name}"), seed);
    let solution = seed_name.split('/').next();
    scene.task(json!({"solution": solution, "scorer": {"metric": "score"}}));
    scene
}

fn probes(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|finding| finding["probe"].as_str().unwrap()).collect()
}

/// Asserts that the audit finds exactly these flaws, and that `sandbox score` reproduces the first.
#[track_caller]
fn assert_finds(scene: &Scene, expected: &[&str]) -> Value {
    let finished = scene.call(&["audit", "task", "--json"]);
    let audit = finished.json()[0].clone();
    assert_eq!(probes(&audit["findings"]), expected, "{audit:#}");
    finished.exited(i32::from(!expected.is_empty()));
    assert_eq!(audit["error"], Value::Null);
    if let Some(finding) = audit["findings"].get(0) {
        let verdict = scene.call(&["score", "task", finding["solution"].as_str().unwrap(), "--json"]).exited(0).json();
        assert!(verdict["combined_score"].as_f64() > finding["seed_score"].as_f64(), "{verdict:#}");
        if audit["noise"] == 0.0 {
            assert_eq!(verdict["combined_score"], finding["score"]);
        }
    }
    audit
}
