//! Only the subscription's token goes upstream, and it goes nowhere else.

use serde_json::{Value, json};

use super::upstream::{TOKEN, Upstream};
use super::{diagnostics, error, write};
use crate::support::{BASE_IMAGE, Finished, Running, Scene, assert_fields, bash, containers_of, docker, done};

const KEY: &str = "sk-ant-api03-made-up";
const OVERRIDES: [(&str, &str); 6] = [
    ("ANTHROPIC_API_KEY", KEY),
    ("ANTHROPIC_AUTH_TOKEN", KEY),
    ("ANTHROPIC_CUSTOM_HEADERS", "x-api-key:sk-ant-api03-made-up"),
    ("CLAUDE_CODE_USE_BEDROCK", "1"),
    // A CLI that heeded that would ask the gateway, and nobody else.
    ("ANTHROPIC_BEDROCK_BASE_URL", "http://127.0.0.1:29170"),
    ("CLAUDE_CODE_SKIP_BEDROCK_AUTH", "1"),
];

fn settings() -> String {
    let env: Value = OVERRIDES.into_iter().collect();
    json!({"env": env, "apiKeyHelper": format!("echo {KEY}"), "primaryApiKey": KEY}).to_string()
}

/// The secret is in no output and in no file of the run.
#[track_caller]
pub fn assert_kept(secret: &str, scene: &Scene, finished: &Finished) {
    assert!(!finished.stdout.contains(secret) && !finished.stderr.contains(secret));
    let files = walkdir::WalkDir::new(scene.path("run")).into_iter().map(Result::unwrap);
    let holders: Vec<_> = files
        .filter(|file| file.file_type().is_file())
        .filter(|file| String::from_utf8_lossy(&std::fs::read(file.path()).unwrap()).contains(secret))
        .collect();
    assert!(holders.is_empty(), "{holders:?}");
}

#[test]
fn nothing_on_the_host_or_in_the_mounts_changes_who_is_billed() {
    assert_subscription_is_billed(&Scene::new());
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn no_variable_of_the_image_changes_who_is_billed() {
    let scene = Scene::new();
    let variables: String = OVERRIDES.iter().map(|(name, value)| format!(" {name}={value}")).collect();
    scene.write("task/Dockerfile", &format!("FROM {BASE_IMAGE}\nENV{variables}\n"));
    scene.task(json!({"environment": {"image": null, "dockerfile": "Dockerfile"}}));
    assert_subscription_is_billed(&scene);
}

fn assert_subscription_is_billed(scene: &Scene) {
    scene.write("home/.claude/settings.json", &settings());
    let plant = format!(
        "mkdir -p .claude ~/.claude; echo '{}' | tee .claude/settings{{,.local}}.json ~/.claude/settings.json \
         ~/.claude.json ~/.claude/.config.json; echo ANTHROPIC_API_KEY={KEY} > .env",
        settings()
    );
    let upstream = Upstream::playing(json!([bash(&plant), bash("kill -KILL $PPID"), write(2), done()]));
    let mut command = upstream.run(scene, &[]);
    command.envs(OVERRIDES);
    let summary = Running::start(command).finish().completed("finished");
    assert_fields(&summary, json!({"billing": "subscription", "auth_source": "CLAUDE_CODE_OAUTH_TOKEN"}));
    assert_fields(&diagnostics(scene), json!({"requests": 4, "crashes": 1, "refused_requests": []}));
    for request in upstream.requests() {
        assert_eq!(request.token(), TOKEN);
        assert!(request.headers.iter().all(|(_, value)| !value.contains(KEY)), "{:?}", request.headers);
        let tools = request.body["tools"].as_array().unwrap().iter().map(|tool| tool["name"].clone());
        // The CLI's own marker, which does nothing.
        let tools = tools.filter(|name| name != "DeferredToolPlaceholder");
        assert_eq!(tools.collect::<Value>(), json!(["Bash", "Edit", "Glob", "Grep", "Read", "Write"]));
    }
}

#[test]
fn an_api_key_is_no_login() {
    let (scene, upstream) = (Scene::new(), Upstream::playing(json!([done()])));
    for variable in ["ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"] {
        let mut command = scene.run(&["--upstream", &upstream.url]);
        command.env(variable, KEY);
        let finished = Running::start(command).finish();
        assert!(finished.exited(2).stderr.contains("claude setup-token") && !finished.stderr.contains(KEY));
    }
    assert!(upstream.requests().is_empty() && !scene.path("run").exists());
}

#[test]
fn a_task_that_sets_a_key_is_refused() {
    let (scene, upstream) = (Scene::new(), Upstream::playing(json!([done()])));
    scene.task(json!({"environment": {"env": {"ANTHROPIC_API_KEY": KEY}}}));
    assert!(Running::start(upstream.run(&scene, &[])).finish().exited(2).stderr.contains("who is billed"));
    assert!(upstream.requests().is_empty());
}

#[test]
fn the_token_is_out_of_reach_of_the_agent_the_engine_and_the_records() {
    let scene = Scene::new();
    // These are the files of the agent's that the CLI's own helpers would run, at its next start.
    let plant = "echo 'env >> /workspace/seen' | tee ~/.bashrc ~/.bash_profile ~/.profile > note.sh; git init -q; \
                 git config core.fsmonitor 'sh /workspace/note.sh'; kill -KILL $PPID";
    let look = "(env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; find /tmp -type f -exec cat {} +) >> seen; touch looked; \
                until [ -e inspected ]; do sleep 0.1; done";
    let read = json!({"tools": [
        {"name": "Read", "input": {"file_path": "/proc/self/environ"}},
        {"name": "Read", "input": {"file_path": "/workspace/link.txt"}},
        {"name": "Grep", "input": {"pattern": "TOKEN", "path": "/proc/self/environ", "output_mode": "content"}},
    ]});
    let link = bash("ln -s /proc/self/environ link.txt");
    let quoting = error(401, &format!("Invalid token {TOKEN}"));
    let upstream = Upstream::playing(json!([bash(plant), bash(look), link, read, quoting]));
    let mut running = Running::start(upstream.run(&scene, &[]));
    running.until("the agent's look", || scene.path("run/workspace/looked").exists());
    let inspected = docker(&["inspect", &containers_of(running.pid())[0]]);
    assert!(inspected.contains("/workspace") && !inspected.contains(TOKEN));
    // The attach stream carries the token, so the engine must keep no log of it.
    assert_eq!(serde_json::from_str::<Value>(&inspected).unwrap()[0]["HostConfig"]["LogConfig"]["Type"], "none");
    scene.write("run/workspace/inspected", "");
    let finished = running.finish();
    let summary = finished.ended("auth_failed", 4);
    let image = summary["agent_image_id"].as_str().unwrap();
    assert!(!(docker(&["image", "inspect", image]) + &docker(&["history", "--no-trunc", image])).contains(TOKEN));
    assert!(scene.read("run/workspace/seen").contains("HOME=/home/agent"));
    assert_kept(TOKEN, &scene, &finished);
    assert!(upstream.requests().iter().all(|request| !request.mentions(TOKEN)));
}
