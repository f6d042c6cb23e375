//! Engines that cannot mount the run directory, or are far away, and tasks that are large.

mod copy;
mod large_tasks;
mod probe;
mod remote;

const COPY: [&str; 2] = ["--workspace", "copy"];
