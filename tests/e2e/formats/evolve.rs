use super::*;
use crate::support::with_growing_limit;

const STAGES: &str = "\
from openevolve.evaluation_result import EvaluationResult
def evaluate_stage1(path): return EvaluationResult({'combined_score': 0.4 * float(open(path).read())})
def evaluate_stage2(path): return {'combined_score': 2}
def evaluate_stage3(path): return {'combined_score': 3}
";

#[test]
fn each_tool_has_its_own_gates_and_stages() {
    let scene = scene_of(&[("evaluator.py", STAGES), ("two.txt", "2")]);
    for (flags, expected) in [(&[][..], 0.4), (&["--program", "task/two.txt"], 3.0), (&["--format=skydiscover"], 2.0)] {
        assert_eq!(printed(&score(&scene, flags), 0)["combined_score"], expected, "{flags:?}");
    }
}

#[test]
fn a_stage_past_its_own_limit_is_invalid() {
    let verdict = with_growing_limit(2, |seconds| {
        let stage =
            format!("def evaluate_stage1(path):\n    time.sleep({seconds}.1)\n    return {{'combined_score': 1}}\n");
        let config = format!("evaluator: {{timeout: {seconds}}}");
        let scene = scene_of(&[("evaluator.py", &format!("import time\n{stage}")), ("config.yaml", &config)]);
        let verdict = printed(&score(&scene, &[]), 1);
        // The whole scoring has a limit too, which a slow start can use up first.
        (!verdict["feedback"].as_str().unwrap().contains("scoring passed its time limit")).then_some(verdict)
    });
    assert!(verdict["feedback"].as_str().unwrap().contains("evaluate_stage1 passed its time limit"), "{verdict}");
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_container_evaluator_runs_and_its_config_stays_out() {
    let script = r#"#!/bin/sh
echo > scratch || exit
[ "$2" = test ] && bonus=.5
printf '{"status": "success", "combined_score": 0,\n "metrics": {"combined_score": %s}}' "$(cat "$1")$bonus"
"#;
    let scene = scene_of(&[
        ("evaluator/Dockerfile", &format!("FROM {BASE_IMAGE}\nCOPY evaluate.sh /benchmark/\n")),
        ("evaluator/evaluate.sh", script),
        ("config.yaml", "llm: {api_key: withheld}\nprompt: {system_message: brief.txt}\n"),
        ("brief.txt", "Count high."),
        ("best_program.txt", "withheld"),
    ]);
    let summary = printed(&scene.run_command("cat TASK.md /eval/*.* > seen; echo 7 > solution.txt", &[]), 0);
    assert_eq!((&summary["best_score"], &summary["final_score"]), (&7.0.into(), &7.5.into()));
    let seen = scene.read("run/workspace/seen");
    assert!(seen.contains("\nCount high.\n") && !seen.contains("withheld"), "{seen}");

    scene.write("task/evaluator/evaluate.sh", &script.replace('\n', "\r\n"));
    assert_refused(&score(&scene, &[]), 2, "has Windows line ends");
}

#[test]
fn what_is_ambiguous_is_refused_with_the_flag_that_settles_it() {
    let scene = scene_of(&[("config_a.yaml", ""), ("config_b.yaml", ""), ("requirements.txt", "a # b\n-e .\n")]);
    assert_refused(&score(&scene, &[]), 2, "name one with --config");
    assert_refused(&score(&scene, &["--config", "config_b.yaml"]), 2, "`-e .` is not a package's name");
}
