//! Describes a trial on the terminal: a line for each notable event, and the closing summary.

use std::sync::Arc;
use std::time::Duration;

use anstyle::Style;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::terminal::{BAD, BOLD, DIM, GOOD, Terminal, WARN, plain, styled};
use crate::domain::{
    Billing, ContainerSettings, Event, EventKind, Flag, Spread, Status, Task, Verdict, WaitCause, show_score, text,
    units,
};
use crate::environment::Observer;
use crate::record::{State, Summary};

/// Returns an observer that prints a trial's events as they happen.
pub fn observer(terminal: &Terminal) -> Observer {
    let terminal = terminal.clone();
    Arc::new(move |event, state| {
        if let Some(line) = line(event, state) {
            let member = state.start.settings.search.member;
            terminal.note(member.map(|it| styled(DIM, format!("member {}: ", it.number))).unwrap_or_default() + &line);
        }
    })
}

/// Describes an event in one line, if it is worth showing.
pub fn line(event: &Event, state: &State) -> Option<String> {
    // A warning stays on one line, so that the agent's text cannot pass for a line of ours.
    let warn = |message: String| styled(WARN, message.replace('\n', " "));
    let (search, is_team) = (&state.search, state.start.settings.search.is_team());
    Some(match &event.kind {
        EventKind::ImagesReady(_) if state.start.settings.search.member.is_some() => {
            plain(state.as_member().description())
        }
        EventKind::ImagesReady(_) => heading(state),
        EventKind::Turn { turn, action } => format!("{} {}", styled(DIM, format!("turn {turn:>3} ")), plain(action)),
        EventKind::Scored { checkpoint, .. }
            if state.start.settings.search.member.is_some() && !search.is_attempt(*checkpoint) =>
        {
            return None;
        }
        EventKind::Scored { checkpoint: 0, verdict } => format!("seed      {}", verdict_words(verdict)),
        EventKind::Scored { checkpoint, verdict } if !search.is_attempt(*checkpoint) => {
            format!("start     {}", verdict_words(verdict))
        }
        EventKind::Scored { checkpoint, verdict } if is_team => {
            let member = search.authors.get(checkpoint).filter(|_| state.best == Some(*checkpoint))?;
            format!("{} {}, by member {member}", styled(GOOD, "team's best:"), verdict_words(verdict))
        }
        EventKind::Scored { checkpoint, verdict } => {
            let mark = if state.best == Some(*checkpoint) { styled(GOOD, "  new best") } else { String::new() };
            format!("{} {}{mark}", styled(BOLD, format!("checkpoint {checkpoint}:")), verdict_words(verdict))
        }
        EventKind::Paused => styled(DIM, "paused, while a timed task is measured on this machine"),
        EventKind::Confirmed { checkpoint, verdict } => {
            format!("confirmed checkpoint {checkpoint}: {}", verdict_words(verdict))
        }
        EventKind::StepStarted { step, name } => styled(BOLD, format!("step {step}: {}", text::one_line(name, 100))),
        EventKind::StepVerified { step, verdict } => format!("reward of step {step}: {}", verdict_words(verdict)),
        EventKind::ContainersSaved { .. } => "saved the container, so that `sandbox resume` can go on".into(),
        EventKind::Verified { verdict } => format!("{} {}", styled(BOLD, "reward:"), verdict_words(verdict)),
        EventKind::Rejected { reason } => warn(format!("no checkpoint: {reason}")),
        EventKind::ScoringRepeated { checkpoint, reason } => {
            warn(format!("scored checkpoint {checkpoint} again, alone: {reason}"))
        }
        EventKind::Refused { request, reason } => warn(format!("refused {request}: {reason}")),
        EventKind::SegmentEnded(end) if end.crashed => warn(format!("the agent crashed: {}", end.evidence)),
        EventKind::Waiting { cause, until, reason } => {
            let pause = units::show_duration(Duration::from_secs(
                until.duration_since(event.time).as_secs_f64().round() as u64,
            ));
            let until = local_time(*until);
            warn(match cause {
                WaitCause::UsageLimit => format!("usage limit: {reason}; waiting {pause}, until it resets at {until}"),
                WaitCause::Provider => format!("the vendor failed: {reason}; trying again in {pause}"),
            })
        }
        EventKind::Flagged { flag: Flag::LimitIgnored | Flag::LimitLowered | Flag::NoGateway, detail } if !is_team => {
            warn(detail.clone())
        }
        EventKind::TargetChecked { checkpoint, verdict, .. } => {
            let outcome = if search.target_checkpoint == Some(*checkpoint) { "meets" } else { "falls short of" };
            format!("checkpoint {checkpoint} {outcome} the target in a fresh container: {}", verdict_words(verdict))
        }
        EventKind::Returned { crashed: false } => styled(DIM, "the agent stopped with budget left"),
        EventKind::Hinted { text, .. } if !is_team => format!("hint: {}", plain(text::one_line(text, 140))),
        EventKind::Ended(end) if state.start.settings.search.member.is_some() => match &end.error {
            Some(error) => warn(format!("{}: {}", end.status, error.lines().next().unwrap_or_default())),
            None => format!("stopped ({})", state.stop_reason?),
        },
        EventKind::LoginRenewed => "the login was renewed".into(),
        _ => return None,
    })
}

