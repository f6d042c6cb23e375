//! The commands for writing a task.

mod check;
mod contents;
mod folder;
mod imports;
mod init;
mod shell;
