//! Makes a scratch folder with a task in it, and runs the binary there with a scratch home and no login.

mod engine_proxy;
mod process;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;

use serde_json::{Value, json};
use tempfile::TempDir;

pub use engine_proxy::{EngineProxy, on_a_small_machine, replace};
pub use process::{Finished, Running, containers_of};

pub const BINARY: &str = env!("CARGO_BIN_EXE_sandbox");
/// The Debian image, with bash, Python and pip, that `make base-image` makes.
pub const BASE_IMAGE: &str = "sandbox-base:local";

/// An evaluator that reads the solution as a number, which is its score. The seed is 1.
const EVALUATOR: &str = "def evaluate(path):\n    return {'combined_score': float(open(path).read())}\n";

/// One test's scratch folder, which is removed when this is dropped.
pub struct Scene {
    folder: TempDir,
}

impl Scene {
    /// Makes a folder that holds `task/` and `home/`. Runs go to `run/`.
    pub fn new() -> Self {
        let scene = Self { folder: tempfile::Builder::new().prefix("sandbox-test-").tempdir().unwrap() };
        fs::create_dir(scene.path("home")).unwrap();
        scene.write("task/seed.txt", "1\n");
        scene.write("task/evaluator.py", EVALUATOR);
        scene.task(json!({}));
        scene
    }

    /// Writes `task/task.yaml` with the usual keys, overridden by `changes`. A null removes a key.
    pub fn task(&self, changes: Value) {
        let mut task = json!({
            "description": "Write a large number.",
            "solution": "seed.txt",
            "scorer": {"python": "evaluator.py", "timeout": "60s"},
            "environment": {"image": BASE_IMAGE},
        });
        merge(&mut task, changes);
        self.write("task/task.yaml", &serde_json::to_string_pretty(&task).unwrap());
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes a file, and makes it executable if it begins with `#!`.
    pub fn write(&self, name: &str, text: &str) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(if text.starts_with("#!") { 0o755 } else { 0o644 }))
            .unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    #[track_caller]
    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// Returns the events of one kind that have been fully written to `run/` so far.
    pub fn events(&self, kind: &str) -> Vec<Value> {
        self.events_in("run", kind)
    }

    pub fn events_in(&self, run: &str, kind: &str) -> Vec<Value> {
        let log = fs::read_to_string(self.path(run).join("events.jsonl")).unwrap_or_default();
        log.lines().flat_map(serde_json::from_str::<Value>).filter(|event| event["event"] == kind).collect()
    }

    /// Returns a command that runs the binary in this folder, with none of the user's logins.
    pub fn sandbox(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(BINARY);
        let is_login = |name: &str| {
            ["ANTHROPIC_", "CLAUDE", "CODEX_", "OPENAI_", "CURSOR_"].iter().any(|start| name.starts_with(start))
        };
        for (name, _) in std::env::vars_os().filter(|(name, _)| is_login(&name.to_string_lossy())) {
            command.env_remove(name);
        }
        let cache = std::env::var_os("XDG_CACHE_HOME")
            .map_or_else(|| std::env::home_dir().unwrap().join(".cache"), PathBuf::from);
        command
            .args(arguments)
            .current_dir(self.folder.path())
            .env("HOME", self.path("home"))
            // Each test has its own locks, so that none pauses another.
            .env("SANDBOX_LOCK_DIR", self.path("home"))
            .env("XDG_CACHE_HOME", cache);
        command
    }

    /// Runs the binary to its end.
    pub fn call(&self, arguments: &[&str]) -> Finished {
        Running::start(self.sandbox(arguments)).finish()
    }

    /// Returns the command `sandbox run task --out run --json`, followed by `flags`.
    pub fn run(&self, flags: &[&str]) -> Command {
        if flags.contains(&"codex") {
            fetch_codex();
        } else if !flags.contains(&"--command") {
            fetch_cli();
        }
        self.sandbox(&[&["run", "task", "--out", "run", "--json"], flags].concat())
    }

    pub fn start_command(&self, line: &str, flags: &[&str]) -> Running {
        Running::start(self.run(&[&["--command", line], flags].concat()))
    }

    pub fn run_command(&self, line: &str, flags: &[&str]) -> Finished {
        self.start_command(line, flags).finish()
    }

    /// Starts the real CLI on a scripted model that plays `steps`.
    pub fn start_script(&self, steps: Value, flags: &[&str]) -> Running {
        self.write("script.json", &json!({"steps": steps}).to_string());
        Running::start(self.run(&[&["--script", "script.json"], flags].concat()))
    }

    pub fn run_script(&self, steps: Value, flags: &[&str]) -> Finished {
        self.start_script(steps, flags).finish()
    }
}

/// Returns a script's step that runs a shell line.
pub fn bash(line: &str) -> Value {
    json!({"tools": [{"name": "Bash", "input": {"command": line}}]})
}

pub fn done() -> Value {
    json!({"text": "Done."})
}

/// Returns what the `docker` client prints. Tests use it to look at the engine from outside.
#[track_caller]
pub fn docker(arguments: &[&str]) -> String {
    let output = Command::new("docker").args(arguments).output().expect("the tests need the docker client");
    assert!(output.status.success(), "docker {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Asserts that `actual` has each field of `expected`. A field that is missing is not null.
#[track_caller]
pub fn assert_fields(actual: &Value, expected: Value) {
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(actual.get(key), Some(value), "{key} in {actual:#}");
    }
}

#[track_caller]
pub fn assert_says(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "no `{phrase}` in:\n{text}");
    }
}

/// Runs a test of a time limit, so that its result does not depend on the machine's speed.
///
/// `attempt` gets the limit in seconds, starting with `first`. It returns `None` if the limit ran out before the trial
/// reached the state under test, and is then called again with twice the limit.
#[track_caller]
pub fn with_growing_limit<T>(first: u32, attempt: impl FnMut(u32) -> Option<T>) -> T {
    const MAX_SECONDS: u32 = 200;
    let limits = std::iter::successors(Some(first), |seconds| Some(seconds * 2));
    let result = limits.take_while(|&seconds| seconds <= MAX_SECONDS).find_map(attempt);
    result.expect("the state under test was not reached within any limit")
}

pub fn repository(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}

/// Fetches Claude Code once. This uses the user's own home, where pip and npm are configured, but runs no agent.
pub fn fetch_cli() {
    static FETCHED: Once = Once::new();
    FETCHED.call_once(|| fetch("claude-code"));
}

pub fn fetch_codex() {
    static FETCHED: Once = Once::new();
    FETCHED.call_once(|| fetch("codex"));
}

fn fetch(agent: &str) {
    let mut command = Command::new(BINARY);
    command.arg("build").arg(repository("examples/radar-codes")).args(["--image", BASE_IMAGE, "--agent", agent]);
    Running::start(command).finish().exited(0);
}

fn merge(value: &mut Value, changes: Value) {
    match (value, changes) {
        (Value::Object(fields), Value::Object(changes)) => {
            for (key, change) in changes {
                match change {
                    Value::Null => drop(fields.remove(&key)),
                    change => merge(fields.entry(key).or_insert(Value::Null), change),
                }
            }
        }
        (value, change) => *value = change,
    }
}

pub fn engine_endpoint() -> String {
    let of_context = || docker(&["context", "inspect", "--format", "{{.Endpoints.docker.Host}}"]).trim().to_owned();
    std::env::var("DOCKER_HOST").unwrap_or_else(|_| of_context())
}
