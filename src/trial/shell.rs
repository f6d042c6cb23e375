//! A shell where a task's agent or its scorer stands. Nothing of it is recorded.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use tokio::sync::mpsc;

use super::launch;
use super::stage::TrialSupervisor;
use crate::config::{ContainerOptions, Options, TrialConfig};
use crate::domain::{Context, Error, Result, Status, Task, container_layout, text};
use crate::environment::{Images, RunContext, TaskEnvironment};
use crate::gateway::{Gateway, GatewayEvent};
use crate::runtime::{Chunk, Container, TerminalSize, User};
use crate::scorer::{self, ContainerRequest, Data, ScoringService};

const SHELL: &str = "if command -v bash >/dev/null; then exec bash; else exec sh; fi";
/// A child that keeps the output open would otherwise hide the shell's end.
const BETWEEN_CHECKS: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Role {
    Agent,
    Scorer,
}

/// The user's end of the shell.
pub struct Console {
    pub input: BoxStream<'static, Bytes>,
    /// False once nobody reads.
    pub show: Box<dyn FnMut(Chunk) -> bool + Send>,
    /// The size now, and after each change. With none, the shell gets no terminal.
    pub sizes: Option<BoxStream<'static, TerminalSize>>,
}

/// Gives the shell's exit code. `console` is called once the container is up.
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
    let plan =
        TrialConfig::new(Arc::new(task), &Options { command: Some(SHELL.into()), container, ..Options::default() })?;
    if let Some(details) = plan.task.harbor() {
        let open = Box::pin(super::harbor::open_shell(&plan, details, role == Role::Scorer, SHELL, context));
        let Some(opened) = context.cancel.run_until_cancelled(open).await else {
            return Ok(Status::Interrupted.exit_code());
        };
        let (container, user, orders) = opened?;
        let code = attend(&container, user, &orders, context, console).await;
        container.remove().await;
        return code;
    }
    let Some(prepared) = context.cancel.run_until_cancelled(super::course::prepare(&plan, context)).await else {
        return Ok(Status::Interrupted.exit_code());
    };
    let (images, bench) = prepared?;
    match role {
        Role::Agent => Box::pin(as_agent(&plan, &images, &bench, context, console)).await,
        Role::Scorer => Box::pin(as_scorer(&bench.judge, context, console)).await,
    }
}

async fn as_agent(
    plan: &TrialConfig,
    images: &Images,
    bench: &TaskEnvironment,
    context: &RunContext,
    console: impl FnOnce() -> Console,
) -> Result<u8> {
    let dir =
        tempfile::Builder::new().prefix("sandbox-shell-").tempdir().or_environment(|| "cannot make a workspace")?;
    let mut recorder = super::begin(plan, dir.path(), RunContext::default().observer)?;
    let mut stage = TrialSupervisor::new(&mut recorder, context, bench, images)?;
    let solution = &plan.task.solution;
    // A trial would end on a broken scorer, which is just when its author wants a shell. So we answer run_eval.sh.
    let (gateway, reports) = Gateway::new(stage.user.uid, solution.shape.clone(), &[]);
    stage.gateway = gateway;
    let session = async {
        solution.seed.iter().try_for_each(|seed| stage.mounts.put_solution(&solution.shape, seed))?;
        let container = stage.container().await?;
        let mut orders = Vec::new();
        launch::prepare(&stage, plan, &container.places(), true)?.0.encode(&mut orders, 0);
        stage.lender.lend().await?;
        tokio::select! {
            code = attend(&container, stage.user, &orders, context, console) => code,
            never = answer_evaluations(&bench.judge, &container, reports) => never,
        }
    };
    let code = session.await;
    stage.remove_container().await;
    let taken = stage.lender.take_back().await;
    stage.mounts.tidy();
    taken.and(code)
}

/// In a container like a confirmation's.
async fn as_scorer(judge: &ScoringService, context: &RunContext, console: impl FnOnce() -> Console) -> Result<u8> {
    let container =
        judge.start(ContainerRequest { image: None, data: Data::All, mounts: Vec::new(), gateway: None }).await?;
    let orders = scorer::shell_orders(&judge.task, SHELL, &container.places());
    let code = attend(&container, User::of(container_layout::SCORER_UID), &orders, context, console).await;
    container.remove().await;
    code
}

/// Never completes.
async fn answer_evaluations<T>(
    judge: &ScoringService,
    container: &Container,
    mut reports: mpsc::UnboundedReceiver<GatewayEvent>,
) -> T {
    while let Some(report) = reports.recv().await {
        let GatewayEvent::Evaluate(evaluation) = report else { continue };
        let verdict = match evaluation.version {
            Ok(version) => judge.score(Some(container), &version).await.map_err(|error| error.to_string()),
            Err(reason) => Err(reason),
        };
        let _ = evaluation.reply.send(verdict.map(|scoring| scoring.verdict));
    }
    std::future::pending().await
}

/// Starts the shell that `orders` describe, and carries its streams until it ends.
async fn attend(
    container: &Container,
    user: User,
    orders: &[u8],
    context: &RunContext,
    console: impl FnOnce() -> Console,
) -> Result<u8> {
    leave_orders(container, user, orders).await?;
    let Console { input: mut typed, mut show, sizes } = console();
    let (mut input, mut output) = match sizes {
        Some(_) => container.exec_in_terminal(user, &["enter"]).await?,
        None => container.exec(user, &["enter"]).await?,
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
        let mut checks = tokio::time::interval_at(tokio::time::Instant::now() + BETWEEN_CHECKS, BETWEEN_CHECKS);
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

/// A terminal would echo and alter them, so they travel ahead of it.
async fn leave_orders(container: &Container, user: User, orders: &[u8]) -> Result<()> {
    let (mut input, mut output) = container.exec(user, &["stash"]).await?;
    input.send(orders).await;
    input.close().await;
    let mut said = String::new();
    while let Some(Chunk::Stdout(bytes) | Chunk::Stderr(bytes)) = output.next().await {
        said.push_str(&String::from_utf8_lossy(&bytes));
    }
    match output.exit_code().await {
        Some(0) => Ok(()),
        _ => Err(Error::environment(format!("cannot start the shell: {}", text::one_line(&said, 300)))),
    }
}
