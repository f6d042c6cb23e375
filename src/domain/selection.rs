//! Selects trials by globs over `task/agent/repeat`.

use globset::{GlobBuilder, GlobMatcher};

use super::{Error, Result, text};

/// A set of globs over `task/agent/repeat`. A glob that matches a folder selects every trial below it.
#[derive(Default)]
pub struct Selection(Vec<GlobMatcher>);

impl Selection {
    /// Compiles the patterns of `flag`. It refuses one that matches none of `paths`, since that is likely a typo.
    /// `lister` names the flag that lists the trials.
    pub fn new<I: Iterator<Item = String>>(
        flag: &str,
        patterns: &[String],
        paths: impl Fn() -> I,
        lister: &str,
    ) -> Result<Self> {
        let read = |pattern: &String| {
            let glob = GlobBuilder::new(pattern.trim_end_matches('/')).literal_separator(true).build();
            let glob = glob.map_err(|error| Error::usage(format!("{flag}: {error}")))?.compile_matcher();
            let one = Self(vec![glob.clone()]);
            if paths().any(|path| one.matches(&path)) {
                return Ok(glob);
            }
            Err(Error::usage(format!("{flag} {} matches no trial", text::one_line(pattern, 200)))
                .with_mend(format!("write it like TASK, '*/AGENT' or TASK/AGENT/1; {lister} lists the trials")))
        };
        patterns.iter().map(read).collect::<Result<_>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, path: &str) -> bool {
        let mut prefixes = path.match_indices('/').map(|(end, _)| &path[..end]).chain([path]);
        prefixes.any(|prefix| self.0.iter().any(|glob| glob.is_match(prefix)))
    }
}
