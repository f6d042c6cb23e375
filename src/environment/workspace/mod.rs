//! How files reach the agent, and how they come back to the run directory.

mod bind;
mod copy;
mod watcher;

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use self::bind::RootlessChown;
use self::copy::CopiedFolders;
pub use self::watcher::Watcher;
use super::task_environment::TaskEnvironment;
use crate::agent::HomeLayout;
use crate::container::Container;
use crate::domain::{Changes, PathMap, Repository, Result, Solution, Version};
use crate::record::{Mounts, Unchanged, WatchedSolution, read_changes, read_version};
use crate::runtime::{Mount, User};
use crate::task::{self, Admitted};

const SOLUTION: &str = "solution";

/// The agent's working directory and home folder.
pub struct Workspace {
    /// The user who works in them.
    pub user: User,
    pub user_name: String,
    /// The run directory's `workspace/` and `home/`.
    pub on_host: Mounts,
    transport: Transport,
    unchanged: Mutex<Unchanged>,
}

enum Transport {
    /// The container mounts the host's folders, so both sides see each change at once.
    BindMounted(RootlessChown),
    /// The folders are the container's own, and the CLI's conversation is copied in and out.
    Copied(CopiedFolders),
}

impl Workspace {
    /// Creates the folders in `run_dir`, for the container to mount.
    pub fn bind_mounted(run_dir: &Path, environment: &TaskEnvironment) -> Result<Self> {
        let (user, owner) = bind::agent_user(&environment.containers)?;
        let on_host = Mounts::create(run_dir, owner)?;
        let chown = RootlessChown::new(&environment.containers, bind::mounts(&on_host), user);
        Ok(Self {
            user,
            user_name: "agent".into(),
            on_host,
            transport: Transport::BindMounted(chown),
            unchanged: Mutex::default(),
        })
    }

    /// Uses the folders that `paths` names in the container. A mount would let a root agent plant files on the host.
    pub fn copied(run_dir: &Path, user: User, user_name: &str, paths: PathMap) -> Result<Self> {
        let transport = Transport::Copied(CopiedFolders { user, paths });
        Ok(Self {
            user,
            user_name: user_name.into(),
            on_host: Mounts::create(run_dir, None)?,
            transport,
            unchanged: Mutex::default(),
        })
    }

    /// Returns the mounts that the agent's container needs.
    pub fn mounts(&self) -> Vec<Mount> {
        match &self.transport {
            Transport::BindMounted(_) => bind::mounts(&self.on_host),
            Transport::Copied(_) => Vec::new(),
        }
    }

    /// Returns where the agent finds its folders in `container`.
    pub fn paths(&self, container: &Container) -> PathMap {
        match &self.transport {
            Transport::BindMounted(_) => container.paths(),
            Transport::Copied(folders) => folders.paths.clone(),
        }
    }

    /// Gives the agent what the host has written. `home` describes the files of its CLI, if it is one.
    pub async fn hand_over(&mut self, container: &Container, home: Option<HomeLayout>) -> Result<()> {
        match (&mut self.transport, home) {
            (Transport::BindMounted(chown), _) => chown.give_to_agent().await,
            (Transport::Copied(folders), Some(home)) => folders.send_home(container, home, &self.on_host.home).await,
            (Transport::Copied(_), None) => Ok(()),
        }
    }

    /// Gives the host what the agent has left. Returns whether the host could not read all of it until now.
    pub async fn take_back(&mut self, container: &Container, home: Option<HomeLayout>) -> Result<bool> {
        match (&mut self.transport, home) {
            (Transport::BindMounted(chown), _) => return chown.restore().await,
            (Transport::Copied(folders), Some(home)) => folders.fetch_home(container, home, &self.on_host.home).await,
            (Transport::Copied(_), None) => {}
        }
        Ok(false)
    }

    /// Takes back folders that a runner which died may have left with the agent.
    pub async fn recover(&mut self) -> Result<()> {
        match &mut self.transport {
            Transport::BindMounted(chown) => chown.recover().await,
            Transport::Copied(_) => Ok(()),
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
        let (workspace, name) = (self.on_host.workspace.clone(), solution.shape.working_name(SOLUTION));
        Watcher::start(WatchedSolution { workspace, name, repository: solution.repository.clone() })
    }
}
