use serde_json::json;

use super::{oracle, scene};
use crate::support::{BASE_IMAGE, bash, done};

#[test]
fn the_oracle_passes_where_an_untouched_container_fails() {
    let scene = scene("", "");
    let summary = oracle(&scene, &[]).completed("finished");
    assert_eq!((&summary["final_score"], &summary["agent"]), (&json!(1.0), &json!("oracle")));
    assert_eq!(summary["flags"], json!(["unprivileged"]));
    assert_eq!(scene.json("run/verifier/verdict.json")["metrics"]["reward"], 1.0);
    assert_eq!(scene.call(&["score", "task", "--json"]).exited(0).json()["combined_score"], 0.0);
}

#[test]
fn the_agent_gets_the_instruction_and_neither_tests_nor_solution_nor_the_verifiers_variables() {
    let scene = scene("", "env = {BOTH = 'b'}\n[verifier.env]\nSECRET = '${NOT_SET_HERE:-s}'");
    scene.write(
        "task/tests/test.sh",
        "[ \"$BOTH$SECRET $(cat answer)\" = 'bs 42' ] && echo 1 > /logs/verifier/reward.txt",
    );
    let line = r#"[ "$(cat)" = "Write the answer." ] && [ "$BOTH$SECRET" = b ] && [ "$(id -u)" != 0 ] &&
        grep -q 'CapEff:.0*$' /proc/self/status && [ ! -e /tests -a ! -e /solution -a ! -e /eval/tests ] &&
        echo 42 > answer; exit 3"#;
    assert_eq!(scene.run_command(line, &["--grant", "env"]).completed("crashed")["final_score"], 1.0);
}

#[test]
fn a_cli_works_in_the_container_and_its_session_is_kept() {
    let scene = scene("", "");
    let summary = scene.run_script(json!([bash("echo 42 > answer"), done()]), &[]).completed("finished");
    assert_eq!(summary["final_score"], 1.0);
    let session = summary["native_session_files"][0].as_str().unwrap();
    assert!(scene.read(&format!("run/{session}")).contains("Write the answer."));
}

#[test]
fn only_artifacts_reach_a_separate_verifier() {
    let verifier = "[verifier]\nenvironment_mode = 'separate'\nuser = 'nobody'\n\
                    collect = [{command = 'cp /app/left /logs/artifacts/collected'}]";
    let scene = scene("artifacts = [{source = '/app/out', exclude = ['*.tmp']}]", verifier);
    scene.write(
        "task/tests/test.sh",
        "find /app /logs/artifacts ! -type d; echo '{\"a\": 1, \"reward\": 0.5}' > /logs/verifier/reward.json",
    );
    let summary =
        scene.run_command("mkdir out; touch left out/kept out/a.tmp; ln -s /tests out/link", &[]).completed("finished");
    assert_eq!((&summary["final_score"], &summary["isolation"]), (&json!(0.5), &json!("subprocess")));
    assert_eq!(scene.read("run/verifier/scorer.log"), "/app/out/kept\n/logs/artifacts/collected\n");
    assert!(scene.path("run/verifier/artifacts.tar").exists());
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn a_workdir_belongs_to_the_user_before_it_and_composes_env_file_stays_out() {
    let scene = scene("", "");
    scene.write("task/task.toml", "[environment]\nnetwork_mode = 'no-network'\n");
    scene.write("task/environment/.env", "KEY=made-up\n");
    scene.write("task/environment/Dockerfile", &format!("FROM {BASE_IMAGE}\nUSER 1234\nWORKDIR /app\nCOPY . ./\n"));
    scene.write("task/solution/solve.sh", "test -e .env || echo $((2 * $(cat half))) > answer\n");
    assert_eq!(oracle(&scene, &[]).completed("finished")["final_score"], 1.0);
}
