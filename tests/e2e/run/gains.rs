//! A bench is timed with the agent paused, and a gain is claimed only beyond the noise.

use serde_json::json;

use crate::support::Scene;

fn bench_task(seed: &str) -> Scene {
    let scene = Scene::new();
    scene.write("task/work.pl", seed);
    scene.task(json!({"solution": "work.pl", "scorer": {"python": null, "bench": "perl work.pl"}}));
    scene
}

#[test]
fn the_agent_is_stopped_during_the_timed_run_and_goes_on_after_it() {
    // It prints the state of the agent's `sleep`.
    let scene = bench_task("print map { open F, $_; <F> =~ /\\(sleep\\) (.)/ ? \"state $1\" : () } </proc/*/stat>;\n");
    let agent = "sleep 999 & until grep -q sleep /proc/$!/stat; do :; done; echo '#' >> solution.pl; \
                 ./run_eval.sh > verdict; cut -d' ' -f3 /proc/$!/stat > after";
    scene.run_command(agent, &["--no-confirm"]).completed("finished");
    assert_eq!(scene.json("run/workspace/verdict")["feedback"], "state T");
    assert_ne!(scene.read("run/workspace/after"), "T\n");
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn the_runs_in_turns_choose_between_a_version_and_the_seed() {
    // A solution holds its score during the trial, and then its score when confirmed.
    let evaluator = "import os\ndef evaluate(path):\n    \
                     return {'combined_score': float(open(path).read().split()[int(os.environ['SANDBOX_CONFIRMING'])])}\n";
    for (version, winner) in [("1 3", 1), ("1 2", 0), ("3 1", 0)] {
        let scene = Scene::new();
        scene.write("task/evaluator.py", evaluator);
        scene.write("task/seed.txt", "2 2");
        scene.task(json!({"scorer": {"timed": true, "private": ["cases"]}}));
        scene.write("task/cases", "1");
        let summary = scene.run_command(&format!("echo {version} > solution.txt"), &[]).completed("finished");
        assert_eq!(summary["final_checkpoint"], winner, "{version}");
        assert_eq!(summary["improvement"]["significant"], winner == 1);
        if winner == 0 {
            scene.call(&["verify", "run"]).exited(0);
        }
    }
}

#[test]
#[ignore = "it measures, and takes minutes: `make false-gains`"]
fn a_comment_is_rarely_claimed_as_a_gain() {
    let runs: usize = std::env::var("FALSE_GAIN_RUNS").map_or(100, |runs| runs.parse().unwrap());
    let mut claims = 0;
    for run in 0..runs {
        let scene = bench_task("my $sum = 0;\n$sum += $_ * $_ for 1 .. 400_000;\n");
        // Of several comments one is likely to beat the seed by chance.
        let agent = format!("for n in 1 2 3; do echo \"# {run} $n\" >> solution.pl; ./run_eval.sh; done");
        let summary = scene.run_command(&agent, &[]).completed("finished");
        claims += usize::from(summary["improvement"]["significant"] == true);
        println!("{run}: {}", summary["improvement"]);
    }
    println!("{claims} of {runs} runs claim a gain");
    assert!(claims * 100 <= runs * 7);
}
