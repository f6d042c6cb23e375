use super::*;

#[test]
fn only_a_clear_lead_is_a_better_rank() {
    let scene = Scene::new();
    for task in ["s", "t"] {
        store_scores(&scene, &format!("{task}/good"), &[9.0, 10.0, 11.0]);
        store_scores(&scene, &format!("{task}/near"), &[8.5, 10.0, 10.9]);
        store_scores(&scene, &format!("{task}/bad"), &[1.0, 2.0, 3.0]);
    }
    let first = board(&scene, &[]);
    let entrants = &first["entrants"];
    assert_eq!(column(entrants, "/name"), json!(["good", "near", "bad"]));
    assert_eq!(column(entrants, "/rank"), json!([1, 1, 3]));
    assert_eq!(column(entrants, "/tied"), json!([true, true, false]));
    assert_eq!(column(entrants, "/mean/value"), json!([0.9, 0.88, 0.1]));
    assert_eq!(first["comparisons"][1]["probability_of_improvement"], json!({"value": 1.0, "interval": null}));
    assert_eq!(column(&first["comparisons"], "/clearly_ahead"), json!([false, true, true]));
    // The standard error is 0.1 / √6, and there are 4 degrees of freedom.
    assert!((entrants[0]["mean"]["interval"][1].as_f64().unwrap() - 1.01335).abs() < 1e-5, "{entrants}");
    assert!(printed(&scene, &[]).contains("95% interval"));
    assert_eq!(board(&scene, &[]), first);

    for task in ["s", "t"] {
        store(&scene, &format!("{task}/a-newcomer/1"), json!({"final_score": -5, "baseline_score": 1.5}));
    }
    let later = board(&scene, &[]);
    for total in ["mean", "iqm"] {
        assert_eq!(later["entrants"][0][total], entrants[0][total]);
        assert_eq!(later["entrants"][3][total], json!({"value": -0.6, "interval": null}));
    }
}

#[test]
fn nothing_valid_is_last_even_below_a_negative_score() {
    let scene = Scene::new();
    store(&scene, "t/absent/1", nothing_valid());
    store_scores(&scene, "t/poor", &[-50.0]);
    let board = board(&scene, &[]);
    assert_eq!(column(&board["entrants"], "/name"), json!(["poor", "absent"]));
    assert_eq!(column(&board["tasks"][0]["cells"], "/rank"), json!([1.0, 2.0]));
}

#[test]
fn a_task_without_a_reference_enters_only_ranks_and_comparisons() {
    let scene = Scene::new();
    for (path, score) in [("free/a/1", 1), ("free/b/1", 900)] {
        store(&scene, path, json!({"final_score": score, "reference_score": null}));
    }
    store_scores(&scene, "t/a", &[6.0]);
    store_scores(&scene, "t/b", &[6.0]);
    let board = board(&scene, &[]);
    assert_eq!(board["ranked_by"], "mean_rank");
    assert_eq!(column(&board["entrants"], "/mean/value"), json!([0.5, 0.5]));
    assert_eq!(column(&board["entrants"], "/mean_rank/value"), json!([1.25, 1.75]));
    assert_eq!(board["comparisons"][0]["probability_of_improvement"]["value"], 0.75);
}

#[test]
fn rewards_give_pass_at_k() {
    let scene = Scene::new();
    for repeat in 1..=4 {
        let reward = json!({"final_score": u8::from(repeat == 1), "pass_fail": true, "reference_score": null});
        store(&scene, &format!("t/a/{repeat}"), reward);
    }
    let entrant = &board(&scene, &[])["entrants"][0];
    assert_eq!((&entrant["pass_at_k"], &entrant["mean"]["value"]), (&json!([0.25, 0.5, 0.75, 1.0]), &json!(0.25)));
}

#[test]
fn noise_buys_no_rank() {
    for reference in [json!(11), Value::Null] {
        let scene = Scene::new();
        for (entrant, scores) in
            [("best", [10.99, 11.0, 11.01]), ("next", [9.99, 10.0, 10.01]), ("wild", [1.0, 1.0, 16.0])]
        {
            for (score, repeat) in scores.into_iter().zip(1..) {
                let changes = json!({"final_score": score, "reference_score": reference});
                store(&scene, &format!("t/{entrant}/{repeat}"), changes);
            }
        }
        let entrants = &board(&scene, &[])["entrants"];
        assert_eq!(column(entrants, "/name"), json!(["best", "next", "wild"]));
        assert_eq!(column(entrants, "/rank"), json!([1, 2, 2]));
    }
}

#[test]
fn one_trial_parts_nobody_unless_it_is_a_file_on_a_deterministic_task() {
    for (agent, timed, second_seed, ranks) in [
        ("command", false, 1.0, [1, 1, 1]),
        ("submission", false, 1.0, [1, 1, 3]),
        ("submission", true, 1.0, [1, 1, 1]),
        ("submission", false, 1.5, [1, 1, 1]),
    ] {
        let scene = Scene::new();
        for (path, score, seed) in [("t/a/1", 9, 1.0), ("t/b/1", 9, second_seed), ("t/c/1", 2, 1.0)] {
            store(&scene, path, json!({"agent": agent, "timed": timed, "final_score": score, "baseline_score": seed}));
        }
        let entrants = &board(&scene, &[])["entrants"];
        assert_eq!(column(entrants, "/rank"), json!(ranks), "{agent} {timed} {second_seed}");
        assert_eq!(column(entrants, "/mean/interval"), json!([null, null, null]));
        scene.call(&["report", "out", "--out", "page.html"]).exited(0);
        assert!(!printed(&scene, &[]).contains("95%") && !scene.read("page.html").contains("95% interval"));
    }
}
