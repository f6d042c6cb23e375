//! The checks of `--model` and `--effort` that all CLIs share.

use crate::domain::{Error, Result, text};

/// Whether a model's name has only letters, digits, `-`, `.` and `_`.
pub fn is_plain(model: &str) -> bool {
    model.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
}

/// Returns the error for a model that `cli` does not offer.
pub fn foreign_model(cli: &str, model: &str) -> Error {
    Error::in_flag("--model", format!("`{}` is not a model of {cli}", text::one_line(model, 80)))
}

pub fn check_effort(cli: &str, effort: Option<&str>, known: &[&str]) -> Result<()> {
    effort.filter(|effort| !known.contains(effort)).map_or(Ok(()), |effort| {
        Err(Error::in_flag("--effort", format!("{cli} has no effort `{}`", text::one_line(effort, 40)))
            .with_mend(format!("give one of {}", known.join(", "))))
    })
}
