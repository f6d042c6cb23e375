//! A Docker engine of a test's own, to stop, restart or empty without touching the machine's.

use std::fs::{self, File};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::eventually;
use super::root::{as_root, succeed};
use crate::support::BASE_IMAGE;

/// It has no network, so an image built on it can download nothing.
pub struct PrivateEngine {
    folder: TempDir,
    daemon: Option<Child>,
}

impl PrivateEngine {
    /// A running engine that holds [`BASE_IMAGE`].
    pub fn with_base_image() -> Self {
        let mut engine =
            Self { folder: tempfile::Builder::new().prefix("sandbox-engine-").tempdir().unwrap(), daemon: None };
        fs::write(engine.folder.path().join("daemon.json"), "{}").unwrap();
        engine.start();
        let mut save = Command::new("docker").args(["save", BASE_IMAGE]).stdout(Stdio::piped()).spawn().unwrap();
        succeed(engine.client().arg("load").stdin(save.stdout.take().unwrap()));
        assert!(save.wait().unwrap().success());
        engine
    }

    /// The value for `DOCKER_HOST`.
    pub fn host(&self) -> String {
        format!("unix://{}/docker.sock", self.folder.path().display())
    }

    /// Points `command` at this engine.
    pub fn serve(&self, mut command: Command) -> Command {
        command.env("DOCKER_HOST", self.host()).env_remove("DOCKER_CONTEXT").env_remove("DOCKER_TLS_VERIFY");
        command
    }

    /// What the `docker` client prints.
    #[track_caller]
    pub fn docker(&self, arguments: &[&str]) -> String {
        succeed(self.client().args(arguments))
    }

    pub fn start(&mut self) {
        let folder = self.folder.path();
        let log = File::create(folder.join("log")).unwrap();
        // It must see neither the machine's `docker0`, which it would delete, nor its containerd and plugins in /run.
        let mut command = as_root("unshare");
        command.args(["--net", "--mount", "sh", "-c", "mount -t tmpfs tmpfs /run && exec dockerd \"$@\"", "sh"]);
        command.args(["--iptables=false", "--bridge=none", "--host", &self.host()]);
        for (flag, file) in
            [("data-root", "data"), ("exec-root", "x"), ("pidfile", "pid"), ("config-file", "daemon.json")]
        {
            command.arg(format!("--{flag}")).arg(folder.join(file));
        }
        command.args(["--exec-opt", "native.cgroupdriver=cgroupfs", "--cgroup-parent", "/sandbox-test-engines"]);
        command.args(["--group", &nix::unistd::getegid().to_string()]);
        command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        self.daemon = Some(command.spawn().expect("this test needs root, or sudo"));
        eventually("the private engine to answer", || {
            let has_ended = self.daemon.as_mut().unwrap().try_wait().unwrap().is_some();
            assert!(!has_ended, "{}", fs::read_to_string(self.folder.path().join("log")).unwrap());
            self.client().arg("version").output().unwrap().status.success()
        });
    }

    /// As a service manager would. It takes 10 s while a container runs.
    pub fn stop(&mut self) {
        let Some(mut daemon) = self.daemon.take() else { return };
        if let Ok(None) = daemon.try_wait() {
            let pid = fs::read_to_string(self.folder.path().join("pid")).unwrap_or_else(|_| daemon.id().to_string());
            let _ = as_root("sh").args(["-c", "kill \"$0\"", pid.trim()]).status();
        }
        let _ = daemon.wait();
    }

    fn client(&self) -> Command {
        self.serve(Command::new("docker"))
    }
}

impl Drop for PrivateEngine {
    fn drop(&mut self) {
        self.stop();
        let _ = as_root("rm").args(["-rf", "--one-file-system"]).arg(self.folder.path()).status();
    }
}
