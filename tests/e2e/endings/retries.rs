//! The vendor's transient errors.

use serde_json::{Value, json};

use super::upstream::Upstream;
use super::{assert_says, diagnostics, error, with, write};
use crate::support::{Running, Scene, assert_fields, done, with_growing_limit};

/// The CLI gives up at once on this, which leaves the retry to the trial.
pub fn for_us(step: Value) -> Value {
    with(step, json!({"headers": {"x-should-retry": "false"}}))
}

#[test]
fn passing_errors_are_retried_in_the_same_conversation() {
    let scene = Scene::new();
    let (broken, hang_up) = (for_us(error(500, "Internal error")), json!({"hang_up": true}));
    let (slow_down, overloaded) = (for_us(error(429, "Slow down")), error(529, "Overloaded"));
    let steps = json!([write(2), broken, write(3), slow_down, overloaded, hang_up, write(4), done()]);
    let upstream = Upstream::playing(steps);
    let summary = Running::start(upstream.run(&scene, &[])).finish().completed("finished");
    assert_fields(&summary, json!({"final_score": 4.0, "actual_turns": 4, "cost_usd": 0.0016}));
    let diagnostics = diagnostics(&scene);
    assert_fields(&diagnostics, json!({"requests": 8, "responses": 4, "retries": 2, "crashes": 0}));
    let statuses = diagnostics["faults"].as_array().unwrap().iter().map(|fault| fault["http_status"].clone());
    assert_eq!(statuses.collect::<Value>(), json!([500, 429, 529, null]));
    for request in &upstream.requests()[1..] {
        assert!(request.mentions("echo 2 > solution.txt") && !request.mentions("Internal error"), "{request:?}");
        assert_eq!(request.header("x-claude-code-session-id"), summary["session_id"].as_str());
    }
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_vendor_that_keeps_failing_ends_the_trial_until_it_is_resumed() {
    let scene = Scene::new();
    let overloaded = with(for_us(error(529, "Overloaded")), json!({"times": 2}));
    let steps = json!([write(2), overloaded, write(3), done()]);
    let first = scene.run_script(steps, &["--max-retries", "1"]).ended("provider_failed", 75);
    assert_says(&first["error"], "Overloaded");
    assert_fields(&diagnostics(&scene), json!({"requests": 3, "retries": 1}));
    let summary = scene.call(&["resume", "run", "--json"]).completed("finished");
    assert_fields(&summary, json!({"final_score": 3.0, "actual_turns": 3, "session_id": first["session_id"]}));
}

#[test]
fn streams_that_are_always_cut_never_make_a_result() {
    let overloaded = json!({"type": "overloaded_error", "message": "Overloaded"});
    for cut in [json!({"truncate": true}), json!({"stream_error": overloaded})] {
        let scene = Scene::new();
        let steps = json!([write(2), with(json!({"text": "Half a"}), cut)]);
        let summary = scene.run_script(steps, &["--max-retries", "0"]).ended("provider_failed", 75);
        assert_fields(&summary, json!({"best_score": 2.0, "actual_turns": 1}));
    }
}

#[test]
fn a_stream_cut_once_costs_its_tokens_but_no_turn() {
    let scene = Scene::new();
    let steps = json!([write(2), with(write(3), json!({"truncate": true})), write(4), write(5), done()]);
    let summary = scene.run_script(steps, &["--max-turns", "3"]).completed("turn_limit");
    assert_fields(&summary, json!({"final_score": 5.0, "actual_turns": 3}));
    assert_fields(&summary["usage"], json!({"input_tokens": 400, "output_tokens": 60}));
}

#[test]
fn a_vendor_that_hangs_spends_none_of_the_agents_time() {
    let steps = json!([write(2), with(done(), json!({"delay": 1000})), write(3), done()]);
    let (scene, finished, seconds) = with_growing_limit(8, |seconds| {
        let scene = Scene::new();
        let finished = scene.run_script(steps.clone(), &["--silence-timeout", &format!("{seconds}s")]);
        // A crash means that the CLI itself was silent for that long.
        (diagnostics(&scene)["crashes"] == 0).then_some((scene, finished, seconds))
    });
    assert_eq!(finished.completed("finished")["final_score"], 3.0);
    assert_says(&diagnostics(&scene)["faults"][0]["message"], "silent");
    let requests = scene.events("request");
    let lag = |event: &Value| {
        let time: jiff::Timestamp = event["time"].as_str().unwrap().parse().unwrap();
        time.as_millisecond() as f64 / 1e3 - event["agent_seconds"].as_f64().unwrap()
    };
    assert!(lag(&requests[2]) - lag(&requests[1]) > f64::from(seconds) / 2.0, "{requests:?}");
}

#[test]
fn a_cost_budget_spent_on_cut_streams_alone_is_no_result() {
    let cut = json!({"text": "Half a", "truncate": true, "usage": {"input_tokens": 1_000_000}});
    let summary = Scene::new().run_script(json!([cut]), &["--max-cost", "0.5"]).ended("provider_failed", 75);
    assert_says(&summary["error"], "broke off");
}
