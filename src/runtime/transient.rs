//! Networks and volumes that last for one trial.

use std::collections::HashMap;

use bollard::models::{NetworkCreateRequest, VolumeCreateRequest};
use bollard::query_parameters::{ListNetworksOptions, ListVolumesOptions, RemoveVolumeOptions};

use super::docker_container::new_name;
use super::engine::status_of;
use super::leftovers::is_abandoned;
use super::{Engine, OWNER_LABEL, janitor, owner_id};
use crate::domain::Result;

#[derive(Debug, Clone, Copy, PartialEq, strum::Display)]
enum Kind {
    #[strum(serialize = "networks")]
    Network,
    #[strum(serialize = "volumes")]
    Volume,
}

/// A network or a volume. Call [`Transient::remove`] when its containers are gone; the janitor removes one that is left.
#[derive(Debug)]
pub struct Transient {
    engine: Engine,
    kind: Kind,
    pub name: String,
}

impl Transient {
    /// Creates a network. One that `is_internal` has no route out, and the host has no address on it.
    pub async fn network(engine: &Engine, is_internal: bool) -> Result<Self> {
        let this = Self::watched(engine, Kind::Network);
        let no_host_address = ("com.docker.network.bridge.inhibit_ipv4".to_owned(), "true".to_owned());
        let request = NetworkCreateRequest {
            name: this.name.clone(),
            internal: Some(is_internal),
            // Podman refuses the option.
            options: (is_internal && !engine.is_podman()).then(|| [no_host_address].into()),
            labels: Some(labels()),
            ..Default::default()
        };
        match engine.docker.create_network(request).await {
            Ok(_) => Ok(this),
            Err(error) => Err(engine.failed("create a network", &error).with_mend(
                "run fewer trials at once, or give the engine more `default-address-pools`; `sandbox clean` removes \
                 networks that were left behind",
            )),
        }
    }

    pub async fn volume(engine: &Engine) -> Result<Self> {
        let this = Self::watched(engine, Kind::Volume);
        let request =
            VolumeCreateRequest { name: Some(this.name.clone()), labels: Some(labels()), ..Default::default() };
        engine.docker.create_volume(request).await.map_err(|error| engine.failed("create a volume", &error))?;
        Ok(this)
    }

    fn watched(engine: &Engine, kind: Kind) -> Self {
        let this = Self { engine: engine.clone(), kind, name: new_name() };
        janitor::watch(engine, &this.path());
        this
    }

    /// Returns its path in the engine's API, such as `networks/NAME`.
    pub fn path(&self) -> String {
        format!("{}/{}", self.kind, self.name)
    }

    pub async fn remove(&self) {
        let removed = match self.kind {
            Kind::Network => self.engine.docker.remove_network(&self.name).await,
            Kind::Volume => self.engine.docker.remove_volume(&self.name, None::<RemoveVolumeOptions>).await,
        };
        match removed {
            Err(error) if status_of(&error) != Some(404) => {
                tracing::debug!(%error, path = self.path(), "cannot remove")
            }
            _ => janitor::forget(&self.engine, &self.path()),
        }
    }

    /// Lists those whose owner is surely dead.
    pub async fn orphans(engine: &Engine) -> Result<Vec<Self>> {
        let filters = Some(HashMap::from([("label".to_owned(), vec![OWNER_LABEL.to_owned()])]));
        let networks = engine.docker.list_networks(Some(ListNetworksOptions { filters: filters.clone() }));
        let listed = tokio::try_join!(networks, engine.docker.list_volumes(Some(ListVolumesOptions { filters })));
        let (networks, volumes) = listed.map_err(|error| engine.failed("list its networks and volumes", &error))?;
        let networks = networks.into_iter().filter_map(|it| Some((Kind::Network, it.name?, it.labels?, it.created)));
        let volumes = volumes.volumes.into_iter().flatten().map(|it| (Kind::Volume, it.name, it.labels, it.created_at));
        let orphans = networks.chain(volumes).filter(|(_, _, labels, created)| {
            let created = created.map_or(i64::MAX, |time| time.unix_timestamp());
            labels.get(OWNER_LABEL).is_some_and(|owner| is_abandoned(owner, created, false))
        });
        Ok(orphans.map(|(kind, name, ..)| Self { engine: engine.clone(), kind, name }).collect())
    }
}

fn labels() -> HashMap<String, String> {
    HashMap::from([(OWNER_LABEL.to_owned(), owner_id().to_owned())])
}
