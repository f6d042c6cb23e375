//! A page that stays open in headless Chromium, driven through its DevTools pipe.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::browser::{FLAGS, Rendered};
use crate::support::Scene;

const HANG_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Tab {
    chromium: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    last_id: u64,
    /// What the browser has complained of, such as something that the page's policy refused.
    complaints: Vec<String>,
}

impl Tab {
    pub fn open(scene: &Scene, url: &str) -> Self {
        let mut shell = Command::new("sh");
        shell.args(["-c", "exec chromium --remote-debugging-pipe \"$@\" 3<&0 4>&1 >/dev/null 2>&1", "sh"]).args(FLAGS);
        let mut chromium =
            shell.env("HOME", scene.path("home")).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(chromium.stdout.take().unwrap());
        let mut tab = Self { chromium, replies, session: None, last_id: 0, complaints: Vec::new() };
        let target = tab.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        tab.session =
            Some(tab.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}))["sessionId"].take());
        tab.call("Log.enable", json!({}));
        tab.call("Runtime.enable", json!({}));
        tab.call("Page.navigate", json!({"url": url}));
        tab
    }

    fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.last_id += 1;
        let mut request = json!({"id": self.last_id, "method": method, "params": parameters});
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        write!(self.chromium.stdin.as_ref().unwrap(), "{request}\0").unwrap();
        loop {
            let mut bytes = Vec::new();
            self.replies.read_until(0, &mut bytes).unwrap();
            let mut reply: Value =
                serde_json::from_slice(bytes.strip_suffix(&[0]).expect("Chromium has ended")).unwrap();
            if reply["id"] == self.last_id {
                return reply["result"].take();
            }
            if reply["method"] == "Log.entryAdded" || reply["method"] == "Runtime.exceptionThrown" {
                self.complaints.push(reply["params"].to_string());
            }
        }
    }

    /// Returns the value of a JavaScript expression.
    pub fn evaluate(&mut self, expression: &str) -> Value {
        self.call("Runtime.evaluate", json!({"expression": expression, "returnByValue": true}))["result"]["value"]
            .take()
    }

    /// Waits until the page's visible text has `phrase`, and returns that text.
    #[track_caller]
    pub fn until_it_shows(&mut self, phrase: &str) -> String {
        let began = Instant::now();
        loop {
            let text = self.evaluate("document.readyState === 'complete' ? document.body.innerText : ''");
            let text = text.as_str().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ");
            if text.contains(phrase) {
                return text;
            }
            assert!(began.elapsed() < HANG_TIMEOUT, "waited in vain for {phrase}:\n{text}\n{:?}", self.complaints);
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    #[track_caller]
    pub fn click(&mut self, selector: &str) {
        assert_eq!(
            self.evaluate(&format!("document.querySelector({}).click(), true", json!(selector))),
            true,
            "{selector}"
        );
    }

    pub fn rendered(&mut self) -> Rendered {
        let dom = self.evaluate("document.body.outerHTML").as_str().unwrap().to_owned();
        Rendered { dom, console: self.complaints.clone() }
    }
}

impl Drop for Tab {
    /// Closing the pipe makes Chromium end with all its processes.
    fn drop(&mut self) {
        self.chromium.stdin.take();
        let _ = self.chromium.wait();
    }
}
