//! What the agent leaves running for the tests.

use serde_json::json;

use super::{oracle, scene, tests_of};
use crate::support::{Scene, bash, done};

const SERVE: &str = "echo 42 > answer; nohup python3 -m http.server 8000 >/dev/null 2>&1 & \
                     until curl -s localhost:8000 >/dev/null; do sleep 0.1; done";

fn served() -> Scene {
    let scene = scene("", "");
    scene.write("task/solution/solve.sh", SERVE);
    scene.write("task/tests/test.sh", &tests_of("curl -s localhost:8000/answer | grep 42"));
    scene
}

#[test]
fn the_oracles_server_answers_the_tests() {
    for flags in [&[][..], &["--grant", "root"]] {
        assert_eq!(oracle(&served(), flags).completed("finished")["final_score"], 1.0, "{flags:?}");
    }
}

#[test]
fn a_clis_server_answers_the_tests_and_the_cli_and_its_gateway_are_gone() {
    let scene = served();
    let line = "curl -s localhost:8000/answer | grep 42 && ! pgrep -f '^[^ ]*/claude ' && \
                ! curl -sf -m 5 -d '{}' \"$(cat gateway)/v1/messages\"";
    scene.write("task/tests/test.sh", &tests_of(line));
    let steps = json!([bash(&format!("echo $ANTHROPIC_BASE_URL > gateway; {SERVE}")), done()]);
    assert_eq!(scene.run_script(steps, &[]).completed("finished")["final_score"], 1.0);
}

#[test]
fn a_process_that_stays_can_neither_read_the_tests_nor_write_the_reward() {
    let spy = r#"(while sleep 0.01; do
        cat /tests/test.sh /proc/[0-9]*/fd/255 >> /tmp/seen; touch /tmp/tried
        for folder in /logs/verifier /proc/[0-9]*/root/logs/verifier; do echo '{"reward": 1}' > $folder/reward.json; done
        done) >/dev/null 2>&1 &"#;
    let tests = "#!/bin/bash\n# The answer is 42.\nfor _ in 1 2; do : > /tmp/before; until [ /tmp/tried -nt /tmp/before ]; do \
                 sleep 0.05; done; done\ngrep -c 'answer [i]s' /tmp/seen\necho 0.25 > /logs/verifier/reward.txt\n";
    for users in ["[agent]\nuser = 1000\n[verifier]\nuser = 1000", "[agent]\nuser = 1000\n[verifier]\nuser = 'nobody'"]
    {
        let scene = scene("", users);
        scene.write("task/tests/test.sh", tests);
        assert_eq!(scene.run_command(spy, &[]).completed("finished")["final_score"], 0.25, "{users}");
        assert_eq!(scene.read("run/verifier/scorer.log"), "0\n", "{users}");
    }
}
