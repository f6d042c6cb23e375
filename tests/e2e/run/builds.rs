//! What a build gets of the host's proxies and logins.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc;

use serde_json::json;

use super::images::with_dockerfile;
use crate::support::{BASE_IMAGE, Running, docker};

/// Starts a server on the loopback that gives `answer` to every request. Returns its address, and the requests' heads.
fn serve(answer: &'static str) -> (String, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, (sender, heads)) = (listener.local_addr().unwrap().to_string(), mpsc::channel());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut reader = BufReader::new(&stream);
            // An engine tries TLS first.
            if reader.fill_buf().is_ok_and(|start| start.first().is_some_and(u8::is_ascii_uppercase)) {
                let lines = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                let _ = sender.send(lines.collect::<Vec<_>>().join("\n"));
            }
            let _ = stream.write_all(answer.as_bytes());
        }
    });
    (address, heads)
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_build_uses_a_loopback_proxy_and_never_sees_its_password() {
    let (address, heads) = serve("HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\nproxied");
    let url = format!("http://me:hunter2@{address}");
    for is_configured in [false, true] {
        let fetch = "import urllib.request as r; print(r.urlopen('http://packages.invalid/').read())";
        let step = format!("RUN env > /stored && python3 -c \"{fetch}\" >> /stored # {address} {is_configured}");
        let scene = with_dockerfile(&format!("FROM {BASE_IMAGE}\n{step}\n"));
        let mut command = scene.run(&["--command", "cp /stored ."]);
        for name in ["http_proxy", "HTTP_PROXY", "DOCKER_CONFIG"] {
            command.env_remove(name);
        }
        if is_configured {
            scene.write("home/.docker/config.json", &json!({"proxies": {"default": {"httpProxy": url}}}).to_string());
        } else {
            command.env("http_proxy", &url);
        }
        let summary = Running::start(command).finish().completed("finished");
        let history = docker(&["history", "--no-trunc", summary["task_image_id"].as_str().unwrap()]);
        let stored = scene.read("run/workspace/stored") + &history;
        assert!(stored.contains("proxied") && !stored.contains("hunter2"));
        assert!(heads.try_recv().unwrap().contains("Proxy-Authorization: Basic bWU6aHVudGVyMg=="));
    }
}

#[test]
fn a_base_for_a_named_platform_is_pulled_with_the_stored_login() {
    for platform in ["linux/amd64", "linux/arm64"] {
        let (address, heads) = serve(
            "HTTP/1.1 401 Unauthorized\r\nWWW-Authenticate: Basic realm=\"r\"\r\nConnection: close\r\n\
             Content-Length: 0\r\n\r\n",
        );
        let scene = with_dockerfile(&format!("FROM --platform={platform} {address}/private:1\n"));
        scene.write("home/.docker/config.json", &json!({"auths": {address: {"auth": "bWU6aHVudGVyMg=="}}}).to_string());
        let mut command = scene.sandbox(&["score", "task"]);
        command.env_remove("DOCKER_CONFIG");
        Running::start(command).finish().exited(3);
        assert!(heads.try_iter().any(|head| head.contains("Authorization: Basic bWU6aHVudGVyMg==")), "{platform}");
    }
}
