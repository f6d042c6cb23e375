//! What we keep on disk, and `sandbox clean`, on an engine and with a cache that no other test uses.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::faults::engine::PrivateEngine;
use crate::support::{BASE_IMAGE, Finished, Running, Scene, assert_says};

struct Machine {
    scene: Scene,
    engine: PrivateEngine,
}

impl Machine {
    fn start(&self, arguments: &[&str]) -> Running {
        let mut command = self.engine.serve(self.scene.sandbox(arguments));
        command.env("XDG_CACHE_HOME", self.scene.path("cache"));
        Running::start(command)
    }

    fn call(&self, arguments: &[&str]) -> Finished {
        self.start(arguments).finish()
    }

    #[track_caller]
    fn clean(&self, flags: &[&str]) -> Value {
        self.call(&[&["clean", "--json"], flags].concat()).exited(0).json()
    }

    /// Makes the scoring image of the task, on `image`, and gives its name.
    fn build(&self, image: &str) -> String {
        let built = self.call(&["build", "task", "--agent", "command", "--image", image, "--json"]);
        built.exited(0).json()[0]["agent_image"].as_str().unwrap().to_owned()
    }

    fn age(&self, name: &str, days: u64) {
        let time = SystemTime::now() - Duration::from_secs(days * 86_400);
        File::open(self.scene.path(name)).unwrap().set_modified(time).unwrap();
    }
}

fn names(holdings: &Value) -> Vec<&str> {
    let names = holdings.as_array().unwrap().iter().map(|holding| holding["name"].as_str().unwrap());
    names.map(|name| name.rsplit('/').next().unwrap()).collect()
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn clean_frees_by_last_use_and_size_and_spares_what_is_needed_or_not_ours() {
    let machine = Machine { scene: Scene::new(), engine: PrivateEngine::with_base_image() };
    let Machine { scene, engine } = &machine;
    engine.docker(&["create", "--name", "theirs", BASE_IMAGE]);
    let untagged = engine.docker(&["commit", "theirs"]).trim().to_owned();
    let (first, second) = (machine.build(BASE_IMAGE), machine.build(&untagged));
    for name in ["cache/sandbox/downloads/aa", "cache/sandbox/downloads/aa.unpacked/file", "outside/file"] {
        scene.write(name, "12345");
    }
    scene.write("cache/sandbox/cli/old-1.0/files/old", "123");
    symlink(scene.path("outside"), scene.path("cache/sandbox/cli/old-1.0/link")).unwrap();
    symlink(scene.path("outside"), scene.path("cache/sandbox/local-tasks")).unwrap();
    for (name, days) in [("downloads/aa", 9), ("downloads/aa.unpacked", 9), ("cli/old-1.0", 3)] {
        machine.age(&format!("cache/sandbox/{name}"), days);
    }
    let labels = "--label=sandbox.volume=sandbox-cache-data";
    engine.docker(&["volume", "create", labels, "sandbox-cache-data"]);
    let fill = ["run", "--rm", "--network=none", "-v", "sandbox-cache-data:/v", BASE_IMAGE, "truncate", "-s7", "/v/f"];
    engine.docker(&fill);
    machine.build(BASE_IMAGE);

    let report = machine.clean(&[]);
    assert_eq!(names(&report["kept"])[..2], ["aa", "old-1.0"]);
    assert_eq!((names(&report["kept"])[4], &report["freed"]), (&*first, &json!([])));
    let bytes = |name: &str| {
        let place = names(&report["kept"]).iter().position(|other| *other == name).unwrap();
        report["kept"][place]["bytes"].as_u64().unwrap()
    };
    assert_eq!(["aa", "old-1.0", "sandbox-cache-data"].map(bytes), [10, 3, 7]);
    assert!((100_000..50_000_000).contains(&bytes(&first)), "the base is not ours: {report}");
    assert_says(&machine.call(&["clean"]).exited(0).stdout, &["used 9d ago", &first, "--max-size"]);

    assert_eq!(names(&machine.clean(&["--older-than", "2d", "--dry-run"])["freed"]), ["aa", "old-1.0"]);
    assert_eq!(machine.clean(&["--older-than", "2d", "--images"])["freed"], json!([]));
    assert_eq!(names(&machine.clean(&["--older-than", "5d"])["freed"]), ["aa"]);
    assert_eq!(fs::read_dir(scene.path("cache/sandbox/downloads")).unwrap().count(), 0);
    // The first image is the older, but the second has been idle longer.
    assert_eq!(names(&machine.clean(&["--images", "--max-size", &bytes(&first).to_string()])["freed"]), [&second]);
    assert_eq!(names(&machine.clean(&["--caches"])["freed"]), ["old-1.0", "sandbox-cache-data"]);
    assert_eq!(scene.read("outside/file"), "12345");
    engine.docker(&["image", "inspect", BASE_IMAGE, &untagged]);

    // This build has its first image, and no container, while it waits for the second task's download.
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (place, hash) = (server.local_addr().unwrap(), "0".repeat(64));
    let card = format!("summary: Count.\nexternal_resources:\n- {{uri: 'http://{place}/n', sha256: '{hash}'}}\n");
    scene.write("slow/card.yaml", &card);
    scene.write("slow/evaluator.py", &scene.read("task/evaluator.py"));
    scene.write("slow/initial_program.txt", "1");
    let mut waiting = machine.start(&["build", "task", "slow", "--agent", "command", "--grant", "network"]);
    server.set_nonblocking(true).unwrap();
    let mut client = None;
    waiting.until("the download", || server.accept().map(|accepted| client = Some(accepted)).is_ok());
    let report = machine.clean(&["--max-size", "1"]);
    assert_eq!((&report["freed"], names(&report["kept"])[0]), (&json!([]), &*first));
    drop(waiting);

    assert_eq!(names(&machine.clean(&["--images"])["freed"]), [&first]);
    let run = machine.call(&["run", "task", "--out", "run", "--json", "--command", "echo 2 > solution.txt"]);
    assert_eq!(run.exited(0).json()["final_score"], 2.0);
    assert_says(&run.stderr, &["Building the scoring image"]);
    for flags in [["--older-than", "soon"], ["--max-size", "big"]] {
        assert_says(&machine.call(&[&["clean"], &flags[..]].concat()).exited(2).stderr, &["write it like"]);
    }
}
