//! The optimizer: a second model, which reads trials and has no tools. Only a checked answer counts as one.

mod answer;
mod call;
mod digest;
pub(crate) mod quote;
mod routing;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::watch;

pub(crate) use answer::{object, words};
pub(crate) use digest::{Detail, TrialDigest};
pub(crate) use routing::{OptimizerOptions, SharedOptions};

use self::call::{Booth, Heard};
use crate::config::{self, Options, TrialConfig};
use crate::domain::{End, Error, Fault, Progress, Result, Settings, Status, StopReason, Task, text, units};
use crate::environment::RunContext;
use crate::record::roles::Call;
use crate::task;
use crate::trial::ending::SessionExit;
use crate::trial::remedy::{RetryAction, RetryPolicy, Wording, fail};

/// How many empty or malformed answers end a question.
const TRIES: u32 = 3;
const WORDING: Wording = Wording { again: "the same command", model_flag: "--optimizer-model" };

pub struct Optimizer {
    pub settings: Settings,
    /// The most bytes of trials that a question quotes.
    pub room: usize,
    task: Arc<Task>,
    options: Options,
    /// A usage limit that an answer has revealed. It binds every later call.
    limit: watch::Sender<Option<Fault>>,
}

pub struct Question {
    /// Ends with the schema.
    pub prompt: String,
    /// Those of earlier questions, after which a script goes on.
    pub requests_before: u64,
    schema: Value,
}

impl Question {
    pub fn new(body: &str, schema: Value) -> Self {
        let form = "Answer with one JSON object, and nothing else. It must fit this JSON Schema:";
        Self { prompt: format!("{body}\n## Your answer\n\n{form}\n\n{schema}\n"), requests_before: 0, schema }
    }
}

impl Optimizer {
    /// Refuses what cannot work, and starts nothing. `shared` has the flags that may set both roles.
    pub fn new(shared: &Options, own: &OptimizerOptions) -> Result<Self> {
        let (task, options) = (Arc::new(task::bare("optimizer")), own.route(shared)?);
        let settings = TrialConfig::new(task.clone(), &options).map_err(|error| routing::blame(&error))?.settings;
        Ok(Self { settings, room: own.room(), task, options, limit: watch::Sender::new(None) })
    }

    pub fn fingerprint(&self) -> Result<String> {
        Ok(task::hash::of_value([config::fingerprint(&self.settings)?, self.room.to_string()].into()))
    }

    /// Asks until an answer fits the schema and `accept`, whose error tells the model what to mend. Adds to `calls`.
    pub async fn ask<A: DeserializeOwned, T>(
        &self,
        question: &Question,
        accept: impl Fn(A) -> Result<T, String>,
        calls: &mut Vec<Call>,
        context: &RunContext,
    ) -> Result<T, End> {
        // The login may have changed since it was checked.
        let plan = TrialConfig::new(self.task.clone(), &self.options)
            .map_err(|error| End::failed(Status::AuthFailed, error))?;
        let booth = context.cancel.run_until_cancelled(Box::pin(Booth::prepare(plan, context))).await;
        let booth = booth.ok_or_else(End::interrupted)?.map_err(|error| End::of(&error))?;
        let mut asker = Asker {
            booth,
            requests_before: question.requests_before,
            limit: &self.limit,
            calls,
            context,
            remedies: RetryPolicy::new(WORDING),
        };
        let (mut prompt, mut tries) = (question.prompt.clone(), 0);
        loop {
            let reply = asker.reply(&prompt).await?;
            let complaint = match answer::read(&reply, &question.schema).and_then(&accept) {
                Ok(answer) => return Ok(answer),
                Err(complaint) => complaint,
            };
            asker.calls.last_mut().into_iter().for_each(|call| call.error = Some(complaint.clone()));
            tries += 1;
            if tries == TRIES {
                let raw = text::head(&reply, 2000);
                let cause = format!("no usable answer in {TRIES} tries: {complaint}\nThe last reply was: {raw:?}");
                return fail(
                    Status::AgentFailed,
                    cause,
                    "the same command asks again; or give another --optimizer-model",
                );
            }
            prompt =
                format!("{}\nYour last answer was refused: {}\n", question.prompt, quote::whole(&complaint.into()));
        }
    }
}

struct Asker<'a> {
    booth: Booth,
    requests_before: u64,
    limit: &'a watch::Sender<Option<Fault>>,
    calls: &'a mut Vec<Call>,
    context: &'a RunContext,
    remedies: RetryPolicy,
}

impl Asker<'_> {
    /// Starts the CLI again after each fault that can be mended, until the model has answered.
    async fn reply(&mut self, prompt: &str) -> Result<String, End> {
        let limit = self.limit.borrow().clone();
        if let Some(limit) = limit.filter(|limit| limit.retry_at.is_none_or(|reset| reset > Timestamp::now())) {
            self.mend(&limit).await?;
        }
        if self.booth.model.login.renewable && self.booth.model.login.has_expired() {
            self.renew("the login has expired").await?;
        }
        loop {
            let sent = self.calls.iter().map(|call| call.requests).fold(self.requests_before, u64::saturating_add);
            let Heard { call, ending, limit } = Box::pin(self.booth.call(prompt, sent, self.context)).await;
            if limit.is_some() {
                self.limit.send_replace(limit);
            }
            let reply = call.reply.clone();
            self.calls.push(call);
            let fault = match (ending, reply) {
                (SessionExit::Stopped(StopReason::Finished | StopReason::TurnLimit), Some(reply)) => {
                    self.remedies = RetryPolicy::new(WORDING);
                    return Ok(reply);
                }
                (SessionExit::Fault(fault), _) => fault,
                (SessionExit::Interrupted, _) => return Err(End::interrupted()),
                (SessionExit::Failure(error), _) => return Err(End::of(&error)),
                (ending, _) => {
                    let mend = "if the request was too long, lower --evidence-size";
                    return fail(Status::AgentFailed, ending.to_string(), mend);
                }
            };
            self.mend(&fault).await?;
        }
    }

    async fn mend(&mut self, fault: &Fault) -> Result<(), End> {
        match self.remedies.choose(fault, &self.booth.settings)? {
            RetryAction::Renew(why) => self.renew(&why).await,
            RetryAction::Wait(_, pause) => self.wait(pause, &fault.to_string()).await,
        }
    }

    async fn renew(&mut self, why: &str) -> Result<(), End> {
        let Booth { model, program, .. } = &mut self.booth;
        self.remedies.renew(model, program, why, &self.context.force_cancel).await
    }

    /// By the wall clock, which goes on while the machine sleeps.
    async fn wait(&self, pause: Duration, why: &str) -> Result<(), End> {
        let (until, shown) = (Timestamp::now().checked_add(pause).unwrap_or_default(), units::show_duration(pause));
        (self.context.progress)(Progress::Began(format!("The optimizer waits {shown}: {why}")));
        while Timestamp::now() < until && !self.context.cancel.is_cancelled() {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        (self.context.progress)(Progress::Ended);
        if self.context.cancel.is_cancelled() { Err(End::interrupted()) } else { Ok(()) }
    }
}

fn no_model() -> Error {
    Error::usage("the optimizer must be Claude Code or Codex, which can be run with no tools")
        .with_mend("give --optimizer-agent claude-code or --optimizer-agent codex")
}
