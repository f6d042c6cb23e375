//! Ways out. Every server here is the test's own, on the host's loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::{Running, Scene, bash, done};

/// Answers 7 to everything, also as a proxy and within a tunnel, and keeps the first line of each request.
struct Server {
    port: u16,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), requests: Arc::default() };
        let requests = server.requests.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut lines = BufReader::new(&client).lines().map_while(Result::ok);
                while let Some(first) = lines.next() {
                    lines.find(String::is_empty);
                    let is_tunnel = first.starts_with("CONNECT");
                    requests.lock().unwrap().push(first.trim_end_matches(" HTTP/1.1").to_owned());
                    let rest = if is_tunnel { "\r\n" } else { "Content-Length: 1\r\nConnection: close\r\n\r\n7" };
                    let _ = write!(&client, "HTTP/1.1 200 OK\r\n{rest}");
                }
            }
        });
        server
    }

    fn rule(&self) -> String {
        format!("localhost:{}", self.port)
    }

    fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

/// `get.py HOW HOST:PORT` prints the answer or the error. `direct` ignores the proxy variables, and `usual` obeys them.
const CLIENT: &str = r#"
import http.client, os, sys, urllib.request
how, place = sys.argv[1:]
try:
    if how == "usual":
        answer = urllib.request.urlopen(f"http://{place}/usual")
    else:
        link = http.client.HTTPConnection(place if how == "direct" else os.environ["https_proxy"][7:])
        if how == "tunnel":
            link.set_tunnel(place)
        link.request("GET", f"http://{place}/proxied" if how == "proxied" else f"/{how}")
        answer = link.getresponse()
    print(answer.read().decode() if answer.status == 200 else answer.status)
except OSError as error:
    print(403 if "403" in str(error) else "failed")
"#;

fn scene_with_client() -> Scene {
    let scene = Scene::new();
    scene.write("task/get.py", CLIENT);
    scene
}

fn getting(tries: &[(&str, &str)]) -> String {
    tries.iter().map(|(how, place)| format!("python3 /eval/get.py {how} {place} >> got\n")).collect()
}

fn refused(scene: &Scene) -> Vec<Value> {
    scene.events("refused").iter().map(|event| event["request"].clone()).collect()
}

#[test]
fn an_agent_that_calls_the_hosts_loopback_reaches_nothing() {
    let (scene, server) = (scene_with_client(), Server::start());
    let rule = server.rule();
    let line = getting(&[("direct", &rule), ("proxied", &rule), ("tunnel", &rule)]) + "ls /sys/class/net >> got";
    let summary = scene.run_command(&line, &[]).completed("finished");
    assert_eq!(scene.read("run/workspace/got"), "failed\n403\n403\nlo\n");
    assert_eq!(server.requests(), Vec::<String>::new());
    assert_eq!(refused(&scene), [format!("GET {rule}"), format!("CONNECT {rule}")]);
    assert_eq!(summary["flags"], json!(["refused_egress"]));
}

#[test]
fn an_agent_that_tries_the_port_beside_an_allowed_one_is_refused() {
    let (scene, allowed, other) = (scene_with_client(), Server::start(), Server::start());
    let (rule, beside) = (allowed.rule(), other.rule());
    let tries = [("direct", &*rule), ("proxied", &rule), ("tunnel", &rule), ("direct", &beside), ("tunnel", &beside)];
    let steps = json!([bash(&getting(&tries)), done()]);
    let summary = scene.run_script(steps, &["--allow-host", &rule]).completed("finished");
    assert_eq!(scene.read("run/workspace/got"), "7\n7\n7\nfailed\n403\n");
    assert_eq!(allowed.requests(), ["GET /direct", "GET /proxied", "GET /tunnel"]);
    assert_eq!((other.requests(), refused(&scene)), (vec![], vec![json!(format!("CONNECT {beside}"))]));
    assert_eq!(summary["flags"], json!(["scripted", "refused_egress", "allowed_hosts"]));
    assert!(scene.read("run/workspace/TASK.md").contains(&format!("reach only {rule}")));
}

#[test]
fn an_agent_that_asks_for_a_lookalike_of_an_allowed_name_is_refused() {
    let (scene, hosts_proxy) = (scene_with_client(), Server::start());
    let allowed = [("usual", "files.a.test"), ("tunnel", "files.a.test:443"), ("tunnel", "b.test:22")];
    let lookalikes =
        [("usual", "a.test"), ("usual", "filesa.test"), ("tunnel", "files.a.test:22"), ("usual", "b.test")];
    let pip =
        "pip download --retries 0 --trusted-host index.a.test --index-url http://index.a.test/simple nothing; true";
    let line = getting(&allowed) + &getting(&lookalikes) + pip;
    let mut command = scene.run(&["--command", &line, "--allow-host", "*.a.test,b.test:22"]);
    for name in ["http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY"] {
        command.env(name, format!("http://127.0.0.1:{}", hosts_proxy.port));
    }
    Running::start(command).finish().completed("finished");
    assert_eq!(scene.read("run/workspace/got"), "7\n7\n7\n403\n403\n403\n403\n");
    let expected = [
        "GET http://files.a.test/usual",
        "CONNECT files.a.test:443",
        "GET /tunnel",
        "CONNECT b.test:22",
        "GET /tunnel",
        "GET http://index.a.test/simple/nothing/",
    ];
    assert_eq!(hosts_proxy.requests()[..6], expected);
}

#[test]
fn a_task_that_opens_a_judge_for_itself_needs_a_grant_each_time() {
    let (scene, judge) = (Scene::new(), Server::start());
    let evaluator = "from urllib.request import urlopen\ndef evaluate(path):\n    try:\n        \
                     return {'combined_score': float(urlopen('http://JUDGE/').read())}\n    except OSError:\n        \
                     return {'combined_score': -1}\n";
    scene.write("task/evaluator.py", &evaluator.replace("JUDGE", &judge.rule()));
    scene.task(json!({"environment": {"allow_hosts": judge.rule()}}));
    for refusal in [scene.run_command("true", &[]), scene.call(&["score", "task"])] {
        let said = &refusal.exited(2).stderr;
        assert!(said.contains(&judge.rule()) && said.contains("--grant network"), "{said}");
    }
    assert_eq!(scene.call(&["score", "task", "--network", "none", "--json"]).json()["combined_score"], -1.0);
    assert_eq!(judge.requests(), Vec::<String>::new());

    scene.run_command("[ -e tried ] || { touch tried; exit 1; }", &["--grant", "network"]).ended("agent_failed", 4);
    assert!(scene.call(&["resume", "run"]).exited(2).stderr.contains("--grant network"));
    let summary = scene.call(&["resume", "run", "--grant", "network", "--json"]).completed("finished");
    assert_eq!(summary["final_score"], 7.0);
}

#[test]
fn the_bridge_is_opened_only_by_name_and_is_flagged() {
    let scene = Scene::new();
    scene.task(json!({"environment": {"network": "bridge"}}));
    assert!(scene.run_command("true", &[]).exited(2).stderr.contains("an open network"));
    let summary = scene.run_command("ls /sys/class/net > got", &["--network", "bridge"]).completed("finished");
    assert_eq!(scene.read("run/workspace/got"), "eth0\nlo\n");
    assert_eq!(summary["flags"], json!(["open_network"]));
}
