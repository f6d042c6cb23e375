use std::fs;
use std::os::unix::fs::symlink;

use super::{assert_found, copy, edit, submit, verify};
use crate::support::Scene;

#[test]
fn a_record_grants_itself_nothing_and_leads_nowhere() {
    let scene = Scene::new();
    submit(&scene, "a", "2", &["--local", "--set", "environment.env.A=b"]).completed("finished");
    assert_found(&verify(&scene, &["board"], 2)[0], "unchecked", "--allow-keys");
    assert_found(&verify(&scene, &["board", "--allow-keys"], 2)[0], "unchecked", "--grant local");
    verify(&scene, &["board", "--allow-keys", "--grant", "local"], 0);

    let parts = ["events.jsonl", "run_summary.json", "checkpoints", "confirmation/verdict.json"];
    for (number, part) in parts.iter().enumerate() {
        copy(&scene, "board/task/a/1", &format!("theirs/{number}"));
        let (inside, outside) = (scene.path(&format!("theirs/{number}/{part}")), scene.path(&number.to_string()));
        fs::rename(&inside, &outside).unwrap();
        symlink(outside, inside).unwrap();
    }
    symlink(scene.path("board"), scene.path("theirs/linked")).unwrap();
    let found = verify(&scene, &["theirs"], 1);
    assert_eq!(found.len(), 5);
    found.iter().for_each(|record| assert_found(record, "fails", "is a link"));

    edit(&scene, "board/task/a/1/events.jsonl", r#""suffix":".txt""#, r#""suffix":"/../../x""#);
    assert_found(&verify(&scene, &["board"], 1)[0], "fails", "suffix");
}
