//! How files reach the agent, and how they come back to the run directory.

mod bind;
mod in_place;
mod mirror;
mod probe;
mod watcher;

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, PoisonError};

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::RwLock;

use self::bind::RootlessChown;
use self::in_place::InPlace;
use self::mirror::{Mirror, Place};
pub use self::probe::below as why_not_mountable;
pub use self::watcher::Watcher;
use super::context::RunContext;
use super::task_environment::TaskEnvironment;
use crate::agent::HomeLayout;
use crate::container::{Container, ContainerRequest};
use crate::domain::{Changes, Error, PathMap, Repository, Result, Solution, Version, WorkspaceMode};
use crate::record::{Mounts, Replica, Unchanged, WatchedSolution, read_changes, read_version};
use crate::runtime::User;
use crate::task::{self, Admitted};

const SOLUTION: &str = "solution";

/// The agent's working directory and home folder.
pub struct Workspace {
    /// The user who works in them.
    pub user: User,
    pub user_name: String,
    /// The run directory's `workspace/` and `home/`.
    pub on_host: Mounts,
    /// The bytes that the agent has written to a copied workspace, and that `on_host` lacks.
    pub unfetched: Arc<AtomicU64>,
    transport: Transport,
    unchanged: Mutex<Unchanged>,
}

enum Transport {
    /// The container mounts the host's folders, so both sides see each change at once.
    BindMounted(Box<RootlessChown>),
    /// The folders are volumes, and the host's follow them. The lock is the one that keeps the container from a pause.
    Mirrored(Box<Mirror>, Arc<RwLock<()>>),
    /// The folders are the container's own, and only the CLI's conversation is copied in and out.
    InPlace(InPlace),
}

impl Workspace {
    /// Creates the folders in `run_dir`, for [`Self::start_container`] to mount or to copy.
    pub fn create(run_dir: &Path, environment: &TaskEnvironment) -> Result<Self> {
        let (user, owner) = bind::agent_user(&environment.containers)?;
        let on_host = Mounts::create(run_dir, owner)?;
        let chown = RootlessChown::new(&environment.containers, bind::mounts(&on_host), user);
        Ok(Self::of(user, "agent", on_host, Transport::BindMounted(chown.into())))
    }

    /// Uses the folders that `paths` names in the container. A mount would let a root agent plant files on the host.
    pub fn in_place(run_dir: &Path, user: User, user_name: &str, paths: PathMap) -> Result<Self> {
        Ok(Self::of(user, user_name, Mounts::create(run_dir, None)?, Transport::InPlace(InPlace { user, paths })))
    }

    fn of(user: User, name: &str, on_host: Mounts, transport: Transport) -> Self {
        Self {
            user,
            user_name: name.into(),
            on_host,
            unfetched: Arc::default(),
            transport,
            unchanged: Mutex::default(),
        }
    }

    /// Starts the agent's container with all that `request` asks for. The folders are mounted, unless the user or a probe
    /// says that they must be copied.
    pub async fn start_container(
        &mut self,
        environment: &TaskEnvironment,
        context: &RunContext,
        request: ContainerRequest,
    ) -> Result<Container> {
        let (chosen, team_dir) = (context.engine_choice.workspace, context.team.as_ref().map(|team| team.dir.clone()));
        let known =
            if environment.containers.engine.is_some() { context.probed.get() } else { Some(&WorkspaceMode::Bind) };
        let must_copy =
            environment.containers.engine.is_some() && chosen.or(known.copied()) == Some(WorkspaceMode::Copy);
        if !must_copy && !self.is_copied() {
            let mut request = request.clone();
            request
                .mounts
                .extend(bind::mounts(&self.on_host).into_iter().chain(team_dir.as_deref().map(bind::team_mount)));
            match Box::pin(self.try_mounts(environment, request, known.is_some())).await? {
                Ok(container) => {
                    context.probed.get_or_init(|| WorkspaceMode::Bind);
                    return Ok(container);
                }
                Err(why) if chosen.is_some() => {
                    let cause = format!("--workspace bind cannot mount {}: {why}", self.on_host.workspace.display());
                    return Err(Error::environment(cause).with_mend("leave the flag out, or give --workspace copy"));
                }
                Err(why) => {
                    tracing::info!(why, "the workspace is copied");
                    context.probed.get_or_init(|| WorkspaceMode::Copy);
                }
            }
        }
        Box::pin(self.start_with_volumes(environment, team_dir, request)).await
    }

    /// Starts a container that mounts the folders. The inner error says why it cannot use them.
    async fn try_mounts(
        &mut self,
        environment: &TaskEnvironment,
        request: ContainerRequest,
        is_proven: bool,
    ) -> Result<Result<Container, String>> {
        let container = match environment.containers.start(request).await {
            Ok(container) if is_proven => return Ok(Ok(container)),
            Ok(container) => container,
            Err(error) => return probe::refusal(&error, &self.on_host).map(Err).ok_or(error),
        };
        let probe = async {
            if self.on_host.have_foreign_owner() {
                self.recover().await?;
            }
            probe::obstacle(environment.containers.engine()?, &container, &self.on_host, self.user).await
        };
        match probe.await.transpose() {
            None => Ok(Ok(container)),
            Some(obstacle) => {
                container.remove().await;
                obstacle.map(Err)
            }
        }
    }

    async fn start_with_volumes(
        &mut self,
        environment: &TaskEnvironment,
        team_dir: Option<PathBuf>,
        mut request: ContainerRequest,
    ) -> Result<Container> {
        if !self.is_copied() {
            let (solution, limit) =
                (self.watched(&environment.task.solution), environment.task.environment.disk_limit());
            let copy = mirror::Copy::new(Replica::new(&self.on_host), solution, limit, self.unfetched.clone());
            self.transport =
                Transport::Mirrored(Mirror::new(copy, team_dir).into(), environment.scorer.pause_lock.clone());
        }
        if let Transport::Mirrored(mirror, _) = &self.transport {
            mirror.add_to(&mut request, self.user);
        }
        environment.containers.start(request).await
    }

