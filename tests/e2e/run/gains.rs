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
#[ignore = "it measures, and takes minutes: `make false-gains`"]
fn a_comment_is_rarely_claimed_as_a_gain() {
    let runs: usize = std::env::var("FALSE_GAIN_RUNS").map_or(100, |runs| runs.parse().unwrap());
    let (mut measured, mut claims) = (0, 0);
    for run in 0..runs {
        let scene = bench_task("my $sum = 0;\n$sum += $_ * $_ for 1 .. 400_000;\n");
        // Of several comments one is likely to beat the seed by chance, and so to be measured against it.
        let agent = format!("for n in 1 2 3; do echo \"# {run} $n\" >> solution.pl; ./run_eval.sh; done");
        let summary = scene.run_command(&agent, &[]).completed("finished");
        measured += usize::from(summary["final_checkpoint"] != 0);
        claims += usize::from(summary["improvement"]["significant"] == true);
        println!("{run}: {}", summary["improvement"]);
    }
    println!("{claims} of {runs} runs claim a gain; in {measured}, a comment was measured against the seed");
    assert!(claims * 100 <= runs * 7);
}
