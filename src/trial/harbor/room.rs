//! One kind of container of a Harbor task: the image as it is, with only the guest added.

use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::Signal;

use super::account::Account;
use crate::domain::harbor::names_root;
use crate::domain::{Error, PathMap, Result, Task, container_layout, text};
use crate::image::{self, Image};
use crate::runtime::archive::{self, Content, Entry};
use crate::runtime::guest::{BINARY, Program};
use crate::runtime::{Chunk, ConnectionSink, Container, Engine, Mount, User};
use crate::scorer::{ContainerRequest, Data, ScoringService};

/// What package managers need: to own and change any file, and to run helpers as other users. With `KILL`, root's
/// processes can all be ended, whichever uid they have taken.
const ROOT_CAPABILITIES: &[&str] = &["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "SETUID", "SETGID", "KILL"];
/// For us, to hand the working directory over and to start the guest. No process of the task's can come by them.
const HANDOVER_CAPABILITIES: &[&str] = &["CHOWN", "DAC_OVERRIDE", "SETUID", "SETGID"];
/// A working directory that is one of these stays root's.
const SYSTEM_FOLDERS: [&str; 12] =
    ["/", "/bin", "/dev", "/etc", "/lib", "/opt", "/proc", "/sbin", "/sys", "/tmp", "/usr", "/var"];
const SMALL_FILE: u64 = 1 << 20;
const MOST_PRINTED: usize = 1 << 20;
const HANDOVER_LIMIT: Duration = Duration::from_secs(1800);

pub struct HarborContainer {
    judge: ScoringService,
    image: String,
    pub workdir: String,
    /// The first is the one who works here.
    pub accounts: Vec<Account>,
    pub has_entry_point: bool,
}

/// How a program ended.
pub struct Ran {
    pub code: Option<i64>,
    pub timed_out: bool,
    /// The end of what it printed.
    pub printed: Vec<u8>,
}

impl HarborContainer {
    /// A user or working directory that is `None` is the image's.
    pub async fn new(
        engine: &Engine,
        judge: &ScoringService,
        image: &Image,
        workdir: Option<&str>,
        users: &[Option<&str>],
        may_be_root: bool,
    ) -> Result<Self> {
        let facts = image::usable_base(engine, image).await?;
        let mut judge = judge.clone();
        judge.task = Arc::new(Task { files: Vec::new(), ..(*judge.task).clone() });
        judge.outlet.files.extend(archive::with_folders(vec![
            Entry::new(container_layout::GUEST, 0o711, Content::Bytes(BINARY.into())),
            Entry::new("/logs", 0o755, Content::Folder),
        ]));
        judge
            .outlet
            .files
            .extend(container_layout::MANAGED_SETTINGS.into_iter().flat_map(|path| emptied(path, User::of(0))));
        let workdir = format!("/{}", workdir.unwrap_or(&facts.working_dir).trim_matches('/'));
        let has_entry_point = facts.has_entry_point;
        let mut room = Self { judge, image: image.id.clone(), workdir, accounts: Vec::new(), has_entry_point };

        let users: Vec<&str> = users.iter().map(|user| user.unwrap_or(&facts.user)).collect();
        let (passwd, groups) =
            if users.iter().all(|user| names_root(user)) { Default::default() } else { room.user_files().await? };
        let accounts = users.iter().map(|user| Account::find(user, &passwd, &groups, may_be_root));
        room.accounts = accounts.collect::<Result<_>>()?;
        room.judge.limits.capabilities = match room.accounts.iter().any(|account| account.stands_in) {
            _ if room.has_root() => ROOT_CAPABILITIES,
            true => HANDOVER_CAPABILITIES,
            false => &[],
        };
        Ok(room)
    }

    async fn user_files(&self) -> Result<(String, String)> {
        let container = self.judge.start(self.site(Vec::new(), None)).await?;
        let read = tokio::try_join!(read_text(&container, "/etc/passwd"), read_text(&container, "/etc/group"));
        container.remove().await;
        read.map(|(passwd, groups)| (passwd.unwrap_or_default(), groups.unwrap_or_default()))
    }

    fn site(&self, mounts: Vec<Mount>, gateway: Option<ConnectionSink>) -> ContainerRequest {
        ContainerRequest { image: Some(self.image.clone()), data: Data::Public, mounts, gateway }
    }

    pub fn worker(&self) -> &Account {
        &self.accounts[0]
    }

    /// The one who runs the tests, if they run here.
    pub fn tester(&self) -> &Account {
        self.accounts.last().unwrap_or(self.worker())
    }

    pub fn has_root(&self) -> bool {
        self.accounts.iter().any(Account::is_root)
    }

    pub fn places(&self) -> PathMap {
        let mounts =
            [(container_layout::WORKSPACE, &self.workdir), (container_layout::AGENT_HOME, &self.worker().home)];
        PathMap { mounts: mounts.map(|(path, real)| (path.to_owned(), real.clone())).into(), ..PathMap::default() }
    }

    /// Starts a container that holds `files` too, and is ready for its worker.
    pub async fn open(
        &self,
        files: Vec<Entry>,
        mounts: Vec<Mount>,
        gateway: Option<ConnectionSink>,
    ) -> Result<Container> {
        let mut judge = self.judge.clone();
        let homes = self.accounts.iter().map(|account| folder(&account.home, account.user));
        let logs = ["/logs/agent", "/logs/artifacts", "/logs/verifier"].map(|path| folder(path, self.worker().user));
        judge.outlet.files.extend(homes.chain(logs).chain(files));
        let container = judge.start(self.site(mounts, gateway)).await?;
        match self.hand_over(&container).await {
            Ok(()) => Ok(container),
            Err(error) => {
                container.remove().await;
                Err(error)
            }
        }
    }

    /// Root's stand-in gets the working directory, or else leave to make its own folders in `/`.
    async fn hand_over(&self, container: &Container) -> Result<()> {
        let (root, worker) = (User::of(0), self.worker());
        let worker_or_root = if worker.stands_in { root } else { worker.user };
        if guest(container, worker_or_root, &["exists", &self.workdir]).await.is_err() {
            container.put(vec![folder(&self.workdir, worker.user)]).await?;
        }
        let (uid, gid) = (worker.user.uid.to_string(), worker.user.gid.to_string());
        match &*self.workdir {
            _ if !worker.stands_in => Ok(()),
            path if SYSTEM_FOLDERS.contains(&path) => guest(container, root, &["share", "/"]).await,
            path => guest(container, root, &["give", &uid, &gid, &format!("{path}/.")]).await,
        }
    }

    /// What has the guest start a line of bash.
    pub fn orders(&self, account: &Account, line: &str, env: &[(String, String)]) -> Vec<u8> {
        let argv = ["bash", "-c", line].map(str::to_owned).into();
        let mut program = Program { argv, directory: self.workdir.clone(), ..Program::default() };
        program.set_user(&account.name, &account.home);
        program.env.extend_from_slice(env);
        let mut orders = Vec::new();
        program.encode(&mut orders, 0);
        orders
    }

    /// Runs a line of bash in the working directory, and then ends all that it started.
    pub async fn run(
        &self,
        container: &Container,
        account: &Account,
        line: &str,
        env: &[(String, String)],
        limit: Duration,
    ) -> Result<Ran> {
        let orders = self.orders(account, line, env);
        let ran = follow(container, account.user, &["launch"], &orders, limit).await?;
        self.clear(container, account).await?;
        Ok(ran)
    }

    /// Ends every process of `account`, and for root every process at all.
    pub async fn clear(&self, container: &Container, account: &Account) -> Result<()> {
        if account.is_root() {
            container.signal(account.user, Signal::SIGKILL).await;
        }
        let is_clear = container.kill_all(account.user).await;
        is_clear.then_some(()).ok_or_else(|| Error::environment("the processes in the container could not be ended"))
    }
}

/// Runs a command of the guest that must succeed.
pub async fn guest(container: &Container, user: User, words: &[&str]) -> Result<()> {
    let ran = follow(container, user, words, &[], HANDOVER_LIMIT).await?;
    let said = text::one_line(&String::from_utf8_lossy(&ran.printed), 300);
    (ran.code == Some(0))
        .then_some(())
        .ok_or_else(|| Error::environment(format!("cannot prepare the container: {said}")))
}

async fn follow(container: &Container, user: User, words: &[&str], orders: &[u8], limit: Duration) -> Result<Ran> {
    let (mut input, mut output) = container.exec(user, words).await?;
    let mut printed = Vec::new();
    let until_end = async {
        input.send(orders).await;
        input.close().await;
        // A child may keep the output open after the program's end, and the program may outlive its output.
        let (mut checks, mut is_open) = (tokio::time::interval(Duration::from_millis(250)), true);
        let mut has_ended = false;
        loop {
            tokio::select! {
                chunk = output.next(), if is_open => match chunk {
                    Some(Chunk::Stdout(bytes) | Chunk::Stderr(bytes)) => {
                        printed.extend(bytes);
                        if printed.len() > 2 * MOST_PRINTED {
                            printed.drain(..printed.len() - MOST_PRINTED);
                        }
                    }
                    None if output.is_running().await != Some(true) => break,
                    None => is_open = false,
                },
                _ = checks.tick() => match has_ended {
                    true => break,
                    false => has_ended = output.is_running().await != Some(true),
                },
            }
        }
        output.exit_code().await
    };
    let ended = tokio::time::timeout(limit, until_end).await;
    Ok(Ran { timed_out: ended.is_err(), code: ended.ok().flatten(), printed })
}

/// `None` if nothing is there.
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
    Entry { owner: user.uid, group: Some(user.gid), ..entry }
}

/// An empty folder in place of whatever is at `path`: an engine merges two folders, but lets a file replace one.
pub fn emptied(path: &str, user: User) -> [Entry; 2] {
    [Entry::text(path, ""), folder(path, user)]
}

/// The task's files below its folder `from`, as they are to lie below `to`.
pub fn task_files(task: &Task, from: &str, to: &str, user: User) -> Vec<Entry> {
    let entries = task.files.iter().filter_map(|file| {
        let name = file.name.strip_prefix(from)?.strip_prefix('/')?;
        let content = Content::File { path: file.host_path.clone(), sha256: Some(file.sha256.clone()) };
        let is_program = file.executable || matches!(&*file.name, "tests/test.sh" | "solution/solve.sh");
        Some(Entry::new(name, if is_program { 0o755 } else { 0o644 }, content))
    });
    let place = |entry: Entry| Entry { name: format!("{to}/{}", entry.name).trim_start_matches('/').into(), ..entry };
    archive::with_folders(entries.collect()).into_iter().map(|entry| owned(place(entry), user)).collect()
}
