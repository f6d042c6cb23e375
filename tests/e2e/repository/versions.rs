//! What a version of a repository holds, and what the other commands make of it.

use serde_json::json;

use super::{commit, feedback, scene, shell, task, verdicts};
use crate::support::{Scene, assert_says, done};

/// Has the scene score by a command, so that no result depends on time. The score is the number in `answer`, and the
/// feedback lists the files.
fn score_by_command(scene: &Scene, repository: &str) {
    let list = "find . ! -type d -printf '%p:%y%m ' | tr ' ' '\\n' | sort | tr '\\n' ' '";
    scene.write(
        "task/score.sh",
        &format!(
            "#!/bin/sh\ncd \"$1\"\necho \"{{\\\"score\\\": $(cat answer), \\\"feedback\\\": \\\"$({list})\\\"}}\"\n"
        ),
    );
    let scorer = json!({"test": null, "bench": null, "command": ["./score.sh"]});
    task(scene, json!({"repository": repository, "protected": null, "scorer": scorer}));
}

#[test]
fn every_kind_of_change_survives_and_ignored_output_does_not() {
    let scene = scene();
    shell(
        &scene,
        "cd task && mkdir out old && echo kept > out/tracked && git add -f out && seq 99 > old/name && ln -s delay link && echo k=1 > .env",
    );
    commit(&scene);
    score_by_command(&scene, ".");
    shell(&scene, "echo 0 > task/answer");
    let work = "cd solution && test \"$(git status --porcelain)$(git rev-list --count HEAD)$(cat answer)\" = 142 && test ! -e .env \
        && ln -sf /etc/passwd link && ln -s answer alias && chmod +x delay && printf '\\0\\1\\377' > 'a blob' && git rm -qr checks \
        && git mv old new && echo more >> out/tracked && echo x > out/built && echo x > a.o && cp /bin/true program \
        && git commit -qm work && git config core.fsmonitor \"touch $PWD/git-ran\" && echo 50 > answer && ../run_eval.sh";
    let run = scene.run_command(work, &[]);
    assert_eq!(run.completed("finished")["final_score"], 50.0, "{}", scene.read("run/agent.log"));
    assert_says(&run.stderr, &["uncommitted changes to: answer.", "may hold keys: .env."]);
    let seen = "./.gitignore:f444 ./a ./alias:l777 ./answer:f444 ./bench.sh:f555 ./delay:f555 ./link:l777 ./new/name:f444 ./out/tracked:f444 blob:f444";
    assert_eq!(feedback(&verdicts(&scene)[0]), seen);

    let applied = shell(
        &scene,
        "git clone -q task clone && cd clone && git apply --index ../run/best.patch && git diff --cached --name-status",
    );
    let expected = "A\ta blob\nA\talias\nM\tanswer\nD\tchecks/unit/test.sh\nM\tdelay\nM\tlink\nR100\told/name\tnew/name\nM\tout/tracked\n";
    assert_eq!(applied, expected);
    assert_eq!(
        shell(&scene, "cd clone && readlink link && test -x delay && od -An -tx1 'a blob'"),
        "/etc/passwd\n 00 01 ff\n"
    );

    // The run keeps its commit when the repository moves on.
    commit(&scene);
    scene.call(&["verify", "run"]).exited(0);
    assert_says(&scene.call(&["show", "run"]).exited(0).stdout, &["50"]);
    scene.call(&["report", "run"]).exited(0);
    assert_says(&scene.read("run/report.html"), &["rename to new/name"]);
    task(
        &scene,
        json!({"revision": "HEAD~1", "protected": null, "scorer": {"test": null, "bench": null, "command": ["./score.sh"]}}),
    );
    for solution in ["run/best.patch", "clone", "run/workspace/solution"] {
        let verdict = scene.call(&["score", "task", solution, "--json"]).exited(0).json();
        assert_eq!((&verdict["combined_score"], feedback(&verdict)), (&json!(50.0), seen), "{solution}");
    }
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_folder_of_a_repository_resumes_and_its_patch_applies_at_the_top() {
    let scene = scene();
    scene.write("task/lib/answer", "1\n");
    commit(&scene);
    score_by_command(&scene, "lib");
    let mut run = scene.start_command(
        "cd solution; [ -e a.o ] && echo 3 > answer && exit; touch a.o; echo 2 > answer; sleep 600",
        &[],
    );
    run.until("the edit's score", || scene.events("scored").len() == 2);
    shell(&scene, &format!("kill -INT {}", run.pid()));
    run.finish().ended("interrupted", 130);
    scene.write("task/lib/later", "");
    commit(&scene);
    assert_eq!(scene.call(&["resume", "run", "--json"]).completed("finished")["final_score"], 3.0);
    assert_says(&scene.call(&["apply", "run"]).exited(0).stdout, &["sandbox/run", "score 3, from 1"]);
    assert_eq!(shell(&scene, "git -C task diff --name-only HEAD~1 sandbox/run"), "lib/answer\n");
}

#[test]
fn the_tools_score_and_restore_a_checkout() {
    let scene = scene();
    score_by_command(&scene, ".");
    let tool = |name: &str, input| json!({"tools": [{"name": format!("mcp__sandbox__{name}"), "input": input}]});
    let write =
        |name: &str, text: &str| tool("write_file", json!({"path": format!("solution/{name}"), "content": text}));
    let steps = [write("answer", "50"), tool("evaluate", json!({})), write("delay", "9"), write("new/file", "x")];
    let steps = [&steps[..], &[tool("restore", json!({"checkpoint": 1})), done()]].concat();
    assert_eq!(scene.run_script(steps.into(), &["--bridge", "only"]).completed("finished")["final_score"], 50.0);
    assert_eq!(scene.events("requested").len(), 1);
    assert_eq!(
        shell(&scene, "cd run/workspace/solution && cat delay answer && test ! -e new && test -d .git"),
        "0.3\n50"
    );
}
