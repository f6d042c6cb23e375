//! Passes the certificates that the host trusts to builds and containers.

use std::collections::BTreeMap;

use super::builder;
use super::recipe::{self, Recipe};
use crate::domain::{Progress, ProgressSink, Result};
use crate::runtime::archive::Entry;
use crate::runtime::trust::{self, BUNDLE_VARIABLES};
use crate::runtime::{Engine, once};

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
    once::image(engine, &tag, progress, make).await?;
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
    let mut certificates = trust::named_certificates(&BUNDLE_VARIABLES)?;
    if certificates.is_empty() {
        return Ok(None);
    }
    certificates.extend(trust::system_certificates());
    Ok(Some(certificates.into_iter().collect()))
}
