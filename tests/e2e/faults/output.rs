//! Output that cannot be written.

use std::fs::File;
use std::process::Stdio;

use super::{halfway, release, resume};
use crate::support::{Scene, assert_says, repository};

#[test]
fn closed_stdout_and_stderr_stop_nothing() {
    let scene = Scene::new();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = scene.run(&["--command", "echo 4 > solution.txt; ./run_eval.sh"]);
    let status = command.stdin(Stdio::null()).stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap();
    assert_eq!(status.code(), Some(0));
    assert_eq!(scene.json("run/run_summary.json")["final_score"], 4.0);
}

#[test]
fn a_full_disk_fails_every_command_and_a_closed_pipe_none() {
    let scene = Scene::new();
    let stored = repository("tests/format-1/sweep");
    let stored = stored.to_str().unwrap();
    let full = || File::options().write(true).open("/dev/full").unwrap();
    let commands: [&[&str]; 9] = [
        &["--help"],
        &["--version"],
        &["check", "task"],
        &["schema", "task"],
        &["completions", "bash"],
        &["man"],
        &["leaderboard", stored],
        &["show", stored],
        &["report", stored, "--out", "page.html"],
    ];
    for arguments in commands.iter().flat_map(|command| [command.to_vec(), [command, &["--json"][..]].concat()]) {
        let output = scene.sandbox(&arguments).stdout(full()).output().unwrap();
        assert_eq!(output.status.code(), Some(3), "{arguments:?}");
        assert_says(&String::from_utf8_lossy(&output.stderr), &["cannot write to stdout: No space left"]);

        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = scene.sandbox(&arguments).stdout(writer).output().unwrap();
        assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &[][..]), "{arguments:?}");
    }
    assert_says(&scene.call(&["report", stored, "--out", "/dev/full"]).exited(2).stderr, &["No space left"]);

    scene.write("line", "echo lost\n");
    let mut shell = scene.sandbox(&["shell", "task"]);
    let output = shell.stdin(File::open(scene.path("line")).unwrap()).stdout(full()).output().unwrap();
    assert!(!output.status.success());
    assert_says(&String::from_utf8_lossy(&output.stderr), &["cannot write to stdout"]);

    let output = scene.run(&["--command", "echo 4 > solution.txt"]).stderr(full()).output().unwrap();
    assert_eq!(output.status.code(), Some(3));
    assert_eq!(scene.json("run/run_summary.json")["final_score"], 4.0);
}

#[test]
fn diagnostics_that_cannot_be_written_fail_the_command_but_not_the_trial() {
    let scene = Scene::new();
    let running = halfway(&scene, &[]);
    scene.write("run/diagnostics.json/in the way", "");
    release(&scene);
    assert_says(&running.finish().exited(3).stderr, &["the trial completed", "diagnostics.json", "sandbox resume"]);
    assert_eq!(scene.json("run/run_summary.json")["final_score"], 7.0);
    assert!(scene.path("run/trajectory.json").is_file());

    std::fs::remove_dir_all(scene.path("run/diagnostics.json")).unwrap();
    assert_eq!(resume(&scene, &[]).completed("finished")["final_score"], 7.0);
    assert!(scene.path("run/diagnostics.json").is_file());
}
