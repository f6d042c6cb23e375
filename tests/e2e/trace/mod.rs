//! `trace_steps.txt` and `trajectory.json`, and the flags that we give the real Claude Code.

use std::process::{Command, Output};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::bridge::call;
use crate::support::{Scene, bash, done, repository};

fn validate(scene: &Scene) -> Output {
    let mut python = Command::new(std::env::var_os("PYTHON").unwrap_or("python3".into()));
    python.arg(repository("tests/e2e/trace/atif.py")).arg(env!("CARGO_TARGET_TMPDIR"));
    python.arg(scene.path("run/trajectory.json")).output().expect("this test needs Python 3.10 or later, with pip")
}

/// By the `harbor` package's own models.
#[track_caller]
pub fn assert_is_atif(scene: &Scene) {
    let output = validate(scene);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// The `init` lines, in which Claude Code says how it understood its flags.
fn inits(scene: &Scene) -> Vec<Value> {
    let log = scene.read("run/agent.log");
    log.lines().flat_map(serde_json::from_str::<Value>).filter(|line| line["subtype"] == "init").collect()
}

#[test]
fn the_trace_outlives_a_kill_and_claude_code_takes_every_flag() {
    let scene = Scene::new();
    let steps = json!([
        bash("echo 5 > solution.txt; printf 'é%.0s' {1..300}"),
        bash("sleep 600"),
        call("evaluate", json!({})),
        bash("echo oh >&2; exit 3"),
        done(),
    ]);
    let mut running = scene.start_script(steps, &["--bridge", "--effort", "low", "--model", "claude-opus-4-5"]);
    let trace = || std::fs::read_to_string(scene.path("run/trace_steps.txt")).unwrap_or_default();
    running.until("the second call", || trace().contains("sleep 600"));
    kill(Pid::from_raw(running.pid() as i32), Signal::SIGKILL).unwrap();
    running.finish();
    let before = trace();
    let cut = format!("[1] result: {}…", "é".repeat(200));
    assert_eq!(before.lines().skip(1).collect::<Vec<_>>(), [&*cut, "[2] call: Bash: sleep 600"]);

    let summary = scene.call(&["resume", "run", "--json"]).completed("finished");
    let after = trace();
    let added: Vec<_> = after.strip_prefix(&before).unwrap().lines().collect();
    assert!(added[1].starts_with("[3] result: ") && added[1].contains(r#""combined_score":5.0"#), "{after}");
    assert_eq!(added[3..], ["[4] error: Exit code 3 oh", "[5] text: Done."]);
    assert_is_atif(&scene);

    // An unknown flag stops it, and an unknown value is a warning.
    assert_eq!(scene.json("run/diagnostics.json")["stderr_tail"], "");
    assert_eq!(inits(&scene).len(), 2);
    for init in inits(&scene) {
        assert!(init["session_id"] == summary["session_id"] && init["model"] == "claude-opus-4-5", "{init}");
        assert!(init["permissionMode"] == "bypassPermissions" && init["slash_commands"] == json!([]), "{init}");
        assert_eq!(init["mcp_servers"][0]["status"], "connected");
        let tools = init["tools"].as_array().unwrap().iter().flat_map(Value::as_str);
        let own: Vec<_> = tools.filter(|name| !name.starts_with("mcp__sandbox__")).collect();
        assert_eq!(own, ["Bash", "Edit", "Glob", "Grep", "Read", "Write"]);
    }
}

#[test]
fn a_trial_that_failed_before_its_agent_has_both_and_the_validator_can_say_no() {
    let scene = Scene::new();
    scene.write("task/evaluator.py", "raise ImportError('broken')\n");
    assert_eq!(scene.run_command("true", &[]).json()["status"], "scorer_failed");
    assert_eq!(scene.read("run/trace_steps.txt"), "");
    assert_is_atif(&scene);

    let mut trajectory = scene.json("run/trajectory.json");
    trajectory["steps"][0]["step_id"] = 2.into();
    scene.write("run/trajectory.json", &trajectory.to_string());
    assert!(String::from_utf8_lossy(&validate(&scene).stderr).contains("validation error for Trajectory"));
}
