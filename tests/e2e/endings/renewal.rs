//! The host's login, and its renewal by a stand-in for the host's `claude`.

use std::process::Command;
use std::sync::{Arc, Barrier};

use serde_json::{Value, json};

use super::limits::{FAR_RESET, spent};
use super::tls::TlsProxy;
use super::upstream::Upstream;
use super::{assert_says, billing, diagnostics, error, write};
use crate::support::{Running, Scene, assert_fields, done};

const OLD: &str = "made-up-old-token";
const NEW: &str = "made-up-new-token";
const NEWEST: &str = "made-up-newest-token";
const REFRESH: &str = "made-up-refresh-token";
const UNEXPIRED: i64 = FAR_RESET * 1000;

fn credentials(token: &str, expires_at: i64) -> String {
    let scopes = ["user:inference", "user:profile"];
    let login = json!({"accessToken": token, "refreshToken": REFRESH, "expiresAt": expires_at, "scopes": scopes});
    json!({"claudeAiOauth": login}).to_string()
}

/// The stand-in notes each renewal in `home/calls`.
fn host(expires_at: i64, renews: bool) -> Scene {
    let scene = Scene::new();
    scene.write("home/.claude/.credentials.json", &credentials(OLD, expires_at));
    scene.write("home/renewed.json", &credentials(if renews { NEW } else { OLD }, UNEXPIRED));
    scene.write("home/version", "2.10.0 (Claude Code)\n");
    let program = "#!/bin/sh\ncd\n[ $1 = --version ] && exec cat version\necho \"$*\" >> calls\nsleep 1\n\
        cp renewed.json .claude/.credentials.json\n";
    scene.write("bin/claude", program);
    scene
}

fn start(scene: &Scene, host: &Scene, upstream: &Upstream) -> Running {
    Running::start(command(scene, host, upstream))
}

fn command(scene: &Scene, host: &Scene, upstream: &Upstream) -> Command {
    let mut command = scene.run(&["--upstream", &upstream.url]);
    let path = format!("{}:{}", host.path("bin").display(), std::env::var("PATH").unwrap());
    command.env("HOME", host.path("home")).env("PATH", path);
    // Were the stand-in not to start, the real CLI would be asked, and must reach no vendor.
    command.env("HTTPS_PROXY", &upstream.url).env("https_proxy", &upstream.url);
    command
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

#[test]
fn an_older_claude_on_the_host_is_passed_over_for_the_pinned_one() {
    let (scene, upstream) = (host(1, false), Upstream::playing(json!([write(2), done()])));
    scene.write("home/version", "2.1.277 (Claude Code)\n");
    let issuer = Upstream::answering(|request| match request.body["refresh_token"] == REFRESH {
        true => json!({"status": 200, "body": {
            "access_token": NEW, "refresh_token": "next", "expires_in": 28_800, "scope": "user:inference user:profile",
        }}),
        false => error(404, "Not found"),
    });
    let (proxy, mut command) = (TlsProxy::start(&scene, &issuer), command(&scene, &scene, &upstream));
    for name in ["HTTPS_PROXY", "https_proxy"] {
        command.env(name, format!("http://{}", proxy.address));
    }
    command.env("NODE_EXTRA_CA_CERTS", scene.path("ca.pem")).env_remove("NO_PROXY").env_remove("no_proxy");
    assert_eq!(Running::start(command).finish().completed("finished")["final_score"], 2.0);
    assert_eq!(tokens(&upstream), [NEW, NEW]);
    assert_eq!(scene.json("home/.claude/.credentials.json")["claudeAiOauth"]["refreshToken"], "next");
    assert!(!scene.path("home/calls").exists());
}