/// Names the task and the agent.
pub fn heading(state: &State) -> String {
    let settings = &state.start.settings;
    let model = settings.model.as_ref().map(|model| format!(", {model}")).unwrap_or_default();
    let skill = settings.skill.as_ref().map(|skill| format!(", skill {:.8}", skill.sha256())).unwrap_or_default();
    let agent = match settings.search.members.len() {
        0 => format!("{}{model}", settings.agent),
        size => format!("a team of {size}"),
    };
    let agent = format!("{agent}{skill}, billing: {}", settings.billing());
    format!("{} {}", styled(BOLD, &state.start.task.name), plain(format!("({agent})")))
}

pub fn local_time(time: Timestamp) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime("%a %H:%M:%S %Z").to_string()
}

/// Writes the score, or the reason why the version is invalid.
pub fn verdict_words(verdict: &Verdict) -> String {
    verdict
        .valid_score()
        .map_or_else(|| styled(WARN, format!("invalid: {}", text::one_line(&verdict.feedback, 140))), show_score)
}

pub fn status_style(status: Status) -> Style {
    match status {
        Status::Completed => GOOD,
        Status::Running => BOLD,
        _ => BAD,
    }
}

/// Writes the summary that ends the output about a trial.
pub fn closing(summary: &Summary) -> String {
    let score = |score: Option<f64>| score.map_or_else(|| "none".to_owned(), show_score);
    let reason = summary.stop_reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
    let seconds = if summary.wall_seconds < 10.0 {
        (summary.wall_seconds * 10.0).round() / 10.0
    } else {
        summary.wall_seconds.round()
    };
    let mut work = vec![format!("{} scored", text::count(summary.checkpoints_scored, "checkpoint"))];
    work.extend(summary.actual_turns.map(|turns| text::count(turns, "turn")));
    work.extend((summary.continuations > 0).then(|| text::count(summary.continuations, "continuation")));
    work.push(units::show_duration(units::duration_of(seconds).unwrap_or_default()));
    let mut billing = vec![summary.billing.to_string()];
    billing
        .extend(summary.usage.map(|usage| format!("{} tokens in, {} out", usage.prompt_tokens(), usage.output_tokens)));
    let cost = summary.cost_usd.filter(|_| summary.billing == Billing::Subscription);
    billing.extend(cost.map(|cost| format!("${cost:.2} at list price")));
    let start = summary.parent.as_ref().map(|_| format!("start {}, ", score(summary.start_score))).unwrap_or_default();
    let mut scores = format!("seed {}, {start}best {}", score(summary.baseline_score), score(summary.best_score));
    if !summary.direction.is_default() {
        scores += ", lower is better";
    }
    if summary.has(Flag::SelfReported) {
        scores += "; each is a number that the program printed";
    }
    // A Harbor task's reward comes from no checkpoint.
    let has_scores = summary.isolation.is_none() || summary.final_checkpoint.is_some();
    let members = summary.members.iter().map(|member| {
        let mark =
            if summary.final_member == Some(member.member) { styled(GOOD, "  the team's best") } else { String::new() };
        format!("member {}: {}{mark}", member.member, plain(member.progress()))
    });
    let rows = [
        ("status", styled(status_style(summary.status), format!("{}{reason}", summary.status))),
        ("error", plain(summary.error.as_deref().unwrap_or_default()).replace('\n', "\n             ")),
        ("crash", plain(text::one_line(summary.crash.as_deref().unwrap_or_default(), 600))),
        ("final score", styled(BOLD, score(summary.final_score))),
        ("spread", summary.spread.map(Spread::describe).unwrap_or_default()),
        ("cause", summary.invalid_cause.map(|cause| cause.to_string()).unwrap_or_default()),
        ("improvement", summary.describe_improvement().unwrap_or_default()),
        ("scores", if has_scores { scores } else { String::new() }),
        ("from", summary.parent.as_ref().map(|parent| plain(parent.display())).unwrap_or_default()),
        ("team", members.collect::<Vec<_>>().join("\n             ")),
        ("work", work.join(", ")),
        ("billing", billing.join(", ")),
        ("flags", plain(summary.flag_names(", "))),
        ("run", plain(summary.run_dir.display())),
    ];
    labelled(&rows)
}

/// Writes a `name: value` line for each row that has a value.
pub fn labelled(rows: &[(&str, String)]) -> String {
    rows.iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(name, value)| format!("{:<13}{value}\n", format!("{name}:")))
        .collect()
}

/// Names the files of a repository's checkout that its seed lacks.
pub fn warn_of_left_out(task: &Task, terminal: &Terminal) {
    crate::task::repository::left_out(task).iter().for_each(|note| terminal.note(styled(WARN, note)));
}

pub fn warn_if_local(settings: &ContainerSettings, terminal: &Terminal) {
    if settings.local {
        terminal
            .note(styled(WARN, "Warning: there is no container. What runs here can read and change all that you can."));
    }
}
