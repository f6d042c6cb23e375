//! Passes the certificates that the host trusts to builds and containers.

use std::collections::{BTreeMap, BTreeSet};

use super::builder;
use super::recipe::{self, Recipe};
use crate::domain::{Context, Progress, ProgressSink, Result};
use crate::runtime::Engine;
use crate::runtime::archive::Entry;

/// The variables that name a CA bundle. They are read on the host, and set for the build.
const BUNDLE_VARIABLES: [&str; 7] = [
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "PIP_CERT",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
];
/// The system's CA bundles. They are added because a variable may name only a company's own certificate.
const SYSTEM_BUNDLES: [&str; 2] = ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"];
const TRUST_DIR: &str = "/opt/sandbox-trust";

/// Returns the steps that make a stage trust the host's CA bundle, if a variable names one, and that set `others`, each
/// `NAME=value`. No variable outlasts the build.
///
/// The bundle comes from a tiny image of its own, so that a task's `COPY .` does not pick it up.
pub(super) async fn trust_steps(engine: &Engine, others: &[&str], progress: &ProgressSink) -> Result<Vec<String>> {
    let others: String = others.iter().flat_map(|variable| [" ", variable]).collect();
    let Some(bundle) = host_bundle()? else {
        return Ok(Vec::from_iter((!others.is_empty()).then(|| format!("ARG{others}"))));
    };
    let apt_settings = format!("Acquire::https::CaInfo \"{TRUST_DIR}/bundle.pem\";\n");
    let tag = recipe::tag("trust", [&bundle, &apt_settings]);
    let recipe = Recipe {
        dockerfile: "FROM scratch\nCOPY trust /trust\n".into(),
        context: vec![Entry::text("trust/bundle.pem", bundle), Entry::text("trust/apt.conf", apt_settings)],
        ..Recipe::default()
    };
    let make = async {
        let _step = Progress::begin(progress, "Packing the host's CA bundle");
        let built = builder::build(engine, &tag, recipe, progress).await;
        built.map_err(|failure| builder::failed("the image of the host's CA bundle", &failure))
    };
    builder::once(engine, &tag, progress, make).await?;
    let variables = BUNDLE_VARIABLES.map(|name| format!("{name}={TRUST_DIR}/bundle.pem")).join(" ");
    Ok(vec![
        format!("COPY --from={tag} /trust {TRUST_DIR}"),
        format!("ARG {variables} APT_CONFIG={TRUST_DIR}/apt.conf{others}"),
    ])
}

/// Returns the files and variables that make a running container trust the host's CA bundle, if a variable names one.
pub fn host_trust() -> Result<(Vec<Entry>, BTreeMap<String, String>)> {
    const BUNDLE: &str = "/opt/sandbox/bundle.pem";
    let variables = BUNDLE_VARIABLES.map(|name| (name.to_owned(), BUNDLE.to_owned()));
    Ok(host_bundle()?.map(|bundle| (vec![Entry::text(BUNDLE, bundle)], variables.into())).unwrap_or_default())
}

/// Returns the certificates that the host's variables name, with the system's, or `None` if they name none.
fn host_bundle() -> Result<Option<String>> {
    let mut certificates = BTreeSet::new();
    for name in BUNDLE_VARIABLES {
        let Some(path) = std::env::var_os(name).map(std::path::PathBuf::from).filter(|path| path.is_file()) else {
            continue;
        };
        let pem = std::fs::read(&path).or_environment(|| format!("cannot read {}, named by {name}", path.display()))?;
        certificates.extend(certificates_in(&pem));
    }
    if certificates.is_empty() {
        return Ok(None);
    }
    let system = SYSTEM_BUNDLES.iter().find_map(|path| std::fs::read(path).ok());
    certificates.extend(certificates_in(&system.unwrap_or_default()));
    Ok(Some(certificates.into_iter().collect()))
}

/// Extracts the certificates of a PEM file. The file may hold a private key too, which must stay on the host.
fn certificates_in(pem: &[u8]) -> Vec<String> {
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    const END: &str = "-----END CERTIFICATE-----";
    let pem = String::from_utf8_lossy(pem);
    let bodies = pem.split(BEGIN).skip(1).filter_map(|block| block.split_once(END));
    bodies.map(|(body, _)| format!("{BEGIN}{body}{END}\n")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_certificates_leave_the_host() {
        let certificate = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
        let other = "-----BEGIN OTHER-----\nBBBB\n-----END OTHER-----\n";
        assert_eq!(certificates_in(format!("{other}{certificate}{other}").as_bytes()), [certificate]);
    }
}
