use super::{assert_found, copy, edit, verify};
use crate::support::{BASE_IMAGE, Scene};

#[test]
fn every_edit_is_caught() {
    let scene = Scene::new();
    scene.run_command("echo 2.0625 > solution.txt", &[]).completed("finished");
    let records = ["run_summary.json", "events.jsonl", "checkpoints/0001/verdict.json", "confirmation/verdict.json"];
    let cases: [(&[&str], &str, &str, &str); 6] = [
        (&records[..1], "2.0625", "2.125", "the events give 2.0625"),
        (&records[3..], "2.0625", "2.125", "confirmation/verdict.json is not"),
        (&["best.txt"], "2", "3", "best.txt is not"),
        (&["checkpoints/0001/solution.txt"], "2", "3", "checkpoint 1"),
        (&records, "2.0625", "2.125", "recorded as 2.125, and is 2.0625"),
        (&records[..2], r#"failure_score":"#, r#"failure_score":5,"x":"#, "says of its task"),
    ];
    for (number, (files, old, new, _)) in cases.iter().enumerate() {
        copy(&scene, "run", &format!("edited/{number}"));
        files.iter().for_each(|file| edit(&scene, &format!("edited/{number}/{file}"), old, new));
    }
    let found = verify(&scene, &["edited", "run"], 1);
    cases.iter().zip(&found).for_each(|(case, record)| assert_found(record, "fails", case.3));
    assert_eq!((&found[6]["outcome"], &found[6]["new_score"]), (&"holds".into(), &2.0625.into()));
    verify(&scene, &["edited/4", "--tolerance", "5%"], 0);

    std::fs::rename(scene.path("task"), scene.path("moved")).unwrap();
    assert_found(&verify(&scene, &["run"], 2)[0], "unchecked", "--task");
    verify(&scene, &["run", "--task", "moved"], 0);
    edit(&scene, "moved/evaluator.py", "float(", "1 * float(");
    assert_found(&verify(&scene, &["run", "--task", "moved"], 1)[0], "fails", "is not the one");

    let events = scene.read("run/events.jsonl");
    scene.write("run/events.jsonl", &events[..=events.trim_end().rfind('\n').unwrap()]);
    assert_found(&verify(&scene, &["run"], 1)[0], "fails", "has status");
    edit(&scene, "run/run_summary.json", "completed", "running");
    assert_found(&verify(&scene, &["run"], 0)[0], "unfinished", "interrupted");
}

#[test]
fn a_harbor_trial_is_unverifiable_but_its_summary_is_checked() {
    let scene = Scene::new();
    scene.write("harbor/instruction.md", "Do nothing.");
    scene.write("harbor/task.toml", &format!("[environment]\ndocker_image = \"{BASE_IMAGE}\"\n"));
    scene.write("harbor/solution/solve.sh", "true\n");
    scene.write("harbor/tests/test.sh", "#!/bin/sh\necho 0.25 > /logs/verifier/reward.txt\n");
    scene.call(&["run", "harbor", "--command", "true", "--network", "none", "--out", "run"]).exited(0);
    assert_found(&verify(&scene, &["run"], 0)[0], "unverifiable", "Harbor");
    edit(&scene, "run/run_summary.json", r#""final_score": 0.25"#, r#""final_score": 1.0"#);
    assert_found(&verify(&scene, &["run"], 1)[0], "fails", "final_score");
}
