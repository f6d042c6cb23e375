use serde_json::json;

use super::{contest, enter, fields, ranking};
use crate::support::{Running, Scene, assert_says};
use crate::verify::contents;

fn close(scene: &Scene, flags: &[&str]) -> Running {
    Running::start(scene.sandbox(&[&["close", "board", "--task", "task", "--json"], flags].concat()))
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn the_final_ranking_has_both_scores_and_the_change_in_rank() {
    let scene = contest();
    enter(&scene, "task", &[("a/task.txt", "9 2"), ("b/task.txt", "8 7"), ("c/task.txt", "oops")]).exited(1);
    enter(&scene, "task", &[("b/task.txt", "3 5")]).exited(1);
    assert!(
        ["2000", "7000", "5000"].iter().all(|private| !contents(&scene, "board").contains(&format!(": {private}.0")))
    );
    let forgetful = scene.call(&["score", "task", "--entries", "entries", "--out", "board"]);
    assert_says(&forgetful.exited(2).stderr, &["holds public scores", "add --public"]);

    let latest = close(&scene, &["--out", "final"]).finish().exited(0).json();
    let ranks = fields(&latest["entrants"], &["/name", "/rank", "/public/rank", "/public/rank_change"]);
    assert_eq!(ranks, json!([["b", 1, 2, 1], ["a", 2, 1, -1], ["c", 3, 3, 0]]));
    let scores = |board: &serde_json::Value| fields(&board["tasks"][0]["cells"], &["/scores/0", "/public_score"]);
    assert_eq!(scores(&latest), json!([[5000.0, 3.0], [2000.0, 9.0], [null, null]]));
    assert_eq!(ranking(&scene, &["final"]), latest);
    assert_says(&scene.call(&["leaderboard", "final"]).stdout, &["public rank", "+1", "5000 (public 3)"]);
    scene.call(&["report", "final", "--out", "page.html"]).exited(0);
    assert_says(&scene.read("page.html"), &["Public rank", "+1", "public 3.000"]);
    scene.call(&["verify", "final"]).exited(0);
    let both = ranking(&scene, &["board", "final"]);
    assert_eq!(fields(&both["tasks"], &["/seed_score"]).as_array().unwrap().len(), 2);

    let before = contents(&scene, "final");
    assert_eq!(close(&scene, &["--out", "final"]).finish().exited(0).json(), latest);
    close(&scene, &["--out", "final", "--choose", "best"]).finish().exited(2);
    assert_eq!(contents(&scene, "final"), before);
    let best = close(&scene, &["--out", "best", "--choose", "best"]).finish().exited(0).json();
    assert_eq!(scores(&best)[0], json!([7000.0, 8.0]));

    scene.call(&["pack", "task", "--out", "copy"]).exited(0);
    for (arguments, phrase) in
        [(["board", "copy"], "not the entrants' copy"), (["final", "task"], "is no public entry")]
    {
        let refused = scene.call(&["close", arguments[0], "--task", arguments[1], "--out", "other"]);
        assert_says(&refused.exited(2).stderr, &[phrase]);
    }
}

#[test]
fn a_killed_closing_is_no_result_and_continues() {
    let scene = contest();
    enter(&scene, "task", &[("a/task.txt", "2 2"), ("b/task.txt", "3 3 3")]).exited(0);
    let mut running = close(&scene, &["--out", "final", "--jobs", "1"]);
    running.until("the second entry to begin", || scene.path("final/.regrade/1/events.jsonl").exists());
    drop(running);
    let first = contents(&scene, "final/task/a");
    assert_says(&scene.call(&["leaderboard", "final"]).exited(2).stderr, &["final/task/b/1", "`sandbox close`"]);

    let continued = close(&scene, &["--out", "final"]).finish();
    assert_eq!(fields(&continued.exited(0).json()["tasks"][0]["cells"], &["/mean"]), json!([[3000.0], [2000.0]]));
    assert_eq!((continued.stderr.trim(), contents(&scene, "final/task/a")), ("task/b/1: 3000", first));
}
