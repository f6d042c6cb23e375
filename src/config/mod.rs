//! Resolves flags, task and defaults into a trial's settings, once and before anything starts.

mod capabilities;
mod consent;
mod container;
mod fingerprint;
pub(crate) mod harbor;
pub(crate) mod local;
mod model_access;
pub(crate) mod options;
mod search;
mod search_options;
mod settings;
mod trial;

pub(crate) use consent::forwarded_value;
pub(crate) use fingerprint::fingerprint;
pub(crate) use model_access::ModelAccess;
pub(crate) use options::{
    AgentOptions, Consent, ContainerOptions, ImageOptions, Options, ResumeOptions, SubscriptionOptions,
};
pub(crate) use settings::{choose_cli, settings, settings_without_task};
pub(crate) use trial::TrialConfig;
