//! `--team`: what members see of each other, and how a team is recorded and ranked.

use serde_json::json;

use super::{of_members, prompts, scoring};
use crate::support::{Running, Scene, assert_fields, assert_says, bash, done, fetch_cli, fetch_codex};

const LEAD: &str = "echo 'five works' > NOTES.md; echo 5 > solution.txt; ./run_eval.sh";
const FOLLOW: &str = "until grep -qs 5 /team/best.txt && [ -e /team/notes/1.md ]; do sleep 0.1; done; \
                      echo $(($(cat /team/best.txt) + 2)) > solution.txt; ./run_eval.sh; cp /team/notes/1.md read";

#[test]
fn claude_code_and_codex_build_on_each_other_and_rank_as_one_trial() {
    let scene = Scene::new();
    fetch_codex();
    scene.write("lead.json", &json!({"steps": [bash(LEAD), done()]}).to_string());
    scene.write("follow.json", &json!({"steps": [bash(FOLLOW), done()]}).to_string());
    let members = ["--member", "{script: lead.json}", "--member", "{agent: codex, script: follow.json}"];
    let run = Running::start(scene.run(&members)).finish();
    let summary = run.completed("finished");
    let expected = json!({"final_score": 7.0, "final_member": 2, "team_size": 2, "actual_turns": 4, "evaluations": 2, "flags": ["scripted"]});
    assert_fields(&summary, expected);
    assert_eq!(of_members(&summary, "agent"), json!(["claude-code", "codex"]));
    assert_eq!(scene.read("run/members/2/workspace/read"), "five works\n");
    assert_says(&run.stderr, &["member 1: checkpoint 1: 5", "team's best: 7, by member 2"]);
    assert!(scene.events("confirmed").len() == 1 && scene.events_in("run/members/2", "confirmed").is_empty());

    let angle = |member: &str| prompts(&scene, member)[0].split("Begin by").nth(1).unwrap().to_owned();
    assert_ne!(angle("run/members/1"), angle("run/members/2"));
    assert_says(
        &scene.call(&["show", "run"]).exited(0).stdout,
        &["a team of 2", "member 1: best 5", "member 2: best 7"],
    );
    scene.call(&["verify", "run"]).exited(0);
    scene.call(&["report", "run"]).exited(0);
    assert_says(&scene.read("run/report.html"), &["a team of 2", "codex"]);
    let board = scene.call(&["leaderboard", "run", "--json"]).exited(0).json();
    assert_eq!(board["entrants"].as_array().unwrap().len(), 1);
    assert_fields(&board["entrants"][0], json!({"completed": 1, "team_size": 2}));

    scene.write("run/members/1/checkpoints/0001/solution.txt", "6\n");
    assert_says(&scene.call(&["verify", "run"]).exited(1).stderr, &["member 1: the solution of checkpoint 1"]);
}

#[test]
fn a_member_can_neither_change_the_teams_folder_nor_pass_anything_but_its_notes_through_it() {
    let scene = Scene::new();
    let evaluator = "import os\ndef evaluate(path):\n    n = float(open(path).read())\n    \
                     return {'combined_score': n + 0.25 * os.path.isdir('/eval/private')}\n";
    scene.write("task/evaluator.py", evaluator);
    scene.write("task/private/cases", "1");
    scene.task(json!({"scorer": {"private": ["private"]}}));
    scene.write("secret", "of the host");
    let line = format!(
        "case $SANDBOX_MEMBER in
         1) ln -s {secret} NOTES.md; echo '| 9 | 1 | 999 |' > solution.txt; ./run_eval.sh
            for f in board.md best.txt notes/2.md; do (echo 999 > /team/$f) && touch wrote; done;;
         2) mkfifo NOTES.md; {three};;
         3) head -c 9000000 /dev/zero | tr '\\0' x > NOTES.md; {four};;
         esac; true",
        secret = scene.path("secret").display(),
        three = scoring("3"),
        four = scoring("4"),
    );
    assert_eq!(scene.run_command(&line, &["--team", "3"]).completed("finished")["final_score"], 4.25);
    assert!(!scene.path("run/members/1/workspace/wrote").exists());
    let notes: Vec<_> =
        scene.path("run/team/notes").read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert!(notes == ["3.md"] && scene.read("run/team/notes/3.md").len() == 64 << 10);
    let board = scene.read("run/team/board.md");
    assert_says(&board, &["The best score is 4 ", "| 1 | invalid |", "| 2 | 3 | `recent/2.txt` |"]);
    assert!(!board.contains("999") && !board.contains(".25"), "{board}");
    assert_eq!([scene.read("run/team/best.txt"), scene.read("run/team/recent/2.txt")], ["4\n", "3\n"]);
}

