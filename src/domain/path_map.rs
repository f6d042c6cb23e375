//! Where the paths of [`container_layout`] really are, as a trial's processes see them.

use super::container_layout;

/// By default a container's, where each path is itself.
#[derive(Debug, Clone)]
pub struct PathMap {
    pub root: String,
    /// Each a path of [`container_layout`], and the folder that stands for it.
    pub mounts: Vec<(String, String)>,
    pub gateway_port: u16,
}

impl Default for PathMap {
    fn default() -> Self {
        Self { root: String::new(), mounts: Vec::new(), gateway_port: container_layout::GATEWAY_PORT }
    }
}

impl PathMap {
    pub fn of(&self, path: &str) -> String {
        let mounted = self.mounts.iter().find(|(target, _)| target == path);
        mounted.map_or_else(|| format!("{}{path}", self.root), |(_, source)| source.clone())
    }
}
