//! Tries a program, so that an image in which it cannot work is refused with the reason.

use std::process::{Command, ExitCode, Stdio};

const CANNOT_START: u8 = 127;

pub fn run(program: &str, arguments: &[&str]) -> ExitCode {
    match Command::new(program).args(arguments).stdin(Stdio::null()).output() {
        Ok(output) if output.status.success() => ExitCode::SUCCESS,
        Ok(output) => {
            let stderr = String::from_utf8_lossy(&output.stderr);
            eprintln!("{program} failed ({}): {}", output.status, stderr.lines().next().unwrap_or_default());
            ExitCode::FAILURE
        }
        Err(error) => {
            eprintln!("cannot start {program}: {error}");
            ExitCode::from(CANNOT_START)
        }
    }
}
