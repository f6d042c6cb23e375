//! Agents that reach for what is not theirs.

mod gateway;
mod reach;
mod scores;
