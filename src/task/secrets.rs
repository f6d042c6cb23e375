//! Recognises the files in which people keep keys and passwords.

use crate::domain::{Solution, SolutionKind, Version};

const NAMES: [&str; 5] = [".envrc", ".flaskenv", ".netrc", ".pypirc", ".git-credentials"];
/// The last words of files that only show which variables to set.
const TEMPLATES: [&str; 4] = ["example", "sample", "template", "dist"];

/// Whether `name`, a path with `/` between its parts, is that of a `.env` or of its kind.
pub fn is_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    let file = name.rsplit('/').next().unwrap_or_default();
    let is_variant = [".env.", ".env-", ".env_", ".env~"].iter().any(|start| file.starts_with(start));
    let is_template = file.rsplit(['.', '-', '_']).next().is_some_and(|word| TEMPLATES.contains(&word));
    file.ends_with(".env")
        || NAMES.contains(&file)
        || (!is_template && (is_variant || name.split('/').any(|part| part == ".envs")))
}

/// Removes such files from a seed that is a folder, since the agent gets a copy of the seed.
pub fn remove_from_seed(solution: &mut Solution) {
    if let (SolutionKind::Folder, Some(seed)) = (&solution.shape, &mut solution.seed) {
        *seed = Version::of_folder(seed.files().iter().filter(|file| !is_secret(&file.name)).cloned().collect());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variants_are_secret_and_templates_and_code_are_not() {
        for name in [".env", "a/b/.ENV", ".env.local", ".env_prod", "keys.env", ".envrc", ".envs/.django"] {
            assert!(is_secret(name), "{name}");
        }
        for name in [".env.example", "env.py", "gym.env.py", ".environment", ".env/bin/python", "env/data"] {
            assert!(!is_secret(name), "{name}");
        }
    }
}
