//! The whole way from `init` to a branch, and what `apply` refuses.

use serde_json::json;

use super::{commit, feedback, scene, shell, task, verdicts};
use crate::support::{BASE_IMAGE, Running, Scene, assert_fields, assert_says, fetch_cli, repository};

#[test]
fn the_example_goes_from_init_to_a_branch_and_the_checkout_stays() {
    let scene = Scene::new();
    shell(
        &scene,
        &format!("rm -r task && cp -R '{}' task && git init -q task", repository("examples/word-count").display()),
    );
    commit(&scene);
    let call = |arguments: &[&str]| {
        let mut command = scene.sandbox(arguments);
        command.current_dir(scene.path("task"));
        Running::start(command).finish()
    };
    call(&["init", ".", "--test", "python3 -m unittest discover tests", "--bench", "python3 bench.py"]).exited(0);
    fetch_cli();
    let script = repository("examples/scripts/word-count.json");
    let summary =
        call(&["run", ".", "--image", BASE_IMAGE, "--script", script.to_str().unwrap(), "--no-confirm", "--json"])
            .completed("finished");
    assert_eq!(summary["isolation"], "sealed");
    let run = summary["run_dir"].as_str().unwrap();

    // The user has gone on working, and has a hook.
    scene.write("task/.git/hooks/reference-transaction", "#!/bin/sh\ntouch hook-ran\n");
    shell(&scene, "cd task && echo more >> bench.py && git add bench.py && echo again >> bench.py");
    let checkout =
        || shell(&scene, "cd task && git status --porcelain && git diff && git diff --cached && git rev-parse HEAD");
    let before = checkout();
    assert!(before.starts_with("MM bench.py\n?? task.yaml\ndiff"), "{before}");
    // A timed confirmation would depend on the machine's load, so there was none.
    let applied = call(&["apply", run, "--branch", "faster", "--force", "--json"]).exited(0).json();
    assert_eq!(checkout(), before);
    assert_eq!(shell(&scene, "git -C task rev-parse faster").trim(), applied["commit"]);
    assert_eq!(shell(&scene, "git -C task diff --name-only HEAD faster"), "wordcount.py\n");
    assert_says(
        &shell(&scene, "git -C task show faster"),
        &["Optimise task: ", "Final score: ", "+    totals = Counter(words)"],
    );

    assert_says(&call(&["apply", run, "--branch", "faster", "--force"]).exited(2).stderr, &["`faster` exists already"]);
    assert_says(&call(&["apply", run, "--branch", "a..b", "--force"]).exited(2).stderr, &["not a branch's name"]);
    shell(&scene, &format!("echo >> '{run}/best.patch'"));
    assert_says(&call(&["apply", run, "--force"]).exited(2).stderr, &["best.patch has changed"]);
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn only_a_significant_gain_is_committed_unasked() {
    let scene = scene();
    scene.write("task/bench.sh", "#!/bin/sh\n. ./cost\n");
    scene.write("task/cost", "echo cost 8\n");
    commit(&scene);
    task(&scene, json!({"scorer": {"pattern": "(?:cost|time:) ([0-9]+)"}}));
    let work = "cd solution; echo echo time: 5000 > cost; ../run_eval.sh; echo 'echo cost $((4 + 4 * SANDBOX_CONFIRMING))' > cost";
    let summary = scene.run_command(work, &[]).completed("finished");
    assert_says(feedback(&verdicts(&scene)[0]), &["claims a time of 5000 s"]);
    assert_fields(&summary, json!({"best_score": 4.0, "final_score": 8.0, "direction": "minimize"}));
    assert_says(&summary["flags"].to_string(), &["self_reported"]);
    assert_says(&scene.call(&["apply", "run"]).exited(2).stderr, &["no significant gain", "--force"]);
    assert_eq!(shell(&scene, "git -C task branch"), "* main\n");
    scene.call(&["apply", "run", "--force", "--branch", "forced"]).exited(0);
    assert_says(&shell(&scene, "git -C task log -1 forced && rm -r run"), &["no significant gain"]);

    assert_says(&scene.run_command("echo echo cost 2 > solution/cost", &[]).exited(0).stderr, &["sandbox apply "]);
    scene.call(&["apply", "run"]).exited(0);
    assert_says(&shell(&scene, "git -C task log -1 sandbox/run"), &["4.00× better (4.00 to 4.00)"]);
}

#[test]
fn a_run_with_nothing_to_commit_is_refused() {
    let scene = scene();
    scene.run_command("true", &["--no-confirm"]).completed("finished");
    assert_eq!(scene.read("run/best.patch"), "");
    assert_says(&scene.call(&["apply", "run", "--force"]).exited(2).stderr, &["nothing to commit"]);

    let plain = Scene::new();
    plain.run_command("echo 2 > solution.txt", &[]).completed("finished");
    assert_says(&plain.call(&["apply", "run"]).exited(2).stderr, &["not a run on a repository", "best.txt"]);
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_teams_patch_is_applied_and_is_where_the_next_run_starts() {
    let scene = scene();
    scene.write("task/bench.sh", "#!/bin/sh\necho took 0.000$(cat delay)\n");
    scene.write("task/delay", "9\n");
    commit(&scene);
    task(&scene, json!({"scorer": {"pattern": "took ([0-9.]+)"}}));
    let line = "echo $SANDBOX_MEMBER > solution/delay; echo new > solution/added; ./run_eval.sh";
    let summary = scene.run_command(line, &["--team", "2"]).completed("finished");
    assert_fields(&summary, json!({"final_score": 0.0001, "final_member": 1}));
    assert_eq!(scene.read("run/team/best.patch"), scene.read("run/best.patch"));
    scene.call(&["apply", "run", "--branch", "faster"]).exited(0);
    assert_eq!(shell(&scene, "git -C task show faster:delay; mv run team"), "1\n");
    let summary = scene.run_command("cat solution/delay solution/added > seen", &["--from", "team", "--no-confirm"]);
    assert_eq!(summary.completed("finished")["start_score"], 0.0001);
    assert_eq!(scene.read("run/workspace/seen"), "1\nnew\n");
}
