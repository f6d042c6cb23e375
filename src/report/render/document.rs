//! The document around the sections. It has no script, and its policy lets it load nothing.

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sha2::{Digest, Sha256};

const STYLE: &str = include_str!("style.css");

/// The id, the title and the body of a section. One with an empty body is left out.
pub type Section = (&'static str, &'static str, Markup);

/// Renders the whole page. `lead` stands between the header and the sections.
pub fn render(title: &str, lead: Markup, sections: &[Section]) -> String {
    let sections = || sections.iter().filter(|(.., body)| !body.0.is_empty());
    let style = BASE64_STANDARD.encode(Sha256::digest(STYLE));
    let policy = format!("default-src 'none'; style-src 'sha256-{style}'; base-uri 'none'; form-action 'none'");
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(policy);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                header {
                    h1 { (title) }
                    nav { @for (id, title, _) in sections() { a href={"#" (id)} { (title) } } }
                }
                (lead)
                @for (id, title, body) in sections() { section id=(id) { h2 { (title) } (body) } }
                footer {
                    "Written by sandbox " (env!("CARGO_PKG_VERSION"))
                    " from the stored records, which hold all that is cut here."
                }
            }
        }
    };
    page.into_string()
}
