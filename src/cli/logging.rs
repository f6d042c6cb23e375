//! The `tracing` subscriber. It prints what `-v` and `RUST_LOG` select to stderr, and keeps each trial's `debug.log`.

mod debug_log;
mod filter;

use std::fmt::{self, Write};
use std::path::PathBuf;
use std::time::Instant;

use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::subscriber::Interest;
use tracing::{Event, Level, Metadata};
use tracing_subscriber::Registry;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::Scope;

use self::debug_log::DebugLog;
use self::filter::Filter;
use super::terminal::{DIM, Terminal, WARN, styled};
use crate::domain::text;
use crate::record::name;

/// Everything inside a span of this name goes to the `debug.log` of the directory that its `run_dir` field names.
const TRIAL_SPAN: &str = "trial";
const FILE_LEVEL: Level = Level::DEBUG;
const MAX_FIELD_CHARS: usize = 1000;

/// Installs the subscriber for this process. `verbosity` is the number of `-v` flags.
pub fn install(verbosity: u8, terminal: &Terminal) {
    let rust_log = std::env::var_os("RUST_LOG").unwrap_or_default();
    // Other programs read the same variable, so a value that we cannot use stops nothing.
    let filter = Filter::new(verbosity).with_rust_log(&rust_log.to_string_lossy()).unwrap_or_else(|error| {
        terminal.note(styled(WARN, format!("warning: {error}")));
        Filter::new(verbosity)
    });
    let terminal = terminal.clone();
    let logger = Logger { filter, print: Box::new(move |line| terminal.note(styled(DIM, line))) };
    if let Err(error) = tracing::subscriber::set_global_default(Registry::default().with(logger)) {
        tracing::warn!(%error, "-v and debug.log have no effect");
    }
}

struct Logger {
    filter: Filter,
    /// Prints one line to stderr.
    print: Box<dyn Fn(&str) + Send + Sync>,
}

/// What the logger keeps for each open span.
struct SpanState {
    fields: Fields,
    opened: Instant,
    /// When the span's own work last ran. Its duration ends there, since a child can keep a span open much longer.
    last_exit: Option<Instant>,
}

impl Layer<Registry> for Logger {
    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, Registry>) -> bool {
        self.is_wanted(metadata)
    }

    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        if self.is_wanted(metadata) { Interest::always() } else { Interest::never() }
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(self.filter.max_level().max(FILE_LEVEL.into()))
    }

    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, Registry>) {
        let Some(span) = context.span(id) else { return };
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        let run_dir = fields.run_dir.take().filter(|_| span.name() == TRIAL_SPAN);
        span.extensions_mut().insert(SpanState { fields, opened: Instant::now(), last_exit: None });
        match run_dir.map(|dir| DebugLog::open(&dir.join(name::DEBUG_LOG))) {
            Some(Ok(log)) => span.extensions_mut().insert(log),
            Some(Err(error)) => {
                let message = || format!(" cannot keep {}: {error}", name::DEBUG_LOG);
                self.write(module_path!(), Level::WARN, Some(span.scope()), message);
            }
            None => {}
        }
        // Opening is logged for the phases that `-v` follows. The many short spans get only their closing line.
        if *span.metadata().level() <= Level::INFO {
            self.write(span.metadata().target(), *span.metadata().level(), Some(span.scope()), || {
                " started".to_owned()
            });
        }
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, Registry>) {
        let mut fields = Fields::default();
        values.record(&mut fields);
        if let Some(span) = context.span(id)
            && let Some(state) = span.extensions_mut().get_mut::<SpanState>()
        {
            state.fields.text.push_str(&fields.text);
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, Registry>) {
        self.write(event.metadata().target(), *event.metadata().level(), context.event_scope(event), || {
            let mut fields = Fields::default();
            event.record(&mut fields);
            fields.text
        });
    }

    fn on_exit(&self, id: &Id, context: Context<'_, Registry>) {
        if let Some(span) = context.span(id)
            && let Some(state) = span.extensions_mut().get_mut::<SpanState>()
        {
            state.last_exit = Some(Instant::now());
        }
    }

    fn on_close(&self, id: Id, context: Context<'_, Registry>) {
        let Some(span) = context.span(&id) else { return };
        self.write(span.metadata().target(), *span.metadata().level(), Some(span.scope()), || {
            let duration = |state: &SpanState| state.last_exit.unwrap_or_else(Instant::now) - state.opened;
            let duration = span.extensions().get().map(duration).unwrap_or_default();
            format!(" ended duration_ms={:.3}", duration.as_secs_f64() * 1000.0)
        });
        span.extensions_mut().remove::<DebugLog>();
    }
}

impl Logger {
    /// Admits only this crate's spans and events, because our dependencies log headers and request bodies.
    fn is_wanted(&self, metadata: &Metadata<'_>) -> bool {
        filter::is_ours(metadata.target())
            && (*metadata.level() <= FILE_LEVEL || self.filter.selects(metadata.target(), *metadata.level()))
    }

