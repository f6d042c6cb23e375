use std::os::unix::fs::symlink;

use serde_json::json;

use super::{contest, enter, fields, ranking};
use crate::support::{Scene, assert_says};
use crate::verify::contents;

#[test]
fn a_folder_is_scored_past_its_bad_files_and_only_once() {
    let scene = Scene::new();
    for name in ["s", "t"] {
        for file in ["task.yaml", "evaluator.py", "seed.txt"] {
            scene.write(&format!("tasks/{name}/{file}"), &scene.read(&format!("task/{file}")));
        }
    }
    scene.write("entries/big/t.txt", "");
    std::fs::File::create(scene.path("entries/big/t.txt")).unwrap().set_len(1 << 30).unwrap();
    symlink("a", scene.path("entries/link")).unwrap();
    let files =
        [("a/s.txt", "4.25"), ("a/t.txt", "5"), ("a/.keep", ""), ("b/s.txt", "6"), ("b/t.tx", "9"), ("s.txt", "9")];
    let first = enter(&scene, "tasks", &files);
    let expected = json!([
        ["entries/a/s.txt", "scored", 4.25],
        ["entries/a/t.txt", "scored", 5.0],
        ["entries/b/s.txt", "scored", 6.0],
        ["entries/b/t.tx", "refused", null],
        ["entries/big/t.txt", "scored", null],
        ["entries/link", "refused", null],
        ["entries/s.txt", "refused", null],
    ]);
    assert_eq!(fields(&first.exited(1).json()["entries"], &["/path", "/outcome", "/score"]), expected);
    assert_says(&first.stderr, &["did you mean t.txt?", "t.txt is larger than the limit"]);

    let before = contents(&scene, "board");
    let mut again = scene.sandbox(&["score", "tasks", "--entries", "entries", "--public", "--out", "board"]);
    let again = again.env("DOCKER_HOST", format!("unix://{}", scene.path("no-engine").display())).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&again.stdout), "7 files, 4 unchanged, 3 refused\n");
    assert_eq!(contents(&scene, "board"), before);

    let board = ranking(&scene, &["board"]);
    let entrants = fields(&board["entrants"], &["/name", "/rank", "/no_entry", "/nothing_valid"]);
    assert_eq!(entrants, json!([["a", 1, 0, 0], ["b", 2, 1, 0], ["big", 3, 1, 1]]));
    assert_says(&scene.call(&["leaderboard", "board"]).stdout, &["no entry", "nothing valid (invalid)"]);

    let alike = enter(&scene, "tasks", &[("\u{430}/s.txt", "9")]);
    assert_says(&alike.exited(1).stderr, &["read alike"]);

    for (dir, flags, has_source) in
        [("board", &[][..], false), ("board/s/a", &[], false), ("board", &["--with-source"], true)]
    {
        scene.call(&[&["report", dir, "--out", "page.html"], flags].concat()).exited(0);
        assert_eq!(scene.read("page.html").contains("<ins>+4.25"), has_source);
    }
}

#[test]
fn a_mistyped_resubmission_is_kept_and_replaces_nothing() {
    let scene = contest();
    let submit = |text: &str, code| {
        let result = enter(&scene, "task", &[("a/task.txt", text)]).exited(code).json();
        fields(&result["entries"], &["/outcome", "/stands"])[0].take()
    };
    let score = |flags: &[&str]| ranking(&scene, &[&["board"], flags].concat())["tasks"][0]["cells"][0]["mean"].take();
    assert_eq!([submit("9 1", 0), submit("oops", 1)], [json!(["scored", true]), json!(["scored", false])]);
    assert_eq!((submit("oops", 1), score(&[])), (json!(["unchanged", false]), json!(9.0)));
    assert_eq!(scene.read("board/.archive/task/a/1/1/checkpoints/0001/solution.txt"), "oops");
    submit("5 1", 0);
    assert_eq!([score(&[]), score(&["--choose", "best"])], [5.0, 9.0]);

    scene.write("task/evaluator.py", &scene.read("task/evaluator.py").replace(": public,", ": 2 * public,"));
    assert_says(&enter(&scene, "task", &[]).exited(2).stderr, &["--regrade"]);
    scene.call(&["verify", "board", "--regrade", "--task", "task", "--out", "new"]).exited(0);
    std::fs::remove_dir_all(scene.path("board")).unwrap();
    std::fs::rename(scene.path("new"), scene.path("board")).unwrap();
    assert_eq!([score(&[]), score(&["--choose", "best"])], [10.0, 18.0]);
    assert_eq!(submit("5 1", 0), json!(["unchanged", true]));
}

/// An evaluator that fails as its solution says, and puts the private key into its words.
const FAILING: &str = "import os, time
def evaluate(path):
    how, key = open(path).read(), open('/eval/private/key').read()
    if how == 'timeout':
        time.sleep(600)
    if how == 'memory':
        hoard = [b'x' * (1 << 26) for _ in range(99)]
    if how == 'crash':
        raise KeyError(key)
    return {'combined_score': 1, 'valid': how != 'invalid', 'feedback': key}
";

#[test]
fn withheld_feedback_still_names_a_cause() {
    let scene = contest();
    scene.write("task/evaluator.py", FAILING);
    scene.write("task/private/key", "swordfish");
    let causes = ["crash", "invalid", "memory", "timeout"];
    causes.iter().for_each(|cause| scene.write(&format!("entries/{cause}/task.txt"), cause));
    let found = crate::support::with_growing_limit(4, |seconds| {
        let scorer = json!({"private": ["private"], "timeout": format!("{seconds}s")});
        scene.task(json!({"scorer": scorer, "environment": {"memory": "128m"}}));
        let out = format!("boards/{seconds}");
        let scored = scene.call(&["score", "task", "--entries", "entries", "--out", &out, "--json"]);
        assert!(!format!("{}{}{}", contents(&scene, "boards"), scored.stdout, scored.stderr).contains("swordfish"));
        let found = fields(&scored.json()["entries"], &["/cause"]);
        (scored.code == Some(1) && found.to_string().matches("timeout").count() <= 1).then_some(found)
    });
    assert_eq!(found, json!(causes.map(|cause| [cause])));
}
