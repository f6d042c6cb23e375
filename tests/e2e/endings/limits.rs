//! The plan's usage limits, and the time limit.

use serde_json::{Value, json};

use super::upstream::Upstream;
use super::{assert_says, diagnostics, error, with, write};
use crate::support::{Running, Scene, assert_fields, bash, done, with_growing_limit};

/// The first second of 2100.
pub const FAR_RESET: i64 = 4_102_444_800;

fn limit_headers(fields: Value) -> Value {
    let fields = fields.as_object().unwrap().iter();
    let named = fields.map(|(name, value)| (format!("anthropic-ratelimit-unified-{name}"), value.clone()));
    json!({"headers": Value::Object(named.collect())})
}

pub fn spent(reset: i64) -> Value {
    let fields = json!({"status": "rejected", "reset": reset, "representative-claim": "five_hour", "overage-status": "rejected"});
    with(error(429, "You have reached your usage limit"), limit_headers(fields))
}

fn paid(step: Value, reset: i64) -> Value {
    with(step, limit_headers(json!({"status": "rejected", "reset": reset, "overage-status": "allowed"})))
}

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

#[test]
fn a_usage_limit_is_waited_out_with_the_clock_stopped() {
    let scene = Scene::new();
    let upstream = Upstream::answering(|request| match request.number {
        0 => write(2),
        1 => spent(now() + 4),
        2 => write(3),
        _ => done(),
    });
    let summary = Running::start(upstream.run(&scene, &[])).finish().completed("finished");
    assert_fields(&summary, json!({"final_score": 3.0, "actual_turns": 3, "resume_at": null}));
    assert_fields(&diagnostics(&scene), json!({"usage_limit_waits": 1, "requests": 4, "retries": 0}));
    assert!(upstream.requests()[2].mentions("echo 2 > solution.txt"));

    let (waiting, waited) = (&scene.events("waiting")[0], &scene.events("waited")[0]);
    assert_eq!(waiting["agent_seconds"], waited["agent_seconds"]);
    let time = |value: &Value| value.as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert!(time(&scene.events("request")[2]["time"]) >= time(&scene.events("fault")[0]["retry_at"]));
    assert!(diagnostics(&scene)["waited_seconds"].as_f64().unwrap() >= 1.0);
}

#[test]
fn a_resumed_trial_has_only_what_is_left_of_its_turns_and_counts_each_once() {
    let scene = Scene::new();
    let steps = json!([write(2), spent(FAR_RESET), write(3), write(4), write(5)]);
    let first = scene.run_script(steps, &["--no-wait", "--max-turns", "3"]).ended("usage_limited", 75);
    let summary = scene.call(&["resume", "run", "--json"]).completed("turn_limit");
    assert_fields(
        &summary,
        json!({"final_score": 4.0, "actual_turns": 3, "cost_usd": 0.0012, "session_id": first["session_id"]}),
    );
    assert_fields(&summary["usage"], json!({"input_tokens": 300, "output_tokens": 60}));
    assert_fields(&diagnostics(&scene), json!({"resumptions": 1, "requests": 4, "error": null}));
    for record in ["progress.log", "agent.log", "trace_steps.txt", "trajectory.json"] {
        let text = scene.read(&format!("run/{record}"));
        assert!(text.contains("echo 2") && text.contains("echo 4"), "{record}:\n{text}");
    }
}

#[test]
fn overage_stops_the_trial_until_it_is_allowed() {
    let scene = Scene::new();
    let steps = json!([paid(write(2), FAR_RESET), paid(write(3), FAR_RESET), paid(done(), FAR_RESET)]);
    let summary = scene.run_script(steps, &["--no-wait"]).ended("usage_limited", 75);
    assert_says(&summary["error"], "--allow-overage");
    assert_eq!(diagnostics(&scene)["requests"], 1);
    let summary = scene.call(&["resume", "run", "--json", "--allow-overage"]).completed("finished");
    assert_eq!(summary["final_score"], 3.0);
    assert!(summary["flags"].as_array().unwrap().contains(&"overage".into()));
}

