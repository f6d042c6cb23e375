//! How Codex is fetched, logged in and started.

mod login;
mod stream;

use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::fetch::{Arch, Distribution, NpmPackage, PypiPackage, WheelVersions};
use super::{Capabilities, Catalogue, Cli, CliOrigin, HomeLayout, Launch, Login, Route, StreamEvent, choice};
use crate::container::Program;
use crate::domain::harbor::McpTransport;
use crate::domain::{Result, container_layout};
use crate::protocol::OpenAi;

/// Where each file lies in Codex's packages.
const PATHS: [&str; 3] = ["bin/codex", "bin/codex-code-mode-host", "codex-path/rg"];
const DISTRIBUTION: Distribution = Distribution {
    name: "codex",
    pinned_version: "0.169.0",
    needs_bash: false,
    files: &["codex", "codex-code-mode-host", "rg"],
    optional_files: &[("rg", "../codex-path/rg")],
    npm: |version, arch| NpmPackage {
        spec: format!("@openai/codex@{version}-linux-{}", arch.npm_name()),
        paths: PATHS.map(|path| format!("package/vendor/{}-unknown-linux-musl/{path}", arch.name())).into(),
    },
    pypi: PypiPackage {
        name: "openai-codex-cli-bin",
        platform: "manylinux_2_17",
        paths: &["codex_cli_bin/bin/codex", "codex_cli_bin/bin/codex-code-mode-host", "codex_cli_bin/codex-path/rg"],
        versions: WheelVersions::SameAsCli,
    },
    sha256: &[(Arch::X86_64, "b452ca20f838a8855a88a41050ee4a694033fff4ea3ecdad5633e6e0e8d13f2b")],
};

const TOKEN_VARIABLE: &str = "CODEX_GATEWAY_TOKEN";
const ACCOUNT_VARIABLE: &str = "CODEX_GATEWAY_ACCOUNT";
const FEDRAMP_VARIABLE: &str = "CODEX_GATEWAY_FEDRAMP";
const EFFORTS: [&str; 6] = ["low", "medium", "high", "xhigh", "max", "ultra"];
const SETTINGS: [&str; 6] = [
    r#"model_provider="gateway""#,
    // A login shell would lose the image's PATH.
    "allow_login_shell=false",
    r#"web_search="disabled""#,
    "analytics.enabled=false",
    "agents.enabled=false",
    "tools.experimental_request_user_input.enabled=false",
];
const DISABLED_FEATURES: [&str; 8] = [
    "apps",
    "plugins",
    "hooks",
    "goals",
    "sleep_tool",
    "image_generation",
    "unbounded_connection_retries",
    // A snapshot would write the token to a file.
    "shell_snapshot",
];

const SLOW_COMMANDS_HINT: &str = "`exec_command` returns after 10 s even if its command still runs. Each poll costs a turn, \
    and a command that is running when you end is killed. So wait within one `exec`: begin it with \
    `// @exec: {\"yield_time_ms\": 3600000}`, and call `tools.write_stdin({session_id, yield_time_ms: 300000})` in a \
    loop for as long as the result has a `session_id`.";
const NO_PATCHES_HINT: &str = "`apply_patch` is refused here, but the tools of `sandbox` may write.";

/// The request that makes Codex renew its login. Unlike its other commands, this also renews a token that was refused
/// before its expiry.
const RENEWAL_REQUEST: &str = r#"{"id":"start","method":"initialize","params":{"clientInfo":{"name":"sandbox","version":"1"}}}
{"method":"initialized"}
{"id":"renewal","method":"account/read","params":{"refreshToken":true}}
"#;

pub struct Codex;

impl Cli for Codex {
    fn origin(&self) -> CliOrigin {
        CliOrigin::Fetched(&DISTRIBUTION)
    }

    fn route(&self) -> Route {
        Route::Gateway(&OpenAi)
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::BEHIND_GATEWAY
    }

