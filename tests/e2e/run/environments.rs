//! What a task may ask for besides its image: variables, GPUs, a cache, the engine's socket.

use std::io::{Read, Write};
use std::net::TcpListener;

use serde_json::json;

use crate::support::{BASE_IMAGE, Running, Scene, assert_fields, assert_says, docker};

#[test]
fn only_the_variables_that_are_named_and_granted_are_forwarded() {
    let scene = Scene::new();
    scene.task(json!({"environment": {"env": ["FORWARDED"]}}));
    scene
        .write("task/evaluator.py", "import os\nevaluate = lambda path: {'combined_score': os.environ['FORWARDED']}\n");
    let run = |flags: &[&str], value: Option<&str>| {
        let mut command = scene.run(&[&["--command", "echo $FORWARDED $OTHER > got"], flags].concat());
        command.env("OTHER", "no").envs(value.map(|value| ("FORWARDED", value)));
        Running::start(command).finish()
    };
    assert_says(&run(&[], Some("8675309")).exited(2).stderr, &["$FORWARDED", "--grant env"]);
    assert_says(&run(&["--grant", "env"], None).exited(2).stderr, &["$FORWARDED, which is not set"]);
    assert_eq!(run(&["--grant", "env"], Some("8675309")).completed("finished")["final_score"], 8_675_309.0);
    assert_eq!(scene.read("run/workspace/got"), "8675309\n");
}

#[test]
fn a_gpu_that_the_engine_lacks_is_a_failure_of_the_machine() {
    let scene = Scene::new();
    scene.task(json!({"environment": {"gpus": "device=no-such-device"}}));
    let summary = scene.run_command("true", &[]).ended("environment_failed", 3);
    assert_says(summary["error"].as_str().unwrap(), &["--gpus none"]);
    scene.call(&["score", "task", "--gpus", "none"]).exited(0);
}

#[test]
fn build_fills_a_cache_that_neither_the_agent_nor_a_later_scoring_can_change() {
    let (scene, server) = (Scene::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let place = server.local_addr().unwrap().to_string();
    let served = std::thread::spawn(move || {
        let (mut client, _) = server.accept().unwrap();
        assert!(client.read(&mut [0; 4096]).unwrap() > 0);
        client.write_all(b"HTTP/1.0 200 OK\r\n\r\n7").unwrap();
    });
    let evaluator = r#"
import os, pathlib, urllib.request
def evaluate(path):
    data = pathlib.Path.home() / ".cache/number"
    if not data.exists():
        data.write_bytes(urllib.request.urlopen("http://PLACE/").read())
    return {"combined_score": float(data.read_text()), "writable": os.access(data, os.W_OK),
            "offline": "HF_HUB_OFFLINE" in os.environ}
"#;
    scene.write("task/evaluator.py", &evaluator.replace("PLACE", &place));
    let name = format!("test-{}", std::process::id());
    scene.task(json!({"environment": {"cache": name}}));
    assert_says(&scene.call(&["score", "task"]).exited(3).stderr, &["is empty", "sandbox build"]);
    let build = ["build", "task", "--agent", "command"];
    assert_says(&scene.call(&build).exited(2).stderr, &["--grant network"]);
    scene.call(&[&build[..], &["--allow-host", &place]].concat()).exited(0);
    served.join().unwrap();

    let line = "cat /var/lib/sandbox/mounts/cache/number 2> got; echo 2 > solution.txt";
    assert_eq!(scene.run_command(line, &[]).completed("finished")["final_score"], 7.0);
    assert_says(&scene.read("run/workspace/got"), &["Permission denied"]);
    assert_fields(&scene.json("run/confirmation/verdict.json")["metrics"], json!({"writable": 0.0, "offline": 1.0}));
    docker(&["volume", "rm", &format!("sandbox-cache-{name}"), &format!("sandbox-cache-{name}.filled")]);
}

#[test]
fn a_granted_scorer_starts_a_sibling_on_a_shared_folder_and_the_agent_cannot() {
    let scene = Scene::new();
    let evaluator = r#"
import http.client, json, os, socket, tempfile
def post(path, body=None, method="POST"):
    link = http.client.HTTPConnection("engine")
    link.sock = socket.socket(socket.AF_UNIX)
    link.sock.connect("/var/run/docker.sock")
    link.request(method, path, body and json.dumps(body), {"Content-Type": "application/json"})
    return link.getresponse().read()
def evaluate(path):
    with tempfile.TemporaryDirectory() as folder:
        sibling = {"Image": "IMAGE", "Cmd": ["sh", "-c", "echo 6 > /out/score"], "NetworkDisabled": True,
                   "HostConfig": {"Binds": [folder + ":/out"]}}
        name = "/containers/" + json.loads(post("/containers/create", sibling))["Id"]
        post(name + "/start"), post(name + "/wait"), post(name, method="DELETE")
        return {"combined_score": float(open(folder + "/score").read())}
"#;
    scene.write("task/evaluator.py", &evaluator.replace("IMAGE", BASE_IMAGE));
    scene.task(json!({"environment": {"docker_access": true}}));
    let line = "ls -L /var/run/docker.sock /tmp/sandbox-siblings-*/ 2>&1 | grep -c denied > got";
    assert_says(&scene.run_command(line, &[]).exited(2).stderr, &["--grant docker"]);
    let summary = scene.run_command(line, &["--grant", "docker"]).completed("finished");
    assert_fields(&summary, json!({"final_score": 6.0, "flags": ["docker_socket"]}));
    assert_eq!(scene.read("run/workspace/got"), "2\n");
}
