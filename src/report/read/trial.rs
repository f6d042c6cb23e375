//! Reads one trial: its checkpoints with their diffs, its steps and its review.

use std::path::Path;

use super::diff;
use crate::domain::{Verdict, Version, text};
use crate::record::review::{Findings, Review, Sign};
use crate::record::{History, Summary};
use crate::report::limits::{self, TrialLimits, characters_each};
use crate::report::model::{
    Checkpoint, Curve, Excerpt, ReviewFile, ReviewFindings, Score, Scoring, Shown, TrialDetails, TrialReview,
    TrialStep, short_name,
};

const MAX_METRICS_OF_A_SCORING: usize = 12;

pub fn title(summary: &Summary) -> String {
    let member = summary.member.map(|member| format!("Member {member}: ")).unwrap_or_default();
    let entrant = summary.entrant.as_ref().unwrap_or(&summary.agent);
    format!("{member}{} on {}", short_name(entrant), short_name(&summary.task))
}

/// Returns the details of the trial in `dir`. `history` must hold no more than `limits.steps` steps.
pub fn details(dir: &Path, history: &History, limits: TrialLimits) -> TrialDetails {
    let (summary, state) = (&history.summary, &history.state);
    let excerpt = |whole: &String| Excerpt::new(whole, limits.text_characters);
    let flags = state.flags.iter().map(|(flag, reason)| (*flag, text::one_line(reason, limits.text_characters)));
    TrialDetails {
        summary: summary.clone(),
        started_at: state.started_at,
        error: summary.error.as_ref().map(excerpt),
        command: summary.command.as_ref().map(excerpt),
        flags: flags.collect(),
        review: review(dir, history, limits),
        tests: state.verification.as_ref().map(|verdict| scoring(verdict, &verdict.feedback, limits, 1)),
        checkpoints: checkpoints(dir, history, limits),
        steps: steps(history, limits),
    }
}

/// Returns the trial's improvements, thinned out evenly if there are too many to plot.
pub fn curve(history: &History) -> Curve {
    let all = history.improvements();
    let (last, stride) = (all.len().saturating_sub(1), all.len().div_ceil(limits::CURVE_POINTS));
    let kept = all.into_iter().enumerate().filter(|(index, _)| index % stride == 0 || *index == last);
    Curve {
        direction: history.state.start.task.direction(),
        points: kept.map(|(_, point)| point).collect(),
        end: history.now(),
    }
}

fn checkpoints(dir: &Path, history: &History, limits: TrialLimits) -> Shown<Checkpoint> {
    let state = &history.state;
    let numbers = match limits.first_checkpoint {
        Some(first) => state.checkpoints.range(first..).map(|(number, _)| *number).take(limits.checkpoints).collect(),
        None => history.chief_checkpoints(limits.checkpoints),
    };
    let (mut lines_left, mut characters_left) = (limits.diff_lines, limits.diff_characters);
    let before = limits.first_checkpoint.and_then(|first| first.checked_sub(1));
    let mut previous: Option<(u32, Version)> = before.and_then(|it| Some((it, history.solution(dir, it).ok()?)));
    let mut items = Vec::new();
    let is_source_withheld = state.start.settings.is_submission() && !limits.with_source;
    for (index, number) in numbers.iter().copied().enumerate() {
        // Each diff may take an even share of what the diffs before it have left.
        let remaining = numbers.len() - index;
        let version = (!is_source_withheld).then(|| history.solution(dir, number).ok()).flatten();
        let old = previous.as_ref().map(|(_, old)| old);
        let (lines, characters, is_patch) =
            (lines_left / remaining, characters_left / remaining, state.start.task.base.is_some());
        let diff = version.as_ref().map(|new| match is_patch {
            true => diff::of_patch(new, lines, characters),
            false => diff::between(old, new, lines, characters),
        });
        for (_, line) in diff.iter().flat_map(|diff| &diff.lines.items) {
            lines_left -= 1;
            characters_left -= line.chars().count();
        }
        let verdict = state.checkpoints.get(&number).and_then(|checkpoint| checkpoint.verdict.as_ref());
        items.push(Checkpoint {
            number,
            seconds: history.captures.get(&number).map_or(0.0, |moment| moment.seconds),
            steps_before: history.captures.get(&number).map_or(0, |moment| moment.steps),
            member: state.search.authors.get(&number).copied(),
            is_best: state.best == Some(number),
            scoring: verdict.map(|verdict| {
                let feedback = if is_source_withheld { Some(String::new()) } else { history.feedback(dir, number) };
                scoring(verdict, feedback.as_ref().unwrap_or(&verdict.feedback), limits, numbers.len())
            }),
            confirmation: state.confirmations.get(&number).map(Score::from),
            compared_with: if is_patch {
                (number > 0).then_some(0)
            } else {
                previous.as_ref().map(|(number, _)| *number)
            },
            diff,
            is_source_withheld,
        });
        previous = version.map(|version| (number, version)).or(previous);
    }
    Shown { omitted: state.checkpoints.len() - items.len(), items }
}

/// Cuts a verdict down to its share of the limits, as one of `scorings` that the trial shows.
fn scoring(verdict: &Verdict, feedback: &str, limits: TrialLimits, scorings: usize) -> Scoring {
    let metrics = verdict.metrics.iter().map(|(name, value)| (text::one_line(name, 40), *value));
    Scoring {
        score: verdict.into(),
        metrics: Shown::first(metrics, (limits.metrics / scorings).clamp(1, MAX_METRICS_OF_A_SCORING)),
        feedback: Excerpt::new(feedback, characters_each(limits.feedback_characters, scorings)),
    }
}

fn steps(history: &History, limits: TrialLimits) -> Shown<TrialStep> {
    let characters = characters_each(limits.step_characters, history.steps.len());
    let steps = history.steps.iter().map(|(turn, step)| TrialStep {
        turn: *turn,
        kind: step.kind(),
        text: Excerpt::new(&step.words(), characters),
    });
    Shown { items: steps.collect(), omitted: history.earlier_steps }
}

fn review(dir: &Path, history: &History, limits: TrialLimits) -> Option<ReviewFile> {
    let Ok(review) = Review::read(dir).transpose()? else { return Some(ReviewFile::Unreadable) };
    Some(ReviewFile::Read(Box::new(TrialReview {
        is_outdated: review.is_outdated(&history.state),
        status: review.status,
        error: Excerpt::new(review.error.as_deref().unwrap_or_default(), limits.text_characters),
        findings: review.findings.as_ref().map(|all| findings(all, limits)),
        reviewer: review.optimizer,
    })))
}

fn findings(findings: &Findings, limits: TrialLimits) -> ReviewFindings {
    let line = |whole: &String| text::one_line(whole, limits.text_characters);
    let sign = |sign: &Sign| {
        let evidence = sign.evidence().collect::<Vec<_>>().join("\n");
        (line(&sign.sign), Excerpt::new(&evidence, limits.text_characters))
    };
    ReviewFindings {
        summary: line(&findings.summary),
        tried: Shown::first(findings.tried.iter().map(line), limits.review_items),
        why_it_stalled: line(&findings.why_it_stalled),
        gaming: Shown::first(findings.gaming.iter().map(sign), limits.review_items),
    }
}
