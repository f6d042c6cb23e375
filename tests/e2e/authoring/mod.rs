//! The commands for writing a task.

mod check;
mod folder;
mod init;
mod shell;
