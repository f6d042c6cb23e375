//! The container engine. No other module uses bollard.

mod allocation;
pub(crate) mod archive;
mod cache;
mod commit;
mod contained;
mod container;
mod copy;
mod discovery;
mod engine;
mod exec;
pub(crate) mod guest;
pub(crate) mod holdings;
mod images;
mod janitor;
pub(crate) mod leftovers;
mod link;
mod loan;
mod local;
mod lockdown;
mod own_images;
mod owner;
pub(crate) mod quiet;
mod registry;
mod transfer;
pub(crate) mod usage;
mod volumes;

pub(crate) use allocation::{Allocation, allocation, cores};
pub(crate) use cache::cache_dir;
pub(crate) use commit::Amendment;
pub(crate) use container::{Container, ContainerSpec, Mount, MountSource};
pub(crate) use engine::{Engine, EngineFacts};
pub(crate) use exec::{Chunk, ExecInput, ExecOutput, TerminalSize, User};
pub(crate) use images::{BuildFailure, BuildRequest, ImageFacts};
pub(crate) use link::{Connection, ConnectionSink};
pub(crate) use loan::Loan;
pub(crate) use owner::{OWNER_LABEL, owner_id};
