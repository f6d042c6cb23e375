//! The bridge's own tools, and a task's.

use serde_json::{Value, json};

use super::{assert_results, call};
use crate::endings::upstream::Upstream;
use crate::support::{Running, Scene, done};

#[test]
fn with_only_the_bridge_an_agent_writes_evaluates_and_restores() {
    let scene = Scene::new();
    let write = |content: &str| call("write_file", json!({"path": "solution.txt", "content": content}));
    let upstream = Upstream::playing(json!([
        write("5"),
        call("evaluate", json!({})),
        write("2"),
        call("evaluate", json!({})),
        call("history", json!({})),
        call("restore", json!({"checkpoint": 9})),
        call("restore", json!({"checkpoint": 1})),
        call("read_file", json!({"path": "solution.txt"})),
        call("list_files", json!({"path": "/eval"})),
        call("write_file", json!({"path": "/eval/evaluator.py", "content": ""})),
        done(),
    ]));
    let summary = Running::start(upstream.run(&scene, &["--bridge", "only"])).finish().completed("finished");
    assert_eq!((&summary["final_score"], scene.read("run/workspace/solution.txt")), (&json!(5.0), "5".into()));
    let expected = [
        ("Wrote", false),
        (r#""combined_score":5.0"#, false),
        ("Wrote", false),
        (r#""combined_score":2.0"#, false),
        (r#""best_checkpoint":1"#, false),
        ("no checkpoint 9", true),
        ("Wrote", false),
        ("5", false),
        ("evaluator.py", false),
        ("Permission denied", true),
    ];
    assert_results(&scene, &expected);
    let offered = upstream.requests()[0].body["tools"].as_array().unwrap().clone();
    let names: Vec<_> =
        offered.iter().map(|tool| tool["name"].as_str().unwrap().replace("mcp__sandbox__", "")).collect();
    assert_eq!(names, ["evaluate", "history", "list_files", "read_file", "restore", "write_file"]);
    let errors: Vec<_> = scene.events("tool_called").iter().map(|event| event["error"].is_string()).collect();
    assert_eq!(errors, expected.map(|(_, is_error)| is_error));
}

#[test]
fn a_tasks_tools_get_their_arguments_as_data_and_run_as_whom_they_say() {
    let scene = Scene::new();
    scene.write(
        "task/echo.sh",
        "#!/bin/sh\necho \"$USER in $PWD: $# $1 $(cat) $(cat \"${SOLUTION:-solution.txt}\")\"\n",
    );
    let optional = json!({"a": {"type": "integer", "default": 7}, "b": {"type": "string"}, "text": {"type": "string"}});
    let schema = json!({"properties": optional, "required": ["text"]});
    scene.task(json!({"tools": [
        {"name": "judge", "schema": schema, "command": ["./echo.sh", "{text}", "--b={b}"]},
        {"name": "mine", "command": "./echo.sh", "as": "agent"},
        {"name": "loud", "command": ["seq", "100000"], "as": "agent"},
        {"name": "slow", "command": ["sh", "-c", "setsid sleep 998 & sleep 999"], "as": "agent", "timeout": "1s"},
        {"name": "broken", "command": ["sh", "-c", "echo why >&2; exit 3"]},
    ]}));
    let steps = json!([
        call("judge", json!({"text": "$(id); x"})),
        call("mine", json!({})),
        call("loud", json!({})),
        call("slow", json!({})),
        call("broken", json!({})),
        crate::support::bash("echo left: $(pgrep -c sleep)"),
        done(),
    ]);
    scene.run_script(steps, &[]).completed("finished");
    assert_results(
        &scene,
        &[
            (r#"scorer in /eval: 1 $(id); x {"a":7,"text":"$(id); x"} 1"#, false),
            ("agent in /workspace: 0  {} 1", false),
            ("1\n2\n3\n", false),
            ("time limit of 1s", true),
            ("exit code 3.\nwhy", true),
            ("left: 0", false),
        ],
    );
    assert!(scene.read("run/agent.log").contains("[sandbox cut the rest]"));
}

#[test]
fn a_command_can_use_the_bridge_and_wrong_calls_are_recorded() {
    let scene = Scene::new();
    scene.write("task/seed/a/one", "1");
    scene.write("task/evaluator.py", "evaluate = lambda path: {'combined_score': 1}\n");
    scene.task(json!({"solution": "seed"}));
    let client = r#"
import json, os, sys, urllib.request
body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": json.loads(sys.argv[1])}
headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
print(urllib.request.urlopen(urllib.request.Request(os.environ["SANDBOX_MCP_URL"], json.dumps(body).encode(), headers)).read())
"#;
    scene.write("task/call.py", client);
    let calls =
        [("nothing", json!({})), ("restore", json!({"checkpoint": "x"})), ("restore", json!({"checkpoint": 0}))];
    let calls = calls
        .map(|(name, arguments)| format!("python3 /eval/call.py '{}'", json!({"name": name, "arguments": arguments})));
    let line = format!("rm -r solution/a; touch solution/extra; {}; find solution -type f > got", calls.join("; "));
    scene.run_command(&line, &["--bridge"]).completed("finished");
    assert_eq!(scene.read("run/workspace/got"), "solution/a/one\n");
    let errors: Vec<Value> = scene.events("tool_called").iter().map(|event| event["error"].clone()).collect();
    assert!(
        errors[0] == "There is no such tool." && errors[1].to_string().contains("/checkpoint") && errors[2].is_null()
    );
}

#[test]
fn a_wrong_tool_is_refused_with_its_line() {
    let scene = Scene::new();
    for (tool, words) in [
        (json!({"name": "evaluate", "command": "true"}), "another tool has this name"),
        (json!({"name": "a b", "command": "true"}), "cannot be a tool's name"),
        (json!({"name": "a", "command": "{program}"}), "cannot choose the program"),
        (json!({"name": "a", "command": "true", "schema": {"type": "string"}}), "of an object"),
        (json!({"name": "a", "command": "true", "schema": {"$ref": "file:///no/such/file"}}), "unsupported scheme"),
    ] {
        scene.task(json!({"tools": [tool]}));
        let said = scene.run_command("true", &[]).exited(2).stderr.clone();
        assert!(said.contains("task.yaml:") && said.contains(words), "{said}");
    }
}
