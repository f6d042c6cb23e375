//! The commands for writing a task.

mod folder;
mod init;
mod shell;
