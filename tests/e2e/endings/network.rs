//! What lies between the gateway and the vendor: proxies that inspect TLS, and firewalls.

use serde_json::json;

use super::tls::TlsProxy;
use super::upstream::{TOKEN, Upstream};
use super::{assert_says, diagnostics, write};
use crate::codex::login;
use crate::support::{Running, Scene, done};

#[test]
#[ignore = "slow; `make test-long` runs it"]
fn the_authority_that_the_clis_variable_names_is_trusted_and_no_other() {
    let (scene, upstream) = (Scene::new(), Upstream::playing(json!([write(2), done()])));
    let proxy = TlsProxy::start(&scene, &upstream);
    let mut untrusting = scene.run(&["--upstream", &format!("https://{}", proxy.address), "--max-retries", "0"]);
    untrusting.env("CLAUDE_CODE_OAUTH_TOKEN", TOKEN);
    assert_says(&Running::start(untrusting).finish().ended("provider_failed", 75)["error"], "NODE_EXTRA_CA_CERTS");
    assert!(upstream.requests().is_empty());

    let damaged = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    scene.write("bundle.pem", &format!("{damaged}{}", scene.read("ca.pem")));
    let mut trusting = scene.sandbox(&["resume", "run", "--json"]);
    trusting.env("CLAUDE_CODE_OAUTH_TOKEN", TOKEN).env("NODE_EXTRA_CA_CERTS", scene.path("bundle.pem"));
    assert_eq!(Running::start(trusting).finish().completed("finished")["final_score"], 2.0);
}

#[test]
fn a_firewalls_refusal_is_no_refused_login() {
    let page = json!({"status": 403, "headers": {"cf-mitigated": "challenge"}, "body": "<html>Just a moment</html>"});
    let (upstream, flags) = (Upstream::playing(json!([page])), ["--max-retries", "0"]);
    let (for_claude, for_codex, issuer) = (Scene::new(), login::logged_in(), login::issuer(true));
    let claude = Running::start(upstream.run(&for_claude, &flags));
    let codex = login::run(&for_codex, &upstream, &issuer, &flags);
    for (scene, finished) in [(&for_claude, claude.finish()), (&for_codex, codex)] {
        let error = &finished.ended("provider_failed", 75)["error"];
        assert_says(error, "a firewall or a proxy refused the request");
        assert!(!error.to_string().contains("<html>"), "{error}");
        assert_eq!(diagnostics(scene)["login_renewals"], 0);
    }
    assert!(issuer.requests().is_empty());
}
