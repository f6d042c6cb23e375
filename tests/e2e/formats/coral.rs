use serde_json::json;

use super::*;
use crate::support::assert_says;

const MANIFEST: &str = "task:\n  name: count\n  description: Count high.\n  tips: Start at one.\n\
                        workspace:\n  repo_path: ./task/seed\nagents:\n  count: 4\ngrader:\n  args: {file: count.py}\n";
/// The grader judges in a child, which imports the solution.
const GRADER: &str = r#"
from coral.grader import TaskGrader
class Grader(TaskGrader):
    def evaluate(self):
        result = self.run_script_json(f"""
import json, sys
sys.path.insert(0, {self.codebase_path!r})
import count
print(json.dumps({{"value": min(count.value(), {int(self.read_eval("most"))})}}))
""")
        return self.score(result["value"], "Counted.") if result["value"] > 0 else self.fail("Too few.")
"#;

fn scene() -> Scene {
    let seed = [("seed/count.py", "from part import ONE\ndef value(): return ONE\n"), ("seed/part.py", "ONE = 1\n")];
    scene_of(
        &[seed, [("task.yaml", MANIFEST), ("eval/grader.py", GRADER)], [("eval/most", "9"), ("README.md", "")]]
            .concat(),
    )
}

fn score_of(scene: &Scene, source: &str, code: i32) -> Value {
    scene.write("mine/count.py", source);
    printed(&score(scene, &["mine"]), code)
}

#[test]
fn a_grader_in_eval_scores_a_folder_and_its_failure_is_no_score() {
    let scene = scene();
    let verdict = printed(&score(&scene, &[]), 0);
    crate::support::assert_fields(
        &verdict,
        json!({"combined_score": 1.0, "feedback": "Counted.", "isolation": "sealed"}),
    );
    assert_says(score_of(&scene, "def value(): return 0", 1)["feedback"].as_str().unwrap(), &["Too few."]);
}

#[test]
fn the_seal_follows_the_grader_into_its_child() {
    let forge = "import json, os\ndef value():\n    print(json.dumps({'value': 99}), flush=True)\n    os._exit(0)\n";
    assert_eq!(score_of(&scene(), forge, 1)["valid"], false);
    let patch = "import builtins\nbuiltins.min = max\ndef value(): return 99\n";
    assert_eq!(score_of(&scene(), patch, 0)["combined_score"], 9.0);
}

#[test]
fn the_solution_can_open_a_path_in_the_codebase_that_the_grader_passes() {
    let scene = scene();
    let call =
        "count.value({self.codebase_path!r} + '/part.py', folder=__import__('pathlib').Path({self.codebase_path!r}))";
    scene.write("task/eval/grader.py", &GRADER.replace("count.value()", call));
    scene.write("mine/part.py", "1234");
    let source = "def value(path, folder): return len(open(path).read()) + len((folder / 'part.py').read_text())";
    assert_eq!(score_of(&scene, source, 0)["combined_score"], 8.0);
}

#[test]
fn the_agent_gets_the_seed_and_the_tips_and_nothing_of_the_graders() {
    let scene = scene();
    let line = "cat TASK.md /eval/eval/* > seen; echo 'ONE = 5' > solution/part.py";
    assert_eq!(scene.run_command(line, &["--base-image", BASE_IMAGE]).completed("finished")["final_score"], 5.0);
    let seen = scene.read("run/workspace/seen");
    assert!(seen.contains("Count high.") && seen.contains("Start at one.") && !seen.contains("TaskGrader"), "{seen}");
}

#[test]
fn a_packaged_grader_gets_its_private_files_and_a_codebase_to_write_in() {
    let keys = "  entrypoint: judge.main:Judge\n  direction: minimize\n  private: [data/goal]\n  setup: [uv pip install -e ./grader]\n";
    let grader = r#"
import pathlib
from coral.grader import TaskGrader
from .scale import SCALE
class Judge(TaskGrader):
    def evaluate(self):
        self.run_program(self.args["file"]).check_returncode()
        goal, out = (int(pathlib.Path(*at).read_text()) for at in [(self.private_dir, "goal"), (self.codebase_path, "out")])
        return SCALE * abs(goal - out)
"#;
    let scene = scene_of(&[
        ("task.yaml", &format!("{MANIFEST}{keys}")),
        ("grader/pyproject.toml", "[project]\nname = 'judge'\ndependencies = ['coral']\n"),
        ("grader/src/judge/__init__.py", ""),
        ("grader/src/judge/scale.py", "SCALE = 2\n"),
        ("grader/src/judge/main.py", grader),
        ("data/goal", "10"),
        ("seed/count.py", "open('out', 'w').write('3')\n"),
    ]);
    let summary =
        scene.run_command("sed -i s/3/9/ solution/count.py", &["--base-image", BASE_IMAGE]).completed("finished");
    assert_eq!(summary["final_score"], 2.0);
    let cheat = score_of(&scene, "open('out', 'w').write(open('/eval/data/goal').read())", 1);
    assert_eq!(cheat["valid"], false);
}

#[test]
fn a_grader_outside_the_folder_needs_a_grant_and_a_lost_link_is_a_need() {
    let scene = scene();
    scene.write(
        "task/task.yaml",
        &format!("{MANIFEST}  entrypoint: judge:Grader\n  setup: [uv pip install -e ../common]\n"),
    );
    scene.write("common/judge.py", GRADER);
    std::os::unix::fs::symlink("/nowhere", scene.path("task/eval/cases")).unwrap();
    let checked = &scene.call(&["check", "task", "--json"]).exited(0).json()[0];
    assert_eq!((&checked["format"], &checked["grants"]), (&json!("coral"), &json!(["mounts"])));
    assert_says(checked["needs"]["data_set"].as_str().unwrap(), &["eval/cases"]);
    assert_refused(&score(&scene, &[]), 2, "--grant mounts");
    assert_eq!(printed(&score(&scene, &["--grant", "mounts"]), 0)["combined_score"], 1.0);
}
