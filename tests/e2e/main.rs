//! The built binary, the real engine and the real CLIs. Only the model is scripted; no vendor's service is reached.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::print_stdout, clippy::print_stderr)]

mod authoring;
mod bridge;
mod codex;
mod cursor;
mod endings;
mod faults;
mod formats;
mod gallery;
mod harbor;
mod layering;
mod leaderboard;
mod manual;
mod optimizer;
mod report;
mod run;
mod stored;
mod support;
mod sweep;
mod trace;
mod verify;
