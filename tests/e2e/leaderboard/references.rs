use super::*;
use crate::support::assert_says;

fn unreferenced() -> Scene {
    let scene = Scene::new();
    for (cell, score) in [("s/a", 3), ("t/a", 6), ("s/b", 2), ("t/b", 1)] {
        store(&scene, &format!("{cell}/1"), json!({"final_score": score, "reference_score": null}));
    }
    scene
}

#[test]
fn references_give_a_mean_when_ranking_and_the_note_says_so() {
    let scene = unreferenced();
    assert_eq!(board(&scene, &[])["ranked_by"], "mean_rank");
    assert_says(&printed(&scene, &[]), &["2 of 2 tasks (s, t)", "--references FILE"]);

    scene.write("best.yaml", "\u{feff}# Best known\r\ns: 5\r\n\"t\": '1.1e1'\r\n");
    let flags = ["--references", "best.yaml"];
    let ranked = board(&scene, &flags);
    assert_eq!(
        (&ranked["ranked_by"], column(&ranked["entrants"], "/mean/value")),
        (&json!("mean"), json!([0.5, 0.125]))
    );
    let rows = board(&scene, &[&flags[..], &["--rows", "trials", "--only", "*/a"]].concat());
    assert_eq!(column(&rows, "/reference_score"), json!([5.0, 11.0]));
    scene.call(&[&["report", "out", "--out", "page.html"], &flags[..]].concat()).exited(0);
    assert_says(&scene.read("page.html"), &["Mean normalised score", "0.50"]);
}

#[test]
fn a_bad_reference_is_refused_with_its_line() {
    let scene = unreferenced();
    for (line, phrase) in [
        ("u: 5", "u: there is no such task"),
        ("t: high", "`high` is not a finite number"),
        ("t: 1,5", "`1,5` is not a finite number"),
        ("t: .nan", "not a finite number"),
        ("t:", "the number is missing"),
        ("t: [1]", "a single value"),
        ("t: 1.0", "equal to the seed's score, 1"),
        ("t: 0.5", "worse than the seed's score, 1"),
        ("s: 6", "keep one of the two"),
    ] {
        scene.write("best.yaml", &format!("s: 5\n\n{line}\n"));
        let refused = scene.call(&["leaderboard", "out", "--references", "best.yaml"]);
        assert_says(&refused.exited(2).stderr, &["best.yaml:3: ", phrase]);
    }
}
