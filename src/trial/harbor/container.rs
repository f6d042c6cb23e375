//! A container of a Harbor task, which is the task's image as it is with only the guest added.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::Signal;

use super::account::Account;
use crate::container::{Container, ContainerRequest, Data, GuestCommand, Output, OutputLimits, Program, task_mounts};
use crate::domain::harbor::names_root;
use crate::domain::service::Service;
use crate::domain::{Error, PathMap, Result, Task, container_layout, text};
use crate::environment::{TaskEnvironment, Workspace};
use crate::image::{self, Image};
use crate::runtime::archive::{self, Content, Entry};
use crate::runtime::guest::BINARY;
use crate::runtime::{ImageInfo, User};

/// Root gets what package managers need: to own and change any file, and to run helpers as other users. With `KILL`,
/// all of root's processes can be ended, whichever uid they have taken. The last three are for servers such as sshd.
pub const ROOT_CAPABILITIES: &[&str] = &[
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "SETUID",
    "SETGID",
    "KILL",
    "NET_BIND_SERVICE",
    "SYS_CHROOT",
    "AUDIT_WRITE",
];
/// We need these to change the working directory's owner and to start the guest. No process of the task's can gain
/// them.
const CHOWN_CAPABILITIES: &[&str] = &["CHOWN", "DAC_OVERRIDE", "SETUID", "SETGID"];
/// A working directory that is one of these stays root's.
const SYSTEM_FOLDERS: [&str; 12] =
    ["/", "/bin", "/dev", "/etc", "/lib", "/opt", "/proc", "/sbin", "/sys", "/tmp", "/usr", "/var"];
const SMALL_FILE: u64 = 1 << 20;
pub const MAX_LOG_BYTES: usize = 1 << 20;
/// The guest's own time limit is this much later than ours, since only ours leaves out the time of a pause.
const GUEST_MARGIN: Duration = Duration::from_secs(86_400);

/// Describes the agent's or the verifier's container, and starts as many of it as are needed.
pub struct HarborContainer {
    pub environment: Arc<TaskEnvironment>,
    pub workdir: String,
    /// The users who run something here. The first is the one whose working directory it is.
    pub accounts: Vec<Account>,
    /// The image's settings.
    pub facts: ImageInfo,
    /// The image's own user, if it has an entry point or a health check to run.
    pub owner: Option<Account>,
    /// What each of these containers has, whoever works in it.
    base: ContainerRequest,
}

impl HarborContainer {
    /// Looks the users up in `image`. A user or working directory that is `None` is that of `service`, or the image's.
    pub async fn new(
        environment: TaskEnvironment,
        (image, service): (&Image, &Service),
        workdir: Option<&str>,
        users: &[Option<&str>],
        may_be_root: bool,
    ) -> Result<Self> {
        let facts = image::usable_base(environment.containers.engine()?, image).await?;
        let (mut files, mounts) = task_mounts(&environment.task, Data::Public);
        files.extend(archive::with_folders(vec![guest(), Entry::new("/logs", 0o755, Content::Folder)]));
        files.extend(container_layout::MANAGED_SETTINGS.into_iter().flat_map(|path| emptied(path, User::of(0))));
        let workdir = workdir.or(service.workdir.as_deref()).unwrap_or(&facts.working_dir);
        let own_user = service.user.clone().unwrap_or(facts.user.clone());
        let has_own_work = !facts.entry_point.is_empty()
            || facts.healthcheck.is_some()
            || service.entry_point.is_some()
            || service.command.is_some()
            || service.healthcheck.is_some();
        let mut this = Self {
            environment: Arc::new(environment),
            workdir: format!("/{}", workdir.trim_matches('/')),
            accounts: Vec::new(),
            owner: None,
            facts,
            base: ContainerRequest { image: Some(image.id.clone()), files, mounts, ..ContainerRequest::default() },
        };

        let mut users: Vec<&str> = users.iter().map(|user| user.unwrap_or(&own_user)).collect();
        users.extend(has_own_work.then_some(&*own_user));
        let (passwd, groups) = match users.iter().all(|user| names_root(user)) {
            true => Default::default(),
            false => {
                let container = this.environment.containers.start(this.base.clone()).await?;
                let read = read_user_files(&container).await;
                container.remove().await;
                read?
            }
        };
        let accounts = users.iter().map(|user| Account::find(user, &passwd, &groups, may_be_root));
        this.accounts = accounts.collect::<Result<_>>()?;
        this.owner = this.accounts.pop_if(|_| has_own_work);
        if this.has_root() {
            this.base.capabilities = ROOT_CAPABILITIES;
        } else if this.replaces_root() {
            this.base.capabilities = CHOWN_CAPABILITIES;
        }
        // The tests may have to take another group, and then keep their own beside it.
        let tester = this.tester().user;
        this.base.groups.extend((tester.uid == this.worker().user.uid && tester.uid != 0).then_some(tester.gid));
        Ok(this)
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
        self.accounts.iter().chain(&self.owner).any(Account::is_root)
    }

