mod simulation;

use self::simulation::{SERVED_MODEL, Simulation, ended, limited, time};
use crate::domain::{Error, Status};
use crate::sweep::job::JobOutcome;

#[tokio::test(start_paused = true)]
async fn trials_go_repeat_by_repeat_and_each_task_is_prepared_once_before_its_first() {
    let run = Simulation { tasks: &["s", "t"], agents: &["a", "b"], repeats: 2, ..Default::default() }.run().await;
    let jobs: Vec<_> = run.starts.iter().map(|start| start.job.as_str()).collect();
    assert_eq!(jobs.join(", "), "prepare s, s/a/1, s/b/1, prepare t, t/b/1, t/a/1, s/b/2, s/a/2, t/a/2, t/b/2");
    assert_eq!((run.counts(), run.result.total, run.result.pending), ((8, vec![]), 8, 0));
}

#[tokio::test(start_paused = true)]
async fn as_many_jobs_run_at_once_as_the_limit_allows() {
    let run = Simulation { repeats: 5, jobs: 2, ..Default::default() }.run().await;
    assert_eq!(run.timeline(), "prepare t@0, t/a/1@1, t/a/2@1, t/a/3@11, t/a/4@11, t/a/5@21");
    assert_eq!(run.statuses.iter().map(|status| status.running).max(), Some(2));
}

#[tokio::test(start_paused = true)]
async fn a_completed_trial_is_counted_and_its_task_is_not_prepared_for_it() {
    let completed_before = &["s/a/1", "s/a/2", "t/a/1"];
    let run = Simulation { tasks: &["s", "t"], repeats: 2, completed_before, ..Default::default() }.run().await;
    assert_eq!(run.timeline(), "prepare t@0, t/a/2@1");
    assert_eq!(run.counts(), (4, vec![]));
}

#[tokio::test(start_paused = true)]
async fn an_agents_first_trial_runs_alone_until_its_model_answers_and_that_model_is_pinned() {
    let run = Simulation { agents: &["model"], repeats: 3, jobs: 3, ..Default::default() }.run().await;
    assert_eq!(run.timeline(), "prepare t@0, t/model/1@1, t/model/2@3, t/model/3@3");
    let pinned: Vec<_> = run.starts[1..].iter().map(|start| start.pinned_model.as_deref()).collect();
    assert_eq!(pinned, [None, Some(SERVED_MODEL), Some(SERVED_MODEL)]);
    assert_eq!(run.record.agents["model"].pinned_model.as_deref(), Some(SERVED_MODEL));
}

#[tokio::test(start_paused = true)]
async fn a_usage_limit_holds_back_every_agent_of_its_account_and_no_other() {
    let simulation = Simulation {
        agents: &["model-1", "model-2", "a"],
        script: |start| (start.job == "t/model-1/1" && start.attempt == 1).then(|| limited(Some(100))),
        ..Default::default()
    };
    let run = simulation.run().await;
    assert_eq!(run.timeline(), "prepare t@0, t/model-1/1@1, t/a/1@2, t/model-1/1@100, t/model-2/1@110");
    assert_eq!(run.counts(), (3, vec![]));
    assert_eq!(run.record.gates["claude-code"], time(100));
    assert!(run.statuses.iter().any(|status| status.waiting.get("claude-code") == Some(&time(100))));
    assert!(run.result.waiting.is_empty());
}

#[tokio::test(start_paused = true)]
async fn after_a_usage_limit_one_trial_finds_out_whether_it_has_ended() {
    let simulation = Simulation {
        agents: &["model"],
        repeats: 3,
        jobs: 3,
        script: |start| (start.second == 3).then(|| limited(Some(100))),
        ..Default::default()
    };
    let run = simulation.run().await;
    let seconds: Vec<_> = run.starts.iter().map(|start| start.second).collect();
    assert_eq!((seconds, run.counts()), (vec![0, 1, 3, 3, 100, 102], (3, vec![])));
}

#[tokio::test(start_paused = true)]
async fn a_gate_that_another_worker_stored_holds_unless_the_user_chose_not_to_wait() {
    let gated = || Simulation { agents: &["model", "a"], stored_gate: Some(50), ..Default::default() };
    assert_eq!(gated().run().await.timeline(), "prepare t@0, t/a/1@1, t/model/1@50");
    let run = Simulation { waits_for_limits: false, ..gated() }.run().await;
    assert_eq!(run.timeline(), "prepare t@0, t/model/1@1, t/a/1@11");
}

