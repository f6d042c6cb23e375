//! A stand-in for a vendor's server on loopback, for `--upstream`. It records what it is sent.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::Scene;

pub const TOKEN: &str = "made-up-subscription-token";

#[derive(Debug, Clone)]
pub struct Request {
    /// How many came before it.
    pub number: usize,
    /// The names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Value,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub fn token(&self) -> &str {
        self.header("authorization").and_then(|value| value.strip_prefix("Bearer ")).unwrap_or_default()
    }

    /// Whether its conversation holds these words.
    pub fn mentions(&self, words: &str) -> bool {
        self.body["messages"].to_string().contains(words)
    }
}

pub struct Upstream {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Upstream {
    /// One step for each request. The last repeats.
    pub fn playing(steps: Value) -> Self {
        let steps = steps.as_array().unwrap().clone();
        Self::answering(move |request| steps[request.number.min(steps.len() - 1)].clone())
    }

    /// `answer` may block. It gives a step as a script has them: `text` or `tools`, or `status` with `body` or `events`; and
    /// `headers`. With `"hang_up": true` the connection is closed without a word, and with `"stall": TEXT` a stream is
    /// begun and then only `TEXT` is sent, every second. A `body` that is a string is sent as it is.
    pub fn answering(answer: impl Fn(&Request) -> Value + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let upstream = Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let (requests, answer) = (upstream.requests.clone(), Arc::new(answer));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (requests, answer) = (requests.clone(), answer.clone());
                std::thread::spawn(move || serve(stream, &requests, &*answer));
            }
        });
        upstream
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    /// `sandbox run` against this server, with [`TOKEN`].
    pub fn run(&self, scene: &Scene, flags: &[&str]) -> Command {
        let mut command = scene.run(&[&["--upstream", &self.url], flags].concat());
        command.env("CLAUDE_CODE_OAUTH_TOKEN", TOKEN);
        command
    }
}

fn serve(mut stream: TcpStream, requests: &Mutex<Vec<Request>>, answer: &dyn Fn(&Request) -> Value) -> io::Result<()> {
    let mut request = receive(&stream)?;
    {
        let mut requests = requests.lock().unwrap();
        request.number = requests.len();
        requests.push(request.clone());
    }
    let step = answer(&request);
    if step["hang_up"] == true {
        return Ok(());
    }
    if let Some(filler) = step["stall"].as_str() {
        let whole = events(&step, &request);
        let first = whole.split_inclusive("\n\n").next().unwrap();
        write!(stream, "HTTP/1.1 200 Mock\r\ncontent-type: text/event-stream\r\n\r\n{first}")?;
        for _ in 0..1000 {
            std::thread::sleep(Duration::from_secs(1));
            stream.write_all(filler.as_bytes())?;
        }
        return Ok(());
    }
    let (status, kind, body) = match step["status"].as_u64() {
        Some(200) if step["events"].is_array() => {
            (200, "text/event-stream", stream_of(step["events"].as_array().unwrap()))
        }
        Some(status) if step["body"].is_string() => (status, "text/html", step["body"].as_str().unwrap().to_owned()),
        Some(status) => (status, "application/json", step["body"].to_string()),
        None => (200, "text/event-stream", events(&step, &request)),
    };
    let mut head = format!("HTTP/1.1 {status} Mock\r\nconnection: close\r\ncontent-type: {kind}\r\n");
    for (name, value) in step["headers"].as_object().into_iter().flatten() {
        head += &format!("{name}: {}\r\n", value.to_string().trim_matches('"'));
    }
    stream.write_all(format!("{head}content-length: {}\r\n\r\n{body}", body.len()).as_bytes())
}

fn receive(stream: &TcpStream) -> io::Result<Request> {
    let mut reader = BufReader::new(stream);
    let lines = reader.by_ref().lines().skip(1).map_while(Result::ok);
    let pair = |line: String| line.split_once(':').map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()));
    let mut request = Request { number: 0, headers: lines.map_while(pair).collect(), body: Value::Null };
    let mut body = vec![0; request.header("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body)?;
    request.body = serde_json::from_slice(&body).unwrap_or_default();
    Ok(request)
}

/// Each response has 100 tokens of input and 20 of output, as a script's has.
fn events(step: &Value, request: &Request) -> String {
    let text = step["text"]
        .as_str()
        .map(|text| (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": text})));
    let tools = step["tools"].as_array().into_iter().flatten().enumerate().map(|(index, tool)| {
        let id = format!("toolu_{}_{index}", request.number);
        (
            json!({"type": "tool_use", "id": id, "name": tool["name"], "input": {}}),
            json!({"type": "input_json_delta", "partial_json": tool["input"].to_string()}),
        )
    });
    let mut events = vec![json!({"type": "message_start", "message": {
        "id": format!("msg_{}", request.number), "type": "message", "role": "assistant",
        "model": request.body["model"], "content": [], "usage": {"input_tokens": 100, "output_tokens": 0},
    }})];
    for (index, (block, delta)) in text.into_iter().chain(tools).enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let reason = if step["tools"].is_array() { "tool_use" } else { "end_turn" };
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 20}}));
    events.push(json!({"type": "message_stop"}));
    stream_of(&events)
}

fn stream_of(events: &[Value]) -> String {
    events.iter().map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap())).collect()
}
