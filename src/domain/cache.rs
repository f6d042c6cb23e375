//! Finds the folder in which downloads are kept.

use std::env;
use std::path::PathBuf;

use super::{Error, Result};

/// Returns `$XDG_CACHE_HOME/sandbox`, or else `~/.cache/sandbox`. It may not exist yet.
pub fn cache_dir() -> Result<PathBuf> {
    choose(env::var_os("XDG_CACHE_HOME").map(PathBuf::from), env::home_dir())
}

fn choose(cache_home: Option<PathBuf>, home: Option<PathBuf>) -> Result<PathBuf> {
    // The XDG specification says to ignore a relative path.
    let mut candidates = cache_home.into_iter().chain(home.map(|home| home.join(".cache")));
    candidates.find(|path| path.is_absolute()).map(|path| path.join("sandbox")).ok_or_else(|| {
        Error::environment("there is no home folder to keep downloads in")
            .with_mend("set XDG_CACHE_HOME or HOME to an absolute path")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_absolute_cache_home_beats_the_home_folder() {
        let chosen = |cache_home: &str| choose(Some(cache_home.into()), Some("/home/a".into())).unwrap();
        assert_eq!(chosen("/cache"), PathBuf::from("/cache/sandbox"));
        assert_eq!(chosen(""), PathBuf::from("/home/a/.cache/sandbox"));
        assert_eq!(chosen("cache"), PathBuf::from("/home/a/.cache/sandbox"));
        assert!(choose(None, None).is_err());
    }
}
