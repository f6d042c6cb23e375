//! How Claude Code is fetched, logged in and started.

mod stream;

use std::time::Duration;

use jiff::Timestamp;
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::json;

use super::fetch::{Arch, Distribution, NpmPackage, PypiPackage, WheelVersions};
use super::login::{config_dir, read_login_file, token_in};
use super::{Capabilities, Cli, CliOrigin, HomeLayout, Launch, Login, Route, StreamEvent, choice, mcp_entries};
use crate::container::Program;
use crate::domain::{Error, Result, container_layout, text};
use crate::protocol::Anthropic;

pub(super) const DISTRIBUTION: Distribution = Distribution {
    name: "claude-code",
    pinned_version: "2.1.358",
    needs_bash: true,
    files: &["claude"],
    optional_files: &[],
    npm: |version, arch| NpmPackage {
        spec: format!("@anthropic-ai/claude-code-linux-{}@{version}", arch.npm_name()),
        paths: vec!["package/claude".to_owned()],
    },
    pypi: PypiPackage {
        name: "claude-agent-sdk",
        platform: "manylinux_2_17",
        paths: &["claude_agent_sdk/_bundled/claude"],
        versions: WheelVersions::Own { pinned: "0.2.205", cli_version_file: "claude_agent_sdk/_cli_version.py" },
    },
    sha256: &[(Arch::X86_64, "b4867406bbf4053e627d466a46dde08b509962e4f0cd240deefc08ed440617d5")],
};

const TOKEN_VARIABLE: &str = "CLAUDE_CODE_OAUTH_TOKEN";
const EFFORTS: [&str; 5] = ["low", "medium", "high", "xhigh", "max"];
const ALIASES: [&str; 5] = ["sonnet", "opus", "haiku", "fable", "mythos"];
/// The tools that the agent gets. None of them reaches the web or waits for a person.
const TOOLS: &str = "Bash,Read,Edit,Write,Glob,Grep";
/// The environment variables that are set to 1.
const SWITCHES: [&str; 9] = [
    // Without this, Claude Code refuses to skip permissions as root.
    "IS_SANDBOX",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    // A background task would get a fresh allowance of turns.
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY",
    "CLAUDE_CODE_NO_MODEL_FALLBACK",
    "CLAUDE_CODE_DISABLE_REFUSAL_FALLBACK",
    "DISABLE_AUTOUPDATER",
    // These two are off behind a gateway. The first streams a long tool call as it is written, which would otherwise look
    // like silence, and the second marks a compaction.
    "CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING",
    "CLAUDE_CODE_GATEWAY_HINT_HEADERS",
];
/// The switches of the CLI's own timers on a response. They are set to 0, because the gateway times the model out.
const WATCHDOGS: [&str; 3] = ["CLAUDE_ENABLE_STREAM_WATCHDOG", "CLAUDE_ENABLE_BYTE_WATCHDOG", "API_FORCE_IDLE_TIMEOUT"];

pub struct ClaudeCode;

impl Cli for ClaudeCode {
    fn origin(&self) -> CliOrigin {
        CliOrigin::Fetched(&DISTRIBUTION)
    }

    fn route(&self) -> Route {
        Route::Gateway(&Anthropic)
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::BEHIND_GATEWAY
    }

