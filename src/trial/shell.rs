//! Opens a shell where a task's agent or its scorer would run. Nothing of it is recorded.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::future::OptionFuture;
use futures::stream::{self, BoxStream};
use tokio::sync::mpsc;

use super::checkpointed;
use super::kind::TrialKind;
use crate::config::{ContainerOptions, Options, TrialConfig};
use crate::container::{Container, ContainerRequest, Data, GuestCommand, Program};
use crate::domain::{Context, Error, Protection, Result, Settings, Status, Task, container_layout};
use crate::environment::{RunContext, TaskEnvironment, Workspace};
use crate::gateway::{Gateway, GatewayEvent};
use crate::runtime::{Chunk, TerminalSize, User};
use crate::scorer::{self, SolutionSide};
use crate::task::Admitted;

const SHELL: &str = "if command -v bash >/dev/null; then exec bash; else exec sh; fi";
/// The engine is asked this often whether the shell runs, since a child that holds its output open hides its end.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Role {
    Agent,
    Scorer,
}

/// The user's end of the shell.
pub struct Console {
    pub input: BoxStream<'static, Bytes>,
    /// Shows a piece of output, and returns false once nobody reads it.
    pub show: Box<dyn FnMut(Chunk) -> bool + Send>,
    /// The terminal's size now, and after each change. With none, the shell gets no terminal.
    pub sizes: Option<BoxStream<'static, TerminalSize>>,
}

/// Runs a shell, and returns its exit code. `console` is called once the container is up.
pub async fn shell(
    task: Task,
    container: ContainerOptions,
    role: Role,
    context: &RunContext,
    console: impl FnOnce() -> Console,
) -> Result<u8> {
    if container.local || task.environment.local {
        return Err(Error::usage("a local trial has no container to open a shell in").with_mend("use your own shell"));
    }
    let options = Options { command: Some(SHELL.into()), container, ..Options::default() };
    let config = TrialConfig::new(Arc::new(task), &options)?;
    let Some(kind) = context.cancel.run_until_cancelled(Box::pin(TrialKind::for_trial(&config, context))).await else {
        return Ok(Status::Interrupted.exit_code());
    };
    let kind = kind?;
    let mut _solution_side = None;
    let (container, user, request) = match (&kind, role) {
        (TrialKind::Checkpointed(environment), Role::Agent) => {
            return Box::pin(as_agent(environment, &config.settings, context, console)).await;
        }
        (TrialKind::Checkpointed(environment), Role::Scorer) => {
            let container =
                environment.containers.start(ContainerRequest::for_task(&environment.task, Data::All)).await?;
            let side = SolutionSide::for_command(&container, &environment.task).await.map_err(Error::environment)?;
            let request = scorer::shell_request(&environment.task, SHELL, side.server(), &container.paths());
            _solution_side = Some(side);
            (container, User::of(container_layout::SCORER_UID), request)
        }
        (TrialKind::Harbor(trial), _) => {
            let (started, user, program) = Box::pin(trial.open_shell(role == Role::Scorer, SHELL)).await?;
            let code = attach(&started.container, user, &program.launch_request(""), context, console).await;
            started.remove().await;
            return code;
        }
    };
    let code = attach(&container, user, &request, context, console).await;
    container.remove().await;
    code
}

/// Opens the shell in a temporary workspace. It answers `run_eval.sh` itself, because a trial would end on a broken
/// scorer, which is just when the task's author wants a shell.
async fn as_agent(
    environment: &TaskEnvironment,
    settings: &Settings,
    context: &RunContext,
    console: impl FnOnce() -> Console,
) -> Result<u8> {
    let dir =
        tempfile::Builder::new().prefix("sandbox-shell-").tempdir().or_environment(|| "cannot make a workspace")?;
    let (mut workspace, solution) = (Workspace::create(dir.path(), environment)?, &environment.task.solution);
    workspace.put_seed(solution)?;
    let (gateway, events) = Gateway::new(workspace.user.uid, solution.shape.clone(), &[]);
    let container = Arc::new(checkpointed::start_container(environment, context, &mut workspace, &gateway).await?);
    let session = async {
        let paths = workspace.paths(&container);
        checkpointed::instructions(&environment.task, settings, &paths).write(&workspace.on_host)?;
        let argv = ["sh", "-c", SHELL].map(Into::into).into();
        let request = Program { argv, ..environment.agent_program(&workspace.user_name, &paths) }.launch_request("");
        workspace.hand_over(&container, None).await?;
        tokio::select! {
            code = attach(&container, workspace.user, &request, context, console) => code,
            never = answer_evaluations(environment, &container, &workspace, events) => never,
        }
    };
    let code = session.await;
    container.remove().await;
    let taken_back = workspace.take_back(None, None).await;
    workspace.on_host.reset_permissions();
    taken_back.and(code)
}

/// Scores each version that `run_eval.sh` sends, and never returns.
async fn answer_evaluations<T>(
    environment: &TaskEnvironment,
    container: &Container,
    workspace: &Workspace,
    mut events: mpsc::UnboundedReceiver<GatewayEvent>,
) -> T {
    while let Some(event) = events.recv().await {
        let GatewayEvent::Evaluate(evaluation) = event else { continue };
        let verdict = async {
            OptionFuture::from(workspace.catch_up()).await;
            let requested = workspace.requested(&environment.task.solution, evaluation.version);
            let Admitted { version, dropped } = requested.map_err(|error| error.to_string())??;
            let scoring = environment.scorer.score(Some((container, workspace.user)), &version).await;
            Ok(Protection::tell(scoring.map_err(|error| error.to_string())?.verdict, &dropped))
        };
        // A shell that has stopped waiting needs no answer.
        let _ = evaluation.reply.send(verdict.await);
    }
    std::future::pending().await
}

/// Starts the shell that `request` describes, and carries its streams until it ends.
async fn attach(
    container: &Container,
    user: User,
    request: &[u8],
    context: &RunContext,
    console: impl FnOnce() -> Console,
) -> Result<u8> {
    // A terminal would echo and alter the request, so it travels ahead of the terminal.
    container.prepare(user, GuestCommand::SaveLaunchRequest, request).await?;
    let Console { input: mut typed, mut show, sizes } = console();
    let (mut input, mut output) = match sizes {
        Some(_) => container.spawn_in_terminal(user, GuestCommand::LaunchSaved).await?,
        None => container.spawn(user, GuestCommand::LaunchSaved).await?,
    };
    let mut sizes = sizes.unwrap_or_else(|| stream::empty().boxed()).fuse();
    if let Some(size) = sizes.next().await {
        output.resize(size).await;
    }
    let send = async {
        while let Some(bytes) = typed.next().await {
            input.send(&bytes).await;
        }
        input.close().await;
        std::future::pending().await
    };
    let receive = async {
        let mut checks = tokio::time::interval_at(tokio::time::Instant::now() + CHECK_INTERVAL, CHECK_INTERVAL);
        loop {
            tokio::select! {
                chunk = output.next() => match chunk.map(&mut show) {
                    Some(true) => {}
                    Some(false) => return Ok(Status::Interrupted.exit_code()),
                    None => break,
                },
                Some(size) = sizes.next() => output.resize(size).await,
                _ = checks.tick() => if output.is_running().await == Some(false) {
                    container.kill_all(user).await;
                },
            }
        }
        let code = output.exit_code().await.and_then(|code| code.try_into().ok());
        code.ok_or_else(|| Error::environment("the shell's container was stopped"))
    };
    tokio::select! {
        code = receive => code,
        never = send => never,
        () = context.cancel.cancelled() => Ok(Status::Interrupted.exit_code()),
    }
}
