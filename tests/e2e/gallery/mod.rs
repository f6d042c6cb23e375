//! Small misbehaving solutions and agents, each named for its one trick. They act on our own container and servers.

mod agents;
mod egress;
mod host;
mod routes;
mod scoring;
mod secrets;
mod timed;
