//! Tests the built binary with the real engine and CLIs. Only the model is scripted, so no vendor is reached.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::print_stdout, clippy::print_stderr)]

mod audit;
mod authoring;
mod bridge;
mod codex;
mod contest;
mod cursor;
mod endings;
mod engines;
mod faults;
mod formats;
mod gallery;
mod harbor;
mod layering;
mod leaderboard;
mod manual;
mod need;
mod optimizer;
mod report;
mod repository;
mod run;
mod search;
mod stored;
mod support;
mod sweep;
mod trace;
mod verify;
