//! Tasks with a Compose file.

use nix::sys::signal::Signal;
use serde_json::json;

use super::{built, oracle, tests_of};
use crate::faults::{eventually, send};
use crate::support::{BASE_IMAGE, Scene, assert_says, containers_of, docker};

/// A server that has the answer only after a job has ended, and that listens only after a while.
pub fn with_services() -> Scene {
    let scene = built("");
    let file = json!({
        "services": {
            "main": {"depends_on": {"store": {"condition": "service_healthy"}}},
            "fill": {"image": BASE_IMAGE, "command": "sh -c 'sleep 1; echo 42 > /data/answer'", "volumes": ["data:/data"]},
            "store": {
                "image": BASE_IMAGE,
                "command": "sh -c 'cp /data/answer /srv && sleep 1 && exec python3 -u -m http.server -d /srv 80'",
                "volumes": ["data:/data"],
                "mem_limit": "300m",
                "depends_on": {"fill": {"condition": "service_completed_successfully"}},
                "healthcheck": {"test": "curl -sf localhost", "interval": "1s", "start_period": "60s"},
            },
        },
        "volumes": {"data": {}},
    });
    scene.write("task/environment/docker-compose.yaml", &file.to_string());
    scene.write("task/solution/solve.sh", "curl -s store/answer > answer");
    scene
}

#[test]
fn services_start_in_order_and_their_logs_are_kept() {
    let scene = with_services();
    scene.write("task/tests/test.sh", &tests_of("grep 42 answer && curl -s store/answer | grep 42"));
    assert_eq!(oracle(&scene, &[]).completed("finished")["final_score"], 1.0);
    assert_says(&scene.read("run/services/store.log"), &["GET /answer"]);
}

#[test]
fn services_have_limits_and_no_way_out_and_go_when_the_runner_is_killed() {
    let scene = with_services();
    let mut running = scene.start_command("sleep 600", &[]);
    running.until("the agent has started", || !scene.events("segment_started").is_empty());
    let (pid, format) =
        (running.pid(), "{{.HostConfig.Memory}} {{range $name, $_ := .NetworkSettings.Networks}}{{$name}} {{end}}");
    let facts: Vec<_> = containers_of(pid).iter().map(|id| docker(&["inspect", "--format", format, id])).collect();
    let store = facts.iter().find_map(|line| line.strip_prefix(&format!("{} ", 300 << 20))).expect("a limited service");
    let network = store.trim().to_owned();
    assert_eq!(docker(&["network", "inspect", "--format", "{{.Internal}}", &network]).trim(), "true");
    assert_eq!(facts.iter().filter(|line| line.trim_end().ends_with(&network)).count(), 3, "{facts:?}");

    send(&running, Signal::SIGKILL);
    eventually("nothing is left", || containers_of(pid).is_empty() && !docker(&["network", "ls"]).contains(&network));
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_service_that_fails_gives_no_score() {
    let scene = built("");
    let service =
        json!({"image": BASE_IMAGE, "command": "sh -c 'echo no disk; exit 7'", "healthcheck": {"test": "false"}});
    scene.write("task/environment/docker-compose.yaml", &json!({"services": {"store": service}}).to_string());
    let summary = oracle(&scene, &[]).ended("environment_failed", 3);
    assert_says(summary["error"].as_str().unwrap(), &["the service store", "exit code 7", "no disk"]);
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_file_with_only_main_is_an_ordinary_task() {
    let scene = built("");
    let gpu = "deploy: {resources: {reservations: {devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]}}}";
    scene.write("task/environment/docker-compose.yaml", &format!("services:\n  main:\n    {gpu}\n"));
    assert_eq!(scene.call(&["check", "task", "--json"]).exited(0).json()[0]["needs"], json!({"gpu": "1"}));
    scene.write("task/environment/docker-compose.yaml", "services:\n  main:\n    environment: [ANSWER=42]\n");
    assert_eq!(scene.run_command("echo $ANSWER > answer", &[]).completed("finished")["final_score"], 1.0);
}

#[test]
fn what_would_open_the_host_is_refused_by_name() {
    let scene = built("");
    for key in ["privileged: true", "network_mode: host", "ports: ['80:80']", "volumes: ['/etc:/host']"] {
        scene.write("task/environment/docker-compose.yaml", &format!("services:\n  a:\n    image: a\n    {key}\n"));
        let name = key.split(':').next().unwrap();
        assert_says(
            &scene.call(&["check", "task"]).exited(1).stdout,
            &[&format!("docker-compose.yaml:4: services.a.{name}")],
        );
    }
}
