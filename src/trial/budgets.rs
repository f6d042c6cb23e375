//! Decides whether an agent has spent one of its budgets, and so gets no further segment.

use crate::domain::{Settings, StopReason};
use crate::record::State;
use crate::runner::Spent;

/// How often a CLI that crashed is started again. A command never is, since it has no conversation to continue.
const RESTARTS: u32 = 2;

/// An agent that returns this often in a row with no new version is not continued, so that no plan is spent on nothing.
pub const IDLE_RETURNS: u32 = 3;

/// Returns why the agent of the trial in `state` gets no further segment, if that is so.
pub fn stop_reason(state: &State, spent: Spent, seconds: f64) -> Option<StopReason> {
    let (settings, search) = (&state.start.settings, &state.search);
    let crashes = if settings.search.keep_going { 0 } else { state.tally.crashes - state.harbor.earlier_crashes };
    let has_no_evaluation = settings.max_evaluations.is_some_and(|most| state.tally.evaluations >= most);
    search.decision.or(exhausted(settings, spent, crashes, seconds)).or(match () {
        () if search.idle_crashes >= IDLE_RETURNS => Some(StopReason::Crashed),
        () if search.idle_returns >= IDLE_RETURNS => Some(StopReason::NoProgress),
        () => (search.has_returned && has_no_evaluation).then_some(StopReason::Finished),
    })
}

fn exhausted(settings: &Settings, spent: Spent, crashes: u32, seconds: f64) -> Option<StopReason> {
    let is_command = settings.command.is_some();
    if crashes > if is_command { 0 } else { RESTARTS } {
        Some(StopReason::Crashed)
    } else if spent.turns >= settings.max_turns {
        Some(StopReason::TurnLimit)
    } else if settings.max_cost.is_some_and(|most| spent.cost_usd >= most) {
        Some(StopReason::CostLimit)
    } else {
        // Time in which no model answered gave the agent no chance to work.
        let could_work = is_command || spent.responses > 0;
        (could_work && seconds >= settings.timeout.as_secs_f64()).then_some(StopReason::TimeLimit)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::config::{Options, settings_without_task};

    fn settings(options: Options) -> Settings {
        settings_without_task(&Options { timeout: Some(Duration::from_secs(60)), ..options }).unwrap()
    }

    #[test]
    fn each_budget_of_a_model_binds_exactly_at_its_limit() {
        let settings = settings(Options { max_turns: Some(3), max_cost: Some(1.0), ..Options::default() });
        let within = Spent { responses: 2, turns: 2, cost_usd: 0.99, ..Spent::default() };
        assert_eq!(exhausted(&settings, within, 2, 59.9), None);
        assert_eq!(exhausted(&settings, within, 3, 59.9), Some(StopReason::Crashed));
        assert_eq!(exhausted(&settings, within, 2, 60.0), Some(StopReason::TimeLimit));
        assert_eq!(exhausted(&settings, Spent { turns: 3, ..within }, 2, 60.0), Some(StopReason::TurnLimit));
        assert_eq!(exhausted(&settings, Spent { cost_usd: 1.0, ..within }, 2, 60.0), Some(StopReason::CostLimit));
    }

    #[test]
    fn time_binds_a_command_always_and_a_model_only_once_it_has_answered() {
        let command = settings(Options { command: Some("true".into()), ..Options::default() });
        assert_eq!(exhausted(&settings(Options::default()), Spent::default(), 0, 600.0), None);
        assert_eq!(exhausted(&command, Spent::default(), 0, 60.0), Some(StopReason::TimeLimit));
        assert_eq!(exhausted(&command, Spent::default(), 1, 0.0), Some(StopReason::Crashed));
    }
}
