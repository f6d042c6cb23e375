//! Loads a Harbor task's Compose file. What sandbox does not do for a service is refused by name.

mod keys;
mod service;
mod variables;

use serde_json::Value;

use self::service::ServiceLoader;
use self::variables::Variables;
use super::values::unsupported;
use crate::domain::service::{MAIN, Service};
use crate::domain::{Error, Gpus, Result};
use crate::task::folder::Folder;
use crate::task::text;
use crate::task::yaml::Document;

const FILES: [&str; 4] = ["docker-compose.yaml", "docker-compose.yml", "compose.yaml", "compose.yml"];
const TOP_KEYS: [&str; 5] = ["version", "name", "services", "networks", "volumes"];
const MAX_SERVICES: usize = 32;
/// Stands for the values of Harbor's variables that name its own image and the folders of its logs.
const HARBORS_OWN: &str = "/harbor";

#[derive(Default)]
pub struct Compose {
    /// The services, each after those that it depends on.
    pub services: Vec<Service>,
    /// The GPUs that the agent's service asks for.
    pub gpus: Option<Gpus>,
    /// Whether the agent's service has `network_mode: none`.
    pub is_offline: bool,
}

/// Returns the name of the Compose file in the folder `context`, if it has one.
pub fn file_in(folder: &Folder, context: &str) -> Option<String> {
    FILES.iter().map(|name| format!("{context}/{name}")).find(|name| folder.files().contains_key(name))
}

/// Loads the Compose file in `environment/`, if there is one. `given` holds the values that `task.toml` sets.
pub fn load(folder: &Folder, given: Variables) -> Result<Compose> {
    let Some(name) = file_in(folder, "environment") else { return Ok(Compose::default()) };
    let document = Document::read(&folder.file(&name)?.1.host_path)?.lenient();
    let file: Value = document.parse()?;
    check_top(&file).map_err(|(key, error)| document.blame(&key, error))?;
    let known = known_variables(folder, given)?;
    let mut compose = Compose::default();
    let mut written = file["services"].as_object().cloned().unwrap_or_default();
    written.entry(MAIN).or_insert(Value::Null);
    // Harbor activates no profile.
    written.retain(|name, keys| name == MAIN || keys.get("profiles").is_none());
    if written.len() > MAX_SERVICES {
        return Err(document.blame("services", Error::usage(format!("a task may have {MAX_SERVICES} services"))));
    }
    let mut services = Vec::new();
    for (name, keys) in written {
        let loader =
            ServiceLoader { name: &name, document: &document, folder, known: &known, networks: &file["networks"] };
        services.push(loader.load(keys, &mut compose)?);
    }
    if compose.is_offline {
        services.iter_mut().filter(|service| service.name == MAIN).for_each(|main| main.networks.clear());
    }
    compose.services = in_start_order(services).map_err(|error| document.blame("services", error))?;
    Ok(compose)
}

fn check_top(file: &Value) -> Result<(), (String, Error)> {
    let top = file.as_object().filter(|top| top.get("services").is_some_and(Value::is_object));
    let top = top.ok_or_else(|| (String::new(), Error::usage("it has no map of `services`")))?;
    if let Some(key) = top.keys().find(|key| !TOP_KEYS.contains(&key.as_str()) && !key.starts_with("x-")) {
        return Err((key.clone(), unsupported("this is a part of Compose")));
    }
    for kind in ["networks", "volumes"] {
        for (name, keys) in file[kind].as_object().into_iter().flatten() {
            let is_plain = |(key, value): &(&String, &Value)| match key.as_str() {
                "driver" => matches!(value.as_str(), Some("bridge" | "local")),
                key => ["internal", "labels", "name", "attachable"].contains(&key),
            };
            if let Some((key, _)) = keys.as_object().into_iter().flatten().find(|entry| !is_plain(entry)) {
                return Err((
                    format!("{kind}.{name}.{key}"),
                    unsupported("this reaches beyond the trial's own containers"),
                ));
            }
        }
    }
    Ok(())
}

/// Returns the variables that Harbor, `task.toml` and the task's `.env` give to Compose.
fn known_variables(folder: &Folder, given: Variables) -> Result<Variables> {
    let file = folder.files().get("environment/.env").map(|listed| text::read(&listed.host_path)).transpose()?;
    let mut known = variables::parse_file(&file.unwrap_or_default());
    let usual = [
        ("CONTEXT_DIR", "."),
        ("TEST_DIR", "/tests"),
        ("MAIN_IMAGE_NAME", HARBORS_OWN),
        ("PREBUILT_IMAGE_NAME", HARBORS_OWN),
    ];
    known.extend(usual.map(|(name, value)| (name.to_owned(), value.to_owned())));
    for (name, folder) in [("VERIFIER_LOGS", "verifier"), ("AGENT_LOGS", "agent"), ("ARTIFACTS", "artifacts")] {
        known.insert(format!("HOST_{name}_PATH"), HARBORS_OWN.into());
        known.insert(format!("ENV_{name}_PATH"), format!("/logs/{folder}"));
    }
    known.extend(given);
    Ok(known)
}

fn in_start_order(mut waiting: Vec<Service>) -> Result<Vec<Service>> {
    let mut ordered: Vec<Service> = Vec::new();
    // The agent's service goes last among equals, since its entry point may expect the others.
    waiting.sort_by_key(|service| service.name == MAIN);
    while let Some(first) = waiting.first() {
        let is_started = |name: &String| ordered.iter().any(|service| service.name == *name);
        let Some(next) = waiting.iter().position(|service| service.depends_on.keys().all(is_started)) else {
            let mut wanted = waiting.iter().flat_map(|service| service.depends_on.keys());
            let unknown = wanted.find(|name| !is_started(name) && waiting.iter().all(|service| service.name != **name));
            return Err(Error::usage(match unknown {
                Some(name) => format!("`depends_on` names {name}, which is no service"),
                None => format!("`depends_on` leads in a circle, so {} can never start", first.name),
            }));
        };
        ordered.push(waiting.remove(next));
    }
    Ok(ordered)
}
