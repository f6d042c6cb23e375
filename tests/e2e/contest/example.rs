use serde_json::{Value, json};

use super::{fields, ranking};
use crate::manual::{checkout, shell};
use crate::support::assert_says;
use crate::verify::contents;

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn the_organisers_workflow_runs_a_contest_to_its_end() {
    let scene = checkout();
    let workflow: Value = serde_saphyr::from_str(&scene.read("examples/contest/workflow.yml")).unwrap();
    let path = std::env::var("PATH").unwrap();
    let run = |lines: &str| shell(&scene, lines, &path).exited(0).stderr.clone();
    // Each run of the workflow starts from a fresh clone.
    let on = |event: &str| {
        run("rm -rf job && git clone -q -b main origin job");
        let applies = |step: &&Value| step["if"].as_str().is_none_or(|rule| rule == "always()" || rule.contains(event));
        let steps = workflow["jobs"]["score"]["steps"].as_array().unwrap().iter().filter(applies);
        steps.filter_map(|step| step["run"].as_str()).map(|lines| run(&format!("cd job\n{lines}"))).collect::<String>()
    };
    let push = "git add . && git -c user.name=me -c user.email=me@example.org commit -qm Enter && git push -q origin HEAD:main";
    run(&format!(
        "git init -q --bare origin && git clone -q origin mine && cp -R examples/contest/. mine && cd mine && {push}"
    ));
    assert_eq!(on("'push'").matches("scored ").count(), 3);

    run(&format!("cd job && echo 'def pack(' > entries/greedy/bins.py && rm -r site && {push}"));
    let second = on("'push'");
    assert_eq!(second.matches("scored ").count(), 1);
    assert_says(&second, &["nothing valid (crash); the last valid entry stands"]);

    on("'workflow_dispatch'");
    let last = ranking(&scene, &["job/final"]);
    let entrants = fields(&last["entrants"], &["/name", "/rank", "/public/rank", "/no_entry"]);
    assert_eq!(entrants, json!([["greedy", 1, 1, 0], ["next-fit", 2, 2, 1]]));
    let bins = &last["tasks"][0]["cells"][0];
    assert!(bins["mean"].as_f64() > Some(0.9) && bins["mean"] != bins["public_score"], "{bins}");
    let site = contents(&scene, "job/site");
    assert_says(&site, &["site/tasks/tour/evaluator.py", "site/public.html", "| public rank |"]);
    assert!(!site.contains(scene.read("job/tasks/bins/private/seeds.txt").trim()) && !site.contains("nearest"));
    run("git -C origin cat-file -e main:final/tour/greedy/1/run_summary.json");
}
