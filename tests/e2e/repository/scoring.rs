//! How `build`, `test` and `bench` run.

use serde_json::json;

use super::{commit, feedback, scene, shell, task, verdicts};
use crate::support::{BASE_IMAGE, assert_says};

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn builds_are_incremental_in_the_trial_and_clean_when_confirming() {
    let scene = scene();
    let build = "echo >> builds.o; echo \"user $(id -u), build $(wc -l < builds.o), newer: $(find * -newer stamp.o -type f ! -name '*.o')\"; \
                 touch stamp.o; echo files: $(ls); echo spoilt > spoilt";
    scene.write("task/spoilt", "");
    commit(&scene);
    // The printed score is the same in every run, so the confirmation needs the fewest.
    let (test, bench) = ("checks/unit/test.sh && echo 41 > answer", "./bench.sh; echo $(cat delay)1");
    task(&scene, json!({"scorer": {"build": build, "test": test, "bench": bench, "pattern": "[0-9.]+"}}));
    let work = "cd solution; echo 41 > answer; touch extra; ../run_eval.sh; git checkout answer; rm extra; echo 0.0 > delay; ../run_eval.sh; \
                git diff > ../same.patch; ../run_eval.sh ../same.patch; git checkout .; ../run_eval.sh .";
    // Under a cap, only the requested versions are scored.
    scene.run_command(work, &["--max-evaluations", "9"]).completed("finished");
    let [wrong, fast, same, seed] = &verdicts(&scene)[..] else { panic!("{}", scene.read("run/agent.log")) };
    assert_eq!([wrong, fast, seed].map(|verdict| verdict["valid"] == true), [false, true, true]);
    assert_says(feedback(wrong), &["`test` failed with exit code 3", "wrong answer"]);
    assert!(same == fast && seed["metrics"]["wall_seconds"].as_f64().unwrap() >= 0.3);

    let number = scene.events("requested")[1]["checkpoint"].as_u64().unwrap();
    let log = scene.read(&format!("run/checkpoints/{number:04}/scorer.log"));
    assert_says(
        &log,
        &[
            "user 60002, build 3, newer: answer\ndelay\nspoilt\n",
            "files: answer bench.sh builds.o checks delay spoilt stamp.o\n",
        ],
    );
    assert_says(&scene.read("run/confirmation/scorer.log"), &["user 60002, build 1,"]);
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn the_bench_runs_twice_and_a_seed_that_fails_starts_no_agent() {
    let scene = scene();
    task(&scene, json!({"scorer": {"bench": "[ -e warm.o ] && echo second && exit 7; touch warm.o"}}));
    let run = scene.run_command("touch started", &[]);
    assert_says(
        run.ended("scorer_failed", 5)["error"].as_str().unwrap(),
        &["`bench` failed with exit code 7", "second"],
    );
    assert!(!scene.path("run/workspace/started").exists());
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn the_image_is_built_from_the_tracked_files() {
    let scene = scene();
    scene.write("task/Dockerfile", &format!("FROM {BASE_IMAGE}\nCOPY . /context\n"));
    commit(&scene);
    shell(&scene, "echo 0 > task/answer && touch task/untracked");
    let environment =
        json!({"image": null, "dockerfile": "Dockerfile", "env": {"TO": "/installed"}, "setup": "cp answer $TO"});
    let bench = "grep 42 /installed && grep 42 /context/answer && test ! -e /context/untracked";
    task(&scene, json!({"environment": environment, "scorer": {"bench": bench}}));
    scene.run_command("true", &["--no-confirm"]).completed("finished");
}

#[test]
fn a_local_trial_scores_a_repository() {
    let scene = scene();
    task(&scene, json!({"environment": null}));
    let run = scene.run_command("echo 41 > solution/answer; ./run_eval.sh", &["--local", "--no-confirm"]);
    assert!(run.completed("finished")["baseline_score"].as_f64().unwrap() >= 0.3);
    assert_says(feedback(&verdicts(&scene)[0]), &["wrong answer"]);
}
