//! Starts the optimizer's CLI again after each fault that a retry can fix, until the model has replied.

use std::path::Path;

use jiff::Timestamp;
use tokio::sync::watch;

use super::call::{self, CallResult};
use crate::config::ModelAccess;
use crate::domain::{Error, Failure, Fault, Progress, Settings, Status, StopReason, WaitCause, units};
use crate::environment::{CliEnvironment, RunContext};
use crate::record::roles::Call;
use crate::runner::{Attempt, Retryable, SessionExit, TICK, run_with_retries};

/// Gets replies to the prompts of one question.
pub struct Asker<'a> {
    pub settings: &'a Settings,
    pub model: ModelAccess,
    pub environment: CliEnvironment,
    /// The number of requests that earlier questions sent.
    pub requests_before: u64,
    /// A usage limit that an earlier answer has revealed.
    pub limit: &'a watch::Sender<Option<Fault>>,
    pub calls: &'a mut Vec<Call>,
    pub context: &'a RunContext,
}

struct Attempts<'a, 'b> {
    asker: &'a mut Asker<'b>,
    prompt: &'a str,
    /// A usage limit to wait out before the first call.
    known_limit: Option<Fault>,
}

impl Asker<'_> {
    pub async fn reply_to(&mut self, prompt: &str) -> Result<String, Failure> {
        let still_binds = |limit: &Fault| limit.retry_at.is_none_or(|reset| reset > Timestamp::now());
        let (context, known_limit) = (self.context, self.limit.borrow().clone().filter(still_binds));
        run_with_retries(&mut Attempts { asker: self, prompt, known_limit }, context).await
    }
}

impl Retryable for Attempts<'_, '_> {
    type Output = String;
    const MODEL_FLAG: &'static str = "--optimizer-model";

    fn settings(&self) -> &Settings {
        self.asker.settings
    }

    fn model(&mut self) -> Option<(&mut ModelAccess, &Path)> {
        Some((&mut self.asker.model, &self.asker.environment.program))
    }

    /// Returns 0, since the first turn is the reply and ends the attempts.
    fn turns(&self) -> u32 {
        0
    }

    async fn attempt(&mut self) -> Result<Attempt<String>, Failure> {
        if let Some(limit) = self.known_limit.take() {
            return Ok(Attempt::Fault(limit));
        }
        let Asker { settings, model, environment, requests_before, limit, calls, context } = &mut *self.asker;
        let requests_sent = calls.iter().map(|call| call.requests).fold(*requests_before, u64::saturating_add);
        let CallResult { call, exit, limit: revealed } =
            Box::pin(call::run(environment, settings, model, self.prompt, requests_sent, context)).await;
        if revealed.is_some() {
            limit.send_replace(revealed);
        }
        let (reply, has_asked) = (call.reply.clone(), call.requests > 0);
        calls.push(call);
        match (exit, reply) {
            (SessionExit::Stopped(StopReason::Finished | StopReason::TurnLimit), Some(reply)) => {
                Ok(Attempt::Done(reply))
            }
            (SessionExit::Fault(fault), _) => Ok(Attempt::Fault(fault)),
            (SessionExit::Interrupted, _) => Err(Failure::interrupted()),
            (SessionExit::Failure(error) | SessionExit::HostFault(error), _) => Err(error.into()),
            (exit @ SessionExit::Unanswered, _) if has_asked => {
                let error = Error::usage(exit.to_string()).with_mend("wait for the vendor to recover");
                Err(Failure::new(Status::ProviderFailed, error.resumable()))
            }
            (exit, _) => {
                let error =
                    Error::usage(exit.to_string()).with_mend("if the request was too long, lower --evidence-size");
                Err(Failure::new(Status::AgentFailed, error))
            }
        }
    }

    async fn wait(&mut self, _: WaitCause, until: Timestamp, fault: &Fault) -> Result<(), Failure> {
        let context = self.asker.context;
        let pause = units::show_duration(until.duration_since(Timestamp::now()).unsigned_abs());
        let _step = Progress::begin(&context.progress, format!("The optimizer waits {pause}: {fault}"));
        while Timestamp::now() < until && !context.cancel.is_cancelled() {
            tokio::time::sleep(TICK).await;
        }
        Ok(())
    }
}
