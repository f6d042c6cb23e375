//! One start of the optimizer's CLI, in a container of its own that has no network and nothing of the host's.

use std::path::PathBuf;
use std::time::Duration;

use nix::sys::signal::Signal;
use secrecy::ExposeSecret;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::Instant;

use super::no_model;
use crate::agent::{Catalogue, Launch, Lines, StreamEvent};
use crate::config::{ModelAccess, TrialConfig};
use crate::domain::{Error, Fault, FaultKind, Result, Settings, Step, StopReason, container_layout, text};
use crate::environment::{RunContext, TaskEnvironment};
use crate::gateway::{Gateway, GatewayEvent, OFFERS_TOOLS, SessionPolicy};
use crate::record::roles::{Call, Role, Spending};
use crate::runtime::archive::{Content, Entry};
use crate::runtime::guest::Program;
use crate::runtime::timing_lock::SharedLoadLock;
use crate::runtime::{Chunk, Container, ExecOutput, Mount, User};
use crate::scorer::{ContainerRequest, Data, ScoringService};
use crate::trial::ending::{ExitSignals, SessionExit, StopCause};

const USER: User = User::of(1000);
const CATALOGUE: &str = "/eval/models.json";
const MAX_CATALOGUE_BYTES: usize = 32 << 20;
/// Far more than any answer that fits a schema of ours.
const MAX_REPLY_CHARACTERS: usize = 200_000;
const STDERR_TAIL: usize = 4000;
const GRACE: Duration = Duration::from_secs(3);
const TIME_TO_START: Duration = Duration::from_secs(60);

/// All that it takes to start the CLI.
pub struct Booth {
    pub model: ModelAccess,
    pub settings: Settings,
    /// Our copy of the CLI.
    pub program: PathBuf,
    judge: ScoringService,
    cli_mount: Option<Mount>,
}

pub struct Heard {
    pub call: Call,
    pub ending: SessionExit,
    /// A usage limit that binds the next call.
    pub limit: Option<Fault>,
}

/// What one start has shown so far.
struct Hearing<'a> {
    model: &'a ModelAccess,
    call: Call,
    evidence: ExitSignals,
    lines: Lines,
    response: Option<String>,
    reply: String,
    limit: Option<Fault>,
    /// Only starting the CLI loads the machine.
    busy: Option<SharedLoadLock>,
}

impl Booth {
    pub async fn prepare(TrialConfig { task, settings, model, .. }: TrialConfig, context: &RunContext) -> Result<Self> {
        let model = model.ok_or_else(no_model)?;
        let (images, TaskEnvironment { mut judge, .. }) =
            TaskEnvironment::prepare(&task, &settings.conditions, Some((model.cli, &model.source)), context).await?;
        judge
            .outlet
            .files
            .push(Entry { owner: USER.uid, ..Entry::new(container_layout::AGENT_HOME, 0o700, Content::Folder) });
        let program = images.program().map(PathBuf::from).unwrap_or_default();
        Ok(Self { model, settings, program, judge, cli_mount: images.built.and_then(|built| built.cli_mount) })
    }

