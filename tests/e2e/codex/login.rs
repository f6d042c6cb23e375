//! The host's `auth.json`, and its renewal by the real Codex against a server on loopback.

use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use super::response;
use crate::endings::billing::assert_kept;
use crate::endings::limits::FAR_RESET;
use crate::endings::upstream::Upstream;
use crate::endings::{assert_says, diagnostics, with};
use crate::support::{Finished, Running, Scene, assert_fields};

const FILE: &str = "home/.codex/auth.json";
pub const ACCOUNT: &str = "made-up-account";
pub const REFRESH: &str = "made-up-refresh-token";

pub fn token(name: &str, expires_at: i64) -> String {
    let claims =
        json!({"jti": name, "exp": expires_at, "https://api.openai.com/auth": {"chatgpt_account_id": ACCOUNT}});
    format!("e30.{}.c2ln", URL_SAFE_NO_PAD.encode(claims.to_string()))
}

fn stored(access: &str) -> Value {
    let tokens = json!({
        "id_token": token("id", FAR_RESET), "access_token": access, "refresh_token": REFRESH, "account_id": ACCOUNT,
    });
    json!({"auth_mode": "chatgpt", "OPENAI_API_KEY": null, "tokens": tokens, "last_refresh": jiff::Timestamp::now()})
}

pub fn logged_in() -> Scene {
    let scene = Scene::new();
    scene.write(FILE, &stored(&token("old", FAR_RESET)).to_string());
    scene
}

/// Runs a trial with Codex. `issuer` answers renewals and is the proxy for all else, so that the host's Codex reaches
/// no vendor.
pub fn run(scene: &Scene, upstream: &Upstream, issuer: &Upstream, flags: &[&str]) -> Finished {
    Running::start(command(scene, upstream, issuer, flags)).finish()
}

/// Returns the command that [`run`] runs.
pub fn command(scene: &Scene, upstream: &Upstream, issuer: &Upstream, flags: &[&str]) -> Command {
    let mut command = scene.run(&[&["--agent", "codex", "--upstream", &upstream.url], flags].concat());
    command.env("CODEX_REFRESH_TOKEN_URL_OVERRIDE", &issuer.url).env("CODEX_API_KEY", "sk-made-up");
    command.env("HTTPS_PROXY", &issuer.url).env("https_proxy", &issuer.url);
    command.env("NO_PROXY", "127.0.0.1").env("no_proxy", "127.0.0.1");
    command
}

pub fn issuer(renews: bool) -> Upstream {
    Upstream::answering(move |request| match request.body["refresh_token"] == REFRESH && renews {
        true => json!({"status": 200, "body": {"access_token": token("new", FAR_RESET), "refresh_token": "next"}}),
        false => json!({"status": 401, "body": {"error": {"code": "refresh_token_reused"}}}),
    })
}

pub fn expired() -> Value {
    json!({"status": 401, "body": {"error": {"code": "token_expired", "message": "The token is expired."}}})
}

fn tokens(upstream: &Upstream) -> Vec<String> {
    upstream.requests().iter().map(|request| request.token().to_owned()).collect()
}

#[test]
fn only_a_chatgpt_login_will_do_and_its_file_is_never_altered() {
    let (scene, upstream) = (Scene::new(), issuer(false));
    let both = with(stored("made-up"), json!({"OPENAI_API_KEY": "sk-made-up", "auth_mode": null}));
    for (text, words) in [
        (json!({"OPENAI_API_KEY": "sk-made-up"}).to_string(), "holds an API key"),
        (both.to_string(), "holds an API key"),
        (json!({"auth_mode": "apikey"}).to_string(), "holds no ChatGPT login"),
        ("sk-made-up".to_owned(), "API_KEY is never used"),
    ] {
        scene.write(FILE, &text);
        let finished = run(&scene, &upstream, &upstream, &[]);
        let output = format!("{}{}", finished.exited(2).stdout, finished.stderr);
        assert!(output.contains(words) && output.contains("codex login") && !output.contains("sk-made-up"), "{output}");
        assert_eq!(scene.read(FILE), text);
    }
    assert!(upstream.requests().is_empty() && !scene.path("run").exists());
}

#[test]
fn a_refused_token_is_renewed_by_codex_and_stays_hidden() {
    let line = "echo 2 > solution.txt; env > seen.txt";
    let upstream = Upstream::playing(json!([response(Some(line)), expired(), response(None)]));
    let scene = logged_in();
    let finished = run(&scene, &upstream, &issuer(true), &[]);
    let expected = json!({"final_score": 2.0, "auth_source": "codex_login", "actual_turns": 2});
    assert_fields(&finished.completed("finished"), expected);
    let (old, new) = (token("old", FAR_RESET), token("new", FAR_RESET));
    assert_eq!(tokens(&upstream), [&*old, &old, &new]);
    assert!(upstream.requests().iter().all(|request| request.header("chatgpt-account-id") == Some(ACCOUNT)));
    assert!(upstream.requests()[2].body["input"].to_string().contains(line));
    assert_eq!(diagnostics(&scene)["login_renewals"], 1);
    assert!(scene.read("run/workspace/seen.txt").contains("HOME="));
    [&*old, &new, REFRESH].iter().for_each(|secret| assert_kept(secret, &scene, &finished));
}

#[test]
fn a_refresh_token_that_was_used_before_is_fatal() {
    let (scene, upstream, issuer) = (logged_in(), Upstream::playing(json!([expired(), response(None)])), issuer(false));
    assert_says(&run(&scene, &upstream, &issuer, &[]).ended("auth_failed", 4)["error"], "codex login");
    assert_eq!(upstream.requests().len(), 1);
    assert!(issuer.requests().iter().any(|request| request.body["refresh_token"] == REFRESH));
}

#[test]
fn an_expired_token_is_never_sent_and_a_refusal_of_the_new_one_is_fatal() {
    let (scene, upstream) = (Scene::new(), Upstream::playing(json!([expired(), response(None)])));
    scene.write(FILE, &stored(&token("old", 1)).to_string());
    run(&scene, &upstream, &issuer(true), &[]).ended("auth_failed", 4);
    assert_eq!(tokens(&upstream), [token("new", FAR_RESET)]);
}

#[test]
fn a_login_that_also_stored_a_key_works_as_it_does_in_codex_itself() {
    let line = "echo 27 | rg -o 2 > solution.txt";
    let (scene, upstream) = (Scene::new(), Upstream::playing(json!([response(Some(line)), response(None)])));
    let mut login = with(stored(&token("old", FAR_RESET)), json!({"OPENAI_API_KEY": "sk-made-up"}));
    let claims = json!({"https://api.openai.com/auth": {"chatgpt_account_is_fedramp": true}});
    login["tokens"]["id_token"] = format!("e30.{}.c2ln", URL_SAFE_NO_PAD.encode(claims.to_string())).into();
    scene.write(FILE, &login.to_string());
    let finished = run(&scene, &upstream, &issuer(false), &[]);
    let summary = finished.completed("finished");
    assert_eq!(summary["final_score"], 2.0);
    for request in upstream.requests() {
        assert_eq!(request.token(), token("old", FAR_RESET));
        assert_eq!(["version", "x-openai-fedramp"].map(|name| request.header(name)), [Some("0.169.0"), Some("true")]);
        assert!(!format!("{request:?}").contains("sk-made-up"));
    }
    assert_kept("sk-made-up", &scene, &finished);
}
