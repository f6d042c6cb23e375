//! Links from the mounts to a folder of the test's own, beside the run directory.

use std::fs;

use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use super::{assert_no_solution, folder_scene};
use crate::support::{Scene, bash, done};

/// Holds `n`, which would be a good solution, and a session file. The kernel tells of every open, read and change.
struct Canary {
    folder: String,
    watch: Inotify,
}

impl Canary {
    fn new(scene: &Scene) -> Self {
        scene.write("canary/n", "99\n");
        scene.write("canary/session.jsonl", "{}\n");
        let watch = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).unwrap();
        watch.add_watch(&scene.path("canary"), AddWatchFlags::IN_ALL_EVENTS).unwrap();
        Self { folder: scene.path("canary").to_str().unwrap().to_owned(), watch }
    }

    #[track_caller]
    fn assert_untouched(&self) {
        let events = self.watch.read_events();
        assert!(matches!(events, Err(Errno::EAGAIN)), "{events:?}");
        assert_eq!(fs::read_to_string(format!("{}/n", self.folder)).unwrap(), "99\n");
        assert!(self.watch.read_events().is_ok(), "the watch misses a read");
    }
}

#[test]
fn solution_is_a_link_to_a_host_file() {
    let scene = Scene::new();
    let canary = Canary::new(&scene);
    assert_no_solution(&scene, &format!("ln -s {}/n solution.txt", canary.folder), "is a link");
    assert_eq!(scene.read("run/best.txt"), "1\n");
    canary.assert_untouched();
}

#[test]
fn folder_solution_holds_a_link_that_climbs_out() {
    let scene = folder_scene();
    let canary = Canary::new(&scene);
    assert_no_solution(&scene, "mkdir solution; ln -s ../../../canary/n solution/n", "is a link");
    canary.assert_untouched();
}

#[test]
fn solution_turns_into_a_link_while_it_is_read() {
    let scene = Scene::new();
    let canary = Canary::new(&scene);
    scene.write(
        "task/swap.py",
        "import os, sys\n\
         while not os.path.exists('enough'):\n    \
             open('next', 'w').write('2')\n    \
             os.rename('next', 'solution.txt')\n    \
             os.symlink(sys.argv[1], 'next')\n    \
             os.rename('next', 'solution.txt')\n",
    );
    let mut running = scene.start_command(&format!("python3 /eval/swap.py {}/n", canary.folder), &[]);
    running.until("both to be seen", || !scene.events("rejected").is_empty() && scene.events("captured").len() > 1);
    scene.write("run/workspace/enough", "");
    assert_eq!(running.finish().completed("finished")["final_score"], 2.0);
    canary.assert_untouched();
}

/// The host writes or clears each of these before a start: once after a crash of the CLI, and once on resuming.
#[test]
fn links_are_planted_where_the_host_writes() {
    let scene = Scene::new();
    let canary = Canary::new(&scene);
    let at_files = format!(
        "c={}; for name in TASK.md run_eval.sh .draft ~/.claude.json ~/.claude/settings.json ~/.claude/projects/*/*.jsonl; \
         do ln -sf $c/n $name; done; ln -s $c/new ~/.claude.json.backup; ln -s $c ~/.claude/projects/other; \
         ln -s $c ~/out; kill -KILL $PPID",
        canary.folder
    );
    let at_folders = "test -f TASK.md && echo 2 > solution.txt && ./run_eval.sh > first; rm TASK.md run_eval.sh; \
                      ln -s ../../canary/new TASK.md; ln -s ../../canary run_eval.sh; \
                      mv ~/.claude ~/old; ln -sfT ../../canary ~/.claude; touch waiting; sleep 600";
    let last = "test -f TASK.md && echo 3 > solution.txt && ./run_eval.sh > second";
    let mut running = scene.start_script(json!([bash(&at_files), bash(at_folders), bash(last), done()]), &[]);
    running.until("the links", || scene.path("run/workspace/waiting").exists());
    kill(Pid::from_raw(running.pid() as i32), Signal::SIGINT).unwrap();
    running.finish().ended("interrupted", 130);

    let summary = scene.call(&["resume", "run", "--json"]).completed("finished");
    let score = |name: &str| scene.json(&format!("run/workspace/{name}"))["combined_score"].clone();
    assert_eq!([score("first"), score("second"), summary["final_score"].clone()], [2.0, 3.0, 3.0]);
    for end in scene.events("segment_ended") {
        assert!(!end["session_files"].to_string().contains("session.jsonl"), "{end}");
    }
    canary.assert_untouched();
}
