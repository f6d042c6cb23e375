use std::fs;
use std::net::TcpListener;

use serde_json::json;

use super::browser::{Rendered, render};
use super::{assert_says, sweep};
use crate::support::{Running, Scene, bash, done, fetch_cli};

const ELEMENTS: &str = "html head meta title style body header nav a h1 h2 h3 p section footer div span strong small \
    b pre ins del dl dt dd details summary table thead tbody tr th td svg g path circle text form label select option input button";
const ATTRIBUTES: &str = "lang charset http-equiv content name href id class scope viewBox role aria-label aria-hidden \
    d x y cx cy r open action value selected type";

/// Checks that no text has become markup, and that every link begins as one of `links`.
#[track_caller]
pub fn assert_only_our_markup(page: &Rendered, links: &[&str]) {
    for (found, ours) in [(page.elements(), ELEMENTS), (page.attributes(), ATTRIBUTES)] {
        assert_eq!(&found - &ours.split(' ').collect(), [].into());
    }
    assert!(page.dom.split(" href=\"").skip(1).all(|target| links.iter().any(|start| target.starts_with(start))));
    assert!(!page.dom.contains(['\u{202e}', '\x1b']));
    // A style that the policy refused would show here.
    assert_eq!(page.console, Vec::<String>::new());
}

fn image_from(server: &TcpListener) -> String {
    format!("<img src=http://{}/ onerror=document.title=1>", server.local_addr().unwrap())
}

pub fn hostile(place: &str, server: &TcpListener) -> String {
    format!("{place}</pre></title></svg>\"><script>document.title=1</script>{}<!--\u{202e}", image_from(server))
}

/// Runs a sweep in `out` that has markup in every text. Returns the server from which that would load an image.
pub fn hostile_sweep(scene: &Scene) -> TcpListener {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let [feedback, metric, reply, solution] =
        ["feedback", "<i>metric", "said", "solution"].map(|it| hostile(it, &server));
    let result =
        format!("{{'combined_score': len(open(path).read()), 'feedback': {}, {}: 1}}", json!(feedback), json!(metric));
    scene.write("task/evaluator.py", &format!("def evaluate(path):\n    return {result}\n"));
    scene.task(json!({"name": "</title><u>task"}));
    let write = format!("echo '{solution}' | tee solution.txt; ./run_eval.sh");
    scene.write("script.json", &json!({"steps": [bash(&write), {"text": reply}, done()]}).to_string());
    fetch_cli();
    let mut sweep =
        sweep(scene, json!([{"name": "\"><u>agent", "script": "script.json"}, {"name": "plain", "command": write}]));
    sweep.args(["--only", "*/*/1"]);
    Running::start(sweep).finish().exited(0);
    server
}

#[test]
fn hostile_text_stays_text_and_nothing_leaves_the_page() {
    let scene = Scene::new();
    let server = hostile_sweep(&scene);
    let [feedback, reply, solution] = ["feedback", "said", "solution"].map(|place| hostile(place, &server));
    scene.call(&["report", "out"]).exited(0);
    let page = render(&scene, "out/report.html");
    assert_only_our_markup(&page, &["#"]);
    let shown = |text: &str| text.replace('\u{202e}', "\\u{202e}");
    assert_says(&page.text(Some("ranking")), &["\"><u>agent scripted"]);
    assert_says(&page.text(Some("tasks")), &["</title><u>task", "scripted"]);
    assert_says(&page.text(Some("progress")), &["agent's time", "tokens"]);
    assert_says(
        &page.text(Some("trials")),
        &[&shown(&reply), &format!("-1 +{}", shown(&solution)), &shown(&feedback), "<i>metric"],
    );

    let trial = glob::glob(&scene.path("out/*/*agent/1").to_string_lossy()).unwrap().next().unwrap().unwrap();
    scene.call(&["report", &trial.to_string_lossy(), "--out", "pages/trial.html"]).exited(0);
    let page = render(&scene, "pages/trial.html");
    assert_only_our_markup(&page, &["#"]);
    assert_says(
        &page.text(None),
        &["\"><u>agent on </title><u>task", "The model was a script", "Final score", &shown(&reply)],
    );

    // Had the escaping failed, the policy would hold.
    let unescaped = format!("<script>document.title=1</script>{}<footer>", image_from(&server));
    scene.write("broken.html", &scene.read("pages/trial.html").replace("<footer>", &unescaped));
    let page = render(&scene, "broken.html");
    assert!(page.elements().contains("img") && !page.dom.contains("<title>1<"));
    assert_says(&page.console.concat(), &["Content Security Policy"]);
    assert!(server.accept().is_err());
}

