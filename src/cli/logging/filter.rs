//! Decides which log lines are printed to stderr.

use tracing::Level;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;

use crate::domain::{Error, Result, text};

const LEVELS: [&str; 6] = ["off", "error", "warn", "info", "debug", "trace"];

/// Selects a line if either the `-v` flags or `RUST_LOG` do.
pub struct Filter {
    verbosity: LevelFilter,
    rust_log: Targets,
}

/// Whether a span's or an event's target is a module of this crate.
pub fn is_ours(target: &str) -> bool {
    target.split("::").next() == Some(env!("CARGO_CRATE_NAME"))
}

impl Filter {
    /// Makes the filter for this number of `-v` flags.
    pub fn new(verbosity: u8) -> Self {
        let verbosity = match verbosity {
            0 => LevelFilter::OFF,
            1 => LevelFilter::INFO,
            _ => LevelFilter::DEBUG,
        };
        Self { verbosity, rust_log: Targets::new() }
    }

    /// Adds the directives of `RUST_LOG`, which are `LEVEL`, `MODULE=LEVEL` or a module of ours, with commas between.
    pub fn with_rust_log(mut self, value: &str) -> Result<Self> {
        for directive in value.split(',').map(str::trim).filter(|directive| !directive.is_empty()) {
            let targets = parse(directive).ok_or_else(|| {
                let directive = text::one_line(directive, 80);
                Error::usage(format!("RUST_LOG is ignored, because `{directive}` is neither LEVEL nor MODULE=LEVEL"))
                    .with_mend(format!(
                        "write it like info,sandbox::gateway=debug; the levels are {}",
                        LEVELS.join(", ")
                    ))
            })?;
            if let Some(level) = targets.default_level() {
                self.rust_log = self.rust_log.with_default(level);
            }
            self.rust_log.extend(targets);
        }
        Ok(self)
    }

    pub fn selects(&self, target: &str, level: Level) -> bool {
        level <= self.verbosity || self.rust_log.would_enable(target, &level)
    }

    /// Returns the most detailed level that is selected for any module.
    pub fn max_level(&self) -> LevelFilter {
        let levels = self.rust_log.iter().map(|(_, level)| level).chain(self.rust_log.default_level());
        levels.fold(self.verbosity, Ord::max)
    }
}

/// Parses one directive. `Targets` alone takes any word for a module, so a misspelt level would silently select nothing.
fn parse(directive: &str) -> Option<Targets> {
    let targets: Targets = directive.parse().ok()?;
    let is_path =
        |module: &str| module.chars().all(|character| character.is_alphanumeric() || "_:-".contains(character));
    let is_misspelt_level = |module: &str| module == directive && !is_ours(module);
    let is_valid = targets.iter().all(|(module, _)| is_path(module) && !is_misspelt_level(module));
    is_valid.then_some(targets)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_and_the_variable_add_up() {
        for (verbosity, rust_log, gateway, trial) in [
            (0, "", None, None),
            (1, "", Some(Level::INFO), Some(Level::INFO)),
            (2, "off", Some(Level::DEBUG), Some(Level::DEBUG)),
            (0, " DEBUG, ", Some(Level::DEBUG), Some(Level::DEBUG)),
            (1, "sandbox::gateway", Some(Level::TRACE), Some(Level::INFO)),
            (0, "warn, sandbox::gateway=off", None, Some(Level::WARN)),
            (0, "other_program=debug", None, None),
        ] {
            let filter = Filter::new(verbosity).with_rust_log(rust_log).unwrap();
            let levels = [Level::TRACE, Level::DEBUG, Level::INFO, Level::WARN, Level::ERROR];
            let most = |target| levels.into_iter().find(|level| filter.selects(target, *level));
            assert_eq!([most("sandbox::gateway::model"), most("sandbox::trial")], [gateway, trial], "{rust_log}");
            assert!(filter.max_level() >= LevelFilter::from(gateway.max(trial)), "{rust_log}");
        }
    }

    #[test]
    fn a_malformed_directive_is_named() {
        for directive in ["sandbox=loud", "a=b=c", "degub", "verbose", "info debug", "info/regex", "[span]=debug"] {
            let error = Filter::new(0).with_rust_log(&format!("info,{directive}")).err().expect(directive);
            assert!(error.cause().contains(&format!("`{directive}`")), "{error}");
        }
    }
}
