//! Writes the scripts that a scorer finds on its `PATH`.

use crate::domain::wire::{self, Kind};
use crate::domain::{PathMap, Task, container_layout};

pub fn folder(paths: &PathMap) -> String {
    format!("{}/bin", paths.of(container_layout::SCORER_SCRATCH))
}

/// Appends `sandbox-run`. `server` is the pid of the solution's supervisor; with none, programs run as the scorer.
pub fn encode_runner(out: &mut Vec<u8>, task: &Task, server: Option<u32>, paths: &PathMap) {
    // An image need not have a shell, and a path on the host may have a space, which an interpreter line cannot hold.
    let mut lines = vec![match paths.root.is_empty() {
        true => format!("#!{} run", container_layout::GUEST),
        false => {
            format!("#!/bin/sh\nexec '{}' run \"$0\" \"$@\"", paths.of(container_layout::GUEST).replace('\'', r"'\''"))
        }
    }];
    lines.extend(server.map(|pid| format!("{}{pid}", wire::SERVER_LINE)));
    lines.extend(task.environment.scorer_env.keys().map(|name| format!("{}{name}", wire::WITHHELD_LINE)));
    wire::encode(out, Kind::Folder, 0o755, folder(paths).as_bytes());
    wire::encode_file(out, &format!("{}/sandbox-run", folder(paths)), 0o555, (lines.join("\n") + "\n").as_bytes());
}

/// Appends a `python` and a `python3` that start the image's own through the harness, under the seal of `request`.
/// Returns the start of a command line that finds them first.
pub fn encode_python_shims(out: &mut Vec<u8>, request: &str) -> [String; 4] {
    let (scratch, harness) = (container_layout::SCORER_SCRATCH, container_layout::HARNESS);
    wire::encode_file(out, &format!("{scratch}/request"), 0o400, request.as_bytes());
    wire::encode(out, Kind::Folder, 0o700, format!("{scratch}/shims").as_bytes());
    let shim = format!(
        "#!/bin/sh\nPATH=$(echo \"$PATH\" | sed 's|{scratch}/shims:||')\n\
         exec python3 -I {harness}/route.py {scratch}/request \"${{0##*/}}\" \"$@\"\n"
    );
    for name in ["python", "python3"] {
        wire::encode_file(out, &format!("{scratch}/shims/{name}"), 0o500, shim.as_bytes());
    }
    ["sh".into(), "-c".into(), format!("PATH={scratch}/shims:$PATH; exec \"$@\""), "sh".into()]
}