    fn default_model(&self) -> &'static str {
        "claude-sonnet-5-6"
    }

    fn check_choice(&self, model: &str, effort: Option<&str>) -> Result<()> {
        let name = model.strip_suffix("[1m]").unwrap_or(model);
        if !(choice::is_plain(name) && (name.starts_with("claude-") || ALIASES.contains(&name))) {
            let example = text::nearest(name, ALIASES).unwrap_or("sonnet");
            return Err(choice::foreign_model("Claude Code", model).with_mend(format!(
                "give an alias such as {example}, or a full name such as {}",
                self.default_model()
            )));
        }
        choice::check_effort("Claude Code", effort, &EFFORTS)
    }

    fn find_login(&self) -> Result<Login> {
        let login = match token_in(TOKEN_VARIABLE) {
            Some(token) => Login {
                token: token.into(),
                account: None,
                is_fedramp: false,
                source: TOKEN_VARIABLE,
                expires_at: None,
                renewable: false,
                mend: "run `claude setup-token`, and export what it prints as CLAUDE_CODE_OAUTH_TOKEN",
            },
            None => host_login()?,
        };
        if login.token.expose_secret().starts_with("sk-ant-api") {
            let cause = format!("the token of {} is an API key, and a trial runs on a subscription only", login.source);
            return Err(Error::usage(cause).with_mend(login.mend));
        }
        login.checked()
    }

    fn renewal_arguments(&self) -> &'static [&'static str] {
        &["auth", "status"]
    }

    /// Returns a little less than the 300 s after which Claude Code hangs up, should a version ignore [`WATCHDOGS`].
    fn longest_silence(&self) -> Option<Duration> {
        Some(Duration::from_secs(280))
    }

    fn variable_prefixes(&self) -> &'static [&'static str] {
        &["ANTHROPIC_", "CLAUDE", "BUN_"]
    }

    fn home(&self) -> HomeLayout {
        HomeLayout {
            configuration: &[".claude", ".claude.json", ".claude.json.backup"],
            is_session_file: |path| path.starts_with(".claude/projects/") && path.ends_with(".jsonl"),
            session_format: "claude-code-jsonl",
        }
    }

    fn command(&self, launch: &Launch, program: &mut Program) {
        let turns = launch.turns_left.to_string();
        let binary = format!("{}/claude", launch.paths.of(container_layout::CLI_DIR));
        // The CLI's timers overflow past this.
        let tool_timeout = launch.tool_timeout.as_millis().min(i32::MAX as u128);
        let mut servers = mcp_entries(launch.mcp_servers, &[TOKEN_VARIABLE]);
        let bridge = launch.bridge_url.map(|url| json!({"type": "http", "url": url, "timeout": tool_timeout}));
        servers.extend(bridge.map(|bridge| ("sandbox".to_owned(), bridge)));
        let servers = (!servers.is_empty()).then(|| json!({"mcpServers": servers}).to_string());
        let mut argv = vec![&*binary, "-p", "--output-format", "stream-json", "--verbose"];
        argv.extend(["--dangerously-skip-permissions", "--max-turns", &turns, "--model", launch.model]);
        argv.extend([
            "--tools",
            if launch.has_own_tools { TOOLS } else { "" },
            "--setting-sources",
            "",
            "--strict-mcp-config",
            "--disable-slash-commands",
        ]);
        argv.extend(servers.iter().flat_map(|servers| ["--mcp-config", servers]));
        argv.extend(launch.effort.iter().flat_map(|effort| ["--effort", effort]));
        argv.extend(launch.session.iter().flat_map(|session| ["--resume", session]));
        program.argv = argv.into_iter().map(str::to_owned).collect();

        program.set(TOKEN_VARIABLE, launch.token.expose_secret());
        program.set("ANTHROPIC_BASE_URL", format!("http://127.0.0.1:{}", launch.paths.gateway_port));
        for switch in SWITCHES {
            program.set(switch, 1);
        }
        for watchdog in WATCHDOGS {
            program.set(watchdog, 0);
        }
        program.set("API_TIMEOUT_MS", i32::MAX);
        // The bridge's tools are offered at once, not behind a search.
        program.set("ENABLE_TOOL_SEARCH", false);
        // The trial does its own retries, with its clock stopped.
        program.set("CLAUDE_CODE_MAX_RETRIES", 2);
        program.set("BASH_DEFAULT_TIMEOUT_MS", tool_timeout);
        program.set("BASH_MAX_TIMEOUT_MS", tool_timeout.max(3_600_000));
    }

    fn read(&self, line: &[u8]) -> Vec<StreamEvent> {
        stream::read(line)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Credentials {
    claude_ai_oauth: Access,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Access {
    access_token: String,
    /// When the token expires, in milliseconds since the Unix epoch.
    expires_at: Option<i64>,
}

/// Reads the login of the Claude Code on the host.
fn host_login() -> Result<Login> {
    let file = config_dir("CLAUDE_CONFIG_DIR", ".claude").map(|folder| folder.join(".credentials.json"));
    let stored = file.and_then(|file| read_login_file(&file));
    let Some(Credentials { claude_ai_oauth: access }) = stored else {
        let mut cause = "no Claude subscription login was found".to_owned();
        if std::env::var_os("ANTHROPIC_API_KEY").is_some() {
            cause.push_str(" (ANTHROPIC_API_KEY is never used)");
        }
        return Err(Error::usage(cause).with_mend(
            "run `claude auth login`, or export what `claude setup-token` prints as CLAUDE_CODE_OAUTH_TOKEN; \
             --script needs no login",
        ));
    };
    Ok(Login {
        token: access.access_token.into(),
        account: None,
        is_fedramp: false,
        source: "claude_login",
        expires_at: access.expires_at.and_then(|time| Timestamp::from_millisecond(time).ok()),
        renewable: true,
        mend: "start `claude` and send it a message, which renews its login; if that fails, run `claude auth login`",
    })
}
