//! The Dockerfile steps that install what a task needs, since a scoring has no network.

use super::recipe;
use crate::domain::{Environment, Repository, TaskFile, Toolchain, ToolchainSource};
use crate::runtime::archive::{Content, Entry};

/// `apt-get`, with the options that keep its indexes from swelling the image.
const APT_GET: &str = "apt-get -o Acquire::GzipIndexes=true -o Acquire::Languages=none -o Dir::Cache::pkgcache= \
                       -o Dir::Cache::srcpkgcache=";

pub fn packages(apt: &[String], pip: &[String]) -> Vec<String> {
    // After `--`, no name can pass for an option; and the shell gets them as arguments, which it does not read.
    let apt_line = apt_line();
    let pip_command = "python3 -m pip install --no-cache-dir --disable-pip-version-check --";
    let installs = [(vec!["/bin/sh", "-c", &apt_line, "sh"], apt), (pip_command.split(' ').collect(), pip)];
    let wanted = installs.into_iter().filter(|(_, names)| !names.is_empty());
    wanted.map(|(command, names)| recipe::run(command.into_iter().chain(names.iter().map(String::as_str)))).collect()
}

fn apt_line() -> String {
    format!(r#"{APT_GET} update && {APT_GET} install --yes --no-install-recommends -- "$@""#)
}

/// Returns the steps that install a toolchain, unless the image has it. Only the default image is known to lack one
/// that Debian does not have.
pub fn toolchain(Toolchain { programs, source, .. }: &Toolchain, is_users_base: bool) -> Vec<String> {
    match source {
        ToolchainSource::Apt(packages) => {
            let line = format!(r#"command -v "$0" || {{ {}; }}"#, apt_line());
            let words = ["/bin/sh", "-c", &line].into_iter().chain(programs.first().copied());
            vec![recipe::run(words.chain(packages.iter().map(String::as_str)))]
        }
        ToolchainSource::Image { .. } if is_users_base => Vec::new(),
        ToolchainSource::Image { name, folder } => {
            vec![format!("COPY --from={name} {folder} {folder}"), format!("RUN ln -s {folder}/bin/* /usr/local/bin/")]
        }
    }
}

/// Returns the steps that fetch the crates of a `Cargo.toml` and a `Cargo.lock`, and the files that those steps copy.
/// Cargo looks for settings in every folder above a project, so each user finds the crates with no variable set.
pub fn crates(files: &[TaskFile]) -> (Vec<String>, Vec<Entry>) {
    const SCRIPT: &str = "cd /tmp/crates; mkdir -p src /.cargo /opt/crates; touch src/lib.rs src/main.rs
CARGO_HOME=$PWD/home cargo vendor /opt/crates >settings; mv settings /.cargo/config.toml
chmod -R a+rX /.cargo /opt/crates; cd /; rm -rf /tmp/crates";
    let entry = |file: &TaskFile| {
        let content = Content::File { path: file.host_path.clone(), sha256: Some(file.sha256.clone()) };
        Entry::new(file.name.rsplit('/').next().unwrap_or_default(), 0o644, content)
    };
    let steps = ["COPY Cargo.* /tmp/crates/".into(), recipe::run(["/bin/sh", "-ec", SCRIPT])];
    (if files.is_empty() { Vec::new() } else { steps.into() }, files.iter().map(entry).collect())
}

/// Returns the step that runs the `setup` lines, with the task's variables, in a folder that it then removes.
pub fn setup(environment: &Environment, repository: Option<&Repository>) -> Vec<String> {
    const SCRIPT: &str = r#"folder=$(mktemp -d); cd "$folder"; [ -z "$1" ] || cp -R "$1/." .; shift
for line; do /bin/sh -ec "$line"; done; cd /; rm -rf "$folder""#;
    let variables: Vec<_> = environment.env.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let seed = repository.map(Repository::place_in_image).unwrap_or_default();
    let shell = ["/bin/sh", "-ec", SCRIPT, "sh", &seed];
    let argv = ["env"].into_iter().chain(variables.iter().map(String::as_str)).chain(shell);
    let step = || recipe::run(argv.chain(environment.setup.iter().map(String::as_str)));
    (!environment.setup.is_empty()).then(step).into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn package_names_reach_no_shell_and_are_no_options() {
        let steps = packages(&["a; b".into()], &["numpy>=2; x".into(), "--user".into()]);
        assert!(steps[0].ends_with(r#" -- \"$@\"","sh","a; b"]"#));
        assert!(steps[1].starts_with(r#"RUN ["python3","#) && steps[1].ends_with(r#""--","numpy>=2; x","--user"]"#));
    }
}
