//! A vendor that stops answering, which must never cost the agent its time or look like its crash.

use std::time::Duration;

use serde_json::{Value, json};

use super::retries::for_us;
use super::upstream::Upstream;
use super::{assert_says, diagnostics, error, with, write};
use crate::support::{Running, Scene, assert_fields, bash, done, with_growing_limit};

#[derive(Clone, Copy, PartialEq)]
enum Stall {
    BeforeHeaders,
    MidStream,
    WithPings,
    /// In the request that is not streamed, with which the CLI follows an empty stream.
    InFallback,
}

/// Returns a vendor that stalls once, between a turn that scores 2 and one that scores 3.
fn stalling(stall: Stall) -> Upstream {
    Upstream::answering(move |request| match (request.number, stall) {
        (0, _) => write(2),
        (1, Stall::MidStream) => json!({"stall": ""}),
        (1, Stall::WithPings) => json!({"stall": "event: ping\ndata: {\"type\": \"ping\"}\n\n"}),
        (1, Stall::InFallback) => json!({"status": 200, "events": []}),
        (1, Stall::BeforeHeaders) | (2, Stall::InFallback) => {
            std::thread::sleep(Duration::from_secs(1000));
            json!({"hang_up": true})
        }
        _ if request.body["stream"] != true => for_us(error(529, "Overloaded")),
        _ if request.mentions("echo 3") => done(),
        _ => write(3),
    })
}

#[track_caller]
fn assert_refunded(scene: &Scene, summary: &Value) {
    assert_fields(summary, json!({"stop_reason": "finished", "final_score": 3.0, "actual_turns": 3}));
    let diagnostics = diagnostics(scene);
    assert_says(&diagnostics["faults"].to_string().into(), "silent");
    assert_eq!(diagnostics["crashes"], 0);
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn at_default_settings_the_gateway_sees_every_stall_before_the_cli_does() {
    let cases: [(Stall, &[&str]); 5] = [
        (Stall::BeforeHeaders, &[]),
        (Stall::MidStream, &[]),
        (Stall::InFallback, &[]),
        (Stall::WithPings, &[]),
        (Stall::MidStream, &["--timeout", "2m"]),
    ];
    let trials = cases.map(|(stall, flags)| {
        let (scene, upstream) = (Scene::new(), stalling(stall));
        (Running::start(upstream.run(&scene, flags)), scene, upstream, stall)
    });
    for (running, scene, upstream, stall) in trials {
        assert_refunded(&scene, &running.finish().completed("finished"));
        assert!(stall != Stall::InFallback || upstream.requests()[2].body["stream"] != true);
    }
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn time_that_runs_out_during_a_stall_is_given_back() {
    let (scene, summary) = with_growing_limit(12, |seconds| {
        let (scene, timeout, silence) = (Scene::new(), format!("{seconds}s"), format!("{}s", seconds * 3 / 2));
        let run = stalling(Stall::WithPings).run(&scene, &["--timeout", &timeout, "--silence-timeout", &silence]);
        let summary = Running::start(run).finish().json();
        (summary["stop_reason"] == "finished").then_some((scene, summary))
    });
    assert_refunded(&scene, &summary);
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn an_answer_that_is_only_slow_gives_the_agent_no_more_time() {
    let beat = bash("echo 2 > solution.txt; (setsid sh -c 'while sleep 0.2; do touch beat; done' &) > /dev/null 2>&1");
    let (scene, finished) = with_growing_limit(8, |seconds| {
        let (scene, slow) = (Scene::new(), with(write(3), json!({"delay": seconds + 5})));
        let finished = scene.run_script(json!([beat, slow, done()]), &["--timeout", &format!("{seconds}s")]);
        (scene.events("request").len() == 2 && scene.path("run/workspace/beat").exists()).then_some((scene, finished))
    });
    assert_eq!(finished.completed("time_limit")["final_score"], 2.0);
    let answered: jiff::Timestamp = scene.events("response")[1]["time"].as_str().unwrap().parse().unwrap();
    let last_beat = scene.path("run/workspace/beat").metadata().unwrap().modified().unwrap();
    assert!(jiff::Timestamp::try_from(last_beat + Duration::from_secs(1)).unwrap() < answered);
}

#[test]
fn the_clis_own_timers_are_off_and_its_tool_calls_are_streamed() {
    let line = "env | grep -E '^(API_|CLAUDE_ENABLE)' | sort > seen.txt";
    let (scene, upstream) = (Scene::new(), Upstream::playing(json!([bash(line), done()])));
    Running::start(upstream.run(&scene, &[])).finish().completed("finished");
    let expected = "API_FORCE_IDLE_TIMEOUT=0\nAPI_TIMEOUT_MS=2147483647\nCLAUDE_ENABLE_BYTE_WATCHDOG=0\n\
        CLAUDE_ENABLE_STREAM_WATCHDOG=0\n";
    assert_eq!(scene.read("run/workspace/seen.txt"), expected);
    assert_eq!(upstream.requests()[0].body["tools"][0]["eager_input_streaming"], true);
}
