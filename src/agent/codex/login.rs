//! The ChatGPT login in Codex's `auth.json`, which is only ever read.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::agent::login::{Login, config_dir, read_login_file};
use crate::domain::{Error, Result};

const MEND: &str = "run `codex login`, and sign in with ChatGPT";

#[derive(Deserialize)]
struct AuthFile {
    auth_mode: Option<String>,
    #[serde(rename = "OPENAI_API_KEY")]
    api_key: Option<String>,
    tokens: Option<Tokens>,
}

#[derive(Deserialize)]
struct Tokens {
    access_token: String,
    id_token: Option<String>,
    account_id: Option<String>,
}

pub fn find() -> Result<Login> {
    let file = config_dir("CODEX_HOME", ".codex").ok_or_else(missing)?.join("auth.json");
    let stored: AuthFile = read_login_file(&file).ok_or_else(missing)?;
    let refuse = |what: &str| Error::usage(format!("{} {what}", file.display())).with_mend(MEND);
    // A ChatGPT login may store a key beside its tokens. Codex uses that key only if the file names no such mode.
    if (stored.api_key.is_some_and(|key| !key.is_empty()) && stored.auth_mode.as_deref() != Some("chatgpt"))
        || stored.tokens.as_ref().is_some_and(|tokens| tokens.access_token.starts_with("sk-"))
    {
        return Err(refuse("holds an API key, and a trial runs on a subscription only"));
    }
    let is_chatgpt = stored.auth_mode.is_none_or(|mode| mode == "chatgpt");
    let tokens = stored.tokens.filter(|_| is_chatgpt).ok_or_else(|| refuse("holds no ChatGPT login"))?;
    let identity = tokens.id_token.as_deref().and_then(claims).unwrap_or_default();
    let claimed = &identity["https://api.openai.com/auth"];
    let claimed_account = || claimed["chatgpt_account_id"].as_str().map(str::to_owned);
    let is_word = |id: &String| (1..=256).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_graphic());
    let account = tokens.account_id.clone().or_else(claimed_account).filter(is_word);
    Login {
        account: Some(account.ok_or_else(|| refuse("names no ChatGPT account"))?),
        is_fedramp: claimed["chatgpt_account_is_fedramp"] == true,
        expires_at: claims(&tokens.access_token)
            .and_then(|claims| Timestamp::from_second(claims["exp"].as_i64()?).ok()),
        token: tokens.access_token.into(),
        source: "codex_login",
        renewable: true,
        mend: MEND,
    }
    .checked()
}

fn missing() -> Error {
    let mut cause = "no ChatGPT login was found in Codex's auth.json".to_owned();
    if let Some(name) = ["OPENAI_API_KEY", "CODEX_API_KEY"].iter().find(|name| std::env::var_os(name).is_some()) {
        cause.push_str(&format!(" ({name} is never used)"));
    }
    Error::usage(cause).with_mend(format!("{MEND}; --script needs no login"))
}

/// Returns the claims of a JWT. The signature is not checked, because the vendor does that.
fn claims(token: &str) -> Option<Value> {
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?.trim_end_matches('=')).ok()?).ok()
}
