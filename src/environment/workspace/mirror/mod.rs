//! A workspace that lies in volumes on the engine. The run directory holds a copy, which is all that the host reads.

mod copy;
mod session;
mod team;
mod upload;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Mutex, mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

pub use self::copy::Copy;
pub use self::session::Place;
use self::session::Session;
use self::team::TeamCopy;
use crate::agent::HomeLayout;
use crate::container::ContainerRequest;
use crate::domain::container_layout::{AGENT_HOME, WORKSPACE};
use crate::domain::{Context, Result};
use crate::runtime::archive::{Content, Entry};
use crate::runtime::{Mount, MountSource, User};

const ROOTS: [&str; 2] = [WORKSPACE, AGENT_HOME];
/// The guest looks this often even if no event tells of a change.
const POLL: Duration = Duration::from_secs(1);
/// What no version holds is fetched this often, and for at most a fifth of the time.
const BATCH_INTERVAL: Duration = Duration::from_secs(1);
const PAUSE_PER_BATCH: u32 = 4;
/// The agent can kill the guest's process, which then starts again after this long.
const RESTART_PAUSE: Duration = Duration::from_millis(500);
/// The agent's processes are not killed before the guest has said that there are none, but this is the most they gain.
const LAST_ANSWER_LIMIT: Duration = Duration::from_secs(1);
/// Files that are still changing after this many tries are taken as they are, as they would be from a mount.
const TRIES: u32 = 3;

/// Asks for the copy to be brought up to date.
enum Request {
    /// It is answered once the copy holds the present version.
    Version(oneshot::Sender<()>),
    /// It is answered if no process of the agent's is left. All the rest is then fetched, and the session ends.
    Last(oneshot::Sender<()>),
}

pub struct Mirror {
    copy: Arc<Mutex<Copy>>,
    team_dir: Option<PathBuf>,
    /// The container that has been given the copy.
    place: Option<Place>,
    /// The task that follows the workspace while the agent runs, and takes requests.
    following: Option<(mpsc::UnboundedSender<Request>, AbortOnDropHandle<()>)>,
    team_task: Option<AbortOnDropHandle<()>>,
    /// Whether the agent has run since the copy last held all.
    is_behind: bool,
}

impl Mirror {
    pub fn new(copy: Copy, team_dir: Option<PathBuf>) -> Self {
        let copy = Arc::new(Mutex::new(copy));
        Self { copy, team_dir, place: None, following: None, team_task: None, is_behind: false }
    }

    /// Adds the volumes to the request for the agent's container.
    pub fn add_to(&self, request: &mut ContainerRequest, agent: User) {
        for root in ROOTS {
            request.mounts.push(Mount { source: MountSource::Scratch, target: root.into(), read_only: false });
            request.files.push(Entry::new(root, 0o700, Content::Folder).owned_by(agent.uid, agent.gid));
        }
        request.files.extend(self.team_dir.iter().flat_map(|_| team::files()));
    }

    /// Sends the copy to a new container, or else the names in the workspace that the host has `written` and the CLI's
    /// configuration. Then it follows the workspace.
    pub async fn hand_over(&mut self, place: Place, written: Vec<String>, home: Option<HomeLayout>) -> Result<()> {
        (self.following, self.team_task) = (None, None);
        let mut copy = self.copy.lock().await;
        copy.is_session_file = home.map_or(|_| false, |home| home.is_session_file);
        let paths = if self.place.as_ref().is_some_and(|old| Arc::ptr_eq(&old.container, &place.container)) {
            let configuration =
                home.iter().flat_map(|home| home.configuration).map(|it| Path::new(AGENT_HOME).join(it));
            written.iter().map(|name| Path::new(WORKSPACE).join(name)).chain(configuration).collect()
        } else {
            copy.forget();
            top_entries(&copy)?
        };
        let mut team = self.team_dir.clone().map(TeamCopy::of);
        let send = async {
            let mut session = Session::start(&place).await?;
            for path in paths {
                session.replace(&path, &copy.replica).await?;
            }
            session.ask_for_listing(Duration::ZERO).await?;
            session.listing().await.map(|listing| (session, listing))
        };
        let send_team = futures::future::OptionFuture::from(team.as_mut().map(|team| team.refresh(&place)));
        let sent = tokio::join!(send, send_team).0;
        let (session, listing) =
            sent.map_err(|error| error.about("cannot copy the workspace to the engine").resumable())?;
        copy.adopt(listing);

        let (requests, receiver) = mpsc::unbounded_channel();
        let follow = follow(self.copy.clone(), place.clone(), session, receiver);
        self.following = Some((requests, AbortOnDropHandle::new(tokio::spawn(follow.in_current_span()))));
        self.team_task =
            team.map(|it| AbortOnDropHandle::new(tokio::spawn(it.follow(place.clone()).in_current_span())));
        (self.place, self.is_behind) = (Some(place), true);
        Ok(())
    }

    /// Returns a future that says whether the copy has come to hold the present version, if it may be behind.
    pub fn catch_up(&self) -> Option<impl Future<Output = bool> + Send + use<>> {
        let (reply, answer) = oneshot::channel();
        self.following.as_ref()?.0.send(Request::Version(reply)).ok()?;
        Some(async { answer.await.is_ok() })
    }

