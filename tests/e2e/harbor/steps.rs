//! Tasks of several steps.

use std::fs;

use serde_json::json;

use super::{oracle, scene, tests_of};
use crate::support::{Scene, bash, done};

/// Each step wants a file of its name, and the second needs the first's. `first` holds more keys of the first.
fn stepped(top: &str, first: &str) -> Scene {
    let scene = scene(top, &format!("[[steps]]\nname = 'one'\n{first}\n[[steps]]\nname = 'two'"));
    fs::remove_file(scene.path("task/instruction.md")).unwrap();
    for (name, wanted) in [("one", "one"), ("two", "one two prepared")] {
        scene.write(&format!("task/steps/{name}/instruction.md"), name);
        scene.write(&format!("task/steps/{name}/solution/solve.sh"), &format!("touch {name}"));
        scene.write(&format!("task/steps/{name}/tests/test.sh"), &tests_of(&format!("ls {wanted}")));
    }
    scene.write("task/steps/two/workdir/setup.sh", "touch prepared");
    scene
}

#[test]
fn steps_share_a_container_and_each_has_its_own_instruction_and_tests() {
    let scene = stepped("", "");
    let summary = scene.run_command(r#"[ -z "$(ls /tests)" ] && touch "$(cat)""#, &[]).completed("finished");
    assert_eq!((&summary["final_score"], scene.events("step_verified").len()), (&json!(1.0), 2));
    assert_eq!(oracle(&stepped("", ""), &[]).completed("finished")["final_score"], 1.0);
}

#[test]
fn a_cli_starts_anew_for_each_step() {
    let steps = json!([bash("touch one"), done(), bash("touch two"), done()]);
    assert_eq!(stepped("", "").run_script(steps, &[]).completed("finished")["final_score"], 1.0);
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn the_reward_is_the_mean_or_the_last_and_a_step_below_its_least_ends_the_trial() {
    for (top, first, line, reward, count) in [
        ("", "", "touch one", 0.5, 2),
        ("multi_step_reward_strategy = 'final'", "", "touch one", 0.0, 2),
        ("", "min_reward = 1", "touch two", 0.0, 1),
    ] {
        let scene = stepped(top, first);
        let summary = scene.run_command(line, &[]).completed("finished");
        assert_eq!(
            (&summary["final_score"], scene.events("step_verified").len()),
            (&json!(reward), count),
            "{top}{first}"
        );
    }
}
