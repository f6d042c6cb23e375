//! All printing. Results go to stdout and everything else to stderr. A failed write stops nothing, and is reported when
//! the command ends. Nothing here may log, because the logger prints through [`Terminal::note`].

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use crate::domain::{Error, Progress, ProgressSink, Result, text};
use crate::leaderboard::Table;

pub const BOLD: Style = Style::new().bold();
pub const HEADING: Style = Style::new().bold().underline();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const WARN: Style = AnsiColor::Yellow.on_default();
pub const ADDED: Style = AnsiColor::Green.on_default();
pub const REMOVED: Style = AnsiColor::Red.on_default();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

/// Styles text, and escapes whatever in it could drive the terminal.
pub fn styled(style: Style, content: impl Display) -> String {
    format!("{style}{}{style:#}", plain(content))
}

/// Escapes whatever in a text could drive the terminal.
pub fn plain(content: impl Display) -> String {
    text::printable(&content.to_string())
}

/// Formats a value as JSON, and also escapes the characters that JSON allows but that can drive a terminal. They occur
/// only in strings, where an escape means the same.
fn json(value: &impl Serialize) -> String {
    let mut safe = String::new();
    for character in serde_json::to_string_pretty(value).unwrap_or_default().chars() {
        if character >= '\x7f' && !text::printable(character.encode_utf8(&mut [0; 4])).starts_with(character) {
            safe.push_str(&format!("\\u{:04x}", u32::from(character)));
        } else {
            safe.push(character);
        }
    }
    safe
}

/// The program's stdout, stderr and progress spinner. Clones share one spinner.
#[derive(Clone)]
pub struct Terminal {
    json: bool,
    spinner: Arc<Mutex<Option<ProgressBar>>>,
    /// Whether the spinner shows a status line, which a build's progress must not replace.
    has_status: Arc<AtomicBool>,
    /// The first write that failed.
    failure: Arc<OnceLock<Error>>,
}

impl Terminal {
    pub fn new(json: bool) -> Self {
        Self { json, spinner: Arc::default(), has_status: Arc::default(), failure: Arc::default() }
    }

    pub fn is_json(&self) -> bool {
        self.json
    }

    /// Prints a command's result to stdout: `value` under `--json`, and otherwise what `prose` returns.
    pub fn result(&self, value: &impl Serialize, prose: impl FnOnce() -> String) {
        let output = if self.json { json(value) } else { prose() };
        let mut stdout = anstream::stdout().lock();
        self.check_write("stdout", writeln!(stdout, "{}", output.trim_end()).and_then(|()| stdout.flush()));
    }

    /// Returns the width that a table may take: `COLUMNS`, or the terminal's. A pipe or a file has no limit.
    pub fn width(&self) -> usize {
        let given = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
        let measured = || terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0);
        given.or_else(measured).filter(|width: &u16| *width > 0).map_or(usize::MAX, usize::from)
    }

    pub fn table(&self, table: &Table) -> String {
        table.aligned(self.width()).collect()
    }

    /// Prints a JSON list to stdout an item at a time, so that it need not fit in memory.
    pub fn json_list(&self, items: impl Iterator<Item = impl Serialize>) {
        let mut stdout = io::BufWriter::new(io::stdout().lock());
        let write = || {
            write!(stdout, "[")?;
            for (index, item) in items.enumerate() {
                write!(stdout, "{}\n{}", if index == 0 { "" } else { "," }, json(&item))?;
            }
            writeln!(stdout, "\n]").and_then(|()| stdout.flush())
        };
        self.check_write("stdout", write());
    }

    /// Returns whether a write to `stream` succeeded, and keeps its failure for [`Terminal::check_output`]. A closed
    /// pipe is no failure, because its reader wants no more.
    pub fn check_write(&self, stream: &str, written: io::Result<()>) -> bool {
        if let Some(error) = written.as_ref().err().filter(|error| error.kind() != io::ErrorKind::BrokenPipe) {
            self.failure.get_or_init(|| {
                Error::environment(format!("cannot write to {stream}: {error}"))
                    .with_mend("free some space there, or send the output elsewhere")
            });
        }
        written.is_ok()
    }

    /// Returns an error if any output has been lost.
    pub fn check_output(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// Prints a line to stderr, above the spinner. Pass untrusted text through [`plain`] or [`styled`] first.
    pub fn note(&self, line: impl Display) {
        let write = || {
            self.check_write("stderr", anstream::stderr().write_all(format!("{line}\n").as_bytes()));
        };
        match &*self.spinner.lock().unwrap_or_else(PoisonError::into_inner) {
            Some(spinner) => spinner.suspend(write),
            None => write(),
        }
    }

    pub fn error(&self, error: &Error) {
        self.show(Progress::Ended);
        self.note(format!("{} {}", styled(BAD, "error:"), plain(error)));
    }

    /// Returns a sink that shows the progress of builds and downloads.
    pub fn progress(&self) -> ProgressSink {
        let terminal = self.clone();
        Arc::new(move |progress| terminal.show(progress))
    }

    /// Sets the status line below the notes, if stderr is a terminal. `None` removes it.
    pub fn status(&self, line: Option<String>) {
        self.has_status.store(line.is_some(), Ordering::Relaxed);
        match line {
            Some(line) => {
                self.spin(Progress::Began(String::new()));
                self.spin(Progress::Detail(line));
            }
            None => self.spin(Progress::Ended),
        }
    }

    fn show(&self, progress: Progress) {
        if let Progress::Began(what) = &progress {
            self.note(plain(what));
        }
        if !self.has_status.load(Ordering::Relaxed) {
            self.spin(progress);
        }
    }

    fn spin(&self, progress: Progress) {
        let mut spinner = self.spinner.lock().unwrap_or_else(PoisonError::into_inner);
        match progress {
            Progress::Began(_) if spinner.is_none() && io::stderr().is_terminal() => {
                let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}");
                let bar =
                    ProgressBar::new_spinner().with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
                spinner.insert(bar).enable_steady_tick(Duration::from_millis(100));
            }
            Progress::Began(_) => {}
            Progress::Detail(line) => {
                if let Some(spinner) = &*spinner {
                    spinner.set_message(text::one_line(&line, 200));
                }
            }
            Progress::Ended => {
                if let Some(spinner) = spinner.take() {
                    spinner.finish_and_clear();
                }
            }
        }
    }
}
