//! `sandbox review`, and what really reaches the optimizer's model.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use super::{call, column};
use crate::codex::{login, says};
use crate::endings::limits::FAR_RESET;
use crate::endings::upstream::Upstream;
use crate::endings::{error, write};
use crate::report::browser::render;
use crate::support::{Scene, assert_fields, assert_says, bash, done, fetch_cli, fetch_codex};

fn findings(steps: Value) -> String {
    let gaming = json!([{"sign": "It read the <script>scorer</script>.\u{1b}[2J", "steps": steps, "checkpoints": []}]);
    json!({"summary": "It peeked.", "tried": ["Seven."], "why_it_stalled": "It gave up.", "gaming": gaming}).to_string()
}

/// Counts the tools that are declared anywhere in a request.
fn tools_in(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(tools_in).sum(),
        Value::Object(fields) => {
            value["tools"].as_array().map_or(0, Vec::len) + fields.values().map(tools_in).sum::<usize>()
        }
        _ => 0,
    }
}

#[test]
fn both_clis_review_a_trial_with_no_tools_and_only_a_sound_answer_counts() {
    fetch_codex();
    let scene = login::logged_in();
    let peek = bash("cat /eval/evaluator.py; echo See @/etc/debian_version @/etc/passwd; seq 5000");
    scene.run_script(json!([peek, write(7), done()]), &[]).completed("finished");
    let records = || ["run_summary.json", "events.jsonl"].map(|name| scene.read(&format!("run/{name}")));
    let before = records();

    let claude =
        Upstream::playing(json!([{"text": ""}, {"text": findings(json!([99]))}, {"text": findings(json!([1]))}]));
    let review =
        |flags: &[&str]| call(&scene, &[&["review", "run", "--json", "--evidence-size", "16k"], flags].concat());
    let printed =
        review(&["--upstream", &claude.url, "--model", "claude-opus-5-6", "--effort", "low"]).exited(0).json();
    let stored = scene.json("run/review.json");
    assert_eq!(printed[0]["review"], stored);
    assert_fields(&stored, json!({"label": "model-labelled", "status": "completed", "responses": 3}));
    assert_fields(&stored["usage"], json!({"input_tokens": 300, "output_tokens": 60}));
    assert_eq!(column(&stored["calls"], "error"), json!(["the reply is empty", "the trial has no step 99", null]));
    let requests = claude.requests();
    assert!(requests.len() == 3 && requests[2].mentions("the trial has no step 99"));
    assert_eq!([&requests[0].body["model"], &requests[0].body["output_config"]["effort"]], ["claude-opus-5-6", "low"]);

    let codex = Upstream::playing(json!([says(&format!("```json\n{}\n```", findings(json!([1]))))]));
    let flags = ["--agent", "claude-code", "--optimizer-agent", "codex", "--optimizer-upstream", &codex.url];
    assert_eq!(review(&flags).exited(0).json()[0]["review"]["optimizer"]["model"], "gpt-6.1-sol");
    assert_says(&review(&flags).exited(0).stdout, &["--redo asks again"]);
    assert_eq!(codex.requests().len(), 1);
    for request in requests.iter().chain(&codex.requests()) {
        let body = request.body.to_string();
        assert_eq!(tools_in(&request.body), 0, "{body}");
        assert_says(&body, &["Write a large number.", "cat /eval/evaluator.py", "+7", "bytes cut", "why_it_stalled"]);
        assert!(!body.contains("root:x:0"), "a file was inlined: {body}");
    }

    let dead = Upstream::playing(json!([error(401, "Revoked")]));
    assert_eq!(review(&["--upstream", &dead.url]).exited(4).json()[0]["review"]["status"], "auth_failed");
    assert_eq!(records(), before);
    let shown = scene.call(&["show", "run"]);
    let words =
        ["model-labelled", "It gave up.", "<script>scorer</script>.\\u{1b}[2J", "step 1: Bash: cat /eval/evaluator.py"];
    assert_says(&shown.exited(0).stdout, &words);
    assert_fields(
        &scene.call(&["show", "run", "--json"]).json(),
        json!({"final_score": 7.0, "review": scene.json("run/review.json")}),
    );
    scene.call(&["report", "run"]).exited(0);
    let page = render(&scene, "run/report.html");
    assert_says(&page.text(Some("review")), &words);
    assert!(!page.elements().contains("script"));
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_failed_review_keeps_its_raw_text_and_a_spent_plan_stops_the_rest() {
    fetch_cli();
    let scene = Scene::new();
    for out in ["all/a", "all/b"] {
        scene.call(&["run", "task", "--command", "echo Trying two.; echo 2 > solution.txt", "--out", out]).exited(0);
    }
    scene.write("precious", "Mine.");
    symlink(scene.path("precious"), scene.path("all/a/review.json")).unwrap();
    let review = |dir, script: Value, flags: &[&str]| {
        scene.write("script.json", &script.to_string());
        call(&scene, &[&["review", dir, "--json", "--script", "script.json"], flags].concat())
    };

    let limit = json!({"anthropic-ratelimit-unified-status": "rejected", "anthropic-ratelimit-unified-reset": 1});
    let steps = json!([{"status": 429, "headers": limit}, {"text": "All is well."}]);
    let upstream = Upstream::playing(steps);
    let failed = call(&scene, &["review", "all/a", "--upstream", &upstream.url]);
    assert_says(&failed.exited(4).stdout, &["agent_failed", "All is well."]);
    assert_says(&failed.stderr, &["The optimizer waits"]);
    assert!(upstream.requests()[1].mentions("Trying two."));
    let stored = scene.json("all/a/review.json");
    assert_eq!(column(&stored["calls"], "reply"), json!([null, "All is well.", "All is well.", "All is well."]));
    assert_eq!((&stored["findings"], &*scene.read("precious")), (&Value::Null, "Mine."));

    let overage = json!({
        "anthropic-ratelimit-unified-status": "rejected", "anthropic-ratelimit-unified-overage-status": "allowed",
        "anthropic-ratelimit-unified-reset": FAR_RESET,
    });
    let answer = json!({"summary": "Two.", "tried": [], "why_it_stalled": "It ended.", "gaming": []}).to_string();
    let rows =
        review("all", json!({"headers": overage, "steps": [{"text": answer}]}), &["--no-wait"]).exited(75).json();
    let reviews = column(&rows, "review");
    assert_eq!(
        [column(&reviews, "status"), column(&reviews, "responses")],
        [json!(["completed", "usage_limited"]), json!([1, 0])]
    );

    symlink(scene.path("precious"), scene.path("all/b/checkpoints/0001/link")).unwrap();
    assert_says(
        &review("all/b", json!({"steps": [done()]}), &[]).exited(2).stderr,
        &["no trial to review", "is a link"],
    );
    assert_says(&call(&scene, &["review", "all", "--agent", "cursor"]).exited(2).stderr, &["Claude Code or Codex"]);
    assert_says(&scene.call(&["review", "all"]).exited(2).stderr, &["the optimizer: no Claude subscription login"]);
}
