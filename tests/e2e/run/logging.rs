//! `-v`, `RUST_LOG` and each run's `debug.log`.

use std::process::Command;

use serde_json::json;

use crate::bridge::call;
use crate::codex;
use crate::endings::billing::assert_kept;
use crate::endings::limits::FAR_RESET;
use crate::endings::upstream::Upstream;
use crate::endings::{error, with};
use crate::support::{BINARY, Finished, Running, Scene, assert_says, bash, done};

const FORWARDED: &str = "made-up-forwarded-value";
/// A shell line that scores 2 only if the forwarded variable has arrived, and does not print its value.
const USES_VARIABLE: &str = "[ ${#FORWARDED} = 23 ] && echo 2 > solution.txt; ./run_eval.sh";
const EVERYTHING: &str =
    "trace,bollard=trace,hyper=trace,hyper_util=trace,h2=trace,reqwest=trace,rustls=trace,rmcp=trace";

fn finish(mut command: Command, rust_log: &str) -> Finished {
    command.env("RUST_LOG", rust_log).env("FORWARDED", FORWARDED);
    Running::start(command).finish()
}

/// Returns the level and the rest of each log line in `text`.
fn log_lines(text: &str) -> Vec<(&str, &str)> {
    let after_time = text.lines().filter_map(|line| line.split_once(' '));
    let logged = after_time.filter(|(time, _)| time.parse::<jiff::Timestamp>().is_ok());
    logged.map(|(_, rest)| rest.split_once(' ').unwrap()).collect()
}

/// Asserts that stderr and `debug.log` both have `phrases`, and that only our own modules logged.
#[track_caller]
fn assert_logged(scene: &Scene, finished: &Finished, phrases: &[&str]) {
    for text in [&finished.stderr, &scene.read("run/debug.log")] {
        assert_says(text, phrases);
        for (_, line) in log_lines(text) {
            assert!(line.contains("sandbox::") && !line.to_lowercase().contains("bearer"), "{line}");
        }
    }
}

#[test]
fn no_secret_of_claude_code_is_logged_at_any_level() {
    let (access, refresh) = ("made-up-access-token", "made-up-refresh-token");
    let scene = Scene::new();
    scene.task(json!({"environment": {"env": ["FORWARDED"]}}));
    let login =
        json!({"claudeAiOauth": {"accessToken": access, "refreshToken": refresh, "expiresAt": FAR_RESET * 1000}});
    scene.write("home/.claude/.credentials.json", &login.to_string());
    let quoting = error(500, &format!("cannot check {access}"));
    let upstream = Upstream::playing(json!([bash(USES_VARIABLE), quoting, call("evaluate", json!({})), done()]));
    let finished = finish(scene.run(&["--upstream", &upstream.url, "--grant", "env", "--bridge", "-vv"]), EVERYTHING);

    assert_eq!(finished.completed("finished")["final_score"], 2.0);
    assert!(upstream.requests().iter().all(|request| request.token() == access));
    let requests = ["path=/v1/messages status=200}", "path=/v1/messages status=500}", "path=/sandbox/mcp status=200}"];
    assert_logged(&scene, &finished, &requests);
    for secret in [access, refresh, FORWARDED] {
        assert_kept(secret, &scene, &finished);
    }
    assert!(!scene.read("run/debug.log").contains("Write a large number"));
}

#[test]
fn no_secret_of_codex_is_logged_at_any_level_even_while_it_renews() {
    use codex::login::{ACCOUNT, REFRESH, command, expired, issuer, logged_in, token};
    let scene = logged_in();
    scene.task(json!({"environment": {"env": ["FORWARDED"]}}));
    let upstream = Upstream::playing(json!([codex::response(Some(USES_VARIABLE)), expired(), codex::response(None)]));
    let finished = finish(command(&scene, &upstream, &issuer(true), &["--grant", "env", "--bridge"]), EVERYTHING);

    assert_eq!(finished.completed("finished")["final_score"], 2.0);
    assert_eq!(upstream.requests()[2].token(), token("new", FAR_RESET));
    assert_logged(&scene, &finished, &["/responses status=200}", "/responses status=401}", "renew_login{"]);
    for secret in ["old", "new", "id"].map(|name| token(name, FAR_RESET)) {
        assert_kept(&secret, &scene, &finished);
    }
    for secret in [REFRESH, ACCOUNT, FORWARDED] {
        assert_kept(secret, &scene, &finished);
    }
}

