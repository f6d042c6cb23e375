//! Parses image names, and finds the logins that `docker login` or `podman login` stored.

use std::collections::HashMap;
use std::time::Duration;

use bollard::auth::DockerCredentials;
use docker_credential::DockerCredential;

/// The key under which a login to Docker Hub is stored.
const HUB: &str = "https://index.docker.io/v1/";
/// How long a look-up may take, since a credential helper may wait for a keyring that nobody will unlock.
const LOOKUP_LIMIT: Duration = Duration::from_secs(30);

/// Returns the stored login for the registry of `image`. A failure is no error, since a public image needs no login.
pub(super) async fn stored_login(image: &str) -> Option<DockerCredentials> {
    let server = registry_of(image).to_owned();
    let (sender, answer) = tokio::sync::oneshot::channel();
    // The look-up gets a thread of its own, because the runtime would wait for a blocking task at exit.
    std::thread::Builder::new().spawn(move || sender.send(look_up(server)).is_ok()).ok()?;
    tokio::time::timeout(LOOKUP_LIMIT, answer).await.ok()?.ok()?
}

/// Returns the stored logins for the registries of `images`, by registry, if there are any.
pub(super) async fn stored_logins(images: &[String]) -> Option<HashMap<String, DockerCredentials>> {
    let mut logins = HashMap::new();
    for image in images {
        logins.extend(stored_login(image).await.map(|login| (registry_of(image).to_owned(), login)));
    }
    (!logins.is_empty()).then_some(logins)
}

fn look_up(server: String) -> Option<DockerCredentials> {
    let stored = docker_credential::get_credential(&server);
    let stored = stored.or_else(|_| docker_credential::get_podman_credential(&server)).ok()?;
    let login = DockerCredentials { serveraddress: Some(server), ..Default::default() };
    Some(match stored {
        DockerCredential::IdentityToken(token) => DockerCredentials { identitytoken: Some(token), ..login },
        DockerCredential::UsernamePassword(user, password) => {
            DockerCredentials { username: Some(user), password: Some(password), ..login }
        }
    })
}

fn registry_of(image: &str) -> &str {
    match image.split_once('/') {
        Some(("docker.io" | "index.docker.io", _)) => HUB,
        Some((host, _)) if host.contains(['.', ':']) || host == "localhost" => host,
        _ => HUB,
    }
}

/// Adds `:latest` to a name with no tag or digest, for which the engine would pull every tag.
pub(super) fn with_tag(image: &str) -> String {
    let last_part = image.rsplit('/').next().unwrap_or(image);
    if last_part.contains([':', '@']) { image.to_owned() } else { format!("{image}:latest") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_first_part_that_looks_like_a_host_is_a_registry() {
        assert_eq!(registry_of("python:3.11"), HUB);
        assert_eq!(registry_of("team/tool"), HUB);
        assert_eq!(registry_of("localhost/tool"), "localhost");
        assert_eq!(registry_of("images.example:5000/team/tool:1"), "images.example:5000");
    }

    #[test]
    fn a_port_is_not_taken_for_a_tag() {
        assert_eq!(with_tag("localhost:5000/tool"), "localhost:5000/tool:latest");
        assert_eq!(with_tag("tool:1"), "tool:1");
        assert_eq!(with_tag("tool@sha256:ab"), "tool@sha256:ab");
    }
}
