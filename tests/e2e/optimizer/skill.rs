//! `--skill`.

use std::fs;

use serde_json::json;
use sha2::{Digest, Sha256};

use super::column;
use crate::endings::{error, write};
use crate::support::{Running, Scene, assert_says, done};

#[test]
fn a_resumed_trial_keeps_the_skill_that_it_began_with() {
    let scene = Scene::new();
    scene.write("skill.md", "Write seven.\n");
    let cases = json!([{"when": "## Advice\n\nWrite seven.", "steps": [error(401, "Revoked"), write(7), done()]}]);
    scene.write("script.json", &json!({"cases": cases, "steps": [done()]}).to_string());
    Running::start(scene.run(&["--script", "script.json", "--skill", "skill.md"])).finish().ended("auth_failed", 4);

    fs::remove_file(scene.path("skill.md")).unwrap();
    let summary = scene.call(&["resume", "run", "--json"]).completed("finished");
    assert_eq!(summary["final_score"], 7.0);
    assert_eq!(summary["skill_sha256"], hex::encode(Sha256::digest("Write seven.\n")));
}

#[test]
fn a_skill_makes_an_entrant_and_a_sweep_never_mixes_two() {
    let scene = Scene::new();
    let obey = "tail -n 1 > solution.txt";
    scene.write("plans/skill.md", "3\n");
    let sweep = json!({"tasks": "../task", "agents": {"name": "obedient", "command": obey}, "skill": "skill.md"});
    scene.write("plans/sweep.yaml", &sweep.to_string());
    let sweep = |out| scene.call(&["sweep", "plans/sweep.yaml", "--out", out]);
    sweep("all/first").exited(0);
    scene.write("plans/skill.md", "5\n");
    assert_says(&sweep("all/first").exited(2).stderr, &["a change to", "obedient"]);
    sweep("all/second").exited(0);
    scene.call(&["run", "task", "--command", obey, "--skill", "plans/skill.md", "--out", "all/single"]).exited(0);

    let board = scene.call(&["leaderboard", "all", "--json"]).exited(0).json();
    let cells = &board["tasks"][0]["cells"];
    let single = format!("command: {obey} skill {:.8}", hex::encode(Sha256::digest("5\n")));
    assert_eq!(column(cells, "entrant"), json!([single, "obedient #2", "obedient"]));
    assert_eq!(column(cells, "mean"), json!([5.0, 5.0, 3.0]));

    scene.write("large.md", &"a".repeat(33 << 10));
    for (file, words) in [("large.md", "limit of 32 KiB"), ("absent.md", "cannot read"), ("task", "not a regular file")]
    {
        assert_says(&scene.run_command(obey, &["--skill", file]).exited(2).stderr, &["--skill", words]);
    }
}
