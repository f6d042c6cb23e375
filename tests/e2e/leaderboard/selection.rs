use super::*;
use crate::support::assert_says;

fn study() -> Scene {
    let scene = Scene::new();
    for (cell, score) in [("s/a", 6.0), ("t/a", 11.0), ("u/a", 1.0), ("s/b c", 2.0), ("t/b c", 3.0), ("u/b c", 4.0)] {
        store_scores(&scene, cell, &[score; 3]);
    }
    scene
}

#[test]
fn a_pilot_trial_is_listed_below_the_ranking_and_changes_nothing_in_it() {
    let scene = study();
    let before = board(&scene, &[]);
    store_scores(&scene, "s/pilot", &[11.0]);
    let after = board(&scene, &[]);
    assert_eq!(after["entrants"].as_array().unwrap()[..2], before["entrants"].as_array().unwrap()[..]);
    assert_eq!(column(&after["entrants"], "/rank"), json!([1, 2, null]));
    assert_eq!(column(&after["entrants"], "/mean/value"), json!([0.5, 0.2, null]));
    assert_eq!(after["entrants"][2]["lacks"], json!(["t", "u"]));
    assert_eq!(column(&after["tasks"][0]["cells"], "/rank"), json!([1.0, 2.0, null]));
    assert_says(&printed(&scene, &[]), &["pilot has no rank, since it lacks t, u."]);
    assert_eq!(column(&board(&scene, &["--only", "s"])["entrants"], "/name"), json!(["pilot", "a", "b c"]));
}

#[test]
fn patterns_choose_the_trials() {
    let scene = study();
    let means = |flags: &[&str]| column(&board(&scene, flags)["entrants"], "/mean/value");
    assert_eq!(means(&["--only", "s", "--only", "t/"]), json!([0.75, 0.15]));
    assert_eq!(means(&["--exclude", "[st]"]), json!([0.3, 0.0]));
    assert_eq!([means(&["--only", "*/b c"]), means(&["--only", "*/b_c"])], [json!([0.2]), json!([0.2])]);
    assert_eq!(column(&board(&scene, &["--exclude", "*/*/[23]"])["entrants"], "/completed"), json!([3, 3]));
    for (flags, phrase) in [(["--only", "a"], "--only a matches no trial"), (["--exclude", "*"], "leaves no trial")] {
        assert_says(&scene.call(&[&["leaderboard", "out"], &flags[..]].concat()).exited(2).stderr, &[phrase]);
    }
    scene.call(&["report", "out", "--out", "page.html", "--exclude", "*/a"]).exited(0);
    assert_says(&scene.read("page.html"), &["1 agent on 3 tasks"]);
}

#[test]
fn entries_within_their_spread_tie() {
    for reference in [json!(11), Value::Null] {
        let scene = Scene::new();
        for (entrant, score) in [("a", 9.0), ("b", 8.8), ("c", 3.0)] {
            let spread = json!({"repeats": 5, "deviation": 0.5});
            let entry =
                json!({"agent": "submission", "final_score": score, "spread": spread, "reference_score": reference});
            store(&scene, &format!("t/{entrant}/1"), entry);
        }
        let entrants = &board(&scene, &[])["entrants"];
        assert_eq!(column(entrants, "/rank"), json!([1, 1, 3]));
        // Student's t with 4 degrees of freedom is 2.776, and the anchors are 10 apart.
        let margin = entrants[0]["mean"]["interval"][1].as_f64().map(|high| ((high - 0.8) * 1e4).round());
        assert_eq!(margin, reference.as_f64().map(|_| 621.0));
    }
}
