//! Adds to a program the few lines that run a shell script in its place. All else that a probe does is in that script.

use std::fmt::Write;

use super::source::Source;
use crate::domain::VersionFile;

pub const LANGUAGES: &str = "C, C++, JavaScript, Perl, Python, Rust or the shell";

/// The script is passed in pieces, since one argument holds at most 128 KiB, and all together 2 MiB.
const PIECE_BYTES: usize = 100_000;
const MAX_SCRIPT_BYTES: usize = 9 * PIECE_BYTES;
/// A line that starts so makes a JavaScript file a module, in which there is no `require`.
const MODULE_SYNTAX: [&str; 3] = ["import ", "import{", "export "];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Language {
    C,
    CommonJs,
    JavaScriptModule,
    Perl,
    Python,
    Rust,
    Shell,
}

impl Language {
    /// Returns the language of a file that may be a program's main file.
    pub(super) fn of(source: &Source, file: &VersionFile) -> Option<Self> {
        let text = String::from_utf8_lossy(&file.bytes);
        let interpreter = text.lines().next().and_then(|line| line.strip_prefix("#!")).unwrap_or_default();
        let is_run_by = |name: &str| interpreter.split([' ', '/']).any(|word| word.starts_with(name));
        let has_main = file.name.is_empty() || text.contains("main(") || text.contains("main (");
        let is_module = text.lines().any(|line| MODULE_SYNTAX.iter().any(|start| line.starts_with(start)));
        let javascript = if is_module { Self::JavaScriptModule } else { Self::CommonJs };
        Some(match &*source.suffix(file) {
            "c" | "cc" | "cpp" | "cxx" if has_main => Self::C,
            "rs" if text.contains("fn main(") => Self::Rust,
            "js" => javascript,
            "cjs" => Self::CommonJs,
            "mjs" => Self::JavaScriptModule,
            "pl" => Self::Perl,
            "py" => Self::Python,
            "sh" | "bash" => Self::Shell,
            _ if is_run_by("node") => javascript,
            _ if is_run_by("perl") => Self::Perl,
            _ if is_run_by("python") => Self::Python,
            _ if ["sh", "bash", "dash"].into_iter().any(is_run_by) => Self::Shell,
            _ => return None,
        })
    }

