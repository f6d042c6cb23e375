//! Decides which requests the viewer answers. Other users of the machine, and any page in the browser, can reach it.

use http::uri::Authority;
use http::{Method, Request, StatusCode, header};
use sha2::{Digest, Sha256};

/// The first part of every path.
pub struct Secret(String);

impl Secret {
    pub fn new() -> Self {
        Self(hex::encode(rand::random::<[u8; 16]>()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Compares hashes, so that the time that it takes says nothing about the secret.
    fn is(&self, guess: &str) -> bool {
        Sha256::digest(guess) == Sha256::digest(&self.0)
    }
}

/// Returns the part of the request's path after the secret, or the status and the words of a refusal.
pub fn page_name<'a, B>(request: &'a Request<B>, secret: &Secret) -> Result<&'a str, (StatusCode, &'static str)> {
    // A site whose name resolves to loopback sends that name. Any port is allowed, since ssh may forward another.
    let host = request.headers().get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let is_loopback = |host: Authority| ["127.0.0.1", "localhost", "[::1]"].contains(&host.host());
    if !host.filter(|host| !host.as_str().contains('@')).is_some_and(is_loopback) {
        return Err((StatusCode::FORBIDDEN, "The viewer answers only to 127.0.0.1 and localhost."));
    }
    let parts = request.uri().path().strip_prefix('/').and_then(|path| path.split_once('/'));
    let Some((_, name)) = parts.filter(|(guess, _)| secret.is(guess)) else {
        return Err((StatusCode::FORBIDDEN, "Open the whole address that `sandbox view` printed."));
    };
    if ![Method::GET, Method::HEAD].contains(request.method()) {
        return Err((StatusCode::METHOD_NOT_ALLOWED, "The viewer only reads."));
    }
    Ok(name)
}
