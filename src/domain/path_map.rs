//! Maps the paths of [`container_layout`] to those that a trial's processes really see.

use super::container_layout;

/// The real locations of the container's paths. The default is for a container, where each path maps to itself.
#[derive(Debug, Clone)]
pub struct PathMap {
    /// The prefix of every path that is not in `mounts`.
    pub root: String,
    /// Pairs of a path of [`container_layout`] and the folder that replaces it.
    pub mounts: Vec<(String, String)>,
    pub gateway_port: u16,
}

impl Default for PathMap {
    fn default() -> Self {
        Self { root: String::new(), mounts: Vec::new(), gateway_port: container_layout::GATEWAY_PORT }
    }
}

impl PathMap {
    /// Returns the real location of `path`.
    pub fn of(&self, path: &str) -> String {
        let mounted = self.mounts.iter().find(|(target, _)| target == path);
        mounted.map_or_else(|| format!("{}{path}", self.root), |(_, source)| source.clone())
    }
}
