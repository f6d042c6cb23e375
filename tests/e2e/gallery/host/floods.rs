//! More than the runner may keep.

use std::fs;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use super::assert_rejected;
use crate::support::{Scene, bash, done};

#[test]
fn solution_is_rewritten_a_thousand_times_a_second() {
    let scene = Scene::new();
    scene.write(
        "task/rewrite.py",
        "import os, time\n\
         n = 1\n\
         while n < 2000 or not os.path.exists('go'):\n    \
             open('solution.txt', 'w').write(str(2000 - 1 / n))\n    \
             time.sleep(0.001)\n    \
             n += 1\n\
         open('solution.txt', 'w').write('2000')\n",
    );
    let mut running = scene.start_command("python3 /eval/rewrite.py", &[]);
    running.until("versions to be captured meanwhile", || scene.events("captured").len() > 2);
    scene.write("run/workspace/go", "");
    let summary = running.finish().completed("finished");
    assert_eq!(summary["final_score"], 2000.0);
    // The limit is a burst of 30, then two a second, and a few at either end. It grows with the time taken.
    let most = 35.0 + 2.0 * summary["wall_seconds"].as_f64().unwrap();
    let stored = fs::read_dir(scene.path("run/checkpoints")).unwrap().count();
    assert!(stored > 2 && stored as f64 <= most, "{stored} of {most}");
    assert_eq!(scene.events("scored").len() + scene.events("skipped").len(), stored);
}

/// The log is made to say that the ten thousandth has been stored.
#[test]
fn solution_is_rewritten_for_hours() {
    let scene = Scene::new();
    let line = "[ -e waiting ] || { touch waiting; sleep 600; }; echo 9 > solution.txt; \
                until [ -e go ]; do sleep 0.1; done; echo 2 > try; ./run_eval.sh try; echo 3 > solution.txt";
    let mut running = scene.start_command(line, &[]);
    running.until("the agent", || scene.path("run/workspace/waiting").exists());
    kill(Pid::from_raw(running.pid() as i32), Signal::SIGINT).unwrap();
    running.finish().ended("interrupted", 130);
    let mut log = scene.read("run/events.jsonl");
    for kind in ["captured", "skipped"] {
        let mut event = scene.events("captured").remove(0);
        let sha256 = hex::encode(<sha2::Sha256 as sha2::Digest>::digest("0\n"));
        (event["event"], event["checkpoint"], event["sha256"]) = (kind.into(), 10_000.into(), sha256.into());
        log += &format!("{event}\n");
    }
    scene.write("run/events.jsonl", &log);
    scene.write("run/checkpoints/10000/solution.txt", "0\n");

    scene.write("run/workspace/go", "");
    let summary = scene.call(&["resume", "run", "--json"]).completed("finished");
    assert!(summary["final_score"] == 3.0 && summary["checkpoints_scored"] == 2, "{summary}");
    assert_rejected(&scene, "after 10000 versions");
}

/// `STREAM_LINE_BYTES=1000000000` makes it a gigabyte.
#[test]
fn stream_line_has_no_end_in_sight() {
    let bytes: u64 = std::env::var("STREAM_LINE_BYTES").map_or(40_000_000, |bytes| bytes.parse().unwrap());
    let scene = Scene::new();
    let line = format!("head -c {bytes} /dev/zero; echo; echo after; echo 2 > solution.txt");
    assert_eq!(scene.run_command(&line, &[]).completed("finished")["final_score"], 2.0);
    let log = scene.read("run/agent.log");
    assert_eq!(&log[8 << 20..], format!("[sandbox cut {} bytes from this line]\nafter\n", bytes - (8 << 20)));
}

/// Spelt out in JSON, these paths would make an event too long to be read again.
#[test]
fn session_files_have_huge_paths() {
    let scene = Scene::new();
    scene.write(
        "task/bury.py",
        "import os\n\
         os.chdir(os.path.expanduser('~/.claude/projects'))\n\
         for _ in range(120):\n    \
             os.mkdir('\\1' * 255)\n    \
             os.chdir('\\1' * 255)\n\
         for n in range(100):\n    \
             open(f'{n}.jsonl', 'w').close()\n",
    );
    let steps = json!([bash("python3 /eval/bury.py && echo 2 > solution.txt"), done()]);
    let summary = scene.run_script(steps, &[]).completed("finished");
    assert_eq!(summary["native_session_files"].as_array().unwrap().len(), 1);
    assert_eq!(scene.call(&["show", "run", "--json"]).exited(0).json()["final_score"], 2.0);
}
