//! Serves the report's pages on loopback, and keeps them current. It only reads.

mod access;
mod pages;
mod stamp;

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{self, HeaderName};
use http::{Request, Response, StatusCode};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};

use self::access::Secret;
use self::pages::{Answer, Pages};
use crate::domain::{Context, Result};
use crate::report::ReportOptions;

/// The pause after a connection could not be accepted, as when no descriptor is free.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// The headers of every response. They keep the secret in the address from caches and from other sites.
const HEADERS: [(HeaderName, &str); 4] = [
    (header::CACHE_CONTROL, "no-store"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CONTENT_SECURITY_POLICY, "frame-ancestors 'none'"),
];

pub struct Server {
    listener: TcpListener,
    port: u16,
    site: Arc<Site>,
}

struct Site {
    secret: Secret,
    pages: Pages,
}

impl Server {
    /// Reads the records in `dir`, and listens on `port`. Port 0 takes any that is free.
    pub async fn bind(dir: &Path, options: ReportOptions, port: u16) -> Result<Self> {
        let pages = Pages::open(dir, options)?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener = listener.or_usage(|| format!("cannot listen on port {port}"));
        let listener = listener.map_err(|error| error.with_mend("give another --port, or 0 for any that is free"))?;
        let port = listener.local_addr().or_environment(|| "cannot learn the port")?.port();
        Ok(Self { listener, port, site: Arc::new(Site { secret: Secret::new(), pages }) })
    }

    /// Returns the address of the first page, with the secret in it.
    pub fn url(&self) -> String {
        format!("http://{}:{}/{}/", Ipv4Addr::LOCALHOST, self.port, self.site.secret.as_str())
    }

    /// Answers requests until the future is dropped.
    pub async fn serve(self) -> Infallible {
        loop {
            match self.listener.accept().await {
                Ok((stream, _)) => drop(tokio::spawn(self.site.clone().serve(stream))),
                Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
            }
        }
    }
}

impl Site {
    async fn serve(self: Arc<Self>, stream: TcpStream) {
        let service = service_fn(|request| async { Ok::<_, Infallible>(self.clone().respond(request).await) });
        let served = http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service);
        if let Err(error) = served.await {
            tracing::debug!(%error, "a connection to the viewer ended early");
        }
    }

    async fn respond(self: Arc<Self>, request: Request<Incoming>) -> Response<Full<Bytes>> {
        let name = match access::page_name(&request, &self.secret) {
            Ok(name) => name.to_owned(),
            Err((status, why)) => return response(status, "text/plain", why.into()),
        };
        let query = request.uri().query().unwrap_or_default().to_owned();
        let known = request.headers().get(header::IF_NONE_MATCH).and_then(|tag| tag.to_str().ok()).map(str::to_owned);
        match tokio::task::spawn_blocking(move || self.pages.answer(&name, &query, known.as_deref())).await {
            Ok(Answer::Page { html, tag }) => {
                let mut page = response(StatusCode::OK, "text/html", html);
                page.headers_mut().extend(tag.parse().ok().map(|tag| (header::ETAG, tag)));
                page
            }
            Ok(Answer::Unchanged) => response(StatusCode::NOT_MODIFIED, "text/html", String::new()),
            Ok(Answer::NotFound(why)) => response(StatusCode::NOT_FOUND, "text/plain", why),
            Err(error) => response(StatusCode::INTERNAL_SERVER_ERROR, "text/plain", error.to_string()),
        }
    }
}

fn response(status: StatusCode, media_type: &str, body: String) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::from(body));
    *response.status_mut() = status;
    let content_type = format!("{media_type}; charset=utf-8");
    for (name, value) in HEADERS.into_iter().chain([(header::CONTENT_TYPE, content_type.as_str())]) {
        response.headers_mut().extend(value.parse().ok().map(|value| (name, value)));
    }
    response
}
