//! Keeps a copy of the team's folder in a member's container, where it cannot be mounted.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use walkdir::WalkDir;

use super::session::Place;
use super::upload::send_tree;
use crate::container::GuestCommand;
use crate::domain::container_layout::{GUEST_UID, TEAM};
use crate::domain::wire::Kind;
use crate::domain::{Error, Result};
use crate::record::name;
use crate::runtime::User;
use crate::runtime::archive::{Content, Entry};

/// The guest's user owns this folder, so that it can replace the copy in it and the agent cannot.
const HOLDER: &str = "/var/lib/sandbox/team";
const POLL: Duration = Duration::from_millis(250);

pub fn files() -> [Entry; 2] {
    let holder = Entry::new(HOLDER, 0o755, Content::Folder).owned_by(GUEST_UID, GUEST_UID);
    [holder, Entry::new(TEAM, 0o777, Content::Link(format!("{HOLDER}/{}", name::TEAM)))]
}

pub struct TeamCopy {
    folder: PathBuf,
    /// The inode and the time of each of its entries, when it was last sent.
    sent: Vec<(u64, i64, i64)>,
}

impl TeamCopy {
    pub fn of(team_dir: PathBuf) -> Self {
        Self { folder: team_dir.join(name::TEAM), sent: Vec::new() }
    }

    /// Replaces the copy if the folder has changed. One that changes while it is read is sent again the next time.
    pub async fn refresh(&mut self, place: &Place) {
        // Each entry of its folders is replaced whole, so nothing deeper need be looked at.
        let entries = WalkDir::new(&self.folder).max_depth(2).into_iter().flatten().flat_map(|entry| entry.metadata());
        let stamp: Vec<_> = entries.map(|found| (found.ino(), found.ctime(), found.ctime_nsec())).collect();
        if stamp != self.sent {
            match self.send(place).await {
                Ok(()) => self.sent = stamp,
                Err(error) => tracing::debug!(cause = error.cause(), "cannot copy the team's folder"),
            }
        }
    }

    pub async fn follow(mut self, place: Place) {
        while !place.container.has_ended() {
            tokio::time::sleep(POLL).await;
            self.refresh(&place).await;
        }
    }

    async fn send(&self, place: &Place) -> Result<()> {
        let path = format!("{HOLDER}/{}", name::TEAM);
        let mut exchange = place.start(User::of(GUEST_UID), GuestCommand::Write(&path)).await?;
        send_tree(&mut exchange, &self.folder, Path::new("")).await?;
        exchange.send(Kind::Finish, 0).await?;
        let is_written = exchange.close().await.exit_code().await == Some(0);
        is_written.then_some(()).ok_or_else(|| Error::environment("the guest could not write it"))
    }
}
