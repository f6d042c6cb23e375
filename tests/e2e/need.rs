//! Tests `scripts/need.sh`, which installs what `make` needs. Its `apt-get`, `sudo` and `id` are mocks.

use std::os::unix::fs::symlink;
use std::process::Command;

use crate::support::{Finished, Running, Scene, assert_says, repository};

const APT_GET: &str = "#!/bin/sh\necho \"$*\" >> apt.log\n[ $1 = update ] || /bin/ln -s /bin/true bin/browser\n";

/// Asks for a program `browser` as the user `uid`, with only these mocks, `env` and `true` on the path.
fn need_browser(scene: &Scene, uid: u32, mocks: &[(&str, &str)]) -> Finished {
    scene.write("bin/id", &format!("#!/bin/sh\necho {uid}\n"));
    for (name, text) in mocks {
        scene.write(&format!("bin/{name}"), text);
    }
    symlink("/usr/bin/env", scene.path("bin/env")).unwrap();
    symlink("/bin/true", scene.path("bin/true")).unwrap();
    let mut command = Command::new("/bin/bash");
    command.arg(repository("scripts/need.sh")).args(["env=coreutils", "browser=a-browser"]);
    command.current_dir(scene.path("")).env("PATH", scene.path("bin"));
    Running::start(command).finish()
}

#[test]
fn only_what_is_missing_is_installed() {
    for uid in [0, 1000] {
        let scene = Scene::new();
        need_browser(&scene, uid, &[("apt-get", APT_GET), ("sudo", "#!/bin/sh\nshift\nexec \"$@\"\n")]).exited(0);
        let log = scene.read("apt.log");
        assert!(log.ends_with(" a-browser\n") && !log.contains("coreutils"), "{log}");
    }
    let scene = Scene::new();
    need_browser(&scene, 0, &[("apt-get", APT_GET), ("browser", "#!/bin/sh\n")]).exited(0);
    assert!(!scene.path("apt.log").exists());
}

#[test]
fn what_cannot_be_installed_is_named() {
    let cases = [
        (0, &[][..], "with your package manager"),
        (1000, &[("apt-get", APT_GET)], "run: sudo apt-get install a-browser\n"),
        (0, &[("apt-get", "#!/bin/sh\nexit 100\n")], "apt-get failed"),
        (0, &[("apt-get", "#!/bin/sh\n")], "did not provide it"),
    ];
    for (uid, mocks, help) in cases {
        let finished = need_browser(&Scene::new(), uid, mocks);
        assert_says(&finished.exited(1).stderr, &["the program browser (Debian's package a-browser)", help]);
    }
}
