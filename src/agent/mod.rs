//! The agents: a file for each CLI.

mod fetch;
