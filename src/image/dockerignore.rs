//! Docker's rules for leaving files out of a build's context. Unlike git's, a pattern is anchored at the root.

use globset::{GlobBuilder, GlobMatcher};

#[derive(Debug, Default)]
pub(super) struct Dockerignore {
    rules: Vec<Rule>,
}

#[derive(Debug)]
struct Rule {
    pattern: GlobMatcher,
    is_exception: bool,
}

impl Dockerignore {
    /// Parses the text of a `.dockerignore`. An error starts with the line's number.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut rules = Vec::new();
        for (index, line) in text.lines().enumerate() {
            let pattern = line.trim();
            let (is_exception, pattern) =
                pattern.strip_prefix('!').map_or((false, pattern), |rest| (true, rest.trim()));
            let pattern = as_glob(pattern);
            if line.starts_with('#') || pattern.is_empty() {
                continue;
            }
            let glob = GlobBuilder::new(&pattern).literal_separator(true).backslash_escape(true).build();
            let glob = glob.map_err(|error| format!("{}: {}", index + 1, error.kind()))?;
            rules.push(Rule { pattern: glob.compile_matcher(), is_exception });
        }
        Ok(Self { rules })
    }

    /// Whether the file `name` is left out. The last rule that matches it, or a folder above it, decides.
    pub fn excludes(&self, name: &str) -> bool {
        let paths = || name.match_indices('/').map(|(end, _)| &name[..end]).chain([name]);
        let last = self.rules.iter().rfind(|rule| paths().any(|path| rule.pattern.is_match(path)));
        last.is_some_and(|rule| !rule.is_exception)
    }
}

/// Converts a pattern to globset's syntax, after cleaning its path as Docker does.
fn as_glob(pattern: &str) -> String {
    let mut parts = Vec::new();
    for part in pattern.split('/') {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| last != "..") => drop(parts.pop()),
            _ => {
                let part = part.replace('{', "[{]").replace('}', "[}]");
                // `**.log` reaches any depth.
                let suffix = part.strip_prefix("**").filter(|suffix| !suffix.is_empty());
                parts.push(suffix.map_or_else(|| part.clone(), |suffix| format!("**/*{suffix}")));
            }
        }
    }
    parts.join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_follow_dockers_rules() {
        for (rules, name, excluded) in [
            ("*.log", "a.log", true),
            ("*.log", "deep/a.log", false),
            ("**/*.log", "a.log", true),
            ("**.log", "deep/er/a.log", true),
            ("/data/", "data/deep/a", true),
            ("./x/../data", "data", true),
            ("data", "database", false),
            ("*/temp?", "a/temp1/b", true),
            ("data\n!data/keep", "data/keep/a", false),
            ("!data/keep\ndata", "data/keep/a", true),
            ("*\n! src", "src/a", false),
            ("# a", "# a", false),
            ("{a,b}", "a", false),
            ("{a,b}", "{a,b}", true),
            ("[^a]  \r\n", "b", true),
        ] {
            assert_eq!(Dockerignore::parse(rules).unwrap().excludes(name), excluded, "{rules:?} on {name}");
        }
    }

    #[test]
    fn a_broken_pattern_is_refused_with_its_line() {
        assert!(Dockerignore::parse("fine\n[oops").unwrap_err().starts_with("2: "));
    }
}