#[test]
fn stderr_has_the_chosen_levels_and_the_file_always_has_debug() {
    for (flags, rust_log, expected) in [
        (&[][..], "", [false, false]),
        (&["-v"], "", [true, false]),
        (&["-vv"], "", [true, true]),
        (&[], "sandbox::gateway=debug", [false, true]),
    ] {
        let scene = Scene::new();
        let finished = finish(scene.run(&[&["--command", "./run_eval.sh"], flags].concat()), rust_log);
        finished.completed("finished");
        let levels = |text| ["INFO", "DEBUG"].map(|level| log_lines(text).iter().any(|line| line.0 == level));
        assert_eq!(levels(&finished.stderr), expected, "{}", finished.stderr);
        assert_eq!(log_lines(&finished.stderr).is_empty(), expected == [false; 2], "{}", finished.stderr);
        let log = scene.read("run/debug.log");
        assert_eq!(levels(&log), [true; 2], "{log}");
        assert_says(&log, &["status=200}: sandbox::gateway: ended duration_ms="]);
    }
}

#[test]
fn a_malformed_rust_log_is_named_and_stops_nothing() {
    let finished = finish(Scene::new().sandbox(&["schema", "task"]), "sandbox=loud");
    assert!(finished.exited(0).json().is_object());
    assert_says(&finished.stderr, &["RUST_LOG is ignored", "`sandbox=loud`", "info, debug, trace"]);
}

#[test]
fn a_sweep_gives_each_trial_its_own_log_and_logs_above_its_status_line() {
    let scene = Scene::new();
    let agent = |count: usize| json!({"name": format!("asks-{count}"), "command": "./run_eval.sh; ".repeat(count)});
    scene.write("sweep.yaml", &json!({"tasks": ["task"], "agents": [agent(1), agent(2), agent(3)]}).to_string());
    // `script` gives the binary a terminal.
    let (usual, mut command) = (scene.sandbox(&[]), Command::new("script"));
    command.args(["-qec", "stty cols 200 rows 50; \"$SANDBOX\" -vv sweep sweep.yaml --out out -j 3", "/dev/null"]);
    command.envs(usual.get_envs().filter_map(|(name, value)| Some((name, value?)))).current_dir(scene.path(""));
    command.envs([("SANDBOX", BINARY), ("TERM", "xterm"), ("NO_COLOR", "1")]);
    let finished = finish(command, "");

    let shown: Vec<_> = finished.exited(0).stdout.lines().filter(|line| line.contains("gateway_request{")).collect();
    assert_eq!(shown.len(), 6, "{}", finished.stdout);
    // The status line is erased before each log line, so nothing of it is left in front of the time.
    let is_clean = |line: &&str| line.rsplit_once("\x1b[2K").is_some_and(|(_, rest)| log_lines(rest).len() == 1);
    assert!(shown.iter().all(is_clean), "{shown:#?}");
    for count in 1..=3 {
        let log = scene.read(&format!("out/task/asks-{count}/1/debug.log"));
        assert_eq!(log.matches("gateway_request{").count(), count, "{log}");
    }
}

#[test]
fn a_flood_of_requests_leaves_the_start_and_the_end_within_the_bound() {
    let scene = Scene::new();
    let flood = "import http.client\ngateway = http.client.HTTPConnection('127.0.0.1', 29170)\nfor number in range(3000):\n    \
        gateway.request('GET', f'/{number}/' + 'x' * 800 + '?key=in-the-query')\n    gateway.getresponse().read()";
    scene.run_command(&format!("python3 -c \"{flood}\""), &[]).completed("finished");
    let log = scene.read("run/debug.log");
    assert!(log.len() <= 1 << 20, "{}", log.len());
    let (head, tail) = log.split_once("\n[sandbox cut lines here]\n").unwrap();
    assert!(head.lines().next().unwrap().ends_with("started") && head.contains("path=/0/"));
    assert!(tail.contains("path=/2999/") && !log.contains("path=/1500/") && !log.contains("in-the-query"));
    assert_eq!(log_lines(&log).len() + 1, log.lines().count());
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn resume_appends_to_the_log_but_never_through_a_link_or_to_a_fifo() {
    let scene = Scene::new();
    let steps = json!([with(error(401, "Refused."), json!({"times": 3})), done()]);
    scene.run_script(steps, &[]).ended("auth_failed", 4);
    let (path, before) = (scene.path("run/debug.log"), scene.read("run/debug.log"));
    let resume = || scene.call(&["resume", "run", "--json", "-v"]);
    resume().ended("auth_failed", 4);
    let after = scene.read("run/debug.log");
    assert!(after.strip_prefix(&before).unwrap().contains("status=401}"), "{after}");

    std::fs::rename(&path, scene.path("elsewhere")).unwrap();
    std::os::unix::fs::symlink(scene.path("elsewhere"), &path).unwrap();
    resume().ended("auth_failed", 4);
    assert_eq!(scene.read("elsewhere"), after);

    std::fs::remove_file(&path).unwrap();
    nix::unistd::mkfifo(&path, nix::sys::stat::Mode::S_IRWXU).unwrap();
    let finished = resume();
    finished.completed("finished");
    assert_says(&finished.stderr, &["cannot keep debug.log: it is a link or a special file"]);
}