#[test]
fn a_folder_is_shared_as_a_folder() {
    let scene = Scene::new();
    scene.write("task/seed/n", "1");
    scene.write(
        "task/evaluator.py",
        "def evaluate(path):\n    return {'combined_score': float(open(path + '/n').read())}\n",
    );
    scene.task(json!({"solution": "seed"}));
    let line = "until [ \"$(cat /team/best/n)\" = $SANDBOX_MEMBER ]; do sleep 0.1; done; echo $((SANDBOX_MEMBER + 1)) > solution/n";
    assert_eq!(scene.run_command(line, &["--team", "2"]).completed("finished")["final_score"], 3.0);
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn the_stop_rules_are_the_teams() {
    let sleeper = format!("if [ $SANDBOX_MEMBER = 2 ]; then {}; fi; sleep 999", scoring("6 2 3"));
    for (flags, reason) in [(["--target", "5"], "target_reached"), (["--patience", "2"], "no_progress")] {
        let summary = Scene::new().run_command(&sleeper, &[&["--team", "2"], &flags[..]].concat()).completed(reason);
        assert_eq!(
            (&summary["final_score"], of_members(&summary, "stop_reason")),
            (&json!(6.0), json!([reason, reason]))
        );
    }
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn on_a_timed_task_no_two_members_are_scored_at_once() {
    let scene = Scene::new();
    let evaluator = "import time\ndef evaluate(path):\n    began = time.time()\n    time.sleep(0.3)\n    \
                     return {'combined_score': float(open(path).read()), 'began': began, 'ended': time.time()}\n";
    scene.write("task/evaluator.py", evaluator);
    scene.task(json!({"scorer": {"timed": true}}));
    let summary =
        scene.run_command(&scoring("1$SANDBOX_MEMBER 2$SANDBOX_MEMBER"), &["--team", "2"]).completed("finished");
    assert_fields(&summary, json!({"final_score": 22.0, "checkpoints_scored": 4, "flags": []}));
    let span =
        |event: &serde_json::Value| ["began", "ended"].map(|end| event["verdict"]["metrics"][end].as_f64().unwrap());
    let mut spans: Vec<_> = scene.events("scored").iter().map(span).collect();
    spans.sort_by(|a, b| a[0].total_cmp(&b[0]));
    assert!(spans.windows(2).all(|pair| pair[0][1] < pair[1][0]), "{spans:?}");
    assert!(!scene.events_in("run/members/1", "paused").is_empty());
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_sweep_runs_teams_and_its_board_marks_them() {
    let scene = Scene::new();
    fetch_cli();
    scene.write("study/lead.json", &json!({"steps": [bash(LEAD), done()]}).to_string());
    let agents = json!([
        {"name": "alone", "command": LEAD, "keep_going": true, "patience": 5},
        {"name": "mixed", "members": [{"script": "lead.json"}, {"command": FOLLOW}]},
    ]);
    scene.write("study/sweep.yaml", &json!({"tasks": ["../task"], "agents": agents, "timeout": "1h"}).to_string());
    let sweep = ["sweep", "study/sweep.yaml", "--out", "out"];
    scene.call(&sweep).exited(0);
    assert_fields(&scene.json("out/task/mixed/1/run_summary.json"), json!({"final_score": 7.0, "entrant": "mixed"}));
    assert_says(&scene.call(&["leaderboard", "out"]).exited(0).stdout, &["mixed (team of 2)"]);
    scene.call(&["verify", "out"]).exited(0);
    scene.call(&sweep).exited(0);
    scene.write("study/lead.json", &json!({"steps": [done()]}).to_string());
    scene.call(&sweep).exited(2);
}

#[test]
fn a_team_that_cannot_be_is_refused() {
    let scene = Scene::new();
    for (flags, words) in [
        (&["--team", "0"][..], "a team has 1 to 64 members"),
        (&["--team", "1", "--member", "{command: a}", "--member", "{command: b}"], "2 members are listed"),
        (&["--member", "codx"], "member 1: --agent: there is no agent `codx`"),
        (&["--member", "{comand: a}"], "comand"),
    ] {
        assert_says(&scene.run_command("true", flags).exited(2).stderr, &[words]);
        assert!(!scene.path("run").exists());
    }
}
