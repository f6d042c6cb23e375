//! Numbers and other people's text, as the page shows them. `maud` does the escaping.

use maud::{Markup, html};

use crate::domain::{Status, text, units};

/// So many significant digits, and all of those before the point.
pub fn digits(value: f64, count: i32) -> String {
    match value.abs() {
        0.0 => "0".into(),
        size if !(1e-4..1e9).contains(&size) => format!("{value:.*e}", (count - 1) as usize),
        size => format!("{value:.*}", (count - 1 - size.log10().floor() as i32).max(0) as usize),
    }
}

pub fn score(value: f64) -> String {
    without_zeros(digits(value, 7))
}

pub fn without_zeros(number: String) -> String {
    if number.contains('.') && !number.contains('e') {
        number.trim_end_matches('0').trim_end_matches('.').into()
    } else {
        number
    }
}

pub fn duration(seconds: f64) -> String {
    units::show_duration(units::duration_of(seconds).unwrap_or_default())
}

/// `950`, `12.5k`, `3M`.
pub fn amount(value: f64) -> String {
    let (unit, letter) =
        [(1e9, "G"), (1e6, "M"), (1e3, "k")].into_iter().find(|(unit, _)| value >= *unit).unwrap_or((1.0, ""));
    without_zeros(digits(value / unit, 3)) + letter
}

pub fn count(number: usize, thing: &str) -> String {
    format!("{number} {thing}{}", if number == 1 { "" } else { "s" })
}

pub fn name(name: &str) -> String {
    text::one_line(name, 80)
}

/// Several lines, cut after `limit` characters.
pub fn passage(words: &str, limit: usize) -> Markup {
    let more = words.chars().count().saturating_sub(limit);
    html! { pre { (text::printable(&text::head(words, limit))) } @if more > 0 { (cut(&count(more, "more character"))) } }
}

pub fn cut(what: &str) -> Markup {
    html! { p.cut { "Not shown: " (what) "." } }
}

pub fn status(status: Status) -> Markup {
    html! { span.tag.failed[!matches!(status, Status::Completed | Status::Running)] { (status) } }
}

pub fn flag(flag: &str) -> Markup {
    html! { span.tag.flag { (name(flag)) } }
}
