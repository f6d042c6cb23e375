//! A model's review of one trial.

use maud::{Markup, html};

use super::parts;
use crate::domain::text;
use crate::record::review::LABEL;
use crate::report::model::{ReviewFile, ReviewFindings, TrialReview};

pub fn section(file: Option<&ReviewFile>) -> Markup {
    match file {
        None => Markup::default(),
        Some(ReviewFile::Unreadable) => html! { p.notice.failed { "review.json cannot be read." } },
        Some(ReviewFile::Read(read)) => review(read),
    }
}

fn review(review: &TrialReview) -> Markup {
    html! {
        p.note {
            (parts::flag(LABEL)) " By " (text::one_line(&review.reviewer.to_string(), 200))
            ". It can be wrong, and changes no score."
        }
        @if review.is_outdated { p.notice { "The trial has continued since this review." } }
        @match &review.findings {
            Some(found) => (findings(found)),
            None => div.notice.failed { strong { "No review: " (review.status) "." } (parts::excerpt(&review.error)) },
        }
    }
}

fn findings(findings: &ReviewFindings) -> Markup {
    html! {
        p { (findings.summary) }
        @if !findings.tried.items.is_empty() {
            p { strong { "What was tried" } }
            ul { @for tried in &findings.tried.items { li { (tried) } } }
            (parts::omitted(findings.tried.omitted, "more attempt"))
        }
        p { strong { "Why it stalled. " } (findings.why_it_stalled) }
        @if findings.gaming.items.is_empty() { p { "The model found no sign of gaming." } }
        @for (sign, evidence) in &findings.gaming.items {
            div.notice { strong { "Sign of gaming. " } (sign) (parts::excerpt(evidence)) }
        }
        (parts::omitted(findings.gaming.omitted, "more sign"))
    }
}
