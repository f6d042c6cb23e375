//! `sandbox view`.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::json;

use super::page::{assert_only_our_markup, hostile, hostile_sweep};
use super::tab::Tab;
use crate::leaderboard::{store, store_scores};
use crate::support::{Running, Scene, assert_says};

pub struct Viewer {
    _process: Running,
    pub url: String,
}

impl Viewer {
    pub fn start(scene: &Scene, dir: &str) -> Self {
        let mut process = Running::start(scene.sandbox(&["view", dir, "--port", "0"]));
        let stdout = process.until_a_line();
        Self { _process: process, url: stdout.lines().next().unwrap().to_owned() }
    }

    /// Returns the host with its port, and the path with the secret.
    fn parts(&self) -> (&str, &str) {
        let rest = self.url.strip_prefix("http://").unwrap();
        rest.split_at(rest.find('/').unwrap())
    }

    fn send(&self, method: &str, path: &str, host: &str) -> String {
        let (mut stream, mut response) = (TcpStream::connect(self.parts().0).unwrap(), String::new());
        write!(stream, "{method} {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n").unwrap();
        stream.read_to_string(&mut response).unwrap();
        response
    }

    pub fn get(&self, page: &str) -> String {
        let (host, secret) = self.parts();
        self.send("GET", &format!("{secret}{page}"), host)
    }
}

/// Returns the paths of the trials that a page links to, in order.
fn listed(page: &str) -> Vec<String> {
    page.split("href=\"trial?path=").skip(1).map(|rest| rest.split('"').next().unwrap().replace("%2F", "/")).collect()
}

#[test]
fn it_answers_only_with_the_secret_on_loopback_and_only_for_its_own_trials() {
    let scene = Scene::new();
    store_scores(&scene, "t/classified", &[2.0]);
    let viewer = Viewer::start(&scene, "out");
    let (host, secret) = viewer.parts();
    assert!(host.starts_with("127.0.0.1:"));
    assert_says(&viewer.get(""), &["200 OK", "classified", "no-referrer", "no-store"]);
    assert_says(&viewer.send("GET", secret, "localhost:9"), &["200 OK"]);
    let guess = secret.replace(|character: char| character != '/', "0");
    for (method, path, host, status) in [
        ("GET", "/", host, 403),
        ("GET", &guess, host, 403),
        ("GET", secret, "rebound.example", 403),
        ("GET", secret, "127.0.0.1.example", 403),
        ("POST", secret, host, 405),
        ("GET", &format!("{secret}../task/task.yaml"), host, 404),
        ("GET", &format!("{secret}trial?path=../task"), host, 404),
        ("GET", &format!("{secret}trials?sort=nonsense"), host, 404),
    ] {
        let response = viewer.send(method, path, host);
        assert!(response.starts_with(&format!("HTTP/1.1 {status}")), "{method} {path} {host}: {response}");
        assert!(!response.contains("classified") && !response.contains(secret));
    }
    assert_says(&scene.call(&["view", "nowhere"]).exited(2).stderr, &["nowhere"]);
    let port = host.rsplit(':').next().unwrap();
    assert_says(&scene.call(&["view", "out", "--port", port]).exited(2).stderr, &[port, "another --port"]);
}

#[test]
fn the_address_filters_sorts_and_pages_the_trials() {
    let scene = Scene::new();
    store_scores(&scene, "a/x", &[2.0, 9.0]);
    store(&scene, "a/y/1", json!({"status": "auth_failed", "error": "The login was revoked", "final_score": null}));
    store_scores(&scene, "b/x", &[5.0; 101]);
    let viewer = Viewer::start(&scene, "out");
    for (query, expected) in [
        ("task=a&sort=score", &["a/x/2", "a/x/1", "a/y/1"][..]),
        ("task=a&sort=score&reverse=true", &["a/x/1", "a/x/2", "a/y/1"]),
        ("task=&agent=y&status=", &["a/y/1"]),
        ("status=auth_failed", &["a/y/1"]),
        ("text=REVOKED", &["a/y/1"]),
        ("task=b&page=2", &["b/x/101"]),
        ("task=c", &[]),
    ] {
        assert_eq!(listed(&viewer.get(&format!("trials?{query}"))), expected, "{query}");
    }
}

#[test]
fn an_open_page_follows_a_sweep_from_an_empty_folder_to_its_result() {
    let scene = Scene::new();
    scene.write("out/.keep", "");
    let viewer = Viewer::start(&scene, "out");
    let mut tab = Tab::open(&scene, &viewer.url);
    tab.until_it_shows("Nothing to show yet");
    let line = "for n in 3 7; do echo $n > solution.txt; ./run_eval.sh; until [ -e go$n ]; do sleep 0.1; done; done";
    let mut sweep = super::sweep(&scene, json!([{"name": "slow", "command": line}]));
    sweep.args(["--only", "*/*/1"]);
    let sweep = Running::start(sweep);
    tab.until_it_shows("3 so far");

    tab.click("#running a");
    tab.until_it_shows("No result: running");
    tab.click("#checkpoint-1 summary");
    tab.until_it_shows("-1 +3");
    scene.write("out/task/slow/1/workspace/go3", "");
    assert_says(&tab.until_it_shows("(no result) 7"), &["-1 +3"]);

    tab.click("nav a");
    tab.until_it_shows("7 so far");
    scene.write("out/task/slow/1/workspace/go7", "");
    assert_says(&tab.until_it_shows("1 of 2 trials completed"), &["7.000"]);
    sweep.finish().exited(0);
    assert_eq!(tab.rendered().console, [""; 0]);
    drop(viewer);
    tab.until_it_shows("the viewer has stopped");
}

#[test]
fn hostile_text_stays_text_on_every_live_page() {
    let scene = Scene::new();
    let server = hostile_sweep(&scene);
    let viewer = Viewer::start(&scene, "out");
    let mut tab = Tab::open(&scene, &viewer.url);
    let check = |tab: &mut Tab, phrase: &str| {
        tab.until_it_shows(phrase);
        assert_only_our_markup(&tab.rendered(), &["#", "./", "trial"]);
    };
    check(&mut tab, "\"><u>agent scripted");
    tab.click("#tasks tbody th a");
    check(&mut tab, "4 trials");
    tab.evaluate("[...document.querySelectorAll('option')].find(it => it.value.includes('<u>agent')).selected = true");
    tab.click("form button");
    check(&mut tab, "2 trials");
    tab.click("#trials tbody a");
    let shown = |place| hostile(place, &server).replace('\u{202e}', "\\u{202e}");
    check(&mut tab, &shown("said"));
    tab.click(".step.version a");
    check(&mut tab, &shown("feedback"));
    assert!(server.accept().is_err());
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_team_leads_to_its_members_and_a_long_trial_to_each_checkpoint() {
    let scene = Scene::new();
    let line = "for n in $(seq 2 $((SANDBOX_MEMBER == 1 ? 2 : 103))); do echo $n > solution.txt; ./run_eval.sh; done";
    scene.run_command(line, &["--team", "2"]).completed("finished");
    let viewer = Viewer::start(&scene, "last");
    assert_says(&viewer.get(""), &["a team of 2", "href=\"trial?member=2\""]);
    let latest = viewer.get("trial?member=2");
    assert_says(&latest, &["Member 2", "id=\"checkpoint-102\"", "href=\"trial?member=2&amp;from=0\""]);
    assert!(!latest.contains("id=\"checkpoint-1\""));
    assert_says(&viewer.get("trial?member=2&from=2"), &["Against checkpoint 1:", "id=\"checkpoint-101\""]);
}