    /// A script goes on after `requests_sent`.
    pub async fn call(&self, prompt: &str, requests_sent: u64, context: &RunContext) -> Heard {
        let (gateway, mut reports) = Gateway::new(USER.uid, self.judge.task.solution.shape.clone(), &[]);
        let (served_model, reply, error, requests, spent) = Default::default();
        let call = Call { by: Role::of(&self.settings), served_model, reply, error, requests, spent };
        let (evidence, lines, response, reply, limit, busy) = Default::default();
        let mut hearing = Hearing { model: &self.model, call, evidence, lines, response, reply, limit, busy };
        let mut container = None;
        let converse = async {
            hearing.busy = Some(SharedLoadLock::when_allowed().await);
            let mounts = Vec::from_iter(self.cli_mount.clone());
            let site = ContainerRequest { image: None, data: Data::Public, mounts, gateway: Some(gateway.sink()) };
            let container = container.insert(self.judge.start(site).await?);
            let pass = self.model.pass(&self.settings).ok_or_else(no_model)?;
            gateway.admit(SessionPolicy { allows_tools: false, requests_sent, ..pass });
            let mut output = self.launch(container, prompt).await?;
            hearing.follow(&mut output, &gateway, &mut reports, self.settings.silence_timeout).await;
            hearing.stop(&mut output, container).await;
            Ok(())
        };
        match context.cancel.run_until_cancelled(converse).await {
            None => hearing.evidence.cut = Some(StopCause::Interrupted),
            Some(Err(error)) => hearing.evidence.cut = Some(StopCause::Failure(error)),
            Some(Ok(())) => {}
        }
        if let Some(container) = container {
            container.remove().await;
        }
        gateway.dismiss().await;
        while let Ok(report) = reports.try_recv() {
            hearing.note(report);
        }
        hearing.conclude()
    }

    async fn launch(&self, container: &Container, prompt: &str) -> Result<ExecOutput> {
        let ModelAccess { cli, login, name, .. } = &self.model;
        let mut program = Program { directory: container_layout::WORKSPACE.into(), ..Program::default() };
        program.set_user("agent", container_layout::AGENT_HOME);
        program.unset = cli.variable_prefixes().to_vec();
        let catalogue = cli.catalogue();
        if let Some(catalogue) = &catalogue {
            self.put_catalogue(container, catalogue, program.clone()).await?;
        }
        let launch = Launch {
            token: &login.token,
            login_source: login.source,
            account: login.account.as_deref(),
            model: name,
            effort: self.settings.effort.as_deref(),
            turns_left: self.settings.max_turns,
            session: None,
            places: &container.places(),
            bridge_url: None,
            has_own_tools: false,
            catalogue: catalogue.map(|_| CATALOGUE),
            tool_timeout: TIME_TO_START,
        };
        cli.command(&launch, &mut program);
        start(container, &program, prompt).await
    }

    async fn put_catalogue(&self, container: &Container, catalogue: &Catalogue, mut program: Program) -> Result<()> {
        let binary = format!("{}/{}", container_layout::CLI_DIR, self.model.cli.origin().command());
        program.argv = [&*binary].iter().chain(catalogue.arguments).map(ToString::to_string).collect();
        let (mut output, mut printed) = (start(container, &program, "").await?, Vec::new());
        while let Ok(Some(chunk)) = tokio::time::timeout(TIME_TO_START, output.next()).await
            && printed.len() < MAX_CATALOGUE_BYTES
        {
            if let Chunk::Stdout(bytes) = chunk {
                printed.extend_from_slice(&bytes);
            }
        }
        let text = (catalogue.without_tools)(&printed).ok_or_else(|| keeps_tools("does not list its models"))?;
        container.put(vec![Entry::text(CATALOGUE, text)]).await
    }
}

async fn start(container: &Container, program: &Program, input_text: &str) -> Result<ExecOutput> {
    let (mut input, output) = container.exec(USER, &["launch"]).await?;
    let mut orders = Vec::new();
    program.encode(&mut orders, 0);
    orders.extend(input_text.bytes());
    // It ends with the container, if the program never reads it.
    tokio::spawn(async move {
        input.send(&orders).await;
        input.close().await;
    });
    Ok(output)
}

fn keeps_tools(how: &str) -> Error {
    Error::environment(format!("the CLI {how}, so it cannot be run with no tools"))
        .with_mend("use the pinned version of the CLI, and one of the models that it lists")
}