    /// Stops following, before the agent's processes are killed. If there are none, it first fetches all that is left.
    pub async fn stop_following(&mut self) {
        self.team_task = None;
        let Some((requests, task)) = self.following.take() else { return };
        let (reply, answer) = oneshot::channel();
        if requests.send(Request::Last(reply)).is_ok()
            && matches!(tokio::time::timeout(LAST_ANSWER_LIMIT, answer).await, Ok(Ok(())))
        {
            drop(requests);
            self.is_behind = task.await.is_err() || !self.copy.lock().await.is_whole;
        }
    }

    /// Fetches all that the agent has left, if its container `is_there`. No process of the agent's may be running.
    pub async fn take_back(&mut self, is_there: bool) -> Result<()> {
        (self.following, self.team_task) = (None, None);
        let (mut copy, is_behind) = (self.copy.lock().await, std::mem::take(&mut self.is_behind));
        copy.replica.end();
        let Some(place) = self.place.as_ref().filter(|_| is_behind && is_there) else { return Ok(()) };
        let fetch = async {
            let mut session = Session::start(place).await?;
            session.ask_for_listing(Duration::ZERO).await?;
            copy.apply(session.listing().await?)?;
            copy.fetch_rest(&mut session).await?;
            session.close().await;
            Ok(())
        };
        fetch.await.map_err(|error: crate::domain::Error| error.about("cannot copy the workspace back").resumable())
    }
}

/// Returns the container's path for each entry directly in the copy's two folders.
fn top_entries(copy: &Copy) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for root in ROOTS.map(Path::new) {
        let Some((folder, _)) = copy.replica.locate(root) else { continue };
        let cannot = || format!("cannot read {}", folder.display());
        for entry in folder.read_dir().or_environment(cannot)? {
            paths.push(root.join(entry.or_environment(cannot)?.file_name()));
        }
    }
    Ok(paths)
}

/// Keeps the copy up to date until the last request, and starts the guest's process again whenever it has gone.
async fn follow(copy: Arc<Mutex<Copy>>, place: Place, first: Session, mut requests: mpsc::UnboundedReceiver<Request>) {
    let (mut copy, mut session, mut waiting) = (copy.lock().await, Ok(first), Vec::new());
    copy.is_whole = false;
    let mut failures = 0;
    loop {
        let served = match session {
            Ok(session) => serve(&mut copy, session, &mut requests, &mut waiting).await,
            Err(error) => Err(error),
        };
        let Err(error) = served else { return };
        tracing::debug!(cause = error.cause(), "the copy of the workspace has fallen behind");
        if requests.is_closed() || place.container.has_ended() {
            return;
        }
        failures = if waiting.is_empty() { 0 } else { failures + 1 };
        waiting.retain(|_| failures < TRIES);
        if waiting.is_empty() {
            waiting.extend(tokio::time::timeout(RESTART_PAUSE, requests.recv()).await.ok().flatten());
        }
        session = Session::start(&place).await;
    }
}

async fn serve(
    copy: &mut Copy,
    mut session: Session,
    requests: &mut mpsc::UnboundedReceiver<Request>,
    waiting: &mut Vec<Request>,
) -> Result<()> {
    let mut next_batch = Instant::now() + BATCH_INTERVAL;
    loop {
        // Only a listing with no patience is whole, as a session's first must be.
        let mut is_behind = session.is_new() || !waiting.is_empty();
        if !is_behind {
            session.ask_for_listing(POLL).await?;
            tokio::select! {
                listing = session.listing() => copy.apply(listing?)?,
                Some(request) = requests.recv() => {
                    waiting.push(request);
                    is_behind = true;
                }
            }
        }
        if is_behind {
            waiting.extend(std::iter::from_fn(|| requests.try_recv().ok()));
            let was_alone = list_all(copy, &mut session).await?;
            if let Some(last) = waiting.iter().position(|request| matches!(request, Request::Last(_))) {
                if let Request::Last(reply) = waiting.remove(last)
                    && was_alone
                    && reply.send(()).is_ok()
                {
                    copy.fetch_rest(&mut session).await?;
                    answer(waiting);
                    session.close().await;
                    copy.is_whole = true;
                }
                return Ok(());
            }
            for tries in 1.. {
                if copy.fetch_version(&mut session, tries < TRIES).await? {
                    break;
                }
                list_all(copy, &mut session).await?;
            }
            answer(waiting);
        } else if !copy.fetch_version(&mut session, true).await? {
            continue;
        }
        if Instant::now() >= next_batch {
            let began = Instant::now();
            copy.fetch_batch(&mut session, false).await?;
            next_batch = Instant::now() + BATCH_INTERVAL.max(began.elapsed() * PAUSE_PER_BATCH);
        }
    }
}

/// Takes all changes up to now, and returns whether no process of the agent's was running.
async fn list_all(copy: &mut Copy, session: &mut Session) -> Result<bool> {
    session.ask_for_listing(Duration::ZERO).await?;
    loop {
        let listing = session.listing().await?;
        let was_alone = listing.was_alone;
        copy.apply(listing)?;
        if !session.awaits_listing() {
            return Ok(was_alone);
        }
    }
}

fn answer(waiting: &mut Vec<Request>) {
    for request in waiting.drain(..) {
        if let Request::Version(reply) = request {
            // An agent that has stopped waiting needs no answer.
            let _ = reply.send(());
        }
    }
}
