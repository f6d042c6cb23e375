//! The host's side of the conversation with the guest's mirror. The guest runs as the agent, so every size is bounded.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::RwLock;

use super::upload::send_tree;
use crate::container::{Container, GuestCommand};
use crate::domain::listing::{self, Listed};
use crate::domain::wire::Kind;
use crate::domain::{Error, Result};
use crate::record::Replica;
use crate::runtime::{Exchange, User};

/// A listing passes through our memory, so its size is bounded.
const MAX_LISTING_BYTES: usize = 256 << 20;

/// The container that holds the workspace.
#[derive(Clone)]
pub struct Place {
    pub container: Arc<Container>,
    pub agent: User,
    pub pause_lock: Arc<RwLock<()>>,
}

impl Place {
    pub async fn start(&self, user: User, command: GuestCommand<'_>) -> Result<Exchange> {
        // Starting a process while the container is being paused can deadlock the engine.
        let _unpaused = self.pause_lock.read().await;
        self.container.spawn(user, command).await.map(Exchange::new)
    }
}

/// What has changed since the session's last listing. `None` stands for an entry that is gone.
#[derive(Default)]
pub struct Listing {
    pub changes: BTreeMap<PathBuf, Option<Listed>>,
    /// Whether it is the session's first, which holds all that there is.
    pub is_first: bool,
    /// Whether entries were left out for passing a limit.
    pub is_partial: bool,
    /// Whether no process of the agent's was running, so that nothing can change any more.
    pub was_alone: bool,
    bytes: usize,
}

pub struct Session {
    exchange: Exchange,
    /// The listing that is arriving.
    arriving: Listing,
    /// How many listings have been asked for and have not arrived.
    awaited: u32,
}

impl Session {
    pub async fn start(place: &Place) -> Result<Self> {
        let exchange = place.start(place.agent, GuestCommand::Mirror).await?;
        Ok(Self { exchange, arriving: Listing { is_first: true, ..Listing::default() }, awaited: 0 })
    }

    /// Whether its first listing is still to come.
    pub fn is_new(&self) -> bool {
        self.arriving.is_first
    }

    pub fn awaits_listing(&self) -> bool {
        self.awaited > 0
    }

    /// Makes `path` in the container what it is in `replica`.
    pub async fn replace(&mut self, path: &Path, replica: &Replica) -> Result<()> {
        self.exchange.add(Kind::Remove, 0, path.as_os_str().as_encoded_bytes()).await?;
        let Some((folder, below)) = replica.locate(path) else { return Ok(()) };
        let leads_through_link = below.ancestors().skip(1).any(|above| folder.join(above).is_symlink());
        if leads_through_link { Ok(()) } else { send_tree(&mut self.exchange, &folder.join(below), path).await }
    }

    /// Asks for a listing once something has changed, or `patience` has passed. A later request ends that wait.
    pub async fn ask_for_listing(&mut self, patience: Duration) -> Result<()> {
        self.awaited += 1;
        self.exchange.send(Kind::List, patience.as_millis() as u32).await
    }

    /// Returns the next listing. Dropping the future loses nothing.
    pub async fn listing(&mut self) -> Result<Listing> {
        loop {
            let frame = self.exchange.receive().await?;
            self.arriving.bytes += frame.payload.len() + size_of::<Listed>();
            let (path, listed) = match frame.kind {
                Kind::Entry => Listed::decode(&frame).map(|(path, listed)| (path, Some(listed))).ok_or_else(garbled)?,
                Kind::Remove => (frame.path().to_owned(), None),
                Kind::Finish => {
                    self.arriving.is_partial |= frame.number & listing::IS_PARTIAL != 0;
                    self.arriving.was_alone = frame.number & listing::WAS_ALONE != 0;
                    self.awaited = self.awaited.saturating_sub(1);
                    return Ok(std::mem::take(&mut self.arriving));
                }
                _ => return Err(garbled()),
            };
            match self.arriving.bytes <= MAX_LISTING_BYTES {
                true => drop(self.arriving.changes.insert(path, listed)),
                false => self.arriving.is_partial = true,
            }
        }
    }

    /// Stages `files` under their indices, and returns the guest's word on each.
    pub async fn fetch(&mut self, files: &[(PathBuf, Listed)], replica: &Replica) -> Result<Vec<u32>> {
        for (path, _) in files {
            self.exchange.add(Kind::Fetch, 0, path.as_os_str().as_encoded_bytes()).await?;
        }
        self.exchange.send(Kind::Finish, 0).await?;
        let (mut outcomes, failed) = (Vec::new(), |error| replica.failed(&error));
        for (index, (_, listed)) in files.iter().enumerate() {
            let (mut file, mut left) = (replica.stage(index).map_err(failed)?, listed.size);
            let outcome = loop {
                let frame = self.exchange.receive().await?;
                match (frame.kind, left.checked_sub(frame.payload.len() as u64)) {
                    (Kind::Data, Some(rest)) => left = file.write_all(&frame.payload).map(|()| rest).map_err(failed)?,
                    (Kind::Exit, _) => break frame.number,
                    _ => return Err(garbled()),
                }
            };
            replica.finish(&file, listed).map_err(failed)?;
            outcomes.push(outcome);
        }
        Ok(outcomes)
    }

    /// Waits until the guest's process has ended.
    pub async fn close(self) {
        self.exchange.close().await;
    }
}

fn garbled() -> Error {
    Error::environment("the workspace's stream is garbled")
}
