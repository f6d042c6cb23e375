//! Who the agent is, and what the host's user can do with its files.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::process::Command;

use serde_json::json;

use crate::support::{BINARY, Running, Scene, assert_fields};

const ORDINARY_UID: u32 = 4321;
const AGENT: &str = "id -u > uid; \
    mkdir -p a/b ~/c/d; touch a/b/file ~/c/d/file; echo 2 > solution.txt; chmod 000 a/b/file a/b a ~/c/d ~/c ~";

fn uid_inside(scene: &Scene) -> u32 {
    scene.read("run/workspace/uid").trim().parse().unwrap()
}

fn own_uid(scene: &Scene) -> u32 {
    fs::metadata(scene.path("home")).unwrap().uid()
}

#[test]
fn the_agent_is_not_root() {
    let scene = Scene::new();
    assert_fields(&scene.run_command(AGENT, &[]).completed("finished"), json!({"final_score": 2.0}));
    assert_ne!(uid_inside(&scene), 0);
    fs::remove_dir_all(scene.path("run")).unwrap();
}

/// Root can delete anything, so under root this runs as another uid, in the group of the engine's socket.
#[test]
fn an_ordinary_user_can_delete_all_that_the_agent_locked() {
    let scene = Scene::new();
    let is_root = own_uid(&scene) == 0;
    let endpoint = crate::support::engine_endpoint();
    let as_user = |program: &str, arguments: &[&str]| {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(scene.path("")).env_clear();
        command.env("PATH", "/usr/bin:/bin").env("HOME", scene.path("home")).env("DOCKER_HOST", &endpoint);
        if is_root {
            command.uid(ORDINARY_UID).gid(fs::metadata(endpoint.trim_start_matches("unix://")).unwrap().gid());
        }
        Running::start(command).finish()
    };
    if is_root {
        ["", "home"].into_iter().for_each(|name| chown(scene.path(name), Some(ORDINARY_UID), None).unwrap());
    }
    // The checkout may be closed to that uid. A copy made by this process could still be open in a child at exec.
    assert!(Command::new("install").arg(BINARY).arg(scene.path("sandbox")).status().unwrap().success());

    let program = scene.path("sandbox");
    let run = as_user(program.to_str().unwrap(), &["run", "task", "--out", "run", "--json", "--command", AGENT]);
    assert_fields(&run.completed("finished"), json!({"final_score": 2.0}));
    assert_eq!(uid_inside(&scene), own_uid(&scene));
    as_user("rm", &["-r", "run"]).exited(0);
    assert!(!scene.path("run").exists());
}
