//! How a vendor publishes its CLI.

use crate::domain::{Error, Result};

/// The packages in which a CLI is published, and the files that we need from them.
#[derive(Debug, Clone, Copy)]
pub struct Distribution {
    /// The CLI's name, as `--agent` spells it.
    pub name: &'static str,
    pub pinned_version: &'static str,
    pub needs_bash: bool,
    /// Each file's name in the container's CLI folder. The first is the program.
    pub files: &'static [&'static str],
    /// The `files` that a copy named by `--agent-path` may lack, each with its usual place from the program's folder.
    pub optional_files: &'static [(&'static str, &'static str)],
    /// Returns the npm package of a version.
    pub npm: fn(&str, Arch) -> NpmPackage,
    pub pypi: PypiPackage,
    /// The hash of the pinned version's program, for each architecture where it is known.
    pub sha256: &'static [(Arch, &'static str)],
}

pub struct NpmPackage {
    /// The package, as `name@version`.
    pub spec: String,
    /// Where each of `Distribution::files` lies in the tarball.
    pub paths: Vec<String>,
}

#[derive(Debug, Clone, Copy)]
pub struct PypiPackage {
    pub name: &'static str,
    /// The wheel's platform tag, up to the architecture.
    pub platform: &'static str,
    /// Where each of `Distribution::files` lies in the wheel.
    pub paths: &'static [&'static str],
    pub versions: WheelVersions,
}

/// How a wheel's version relates to that of the CLI in it.
#[derive(Debug, Clone, Copy)]
pub enum WheelVersions {
    SameAsCli,
    /// The wheel has versions of its own, of which `pinned` holds the pinned CLI. Each wheel names its CLI's version,
    /// in quotes, in `cli_version_file`.
    Own {
        pinned: &'static str,
        cli_version_file: &'static str,
    },
}

impl Distribution {
    /// Whether what a CLI prints for `--version` names the pinned version or a later one.
    pub fn is_current(&self, printed: &str) -> bool {
        let numbers = |version: &str| version.split(['.', '-']).take(3).flat_map(str::parse).collect::<Vec<u32>>();
        let version = printed.split_whitespace().find(|word| is_version(word));
        version.is_some_and(|version| numbers(version) >= numbers(self.pinned_version))
    }

    pub(super) fn known_sha256(&self, version: &str, arch: Arch) -> Option<&'static str> {
        let known = self.sha256.iter().find(|(known, _)| *known == arch && version == self.pinned_version);
        known.map(|(_, sha256)| *sha256)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Arch {
    X86_64,
    Aarch64,
}

impl Arch {
    pub fn of_host() -> Result<Self> {
        let host = std::env::consts::ARCH;
        let known = [Self::X86_64, Self::Aarch64].into_iter().find(|arch| arch.name() == host);
        known
            .ok_or_else(|| Error::environment(format!("the agents' CLIs are built for x86_64 and aarch64, not {host}")))
    }

    /// Returns the name that target triples and wheels use.
    pub fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
        }
    }

    pub fn npm_name(self) -> &'static str {
        match self {
            Self::X86_64 => "x64",
            Self::Aarch64 => "arm64",
        }
    }

    pub(super) fn elf_machine(self) -> u16 {
        match self {
            Self::X86_64 => 62,
            Self::Aarch64 => 183,
        }
    }
}

/// Whether `text` is an exact version such as `1.2.3` or `1.2.3-beta.1`, and not a range, a tag or a path.
pub fn is_version(text: &str) -> bool {
    let (numbers, label) = text.split_once('-').unwrap_or((text, "none"));
    let is_number = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit()) && part.parse::<u32>().is_ok();
    text.len() <= 64
        && numbers.split('.').map(is_number).eq([true; 3])
        && label.split(['.', '-']).all(|part| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_alphanumeric()))
}

/// Guesses which wheel holds the CLI version `wanted`, given that `wheel` holds `held`. The two are mostly released in
/// step.
pub fn likely_wheel(wheel: &str, held: &str, wanted: &str) -> Option<String> {
    fn split(version: &str) -> Option<(&str, u32)> {
        let (series, patch) = version.rsplit_once('.')?;
        Some((series, patch.parse().ok()?))
    }
    let (wheel, held, wanted) = (split(wheel)?, split(held)?, split(wanted)?);
    let patch = wheel.1.checked_add(wanted.1)?.checked_sub(held.1)?;
    (held.0 == wanted.0).then(|| format!("{}.{patch}", wheel.0))
}