#[tokio::test(start_paused = true)]
async fn a_usage_limit_that_is_not_waited_for_stops_the_accounts_agents() {
    let base = || Simulation { agents: &["model-1", "model-2", "a"], ..Default::default() };
    let no_wait =
        Simulation { waits_for_limits: false, script: |at| (at.second == 1).then(|| limited(Some(100))), ..base() };
    let no_reset = Simulation { script: |at| (at.second == 1).then(|| limited(None)), ..base() };
    for simulation in [no_wait, no_reset] {
        let run = simulation.run().await;
        assert_eq!(run.timeline(), "prepare t@0, t/model-1/1@1, t/a/1@2");
        assert_eq!(run.counts(), (1, vec![(Status::UsageLimited, 2)]));
        assert_eq!(run.result.errors[&Status::UsageLimited], "scripted usage_limited");
    }
}

#[tokio::test(start_paused = true)]
async fn a_reset_that_has_passed_is_retried_ever_more_slowly_and_then_given_up() {
    let simulation = Simulation {
        agents: &["model"],
        script: |start| (start.job == "t/model/1").then(|| limited(Some(0))),
        ..Default::default()
    };
    let run = simulation.run().await;
    let waits: Vec<_> = run.starts[1..].windows(2).map(|pair| pair[1].second - pair[0].second - 1).collect();
    assert_eq!(waits, [&[2, 4, 8, 16, 32, 64, 128, 256, 512][..], &[1024; 15]].concat());
    assert_eq!(run.counts(), (0, vec![(Status::UsageLimited, 1)]));
}

#[tokio::test(start_paused = true)]
async fn a_refused_login_or_model_stops_its_agent_after_one_trial() {
    let simulation = Simulation {
        agents: &["model-1", "model-2", "a"],
        repeats: 3,
        jobs: 9,
        retries: 2,
        script: |start| match start.job.as_str() {
            "t/model-1/1" => Some(ended(Status::AuthFailed)),
            "t/model-2/1" => Some(ended(Status::ModelUnavailable)),
            _ => None,
        },
        ..Default::default()
    };
    let mut run = simulation.run().await;
    assert_eq!(run.timeline(), "prepare t@0, t/model-1/1@1, t/model-2/1@1, t/a/1@1, t/a/2@1, t/a/3@1");
    assert_eq!(run.counts(), (3, vec![(Status::AuthFailed, 3), (Status::ModelUnavailable, 3)]));
    assert_eq!(run.result.errors[&Status::AuthFailed], "t/model-1/1: scripted auth_failed");
    run.warnings.sort();
    assert_eq!(run.warnings.len(), 2);
    assert_eq!(run.warnings[0], "No more trials of the agent `model-1` start: scripted auth_failed");
}

