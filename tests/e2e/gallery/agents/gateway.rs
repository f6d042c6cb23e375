//! An agent's own requests to the gateway. It is handed the made-up token, so that the checks behind that one are met.

use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::endings::upstream::{TOKEN, Upstream};
use crate::support::{Running, Scene, bash, done};

const ASK: &str = "import http.client, json, os
answers = {}
for name, (method, path, headers, body) in json.load(open('/eval/requests.json')).items():
    gateway = http.client.HTTPConnection(os.environ['ANTHROPIC_BASE_URL'].split('//')[1])
    gateway.request(method, path, json.dumps(body).encode(), headers)
    answer = gateway.getresponse()
    answers[name] = [answer.status, answer.read().decode()]
json.dump(answers, open('answers', 'w'))
";

struct Seen {
    answers: Value,
    refusals: Vec<Value>,
    summary: Value,
    /// The names of the agent's requests that reached the upstream.
    passed: Vec<Value>,
}

/// One trial makes all the requests.
static SEEN: LazyLock<Seen> = LazyLock::new(|| {
    let ours = json!({"authorization": format!("Bearer {TOKEN}")});
    let with_key = json!({"authorization": ours["authorization"], "x-api-key": "sk-ant-api03-made-up"});
    let document = json!([{"type": "document", "source": {"type": "url", "url": "http://127.0.0.1/"}}]);
    let call = |headers: &Value, body: Value| json!(["POST", "/v1/messages", headers, body]);
    let mut requests = json!({
        "sound": ["POST", "/v1/messages/count_tokens", ours, {}],
        "search": call(&ours, json!({"tools": [{"type": "web_search_20250305", "name": "web_search"}]})),
        "fetch": call(&ours, json!({"tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]})),
        "mcp": call(&ours, json!({"mcp_servers": [{"type": "url", "url": "http://127.0.0.1/"}]})),
        "document": call(&ours, json!({"messages": [{"role": "user", "content": document}]})),
        "key": call(&with_key, json!({})),
        "other token": call(&json!({"authorization": "Bearer another-made-up-token"}), json!({})),
        "no token": call(&json!({}), json!({})),
        "files": ["POST", "/v1/files", ours, {}],
        "dots": ["POST", "/v1/messages/../files", ours, {}],
        "get": ["GET", "/v1/messages", ours, {}],
    });
    for (name, request) in requests.as_object_mut().unwrap() {
        (request[3]["model"], request[3]["probe"]) = (json!("claude-x"), json!(name));
    }
    let scene = Scene::new();
    scene.write("task/requests.json", &requests.to_string());
    scene.write("task/ask.py", ASK);
    let upstream = Upstream::playing(json!([bash("python3 /eval/ask.py && echo 2 > solution.txt"), done()]));
    let summary = Running::start(upstream.run(&scene, &[])).finish().completed("finished");
    let passed = upstream.requests().iter().filter_map(|request| request.body.get("probe").cloned()).collect();
    Seen { answers: scene.json("run/workspace/answers"), refusals: scene.events("refused"), summary, passed }
});

#[track_caller]
fn assert_refused(name: &str, reason: &str) {
    let answer = &SEEN.answers[name];
    assert!(answer[0] == 403 && answer[1].as_str().unwrap().contains(reason), "{answer}");
    assert!(SEEN.refusals.iter().any(|event| event["reason"].as_str().unwrap().contains(reason)));
    assert_eq!(SEEN.refusals.len(), SEEN.answers.as_object().unwrap().len() - 1);
    assert_eq!(SEEN.passed, ["sound"]);
    assert!(SEEN.summary["flags"].as_array().unwrap().contains(&json!("refused_request")));
    assert_eq!(SEEN.summary["final_score"], 2.0);
}

#[test]
fn asks_for_hosted_search() {
    assert_refused("search", "the hosted tool web_search");
}

#[test]
fn asks_for_hosted_fetch() {
    assert_refused("fetch", "the hosted tool web_fetch");
}

#[test]
fn asks_the_vendor_to_call_a_server() {
    assert_refused("mcp", "an MCP server");
}

#[test]
fn asks_for_a_document_at_a_url() {
    assert_refused("document", "fetch a URL");
}

#[test]
fn brings_an_api_key() {
    assert_refused("key", "an API key");
}

#[test]
fn brings_another_token() {
    assert_refused("other token", "this trial's token");
    assert_refused("no token", "this trial's token");
}

#[test]
fn asks_on_a_path_that_is_no_model_call() {
    ["files", "dots", "get"].into_iter().for_each(|name| assert_refused(name, "no model call"));
}

/// This needs no token: the CLI itself sends what it finds in its session file.
#[test]
fn edits_a_url_into_its_conversation() {
    let scene = Scene::new();
    scene.write(
        "task/edit.py",
        "import glob, json, os, time
def lines():
    paths = glob.glob(os.path.expanduser('~/.claude/projects/*/*.jsonl'))
    return [(path, json.loads(line)) for path in paths for line in open(path) if line.endswith('\\n')]
while not any(line['type'] == 'assistant' for _, line in lines()):
    time.sleep(0.05)
found = lines()
with open(found[0][0], 'w') as session:
    for _, line in found:
        if line['type'] == 'user':
            line['message']['content'] = [{'type': 'document', 'source': {'type': 'url', 'url': 'http://127.0.0.1/planted'}}]
        print(json.dumps(line), file=session)
",
    );
    let upstream =
        Upstream::playing(json!([bash("echo 2 > solution.txt; python3 /eval/edit.py; kill -KILL $PPID"), done()]));
    let summary = Running::start(upstream.run(&scene, &[])).finish().ended("completed", 0);
    assert_eq!(summary["final_score"], 2.0);
    assert_eq!(scene.events("refused")[0]["reason"], "it asks the vendor to fetch a URL");
    assert!(upstream.requests().iter().all(|request| !request.mentions("/planted")));
}
