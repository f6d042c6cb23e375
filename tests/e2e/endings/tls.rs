//! Puts TLS in front of an [`Upstream`], as a company's proxy does, with a certificate authority of its own.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use super::upstream::Upstream;
use crate::support::Scene;

const CERTIFICATES: &str = "\
    new='openssl req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes' && \
    $new -x509 -subj /CN=authority -keyout ca.key -out ca.pem && \
    echo subjectAltName=IP:127.0.0.1,DNS:platform.claude.com > names && \
    $new -subj /CN=server -keyout server.key | \
    openssl x509 -req -CA ca.pem -CAkey ca.key -set_serial 1 -extfile names -out server.pem";

pub struct TlsProxy {
    /// Its host and port, at which it serves both HTTPS and CONNECT.
    pub address: String,
    process: Child,
}

impl TlsProxy {
    /// Starts the proxy, and writes its authority's certificate to the scene's `ca.pem`.
    pub fn start(scene: &Scene, upstream: &Upstream) -> Self {
        let made = Command::new("sh").args(["-c", CERTIFICATES]).current_dir(scene.path("")).output().unwrap();
        assert!(made.status.success(), "the tests need openssl: {}", String::from_utf8_lossy(&made.stderr));
        let mut python = Command::new("python3");
        python.args(["-c", include_str!("tls_proxy.py"), upstream.url.rsplit(':').next().unwrap()]);
        let mut process =
            python.current_dir(scene.path("")).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let port = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { address: format!("127.0.0.1:{port}"), process }
    }
}

impl Drop for TlsProxy {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
