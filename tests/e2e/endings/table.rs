//! Endings that one script brings about in one start of the CLI. Each script would go on to finish, so the count of
//! requests shows that nothing more was sent. The cases name no vendor: an [`Agent`] spells their replies.

use serde_json::{Value, json};

use self::Reply::*;
use super::limits::{FAR_RESET, spent};
use super::{assert_says, diagnostics, error, with, write};
use crate::support::{Scene, assert_fields, done};

#[derive(Clone, Copy)]
enum Reply {
    /// A turn that leaves a solution with this score, as do the next two.
    Write(u32),
    /// For a dollar.
    Costly(u32),
    FromOtherModel(u32),
    Revoked,
    UnknownModel,
    TooOld,
    /// Until [`FAR_RESET`].
    Spent,
}

struct Agent {
    name: &'static str,
    step: fn(Reply) -> Value,
}

const CLAUDE_CODE: Agent = Agent {
    name: "claude-code",
    step: |reply| match reply {
        Write(score) => write(score),
        Costly(score) => with(write(score), json!({"usage": {"input_tokens": 0, "output_tokens": 100_000}})),
        FromOtherModel(score) => with(write(score), json!({"model": "claude-haiku-4-5"})),
        Revoked => error(401, "OAuth token has been revoked"),
        UnknownModel => error(404, "model: no such model"),
        TooOld => error(400, "Claude Code 2.1.358 does not support this model; version 9 or newer is required"),
        Spent => spent(FAR_RESET),
    },
};

const CODEX: Agent = Agent {
    name: "codex",
    step: |reply| {
        let refusal = |detail: &str| json!({"status": 400, "body": {"detail": detail}});
        match reply {
            Write(_) | Costly(_) => (CLAUDE_CODE.step)(reply),
            FromOtherModel(score) => with(write(score), json!({"model": "gpt-6-luna"})),
            Revoked => {
                json!({"status": 401, "body": {"error": {"code": "token_revoked", "message": "It is revoked."}}})
            }
            UnknownModel => {
                refusal("The 'gpt-6.1-sol' model is not supported when using Codex with a ChatGPT account.")
            }
            TooOld => refusal("The 'gpt-6.1-sol' model requires a newer version of Codex."),
            Spent => json!({"status": 429, "body": {"error": {"type": "usage_limit_reached", "resets_at": FAR_RESET}}}),
        }
    },
};

struct Case {
    replies: &'static [Reply],
    flags: &'static [&'static str],
    /// The status and the exit code.
    ends: (&'static str, i32),
    /// Part of the error, or of the evidence if the trial completes.
    says: &'static str,
    requests: u32,
    turns: u32,
    summary: Value,
}

fn check(agent: Agent, case: Case) {
    let scene = Scene::new();
    let steps = case.replies.iter().copied().map(agent.step).chain([done()]).collect();
    let flags = [&["--agent", agent.name], case.flags].concat();
    let summary = scene.run_script(steps, &flags).ended(case.ends.0, case.ends.1);
    assert_fields(&summary, with(case.summary, json!({"actual_turns": case.turns, "billing": "scripted"})));
    let diagnostics = diagnostics(&scene);
    assert_fields(&diagnostics, json!({"status": case.ends.0, "requests": case.requests, "retries": 0, "crashes": 0}));
    assert_says(if case.ends.1 == 0 { &diagnostics["evidence"] } else { &summary["error"] }, case.says);
    assert_eq!(diagnostics["reached_model"], case.turns > 0, "{diagnostics:#}");
    assert_eq!(diagnostics["headline"].to_string().contains("never reached"), case.turns == 0, "{diagnostics:#}");
    assert_eq!(scene.events("segment_started").len(), 1);
    // An error's text is no turn of the agent's.
    assert_eq!(scene.events("turn").len(), case.turns as usize);
}

/// A module of tests for each agent.
macro_rules! cases {
    ($($name:ident: $case:expr,)*) => {
        mod claude_code {
            use super::*;
            $(#[test]
            fn $name() {
                check(CLAUDE_CODE, $case);
            })*
        }

        mod codex {
            use super::*;
            $(#[test]
            fn $name() {
                check(CODEX, $case);
            })*
        }
    };
}

cases! {
    the_turn_limit_is_a_healthy_end_and_the_last_tool_still_runs: Case {
        replies: &[Write(2), Write(3), Write(4)],
        flags: &["--max-turns", "2"],
        ends: ("completed", 0), says: "--max-turns", requests: 2, turns: 2,
        summary: json!({"stop_reason": "turn_limit", "final_score": 3.0, "timed_out": false}),
    },
    the_cost_limit_stops_after_the_response_that_reaches_it: Case {
        replies: &[Costly(2), Costly(3), Write(4)],
        flags: &["--max-cost", "1.5"],
        ends: ("completed", 0), says: "--max-cost", requests: 2, turns: 2,
        summary: json!({"stop_reason": "cost_limit", "final_score": 3.0, "cost_usd": 2.0}),
    },
    a_login_refused_at_once: Case {
        replies: &[Revoked],
        flags: &[],
        ends: ("auth_failed", 4), says: "revoked", requests: 1, turns: 0,
        summary: json!({"cost_usd": null, "usage": null}),
    },
    a_login_revoked_after_good_turns: Case {
        replies: &[Write(2), Write(3), Revoked],
        flags: &[],
        ends: ("auth_failed", 4), says: "sandbox resume", requests: 3, turns: 2,
        summary: json!({"best_score": 3.0, "stop_reason": null}),
    },
    an_unknown_model: Case {
        replies: &[UnknownModel],
        flags: &[],
        ends: ("model_unavailable", 4), says: "--model", requests: 1, turns: 0,
        summary: json!({}),
    },
    a_cli_that_is_too_old: Case {
        replies: &[TooOld],
        flags: &[],
        ends: ("model_unavailable", 4), says: "--agent-version", requests: 1, turns: 0,
        summary: json!({}),
    },
    another_model_answers_and_its_tool_never_runs: Case {
        replies: &[Write(2), FromOtherModel(9)],
        flags: &[],
        ends: ("model_unavailable", 4), says: "answered in place of", requests: 2, turns: 1,
        summary: json!({"best_score": 2.0}),
    },
    a_usage_limit_that_is_not_waited_for: Case {
        replies: &[Write(2), Spent],
        flags: &["--no-wait"],
        ends: ("usage_limited", 75), says: "sandbox resume", requests: 2, turns: 1,
        summary: json!({"best_score": 2.0, "resume_at": "2100-01-01T00:00:00Z"}),
    },
}
