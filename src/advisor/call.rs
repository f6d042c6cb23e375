//! One start of the optimizer's CLI, in a container of its own that has no network and nothing of the host's.

use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::Interval;

use crate::agent::Catalogue;
use crate::config::ModelAccess;
use crate::container::{Container, GuestCommand, OutputLimits, Program};
use crate::domain::{Error, Fault, Result, Settings, SolutionKind, Step, StopReason, container_layout, text};
use crate::environment::{CliEnvironment, RunContext};
use crate::gateway::{Gateway, GatewayEvent};
use crate::record::roles::{Call, Role, Spending};
use crate::runner::{
    Clock, LaunchSpec, LoopEvent, Segment, SegmentHost, SessionExit, Spent, StopCause, StreamItem, TICK,
};
use crate::runtime::archive::Entry;
use crate::runtime::timing_lock::SharedLoadLock;

const CATALOGUE: &str = "/eval/models.json";
const CATALOGUE_LIMITS: OutputLimits = OutputLimits::head(32 << 20, Duration::from_secs(120));
/// The CLI has no tools, but must be given a limit for them.
const TOOL_TIMEOUT: Duration = Duration::from_secs(60);
/// This is far more than any answer that fits one of our schemas.
const MAX_REPLY_CHARACTERS: usize = 200_000;

pub struct CallResult {
    pub call: Call,
    pub exit: SessionExit,
    /// A usage limit that binds the next call.
    pub limit: Option<Fault>,
}

/// Collects the reply and the spending of one call.
struct Host<'a> {
    context: &'a RunContext,
    model: &'a ModelAccess,
    events: UnboundedReceiver<GatewayEvent>,
    ticks: Interval,
    clock: Clock,
    requests_before: u64,
    call: Call,
    reply: String,
    limit: Option<Fault>,
    /// Held until the first request, since only starting the CLI loads the machine.
    load_lock: Option<SharedLoadLock>,
}

/// Gives `prompt` to the model once. A script continues after `requests_before` requests.
pub async fn run(
    environment: &CliEnvironment,
    settings: &Settings,
    model: &ModelAccess,
    prompt: &str,
    requests_before: u64,
    context: &RunContext,
) -> CallResult {
    let (gateway, events) = Gateway::new(CliEnvironment::USER.uid, SolutionKind::Container, &[]);
    let mut host = Host {
        context,
        model,
        events,
        ticks: tokio::time::interval(TICK),
        clock: Clock::stopped_at(0.0),
        requests_before,
        call: Call {
            by: Role::of(settings),
            served_model: None,
            reply: None,
            error: None,
            requests: 0,
            spent: Spending::default(),
        },
        reply: String::new(),
        limit: None,
        load_lock: None,
    };
    let start = async {
        host.load_lock = Some(SharedLoadLock::acquire(context.engine.get()).await);
        environment.start(gateway.sink()).await
    };
    let exit = match context.cancel.run_until_cancelled(start).await {
        None => SessionExit::Interrupted,
        Some(Err(error)) => SessionExit::Failure(error),
        Some(Ok(container)) => {
            let exit = run_in(&container, &gateway, settings, prompt, &mut host).await;
            container.remove().await;
            exit.unwrap_or_else(SessionExit::Failure)
        }
    };
    let is_answered = matches!(exit, SessionExit::Stopped(StopReason::Finished | StopReason::TurnLimit));
    let reply = (host.call.spent.responses > 0).then_some(host.reply);
    let call = Call { reply, error: (!is_answered).then(|| exit.to_string()), ..host.call };
    CallResult { call, exit, limit: host.limit }
}