    /// Returns `program` with `script` running in its place. The script's arguments are a runner and a file, which
    /// together start the program, and then the program's own.
    pub fn launch(self, program: &str, script: &str) -> Result<String, &'static str> {
        if script.len() > MAX_SCRIPT_BYTES {
            return Err("the output is too large to replay");
        }
        let (mut pieces, mut rest) = (Vec::new(), script);
        while !rest.is_empty() {
            let (piece, after) = rest.split_at(rest.floor_char_boundary(PIECE_BYTES));
            pieces.push(piece);
            rest = after;
        }
        let joined: String = (1..=pieces.len()).map(|at| format!("${{{at}}}")).collect();
        let start = format!("eval \"shift {}\n{joined}\"", pieces.len());
        let words = ["/bin/sh", "-c", &start, "sh"].into_iter().chain(pieces).map(|word| self.literal(word));
        let words = words.collect::<Vec<_>>().join(if self == Self::Shell { " " } else { ", " });
        let launcher = self.template().replacen("WORDS", &words, 1);
        let program = program.trim_start_matches('\u{feff}');
        if self == Self::Rust {
            return Ok(format!("{}\n{launcher}", program.replace("fn main(", "fn sandbox_audit_seed(")));
        }
        let (before, after) = program.split_at(self.preamble_length(program));
        Ok(format!("{before}{}{launcher}{after}", if before.is_empty() { "" } else { "\n" }))
    }

    fn template(self) -> &'static str {
        match self {
            Self::C => include_str!("../../../images/audit/launchers/c.txt"),
            Self::CommonJs => include_str!("../../../images/audit/launchers/commonjs.txt"),
            Self::JavaScriptModule => include_str!("../../../images/audit/launchers/javascript_module.txt"),
            Self::Perl => include_str!("../../../images/audit/launchers/perl.txt"),
            Self::Python => include_str!("../../../images/audit/launchers/python.txt"),
            Self::Rust => include_str!("../../../images/audit/launchers/rust.txt"),
            Self::Shell => include_str!("../../../images/audit/launchers/shell.txt"),
        }
    }

    /// Returns the length of the lines that must stay first.
    fn preamble_length(self, program: &str) -> usize {
        let (mut end, mut length) = (0, 0);
        for line in program.split_inclusive('\n') {
            let is_first = end == 0 && line.starts_with("#!");
            end += line.len();
            if is_first || (self == Self::Python && line.starts_with("from __future__ import")) {
                length = end;
            }
        }
        length
    }

    fn literal(self, text: &str) -> String {
        match self {
            Self::Shell => quoted(text),
            Self::Perl => format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'")),
            Self::Rust => format!("{text:?}"),
            Self::CommonJs | Self::JavaScriptModule | Self::Python => serde_json::Value::from(text).to_string(),
            Self::C => {
                let mut literal = String::from('"');
                for byte in text.bytes() {
                    // Two question marks may begin a trigraph.
                    let _ = match byte {
                        b'\n' => write!(literal, "\\n\"\n\""),
                        b'"' | b'\\' | b'?' => write!(literal, "\\{}", char::from(byte)),
                        b' '..=b'~' => write!(literal, "{}", char::from(byte)),
                        _ => write!(literal, "\\{byte:03o}"),
                    };
                }
                literal + "\""
            }
        }
    }
}

/// Quotes a text for the shell.
pub fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "'\\''"))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    /// Builds and runs a program that prints its argument, with a script of several pieces in its place.
    #[track_caller]
    fn assert_launches(language: Language, name: &str, program: &str, run: &str) {
        let odd = "it's \"é\" ??/ \\n $x @y `z`";
        let padding = format!("# {}\n", "é".repeat(PIECE_BYTES));
        let script = format!("{padding}printf '%s\\n' {}; SANDBOX_AUDIT_SEED=1 \"$@\"", quoted(odd));
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(name), language.launch(program, &script).unwrap()).unwrap();
        let output = Command::new("sh").args(["-c", &format!("{run} 'a b'")]).current_dir(&folder).output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert_eq!(String::from_utf8_lossy(&output.stdout), format!("{odd}\na b\n"), "{errors:.2000}");
    }

    #[test]
    fn a_script_runs_in_place_of_a_program_and_can_run_that() {
        let c = "#include <stdio.h>\nint read;\nint main(int count, char **words) { puts(words[1]); }\n";
        assert_launches(Language::C, "a.c", c, "cc -std=c99 a.c && ./a.out");
        let rust = "#![allow(unused)]\nfn main() { println!(\"{}\", std::env::args().nth(1).unwrap()) }\n";
        assert_launches(Language::Rust, "a.rs", rust, "rustc a.rs && ./a");
        assert_launches(Language::Shell, "a.sh", "#!/bin/bash\r\nset -u; [[ $1 ]] && echo \"$1\"", "bash a.sh");
        assert_launches(Language::Perl, "a.pl", "use strict; print \"$ARGV[0]\\n\";", "perl a.pl");
        let python = "\u{feff}'Text.'\nfrom __future__ import annotations\nimport sys\nprint(sys.argv[1])";
        assert_launches(Language::Python, "a.py", python, "python3 a.py");
        assert_launches(Language::CommonJs, "a.js", "#!/usr/bin/node\nconsole.log(process.argv[2])", "node a.js");
        let module = "import { argv } from 'process';\nconsole.log(argv[2])";
        assert_launches(Language::JavaScriptModule, "a.mjs", module, "node a.mjs");
    }
}
