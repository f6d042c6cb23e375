//! Resolves flags, task and defaults into a trial's settings, once and before anything starts.

mod capabilities;
mod container;
mod fingerprint;
pub(crate) mod harbor;
pub(crate) mod local;
pub(crate) mod options;
mod trial;

pub(crate) use container::{Consent, ContainerOptions, forwarded_value};
pub(crate) use fingerprint::fingerprint;
pub(crate) use options::{AgentOptions, ImageOptions, LimitOptions, Options, ResumeOptions, SubscriptionOptions};
pub(crate) use trial::{ModelAccess, TrialConfig, choose_cli, settings};
