//! Volumes that are filled once, and then shared by many containers.
//!
//! A volume's labels cannot change, so a second, empty volume says that the first was filled to its end.

use std::collections::HashMap;
use std::time::Duration;

use bollard::models::{Volume, VolumeCreateRequest};
use bollard::query_parameters::{ListVolumesOptions, RemoveVolumeOptions};

use super::Engine;
use super::engine::status_of;
use crate::domain::{Error, Result};

/// Holds the name of the filled volume, on it and on its mark.
const NAME_LABEL: &str = "sandbox.volume";
/// Equal on a volume and its mark, so that a mark cannot vouch for a later volume of that name.
const FILLING_LABEL: &str = "sandbox.filling";
const BYTES_LABEL: &str = "sandbox.bytes";
const MEASURING_LIMIT: Duration = Duration::from_secs(120);

/// A volume of ours, filled or not.
#[derive(Debug, Clone)]
pub struct OwnVolume {
    pub name: String,
    pub size: u64,
    /// Seconds since 1970.
    pub created: i64,
}

fn mark_of(name: &str) -> String {
    format!("{name}.filled")
}

/// API 1.52 moved the list.
fn size_in(report: &serde_json::Value, name: &str) -> Option<u64> {
    let volumes = report["Volumes"].as_array().or(report["VolumeUsage"]["Items"].as_array())?;
    volumes.iter().find(|volume| volume["Name"] == name)?["UsageData"]["Size"].as_u64()
}

impl Engine {
    pub async fn has_filled_volume(&self, name: &str) -> Result<bool> {
        let found = self.volumes(format!("{NAME_LABEL}={name}")).await?;
        Ok(matches!(&found[..], [one, other] if one.labels.get(FILLING_LABEL) == other.labels.get(FILLING_LABEL)))
    }

    /// Makes the volume anew, and marks it as filled once `fill` has given the bytes that it put there.
    pub async fn fill_volume(&self, name: &str, fill: impl Future<Output = Result<u64>>) -> Result<()> {
        if !self.remove_volume(name).await? {
            return Err(Error::environment(format!("the volume {name} is unfinished, but a container uses it"))
                .with_mend("run `sandbox clean`"));
        }
        let filling = hex::encode(rand::random::<[u8; 8]>());
        let labels = HashMap::from([(NAME_LABEL.to_owned(), name.to_owned()), (FILLING_LABEL.to_owned(), filling)]);
        self.create_volume(name, labels.clone()).await?;
        let bytes = (BYTES_LABEL.to_owned(), fill.await?.to_string());
        self.create_volume(&mark_of(name), labels.into_iter().chain([bytes]).collect()).await
    }

    pub async fn own_volumes(&self) -> Result<Vec<OwnVolume>> {
        let found = self.volumes(NAME_LABEL.to_owned()).await?;
        let filled = found.iter().filter(|volume| volume.labels.get(NAME_LABEL) == Some(&volume.name));
        let mut own = Vec::new();
        let mut measured = None;
        for Volume { name, created_at, .. } in filled {
            let mark = found.iter().find(|mark| mark.name == mark_of(name));
            let mut size = mark.and_then(|mark| mark.labels.get(BYTES_LABEL)?.parse().ok()).unwrap_or(0);
            // What a scorer filled, only the engine can measure. It walks every volume for that.
            if size == 0 {
                if measured.is_none() {
                    measured = Some(self.get_json("/system/df?type=volume", MEASURING_LIMIT).await.unwrap_or_default());
                }
                size = measured.as_ref().and_then(|report| size_in(report, name)).unwrap_or(0);
            }
            let created = created_at.map_or(i64::MAX, |time| time.unix_timestamp());
            own.push(OwnVolume { name: name.clone(), size, created });
        }
        Ok(own)
    }

    /// False if it was kept because a container uses it.
    pub async fn remove_volume(&self, name: &str) -> Result<bool> {
        for name in [name.to_owned(), mark_of(name)] {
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

    async fn create_volume(&self, name: &str, labels: HashMap<String, String>) -> Result<()> {
        let request = VolumeCreateRequest { name: Some(name.to_owned()), labels: Some(labels), ..Default::default() };
        self.docker.create_volume(request).await.map(drop).map_err(|error| self.failed("create a volume", &error))
    }

    async fn volumes(&self, label: String) -> Result<Vec<Volume>> {
        let options = ListVolumesOptions { filters: Some(HashMap::from([("label".to_owned(), vec![label])])) };
        let listed = self.docker.list_volumes(Some(options)).await;
        Ok(listed.map_err(|error| self.failed("list its volumes", &error))?.volumes.unwrap_or_default())
    }
}
