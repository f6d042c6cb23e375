//! Tasks that are described by a Galapagos card.

use super::*;

#[test]
fn a_card_runs_and_keeps_its_answer() {
    let card = "name: count\nsystem_message: Be bold.\ndescription: Raise initial_program.txt.\nlibrary: []\n\
                evaluation: {mode: local}\nmetadata: {ground_truth_expression: forty-two}\n";
    let scene = scene_of(&[("card.yaml", card)]);
    std::os::unix::fs::symlink("card.yaml", scene.path("task/notes")).unwrap();
    let line = "cat TASK.md /eval/* > seen; echo 7 > solution.txt";
    let summary = printed(&scene.run_command(line, &["--image", BASE_IMAGE, "--set", "scorer.timeout=77s"]), 0);
    assert_eq!((&summary["format"], &summary["final_score"]), (&"galapagos".into(), &7.0.into()));
    let seen = scene.read("run/workspace/seen");
    assert!(seen.contains("Be bold.\n\nRaise") && seen.contains("def evaluate") && !seen.contains("forty"), "{seen}");
    assert!(scene.read("run/events.jsonl").contains(r#""keys":{"scorer":{"timeout":"77s"}}"#));
}

#[test]
fn the_mean_is_the_score_when_asked_for_but_rewards_no_failure() {
    let evaluator = "def evaluate(path):\n    n = float(open(path).read())\n    \
                     return {'a': 4 * n, 'b': True} if n else {'error': 1000}\n";
    let scene = scene_of(&[("card.yaml", "summary: Count.\n"), ("evaluator.py", evaluator)]);
    assert_eq!(printed(&score(&scene, &["--set", "scorer.metric=mean"]), 0)["combined_score"], 2.5);
    scene.write("zero.txt", "0");
    assert_eq!(printed(&score(&scene, &["zero.txt", "--set", "scorer.metric=mean"]), 1)["combined_score"], 0.0);
}

#[test]
fn faults_are_named_in_the_words_of_the_card_or_the_flag() {
    let scene = scene_of(&[("card.yaml", "summary: Count.\ncomponents:\n  evaluator: evaluater.py\n")]);
    assert_refused(&score(&scene, &[]), 2, "card.yaml:3: components.evaluator:");
    assert_refused(&score(&scene, &["--set", "scorer.metirc=a"]), 2, "did you mean `metric`?");
    assert_refused(&score(&scene, &["--config", "a.yaml"]), 2, "--config cannot apply to a galapagos task");
}
