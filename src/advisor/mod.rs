//! Asks the optimizer, a second model that reads trials and has no tools. Only an answer that passes our checks counts.

mod answer;
mod attempts;
mod call;
mod digest;
pub(crate) mod quote;
mod routing;

use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::watch;

pub(crate) use answer::{object, words};
pub(crate) use digest::{Detail, TrialDigest};
pub(crate) use routing::{OptimizerOptions, SharedOptions};

use self::attempts::Asker;
use crate::config::{self, ModelAccess, Options};
use crate::domain::{Error, Failure, Fault, Result, Settings, Status, text};
use crate::environment::{CliEnvironment, RunContext};
use crate::record::roles::Call;
use crate::task;

/// This many empty or malformed answers end a question.
const TRIES: u32 = 3;

pub struct Optimizer {
    pub settings: Settings,
    /// The most bytes of trials that a question quotes.
    pub max_evidence_bytes: usize,
    /// A usage limit that an answer has revealed. It binds every later call.
    limit: watch::Sender<Option<Fault>>,
}

pub struct Question {
    /// The prompt, which ends with the schema.
    pub prompt: String,
    /// The number of requests that earlier questions sent. A script continues after them.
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
    /// Checks the flags and the login, and starts nothing. `shared` has the flags that may set both roles.
    pub fn new(shared: &Options, own: &OptimizerOptions) -> Result<Self> {
        let options = own.route(shared)?;
        let checked =
            config::settings_without_task(&options).and_then(|settings| find_model(&settings).map(|_| settings));
        // The checks name the flags of `run`, which may not be the ones that were given.
        let settings = checked.map_err(|error| error.without_flag().about("the optimizer"))?;
        Ok(Self { settings, max_evidence_bytes: own.max_evidence_bytes(), limit: watch::Sender::new(None) })
    }

    pub fn fingerprint(&self) -> Result<String> {
        Ok(task::hash::of_value([config::fingerprint(&self.settings)?, self.max_evidence_bytes.to_string()].into()))
    }

    /// Asks until an answer fits the schema and `accept`, whose error tells the model what to fix. Each start of the
    /// CLI is added to `calls`.
    #[tracing::instrument(name = "optimizer", skip_all)]
    pub async fn ask<A: DeserializeOwned, T>(
        &self,
        question: &Question,
        accept: impl Fn(A) -> Result<T, String>,
        calls: &mut Vec<Call>,
        context: &RunContext,
    ) -> Result<T, Failure> {
        // The login may have changed since it was checked.
        let model = find_model(&self.settings).map_err(|error| Failure::new(Status::AuthFailed, error))?;
        let prepare = Box::pin(CliEnvironment::prepare(&model, &self.settings.conditions, context));
        let environment = context.cancel.run_until_cancelled(prepare).await.ok_or_else(Failure::interrupted)??;
        let mut asker = Asker {
            settings: &self.settings,
            model,
            environment,
            requests_before: question.requests_before,
            limit: &self.limit,
            calls,
            context,
        };
        let (mut prompt, mut tries) = (question.prompt.clone(), 0);
        loop {
            let reply = asker.reply_to(&prompt).await;
            let reply = reply
                .map_err(|failure| failure.map_error(|error| error.with_next_step("run the same command again")))?;
            let objection = match answer::read(&reply, &question.schema).and_then(&accept) {
                Ok(answer) => return Ok(answer),
                Err(objection) => objection,
            };
            if let Some(call) = asker.calls.last_mut() {
                call.error = Some(objection.clone());
            }
            tries += 1;
            if tries == TRIES {
                let start = text::head(&reply, 2000);
                let error = Error::usage(format!(
                    "no usable answer in {TRIES} tries: {objection}\nThe last reply was: {start:?}"
                ))
                .with_mend("run the same command to ask again, or give another --optimizer-model");
                return Err(Failure::new(Status::AgentFailed, error));
            }
            prompt =
                format!("{}\nYour last answer was refused: {}\n", question.prompt, quote::whole(&objection.into()));
        }
    }
}

fn find_model(settings: &Settings) -> Result<ModelAccess> {
    ModelAccess::find(settings)?.ok_or_else(routing::no_model)
}