    /// Whether the folders are volumes. A process of ours then runs under the agent's uid.
    pub fn is_copied(&self) -> bool {
        matches!(self.transport, Transport::Mirrored(..))
    }

    /// Returns where the agent finds its folders in `container`.
    pub fn paths(&self, container: &Container) -> PathMap {
        match &self.transport {
            Transport::InPlace(folders) => folders.paths.clone(),
            _ => container.paths(),
        }
    }

    /// Gives the agent what the host has written. `home` describes the files of its CLI, if it is one.
    pub async fn hand_over(&mut self, container: &Arc<Container>, home: Option<HomeLayout>) -> Result<()> {
        match (&mut self.transport, home) {
            (Transport::BindMounted(chown), _) => chown.give_to_agent().await,
            (Transport::Mirrored(mirror, pause_lock), _) => {
                self.on_host.reset_permissions();
                let place = Place { container: container.clone(), agent: self.user, pause_lock: pause_lock.clone() };
                Box::pin(mirror.hand_over(place, self.on_host.take_written(), home)).await
            }
            (Transport::InPlace(folders), Some(home)) => folders.send_home(container, home, &self.on_host.home).await,
            (Transport::InPlace(_), None) => Ok(()),
        }
    }

    /// Returns a future that says whether the host has come to see the present solution, if the host may be behind.
    pub fn catch_up(&self) -> Option<BoxFuture<'static, bool>> {
        let Transport::Mirrored(mirror, _) = &self.transport else { return None };
        mirror.catch_up().map(FutureExt::boxed)
    }

    /// Is called before the agent's processes are killed.
    pub async fn stop_following(&mut self) {
        if let Transport::Mirrored(mirror, _) = &mut self.transport {
            mirror.stop_following().await;
        }
    }

    /// Gives the host what the agent has left in `container`, unless that is gone. Returns whether the host could not
    /// read all of it until now.
    pub async fn take_back(&mut self, container: Option<&Container>, home: Option<HomeLayout>) -> Result<bool> {
        match (&mut self.transport, container.zip(home)) {
            (Transport::BindMounted(chown), _) => return chown.restore().await,
            (Transport::Mirrored(mirror, _), _) => Box::pin(mirror.take_back(container.is_some())).await?,
            (Transport::InPlace(folders), Some((container, home))) => {
                folders.fetch_home(container, home, &self.on_host.home).await;
            }
            (Transport::InPlace(_), None) => {}
        }
        Ok(false)
    }

    /// Takes back folders that a runner which died may have left with the agent.
    pub async fn recover(&mut self) -> Result<()> {
        match &mut self.transport {
            Transport::BindMounted(chown) => chown.recover().await,
            _ => Ok(()),
        }
    }

    /// Writes the seed, if there is one, in place of whatever is at the solution's path.
    pub fn put_seed(&self, solution: &Solution) -> Result<()> {
        match (&solution.repository, &solution.seed) {
            (Some(repository), _) => {
                let name = solution.shape.working_name(SOLUTION);
                self.on_host.put_folder(&name, |folder| task::repository::check_out(repository, folder))?;
                // This reads every file once, so that the agent's first edit does not wait for that.
                self.read_changes(repository);
                Ok(())
            }
            (None, Some(seed)) => self.on_host.put_solution(&solution.shape, seed),
            (None, None) => Ok(()),
        }
    }

    /// Reads what is at the solution's path, if anything is. The inner error says why that is no solution.
    pub fn read_solution(&self, solution: &Solution) -> Result<Option<Result<Admitted, String>>> {
        let Some(repository) = &solution.repository else {
            let found = read_version(&self.on_host.workspace, &solution.shape.name(SOLUTION), &solution.shape);
            return found
                .transpose()
                .map(|found| found.map_or_else(|why| Ok(Err(why)), |it| task::admit(solution, it)))
                .transpose();
        };
        let admit = |changes| task::admit_changes(repository, &solution.protection, changes);
        self.read_changes(repository).map(|found| found.map_or_else(|why| Ok(Err(why)), admit)).transpose()
    }

    /// Returns the version that the agent asks a verdict for: the one that it `uploaded`, or else the one in place.
    pub fn requested(
        &self,
        solution: &Solution,
        uploaded: Option<Result<Version, String>>,
    ) -> Result<Result<Admitted, String>> {
        match uploaded {
            Some(Ok(version)) => task::admit(solution, version),
            Some(Err(reason)) => Ok(Err(reason)),
            None => Ok(self.read_solution(solution)?.unwrap_or_else(|| Err(format!("{SOLUTION} is missing")))),
        }
    }

    /// Reads how the agent's checkout differs from the seed, protected files included.
    pub fn read_changes(&self, repository: &Repository) -> Option<Result<Changes, String>> {
        let mut unchanged = self.unchanged.lock().unwrap_or_else(PoisonError::into_inner);
        read_changes((&self.on_host.workspace, SOLUTION), repository, &mut unchanged, &|_| false)
    }

    /// Starts to watch the solution for changes.
    pub fn watch_solution(&self, solution: &Solution) -> Watcher {
        Watcher::start(self.watched(solution))
    }

    fn watched(&self, solution: &Solution) -> WatchedSolution {
        let (workspace, name) = (self.on_host.workspace.clone(), solution.shape.working_name(SOLUTION));
        WatchedSolution { workspace, name, repository: solution.repository.clone() }
    }
}
