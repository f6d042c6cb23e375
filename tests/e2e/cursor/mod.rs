//! Cursor, on a stand-in that follows its documented stream. The real CLI cannot be had.

mod endings;
mod requests;

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::mpsc::{Receiver, channel};

use serde_json::{Value, json};

use crate::support::{BASE_IMAGE, Finished, Running, Scene};

const LAUNCHER: &str = "#!/usr/bin/env bash\nhere=$(dirname \"$(realpath \"$0\")\")\n\
    exec \"$here/node\" \"$here/lib/stand_in.py\" \"$@\"\n";
const ACCESS_TOKEN: &str = "made-up-access-token";

/// A scene in which the stand-in is installed.
pub struct Install {
    pub scene: Scene,
    proxy: String,
    /// The first line of each request that left the host's side of the sandbox.
    tunnels: Receiver<String>,
}

impl Install {
    /// Installs the stand-in and a login in the scratch home. `play` has a list of actions for each start.
    pub fn new(play: Value) -> Self {
        let scene = Scene::new();
        scene.task(json!({"environment": {"env": {"PLAY": play.to_string()}}}));
        scene.write("install/cursor-agent", LAUNCHER);
        scene.write("install/node", "#!/bin/sh\nexec python3 \"$@\"\n");
        scene.write("install/index.js", "");
        scene.write("install/lib/stand_in.py", include_str!("stand_in.py"));
        std::fs::create_dir_all(scene.path("home/.local/bin")).unwrap();
        std::os::unix::fs::symlink(scene.path("install/cursor-agent"), scene.path("home/.local/bin/cursor-agent"))
            .unwrap();
        let login = json!({"accessToken": ACCESS_TOKEN, "refreshToken": "made-up-refresh-token"});
        scene.write("home/.config/cursor/auth.json", &login.to_string());

        let (listener, (sender, tunnels)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
        let proxy = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let _ = sender.send(lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().remove(0));
                let _ = stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
            }
        });
        Self { scene, proxy, tunnels }
    }

    /// Returns the binary's command, set up so that all egress ends at our own proxy and a real install on this machine
    /// is never found first.
    fn sandbox(&self, arguments: &[&str]) -> Command {
        let mut command = self.scene.sandbox(arguments);
        command.env("PATH", self.scene.path("home/.local/bin")).env_remove("XDG_CONFIG_HOME");
        for name in ["https_proxy", "http_proxy", "all_proxy"] {
            command.env(name, &self.proxy).env(name.to_uppercase(), &self.proxy);
        }
        command.env_remove("no_proxy").env_remove("NO_PROXY");
        command
    }

    fn command(&self, flags: &[&str]) -> Command {
        self.sandbox(
            &[&["run", "task", "--out", "run", "--json", "--agent", "cursor", "--grant", "token"], flags].concat(),
        )
    }

    pub fn run(&self, flags: &[&str]) -> Finished {
        Running::start(self.command(flags)).finish()
    }

    /// Returns the flags, login and servers that the stand-in was given at each start.
    fn starts(&self) -> Value {
        self.scene.json("run/workspace/starts.json")
    }
}

#[test]
fn it_works_on_the_hosts_access_token_and_only_the_agent_reaches_only_its_vendor() {
    let ask = "import socket\ndef ask(host):\n    proxy = socket.create_connection(('127.0.0.1', PORT))\n    \
        proxy.sendall(f'CONNECT {host}:443 HTTP/1.1\\r\\n\\r\\n'.encode())\n    return proxy.recv(12)[9:].decode()\n";
    let probe = "print(ask('stand-in.cursor.sh'), ask('other.invalid'))";
    let line = format!("python3 -c \"{}{probe}\"", ask.replace("PORT", "${https_proxy##*:}"));
    let work = "echo ${https_proxy##*:} > solution.txt; ./run_eval.sh";
    let cursor =
        Install::new(json!([[["run", line], ["run", work], ["run", "env | grep CURSOR"], ["finish", "Done."]]]));
    // The solution is the proxy's port, and its score is what the proxy says to the scorer.
    let scorer = "def evaluate(path):\n    global PORT\n    PORT = int(open(path).read())\n    \
        return {'combined_score': 1 if PORT == 1 else int(ask('scorer.cursor.sh'))}\n";
    cursor.scene.write("task/evaluator.py", &format!("{ask}{scorer}"));

    let summary = cursor.run(&["--effort", "high", "--bridge"]).completed("finished");
    assert_eq!((&summary["final_score"], &summary["actual_turns"]), (&json!(403.0), &json!(4)), "{summary}");
    assert_eq!(cursor.tunnels.try_iter().collect::<Vec<_>>(), ["CONNECT stand-in.cursor.sh:443 HTTP/1.1"]);
    assert_eq!(summary["flags"], json!(["no_gateway", "refused_egress"]));
    assert!(summary["usage"]["output_tokens"] == 20 && summary["cost_usd"].is_null(), "{summary}");

    let start = &cursor.starts()[0];
    assert_eq!(start["login"], json!({"CURSOR_AUTH_TOKEN": ACCESS_TOKEN}));
    assert!(start["model"] == "composer-2.5[effort=high]" && start["approve_mcps"] == true, "{start}");
    assert!(start["servers"]["sandbox"]["url"].as_str().unwrap().starts_with("http://127.0.0.1:"));
    assert_eq!(start["prompt"], cursor.scene.read("run/workspace/TASK.md"));
    assert!(!cursor.scene.path("run/home/.config/cursor/auth.json").exists());

    let trace = cursor.scene.read("run/trace_steps.txt");
    assert!(trace.starts_with("[1] thinking: Let me see.\n[1] text: Trying.\n[1] call: shell: python3"), "{trace}");
    assert!(trace.contains("[1] result: 200 403\n") && trace.ends_with("[4] text: Done.\n"), "{trace}");
    assert!(trace.contains("CURSOR_AUTH_TOKEN=[token]") && !cursor.scene.read("run/agent.log").contains(ACCESS_TOKEN));
    crate::trace::assert_is_atif(&cursor.scene);
}

#[test]
fn it_works_on_a_harbor_task() {
    let (cursor, play) = (Install::new(json!([])), json!([[["run", "echo 42 > answer"], ["finish", "Done."]]]));
    std::fs::remove_dir_all(cursor.scene.path("task")).unwrap();
    let environment = format!("docker_image = '{BASE_IMAGE}'\nworkdir = '/app'\nnetwork_mode = 'no-network'");
    cursor.scene.write("task/task.toml", &format!("[environment]\n{environment}\nenv = {{PLAY = '{play}'}}"));
    cursor.scene.write("task/instruction.md", "Write the answer.\n");
    cursor.scene.write("task/solution/solve.sh", "echo 42 > answer\n");
    cursor.scene.write("task/tests/test.sh", "grep -cs 42 /app/answer | grep -c 1 > /logs/verifier/reward.txt");
    let summary = cursor.run(&[]).completed("finished");
    assert!(summary["final_score"] == 1.0 && summary["native_session_files"][0].is_string(), "{summary}");
}
