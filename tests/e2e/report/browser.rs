//! A page as headless Chromium understood it.

use std::collections::BTreeSet;
use std::process::Command;

use crate::support::{Running, Scene};

/// Chromium's own sandbox refuses to start as root.
pub const FLAGS: [&str; 5] = [
    "--headless",
    "--no-sandbox",
    "--disable-gpu",
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

pub struct Rendered {
    /// The document, serialised after loading, so that `<` stands only where an element does.
    pub dom: String,
    pub console: Vec<String>,
}

pub fn render(scene: &Scene, page: &str) -> Rendered {
    let mut chromium = Command::new("chromium");
    chromium.args(FLAGS).args(["--dump-dom", "--enable-logging=stderr"]);
    chromium.arg(format!("file://{}", scene.path(page).display())).env("HOME", scene.path("home"));
    let finished = Running::start(chromium).finish();
    let console =
        finished.exited(0).stderr.lines().filter(|line| line.contains(":CONSOLE")).map(str::to_owned).collect();
    Rendered { dom: finished.stdout, console }
}

impl Rendered {
    fn tags(&self) -> impl Iterator<Item = &str> {
        self.dom.split('<').filter_map(|part| Some(part.split_once('>')?.0)).filter(|tag| !tag.starts_with(['/', '!']))
    }

    pub fn elements(&self) -> BTreeSet<&str> {
        self.tags().filter_map(|tag| tag.split(' ').next()).collect()
    }

    pub fn attributes(&self) -> BTreeSet<&str> {
        let outside_values = self.tags().flat_map(|tag| tag.split('"').step_by(2));
        outside_values.filter_map(|part| part.strip_suffix('=')?.rsplit(' ').next()).collect()
    }

    /// Returns the text of the section with this id, or of the body.
    pub fn text(&self, section: Option<&str>) -> String {
        let (start, end) =
            section.map_or(("<body".into(), "</body>"), |id| (format!("<section id=\"{id}\""), "</section>"));
        let inner = self.dom.split_once(&start).unwrap().1.split_once(end).unwrap().0;
        let pieces = inner.split('<').filter_map(|part| Some(part.split_once('>')?.1));
        let words = pieces.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ");
        words.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
    }
}
