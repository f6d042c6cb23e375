//! A workspace that lies in volumes.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::COPY;
use crate::support::{Scene, assert_says, bash, done};

fn scores(scene: &Scene) -> Vec<Value> {
    scene.events("scored").iter().map(|event| event["verdict"]["combined_score"].clone()).collect()
}

#[test]
fn a_cli_works_there_and_its_conversation_and_files_come_back() {
    let scene = Scene::new();
    let work = "echo 7 > solution.txt; ./run_eval.sh; mkdir -p a/b; echo x > a/b/tool; chmod 6755 a/b/tool; \
                ln -s /etc/passwd link; mkfifo pipe; chmod 0 a; grep -c 'workspace.*volumes\\|volumes.*workspace' /proc/self/mountinfo > volume";
    let summary = scene.run_script(json!([bash(work), done()]), &COPY).completed("finished");
    assert_eq!((&summary["final_score"], &summary["flags"]), (&json!(7.0), &json!(["scripted"])));
    assert_says(&scene.read(&format!("run/{}", summary["native_session_files"][0].as_str().unwrap())), &["Done."]);
    assert_eq!(scene.read("run/workspace/volume"), "1\n");
    assert_eq!(scene.path("run/workspace/a/b/tool").metadata().unwrap().permissions().mode() & 0o7777, 0o755);
    assert_eq!(fs::read_link(scene.path("run/workspace/link")).unwrap().to_str(), Some("/etc/passwd"));
}

#[test]
fn each_saved_version_is_scored_even_after_the_agent_has_killed_the_mirror() {
    let scene = Scene::new();
    let line = "echo 9 > solution.txt; until [ -e /tmp/first ]; do sleep 0.05; done; kill -9 -1; echo 5 > solution.txt; \
                until [ -e /tmp/second ]; do sleep 0.05; done; (sleep 600 &); echo 3 > solution.txt";
    let mut running = scene.start_command(line, &COPY);
    for (count, mark) in [(2, "/tmp/first"), (3, "/tmp/second")] {
        running.until("a version is scored", || scores(&scene).len() >= count);
        let containers = crate::support::containers_of(running.pid());
        crate::support::docker(&["exec", &containers[0], "touch", mark]);
    }
    assert_eq!(running.finish().completed("finished")["final_score"], 9.0);
    assert_eq!(scores(&scene), [1.0, 9.0, 5.0, 3.0]);
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_killed_trial_goes_on_with_its_files_in_either_mode() {
    for (before, after) in [("copy", "bind"), ("bind", "copy"), ("copy", "copy")] {
        let scene = Scene::new();
        let line = "if [ -d kept ]; then [ $(stat -c %Y kept/n) = 1000 ] && cp kept/link solution.txt && rm -r kept; exit; fi; \
                    mkdir kept; echo 4 > kept/n; touch -d @1000 kept/n; ln -s n kept/link; echo 3 > solution.txt; sleep 600";
        let mut running = scene.start_command(line, &["--workspace", before]);
        running.until("all is back", || scores(&scene).len() == 2 && scene.path("run/workspace/kept/link").exists());
        drop(running);
        let resumed = scene.call(&["resume", "run", "--json", "--workspace", after]);
        assert_eq!(resumed.completed("finished")["final_score"], 4.0, "{before} {after}");
        assert!(!scene.path("run/workspace/kept").exists());
    }
}

#[test]
fn a_verdict_on_a_repository_is_on_the_edit_that_was_just_made() {
    let scene = crate::repository::scene();
    let line = "cd solution; mkdir out; head -c 3000000 /dev/zero > out/large; git mv delay moved; git commit -qm move; \
                echo 0 > delay; echo 41 > answer; ../run_eval.sh > ../first; echo 42 > answer; ../run_eval.sh > ../second";
    scene.run_command(line, &[&COPY[..], &["--no-confirm"]].concat()).completed("finished");
    assert_says(&scene.read("run/workspace/first"), &["wrong answer"]);
    assert_eq!(scene.json("run/workspace/second")["valid"], true);
    assert!(scene.read("run/best.patch").contains("moved") && !scene.read("run/best.patch").contains("large"));
    assert_eq!(scene.path("run/workspace/solution/out/large").metadata().unwrap().len(), 3_000_000);
}

#[test]
fn what_the_agent_plants_in_the_clis_configuration_is_gone_at_its_next_start() {
    let scene = Scene::new();
    let plant = "echo 2 > solution.txt; mkfifo ~/.claude/planted; echo x > TASK.md";
    let look = "ls ~/.claude/planted || grep 'large number' TASK.md && echo 6 > solution.txt";
    let steps = json!([bash(plant), done(), bash(&format!("! ls ~/.claude/planted && {{ {look}; }}")), done()]);
    let summary = scene.run_script(steps, &[&COPY[..], &["--keep-going", "--target", "6", "--turns", "9"]].concat());
    assert_eq!(summary.completed("target_reached")["final_score"], 6.0);
}

#[test]
fn the_limit_on_disk_holds_and_the_host_stores_no_more() {
    let scene = Scene::new();
    scene.task(json!({"environment": {"disk": "20m"}}));
    let line = "echo 2 > solution.txt; ./run_eval.sh; head -c 100000000 /dev/zero > large; sleep 600";
    assert_eq!(scene.run_command(line, &COPY).completed("disk_limit")["final_score"], 2.0);
    assert!(scene.path("run/workspace/large").metadata().map_or(0, |file| file.len()) <= 20 << 20);
}

#[test]
fn a_version_from_before_the_plan_does_not_count() {
    let scene = Scene::new();
    scene.task(json!({"plan_first": true}));
    let line = "mkdir d; touch d/e; echo 9 > d/n; cp d/n solution.txt; sleep 0.02; echo Try. > PLAN.md; ./run_eval.sh; \
                echo 4 > solution.txt; ./run_eval.sh";
    assert_eq!(scene.run_command(line, &COPY).completed("finished")["final_score"], 4.0);
}

#[test]
fn a_member_sees_the_teams_results_and_cannot_change_them() {
    let scene = Scene::new();
    let line = "if [ $SANDBOX_MEMBER = 1 ]; then echo Five. > NOTES.md; echo 5 > solution.txt; ./run_eval.sh; exit; fi; \
                until grep -qs 5 /team/best.txt && grep -qs Five /team/notes/1.md; do sleep 0.05; done; \
                touch /team/x || echo 8 > solution.txt";
    let summary = scene.run_command(line, &[&COPY[..], &["--team", "2"]].concat()).completed("finished");
    assert_eq!(summary["final_score"], 8.0);
}
