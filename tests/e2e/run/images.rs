//! Where a task's image comes from.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc;

use serde_json::json;

use crate::support::{BASE_IMAGE, Scene, assert_fields, assert_says, docker, done};

pub(super) fn with_dockerfile(text: &str) -> Scene {
    let scene = Scene::new();
    scene.task(json!({"environment": {"image": null, "dockerfile": "Dockerfile"}}));
    scene.write("task/Dockerfile", text);
    scene
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_dockerfile_is_built_on_the_given_base_without_what_it_ignores() {
    let scene = with_dockerfile("FROM a-base-that-is-replaced\nCOPY data /data\n");
    scene.write("task/.dockerignore", "**/*.log\n!data/kept.log\n");
    ["table", "ignored.log", "kept.log"].into_iter().for_each(|name| scene.write(&format!("task/data/{name}"), name));
    let built = scene.call(&["build", "task", "--agent", "command", "--base-image", BASE_IMAGE, "--json"]);
    let built = &built.exited(0).json()[0];

    let run = scene.run_command("ls /data > listing", &["--base-image", BASE_IMAGE]);
    assert_fields(&run.completed("finished"), json!({"task_image_id": built["task_image_id"]}));
    assert_eq!(scene.read("run/workspace/listing"), "kept.log\ntable\n");
    assert!(!run.stderr.contains("Building"), "{}", run.stderr);
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_failed_build_shows_its_output_and_a_given_image_is_not_built() {
    let scene = with_dockerfile(&format!("FROM {BASE_IMAGE}\nRUN echo the answer is $((6 * 7)); exit 9\n"));
    let run = scene.run_command("true", &[]);
    assert_says(run.ended("environment_failed", 3)["error"].as_str().unwrap(), &["the answer is 42"]);
    assert_says(&run.stderr, &["Building"]);
    scene.call(&["score", "task", "--image", BASE_IMAGE]).exited(0);
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn an_image_without_bash_is_refused_for_the_cli() {
    let scene = with_dockerfile(&format!("FROM {BASE_IMAGE}\nRUN rm -f /bin/bash /usr/bin/bash\n"));
    let summary = scene.run_script(json!([done()]), &[]).ended("environment_failed", 3);
    assert_says(summary["error"].as_str().unwrap(), &["needs bash", "install bash"]);
}

#[test]
fn a_cli_whose_c_library_the_image_lacks_is_refused() {
    let scene = Scene::new();
    scene.write("main.c", "int main(void) { return 0; }\n");
    let mut compile = std::process::Command::new("cc");
    compile.args(["main.c", "-o", "claude", "-Wl,--dynamic-linker=/lib/ld-musl.so.1"]).current_dir(scene.path(""));
    assert!(compile.status().unwrap().success());
    let summary = scene.run_script(json!([done()]), &["--agent-path", "claude"]).ended("environment_failed", 3);
    assert_says(summary["error"].as_str().unwrap(), &["lacks the C library", "--base-image"]);
}

#[test]
fn a_pull_uses_the_stored_login_and_its_refusal_names_the_image() {
    let registry = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = registry.local_addr().unwrap().to_string();
    let (sender, lines) = mpsc::channel();
    std::thread::spawn(move || {
        for mut client in registry.incoming().flatten() {
            let mut reader = BufReader::new(client.try_clone().unwrap());
            // The engine tries TLS first.
            if reader.fill_buf().is_ok_and(|bytes| bytes.first().is_some_and(u8::is_ascii_uppercase)) {
                reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).for_each(|line| {
                    let _ = sender.send(line);
                });
            }
            let _ = client.write_all(
                b"HTTP/1.1 401 Unauthorized\r\nWWW-Authenticate: Basic realm=\"test\"\r\n\
                  Content-Length: 0\r\nConnection: close\r\n\r\n",
            );
        }
    });
    let (scene, image, login) = (Scene::new(), format!("{address}/private"), "bWFkZTp1cA==");
    scene.write("home/.docker/config.json", &json!({"auths": {address: {"auth": login}}}).to_string());
    assert_says(&scene.call(&["score", "task", "--image", &image]).exited(3).stderr, &[&image]);
    assert!(lines.try_iter().any(|line| line == format!("Authorization: Basic {login}")));
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn our_layer_replaces_what_the_image_has_in_its_place_and_adds_bytecode() {
    let scene = with_dockerfile(&format!(
        "FROM {BASE_IMAGE}\n\
         RUN mkdir -pm 777 /opt/sandbox/harness /etc/codex /opt/library && chmod 777 /opt && chown 7 /home && chmod 700 /tmp \
          && touch /opt/sandbox/harness/stale /opt/library/extra.py && echo '(' > /opt/library/broken.py \
          && ln -s /opt/library /eval && rm -r /usr/lib/python3*/wsgiref/__pycache__\n\
         ENV PYTHONPATH=/opt/library\nVOLUME /tmp\nUSER 7\n"
    ));
    let line = "{ stat -c '%n %u %a' /opt /opt/sandbox/guest /home /tmp /eval /var/lib/sandbox/scorer; \
        ls -d /.sandbox* /etc/codex /opt/sandbox/harness/stale; \
        ls /opt/library/__pycache__/* /usr/lib/python3*/wsgiref/__pycache__/util.* \
           /opt/sandbox/harness/sandbox_harness/__pycache__/scoring.* | wc -l; } > got";
    let summary = scene.run_command(line, &[]).completed("finished");
    let expected = "/opt 0 755\n/opt/sandbox/guest 0 711\n/home 0 755\n/tmp 0 1777\n/eval 0 755\n\
                    /var/lib/sandbox/scorer 60001 710\n3\n";
    assert_eq!(scene.read("run/workspace/got"), expected);
    let inspected = docker(&["image", "inspect", summary["agent_image_id"].as_str().unwrap()]);
    let config = &serde_json::from_str::<serde_json::Value>(&inspected).unwrap()[0]["Config"];
    assert_fields(config, json!({"User": "60000:60000", "Cmd": ["bash"], "Volumes": {"/tmp": {}}}));
    assert_says(&config["Env"].to_string(), &["PYTHONPATH=/opt/library"]);
    assert!(config["Entrypoint"].as_array().is_none_or(Vec::is_empty), "{config}");
}
