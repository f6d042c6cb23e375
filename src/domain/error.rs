//! The one error type, which says whose fault a failure is, what happened, and how to fix it.

use std::fmt;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Whose fault an [`Error`] is. It decides the exit code.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The flags or files are bad, there is no login, or a grant was not given. Nothing was started.
    Usage,
    /// The engine, an image or the host's disk failed, or the CLI cannot work in this image.
    Environment,
    /// The scorer cannot give a verdict, whatever the solution.
    Scorer,
}

/// A failure with its cause and, where one is known, its fix.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    cause: String,
    mend: Option<String>,
    /// The flag whose value is at fault. The cause begins with its name.
    flag: Option<&'static str>,
    /// Whether the work can continue once the cause is gone. Only the caller knows how, and says so later.
    is_resumable: bool,
}

impl Error {
    fn new(kind: ErrorKind, cause: impl Into<String>) -> Self {
        Self { kind, cause: cause.into(), mend: None, flag: None, is_resumable: false }
    }

    pub(crate) fn usage(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Usage, cause)
    }

    pub(crate) fn environment(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Environment, cause)
    }

    pub(crate) fn scorer(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Scorer, cause)
    }

    /// Makes the error for a bad value of `flag`.
    pub(crate) fn in_flag(flag: &'static str, cause: impl fmt::Display) -> Self {
        Self { flag: Some(flag), ..Self::usage(format!("{flag}: {cause}")) }
    }

    /// Takes the flag's name out of the cause, for a value that another flag may have set.
    pub(crate) fn without_flag(mut self) -> Self {
        if let Some(flag) = self.flag.take() {
            self.cause.drain(..flag.len() + ": ".len());
        }
        self
    }

    pub(crate) fn with_mend(mut self, mend: impl Into<String>) -> Self {
        self.mend = Some(mend.into());
        self
    }

    /// Marks the work as able to continue once the cause is gone. See [`Error::with_next_step`].
    pub(crate) fn resumable(self) -> Self {
        Self { is_resumable: true, ..self }
    }

    /// Ends the fix of a resumable error with how to continue, and leaves any other error as it is.
    pub(crate) fn with_next_step(self, step: &str) -> Self {
        if !self.is_resumable {
            return self;
        }
        let mend = self.mend.as_ref().map_or_else(|| step.to_owned(), |mend| format!("{mend}; then {step}"));
        Self { mend: Some(mend), is_resumable: false, ..self }
    }

    /// Joins two errors into one, which shows this one first.
    pub(crate) fn and(self, next: Self) -> Self {
        Self { cause: format!("{self}\n{}", next.cause), flag: None, ..next }
    }

    /// Begins the cause with what it is about, such as a file's name.
    pub(crate) fn about(self, subject: impl fmt::Display) -> Self {
        Self { cause: format!("{subject}: {}", self.cause), flag: None, ..self }
    }

    /// Returns whose fault it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Returns what happened.
    pub fn cause(&self) -> &str {
        &self.cause
    }

    /// Returns what the user can do about it.
    pub fn mend(&self) -> Option<&str> {
        self.mend.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.mend {
            Some(mend) => write!(f, "{}\nhelp: {mend}", self.cause),
            None => f.write_str(&self.cause),
        }
    }
}

impl std::error::Error for Error {}

/// Turns a foreign error into ours, after a phrase that says what could not be done.
pub(crate) trait Context<T> {
    fn or_usage<S: fmt::Display>(self, what: impl FnOnce() -> S) -> Result<T>;
    fn or_environment<S: fmt::Display>(self, what: impl FnOnce() -> S) -> Result<T>;
}

impl<T, E: fmt::Display> Context<T> for Result<T, E> {
    fn or_usage<S: fmt::Display>(self, what: impl FnOnce() -> S) -> Result<T> {
        self.map_err(|error| Error::usage(format!("{}: {error}", what())))
    }

    fn or_environment<S: fmt::Display>(self, what: impl FnOnce() -> S) -> Result<T> {
        self.map_err(|error| Error::environment(format!("{}: {error}", what())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_step_follows_the_fix_once_and_only_if_the_work_can_continue() {
        let error = Error::usage("the login expired").with_mend("log in");
        assert_eq!(error.clone().with_next_step("resume").to_string(), "the login expired\nhelp: log in");
        let error = error.resumable().with_next_step("resume").with_next_step("start again");
        assert_eq!(error.mend(), Some("log in; then resume"));
    }

    #[test]
    fn only_a_flags_name_is_taken_out_of_a_cause() {
        let error = Error::in_flag("--model", "it is unknown");
        assert_eq!(error.cause(), "--model: it is unknown");
        assert_eq!(error.clone().without_flag().cause(), "it is unknown");
        assert_eq!(error.about("a.yaml").without_flag().cause(), "a.yaml: --model: it is unknown");
    }
}
