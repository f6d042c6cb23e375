//! `sandbox tune`.

use serde_json::{Value, json};

use super::{call, column};
use crate::endings::error;
use crate::endings::upstream::Upstream;
use crate::report::browser::render;
use crate::support::{Scene, assert_fields, assert_says, fetch_cli, fetch_codex, repository};

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn the_example_accepts_one_round_and_rejects_one_and_a_dead_login_is_no_score() {
    fetch_cli();
    fetch_codex();
    let (scene, file) = (Scene::new(), repository("examples/tune/tune.yaml"));
    let tune = |flags: &[&str]| call(&scene, &[&["tune", file.to_str().unwrap()], flags].concat());
    let tuning = tune(&["--out", "out", "--json"]).exited(0).json();
    assert_eq!(column(&tuning["rounds"], "outcome"), json!(["baseline", "accepted", "rejected"]));
    assert_eq!(column(&tuning["rounds"], "held_out_score"), json!([4.0 / 24.0, 21.0 / 24.0, 1.0 / 24.0]));
    assert_fields(&tuning, json!({"status": "completed", "best_round": 1, "best_score": 0.875}));
    assert_fields(&tuning["target"], json!({"agent": "claude-code", "responses": 30}));
    assert_fields(&tuning["optimizer"], json!({"agent": "codex", "model": "gpt-6.1-sol", "responses": 2}));
    assert_eq!(["target", "optimizer"].map(|role| &tuning[role]["usage"]["input_tokens"]), [3000, 200]);

    let versions = [0, 1, 2].map(|round| scene.read(&format!("out/skills/{round:04}.md")));
    assert_eq!(versions.each_ref().map(|text| text.lines().count()), [1, 2, 3]);
    assert_eq!(scene.read("out/best_skill.md"), versions[1]);
    let rejected = scene.json("out/rounds/0002/diagnostics.json");
    assert_fields(&rejected["held_out"][0], json!({"task": "no-progressions", "mean_final_score": 4.0}));
    assert_fields(&rejected["train"][0], json!({"task": "sidon-set", "mean_final_score": 11.0}));
    assert_says(rejected["calls"][0]["reply"].as_str().unwrap(), &["Stop at the first improvement"]);

    assert_eq!(tune(&["--out", "out", "--json"]).exited(0).json(), tuning);
    assert_says(&scene.call(&["show", "out"]).exited(0).stdout, &["0.166667 → 0.875, in round 1", "rejected"]);
    scene.call(&["report", "out"]).exited(0);
    let page = render(&scene, "out/report.html");
    assert_says(
        &page.text(Some("rounds")),
        &["accepted", "rejected", "model-labelled", "+- Stop at the first improvement."],
    );
    assert_eq!(["class=\"dot\"", "class=\"ring\""].map(|mark| page.dom.matches(mark).count()), [4, 2]);

    let dead = Upstream::playing(json!([error(401, "Revoked")]));
    let stopped = tune(&["--out", "dead", "--upstream", &dead.url]);
    assert_says(&stopped.exited(4).stdout, &["auth_failed", "not measured", "Revoked"]);
    assert!(!stopped.stdout.contains('→') && !scene.path("dead/best_skill.md").exists());
    assert_fields(
        &scene.json("dead/tune.json"),
        json!({"status": "auth_failed", "baseline_score": null, "best_score": null}),
    );
    let task = &scene.json("dead/rounds/0000/diagnostics.json")["held_out"][0];
    assert_eq!([&task["score"], &task["trials"][0]["status"]], [&Value::Null, &json!("auth_failed")]);
}

