//! Builds the gateway's HTTP responses.

use std::io;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Frame;

pub type Reply = Response<UnsyncBoxBody<Bytes, io::Error>>;
pub type Chunks = BoxStream<'static, io::Result<Bytes>>;

pub fn whole(status: StatusCode, headers: HeaderMap, body: impl Into<Bytes>) -> Reply {
    with_head(status, headers, Full::new(body.into()).map_err(io::Error::other).boxed_unsync())
}

pub fn json(status: StatusCode, body: String) -> Reply {
    whole(status, HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]), body)
}

pub fn streamed(
    status: StatusCode,
    headers: HeaderMap,
    chunks: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
) -> Reply {
    with_head(status, headers, StreamBody::new(chunks.map(|chunk| chunk.map(Frame::data))).boxed_unsync())
}

fn with_head(status: StatusCode, headers: HeaderMap, body: UnsyncBoxBody<Bytes, io::Error>) -> Reply {
    let mut reply = Response::new(body);
    *reply.status_mut() = status;
    *reply.headers_mut() = headers;
    reply
}