impl Hearing<'_> {
    /// Until the CLI ends, or there is a reason to stop it.
    async fn follow(
        &mut self,
        output: &mut ExecOutput,
        gateway: &Gateway,
        reports: &mut UnboundedReceiver<GatewayEvent>,
        silence: Duration,
    ) {
        let mut deadline = Instant::now() + silence.max(TIME_TO_START);
        while self.evidence.cut.is_none() {
            tokio::select! {
                biased;
                Some(report) = reports.recv() => self.note(report),
                chunk = output.next() => match chunk {
                    Some(chunk) => self.hear(chunk),
                    None => return,
                },
                () = tokio::time::sleep_until(deadline) => {
                    self.evidence.cut = (!gateway.take_activity()).then_some(StopCause::Silence);
                    deadline = Instant::now() + silence;
                }
            }
        }
    }

    /// A CLI that was held at its second request may not have printed the first answer yet.
    async fn stop(&mut self, output: &mut ExecOutput, container: &Container) {
        if self.evidence.cut.is_some() {
            container.signal(USER, Signal::SIGINT).await;
            let deadline = Instant::now() + GRACE;
            while let Ok(Some(chunk)) = tokio::time::timeout_at(deadline, output.next()).await {
                self.hear(chunk);
            }
        } else if self.evidence.outcome.is_none() {
            self.evidence.return_code = output.exit_code().await;
            self.evidence.cut = container.is_lost().await.then(|| {
                StopCause::Failure(Error::environment("the container was stopped from outside, or the engine was"))
            });
        }
    }

    fn note(&mut self, report: GatewayEvent) {
        let evidence = &mut self.evidence;
        self.busy = None;
        match report {
            GatewayEvent::Request => self.call.requests += 1,
            GatewayEvent::Response(response) => {
                self.call.spent = [self.call.spent, Spending::from(&response)].into_iter().sum();
                if response.is_turn {
                    (evidence.has_turn, evidence.turns_are_spent, evidence.standing_fault) = (true, true, None);
                    self.call.served_model = Some(response.model);
                }
            }
            GatewayEvent::Fault(fault) if matches!(fault.kind, FaultKind::Transient | FaultKind::Request) => {
                evidence.standing_fault = Some(fault)
            }
            GatewayEvent::Fault(fault) => drop(evidence.fatal_fault.get_or_insert(fault)),
            GatewayEvent::PlanSpent(limit) => self.limit = Some(limit),
            GatewayEvent::Held(closure) => drop(evidence.cut.get_or_insert(StopCause::Held(closure))),
            GatewayEvent::Refused { reason, .. } if reason == OFFERS_TOOLS => {
                evidence.cut = Some(StopCause::Failure(keeps_tools("offered the model a tool")))
            }
            _ => {}
        }
    }

    fn hear(&mut self, chunk: Chunk) {
        let (cli, token) = (self.model.cli, self.model.login.token.expose_secret());
        let bytes = match chunk {
            Chunk::Stdout(bytes) => bytes,
            Chunk::Stderr(bytes) => {
                let all = [self.evidence.stderr_tail.as_bytes(), &bytes].concat();
                let all = text::redact(&all, token);
                return self.evidence.stderr_tail = text::tail(&String::from_utf8_lossy(&all), STDERR_TAIL);
            }
        };
        for said in self.lines.push(&bytes).iter().flat_map(|line| cli.read(&text::redact(line, token))) {
            // An earlier response broke off, and an earlier message was an aside.
            match said {
                StreamEvent::Response(id) if self.response.as_ref() != Some(&id) => {
                    (self.response, self.reply) = (Some(id), String::new())
                }
                StreamEvent::Step(Step::Text { text }) => {
                    let before = if cli.marks_responses() { &*self.reply } else { "" };
                    self.reply = text::head(&format!("{before}{text}"), MAX_REPLY_CHARACTERS);
                }
                StreamEvent::Outcome(outcome) => self.evidence.outcome = Some(outcome),
                _ => {}
            }
        }
    }

    fn conclude(self) -> Heard {
        let ending = self.evidence.ending();
        let is_answered = matches!(ending, SessionExit::Stopped(StopReason::Finished | StopReason::TurnLimit));
        let reply = (self.call.spent.responses > 0).then_some(self.reply);
        let call = Call { reply, error: (!is_answered).then(|| ending.to_string()), ..self.call };
        Heard { call, ending, limit: self.limit }
    }
}
