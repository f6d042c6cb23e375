//! `sandbox shell`.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::sys::termios::tcgetattr;
use nix::unistd::Pid;
use serde_json::json;

use crate::support::{Finished, Scene, containers_of};

/// The longest wait for output. It only ends a test that hangs.
const HANG_TIMEOUT: Duration = Duration::from_secs(300);

/// Pipes `lines` into `sandbox shell`, and checks that it leaves no container or temporary file.
fn piped(scene: &Scene, flags: &[&str], lines: &str) -> Finished {
    scene.write("lines", lines);
    fs::create_dir_all(scene.path("temp")).unwrap();
    let mut command = scene.sandbox(&[&["shell", "task"], flags].concat());
    command.env("TMPDIR", scene.path("temp")).stdin(File::open(scene.path("lines")).unwrap());
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (pid, output) = (child.id(), child.wait_with_output().unwrap());
    assert_eq!(containers_of(pid), Vec::<String>::new());
    assert_eq!(fs::read_dir(scene.path("temp")).unwrap().count(), 0);
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Finished { code: output.status.code(), stdout, stderr, pid }
}

#[test]
fn each_role_sees_what_it_would_in_a_trial_and_the_exit_code_is_passed_on() {
    let scene = Scene::new();
    scene.write("task/answers", "secret\n");
    scene.task(json!({"scorer": {"private": "answers"}, "environment": {"env": {"COLOUR": "red"}}}));

    let lines = "echo $PWD $COLOUR $(cat solution.txt /eval/answers)\necho 5 > solution.txt\n./run_eval.sh\n\
                 sleep 600 &\nexit 7\n";
    let agent = piped(&scene, &[], lines);
    assert!(agent.exited(7).stdout.starts_with("/workspace red 1\n"), "{}", agent.stdout);
    assert!(agent.stdout.contains(r#""combined_score":5.0"#), "{}", agent.stdout);
    assert!(agent.stderr.contains("/eval/answers: No such file"), "{}", agent.stderr);

    let scorer = piped(&scene, &["--as", "scorer"], "echo $PWD $USER $COLOUR $(cat $SOLUTION answers)");
    assert_eq!(scorer.exited(0).stdout, "/eval scorer red 1 secret\n");
}

#[test]
fn a_broken_scorer_is_reported_and_the_shell_goes_on() {
    let scene = Scene::new();
    scene.write("task/evaluator.py", "import nothing_of_this_name\n");
    let shell = piped(&scene, &[], "./run_eval.sh\necho went on after $?\n");
    assert_eq!(shell.exited(0).stdout, "went on after 1\n");
    assert!(shell.stderr.contains("nothing_of_this_name"), "{}", shell.stderr);
}

#[test]
fn a_terminal_is_resized_passes_ctrl_c_on_and_is_left_as_it_was() {
    let scene = Scene::new();
    let pty = nix::pty::openpty(None, None).unwrap();
    let side = || pty.slave.try_clone().unwrap();
    let resize = |rows| {
        assert!(Command::new("stty").args(["rows", rows, "cols", "99"]).stdin(side()).status().unwrap().success());
    };
    resize("31");
    let before = tcgetattr(&pty.slave).unwrap().local_flags;
    let mut child = scene.sandbox(&["shell", "task"]).stdin(side()).stdout(side()).stderr(side()).spawn().unwrap();

    let (mut keyboard, mut screen) = (File::from(pty.master.try_clone().unwrap()), File::from(pty.master));
    let (sender, shown) = mpsc::channel();
    std::thread::spawn(move || {
        let mut byte = [0];
        while screen.read_exact(&mut byte).is_ok() && sender.send(byte[0]).is_ok() {}
    });
    let mut exchange = |keys: &str, awaited: &str| {
        keyboard.write_all(keys.as_bytes()).unwrap();
        let mut seen = Vec::new();
        while !seen.ends_with(awaited.as_bytes()) {
            let byte = shown.recv_timeout(HANG_TIMEOUT);
            seen.push(byte.unwrap_or_else(|_| panic!("no `{awaited}` in:\n{}", String::from_utf8_lossy(&seen))));
        }
    };
    exchange("", "/workspace$ ");
    exchange("stty size\r", "31 99");
    resize("42");
    // The pty is not the process's controlling terminal, so the kernel sends it no signal.
    kill(Pid::from_raw(child.id() as i32), Signal::SIGWINCH).unwrap();
    exchange("until stty size | grep -v ^31; do sleep 0.1; done\r", "42 99");
    exchange("sh -c 'echo $((6 * 7))nd; exec sleep 600'\r", "42nd");
    exchange("\x03", "/workspace$ ");
    exchange("exit 9\r", "exit");
    assert_eq!(child.wait().unwrap().code(), Some(9));
    assert_eq!(tcgetattr(&pty.slave).unwrap().local_flags, before);
}
