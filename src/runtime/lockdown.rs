//! Builds the engine's configuration of a container: its protections, limits and mounts.

use std::collections::HashMap;
use std::time::Duration;

use bollard::models::{
    ContainerCreateBody, DeviceRequest, EndpointSettings, HostConfig, HostConfigLogConfig, MountType, NetworkingConfig,
    ResourcesUlimits,
};
use nix::sys::resource::{Resource, getrlimit};

use super::{Attachment, ContainerSpec, Engine, Mount, MountSource, OWNER_LABEL, User, owner_id};
use crate::domain::{Error, Gpus, Result, container_layout, wire};

/// The most processes and threads that a container may have, together.
const PIDS_LIMIT: i64 = 2048;
/// The size of `/dev/shm`, since Docker's 64 MiB is too little for numerical libraries. Its use counts as memory.
const SHARED_MEMORY: i64 = 1 << 30;
/// An address that is reserved for documentation, and so never answers.
const NO_RESOLVER: &str = "192.0.2.1";
/// The weight of a container with priority, which is 64 times the usual one.
const PRIORITY_SHARES: i64 = 64 * 1024;
/// A container on a remote engine ends once it has heard nothing from us for this long.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);
/// The limit on processes and on open files that Podman asks for as root.
const PODMAN_ULIMIT: u64 = 1 << 20;

/// Returns the request that creates the container of `spec`, with the guest's relay as its first process.
pub(super) fn configuration(engine: &Engine, spec: &ContainerSpec) -> Result<ContainerCreateBody> {
    let (mounts, binds) = mounts(engine, &spec.mounts)?;
    // SELinux would deny these to the container, and they are not ours to label.
    let is_foreign = |mount: &Mount| matches!(mount.source, MountSource::Host(_) | MountSource::OnEngine(_));
    let unlabelled = (engine.has_selinux() && spec.mounts.iter().any(is_foreign)).then_some("label=disable");
    let memory = spec.memory.map(|bytes| bytes as i64);
    let first = spec.networks.first();
    let host = HostConfig {
        auto_remove: Some(true),
        cap_drop: Some(vec!["ALL".into()]),
        cap_add: Some(spec.capabilities.iter().map(ToString::to_string).collect()),
        security_opt: Some(["no-new-privileges"].into_iter().chain(unlabelled).map(Into::into).collect()),
        network_mode: Some(first.map_or(if spec.bridge { "bridge" } else { "none" }, |it| &it.network).into()),
        // An engine before 26 would ask the host's resolver for any name, which is a way out.
        dns: (first.is_some() && spec.networks.iter().all(|it| it.is_internal)).then(|| vec![NO_RESOLVER.into()]),
        pids_limit: Some(PIDS_LIMIT),
        memory,
        memory_swap: memory,
        nano_cpus: spec.cpus.map(|cpus| (cpus * 1e9) as i64),
        cpu_shares: spec.has_priority.then_some(PRIORITY_SHARES),
        cpuset_cpus: engine.cpuset(),
        group_add: Some(spec.groups.iter().map(u32::to_string).collect()),
        device_requests: spec.gpus.as_ref().map(|gpus| vec![gpu_request(gpus)]),
        shm_size: Some(spec.shared_memory.map_or(SHARED_MEMORY, |bytes| SHARED_MEMORY.max(bytes as i64))),
        ulimits: Some(ulimits(engine)),
        init: Some(false),
        mounts: Some(mounts),
        binds: Some(binds),
        // Otherwise the engine would store all that the relay carries, the token included.
        log_config: Some(HostConfigLogConfig { typ: Some("none".into()), config: None }),
        ..Default::default()
    };
    // The engine gives root's execs their capabilities only if the first process began as root, which it then gives up.
    let (user, mut arguments) = match spec.capabilities {
        [] => (container_layout::GUEST_UID, Vec::new()),
        _ => (0, vec![wire::IN_CONTAINER.into(), "run-as".into(), container_layout::GUEST_UID.to_string()]),
    };
    arguments.extend([wire::IN_CONTAINER.into(), "relay".into()]);
    if engine.is_remote() {
        arguments.extend(["--silence-ms".into(), LONGEST_SILENCE.as_millis().to_string()]);
    }
    arguments.extend(spec.ports.iter().map(u16::to_string));
    Ok(ContainerCreateBody {
        image: Some(spec.image.clone()),
        entrypoint: Some(vec![container_layout::GUEST.into()]),
        cmd: Some(arguments),
        user: Some(User::of(user).to_string()),
        working_dir: Some("/".into()),
        // The image's health check would run as the user that the first process began as, which may be root.
        healthcheck: Some(bollard::models::HealthConfig { test: Some(vec!["NONE".into()]), ..Default::default() }),
        hostname: Some(container_layout::HOSTNAME.into()),
        labels: Some(HashMap::from([(OWNER_LABEL.to_owned(), owner_id().to_owned())])),
        // If this process dies, the guest's input ends, the guest exits, and `auto_remove` removes the container.
        open_stdin: Some(true),
        stdin_once: Some(true),
        attach_stdin: Some(true),
        attach_stdout: Some(true),
        attach_stderr: Some(true),
        // This skips the engine's network set-up, which is more than half of a start.
        network_disabled: Some(!spec.bridge && first.is_none()),
        networking_config: first.map(|first| NetworkingConfig {
            endpoints_config: Some([(first.network.clone(), endpoint(first))].into()),
        }),
        host_config: Some(host),
        ..Default::default()
    })
}

