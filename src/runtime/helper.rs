//! Runs the helper, a container that takes part in the timing lock of an engine on another machine.
//!
//! This process's work only ever looks at locks of its own. Either the helper holds the other machine's `busy` for that
//! work, or it holds this process's own locks against it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use super::docker_container::{self, DockerContainer};
use super::exchange::Exchange;
use super::exec::Chunk;
use super::file_locks::{self, Alone, BUSY_WAIT_LIMIT};
use super::other_machine::{Helper, Measurement};
use super::{ContainerSpec, Engine, Mount, MountSource, User, processor};
use crate::domain::wire::Kind;
use crate::domain::{Context, Result, container_layout};

const POLL: Duration = Duration::from_millis(250);
const LOCKS: [&str; 2] = ["wanted", "busy"];
const WANTED: u32 = 0;
const BUSY: u32 = 1;

impl Engine {
    /// Returns the name of the processor of the engine's machine. From here on, the timing lock is that machine's.
    pub async fn join_machine(&self) -> Result<Option<String>> {
        Ok(self.helper().await?.map_or_else(|| processor::CPU_MODEL.clone(), |helper| helper.cpu_model.clone()))
    }

    /// Removes the helper now. Otherwise it goes a moment after this process does.
    pub async fn leave_machine(&self) {
        if let Some(helper) = self.other_machine.helper.lock().await.take() {
            docker_container::remove(self, &helper.container).await;
        }
    }

    /// Returns the helper, unless the engine is on our own machine. It starts one if the last has ended.
    pub(super) async fn helper(&self) -> Result<Option<Arc<Helper>>> {
        if self.facts().await?.is_here {
            return Ok(None);
        }
        let mut helper = self.other_machine.helper.lock().await;
        if helper.as_ref().is_none_or(|helper| helper.measurements.is_closed()) {
            *helper = Some(Arc::new(Box::pin(self.start_helper()).await?));
        }
        Ok(helper.clone())
    }

    async fn start_helper(&self) -> Result<Helper> {
        let cannot = || "cannot make the locks for timed tasks";
        let made = tempfile::Builder::new().prefix("sandbox-locks-").tempdir().or_environment(cannot)?;
        let folder = self.other_machine.folder.get_or_init(|| made).path().to_owned();
        let mounts = LOCKS.map(|name| {
            let source = MountSource::OnEngine(file_locks::path(&file_locks::machine_folder(), name));
            Mount { source, target: format!("/{name}"), read_only: true }
        });
        let words: Vec<_> = ["locks".to_owned()].into_iter().chain(mounts.iter().map(|it| it.target.clone())).collect();
        let spec = ContainerSpec { mounts: mounts.into(), ..ContainerSpec::of(&self.guest_image().await?) };
        // The container must not keep alive the engine that holds it.
        let container = DockerContainer::start(&self.without_helper(), spec).await?;
        let user = User::of(container_layout::GUEST_UID);
        let (streams, cpu_info) = tokio::try_join!(container.exec(user, &words, false), cpu_info(&container, user))?;
        let (measurements, requests) = mpsc::unbounded_channel();
        let mut locks = Locks { exchange: Exchange::new(streams), folder };
        // No work may begin during another runner's measurement.
        let held_back = if locks.try_join().await? { None } else { Some(locks.hold_back().await?) };
        let name = container.name().to_owned();
        let task = tokio::spawn(async move {
            if let Err(error) = locks.serve(held_back, requests).await {
                tracing::debug!(cause = error.cause(), "the helper on the engine's machine has ended");
            }
            container.remove().await;
        });
        let cpu_model = processor::model_in(&cpu_info[..]);
        Ok(Helper { container: name, cpu_model, measurements, _task: AbortOnDropHandle::new(task) })
    }
}

async fn cpu_info(container: &DockerContainer, user: User) -> Result<Vec<u8>> {
    let ((_input, mut output), mut text) = (container.exec(user, &["cpu-info".into()], false).await?, Vec::new());
    while let Some(Chunk::Stdout(bytes)) = output.next().await {
        text.extend(bytes);
    }
    Ok(text)
}

struct Locks {
    exchange: Exchange,
    /// The folder of this process's own locks.
    folder: PathBuf,
}

impl Locks {
    async fn serve(
        mut self,
        mut held_back: Option<Alone>,
        mut requests: mpsc::UnboundedReceiver<Measurement>,
    ) -> Result<()> {
        loop {
            while held_back.is_some() && !self.try_join().await? {
                tokio::time::sleep(POLL).await;
            }
            drop(held_back);
            let measurement = loop {
                match tokio::time::timeout(POLL, requests.recv()).await {
                    Ok(None) => return Ok(()),
                    Ok(measurement) => break measurement,
                    Err(_) if self.is_wanted().await? => break None,
                    Err(_) => {}
                }
            };
            let own = self.hold_back().await?;
            self.ask(Kind::Unlock, BUSY).await?;
            if let Some(reply) = measurement {
                self.measure(reply, own.is_exclusive).await?;
            }
            held_back = Some(own);
        }
    }

    /// Holds the other machine's locks for as long as the asker keeps its answer.
    async fn measure(&mut self, reply: Measurement, is_exclusive: bool) -> Result<()> {
        let is_alone =
            self.lock(WANTED, Duration::MAX, &reply).await? && self.lock(BUSY, BUSY_WAIT_LIMIT, &reply).await?;
        let (guard, released) = oneshot::channel();
        // An asker that has stopped waiting drops the guard at once, and nothing is ever sent through it.
        drop(reply.send((is_alone && is_exclusive, guard)));
        let _ = released.await;
        self.ask(Kind::Unlock, BUSY).await?;
        self.ask(Kind::Unlock, WANTED).await.map(drop)
    }

    async fn lock(&mut self, lock: u32, limit: Duration, asker: &Measurement) -> Result<bool> {
        let began = Instant::now();
        while began.elapsed() < limit && !asker.is_closed() {
            if self.ask(Kind::Lock, lock).await? {
                return Ok(true);
            }
            tokio::time::sleep(file_locks::POLL).await;
        }
        Ok(false)
    }

    /// Pauses this process's agents, and waits for its scorings.
    async fn hold_back(&mut self) -> Result<Alone> {
        Alone::take(&self.folder).await.or_environment(|| "cannot take the lock for timed tasks")
    }

    /// Takes `busy` for this process's work, unless a measurement is waiting or running.
    async fn try_join(&mut self) -> Result<bool> {
        Ok(!self.is_wanted().await? && self.ask(Kind::LockShared, BUSY).await?)
    }

    async fn is_wanted(&mut self) -> Result<bool> {
        self.exchange.add(Kind::LockShared, WANTED, &[]).await?;
        let is_free = self.ask(Kind::Unlock, WANTED).await?;
        self.exchange.receive().await.map(|_| !is_free)
    }

    /// Sends a request, and returns the answer to the earliest that has none yet.
    async fn ask(&mut self, kind: Kind, lock: u32) -> Result<bool> {
        self.exchange.send(kind, lock).await?;
        Ok(self.exchange.receive().await?.number == 1)
    }
}