#[test]
fn overage_with_no_reset_ahead_is_not_probed_at_a_price() {
    let scene = Scene::new();
    scene.run_script(json!([paid(write(2), now() - 60), done()]), &[]).ended("usage_limited", 75);
    assert_fields(&diagnostics(&scene), json!({"requests": 1, "usage_limit_waits": 0}));
}

#[test]
fn max_usage_leaves_the_rest_of_a_window() {
    let scene = Scene::new();
    let at = |step, used: f64| {
        with(step, limit_headers(json!({"status": "allowed", "5h-utilization": used, "5h-reset": FAR_RESET})))
    };
    let steps = json!([at(write(2), 0.79), at(write(3), 0.8), done()]);
    let summary = scene.run_script(steps, &["--max-usage", "80%", "--no-wait"]).ended("usage_limited", 75);
    assert_says(&summary["error"], "5-hour window is 80% used");
    assert_fields(&summary, json!({"best_score": 3.0, "resume_at": "2100-01-01T00:00:00Z"}));
    assert_eq!(diagnostics(&scene)["requests"], 2);
}

#[test]
fn the_time_limit_binds_in_a_sleeping_tool_and_the_last_version_is_scored() {
    // The detached child ignores every signal but SIGKILL.
    let child = "trap \"\" INT TERM HUP; while :; do date +%s%N > beat; sleep 0.1; done";
    let line = format!("setsid sh -c '{child}' > /dev/null 2>&1 & echo 7 > solution.txt");
    let step = bash(&format!("{line}; until [ -e beat ]; do sleep 0.1; done; touch asleep; sleep 1000 | cat"));
    let (scene, finished) = with_growing_limit(12, |seconds| {
        let scene = Scene::new();
        let finished = scene.run_script(json!([step, done()]), &["--timeout", &format!("{seconds}s")]);
        scene.path("run/workspace/asleep").exists().then_some((scene, finished))
    });
    let summary = finished.completed("time_limit");
    assert_fields(&summary, json!({"timed_out": true, "final_score": 7.0, "actual_turns": 1, "cost_usd": 0.0004}));
    let stopped: jiff::Timestamp = scene.events("segment_ended")[0]["time"].as_str().unwrap().parse().unwrap();
    let last_beat = scene.path("run/workspace/beat").metadata().unwrap().modified().unwrap();
    assert!(last_beat.duration_since(std::time::UNIX_EPOCH).unwrap().as_millis() <= stopped.as_millisecond() as u128);
}

#[test]
fn time_that_runs_out_before_any_answer_is_no_result() {
    let steps = json!([with(done(), json!({"delay": 1000}))]);
    let (scene, finished) = with_growing_limit(12, |seconds| {
        let scene = Scene::new();
        let finished = scene.run_script(steps.clone(), &["--timeout", &format!("{seconds}s")]);
        (!scene.events("request").is_empty()).then_some((scene, finished))
    });
    finished.ended("provider_failed", 75);
    assert_says(&diagnostics(&scene)["headline"], "never reached the model");
}

#[test]
fn a_model_that_the_plan_lacks_is_not_waited_for() {
    let mut needs_credits = error(429, "Usage credits are required");
    needs_credits["body"]["error"]["details"] = json!({"error_code": "credits_required"});
    let claim =
        json!({"status": "rejected", "reset": now() + 86_400, "representative-claim": "seven_day_overage_included"});
    for step in [needs_credits, with(error(429, "Rejected"), limit_headers(claim))] {
        let summary = Scene::new().run_script(json!([step, done()]), &[]).ended("model_unavailable", 4);
        assert_says(&summary["error"], "only for usage credits");
    }
}

#[test]
fn a_models_own_window_is_guarded_like_the_others() {
    let step = with(write(2), limit_headers(json!({"7d_oi-utilization": 0.9, "7d_oi-reset": FAR_RESET})));
    let summary = Scene::new().run_script(json!([step, done()]), &["--max-usage", "80%"]).ended("usage_limited", 75);
    assert_says(&summary["error"], "the model's 7-day window is 90% used");
}
