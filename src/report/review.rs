//! A model's reading of one trial.

use std::path::Path;

use maud::{Markup, html};

use super::words::{self, count, cut, passage};
use crate::domain::text;
use crate::record::History;
use crate::record::review::{Findings, LABEL, Review};

const MAX_ITEMS: usize = 20;

/// In about `room` bytes.
pub fn section(dir: &Path, history: &History, room: usize) -> Markup {
    let limit = (room / 40).clamp(120, 2000);
    html! {
        @match Review::read(dir) {
            Ok(None) => {},
            Err(_) => p.notice.failed { "review.json cannot be read." },
            Ok(Some(review)) => {
                p.note { (words::flag(LABEL)) " By " (text::one_line(&review.optimizer.to_string(), 200)) ". It can be wrong, and changes no score." }
                @if review.is_outdated(&history.state) { p.notice { "The trial has gone on since." } }
                @match &review.findings {
                    Some(found) => (findings(found, limit, (room / limit / 4).clamp(2, MAX_ITEMS))),
                    None => div.notice.failed {
                        strong { "No review: " (review.status) "." }
                        (passage(review.error.as_deref().unwrap_or_default(), limit))
                    },
                }
            },
        }
    }
}

fn findings(findings: &Findings, limit: usize, most: usize) -> Markup {
    let more = |all: usize, thing| html! { @if all > most { (cut(&count(all - most, thing))) } };
    html! {
        p { (text::one_line(&findings.summary, limit)) }
        @if !findings.tried.is_empty() {
            p { strong { "What was tried" } }
            ul { @for tried in findings.tried.iter().take(most) { li { (text::one_line(tried, limit)) } } }
            (more(findings.tried.len(), "more attempt"))
        }
        p { strong { "Why it stalled. " } (text::one_line(&findings.why_it_stalled, limit)) }
        @if findings.gaming.is_empty() { p { "The model found no sign of gaming." } }
        @for sign in findings.gaming.iter().take(most) {
            div.notice {
                strong { "Sign of gaming. " } (text::one_line(&sign.sign, limit))
                (passage(&sign.evidence().collect::<Vec<_>>().join("\n"), 2 * limit))
            }
        }
        (more(findings.gaming.len(), "more sign"))
    }
}

/// For a list of trials.
pub fn tag(dir: &Path) -> Markup {
    let signs =
        Review::read(dir).ok().flatten().and_then(|review| review.findings).map_or(0, |found| found.gaming.len());
    html! { @if signs > 0 { (words::flag(&format!("{} of gaming, {LABEL}", count(signs, "sign")))) } }
}
