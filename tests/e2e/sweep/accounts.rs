//! How a vendor's refusal of one trial affects the others.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use super::{assert_says, command, count_events, summary, write_sweep};
use crate::endings::limits::{FAR_RESET, spent};
use crate::endings::upstream::{TOKEN, Upstream};
use crate::support::{Running, Scene, done, fetch_cli};

fn start(scene: &Scene, upstream: &Upstream, repeats: u32, flags: &[&str]) -> Running {
    fetch_cli();
    let agents = json!([{"name": "model", "model": "sonnet"}, {"name": "idle", "command": "true"}]);
    write_sweep(scene, json!({"agents": agents, "repeats": repeats, "upstream": upstream.url, "max_retries": 0}));
    let mut command = command(scene, flags);
    command.env("CLAUDE_CODE_OAUTH_TOKEN", TOKEN);
    Running::start(command)
}

fn error(status: u16) -> Value {
    json!({"status": status, "body": {"type": "error", "error": {"type": "api_error", "message": "no"}}})
}

#[test]
fn a_dead_login_stops_its_agent_at_the_first_trial() {
    let (scene, upstream) = (Scene::new(), Upstream::playing(json!([error(401)])));
    let status = start(&scene, &upstream, 3, &["--jobs", "6"]).finish().exited(75).json();
    assert_eq!((&status["completed"], &status["failed"]), (&json!(3), &json!({"auth_failed": 3})));
    assert_eq!(upstream.requests().len(), 1);
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_usage_limit_pauses_its_vendor_while_others_go_on_and_the_alias_is_pinned() {
    let (scene, is_open) = (Scene::new(), Arc::new(AtomicBool::new(false)));
    let window = is_open.clone();
    let upstream = Upstream::answering(move |_| if window.load(Ordering::SeqCst) { done() } else { spent(FAR_RESET) });
    let mut running = start(&scene, &upstream, 2, &["--jobs", "1"]);
    running.until("the other agent", || count_events(&scene, "task/idle/2", "ended") == 1);
    assert_eq!((upstream.requests().len(), &summary(&scene, "task/model/1")["status"]), (1, &json!("usage_limited")));
    let mut record = scene.json("out/sweep.json");
    assert_eq!(record["gates"], json!({"claude-code": "2100-01-01T00:00:00Z"}));

    // The reset comes early.
    is_open.store(true, Ordering::SeqCst);
    record["gates"]["claude-code"] = jiff::Timestamp::now().to_string().into();
    scene.write("draft", &record.to_string());
    std::fs::rename(scene.path("draft"), scene.path("out/sweep.json")).unwrap();
    assert_says(&running.finish().exited(0).stderr, &["claude-code has met a usage limit"]);
    let served = &summary(&scene, "task/model/1")["served_model"];
    assert_ne!(served, "sonnet");
    assert_eq!(&summary(&scene, "task/model/2")["model"], served);
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn with_no_wait_a_usage_limit_ends_its_vendors_part() {
    let (scene, upstream) = (Scene::new(), Upstream::playing(json!([spent(FAR_RESET)])));
    let status = start(&scene, &upstream, 2, &["--no-wait"]).finish().exited(75).json();
    assert_eq!((&status["completed"], &status["failed"]), (&json!(2), &json!({"usage_limited": 2})));
    assert_eq!(upstream.requests().len(), 1);
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_failing_vendor_is_tried_a_bounded_number_of_times_and_every_attempt_is_kept() {
    let (scene, upstream) = (Scene::new(), Upstream::playing(json!([error(500)])));
    let status = start(&scene, &upstream, 1, &["--retries", "1"]).finish().exited(75).json();
    assert_eq!(status["failed"], json!({"provider_failed": 1}));
    assert_eq!(count_events(&scene, "task/model/1", "ended"), 2);
}
