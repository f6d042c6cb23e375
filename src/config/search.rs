//! Resolves the flags of a long search: going on, stopping at a score, and working as a team.

use super::options::{AgentOptions, Options, SubscriptionOptions};
use super::search_options::{MAX_TEAM_SIZE, MemberOptions, SearchOptions};
use crate::domain::{Billing, Error, Result, Search, Settings, Task, TaskBudgets};

/// Returns the search of one agent, and refuses one that could not end or could not be judged.
pub(super) fn resolve(task: &Task, options: &Options) -> Result<Search> {
    let SearchOptions { keep_going, patience, target, .. } = options.search;
    if keep_going && !has_budget(&task.budgets, options) {
        let flags = if options.command.is_some() { "" } else { " --turns, --max-cost," };
        return Err(Error::usage("--keep-going needs a budget, or the agent would never be done")
            .with_mend(format!("give --timeout, such as 8h, or else{flags} --max-evaluations or --patience")));
    }
    if target.is_some() && options.no_confirm {
        return Err(Error::usage("--target counts only a confirmed score, and --no-confirm confirms none")
            .with_mend("give only one of them"));
    }
    Ok(Search { keep_going, patience, target, ..Search::default() })
}

fn has_budget(budgets: &TaskBudgets, options: &Options) -> bool {
    options.timeout.or(budgets.timeout).is_some()
        || options.max_evaluations.or(budgets.max_evaluations).or(options.search.patience).is_some()
        || (options.command.is_none() && (options.max_cost.is_some() || has_turn_budget(budgets, options)))
}

pub(super) fn has_turn_budget(budgets: &TaskBudgets, options: &Options) -> bool {
    options.turns.or(options.max_turns).or(budgets.turns).or(budgets.max_turns).is_some()
}

/// Returns the options of each member, or none for a single agent. `--team` repeats the listed members in their order.
pub(super) fn members(options: &Options) -> Result<Vec<Options>> {
    let listed = &options.search.members;
    let size = options.search.team.map_or(listed.len(), |size| size as usize);
    if size < listed.len() || size > MAX_TEAM_SIZE as usize {
        let most = size.min(MAX_TEAM_SIZE as usize);
        return Err(Error::usage(format!("{} members are listed, for a team of at most {most}", listed.len()))
            .with_mend("list fewer, or leave --team out"));
    }
    let usual = [MemberOptions::default()];
    let kinds = if listed.is_empty() { &usual[..] } else { listed };
    Ok(kinds.iter().cycle().take(size).map(|member| member.over(options)).collect())
}

/// Returns the settings of a team of these members, if there are any. They are those of the first member that costs
/// most, so that a team is never billed as less than it is.
pub(super) fn team(members: Vec<Settings>) -> Option<Settings> {
    let cheapness = |member: &&Settings| (member.billing() != Billing::Subscription, member.billing() == Billing::None);
    let lead = members.iter().min_by_key(cheapness)?.clone();
    Some(Settings { search: Search { members, ..lead.search.clone() }, ..lead })
}

impl MemberOptions {
    /// Returns `shared` with this member's choices. What was said of another agent's model does not carry over.
    fn over(&self, shared: &Options) -> Options {
        let mut options = shared.clone();
        options.search = SearchOptions { team: None, members: Vec::new(), ..options.search };
        let own_cli = shared.agent.name.as_deref().unwrap_or(crate::agent::CLIS[0].name());
        if self.command.is_some() || self.agent.as_deref().is_some_and(|agent| agent != own_cli) {
            (options.agent, options.model, options.effort) = (AgentOptions::default(), None, None);
        }
        if self.command.is_some() {
            options.peers_max_turns = options.max_turns.take().or(options.peers_max_turns);
            (options.script, options.upstream, options.max_cost) = (None, None, None);
            (options.silence_timeout, options.max_retries) = (None, None);
            options.subscription = SubscriptionOptions::default();
        } else if self.agent.is_some() || self.model.is_some() || self.script.is_some() {
            options.command = None;
        }
        let Self { agent, agent_version, model, effort, command, script } = self.clone();
        options.agent.name = agent.or(options.agent.name);
        options.agent.agent_version = agent_version.or(options.agent.agent_version);
        (options.model, options.effort) = (model.or(options.model), effort.or(options.effort));
        (options.command, options.script) = (command.or(options.command), script.or(options.script));
        options
    }
}
