//! A CLI's home folder lies in the container, since a mount would let root plant files on the host. These keep the
//! run directory's `home/` in step with it.

use std::fs;
use std::path::Path;

use super::artifacts::MAX_BYTES;
use super::room::{HarborContainer, owned};
use crate::agent::Home;
use crate::domain::{Context, Result};
use crate::runtime::Container;
use crate::runtime::archive::{self, Content, Entry};

const MAX_SESSION_FILES: usize = 100;

/// Replaces the CLI's configuration with what the host holds.
pub async fn send(room: &HarborContainer, container: &Container, home: Home, host: &Path) -> Result<()> {
    let account = room.worker();
    let paths: Vec<String> = home.configuration.iter().map(|name| format!("{}/{name}", account.home)).collect();
    let place = |entry: Entry| Entry { name: format!("{}/{}", &account.home[1..], entry.name), ..entry };
    let placed =
        |entries| archive::with_folders(entries).into_iter().map(|entry| owned(place(entry), account.user)).collect();
    // The engine can replace what the agent has locked; the empty files that it leaves are then easily removed.
    container.put(placed(home.configuration.iter().map(|name| Entry::text(name, "")).collect())).await?;
    let words: Vec<&str> = ["remove"].into_iter().chain(paths.iter().map(String::as_str)).collect();
    // This fails only if the agent has locked its home, and then the CLI's crash is its own.
    let _ = super::room::guest(container, account.user, &words).await;
    let mut entries = Vec::new();
    for found in walkdir::WalkDir::new(host) {
        let found = found.or_environment(|| format!("cannot read {}", host.display()))?;
        let name = found.path().strip_prefix(host).ok().and_then(Path::to_str).filter(|_| found.file_type().is_file());
        entries.extend(
            name.map(|name| Entry::new(name, 0o600, Content::File { path: found.path().into(), sha256: None })),
        );
    }
    container.put(placed(entries)).await
}

/// Stores the session files. Without them the next start only begins a new conversation, so nothing here fails.
pub async fn fetch(room: &HarborContainer, container: &Container, home: Home, host: &Path) {
    let folder = &room.worker().home;
    for name in home.configuration {
        let entries = container.get(&format!("{folder}/{name}"), MAX_BYTES).await.unwrap_or_default();
        let sessions = entries.iter().filter_map(|entry| {
            let name = entry.name.strip_prefix(&folder[1..])?.trim_start_matches('/');
            let Content::Bytes(bytes) = &entry.content else { return None };
            (home.is_session_file)(name).then(|| (host.join(name), bytes))
        });
        for (path, bytes) in sessions.take(MAX_SESSION_FILES) {
            let _ = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, bytes));
        }
    }
}
