//! A container of a Harbor task, which is the task's image as it is with only the guest added.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::Signal;

use super::account::Account;
use crate::container::{Container, ContainerRequest, Data, GuestCommand, Output, OutputLimits, Program, task_mounts};
use crate::domain::harbor::names_root;
use crate::domain::{Error, PathMap, Result, Task, container_layout};
use crate::environment::{TaskEnvironment, Workspace};
use crate::image::{self, Image};
use crate::runtime::archive::{self, Content, Entry};
use crate::runtime::guest::BINARY;
use crate::runtime::{Engine, User};

/// Root gets what package managers need: to own and change any file, and to run helpers as other users. With `KILL`,
/// all of root's processes can be ended, whichever uid they have taken.
const ROOT_CAPABILITIES: &[&str] = &["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "SETUID", "SETGID", "KILL"];
/// We need these to change the working directory's owner and to start the guest. No process of the task's can gain
/// them.
const CHOWN_CAPABILITIES: &[&str] = &["CHOWN", "DAC_OVERRIDE", "SETUID", "SETGID"];
/// A working directory that is one of these stays root's.
const SYSTEM_FOLDERS: [&str; 12] =
    ["/", "/bin", "/dev", "/etc", "/lib", "/opt", "/proc", "/sbin", "/sys", "/tmp", "/usr", "/var"];
const SMALL_FILE: u64 = 1 << 20;
const MAX_LOG_BYTES: usize = 1 << 20;

/// Describes the agent's or the verifier's container, and starts as many of it as are needed.
pub struct HarborContainer {
    pub environment: Arc<TaskEnvironment>,
    pub workdir: String,
    /// The users who run something here. The first is the one whose working directory it is.
    pub accounts: Vec<Account>,
    pub has_entry_point: bool,
    /// What each of these containers has, whoever works in it.
    base: ContainerRequest,
}

impl HarborContainer {
    /// Looks the users up in `image`. A user or working directory that is `None` is the image's own.
    pub async fn new(
        engine: &Engine,
        environment: TaskEnvironment,
        image: &Image,
        workdir: Option<&str>,
        users: &[Option<&str>],
        may_be_root: bool,
    ) -> Result<Self> {
        let facts = image::usable_base(engine, image).await?;
        let (mut files, mounts) = task_mounts(&environment.task, Data::Public);
        files.extend(archive::with_folders(vec![
            Entry::new(container_layout::GUEST, 0o711, Content::Bytes(BINARY.into())),
            Entry::new("/logs", 0o755, Content::Folder),
        ]));
        files.extend(container_layout::MANAGED_SETTINGS.into_iter().flat_map(|path| emptied(path, User::of(0))));
        let mut this = Self {
            environment: Arc::new(environment),
            workdir: format!("/{}", workdir.unwrap_or(&facts.working_dir).trim_matches('/')),
            accounts: Vec::new(),
            has_entry_point: facts.has_entry_point,
            base: ContainerRequest { image: Some(image.id.clone()), files, mounts, ..ContainerRequest::default() },
        };

        let users: Vec<&str> = users.iter().map(|user| user.unwrap_or(&facts.user)).collect();
        let (passwd, groups) =
            if users.iter().all(|user| names_root(user)) { Default::default() } else { this.read_user_files().await? };
        let accounts = users.iter().map(|user| Account::find(user, &passwd, &groups, may_be_root));
        this.accounts = accounts.collect::<Result<_>>()?;
        if this.has_root() {
            this.base.capabilities = ROOT_CAPABILITIES;
        } else if this.accounts.iter().any(|account| account.replaces_root) {
            this.base.capabilities = CHOWN_CAPABILITIES;
        }
        Ok(this)
    }

    async fn read_user_files(&self) -> Result<(String, String)> {
        let container = self.environment.containers.start(self.base.clone()).await?;
        let read = tokio::try_join!(read_text(&container, "/etc/passwd"), read_text(&container, "/etc/group"));
        container.remove().await;
        read.map(|(passwd, groups)| (passwd.unwrap_or_default(), groups.unwrap_or_default()))
    }

    /// Returns the account whose working directory it is.
    pub fn worker(&self) -> &Account {
        &self.accounts[0]
    }

    /// Returns the account that runs the tests, if they run here.
    pub fn tester(&self) -> &Account {
        self.accounts.last().unwrap_or(self.worker())
    }

    pub fn has_root(&self) -> bool {
        self.accounts.iter().any(Account::is_root)
    }

    /// Returns the workspace of an agent that works here.
    pub fn workspace(&self, run_dir: &Path) -> Result<Workspace> {
        let worker = self.worker();
        let folders = [(container_layout::WORKSPACE, &self.workdir), (container_layout::AGENT_HOME, &worker.home)];
        let mounts = folders.map(|(path, real)| (path.to_owned(), real.clone())).into();
        Workspace::copied(run_dir, worker.user, &worker.name, PathMap { mounts, ..PathMap::default() })
    }

    /// Starts a container that is ready for its worker, with the files, mounts and gateway of `extra`.
    pub async fn start(&self, extra: ContainerRequest) -> Result<Container> {
        let homes = self.accounts.iter().map(|account| folder(&account.home, account.user));
        let logs = ["/logs/agent", "/logs/artifacts", "/logs/verifier"].map(|path| folder(path, self.worker().user));
        let mut request = ContainerRequest { gateway: extra.gateway, ..self.base.clone() };
        request.files.extend(homes.chain(logs).chain(extra.files));
        request.mounts.extend(extra.mounts);
        let container = self.environment.containers.start(request).await?;
        if let Err(error) = self.prepare_workdir(&container).await {
            container.remove().await;
            return Err(error);
        }
        Ok(container)
    }

    /// Creates the working directory if it is missing. If uid 1000 runs in place of root, makes it the owner; for a
    /// system directory, lets it create folders in `/` instead.
    async fn prepare_workdir(&self, container: &Container) -> Result<()> {
        let (root, worker) = (User::of(0), self.worker());
        let image_user = if worker.replaces_root { root } else { worker.user };
        if container.prepare(image_user, GuestCommand::Exists(&self.workdir), &[]).await.is_err() {
            container.put(vec![folder(&self.workdir, worker.user)]).await?;
        }
        let contents = format!("{}/.", self.workdir);
        let command = match SYSTEM_FOLDERS.contains(&&*self.workdir) {
            _ if !worker.replaces_root => return Ok(()),
            true => GuestCommand::MakeSticky("/"),
            false => GuestCommand::Chown { user: worker.user, path: &contents },
        };
        container.prepare(root, command, &[]).await
    }

    /// Returns the program that runs a line of bash as `account`, in the working directory.
    pub fn program(&self, account: &Account, line: &str, env: &[(String, String)]) -> Program {
        let argv = ["bash", "-c", line].map(str::to_owned).into();
        let mut program = Program { argv, directory: self.workdir.clone(), ..Program::default() };
        program.set_user(&account.name, &account.home);
        program.env.extend_from_slice(env);
        program
    }

    /// Runs a line of bash in the working directory, and then kills all that it started.
    pub async fn run(
        &self,
        container: &Container,
        account: &Account,
        line: &str,
        env: &[(String, String)],
        limit: Duration,
    ) -> Result<Output> {
        let (request, limits) =
            (self.program(account, line, env).launch_request(""), OutputLimits::tail(MAX_LOG_BYTES, limit));
        let output = container.run(account.user, GuestCommand::Launch, &request, limits).await?;
        self.kill_processes(container, account).await?;
        Ok(output)
    }

    /// Kills every process of `account`, and for root every process at all.
    pub async fn kill_processes(&self, container: &Container, account: &Account) -> Result<()> {
        if account.is_root() {
            container.signal(account.user, Signal::SIGKILL).await;
        }
        let are_gone = container.kill_all(account.user).await;
        are_gone.then_some(()).ok_or_else(|| Error::environment("the processes in the container could not be ended"))
    }
}

/// Reads a small text file from the container, if there is one.
pub async fn read_text(container: &Container, path: &str) -> Result<Option<String>> {
    match container.get(path, SMALL_FILE).await?.first().map(|entry| &entry.content) {
        None => Ok(None),
        Some(Content::Bytes(bytes)) => Ok(Some(String::from_utf8_lossy(bytes).into_owned())),
        Some(_) => Err(Error::environment(format!("{path} is not a regular file"))),
    }
}

pub fn folder(path: &str, user: User) -> Entry {
    owned(Entry::new(path, 0o755, Content::Folder), user)
}

pub fn owned(entry: Entry, user: User) -> Entry {
    entry.owned_by(user.uid, user.gid)
}

/// Returns the entries that put an empty folder in place of whatever is at `path`. An engine merges two folders, but
/// lets a file replace one.
pub fn emptied(path: &str, user: User) -> [Entry; 2] {
    [Entry::text(path, ""), folder(path, user)]
}

/// Returns the task's files below its folder `from`, placed below `to`.
pub fn task_files(task: &Task, from: &str, to: &str, user: User) -> Vec<Entry> {
    let entries = task.files.iter().filter(|file| !file.secret).filter_map(|file| {
        let name = file.name.strip_prefix(from)?.strip_prefix('/')?;
        let content = Content::File { path: file.host_path.clone(), sha256: Some(file.sha256.clone()) };
        let is_program = file.executable || matches!(&*file.name, "tests/test.sh" | "solution/solve.sh");
        Some(Entry::new(name, if is_program { 0o755 } else { 0o644 }, content))
    });
    let place = |entry: Entry| Entry { name: format!("{to}/{}", entry.name).trim_start_matches('/').into(), ..entry };
    archive::with_folders(entries.collect()).into_iter().map(|entry| owned(place(entry), user)).collect()
}