    /// Writes one line to each destination that takes it. `message` is called only if one does.
    fn write(&self, target: &str, level: Level, scope: Option<Scope<'_, Registry>>, message: impl FnOnce() -> String) {
        let spans: Vec<_> = scope.into_iter().flat_map(Scope::from_root).collect();
        let has_log = |index: &usize| level <= FILE_LEVEL && spans[*index].extensions().get::<DebugLog>().is_some();
        let trial = (0..spans.len()).rfind(has_log);
        let is_printed = self.filter.selects(target, level);
        if trial.is_none() && !is_printed {
            return;
        }
        let (time, message) = (jiff::Timestamp::now(), message());
        // The spans before `first_detailed` are only named, since a file need not repeat its own directory.
        let line = |first_detailed: usize| {
            let mut line = format!("{time:.3} {level:<5} ");
            for (index, span) in spans.iter().enumerate() {
                line.push_str(span.name());
                if let Some(state) = span.extensions().get::<SpanState>()
                    && index >= first_detailed
                    && !state.fields.text.is_empty()
                {
                    line.extend(["{", state.fields.text.trim_start(), "}"]);
                }
                line.push_str(if index + 1 == spans.len() { ": " } else { ":" });
            }
            line + target + ":" + &message
        };
        if let Some(trial) = trial {
            let line = line(trial + 1) + "\n";
            if let Some(log) = spans[trial].extensions_mut().get_mut::<DebugLog>() {
                log.append(&line);
            }
        }
        if is_printed {
            (self.print)(&line(0));
        }
    }
}

/// The fields of a span or an event, as printable text on one line.
#[derive(Default)]
struct Fields {
    /// Each field, with a space before it.
    text: String,
    /// The `run_dir` field, neither cut nor escaped.
    run_dir: Option<PathBuf>,
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let mut raw = String::new();
        // Unlike `format!`, this does not panic if the value's own formatting fails.
        let _ = write!(raw, "{value:?}");
        let printable = text::one_line(&raw, MAX_FIELD_CHARS);
        match field.name() {
            "message" => self.text.extend([" ", &printable]),
            name => self.text.extend([" ", name, "=", &printable]),
        }
        if field.name() == "run_dir" {
            self.run_dir = Some(raw.into());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;
    use std::sync::{Arc, Mutex};

    use tracing::{Span, debug, debug_span, error, info, info_span, trace};

    use super::*;

    /// Runs `work` under a logger with this `RUST_LOG`, and returns what the logger printed.
    fn printed(rust_log: &str, work: impl FnOnce()) -> String {
        let output = Arc::new(Mutex::new(String::new()));
        let sink = output.clone();
        let print = Box::new(move |line: &str| sink.lock().unwrap().extend([line, "\n"]));
        let logger = Logger { filter: Filter::new(0).with_rust_log(rust_log).unwrap(), print };
        tracing::subscriber::with_default(Registry::default().with(logger), work);
        output.lock().unwrap().clone()
    }

    fn trial(dir: &Path) -> Span {
        info_span!("trial", run_dir = %dir.display())
    }

    /// Returns the lines of a trial's log, without their times and durations.
    fn logged(dir: &Path) -> Vec<String> {
        let log = fs::read_to_string(dir.join(name::DEBUG_LOG)).unwrap().replace(module_path!(), "here");
        log.lines().map(|line| line.split_once(' ').unwrap().1.split("_ms=").next().unwrap().to_owned()).collect()
    }

    fn is_open(dir: &Path) -> bool {
        let mut open = fs::read_dir("/proc/self/fd").unwrap().flatten().flat_map(|entry| fs::read_link(entry.path()));
        open.any(|path| path.starts_with(dir.canonicalize().unwrap()))
    }

    #[test]
    fn each_trial_keeps_its_own_lines_and_closes_its_file() {
        let dirs = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let stderr = printed("", || {
            let [one, other] = dirs.each_ref().map(|dir| trial(dir.path()));
            let request = debug_span!(parent: &one, "request", path = "/x", status = tracing::field::Empty);
            other.in_scope(|| {
                debug!(number = 2, "of the other");
                trace!("too detailed");
                request.in_scope(|| debug!("of the one"));
            });
            error!("of neither");
            request.record("status", 200);
            drop((request, one));
            assert_eq!(dirs.each_ref().map(|dir| is_open(dir.path())), [false, true]);
        });
        assert_eq!(stderr, "");
        let (started, ended) = ("INFO  trial: here: started", "INFO  trial: here: ended duration");
        let request = [
            r#"DEBUG trial:request{path="/x"}: here: of the one"#,
            r#"DEBUG trial:request{path="/x" status=200}: here: ended duration"#,
        ];
        assert_eq!(logged(dirs[0].path()), [started, request[0], request[1], ended]);
        assert_eq!(logged(dirs[1].path()), [started, "DEBUG trial: here: of the other number=2", ended]);
    }

    #[test]
    fn no_filter_admits_another_crate() {
        let dir = tempfile::tempdir().unwrap();
        let stderr = printed("trace,bollard=trace,sandboxed=trace", || {
            let _trial = trial(dir.path()).entered();
            let _foreign = info_span!(target: "hyper", "connection", header = "secret").entered();
            error!(target: "bollard::docker", "secret");
            error!(target: "sandboxed", "secret");
            trace!("ours");
        });
        assert!(stderr.contains("ours") && !stderr.contains("secret"), "{stderr}");
        assert_eq!(logged(dir.path()).len(), 2);
    }

    #[test]
    fn logged_text_is_one_bounded_line_that_cannot_drive_a_terminal() {
        let hostile = format!("\x1b[2J\r\nERROR forged\u{202e}\u{9b}{}", "x".repeat(1 << 20));
        let stderr = printed("info", || debug_span!("span", name = %hostile).in_scope(|| info!("{hostile}")));
        assert_eq!(stderr.matches(r"\u{1b}[2J ERROR forged\u{202e}\u{9b}x").count(), 2, "{stderr}");
        assert!(stderr.lines().count() == 1 && stderr.len() < 3 * MAX_FIELD_CHARS, "{stderr}");
    }

    #[test]
    fn a_log_that_cannot_be_opened_is_only_a_warning() {
        let dir = tempfile::tempdir().unwrap();
        let stderr = printed("warn", || trial(&dir.path().join("missing")).in_scope(|| debug!("lost")));
        assert!(stderr.lines().count() == 1 && stderr.contains("cannot keep debug.log: "), "{stderr}");
    }
}
