//! The one error type: whose fault it is, what happened, and how to mend it.

use std::fmt;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Whose fault an [`Error`] is. It decides the exit code.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Bad flags or files, no login, or a grant not given. Nothing was started.
    Usage,
    /// The engine, an image, the host's disk, or a CLI that cannot work in this image.
    Environment,
    /// The scorer cannot give a verdict, whatever the solution.
    Scorer,
}

/// A failure with its cause and, where one is known, its mend.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    cause: String,
    mend: Option<String>,
}

impl Error {
    fn new(kind: ErrorKind, cause: impl Into<String>) -> Self {
        Self { kind, cause: cause.into(), mend: None }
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

    pub(crate) fn with_mend(mut self, mend: impl Into<String>) -> Self {
        self.mend = Some(mend.into());
        self
    }

    /// Both, this one first.
    pub(crate) fn and(self, next: Self) -> Self {
        Self { cause: format!("{self}\n{}", next.cause), ..next }
    }

    pub(crate) fn about(self, subject: impl fmt::Display) -> Self {
        Self { cause: format!("{subject}: {}", self.cause), ..self }
    }

    /// Whose fault it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What happened.
    pub fn cause(&self) -> &str {
        &self.cause
    }

    /// What the user can do about it.
    pub fn mend(&self) -> Option<&str> {
        self.mend.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)?;
        self.mend.iter().try_for_each(|mend| write!(f, "\nhelp: {mend}"))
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
