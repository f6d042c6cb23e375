//! How Cursor's CLI is found, logged in and started. This follows its documentation and its users' reports, and is not
//! tested against the real CLI.

mod stream;

use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::json;

use super::login::{config_dir, read_login_file, token_in};
use super::{
    CLIS, Capabilities, Cli, CliOrigin, DirectRoute, HomeLayout, Installation, Launch, Login, Route, StreamEvent,
    Supplier, choice,
};
use crate::container::Program;
use crate::domain::{Error, FaultKind, Result, container_layout};

const INSTALLATION: Installation =
    Installation { name: "cursor", launcher: "cursor-agent", companions: &["node", "index.js"] };

/// Cursor's hosts and errors. Its protocol is private, so the gateway cannot relay it.
const DIRECT: DirectRoute = DirectRoute {
    hosts: &["*.cursor.sh:443"],
    faults: &[
        ("usage limit", FaultKind::UsageLimit),
        ("authentication required", FaultKind::Login),
        ("unauthenticated", FaultKind::Login),
        ("not logged in", FaultKind::Login),
        ("api key is invalid", FaultKind::Login),
        ("cannot use this model", FaultKind::Model),
        ("[unavailable]", FaultKind::Transient),
        ("[resource_exhausted]", FaultKind::Transient),
        ("connection", FaultKind::Transient),
    ],
};

const KEY_VARIABLE: &str = "CURSOR_API_KEY";
const TOKEN_VARIABLE: &str = "CURSOR_AUTH_TOKEN";
const EFFORTS: [&str; 5] = ["low", "medium", "high", "xhigh", "max"];
/// Marks a model as Cursor's when another CLI has one of the same name.
const OWN_PREFIX: &str = "cursor/";
/// A shell script that writes the settings for which Cursor has no flags, and then starts it.
const CONFIGURE: &str = r#"mkdir -p ~/.cursor && printf %s "$1" > ~/.cursor/cli-config.json &&
printf %s "$2" > ~/.cursor/mcp.json && shift 2 && exec "$@""#;

pub struct Cursor;

impl Cli for Cursor {
    fn origin(&self) -> CliOrigin {
        CliOrigin::Installed(&INSTALLATION)
    }

    fn route(&self) -> Route {
        Route::Direct(&DIRECT)
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            turn_cap: Supplier::Stream,
            tools_off: Supplier::Nobody,
            structured_output: Supplier::Nobody,
            usage: Supplier::Cli,
            resume: Supplier::Cli,
            mcp: Supplier::Cli,
        }
    }

    fn caveat(&self) -> Option<&'static str> {
        Some("not tested against the real CLI")
    }

    fn default_model(&self) -> &'static str {
        "composer-2.5"
    }

    fn check_choice(&self, model: &str, effort: Option<&str>) -> Result<()> {
        let name = model.strip_prefix(OWN_PREFIX).unwrap_or(model);
        if !(choice::is_plain(name)
            && name.len() <= 100
            && name.starts_with(|first: char| first.is_ascii_alphanumeric()))
        {
            return Err(choice::foreign_model("Cursor", model).with_mend(format!(
                "give a plain name such as {}, and an effort with --effort",
                self.default_model()
            )));
        }
        let mut others = CLIS.into_iter().filter(|cli| cli.name() != self.name() && name == model);
        if let Some(other) = others.find(|cli| cli.check_choice(name, None).is_ok()) {
            return Err(Error::in_flag("--model", format!("`{name}` is a model of {}", other.name()))
                .with_mend(format!("if Cursor offers one by that name, write {OWN_PREFIX}{name}")));
        }
        choice::check_effort("Cursor", effort, &EFFORTS)
    }

    fn find_login(&self) -> Result<Login> {
        let (token, source, mend) = match token_in(KEY_VARIABLE) {
            Some(key) => (key, KEY_VARIABLE, "make a new user key, and export it as CURSOR_API_KEY"),
            None => (host_token()?, "cursor_login", "run `cursor-agent login`"),
        };
        Login {
            token: token.into(),
            account: None,
            is_fedramp: false,
            source,
            expires_at: None,
            renewable: false,
            mend,
        }
        .checked()
    }

    fn renewal_arguments(&self) -> &'static [&'static str] {
        &[]
    }

    fn variable_prefixes(&self) -> &'static [&'static str] {
        &["CURSOR_", "AGENT_CLI_", "XDG_CONFIG_HOME"]
    }

    fn home(&self) -> HomeLayout {
        HomeLayout {
            configuration: &[".cursor", ".config/cursor"],
            is_session_file: |path| {
                path.starts_with(".cursor/chats/")
                    || (path.starts_with(".cursor/projects/") && path.contains("/agent-transcripts/"))
            },
            session_format: "cursor-chats",
        }
    }

    fn command(&self, launch: &Launch, program: &mut Program) {
        let launcher = format!("{}/{}", launch.paths.of(container_layout::CLI_DIR), INSTALLATION.launcher);
        let name = launch.model.strip_prefix(OWN_PREFIX).unwrap_or(launch.model);
        let model = launch.effort.map_or_else(|| name.to_owned(), |effort| format!("{name}[effort={effort}]"));
        let settings =
            json!({"version": 1, "editor": {"vimMode": false}, "permissions": {"allow": [], "deny": ["WebFetch(*)"]}});
        let mut servers = super::mcp_entries(launch.mcp_servers, &[KEY_VARIABLE, TOKEN_VARIABLE]);
        servers.extend(launch.bridge_url.map(|url| ("sandbox".to_owned(), json!({"url": url}))));
        let has_servers = !servers.is_empty();
        let (settings, servers) = (settings.to_string(), json!({"mcpServers": servers}).to_string());

        let mut argv = vec!["sh", "-c", CONFIGURE, "sh", &settings, &servers, &launcher];
        argv.extend(["-p", "--force", "--trust", "--output-format", "stream-json", "--model", &model]);
        argv.extend(has_servers.then_some("--approve-mcps"));
        argv.extend(launch.session.iter().flat_map(|session| ["--resume", session]));
        argv.push("--");
        program.argv = argv.into_iter().map(str::to_owned).collect();

        let variable = if launch.login_source == KEY_VARIABLE { KEY_VARIABLE } else { TOKEN_VARIABLE };
        program.set(variable, launch.token.expose_secret());
        // Without this, Node ignores the proxy variables.
        program.set("NODE_USE_ENV_PROXY", 1);
    }

    fn takes_prompt_as_argument(&self) -> bool {
        true
    }

    fn read(&self, line: &[u8]) -> Vec<StreamEvent> {
        stream::read(line)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AuthFile {
    access_token: String,
    refresh_token: Option<String>,
}

/// Reads the access token of the Cursor login on the host.
fn host_token() -> Result<String> {
    let file = config_dir("XDG_CONFIG_HOME", ".config").map(|folder| folder.join("cursor/auth.json"));
    match file.and_then(|file| read_login_file::<AuthFile>(&file)) {
        None => Err(Error::usage("no Cursor login was found")
            .with_mend("run `cursor-agent login`, or export a user key as CURSOR_API_KEY")),
        Some(stored) if stored.refresh_token.as_ref() == Some(&stored.access_token) => Err(Error::usage(
            "the access token of your Cursor login is also its refresh token, which no agent may have",
        )
        .with_mend("export a user key as CURSOR_API_KEY")),
        Some(stored) => Ok(stored.access_token),
    }
}
