//! Every flag that we emit, through the real binary, whose `--strict-config` refuses a setting that it does not know.

use serde_json::json;

use super::{login, response};
use crate::endings::upstream::Upstream;

#[test]
fn every_flag_is_taken_at_the_start_and_on_resuming() {
    for (bridge, has_shell) in [("--bridge", true), ("--bridge=only", false)] {
        let limit = json!({"status": 429, "body": {"error": {"type": "usage_limit_reached", "resets_at": 1}}});
        let upstream = Upstream::playing(json!([response(Some("echo 2 > solution.txt")), limit, response(None)]));
        let (scene, flags) = (login::logged_in(), [bridge, "--model", "gpt-6-sol", "--effort", "xhigh"]);
        let summary = login::run(&scene, &upstream, &login::issuer(false), &flags).completed("finished");
        assert_eq!(summary["final_score"], if has_shell { 2.0 } else { 1.0 });
        assert_eq!(scene.events("segment_started").len(), 2);
        assert!(!scene.read("run/agent.log").contains(r#""item":{"id":"item_0","type":"error""#));

        let requests = upstream.requests();
        assert!(requests[2].body["input"].to_string().contains("echo 2 > solution.txt"));
        for body in requests.iter().map(|request| &request.body) {
            assert_eq!([&body["model"], &body["reasoning"]["effort"]], ["gpt-6-sol", "xhigh"]);
            let tools = body["input"][0]["tools"].to_string();
            assert!(tools.contains(r#""name":"mcp__sandbox""#), "{tools}");
            assert_eq!(["### `exec_command`", "### `view_image`"].map(|tool| tools.contains(tool)), [has_shell; 2]);
            for absent in ["web__run", "spawn_agent", "request_user_input", "image_gen", "create_goal"] {
                assert!(!tools.contains(absent), "{absent} in {tools}");
            }
            assert_eq!(body["input"].to_string().contains("Each poll costs a turn"), has_shell);
        }
    }
}
