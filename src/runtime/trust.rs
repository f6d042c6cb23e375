//! The certificate authorities that this machine trusts, for the gateway and for builds alike.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::domain::{Context, Result};

/// The variables that name a CA bundle.
pub const BUNDLE_VARIABLES: [&str; 7] = [
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "PIP_CERT",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
];
const SYSTEM_BUNDLES: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"];

/// Returns the certificates, in PEM, of the files that these variables name.
pub fn named_certificates(variables: &[&str]) -> Result<BTreeSet<String>> {
    let mut certificates = BTreeSet::new();
    for name in variables {
        let Some(path) = std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_file()) else { continue };
        let pem = std::fs::read(&path).or_environment(|| format!("cannot read {}, named by {name}", path.display()))?;
        certificates.extend(certificates_in(&pem));
    }
    Ok(certificates)
}

/// Returns the system's certificates, in PEM. They are needed too, since a variable may name only a company's own.
pub fn system_certificates() -> Vec<String> {
    certificates_in(&SYSTEM_BUNDLES.iter().find_map(|path| std::fs::read(path).ok()).unwrap_or_default())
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