async fn run_in(
    container: &Container,
    gateway: &Gateway,
    settings: &Settings,
    prompt: &str,
    host: &mut Host<'_>,
) -> Result<SessionExit> {
    let (model, context) = (host.model, host.context);
    let mut program = Program { directory: container_layout::WORKSPACE.into(), ..Program::default() };
    program.set_user("agent", container_layout::AGENT_HOME);
    let catalogue = model.cli.catalogue();
    if let Some(catalogue) = &catalogue {
        put_catalogue(container, model, catalogue, program.clone()).await?;
    }
    let spec = LaunchSpec {
        settings,
        model: Some(model),
        program,
        paths: &container.paths(),
        prompt,
        session: None,
        allows_tools: false,
        catalogue: catalogue.map(|_| CATALOGUE),
        tool_timeout: TOOL_TIMEOUT,
        mcp_servers: &[],
        keeps_processes: false,
    };
    let mut segment = Segment::start(&spec, container, CliEnvironment::USER, gateway, host.spent()).await?;
    segment.run(host, &context.force_cancel).await;
    Ok(segment.finish(host.spent()).exit)
}

/// Has the CLI print its list of models, and puts a copy in the container in which no model has tools.
async fn put_catalogue(
    container: &Container,
    model: &ModelAccess,
    catalogue: &Catalogue,
    mut program: Program,
) -> Result<()> {
    let binary = format!("{}/{}", container_layout::CLI_DIR, model.cli.origin().command());
    program.argv = [&*binary].iter().chain(catalogue.arguments).map(ToString::to_string).collect();
    program.unset = model.cli.variable_prefixes().to_vec();
    let request = program.launch_request("");
    let output = container.run(CliEnvironment::USER, GuestCommand::Launch, &request, CATALOGUE_LIMITS).await?;
    let text = (catalogue.without_tools)(&output.stdout).ok_or_else(|| keeps_tools("does not list its models"))?;
    container.put(vec![Entry::text(CATALOGUE, text)]).await
}

fn keeps_tools(how: &str) -> Error {
    Error::environment(format!("the CLI {how}, so it cannot be run with no tools"))
        .with_mend("use the pinned version of the CLI, and one of the models that it lists")
}

impl Host<'_> {
    fn handle(&mut self, event: GatewayEvent) -> LoopEvent {
        self.load_lock = None;
        let loop_event = LoopEvent::from(&event);
        match event {
            GatewayEvent::Request => self.call.requests += 1,
            GatewayEvent::Response(response) => {
                self.call.spent = [self.call.spent, Spending::from(&response)].into_iter().sum();
                if response.is_turn {
                    self.call.served_model = Some(response.model);
                }
            }
            GatewayEvent::SubscriptionSpent(limit) => self.limit = Some(limit),
            GatewayEvent::OfferedTools => return keeps_tools("offered the model a tool").into(),
            _ => {}
        }
        loop_event
    }
}

impl SegmentHost for Host<'_> {
    fn clock(&mut self) -> &mut Clock {
        &mut self.clock
    }

    fn spent(&self) -> Spent {
        Spent {
            requests: self.requests_before.saturating_add(self.call.requests),
            responses: self.call.spent.responses,
            turns: self.call.served_model.is_some().into(),
            ..Spent::default()
        }
    }

    async fn next_event(&mut self) -> LoopEvent {
        tokio::select! {
            biased;
            () = self.context.cancel.cancelled() => LoopEvent::Stop(StopCause::Interrupted),
            Some(event) = self.events.recv() => self.handle(event),
            _ = self.ticks.tick() => LoopEvent::Tick,
        }
    }

    fn pending_event(&mut self) -> Option<LoopEvent> {
        let event = self.events.try_recv().ok()?;
        Some(self.handle(event))
    }

    /// Keeps the text of the last response alone, since an earlier one broke off or was an aside.
    fn record(&mut self, item: StreamItem) -> LoopEvent {
        let marks_responses = self.model.cli.marks_responses();
        match item {
            StreamItem::TurnBegan if marks_responses => self.reply.clear(),
            StreamItem::Step { step: Step::Text { text }, .. } => {
                let before = if marks_responses { &*self.reply } else { "" };
                self.reply = text::head(&format!("{before}{text}"), MAX_REPLY_CHARACTERS);
            }
            _ => {}
        }
        LoopEvent::Nothing
    }
}
