//! Starts a process, waits for it, and checks how it ended.

use std::fs::File;
use std::io::{Read, Seek};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::docker;

/// How long a test waits before it takes a process to have hung. No test asserts a speed.
const HANG_TIMEOUT: Duration = Duration::from_secs(600);

pub struct Running {
    child: Child,
    output: [File; 2],
}

pub struct Finished {
    /// The exit code, or `None` if a signal killed the process.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub pid: u32,
}

impl Running {
    pub fn start(mut command: Command) -> Self {
        let output = [(); 2].map(|()| tempfile::tempfile().unwrap());
        command.stdin(Stdio::null()).stdout(output[0].try_clone().unwrap()).stderr(output[1].try_clone().unwrap());
        Self { child: command.spawn().unwrap(), output }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Waits until `condition` holds, and panics if the process ends first.
    #[track_caller]
    pub fn until(&mut self, what: &str, mut condition: impl FnMut() -> bool) {
        let began = Instant::now();
        loop {
            let has_ended = self.child.try_wait().unwrap().is_some();
            if condition() {
                return;
            }
            assert!(
                !has_ended && began.elapsed() < HANG_TIMEOUT,
                "waited in vain for {what}:\n{}",
                text(&self.output[1])
            );
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// Waits until the process has printed a whole line to stdout, and returns what it has printed.
    #[track_caller]
    pub fn until_a_line(&mut self) -> String {
        let stdout = self.output[0].try_clone().unwrap();
        self.until("a line", || text(&stdout).contains('\n'));
        text(&stdout)
    }

    #[track_caller]
    pub fn finish(mut self) -> Finished {
        let began = Instant::now();
        while self.child.try_wait().unwrap().is_none() {
            assert!(began.elapsed() < HANG_TIMEOUT, "it never ended:\n{}", text(&self.output[1]));
            std::thread::sleep(Duration::from_millis(10));
        }
        let [stdout, stderr] = self.output.each_ref().map(text);
        Finished { code: self.child.wait().unwrap().code(), stdout, stderr, pid: self.pid() }
    }

    /// Works like [`Self::finish`] for a process that has lost its engine, whose containers then end by themselves.
    #[track_caller]
    pub fn finish_cut_off(self) -> Finished {
        let (finished, began) = (self.finish(), Instant::now());
        while !containers_of(finished.pid).is_empty() && began.elapsed() < HANG_TIMEOUT {
            std::thread::sleep(Duration::from_millis(100));
        }
        finished
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Finished {
    #[track_caller]
    pub fn exited(&self, code: i32) -> &Self {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stderr, self.stdout);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}:\n{}\n{}", self.stderr, self.stdout))
    }

    /// Asserts how the trial ended, and returns its summary.
    ///
    /// Only a completed trial may have a final score, and none may leave a container.
    #[track_caller]
    pub fn ended(&self, status: &str, code: i32) -> Value {
        let summary = self.exited(code).json();
        assert_eq!(summary["status"], status, "\n{}", self.stderr);
        assert_eq!(summary["final_score"].is_number(), status == "completed", "{summary}");
        assert_eq!(containers_of(self.pid), Vec::<String>::new());
        summary
    }

    #[track_caller]
    pub fn completed(&self, stop_reason: &str) -> Value {
        let summary = self.ended("completed", 0);
        assert_eq!(summary["stop_reason"], stop_reason, "\n{}", self.stderr);
        summary
    }
}

/// Returns the ids of the containers that the process `pid` made.
pub fn containers_of(pid: u32) -> Vec<String> {
    let listing =
        docker(&["ps", "--all", "--filter", "label=sandbox.owner", "--format", "{{.ID}} {{.Label \"sandbox.owner\"}}"]);
    let ours = listing
        .lines()
        .filter_map(|line| line.split_once(' '))
        .filter(|(_, owner)| owner.split('/').nth(2) == Some(&pid.to_string()));
    ours.map(|(id, _)| id.to_owned()).collect()
}

fn text(mut file: &File) -> String {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}
