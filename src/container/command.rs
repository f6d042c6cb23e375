//! The commands that the host gives to the guest, our one program in every container.

use std::time::Duration;

use nix::sys::signal::Signal;

use crate::domain::container_layout;
use crate::runtime::User;

#[derive(Debug, Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum GuestCommand<'a> {
    /// Becomes the program that the launch request on its input describes.
    Launch,
    /// Does the same, and kills the program and its descendants when it ends or passes this time limit.
    LaunchWithin(Duration),
    /// Saves the launch request on its input for [`GuestCommand::LaunchSaved`].
    SaveLaunchRequest,
    /// Becomes the program of the saved launch request, and leaves it the input, which may be a terminal.
    LaunchSaved,
    /// Runs one scoring, and leaves no process of its uid and nothing in this scratch folder.
    Supervise { scratch: &'a str },
    /// Signals every other process of its uid.
    Signal(Signal),
    /// Signals the programs of its uid that [`GuestCommand::Launch`] started, and none of their children.
    SignalPrograms(Signal),
    /// Sends the solution at `path` to the gateway, and prints the verdict. With no path, the host reads the workspace.
    Evaluate { port: u16, path: Option<&'a str> },
    /// Replaces what is at this path with the files on its input.
    Write(&'a str),
    /// Runs this command line, and says why if it cannot start or fails.
    Probe(&'a [&'a str]),
    /// Prints the size of the deleted files that processes of its uid hold open.
    UnlinkedBytes,
    /// Lists the changes in the workspace and the home folder, and sends the files that its input asks for.
    Mirror,
    /// Prints when this path was last modified, in seconds since 1970.
    Modified(&'a str),
    /// Fails if nothing is at this path.
    Exists(&'a str),
    /// Lets every user create files in this folder.
    MakeSticky(&'a str),
    /// Removes these files and folders.
    Remove(&'a [String]),
    /// Makes `user` the owner of all at and below `path`.
    Chown { user: User, path: &'a str },
}

impl GuestCommand<'_> {
    /// Returns the guest's arguments.
    pub(super) fn arguments(self) -> Vec<String> {
        let owned = |words: &[&str]| words.iter().map(ToString::to_string).collect::<Vec<_>>();
        match self {
            Self::Launch => owned(&["launch"]),
            Self::LaunchWithin(limit) => {
                owned(&["subreaper", "--timeout-ms", &limit.as_millis().to_string(), "launch"])
            }
            Self::SaveLaunchRequest => owned(&["save-launch"]),
            Self::LaunchSaved => owned(&["launch-saved"]),
            Self::Supervise { scratch } => owned(&["supervise", scratch]),
            Self::Signal(signal) => owned(&["signal", &(signal as i32).to_string()]),
            Self::SignalPrograms(signal) => owned(&["signal-programs", &(signal as i32).to_string()]),
            Self::Evaluate { port, path } => owned(&[&["evaluate", &port.to_string()], path.as_slice()].concat()),
            Self::Write(path) => owned(&["write", path]),
            Self::Probe(argv) => owned(&[&["probe"], argv].concat()),
            Self::UnlinkedBytes => owned(&["unlinked-bytes"]),
            Self::Mirror => owned(&["mirror", container_layout::WORKSPACE, container_layout::AGENT_HOME]),
            Self::Modified(path) => owned(&["modified", path]),
            Self::Exists(path) => owned(&["exists", path]),
            Self::MakeSticky(path) => owned(&["make-sticky", path]),
            Self::Remove(paths) => [&owned(&["remove"]), paths].concat(),
            Self::Chown { user, path } => owned(&["chown", &user.uid.to_string(), &user.gid.to_string(), path]),
        }
    }
}
