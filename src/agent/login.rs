//! A subscription's access token, and having the vendor's own CLI renew it. The refresh token is never ours to touch.

use std::ffi::OsStr;
use std::fs::File;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Child;

use super::Cli;
use crate::domain::{Context, Error, Result};
use crate::runtime::cache_dir;

const RENEWAL_LIMIT: Duration = Duration::from_secs(90);

#[derive(Clone)]
pub struct Login {
    pub token: SecretString,
    /// Which account to bill, for a vendor whose tokens may have several.
    pub account: Option<String>,
    /// Where it came from, as the summary's `auth_source` says it.
    pub source: &'static str,
    pub expires_at: Option<Timestamp>,
    /// It is the host CLI's own, which that CLI can renew.
    pub renewable: bool,
    /// What to do when the vendor refuses it.
    pub mend: &'static str,
}

impl Login {
    /// For a scripted model. It is random, so that only the CLI can play the script.
    pub fn made_up() -> Self {
        let token = format!("scripted-{}", hex::encode(rand::random::<[u8; 16]>())).into();
        Self {
            token,
            account: None,
            source: "script",
            expires_at: None,
            renewable: false,
            mend: "the script refused it; edit the script",
        }
    }

    /// Refuses what cannot be sent as a header, without showing it.
    pub(super) fn checked(self) -> Result<Self> {
        let token = self.token.expose_secret();
        if token.is_empty() || token.len() > 16 << 10 || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            let cause = format!("the token of {} is not one word of plain characters", self.source);
            return Err(Error::usage(cause).with_mend(self.mend));
        }
        Ok(self)
    }

    pub fn has_expired(&self) -> bool {
        self.expires_at.is_some_and(|end| end <= Timestamp::now())
    }

    /// A login with another token than this one. `fetched` is our copy of the CLI, for a host that has none.
    pub async fn renewed(&self, cli: &dyn Cli, fetched: &Path) -> Result<Self> {
        let _turn = take_turn(cli).await?;
        let newer = || {
            let is_newer = |login: &Self| login.token.expose_secret() != self.token.expose_secret();
            cli.find_login().ok().filter(|login| is_newer(login) && !login.has_expired())
        };
        // Another trial may have renewed it while we waited.
        if let Some(login) = newer() {
            return Ok(login);
        }
        let installed = cli.origin().command();
        if run_renewal(cli, installed.as_ref()).await.is_err() {
            run_renewal(cli, fetched.as_os_str())
                .await
                .or_environment(|| format!("cannot run {}", fetched.display()))?;
        }
        newer().ok_or_else(|| Error::usage(format!("{} did not renew its login", cli.name())).with_mend(self.mend))
    }
}

/// A refresh token works once, so two renewals at a time would log the user out.
async fn take_turn(cli: &dyn Cli) -> Result<File> {
    let path = cache_dir()?.join(format!("{}-login.lock", cli.name()));
    let lock = || {
        path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        File::create(&path)
    };
    let file = lock().or_environment(|| format!("cannot create {}", path.display()))?;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(std::fs::TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(50)).await,
            Err(error) => return Err(error).or_environment(|| format!("cannot lock {}", path.display())),
        }
    }
}

/// Its exit code says nothing, so only a failure to start is an error.
async fn run_renewal(cli: &dyn Cli, program: &OsStr) -> std::io::Result<()> {
    let mut command = tokio::process::Command::new(program);
    // Away from any project's settings, and out of reach of a Ctrl-C that could cut the renewal in two.
    command.args(cli.renewal_arguments()).current_dir("/").process_group(0);
    let pipe = || cli.renewal_request().map_or_else(Stdio::null, |_| Stdio::piped());
    command.stdin(pipe()).stdout(pipe()).stderr(Stdio::null());
    let is_credential = |name: &str| {
        cli.variable_prefixes().iter().any(|prefix| name.starts_with(prefix))
            && ["KEY", "TOKEN", "_USE_"].iter().any(|part| name.contains(part))
            && !name.contains("_URL")
    };
    for (name, _) in std::env::vars_os().filter(|(name, _)| is_credential(&name.to_string_lossy())) {
        command.env_remove(name);
    }
    let mut child = command.spawn()?;
    let renewal = async {
        ask(&mut child, cli.renewal_request().unwrap_or_default()).await;
        child.wait().await
    };
    if tokio::time::timeout(RENEWAL_LIMIT, renewal).await.is_err() {
        child.kill().await?;
    }
    Ok(())
}

/// The CLI ends when its input does, so that stays open until the answer has come.
async fn ask(child: &mut Child, request: &str) -> Option<()> {
    let (mut input, mut lines) = (child.stdin.take()?, BufReader::new(child.stdout.take()?).lines());
    input.write_all(request.as_bytes()).await.ok()?;
    loop {
        let line = lines.next_line().await.ok()??;
        if serde_json::from_str::<serde_json::Value>(&line).is_ok_and(|answer| answer["id"] == "renewal") {
            return Some(());
        }
    }
}
