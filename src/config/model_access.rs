//! The CLI, the model and the login with which an agent reaches its vendor.

use std::sync::Arc;

use super::options::AgentOptions;
use super::settings::choose_cli;
use super::{capabilities, local};
use crate::agent::fetch::CliSource;
use crate::agent::{Cli, Login, Route};
use crate::domain::{Error, Result, Settings};
use crate::gateway::Upstream;
use crate::task;

#[derive(Clone)]
pub struct ModelAccess {
    pub cli: &'static dyn Cli,
    pub source: CliSource,
    pub name: String,
    pub login: Login,
    /// Where the gateway sends the CLI's requests, unless they bypass the gateway.
    pub upstream: Option<Upstream>,
}

impl ModelAccess {
    /// Checks the choice of model, and finds the login. Returns `None` if the agent is a command.
    pub fn find(settings: &Settings) -> Result<Option<Self>> {
        let agent = AgentOptions {
            name: Some(settings.agent.clone()),
            agent_version: settings.agent_version.clone(),
            agent_path: settings.agent_path.clone(),
        };
        let Some((cli, source)) = choose_cli(&agent, settings.command.is_some())? else { return Ok(None) };
        if settings.conditions.local {
            local::check_managed_settings()?;
        }
        let name = settings.model.clone().unwrap_or_else(|| cli.default_model().to_owned());
        cli.check_choice(&name, settings.effort.as_deref())?;
        capabilities::check(cli, settings)?;
        let Route::Gateway(protocol) = cli.route() else {
            return Ok(Some(Self { cli, source, name, login: cli.find_login()?, upstream: None }));
        };
        if settings.max_cost.is_some() && !protocol.has_price(&name) {
            return Err(Error::usage(format!("--max-cost cannot apply, because no price is on record for {name}"))
                .with_mend("bound the trial with --max-turns or --timeout"));
        }
        let (upstream, login) = match &settings.script {
            Some(script) => (Upstream::Script(Arc::new(task::read_yaml(script)?)), Login::scripted()),
            None => (Upstream::server(protocol, settings.upstream.as_deref())?, cli.find_login()?),
        };
        Ok(Some(Self { cli, source, name, login, upstream: Some(upstream) }))
    }

    /// Returns the CLI, and where its files come from.
    pub fn cli_choice(&self) -> (&dyn Cli, &CliSource) {
        (self.cli, &self.source)
    }
}
