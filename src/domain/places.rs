//! Where the paths of [`inside`] really are, as a trial's processes see them.

use super::inside;

/// By default a container's, where each path is itself.
#[derive(Debug, Clone)]
pub struct Places {
    pub root: String,
    /// Each a path of [`inside`], and the folder that stands for it.
    pub mounts: Vec<(String, String)>,
    pub gateway_port: u16,
}

impl Default for Places {
    fn default() -> Self {
        Self { root: String::new(), mounts: Vec::new(), gateway_port: inside::GATEWAY_PORT }
    }
}

impl Places {
    pub fn of(&self, path: &str) -> String {
        let mounted = self.mounts.iter().find(|(target, _)| target == path);
        mounted.map_or_else(|| format!("{}{path}", self.root), |(_, source)| source.clone())
    }
}