/// Returns the mounts in the API's two forms. Only the older can label a folder, and it makes one that is missing.
fn mounts(engine: &Engine, wanted: &[Mount]) -> Result<(Vec<bollard::models::Mount>, Vec<String>)> {
    let (mut mounts, mut binds) = (Vec::new(), Vec::new());
    for Mount { source, target, read_only } in wanted {
        let (kind, name) = match source {
            MountSource::Volume(name) => (MountType::VOLUME, Some(name.as_str())),
            MountSource::Scratch => (MountType::VOLUME, None),
            MountSource::Host(path) | MountSource::Run(path) | MountSource::OnEngine(path) => {
                let cause = || format!("the engine cannot mount {}, whose name is not UTF-8", path.display());
                (MountType::BIND, Some(path.to_str().ok_or_else(|| Error::environment(cause()))?))
            }
        };
        let access = if *read_only { "ro" } else { "rw" };
        match (source, name.filter(|name| !name.contains(':'))) {
            (MountSource::OnEngine(_), Some(path)) => binds.push(format!("{path}:{target}:{access}")),
            (MountSource::Run(_), Some(path)) if engine.has_selinux() && !engine.is_remote() => {
                binds.push(format!("{path}:{target}:{access},z"));
            }
            _ => mounts.push(bollard::models::Mount {
                typ: Some(kind),
                source: name.map(str::to_owned),
                target: Some(target.clone()),
                read_only: Some(*read_only),
                ..Default::default()
            }),
        }
    }
    Ok((mounts, binds))
}

pub(super) fn endpoint(attachment: &Attachment) -> EndpointSettings {
    EndpointSettings { aliases: Some(attachment.aliases.clone()), ..Default::default() }
}

fn gpu_request(gpus: &Gpus) -> DeviceRequest {
    let (count, device_ids) = match gpus {
        Gpus::All => (Some(-1), None),
        Gpus::Count(count) => (Some(i64::from(*count)), None),
        Gpus::Devices(ids) => (None, Some(ids.clone())),
    };
    DeviceRequest { count, device_ids, capabilities: Some(vec![vec!["gpu".into()]]), ..Default::default() }
}

fn ulimits(engine: &Engine) -> Vec<ResourcesUlimits> {
    let mut limits = vec![("core", 0)];
    // Given any limit, Podman as root takes the highest for these two, and fails on a machine that allows less.
    if engine.is_podman() && !engine.is_rootless() {
        let hard_limit = |resource| getrlimit(resource).map_or(u64::MAX, |(_, hard)| hard).min(PODMAN_ULIMIT) as i64;
        // Podman lowers its own limit on processes to `pid_max`.
        let pids = std::fs::read_to_string("/proc/sys/kernel/pid_max").ok().and_then(|text| text.trim().parse().ok());
        limits.push(("nproc", hard_limit(Resource::RLIMIT_NPROC).min(pids.unwrap_or(i64::MAX))));
        limits.push(("nofile", hard_limit(Resource::RLIMIT_NOFILE)));
    }
    let limit =
        |(name, most): (&str, i64)| ResourcesUlimits { name: Some(name.into()), soft: Some(most), hard: Some(most) };
    limits.into_iter().map(limit).collect()
}