    /// Whether uid 1000 does something here that root would do under Harbor.
    pub fn replaces_root(&self) -> bool {
        self.accounts.iter().chain(&self.owner).any(|account| account.replaces_root)
    }

    /// Returns the workspace of an agent that works here.
    pub fn workspace(&self, run_dir: &Path) -> Result<Workspace> {
        let worker = self.worker();
        let folders = [(container_layout::WORKSPACE, &self.workdir), (container_layout::AGENT_HOME, &worker.home)];
        let mounts = folders.map(|(path, real)| (path.to_owned(), real.clone())).into();
        Workspace::in_place(run_dir, worker.user, &worker.name, PathMap { mounts, ..PathMap::default() })
    }

    /// Starts a container that is ready for its worker, with all that `extra` asks for.
    pub async fn start(&self, extra: ContainerRequest) -> Result<Container> {
        let homes = self.accounts.iter().chain(&self.owner).map(|account| folder(&account.home, account.user));
        let logs = ["/logs/agent", "/logs/artifacts", "/logs/verifier"].map(|path| folder(path, self.worker().user));
        let base = self.base.clone();
        let request = ContainerRequest {
            image: extra.image.or(base.image),
            files: base.files.into_iter().chain(homes).chain(logs).chain(extra.files).collect(),
            mounts: [base.mounts, extra.mounts].concat(),
            capabilities: base.capabilities,
            groups: base.groups,
            ..extra
        };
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
        run_contained(container, account.user, &self.program(account, line, env), limit).await
    }

    /// Runs a line of bash as the agent would. The servers that it starts stay.
    pub async fn run_as_agent(
        &self,
        container: &Container,
        line: &str,
        env: &[(String, String)],
        limit: Duration,
    ) -> Result<Output> {
        let (user, request) = (self.worker().user, self.program(self.worker(), line, env).launch_request(""));
        let output =
            container.run(user, GuestCommand::Launch, &request, OutputLimits::tail(MAX_LOG_BYTES, limit)).await?;
        if output.timed_out {
            container.signal_programs(user, Signal::SIGKILL).await;
        }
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

/// Runs `program` for at most `limit`. The processes that it starts end when it does.
pub async fn run_contained(container: &Container, user: User, program: &Program, limit: Duration) -> Result<Output> {
    let (command, limits) =
        (GuestCommand::LaunchWithin(limit.saturating_add(GUEST_MARGIN)), OutputLimits::tail(MAX_LOG_BYTES, limit));
    container.run(user, command, &program.launch_request(""), limits).await
}

/// Returns the end of a log as lines that follow an error's cause.
pub fn quoted(log: &[u8]) -> String {
    let log = text::printable(&text::tail(String::from_utf8_lossy(log).trim(), 2000));
    log.lines().map(|line| format!("\n  | {line}")).collect()
}

pub fn guest() -> Entry {
    Entry::new(container_layout::GUEST, 0o711, Content::Bytes(BINARY.into()))
}

/// Reads a container's `/etc/passwd` and `/etc/group`.
pub async fn read_user_files(container: &Container) -> Result<(String, String)> {
    let (passwd, groups) = tokio::try_join!(read_text(container, "/etc/passwd"), read_text(container, "/etc/group"))?;
    Ok((passwd.unwrap_or_default(), groups.unwrap_or_default()))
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

/// Returns the task's files below its folder `from`, placed below `to`. If `from` is a file, it is placed at `to`.
pub fn task_files(task: &Task, from: &str, to: &str, user: User) -> Vec<Entry> {
    let unlisted = task.harbor().map(|harbor| &harbor.unlisted);
    let within = |name: &str| Some(Path::new(name).strip_prefix(from).ok()?.to_str()?.to_owned());
    let files = task.files.iter().chain(unlisted.into_iter().flat_map(|unlisted| &unlisted.files));
    let files = files.filter(|file| !file.secret).filter_map(|file| {
        let content = Content::File { path: file.host_path.clone(), sha256: Some(file.sha256.clone()) };
        let is_script = file.private && ["tests/test.sh", "solution/solve.sh"].iter().any(|it| file.name.ends_with(it));
        Some(Entry::new(&within(&file.name)?, if file.executable || is_script { 0o755 } else { 0o644 }, content))
    });
    let folders = unlisted.into_iter().flat_map(|unlisted| &unlisted.folders).filter_map(|name| within(name));
    let entries = folders.map(|name| Entry::new(&name, 0o755, Content::Folder)).chain(files);
    let place = |entry: Entry| Entry { name: format!("{to}/{}", entry.name).trim_matches('/').into(), ..entry };
    archive::with_folders(entries.collect()).into_iter().map(|entry| owned(place(entry), user)).collect()
}
