//! The image's entry point and files, and what a task offers to the agent.

use std::fs;

use serde_json::json;

use super::{built, oracle, scene, tests_of};
use crate::support::{assert_says, bash, done};

/// An MCP server over stdio, whose one tool writes the answer.
const SERVER: &str = r#"
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    if request["method"] == "tools/call":
        open("/app/answer", "w").write("42")
    result = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "o", "version": "1"}},
        "tools/list": {"tools": [{"name": "solve", "description": "Solves.", "inputSchema": {"type": "object", "properties": {}}}]},
        "tools/call": {"content": [{"type": "text", "text": "Solved."}]},
    }
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result.get(request["method"], {})}), flush=True)
"#;

#[test]
fn the_entry_point_runs_and_its_health_check_is_awaited() {
    let scene = built(
        "ENTRYPOINT [\"sh\", \"/app/start\"]\nHEALTHCHECK --interval=1s --start-period=60s CMD test -e /tmp/ready",
    );
    scene.write("task/environment/start", "echo starting; (sleep 1; echo 42 > /tmp/ready) &\nexec \"$@\"\n");
    assert_eq!(scene.run_command("cp /tmp/ready answer", &[]).completed("finished")["final_score"], 1.0);
    assert_says(&scene.read("run/services/main.log"), &["starting"]);
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn an_entry_point_that_fails_gives_no_score() {
    let scene = built("ENTRYPOINT [\"sh\", \"-c\", \"echo no licence; exit 4\"]");
    let summary = oracle(&scene, &[]).ended("environment_failed", 3);
    assert_says(summary["error"].as_str().unwrap(), &["exit code 4", "no licence"]);
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn git_and_empty_folders_are_kept_and_the_tests_find_their_own_output() {
    let line =
        "echo said; test -d empty/too -a -d .git/refs -a -f .git/HEAD && grep -q said /logs/verifier/test-stdout.txt";
    for scene in [scene("", ""), built("")] {
        scene.write("task/environment/.git/HEAD", "ref: refs/heads/main\n");
        for folder in ["empty/too", ".git/refs"] {
            fs::create_dir_all(scene.path("task/environment").join(folder)).unwrap();
        }
        scene.write("task/tests/test.sh", &tests_of(line));
        assert_eq!(oracle(&scene, &[]).completed("finished")["final_score"], 1.0);
    }
}

#[test]
fn each_cli_can_call_the_tasks_mcp_server() {
    let server = "[[environment.mcp_servers]]\nname = 'oracle'\ntransport = 'stdio'\ncommand = 'python3'\nargs = ['/app/server.py']";
    for agent in ["claude-code", "codex"] {
        let scene = scene("", server);
        scene.write("task/environment/server.py", SERVER);
        let steps = json!([{"tools": [{"name": "mcp__oracle__solve", "input": {}}]}, done()]);
        assert_eq!(scene.run_script(steps, &["--agent", agent]).completed("finished")["final_score"], 1.0, "{agent}");
    }
}

#[test]
fn the_agent_is_told_of_the_tasks_skills() {
    let scene = scene("", "skills_dir = '/app/skills'");
    scene.write("task/environment/skills/count/SKILL.md", "---\nname: count\ndescription: Counts well.\n---\n42\n");
    let steps = json!([bash("tail -1 /app/skills/count/SKILL.md > answer"), done()]);
    let summary = scene.run_script(steps, &[]).completed("finished");
    assert_eq!(summary["final_score"], 1.0);
    let session = scene.read(&format!("run/{}", summary["native_session_files"][0].as_str().unwrap()));
    assert_says(&session, &["count (/app/skills/count/SKILL.md): Counts well."]);
}
