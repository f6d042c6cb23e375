use serde_json::json;

use super::{summary, sweep, write_sweep};
use crate::support::{Scene, assert_says};

#[test]
fn a_finished_sweep_takes_references_and_runs_nothing_again() {
    let scene = Scene::new();
    write_sweep(&scene, json!({}));
    sweep(&scene, &[]).exited(0);
    let before = summary(&scene, "task/two/1");
    write_sweep(&scene, json!({"references": "references.yaml"}));
    for (text, phrase) in [("# Best known\ntsak: 5\n", "did you mean `task`?"), ("\ntask: 1\n", "equal to the seed's")]
    {
        scene.write("references.yaml", text);
        assert_says(&sweep(&scene, &[]).exited(2).stderr, &["references.yaml:2: ", phrase]);
    }
    scene.write("references.yaml", "task: 5\n");
    sweep(&scene, &[]).exited(0);
    scene.write("references.yaml", "task: 3\n");
    let mean = |flags: &[&str]| {
        scene.call(&[&["leaderboard", "out", "--json"], flags].concat()).exited(0).json()["entrants"][0]["mean"]["value"].take()
    };
    assert_eq!([mean(&[]), mean(&["--references", "references.yaml"])], [0.25, 0.5]);
    assert_eq!(summary(&scene, "task/two/1"), before);
}
