//! A subscription's access token, and its renewal by the vendor's own CLI. We never use the refresh token.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Child;
use tracing::debug;

use super::fetch::CliSource;
use super::{Cli, CliOrigin};
use crate::domain::{Context, Error, ProgressSink, Result, cache_dir};

const RENEWAL_TIMEOUT: Duration = Duration::from_secs(90);

/// The credential with which a CLI calls its vendor.
#[derive(Clone)]
pub struct Login {
    pub token: SecretString,
    /// The account to bill, for a vendor whose tokens may have several.
    pub account: Option<String>,
    /// Whether the account is one that the vendor must serve under FedRAMP.
    pub is_fedramp: bool,
    /// Where the login came from, as the summary's `auth_source` spells it.
    pub source: &'static str,
    pub expires_at: Option<Timestamp>,
    /// Whether this is the login of the CLI on the host, which that CLI can renew.
    pub renewable: bool,
    /// What the user should do if the vendor refuses the login.
    pub mend: &'static str,
}

impl Login {
    /// Makes a login for a scripted model. Its token is random, so that only the CLI can play the script.
    pub fn scripted() -> Self {
        let token = format!("scripted-{}", hex::encode(rand::random::<[u8; 16]>())).into();
        Self {
            token,
            account: None,
            is_fedramp: false,
            source: "script",
            expires_at: None,
            renewable: false,
            mend: "the script refused it; edit the script",
        }
    }

    /// Refuses a token that cannot be sent in a header, without showing it.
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

    /// Has the CLI renew the login, and returns one with a new token. `in_use` is the trial's copy of the CLI.
    #[tracing::instrument(name = "renew_login", skip_all, fields(cli = cli.name()))]
    pub async fn renewed(&self, cli: &dyn Cli, in_use: &Path, progress: &ProgressSink) -> Result<Self> {
        let _lock = lock_renewal(cli).await?;
        let newer = || {
            let is_newer = |login: &Self| login.token.expose_secret() != self.token.expose_secret();
            cli.find_login().ok().filter(|login| is_newer(login) && !login.has_expired())
        };
        // Another trial may have renewed it while we waited.
        if let Some(login) = newer() {
            debug!("the login has already been renewed");
            return Ok(login);
        }
        let program = current_program(cli.origin(), in_use, progress).await?;
        run_renewal(cli, &program).await.or_environment(|| format!("cannot run {}", program.display()))?;
        newer().ok_or_else(|| Error::usage(format!("{} did not renew its login", cli.name())).with_mend(self.mend))
    }
}

/// Returns the folder that `variable` names, or else `default` within the user's home folder.
pub(super) fn config_dir(variable: &str, default: &str) -> Option<PathBuf> {
    let folder = std::env::var_os(variable).filter(|folder| !folder.is_empty()).map(PathBuf::from);
    folder.or_else(|| Some(std::env::home_dir()?.join(default)))
}

/// Returns the token in an environment variable, unless that is unset or blank.
pub(super) fn token_in(variable: &str) -> Option<String> {
    Some(std::env::var_os(variable)?.to_string_lossy().trim().to_owned()).filter(|token| !token.is_empty())
}

/// Reads a CLI's login file. The parser's message could quote the token, so it is neither returned nor logged.
pub(super) fn read_login_file<T: DeserializeOwned>(path: &Path) -> Option<T> {
    let bytes = std::fs::read(path).inspect_err(|error| debug!(%error, "cannot read {}", path.display())).ok()?;
    serde_json::from_slice(&bytes).inspect_err(|_| debug!("{} holds no login in a known format", path.display())).ok()
}

/// Waits for the lock that allows one renewal at a time. A refresh token works once, so two renewals at once would log
/// the user out.
async fn lock_renewal(cli: &dyn Cli) -> Result<File> {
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

/// Returns a copy of the CLI that is no older than the pinned one: the host's, the trial's, or else a fetched one. An
/// older copy may spend the refresh token and exit without saving the new one, which logs the user out.
async fn current_program(origin: CliOrigin, in_use: &Path, progress: &ProgressSink) -> Result<PathBuf> {
    if let CliOrigin::Fetched(distribution) = origin {
        for program in [Path::new(origin.command()), in_use] {
            let mut command = tokio::process::Command::new(program);
            command.arg("--version").current_dir("/").stdin(Stdio::null()).kill_on_drop(true);
            if let Ok(Ok(output)) = tokio::time::timeout(RENEWAL_TIMEOUT, command.output()).await
                && distribution.is_current(&String::from_utf8_lossy(&output.stdout))
            {
                return Ok(program.to_owned());
            }
            debug!("{} is missing, or too old to renew the login", program.display());
        }
    }
    let pinned = origin.obtain(&CliSource::Pinned, progress).await?;
    Ok(pinned.files.into_iter().next().map(|(_, path)| path).unwrap_or_default())
}

/// Runs the CLI's renewal command. Its exit code does not tell whether it renewed, so only a failure to run is an
/// error.
async fn run_renewal(cli: &dyn Cli, program: &Path) -> std::io::Result<()> {
    let mut command = tokio::process::Command::new(program);
    // It runs away from any project's settings, and in its own process group, so that Ctrl-C cannot interrupt it
    // halfway.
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
        send_request(&mut child, cli.renewal_request().unwrap_or_default()).await;
        child.wait().await
    };
    if tokio::time::timeout(RENEWAL_TIMEOUT, renewal).await.is_err() {
        tracing::warn!("the CLI did not finish renewing its login in time, and is killed");
        child.kill().await?;
    }
    Ok(())
}

/// Sends the renewal request and waits for its answer. The CLI exits when its input closes, so that stays open until
/// then.
async fn send_request(child: &mut Child, request: &str) -> Option<()> {
    let (mut input, mut lines) = (child.stdin.take()?, BufReader::new(child.stdout.take()?).lines());
    input.write_all(request.as_bytes()).await.ok()?;
    loop {
        let line = lines.next_line().await.ok()??;
        if serde_json::from_str::<serde_json::Value>(&line).is_ok_and(|answer| answer["id"] == "renewal") {
            return Some(());
        }
    }
}
