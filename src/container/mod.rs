//! The only way to start a container, and to run a command in one.

mod changes;
mod command;
mod contents;
mod factory;
mod handle;
mod limits;
mod local;
mod program;
mod run;
mod shared_files;

pub(crate) use changes::encode_changes;
pub(crate) use command::GuestCommand;
pub(crate) use contents::{Data, SharedFiles, agent_files, task_mounts};
pub(crate) use factory::{ContainerFactory, ContainerRequest, HostAccess};
pub(crate) use handle::{Container, stopped_from_outside};
pub(crate) use limits::Limits;
pub(crate) use program::Program;
pub(crate) use run::{Output, OutputLimits};
pub(crate) use shared_files::MAX_UPLOADED_BYTES;