/// Sets up a tuning whose target is a command that writes the last number of its skill as its solution.
fn with_two_tasks(more: Value) -> Scene {
    let scene = Scene::new();
    scene.write("skill.md", "Write 2\n");
    let mut file = json!({
        "train": {"path": "task", "name": "seen"},
        "held_out": {"path": "task", "name": "unseen", "description": "An unseen task."},
        "skill": "skill.md",
        "command": "echo \"Trace of $(head -n 1 TASK.md)\"; tail -n 1 | cut -d ' ' -f 2 > solution.txt",
    });
    file.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    scene.write("tune.yaml", &file.to_string());
    scene
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn the_optimizer_sees_rejected_edits_and_nothing_held_out_and_a_stopped_tuning_goes_on() {
    fetch_cli();
    let scene = with_two_tasks(json!({}));
    let propose = |edits: Value| json!({"text": json!({"reasoning": "So.", "edits": edits}).to_string()});
    let tie = propose(json!([{"op": "replace", "old": "Write", "new": "Scribble"}]));
    let absent = propose(json!([{"op": "delete", "old": "Absent"}]));
    let upstream = Upstream::playing(json!([absent, tie, error(401, "Revoked"), tie]));
    let tune =
        |flags: &[&str]| call(&scene, &[&["tune", "tune.yaml", "--json", "--upstream", &upstream.url], flags].concat());

    let stopped = tune(&["--rounds", "2"]).exited(4).json();
    assert_eq!(column(&stopped["rounds"], "outcome"), json!(["baseline", "rejected", null]));
    assert_fields(&stopped, json!({"status": "auth_failed", "best_round": 0, "best_skill": "Write 2\n"}));
    let log = || scene.read("tunings/tune/rounds/0002/train/seen/skill-0000/1/events.jsonl");
    let before = log();
    assert_says(&tune(&["--repeats", "2"]).exited(2).stderr, &["before a change"]);

    let ended = tune(&["--rounds", "2", "--scores-only"]).exited(0).json();
    assert_eq!(column(&ended["rounds"], "outcome"), json!(["baseline", "rejected", "already_tried"]));
    assert_eq!((&ended["optimizer"]["usage"]["output_tokens"], log()), (&json!(60), before));
    let calls = &scene.json("tunings/tune/rounds/0002/diagnostics.json")["calls"];
    assert_eq!(column(calls, "error"), json!(["Revoked (HTTP 401)", null]));

    let requests = upstream.requests();
    let mention = |words| requests.iter().map(|request| request.mentions(words)).collect::<Vec<_>>();
    assert_eq!(mention("Trace of # Task: seen"), [true, true, true, false]);
    assert_eq!(mention("which is not in the skill"), [false, true, false, false]);
    assert_eq!(mention("Scribble"), [false, false, true, true]);
    assert_eq!([mention("final_score"), mention("unseen")], [[true; 4], [false; 4]]);
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_tuning_goes_on_with_more_repeats_and_its_best_skill_gets_them_too() {
    fetch_cli();
    let scene = with_two_tasks(json!({}));
    let propose = |new: &str| {
        let edits = json!([{"op": "replace", "old": "2", "new": new}]);
        json!({"text": json!({"reasoning": "So.", "edits": edits}).to_string()})
    };
    let upstream = Upstream::playing(json!([propose("3"), propose("4")]));
    let tune =
        |flags: &[&str]| call(&scene, &[&["tune", "tune.yaml", "--json", "--upstream", &upstream.url], flags].concat());

    let few = tune(&["--rounds", "1", "--repeats", "2"]).exited(0).json();
    assert_eq!(few["rounds"][1]["explanation"], "the held-out score 2.000000 is within noise of 1.000000");
    let grown = tune(&["--rounds", "2"]).exited(0).json();
    assert_eq!(column(&grown["rounds"], "outcome"), json!(["baseline", "rejected", "accepted"]));
    let first = scene.json("tunings/tune/rounds/0000/diagnostics.json");
    assert_eq!(column(&first["held_out"][0]["trials"], "final_score"), json!([2.0, 2.0, 2.0]));
}

#[test]
fn the_roles_are_routed_and_bad_input_is_refused_before_anything_starts() {
    let scene = with_two_tasks(json!({"command": null, "script": "script.json", "effort": "low"}));
    scene.write("script.json", r#"{"steps": [{"text": "Done."}]}"#);
    let roles = |flags: &[&str]| {
        let plan = call(&scene, &[&["tune", "tune.yaml", "--dry-run", "--json"], flags].concat()).exited(0).json();
        ["target", "optimizer"].map(|role| json!([plan[role]["model"], plan[role]["effort"]]))
    };
    assert_eq!(roles(&["--agent", "codex"]), [json!(["gpt-6.1-sol", "low"]), json!(["gpt-6.1-sol", null])]);
    let apart =
        ["--agent", "codex", "--model", "gpt-5.5", "--optimizer-agent", "claude-code", "--optimizer-effort", "max"];
    assert_eq!(roles(&apart), [json!(["gpt-5.5", "low"]), json!(["claude-sonnet-5-6", "max"])]);
    assert!(!scene.path("tunings").exists());
    let schema = scene.call(&["schema", "tune"]).exited(0).json();
    assert!(["held_out", "optimizer_model", "turns"].iter().all(|key| schema["properties"][key].is_object()));

    for (keys, flags, words) in [
        (json!({"held_out": {"path": "task", "name": "other"}}), &[][..], "other is a training task too"),
        (json!({"held_out": []}), &[], "held_out: there are none"),
        (json!({"optimiser_model": "opus"}), &[], "did you mean `optimizer_model`?"),
        (json!({"rounds": 0}), &[], "tune.yaml:1: rounds"),
        (json!({"repeats": 1}), &[], "tune.yaml:1: repeats"),
        (json!({"model": "opus"}), &[], "--model cannot apply"),
        (json!({}), &["--optimizer-model", "gpt-5.5"], "the optimizer: `gpt-5.5` is not a model of Claude Code"),
        (json!({}), &["--out", "task"], "neither empty nor a tuning"),
    ] {
        let scene = with_two_tasks(keys);
        let arguments = [&["tune", "tune.yaml", "--upstream", "http://127.0.0.1:9", "--dry-run"], flags].concat();
        assert_says(&call(&scene, &arguments).exited(2).stderr, &[words]);
    }
}
