//! Volumes that are filled once, and then shared by many containers.
//!
//! A volume's labels cannot change, so a second, empty volume, its marker, says that it was filled to its end.

use std::collections::HashMap;
use std::time::Duration;

use bollard::models::{Volume, VolumeCreateRequest};
use bollard::query_parameters::{ListVolumesOptions, RemoveVolumeOptions};
use tracing::{debug, instrument};

use super::Engine;
use super::engine::status_of;
use crate::domain::{Error, Result};

/// The label for the name of the filled volume, on it and on its marker.
const NAME_LABEL: &str = "sandbox.volume";
/// The label for a random id that a volume and its marker share, so that a marker cannot vouch for a later volume.
const FILL_ID_LABEL: &str = "sandbox.filling";
/// The label for the volume's size, on its marker.
const BYTES_LABEL: &str = "sandbox.bytes";
const MEASURING_LIMIT: Duration = Duration::from_secs(120);

/// A volume of ours, filled or not.
#[derive(Debug, Clone)]
pub struct OwnVolume {
    pub name: String,
    /// The size in bytes.
    pub size: u64,
    /// When it was created, in seconds since 1970.
    pub created: i64,
}

fn marker_of(name: &str) -> String {
    format!("{name}.filled")
}

/// Returns a volume's size from the engine's disk usage report, in which API 1.52 moved the list of volumes.
fn size_in(report: &serde_json::Value, name: &str) -> Option<u64> {
    let volumes = report["Volumes"].as_array().or(report["VolumeUsage"]["Items"].as_array())?;
    volumes.iter().find(|volume| volume["Name"] == name)?["UsageData"]["Size"].as_u64()
}

impl Engine {
    /// Returns whether the volume exists, and was filled to its end.
    pub async fn has_filled_volume(&self, name: &str) -> Result<bool> {
        let found = self.volumes(format!("{NAME_LABEL}={name}")).await?;
        Ok(matches!(&found[..], [one, other] if one.labels.get(FILL_ID_LABEL) == other.labels.get(FILL_ID_LABEL)))
    }

    /// Makes the volume anew, and marks it as filled once `fill` has given the bytes that it put there.
    pub async fn fill_volume(&self, name: &str, fill: impl Future<Output = Result<u64>>) -> Result<()> {
        if !self.remove_volume(name).await? {
            return Err(Error::environment(format!("the volume {name} is unfinished, but a container uses it"))
                .with_mend("run `sandbox clean`"));
        }
        let fill_id = hex::encode(rand::random::<[u8; 8]>());
        let labels = HashMap::from([(NAME_LABEL.to_owned(), name.to_owned()), (FILL_ID_LABEL.to_owned(), fill_id)]);
        self.create_volume(name, labels.clone()).await?;
        let bytes = (BYTES_LABEL.to_owned(), fill.await?.to_string());
        self.create_volume(&marker_of(name), labels.into_iter().chain([bytes]).collect()).await
    }

    /// Lists our volumes, without their markers.
    pub async fn own_volumes(&self) -> Result<Vec<OwnVolume>> {
        let found = self.volumes(NAME_LABEL.to_owned()).await?;
        let filled = found.iter().filter(|volume| volume.labels.get(NAME_LABEL) == Some(&volume.name));
        let mut own = Vec::new();
        let mut measured = None;
        for Volume { name, created_at, .. } in filled {
            let marker = found.iter().find(|marker| marker.name == marker_of(name));
            let mut size = marker.and_then(|marker| marker.labels.get(BYTES_LABEL)?.parse().ok()).unwrap_or(0);
            // Only the engine can measure what a scorer filled. It walks every volume for that, so it is asked once.
            if size == 0 {
                if measured.is_none() {
                    let report = self.get_json("/system/df?type=volume", MEASURING_LIMIT).await;
                    let report = report.inspect_err(|error| debug!(cause = error.cause(), "cannot measure volumes"));
                    measured = Some(report.unwrap_or_default());
                }
                size = measured.as_ref().and_then(|report| size_in(report, name)).unwrap_or(0);
            }
            let created = created_at.map_or(i64::MAX, |time| time.unix_timestamp());
            own.push(OwnVolume { name: name.clone(), size, created });
        }
        Ok(own)
    }

    /// Removes a volume and its marker. Returns false if it was kept because a container uses it.
    #[instrument(level = "debug", skip_all, fields(volume = name))]
    pub async fn remove_volume(&self, name: &str) -> Result<bool> {
        for name in [name.to_owned(), marker_of(name)] {
            match self.docker.remove_volume(&name, None::<RemoveVolumeOptions>).await {
                Err(error) if status_of(&error) == Some(409) => return Ok(false),
                Err(error) if status_of(&error) != Some(404) => {
                    return Err(self.failed(&format!("remove the volume {name}"), &error));
                }
                _ => {}
            }
        }
        Ok(true)
    }

    #[instrument(level = "debug", skip_all, fields(volume = name))]
    async fn create_volume(&self, name: &str, labels: HashMap<String, String>) -> Result<()> {
        let request = VolumeCreateRequest { name: Some(name.to_owned()), labels: Some(labels), ..Default::default() };
        self.docker.create_volume(request).await.map(drop).map_err(|error| self.failed("create a volume", &error))
    }

    #[instrument(name = "list_volumes", level = "debug", skip_all, fields(label = %label))]
    async fn volumes(&self, label: String) -> Result<Vec<Volume>> {
        let options = ListVolumesOptions { filters: Some(HashMap::from([("label".to_owned(), vec![label])])) };
        let listed = self.docker.list_volumes(Some(options)).await;
        Ok(listed.map_err(|error| self.failed("list its volumes", &error))?.volumes.unwrap_or_default())
    }
}
