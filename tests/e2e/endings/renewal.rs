//! The host's login, and its renewal by a stand-in for the host's `claude`.

use std::sync::{Arc, Barrier};

use serde_json::{Value, json};

use super::limits::{FAR_RESET, spent};
use super::upstream::Upstream;
use super::{assert_says, billing, diagnostics, error, write};
use crate::support::{Running, Scene, assert_fields, done};

const OLD: &str = "made-up-old-token";
const NEW: &str = "made-up-new-token";
const NEWEST: &str = "made-up-newest-token";
const REFRESH: &str = "made-up-refresh-token";
const UNEXPIRED: i64 = FAR_RESET * 1000;

fn credentials(token: &str, expires_at: i64) -> String {
    json!({"claudeAiOauth": {"accessToken": token, "refreshToken": REFRESH, "expiresAt": expires_at}}).to_string()
}

/// The stand-in notes each call in `home/calls`.
fn host(expires_at: i64, renews: bool) -> Scene {
    let scene = Scene::new();
    scene.write("home/.claude/.credentials.json", &credentials(OLD, expires_at));
    scene.write("home/renewed.json", &credentials(if renews { NEW } else { OLD }, UNEXPIRED));
    let program = "#!/bin/sh\ncd\necho \"$*\" >> calls\nsleep 1\ncp renewed.json .claude/.credentials.json\n";
    scene.write("bin/claude", program);
    scene
}

fn start(scene: &Scene, host: &Scene, upstream: &Upstream) -> Running {
    let mut command = scene.run(&["--upstream", &upstream.url]);
    let path = format!("{}:{}", host.path("bin").display(), std::env::var("PATH").unwrap());
    command.env("HOME", host.path("home")).env("PATH", path);
    // Were the stand-in not to start, the real CLI would be asked, and must reach no vendor.
    command.env("HTTPS_PROXY", &upstream.url).env("https_proxy", &upstream.url);
    Running::start(command)
}

fn expired() -> Value {
    error(401, "OAuth token has expired")
}

fn tokens(upstream: &Upstream) -> Vec<String> {
    upstream.requests().iter().map(|request| request.token().to_owned()).collect()
}

#[test]
fn a_login_that_expires_is_renewed_and_the_conversation_goes_on() {
    let (scene, upstream) = (host(UNEXPIRED, true), Upstream::playing(json!([write(2), expired(), write(3), done()])));
    let finished = start(&scene, &scene, &upstream).finish();
    let expected = json!({"final_score": 3.0, "auth_source": "claude_login", "actual_turns": 3});
    assert_fields(&finished.completed("finished"), expected);
    assert_eq!(tokens(&upstream), [OLD, OLD, NEW, NEW]);
    assert!(upstream.requests()[2].mentions("echo 2 > solution.txt"));
    assert_eq!(scene.read("home/calls"), "auth status\n");
    assert_eq!(diagnostics(&scene)["login_renewals"], 1);
    [OLD, NEW, REFRESH].iter().for_each(|secret| billing::assert_kept(secret, &scene, &finished));
}

#[test]
fn a_refused_renewal_is_fatal() {
    let (scene, upstream) = (host(UNEXPIRED, false), Upstream::playing(json!([expired(), done()])));
    assert_says(&start(&scene, &scene, &upstream).finish().ended("auth_failed", 4)["error"], "claude auth login");
    assert_eq!(tokens(&upstream), [OLD]);
}

#[test]
fn an_expired_token_is_never_sent_and_a_refusal_of_the_new_one_is_fatal() {
    let (scene, upstream) = (host(1, true), Upstream::playing(json!([expired(), done()])));
    start(&scene, &scene, &upstream).finish().ended("auth_failed", 4);
    assert_eq!(tokens(&upstream), [NEW]);
    assert_eq!(scene.read("home/calls"), "auth status\n");
}

#[test]
fn a_renewed_login_that_meets_a_usage_limit_may_expire_again() {
    let scene = host(UNEXPIRED, true);
    let next = scene.path("home/renewed.json");
    let upstream = Upstream::answering(move |request| match request.number {
        0 | 2 => expired(),
        1 => {
            std::fs::write(&next, credentials(NEWEST, UNEXPIRED)).unwrap();
            spent(jiff::Timestamp::now().as_second())
        }
        _ => done(),
    });
    start(&scene, &scene, &upstream).finish().completed("finished");
    assert_eq!(tokens(&upstream), [OLD, NEW, NEW, NEWEST]);
}

#[test]
fn two_trials_share_one_renewal() {
    let (host, other, both) = (host(UNEXPIRED, true), Scene::new(), Arc::new(Barrier::new(2)));
    let upstream = Upstream::answering(move |request| {
        if request.token() == NEW {
            return done();
        }
        both.wait();
        expired()
    });
    for running in [&host, &other].map(|scene| start(scene, &host, &upstream)) {
        running.finish().completed("finished");
    }
    assert_eq!(tokens(&upstream), [OLD, OLD, NEW, NEW]);
    assert_eq!(host.read("home/calls"), "auth status\n");
}