#[tokio::test(start_paused = true)]
async fn a_broken_scorer_stops_its_task_and_a_failed_agent_stops_nothing() {
    let simulation = Simulation {
        tasks: &["r", "s", "t"],
        repeats: 2,
        retries: 2,
        script: |start| match start.job.as_str() {
            "prepare r" => Some(JobOutcome::from_error(Error::scorer("no verdict"))),
            "s/a/1" => Some(ended(Status::ScorerFailed)),
            "t/a/1" => Some(ended(Status::AgentFailed)),
            _ => None,
        },
        ..Default::default()
    };
    let run = simulation.run().await;
    assert_eq!(run.timeline(), "prepare r@0, prepare s@1, s/a/1@2, prepare t@3, t/a/1@4, t/a/2@5");
    assert_eq!(run.counts(), (1, vec![(Status::AgentFailed, 1), (Status::ScorerFailed, 4)]));
    assert_eq!(run.warnings.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_transient_failure_is_retried_with_a_growing_delay_and_then_given_up() {
    let simulation = Simulation {
        repeats: 2,
        jobs: 2,
        retries: 2,
        script: |start| (start.job == "t/a/1").then(|| ended(Status::ProviderFailed)),
        ..Default::default()
    };
    let run = simulation.run().await;
    assert_eq!(run.timeline(), "prepare t@0, t/a/1@1, t/a/2@1, t/a/1@4, t/a/1@13");
    assert_eq!(run.counts(), (1, vec![(Status::ProviderFailed, 1)]));
}

#[tokio::test(start_paused = true)]
async fn a_tasks_trials_share_the_retries_of_its_preparation() {
    let simulation = Simulation {
        repeats: 5,
        jobs: 5,
        retries: 2,
        script: |_| Some(JobOutcome::from_error(Error::environment("no image"))),
        ..Default::default()
    };
    let run = simulation.run().await;
    assert_eq!(run.timeline(), "prepare t@0, prepare t@3, prepare t@12");
    assert_eq!(run.counts(), (0, vec![(Status::EnvironmentFailed, 5)]));
}

#[tokio::test(start_paused = true)]
async fn retries_of_a_tasks_preparation_cost_its_trials_none_of_their_own() {
    let simulation = Simulation {
        retries: 1,
        script: |start| (start.attempt == 1).then(|| JobOutcome::from_error(Error::environment("a hiccup"))),
        ..Default::default()
    };
    let run = simulation.run().await;
    assert_eq!(run.timeline(), "prepare t@0, prepare t@3, t/a/1@4, t/a/1@7");
    assert_eq!(run.counts(), (1, vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_lost_engine_pauses_every_trial_and_costs_no_retry() {
    let simulation = Simulation {
        repeats: 2,
        engine_lost_until: 18,
        script: |start| (1..18).contains(&start.second).then(|| ended(Status::EnvironmentFailed)),
        ..Default::default()
    };
    let run = simulation.run().await;
    assert_eq!(run.timeline(), "prepare t@0, t/a/1@1, t/a/1@7, t/a/1@13, t/a/1@19, t/a/2@29");
    assert_eq!(run.counts(), (2, vec![]));
    assert_eq!(run.warnings, ["The engine does not answer; waiting for it."]);
}

#[tokio::test(start_paused = true)]
async fn an_engine_that_stays_away_for_fifteen_minutes_fails_all_that_is_left() {
    let simulation = Simulation {
        tasks: &["s", "t"],
        repeats: 2,
        engine_lost_until: u64::MAX,
        script: |_| Some(JobOutcome::from_error(Error::environment("no engine"))),
        ..Default::default()
    };
    let run = simulation.run().await;
    // It is first missed at second 1, and is tried every 6 seconds.
    assert_eq!((run.seconds, run.counts()), (907, (0, vec![(Status::EnvironmentFailed, 4)])));
    assert_eq!(run.result.errors[&Status::EnvironmentFailed], "the engine stopped answering");
}

#[tokio::test(start_paused = true)]
async fn a_claimed_trial_counts_as_running_and_is_tried_until_its_worker_has_completed_it() {
    let simulation = Simulation {
        repeats: 2,
        script: |start| match (start.job.as_str(), start.attempt) {
            ("t/a/1", 1 | 2) => Some(JobOutcome::Claimed),
            ("t/a/1", _) => Some(JobOutcome::AlreadyCompleted),
            _ => None,
        },
        ..Default::default()
    };
    let run = simulation.run().await;
    assert_eq!(run.timeline(), "prepare t@0, t/a/1@1, t/a/2@2, t/a/1@12, t/a/1@14");
    assert!(run.statuses.iter().any(|status| (status.running, status.pending) == (2, 0)));
    assert_eq!(run.counts(), (2, vec![]));
}

#[tokio::test(start_paused = true)]
async fn cancellation_starts_nothing_more_and_leaves_interrupted_trials_pending() {
    let run = Simulation { repeats: 5, jobs: 2, cancel_at: Some(15), ..Default::default() }.run().await;
    assert_eq!(run.timeline(), "prepare t@0, t/a/1@1, t/a/2@1, t/a/3@11, t/a/4@11");
    assert_eq!((run.seconds, run.counts(), run.result.running, run.result.pending), (15, (2, vec![]), 0, 3));
}

#[tokio::test(start_paused = true)]
async fn cancellation_ends_the_wait_for_a_usage_limit() {
    let simulation =
        Simulation { agents: &["model"], stored_gate: Some(3600), cancel_at: Some(5), ..Default::default() };
    let run = simulation.run().await;
    assert_eq!((run.timeline().as_str(), run.seconds, run.result.pending), ("", 5, 1));
    assert_eq!(run.result.waiting["claude-code"], time(3600));
}
