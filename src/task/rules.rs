//! Checks the values of a task, whatever its format.

use std::time::Duration;

use crate::domain::units::{parse_duration, parse_size, show_size};
use crate::domain::{Error, Result, is_billing_variable};

/// The lowest memory limit that Docker accepts.
const MIN_MEMORY: u64 = 6 << 20;

/// Checks a name or a key, which must be one short line.
pub fn label(text: &str) -> Result<String> {
    let text = text.trim();
    if text.is_empty() || text.len() > 200 || text.contains(char::is_control) {
        return Err(Error::usage("this must be one line of 1 to 200 bytes"));
    }
    Ok(text.to_owned())
}

/// Checks a solution's suffix, and returns it with its dot, which the user may leave out. It may be empty.
pub fn suffix(text: &str) -> Result<String> {
    let letters = text.strip_prefix('.').unwrap_or(text);
    let plain = |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || "_+-".contains(c));
    match text {
        "" => Ok(String::new()),
        _ if letters.len() <= 32 && letters.split('.').all(plain) => Ok(format!(".{letters}")),
        _ => Err(Error::usage(format!("`{text}` cannot be a solution's suffix")).with_mend("use one like .py or .cpp")),
    }
}

/// Checks the name of a cache, which becomes part of a volume's name.
pub fn cache_name(name: &str) -> Result<String> {
    let is_plain = name.len() <= 64 && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if !is_plain || matches!(name, "" | "true" | "false") {
        return Err(Error::usage("this must be a name of 1 to 64 letters, digits, _ and -")
            .with_mend("name it after the data, like cache: word-lists"));
    }
    Ok(name.to_owned())
}

/// Checks the name of an image.
pub fn image(name: &str) -> Result<String> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "._-:/@".contains(c);
    if !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || !name.chars().all(allowed) {
        return Err(Error::usage(format!("`{name}` is not an image's name"))
            .with_mend("write it like python:3.11-slim; a Dockerfile goes under `dockerfile`"));
    }
    Ok(name.to_owned())
}

/// Checks a package's name, which becomes an argument of pip or apt.
pub fn package(entry: &str) -> Result<String> {
    let package = entry.trim_matches(' ');
    if package.is_empty() || package.contains(char::is_control) {
        return Err(Error::usage(format!("{entry:?} is empty or holds a control character"))
            .with_mend("list one package in each entry, like [numpy, scipy]"));
    }
    if package.starts_with('-') {
        return Err(Error::usage(format!("`{package}` is an option, not a package"))
            .with_mend("list only packages; for options, use a `dockerfile`"));
    }
    Ok(package.to_owned())
}

/// Checks a variable that a task sets or forwards.
pub fn variable(name: &str, value: &str) -> Result<()> {
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    if !starts_well || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        return Err(Error::usage(format!("`{name}` is not a variable's name"))
            .with_mend("write `NAME: value`, with letters, digits and _ in the name, and no digit first"));
    }
    if is_billing_variable(name) {
        return Err(Error::usage(format!("a task may not set `{name}`, which could change who is billed"))
            .with_mend("remove it"));
    }
    if value.contains('\0') {
        return Err(Error::usage("a variable cannot hold a NUL character"));
    }
    Ok(())
}

/// Checks a line for `sh -c`.
pub fn shell_line(line: &str) -> Result<String> {
    match line.trim() {
        "" => Err(Error::usage("the command is empty").with_mend("write a shell line, like `make test`")),
        _ if line.contains('\0') => Err(Error::usage("a command cannot hold a NUL character")),
        line => Ok(line.to_owned()),
    }
}

pub fn duration(text: &str) -> Result<Duration> {
    parse_duration(text).map_err(Error::usage)
}

pub fn size(text: &str) -> Result<u64> {
    parse_size(text).map_err(Error::usage)
}

pub fn memory(text: &str) -> Result<u64> {
    let bytes = size(text)?;
    if bytes < MIN_MEMORY {
        let cause = format!("{} is less than Docker's minimum, {}", show_size(bytes), show_size(MIN_MEMORY));
        return Err(Error::usage(cause).with_mend("write it with a unit, like 512m or 4g"));
    }
    Ok(bytes)
}

pub fn cpus(cpus: f64) -> Result<f64> {
    if !(0.01..=4096.0).contains(&cpus) {
        return Err(Error::usage(format!("{cpus} is out of range")).with_mend("use 0.01 to 4096"));
    }
    Ok(cpus)
}

pub fn turns(turns: u32) -> Result<u32> {
    if turns == 0 {
        return Err(Error::usage("the agent needs at least one turn").with_mend("use 1 or more, or remove the key"));
    }
    Ok(turns)
}

/// Splits a line into words as a shell would, expanding nothing.
pub fn words(line: &str) -> Result<Vec<String>> {
    let words = shlex::split(line)
        .ok_or_else(|| Error::usage("a quote is not closed").with_mend("close it, or write the words as a list"))?;
    let is_operator = |word: &&str| matches!(*word, "&&" | "||" | "|" | ";" | "<" | ">" | ">>" | "2>&1");
    match line.split_whitespace().filter(is_operator).find(|operator| words.iter().any(|word| word == operator)) {
        Some(operator) => Err(Error::usage(format!("`{operator}` needs a shell, and none runs this command"))
            .with_mend("put the line in a script, and name that")),
        None => Ok(words),
    }
}
