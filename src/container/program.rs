//! A program for the guest to start, and the launch request that describes it.

use crate::domain::wire::{self, Kind};

/// A command line with its variables. It travels on the guest's standard input, so the engine never sees it.
///
/// It has no `Debug`, because its variables may hold a token.
#[derive(Clone, Default)]
pub struct Program {
    pub argv: Vec<String>,
    /// The variables to set. A later entry overrides an earlier one.
    pub env: Vec<(String, String)>,
    /// The prefixes of the image's variables that are removed.
    pub unset: Vec<&'static str>,
    /// A folder to add at the end of `PATH`.
    pub path_suffix: Option<String>,
    pub directory: String,
}

impl Program {
    /// Returns the input on which the guest starts this program and gives it `stdin`.
    pub fn launch_request(&self, stdin: &str) -> Vec<u8> {
        let mut request = Vec::new();
        self.encode(&mut request, 0);
        request.extend(stdin.bytes());
        request
    }

    /// Appends the frames that describe it and start it. `verdict_fd` matters only under the supervisor.
    pub fn encode(&self, out: &mut Vec<u8>, verdict_fd: u32) {
        for word in &self.argv {
            wire::encode(out, Kind::Argument, 0, word.as_bytes());
        }
        for prefix in &self.unset {
            wire::encode(out, Kind::Unset, 0, prefix.as_bytes());
        }
        for (name, value) in &self.env {
            wire::encode(out, Kind::Variable, 0, format!("{name}={value}").as_bytes());
        }
        if let Some(folder) = &self.path_suffix {
            wire::encode(out, Kind::AppendPath, 0, folder.as_bytes());
        }
        wire::encode(out, Kind::Directory, 0, self.directory.as_bytes());
        wire::encode(out, Kind::Start, verdict_fd, &[]);
    }

    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.env.push((name.to_owned(), value.to_string()));
    }

    /// Sets the variables that name the user. Without them, Python's `getpass` raises for a uid with no passwd entry.
    pub fn set_user(&mut self, name: &str, home: &str) {
        self.set("HOME", home);
        self.set("USER", name);
        self.set("LOGNAME", name);
    }
}
