//! The document around the sections. Its policy lets it load nothing, and run no script but a live page's own.

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sha2::{Digest, Sha256};

const STYLE: &str = include_str!("style.css");
const SCRIPT: &str = include_str!("live.js");

/// The id, the title and the body of a section. One with an empty body is left out.
pub type Section = (&'static str, &'static str, Markup);

/// Renders a page that stands alone. `lead` stands between the header and the sections.
pub fn render(title: &str, lead: Markup, sections: &[Section]) -> String {
    let links = html! { @for (id, title, _) in shown(sections) { a href={"#" (id)} { (title) } } };
    document(title, links, lead, sections, false)
}

/// Renders a page that keeps itself current. `links` lead to the other pages.
pub fn live(title: &str, links: Markup, lead: Markup, sections: &[Section]) -> String {
    let state = html! { span.tag.connected { "live" } span.tag.failed.lost { "the viewer has stopped" } };
    document(title, html! { (links) (state) }, lead, sections, true)
}

fn shown(sections: &[Section]) -> impl Iterator<Item = &Section> {
    sections.iter().filter(|(.., body)| !body.0.is_empty())
}

fn document(title: &str, links: Markup, lead: Markup, sections: &[Section], is_live: bool) -> String {
    let [style, script] = [STYLE, SCRIPT].map(|source| BASE64_STANDARD.encode(Sha256::digest(source)));
    let rest = match is_live {
        true => format!("form-action 'self'; connect-src 'self'; script-src 'sha256-{script}'"),
        false => "form-action 'none'".into(),
    };
    let policy = format!("default-src 'none'; style-src 'sha256-{style}'; base-uri 'none'; {rest}");
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(policy);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                style { (PreEscaped(STYLE)) }
                @if is_live { script { (PreEscaped(SCRIPT)) } }
            }
            body {
                header { h1 { (title) } nav { (links) } }
                (lead)
                @for (id, title, body) in shown(sections) { section id=(id) { h2 { (title) } (body) } }
                footer {
                    "Written by sandbox " (env!("CARGO_PKG_VERSION"))
                    " from the stored records, which hold all that is cut here."
                }
            }
        }
    };
    page.into_string()
}