    fn default_model(&self) -> &'static str {
        "gpt-6.1-sol"
    }

    fn check_choice(&self, model: &str, effort: Option<&str>) -> Result<()> {
        if !(choice::is_plain(model) && ["gpt-", "codex-"].iter().any(|start| model.starts_with(start))) {
            return Err(choice::foreign_model("Codex", model)
                .with_mend(format!("give a full name such as {}", self.default_model())));
        }
        choice::check_effort("Codex", effort, &EFFORTS)
    }

    fn find_login(&self) -> Result<Login> {
        login::find()
    }

    fn renewal_arguments(&self) -> &'static [&'static str] {
        &["app-server"]
    }

    fn renewal_request(&self) -> Option<&'static str> {
        Some(RENEWAL_REQUEST)
    }

    fn variable_prefixes(&self) -> &'static [&'static str] {
        &["CODEX_", "OPENAI_"]
    }

    fn home(&self) -> HomeLayout {
        HomeLayout {
            configuration: &[".codex"],
            is_session_file: |path| path.starts_with(".codex/sessions/") && path.ends_with(".jsonl"),
            session_format: "codex-rollout-jsonl",
        }
    }

    fn hint(&self, has_own_tools: bool) -> Option<&'static str> {
        Some(if has_own_tools { SLOW_COMMANDS_HINT } else { NO_PATCHES_HINT })
    }

    fn catalogue(&self) -> Option<Catalogue> {
        Some(Catalogue { arguments: &["debug", "models", "--bundled"], without_tools })
    }

    fn command(&self, launch: &Launch, program: &mut Program) {
        let mut settings = Vec::from(SETTINGS.map(str::to_owned));
        settings.push(provider_setting(launch.paths.gateway_port));
        settings.push(format!(r#"shell_environment_policy.exclude=["{TOKEN_VARIABLE}","{ACCOUNT_VARIABLE}"]"#));
        settings.extend(launch.effort.map(|effort| format!(r#"model_reasoning_effort="{effort}""#)));
        let bridge = launch.bridge_url.map(|url| ("sandbox", format!("url=\"{url}\"")));
        let servers = launch.mcp_servers.iter().map(|server| (&*server.name, address_keys(&server.transport)));
        settings
            .extend(servers.chain(bridge).map(|(name, keys)| mcp_setting(name, &keys, launch.tool_timeout.as_secs())));
        settings.extend(launch.catalogue.map(|path| format!(r#"model_catalog_json="{path}""#)));
        let mut disabled = Vec::from(DISABLED_FEATURES);

        let binary = format!("{}/codex", launch.paths.of(container_layout::CLI_DIR));
        let mut argv = vec![&*binary, "exec"];
        argv.extend(launch.session.map(|_| "resume"));
        argv.extend(["--json", "--skip-git-repo-check", "--ignore-user-config", "--ignore-rules", "--strict-config"]);
        argv.extend(["--model", launch.model]);
        if launch.has_own_tools {
            argv.push("--dangerously-bypass-approvals-and-sandbox");
        } else {
            // No switch removes `apply_patch`, but these settings make Codex refuse every patch.
            settings.extend([r#"sandbox_mode="read-only""#, r#"approval_policy="never""#].map(str::to_owned));
            // Reading a project's `AGENTS.md` would need Codex's own sandbox, which cannot start in ours.
            settings.push("project_doc_max_bytes=0".to_owned());
            disabled.extend(["shell_tool", "view_image"]);
        }
        argv.extend(settings.iter().flat_map(|setting| ["-c", setting]));
        argv.extend(disabled.into_iter().flat_map(|feature| ["--disable", feature]));
        argv.push("--");
        argv.extend(launch.session);
        argv.push("-");
        program.argv = argv.into_iter().map(str::to_owned).collect();

        program.set(TOKEN_VARIABLE, launch.token.expose_secret());
        if let Some(account) = launch.account {
            program.set(ACCOUNT_VARIABLE, account);
        }
        if launch.is_fedramp {
            program.set(FEDRAMP_VARIABLE, true);
        }
        // Codex's own prompt tells the model to search with `rg`.
        program.path_suffix = Some(launch.paths.of(container_layout::CLI_DIR));
    }

    fn read(&self, line: &[u8]) -> Vec<StreamEvent> {
        stream::read(line)
    }

    fn supports_sse(&self) -> bool {
        false
    }

    fn marks_responses(&self) -> bool {
        false
    }
}

/// Removes every model's tools from the catalogue that Codex printed.
fn without_tools(printed: &[u8]) -> Option<String> {
    let mut catalogue: Value = serde_json::from_slice(printed).ok()?;
    for model in catalogue.get_mut("models")?.as_array_mut()? {
        let none = [
            ("tool_mode", json!("direct")),
            ("apply_patch_tool_type", Value::Null),
            ("experimental_supported_tools", json!([])),
        ];
        model.as_object_mut()?.extend(none.map(|(key, value)| (key.to_owned(), value)));
    }
    Some(catalogue.to_string())
}

/// Defines the gateway as a provider, since the built-in one speaks only HTTPS. Retries are few and the idle timeout
/// long, because the trial retries and the gateway times the model out.
fn provider_setting(port: u16) -> String {
    format!(
        "model_providers.gateway={{name=\"gateway\",base_url=\"http://127.0.0.1:{port}{}\",wire_api=\"responses\",\
         env_key=\"{TOKEN_VARIABLE}\",\
         env_http_headers={{chatgpt-account-id=\"{ACCOUNT_VARIABLE}\",x-openai-fedramp=\"{FEDRAMP_VARIABLE}\"}},\
         request_max_retries=0,stream_max_retries=2,stream_idle_timeout_ms=86400000}}",
        OpenAi::BASE_PATH
    )
}

/// Returns the keys, in TOML, by which Codex reaches an MCP server. A JSON string or list of strings is valid there.
fn address_keys(transport: &McpTransport) -> String {
    match transport {
        McpTransport::Stdio { command, args } => format!("command={},args={}", json!(command), json!(args)),
        McpTransport::Http { url, headers } | McpTransport::Sse { url, headers } => {
            let headers: Vec<_> =
                headers.iter().map(|(name, value)| format!("{}={}", json!(name), json!(value))).collect();
            format!("url={},http_headers={{{}}}", json!(url), headers.join(","))
        }
    }
}

/// Defines an MCP server. Its tools are offered directly: not behind a search, and not within `exec`,
/// which would yield before a slow one ends.
fn mcp_setting(name: &str, address_keys: &str, timeout_seconds: u64) -> String {
    format!(
        "mcp_servers.{name}={{{address_keys},required=true,startup_timeout_sec=60,tool_timeout_sec={},\
         default_tools_approval_mode=\"approve\",omit_tools_from=[\"deferred\",\"code_mode\"]}}",
        timeout_seconds.min(u32::MAX.into())
    )
}
