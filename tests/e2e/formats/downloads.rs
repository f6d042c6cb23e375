//! The files that a Galapagos card names by URL.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use sha2::{Digest, Sha256};

use super::*;
use crate::support::Running;

/// Starts a loopback server that answers one request with `body`, and returns its URL.
fn serve_once(body: Vec<u8>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/data", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
        write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", body.len()).unwrap();
        stream.write_all(&body).unwrap();
    });
    url
}

fn archive(name: &str) -> Vec<u8> {
    let mut header = tar::Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_size(1);
    header.set_cksum();
    let mut builder = tar::Builder::new(Vec::new());
    builder.append(&header, &b"5"[..]).unwrap();
    builder.into_inner().unwrap()
}

fn scene_with(declared: &[u8], served: &[u8], keys: &str) -> Scene {
    let (url, sha256) = (serve_once(served.to_vec()), hex::encode(Sha256::digest(declared)));
    let card = format!("summary: Count.\nexternal_resources:\n- {{uri: '{url}', sha256: {sha256}, {keys}}}\n");
    let evaluator = "def evaluate(path):\n    return {'combined_score': float(open('data/n').read())}\n";
    scene_of(&[("card.yaml", &card), ("evaluator.py", evaluator)])
}

fn score_with_grant(scene: &Scene) -> Finished {
    let mut command = scene.sandbox(&["score", "task", "--json", "--image", BASE_IMAGE, "--grant", "network"]);
    command.env("XDG_CACHE_HOME", scene.path("cache"));
    Running::start(command).finish()
}

#[test]
fn a_download_needs_consent_and_is_fetched_once() {
    let scene = scene_with(b"5", b"5", "path: data/n");
    assert_refused(&score(&scene, &[]), 2, "to download http://127.0.0.1");
    assert_refused(&scene.call(&["build", "task", "--agent", "command"]), 2, "--grant network");
    for _ in 0..2 {
        assert_eq!(printed(&score_with_grant(&scene), 0)["combined_score"], 5.0);
    }
    assert!(!scene.path("task/data").exists());
}

#[test]
fn an_archive_is_unpacked_only_within_its_folder() {
    let unpacked = |name| score_with_grant(&scene_with(&archive(name), &archive(name), "name: data, unpack: true"));
    assert_eq!(printed(&unpacked("./n"), 0)["combined_score"], 5.0);
    assert_refused(&unpacked("../n"), 2, "leads outside");
}

#[test]
fn another_file_than_the_declared_one_is_refused() {
    assert_refused(&score_with_grant(&scene_with(b"5", b"6", "path: data/n")), 3, "its SHA-256 is");
    assert_refused(&score_with_grant(&scene_with(b"5", b"55", "size_bytes: 1")), 3, "it is larger than");
    assert_refused(&score_with_grant(&scene_with(b"5", b"5", "path: ../n")), 2, "leads outside");
}