#[test]
fn a_failure_never_looks_like_a_result() {
    let scene = Scene::new();
    let agents = json!([
        {"name": "good", "command": "echo 7 > solution.txt", "no_confirm": true},
        {"name": "died", "command": "echo 99 > solution.txt; ./run_eval.sh"},
    ]);
    Running::start(sweep(&scene, agents)).finish().exited(0);
    // These edits leave the records as they are after a runner was killed before the end.
    for repeat in [1, 2] {
        let (log, summary) =
            (format!("out/task/died/{repeat}/events.jsonl"), format!("out/task/died/{repeat}/run_summary.json"));
        let events = scene.read(&log);
        scene.write(&log, &events[..=events.trim_end().rfind('\n').unwrap()]);
        let mut running = scene.json(&summary);
        running["status"] = json!("running");
        running["final_score"] = json!(null);
        scene.write(&summary, &running.to_string());
    }
    scene.write("out/task/good/1/checkpoints/0001/solution.txt", "edited\n");

    scene.call(&["report", "out"]).exited(0);
    let page = render(&scene, "out/report.html");
    assert_says(&page.text(None), &["2 of 4 trials completed", "in no score below: 2 interrupted"]);
    assert_says(&page.text(Some("ranking")), &["good 2 unconfirmed", "– died 2 interrupted"]);
    assert_says(&page.text(Some("tasks")), &["7.000", "2 flagged", "no result 2 interrupted"]);
    assert!(["ranking", "tasks", "progress"].iter().all(|id| !page.text(Some(id)).contains("99")));
    assert!(!page.text(Some("progress")).contains("died"));
    assert_says(
        &page.text(Some("trials")),
        &["No result: interrupted", "(no result) 99", "not the one that was scored"],
    );

    scene.call(&["report", "out/task/died/1"]).exited(0);
    let page = scene.read("out/task/died/1/report.html");
    assert!(page.contains("No result: interrupted") && !page.contains("Final score"));
    assert_says(
        &scene.call(&["show", "out"]).exited(0).stdout,
        &["2 of 4 trials completed, 2 interrupted", "- (0/2)!", "7 (2/2)*"],
    );
}

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn many_large_trials_make_a_bounded_page_with_marked_cuts() {
    let scene = Scene::new();
    scene.write("task/evaluator.py", "def evaluate(path):\n    return {'combined_score': len(open(path).read())}\n");
    scene.run_command("yes '<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<<' | head -n 1000 > solution.txt", &[]).exited(0);
    let mut summary = scene.json("run/run_summary.json");
    for copy in 0..500 {
        summary["started_at"] = json!(format!("2030-01-01T00:00:00.{copy:03}Z"));
        scene.write(&format!("many/{copy}/run_summary.json"), &summary.to_string());
        for name in ["events.jsonl", "checkpoints/0000/solution.txt", "checkpoints/0001/solution.txt"] {
            let path = scene.path(&format!("many/{copy}/{name}"));
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::hard_link(scene.path(&format!("run/{name}")), path).unwrap();
        }
    }
    let written = scene.call(&["report", "many", "--json"]).exited(0).json();
    let page = scene.read(written["path"].as_str().unwrap());
    assert!(page.len() < 13 << 20, "{}", page.len());
    assert_eq!(page.matches(" more lines.").count(), 500);
}

#[test]
fn bad_input_is_refused_and_writes_nothing() {
    let scene = Scene::new();
    assert_says(&scene.call(&["report", "task"]).exited(2).stderr, &["there is no run in task"]);
    assert_says(&scene.call(&["report", "nowhere"]).exited(2).stderr, &["cannot read the directory nowhere"]);
    assert_says(&scene.call(&["report", "task", "--out", "home"]).exited(2).stderr, &["home is a directory"]);
    assert!(!scene.path("task/report.html").exists() && !scene.path("nowhere").exists());
}
