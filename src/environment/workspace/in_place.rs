//! A workspace that is the container's own working directory. The CLI's home folder is kept in step with the run directory's `home/`.

use std::fs;
use std::path::Path;

use crate::agent::HomeLayout;
use crate::container::{Container, GuestCommand};
use crate::domain::{Context, PathMap, Result, container_layout};
use crate::runtime::User;
use crate::runtime::archive::{self, Content, Entry};

const MAX_SESSION_FILES: usize = 100;
/// Each of the CLI's folders passes through our memory, so its size is bounded.
const MAX_FOLDER_BYTES: u64 = 256 << 20;

pub struct InPlace {
    pub user: User,
    pub paths: PathMap,
}

impl InPlace {
    /// Replaces the CLI's configuration in the container with what the folder `host` holds.
    pub async fn send_home(&self, container: &Container, home: HomeLayout, host: &Path) -> Result<()> {
        let folder = self.paths.of(container_layout::AGENT_HOME);
        let in_home = |entries| {
            let place = |entry: Entry| Entry { name: format!("{}/{}", &folder[1..], entry.name), ..entry };
            archive::with_folders(entries)
                .into_iter()
                .map(|entry| place(entry).owned_by(self.user.uid, self.user.gid))
                .collect()
        };
        // The engine can replace what the agent has locked, and the empty files that it leaves are easy to remove.
        container.put(in_home(home.configuration.iter().map(|name| Entry::text(name, "")).collect())).await?;
        let paths: Vec<String> = home.configuration.iter().map(|name| format!("{folder}/{name}")).collect();
        // This fails only if the agent has locked its home, and then the CLI's crash is its own.
        if let Err(error) = container.prepare(self.user, GuestCommand::Remove(&paths), &[]).await {
            tracing::debug!(cause = error.cause(), "cannot clear the CLI's configuration");
        }
        let mut entries = Vec::new();
        for found in walkdir::WalkDir::new(host) {
            let found = found.or_environment(|| format!("cannot read {}", host.display()))?;
            let name = found.path().strip_prefix(host).ok().and_then(Path::to_str);
            if let Some(name) = name.filter(|_| found.file_type().is_file()) {
                entries.push(Entry::new(name, 0o600, Content::File { path: found.path().into(), sha256: None }));
            }
        }
        container.put(in_home(entries)).await
    }

    /// Stores the CLI's session files in `host`. Without them the next start only begins a new conversation, so a
    /// failure is not an error.
    pub async fn fetch_home(&self, container: &Container, home: HomeLayout, host: &Path) {
        let folder = self.paths.of(container_layout::AGENT_HOME);
        for name in home.configuration {
            let entries = container.get(&format!("{folder}/{name}"), MAX_FOLDER_BYTES).await.unwrap_or_else(|error| {
                tracing::debug!(name, cause = error.cause(), "cannot copy the CLI's session files");
                Vec::new()
            });
            let sessions = entries.iter().filter_map(|entry| {
                let name = entry.name.strip_prefix(&folder[1..])?.trim_start_matches('/');
                let Content::Bytes(bytes) = &entry.content else { return None };
                (home.is_session_file)(name).then(|| (host.join(name), bytes))
            });
            for (path, bytes) in sessions.take(MAX_SESSION_FILES) {
                if let Err(error) =
                    path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, bytes))
                {
                    tracing::debug!(%error, path = %path.display(), "cannot store a session file");
                }
            }
        }
    }
}
